"""Several labels for a text, several columns of text, and letter case."""

import json
import random

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from conftest import TINY, as_csv, names, read_data
from sklearn.metrics import f1_score

import seqlab
from seqlab import SeqlabError
from seqlab.tasks.classify import labels, metrics
from seqlab.tasks.classify.blend import fit_blend
from seqlab.tasks.classify.network import encode

CUES = {"billing": "invoice", "delivery": "parcel", "login": "password"}
QUICK = TINY | {"task": "classify", "steps": 60}


def tickets(count=300, fewest=1):
    rng, filler, rows = random.Random(0), names(80), []
    for _ in range(count):
        own = sorted(rng.sample(list(CUES), rng.randint(fewest, 2)))
        words = [*rng.sample(filler, 3), *(CUES[label] for label in own)]
        rows.append((" ".join(rng.sample(words, len(words))), own))
    return rows


ROWS = tickets()
FORMS = {
    "bars.csv": as_csv((text, "|".join(own)) for text, own in ROWS),
    "commas.csv": as_csv((text, ", ".join(own)) for text, own in ROWS),
    "from_pandas.csv": as_csv(ROWS),
    "from_numpy.csv": as_csv((text, np.array(own)) for text, own in ROWS),
    "flags.csv": as_csv(([t, *(int(c in own) for c in CUES)] for t, own in ROWS), ["text", *CUES]),
    "lists.json": json.dumps([{"text": text, "tags": own} for text, own in ROWS]),
    "fast.txt": "".join(f"__label__{' __label__'.join(own)} {text}\n" for text, own in ROWS),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_labels(write, name):
    data = read_data("classify", write(name, FORMS[name])).everything
    assert dict(zip(data.texts, map(labels.members, data.labels), strict=True)) == dict(ROWS)


@pytest.mark.parametrize(
    "kinds",
    [
        ["Food, drink", "Travel", "Arts, crafts"],
        ["Paris, France", "Paris, Texas", "Lyon, France", "Austin, Texas"],
        ["Food", "Food, drink", "Travel"],
    ],
)
def test_a_label_with_a_comma_stays_one(write, kinds):
    rows = [(text, kinds[i % len(kinds)]) for i, (text, _) in enumerate(ROWS)]
    assert sorted(read_data("classify", write("a.csv", as_csv(rows))).classes) == sorted(kinds)
    rows = [(text, f"{kind}|{kinds[0]}" if i % 5 else kind) for i, (text, kind) in enumerate(rows)]
    assert sorted(read_data("classify", write("b.csv", as_csv(rows))).classes) == sorted(kinds)


def test_the_flag_overrules_what_is_inferred(write):
    table = write("a.csv", FORMS["bars.csv"])
    assert "billing|login" in read_data("classify", table, multi_label=False).classes
    spaced = write("b.csv", as_csv((text, " ".join(own)) for text, own in ROWS))
    assert sorted(read_data("classify", spaced, multi_label=True).classes) == [*CUES]


@pytest.mark.parametrize("budget", [("--steps", 40), ("--time", 5)])
def test_the_commands_give_any_number_of_labels(cli, write, budget):
    rows = tickets(fewest=0)
    flags = [[text, *(int(label in own) for label in CUES)] for text, own in rows]
    table = write("a.csv", as_csv(flags, ["text", *CUES]))
    assert "micro-F1" in cli("train", table, "--task", "classify", *budget).err
    out = cli("classify", "runs/a", stdin="kalo parcel mi invoice\nkalo sa mida\n").out
    both, neither = (line.split(",")[0] for line in out.splitlines()[1:])
    assert {*both.split("|")} == {"billing", "delivery"} and neither == ""
    scores = json.loads(cli("eval", "runs/a", write("b.csv", FORMS["commas.csv"]), "--json").out)
    assert min(scores["micro_f1"], scores["macro_f1"], scores["baseline"]["micro_f1"]) > 0.95
    assert cli("report", "runs/a").code == 0


def test_scores_agree_with_scikit_learn_and_thresholds_beat_a_half():
    rng, classes = np.random.default_rng(0), [*"abcdef"]
    logits = rng.normal(size=(4000, 6)) - np.linspace(1, 4, 6)
    truth = logits + rng.logistic(size=logits.shape) > 0
    blend = fit_blend({"tfidf": logits}, truth, is_multi_label=True)
    answers = metrics.answers({"tfidf": logits}, blend, blend)
    cells = [labels.joined(np.array(classes)[row].tolist()) for row in truth]
    scores = metrics.scores(answers, cells, classes, is_multi_label=True)
    for average in ("micro", "macro"):
        theirs = f1_score(truth, answers.chosen, average=average)
        assert scores[f"{average}_f1"] == pytest.approx(theirs)
        assert theirs > f1_score(truth, answers.probs > 0.5, average=average) + 0.05


def test_a_lone_network_exports_its_probabilities():
    model = seqlab.train(ROWS, model="tcn", **QUICK)
    session = onnxruntime.InferenceSession(seqlab.export(model, "onnx", "model.onnx"))
    tokens = encode(["parcel invoice"], model.tokenizer, cased=False).padded()
    [probs] = session.run(None, {"tokens": tokens})
    np.testing.assert_allclose(probs, model.probabilities("parcel invoice"), atol=1e-4)


def test_the_model_knows_which_column_is_which(cli, write):
    rng, filler, rows = random.Random(0), names(80), []
    for queue, other in (rng.sample(list(CUES), 2) for _ in range(300)):
        subject, body = f"{rng.choice(filler)} {CUES[queue]}", [*rng.sample(filler, 6), CUES[other]]
        rows.append((subject, " ".join(body), queue))
    table = write("a.csv", as_csv(rows, ("subject", "body", "queue")))
    model = seqlab.train(table, **QUICK)
    assert model.fields == ("subject", "body") and model.evaluate()["accuracy"] == 1
    frame = pd.DataFrame({"Body": ["parcel", "invoice"], "Subject": ["invoice", "parcel"]})
    for given in (frame, [("invoice", "parcel"), ("parcel", "invoice")]):
        assert [answer.label for answer in model.classify(given)] == ["billing", "delivery"]
    out = cli("classify", model.path, write("b.csv", frame.to_csv(index=False))).out
    assert [line.split(",")[2] for line in out.split()] == ["label", "billing", "delivery"]
    assert model.explain("password\tparcel").label == "login"
    with pytest.raises(SeqlabError, match="reads 2 of a table's columns: subject, body"):
        model.classify(frame[["Body"]])


def test_a_pair_of_sentences_is_compared():
    rng, words, rows = random.Random(0), sorted(set(names(2000))), []
    for i in range(400):
        first = rng.sample(words, 6)
        second = rng.sample(first if i % 2 else words, 4)
        rows.append({"sentence1": " ".join(first), "sentence2": " ".join(second), "label": i % 2})
    assert seqlab.train(rows, task="classify", quiet=True).evaluate()["accuracy"] > 0.95


@pytest.mark.parametrize("options", [{}, {"model": "lstm", "steps": 100}])
def test_letter_case_is_used_only_where_it_helps(options):
    texts = [text for text, _ in ROWS]
    loud = [(text.upper(), "loud") if i % 2 else (text, "calm") for i, text in enumerate(texts)]
    model = seqlab.train(loud, task="classify", quiet=True, **options)
    assert model.evaluate()["accuracy"] > 0.95
    mixed = [(text, own[0]) for (text, _), (_, own) in zip(loud, ROWS, strict=True)]
    model = seqlab.train(mixed, task="classify", quiet=True, **options)
    assert model.classify("PARCEL") == model.classify("parcel")


def test_a_stray_cell_among_flags_is_named(write):
    table = write("a.csv", FORMS["flags.csv"].replace(",0", ",maybe", 1))
    with pytest.raises(SeqlabError, match="holds 'maybe'"):
        read_data("classify", table)


def test_lists_of_one_label_are_read_alike_in_training_and_later(write):
    table = write("a.csv", as_csv((text, own[:1]) for text, own in ROWS))
    model = seqlab.train(table, task="classify", quiet=True)
    assert {*model.classes} == {*CUES} and model.data and model.evaluate(table)["accuracy"] > 0.9
