"""Data in memory, JSON and Parquet, for every task; and the scikit-learn estimator."""

import json
import pickle
import re
import tempfile
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import polars
import pytest
from conftest import TINY, assert_same_weights, ctrl_c, names, numerals, read_data, reviews, sales
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import seqlab
from seqlab import Interrupted, SeqlabError
from seqlab.data.sources import InMemory, as_sources

PAIRS = sorted(set(reviews(80, cues={"pos": "lovely", "neg": "awful"})))
TEXTS, LABELS = map(list, zip(*PAIRS, strict=True))
FRAME = pd.DataFrame({"text": TEXTS, "label": LABELS})
IN_MEMORY = {
    "pandas": lambda: FRAME.set_axis(TEXTS).astype({"label": "category"}),
    "polars": lambda: polars.DataFrame(FRAME.to_dict("list")),
    "lazy": lambda: polars.LazyFrame(FRAME.to_dict("list")),
    "data set": lambda: datasets.Dataset.from_pandas(FRAME).class_encode_column("label"),
    "columns": lambda: {"label": np.array(LABELS), "text": FRAME["text"]},
    "pairs": lambda: PAIRS,
    "two lists": lambda: (TEXTS, LABELS),
    "an iterator": lambda: zip(LABELS, TEXTS, strict=True),
    "records": lambda: FRAME.to_dict("records"),
    "an array": FRAME.to_numpy,
}
FILES = {
    **{
        f"{orient}.json": lambda path, orient=orient: FRAME.to_json(path, orient=orient)
        for orient in ("records", "columns", "index", "split", "table", "values")
    },
    "lines.json": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "wrapped.json": lambda path: path.write_text(
        json.dumps({"n": 1, "rows": FRAME.to_dict("records")})
    ),
    "a.parquet": FRAME.to_parquet,
}


def pairs_in(data):
    return sorted(zip(data.everything.texts, data.everything.labels, strict=True))


@pytest.mark.parametrize("kind", IN_MEMORY)
def test_every_kind_of_object_gives_the_same_examples(kind):
    assert pairs_in(read_data("classify", IN_MEMORY[kind]())) == PAIRS


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file_does(tmp_path, name):
    FILES[name](tmp_path / name)
    assert pairs_in(read_data("classify", tmp_path / name)) == PAIRS


def test_missing_values_are_not_texts():
    gaps = pd.DataFrame({"text": [None, np.nan, "a", pd.NA], "label": ["pos", "neg", None, "pos"]})
    assert pairs_in(read_data("classify", pd.concat([FRAME, gaps]))) == PAIRS


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_column_inside_a_record_is_named_with_dots(name):
    records = [{"id": i, "translation": {"en": a, "zh": b}} for i, (a, b) in enumerate(numerals())]
    frame = pd.DataFrame(records)
    frame.to_parquet(name) if "parquet" in name else frame.to_json(
        name, orient="records", lines=True
    )
    for source in (name, records, frame):
        data = read_data("translate", source)
        assert data.columns == ("translation.en", "translation.zh")
        assert {*data.train, *data.val} == {*numerals()}


@pytest.mark.parametrize("task", ["generate", "classify", "translate", "forecast"])
@pytest.mark.parametrize("name", ["a.docx", "a.feather"])
def test_a_format_that_is_not_read_is_named(write, task, name):
    with pytest.raises(SeqlabError, match=f"does not read: {Path(name).suffix}"):
        read_data(task, write(name, "1 one\n2 two\n" * 20))


def test_a_list_is_files_or_texts(write):
    write("here", "text")
    for given in (["here", "missing"], ["missing.txt"] * 20, ["train.en", "train.de"], ["imdb"]):
        assert as_sources(given) == tuple(given)
    for given in (["here", *names(20)], ["One sentence."], ["你好"]):
        assert isinstance(*as_sources(given), InMemory)


def test_a_frame_gets_an_answer_for_each_row(judge, speller):
    frame = pd.DataFrame({"id": [7, 8], "text": ["awful", "足球比赛"]})
    for given in (
        frame,
        frame[["text"]],
        frame["text"],
        frame.to_dict("list"),
        polars.from_pandas(frame),
    ):
        assert [answer.label for answer in judge.classify(given)] == ["-1", "体育"]
    assert speller.translate({"x": ["12", "34"]}) == speller.translate(["12", "34"])
    with pytest.raises(SeqlabError, match="Give the one with texts"):
        speller.translate({"x": ["12"], "y": ["34"]})


def test_other_frames_are_forecast_alike():
    table = sales(60)
    panels = [
        read_data("forecast", data)
        for data in (table, polars.from_pandas(table), table.to_dict("list"))
    ]
    assert len({panel.fingerprint for panel in panels}) == 1


@pytest.mark.parametrize(
    ("task", "data"), [("generate", names()), ("classify", FRAME), ("translate", numerals(300))]
)
def test_a_run_from_memory_resumes_and_reports(at_step, task, data):
    options = TINY | {"task": task, "steps": 12}
    whole = seqlab.train(data, **options)
    assert whole.evaluate(data).keys() >= {"baseline"} and whole.data is not None
    at_step(5, ctrl_c)
    with pytest.raises(Interrupted, match=r"seqlab.train\(data, out='run', resume=True\)"):
        seqlab.train(data, out="run", **options)
    assert_same_weights(whole, seqlab.train(data, out="run", resume=True, quiet=True))
    assert seqlab.load("run").data is None
    without, given = (seqlab.report("run", data=d).read_text("utf-8") for d in (None, data))
    assert len(without) != len(given) and not re.search("is gone|has moved", given)
    with pytest.raises(SeqlabError, match="not the data"):
        seqlab.report("run", data=data[:50])


def test_the_estimator_works_in_scikit_learn_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    y = np.array([7 if label == "pos" else -2 for label in LABELS])
    steps = make_pipeline(FunctionTransformer(np.char.strip), seqlab.TextClassifier(time=5))
    assert cross_val_score(steps, TEXTS, y, cv=2).min() > 0.9
    search = GridSearchCV(seqlab.TextClassifier(steps=2), {"seed": [1, 2]}, cv=2, scoring="roc_auc")
    fitted = search.fit(FRAME[["text"]], y).best_estimator_
    assert clone(fitted).get_params() == {"steps": 2, **search.best_params_}
    fitted = pickle.loads(pickle.dumps(fitted))
    assert fitted.predict(["lovely", "awful"]).tolist() == [7, -2]
    assert fitted.predict_proba(["awful"])[0, 0] > 0.5 and fitted.classes_.tolist() == [-2, 7]
    assert not [path for path in tmp_path.iterdir() if "torch" not in path.name]
    with pytest.raises(SeqlabError, match="Did you mean 'steps'"):
        seqlab.TextClassifier(step=2).fit(TEXTS, y)


@pytest.mark.parametrize("kinds", [(True, False), ("a|b", "A|B"), ([1, 1, 0], [0, 0, 0])])
def test_the_estimator_keeps_labels_as_they_are(kinds):
    y = [kinds[label == "neg"] for label in LABELS]
    predicted = seqlab.TextClassifier().fit(TEXTS, y).predict(TEXTS)
    assert predicted.tolist() == y and predicted.dtype == np.array(y).dtype


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_typed_dates_give_what_their_spelling_does(zone):
    table = sales(100).assign(date=pd.date_range("2023-10-27", periods=100, freq="h", tz=zone))
    typed, spelt = (read_data("forecast", t) for t in (table, table.astype({"date": str})))
    assert (typed.calendar, typed.fingerprint) == (spelt.calendar, spelt.fingerprint)
