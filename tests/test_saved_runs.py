"""Runs that earlier releases saved must open, whole. Never make these folders again."""

import shutil

import pytest
from conftest import ROOT, prose

import seqlab

ANSWERS = {
    "format-1": ("The miller found a drum by the river. Th", 0.978286),
    "format-2": ("The miller carried a drum under a bridge", 0.979272),
}


@pytest.fixture(params=sorted((ROOT / "tests/saved_runs").iterdir()), ids=lambda path: path.name)
def saved(request):
    return shutil.copytree(request.param, request.param.name)


def test_each_task_gives_the_answers_that_it_gave(saved):
    models = [
        seqlab.load(f"{saved}/{t}") for t in ("generate", "classify", "translate", "forecast")
    ]
    writer, judge, speller, prophet = models
    text, confidence = ANSWERS[saved]
    assert writer.generate("The miller", length=30, temperature=0) == text
    assert judge.classify("a lovely day") == ("very good", pytest.approx(confidence, abs=1e-4))
    assert speller.translate("305") == "三零五"
    first = prophet.forecast().iloc[0, 2:].tolist()
    assert first == pytest.approx([22.856033, 21.906078, 23.805988])
    for model in models:
        assert model.verdict in model.results["verdict"] and model.evaluate()["baseline"]["name"]
        assert seqlab.report(model).stat().st_size


def test_an_unfinished_run_resumes_and_a_finished_one_is_a_base(saved, write):
    book = write("book.txt", prose())
    model = seqlab.train(out=f"{saved}/unfinished", resume=True, quiet=True)
    assert [check["step"] for check in model.history["checks"]] == list(range(0, 21, 2))
    base = seqlab.load(f"{saved}/generate")
    tuned = seqlab.train(book, init=base, steps=1, quiet=True)
    assert tuned.evaluate()["nats_per_char"] < 1.1 * base.evaluate()["nats_per_char"]
