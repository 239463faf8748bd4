"""Runs that earlier releases saved must open, whole. Never make these folders again."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import ROOT, as_csv, numerals, prose, reviews, sales

import seqlab

ANSWERS = {
    "format-1": ("The miller found a drum by the river. Th", 0.978286),
    "format-2": ("The miller carried a drum under a bridge", 0.979272),
}
NEWER, NEWER_MAE = [17.17816, 16.20629, 18.15003], 0.9377768
"""What 0.2 made of `sales(260)`: its first forecast and interval, and its error."""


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
        written = json.loads(Path(saved, model.task, "results.json").read_bytes())
        assert (model.verdict, model.evaluate()) == (written["verdict"], written["held_out"])
        assert seqlab.report(model).stat().st_size


def test_an_unfinished_run_resumes_and_a_finished_one_is_a_base(saved, write):
    book = write("book.txt", prose())
    model = seqlab.train(out=f"{saved}/unfinished", resume=True, quiet=True)
    assert [check["step"] for check in model.history["checks"]] == list(range(0, 21, 2))
    base = seqlab.load(f"{saved}/generate")
    tuned = seqlab.train(book, init=base, steps=1, quiet=True)
    assert tuned.evaluate()["nats_per_char"] < 1.1 * base.evaluate()["nats_per_char"]


INTERRUPTED = ROOT / "tests/saved_runs/format-2/interrupted"
LOSSES = json.loads((INTERRUPTED / "losses.json").read_bytes())
"""The validation loss after each step, when the release that saved them was not interrupted."""


def test_a_forecaster_continues_newer_data_and_is_a_base(saved):
    model, newer = seqlab.load(f"{saved}/forecast"), sales(260)
    assert model.forecast(newer).iloc[0, 2:].tolist() == pytest.approx(NEWER)
    assert model.evaluate(newer)["mae"] == pytest.approx(NEWER_MAE)
    assert seqlab.train(newer, init=model, steps=30, quiet=True).evaluate()["mae"] < 1.3


def test_an_unfinished_forecaster_resumes(write):
    write("sales.csv", sales(200).to_csv(index=False))
    shutil.copytree(INTERRUPTED / "forecast", "run")
    assert len(seqlab.load("run").forecast()) == seqlab.load("run").meta.horizon
    model = seqlab.train(out="run", resume=True, quiet=True, device="cpu")
    assert model.history["checks"][0]["step"] == 5 and model.history["step"] == model.plan.steps
    assert model.forecast(sales(200)).equals(model.forecast())


@pytest.mark.parametrize("name", [name for name in LOSSES if name != "forecast"])
def test_every_kind_of_model_resumes_as_its_release_would_have_gone_on(write, name):
    rows = enumerate(reviews(60, cues={"good": "lovely", "bad": "awful"}))
    write("reviews.csv", as_csv((f"{text} -{i % 7}", label) for i, (text, label) in rows))
    write("pairs.tsv", "\n".join(map("\t".join, numerals(200))))
    write("book.txt", prose()), write("sales.csv", sales(200).to_csv(index=False))
    shutil.copytree(INTERRUPTED / name, "run")
    assert seqlab.load("run").history["step"] == 5
    model = seqlab.train(out="run", resume=True, quiet=True, device="cpu")
    losses = [check["held_out"] for check in model.history["checks"]]
    # Muon now takes the one head's three projections apart, and so goes on a little differently.
    assert losses == pytest.approx(LOSSES[name], rel=1e-2 if name == "attention" else 2e-4)
