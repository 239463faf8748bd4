"""Training, using and scoring a classifier."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import CUES, TINY, as_csv, assert_same_weights, ctrl_c, names, read_data, reviews
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import f1_score

import seqlab
from seqlab import Interrupted, SeqlabError
from seqlab.data.ngrams import Ngrams, narrowed, normalized
from seqlab.data.sources import ReadContext
from seqlab.data.tables.writing import inert
from seqlab.tasks.classify import baseline, metrics, verdict
from seqlab.tasks.classify.blend import Blend, fit_blend
from seqlab.tasks.classify.reading import Reader

QUICK = TINY | {"task": "classify", "steps": 60}


def parsed(text):
    return list(csv.reader(io.StringIO(text)))


def examples(*paths, **options):
    return read_data("classify", *paths, **{"steps": 1} | options)


def test_the_commands(cli, write):
    data = write("reviews.csv", as_csv(reviews()))
    trained = cli("train", data, "--task", "classify", "--steps", 30)
    for said in (
        "Classes (5)",
        "macro-F1",
        "TF-IDF",
        "commonest class",
        "part of the blend",
        "--threshold",
        "as A",
    ):
        assert said in trained.err
    rows = parsed(cli("classify", "runs/reviews", stdin="so awful\n\n§§§\n足球比赛").out)
    assert rows[0] == ["label", "confidence"] and len(rows) == 5
    assert (rows[1][0], rows[4][0]) == ("-1", "体育")
    other = write("other.tsv", "".join(f"{label}\t{text}\n" for text, label in reviews(99, seed=1)))
    scores = json.loads(cli("eval", "runs/reviews", other, "--json").out)
    assert (
        scores["texts"] == 99 and scores["accuracy"] > 0.95 and scores["baseline"]["macro_f1"] > 0.9
    )
    assert "precision" in cli("eval", "runs/reviews").out
    assert "cannot generate" in cli("generate", "runs/reviews").err
    race = cli(
        "compare", data, "--task", "classify", "--models", "blend,tcn", "--steps", 5, "--json"
    )
    blend, tcn = json.loads(race.out)
    assert (blend["model"], tcn["model"]) == ("blend", "tcn") and blend["texts"] == tcn["texts"]


def test_labels_are_trimmed_and_stay_strings(judge):
    assert sorted(judge.classes) == sorted(CUES)
    assert [answer.label for answer in judge.classify(CUES.values())] == list(CUES)
    best = judge.classify("lovely", top=9)
    assert len(best) == 5 and sum(answer.confidence for answer in best) == pytest.approx(1)


@pytest.mark.parametrize("model", ["rnn", "gru", "lstm", "tcn", "transformer", "hybrid"])
def test_each_backbone_learns_alone_and_reads_long_texts_whole(write, model):
    data = write("reviews.csv", as_csv(reviews(cues={"pos": "lovely", "neg": "awful"})))
    run = seqlab.train(data, model=model, context=8, **QUICK | {"steps": 120})
    assert list(run.blend.weights) == ["network"] and run.evaluate()["accuracy"] >= 0.9
    texts = ["kalo " * 50 + "awful", "kalo " * 50 + "lovely", "", "lovely"]
    together = run.probabilities(texts)
    assert together[1, run.classes.index("pos")] > together[0, run.classes.index("pos")]
    np.testing.assert_allclose(
        together, np.concatenate([run.probabilities(t) for t in texts]), atol=1e-4
    )


def test_a_table_keeps_its_columns_and_no_cell_can_run(cli, judge, write):
    table = write(
        "new.csv",
        as_csv([("=1+1", "awful", "-5"), ("2", "足球比赛", "x")], ("id", "text", "label")),
    )
    assert cli("classify", judge.path, table, "--top", 2, "--out", "out.csv").code == 0
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    header, first, second = parsed(Path("out.csv").read_text("utf-8-sig"))
    assert header[:4] == ["id", "text", "label", "predicted_label"] and len(header) == 7
    assert first[:4] == ["'=1+1", "awful", "-5", "-1"] and second[3] == "体育"
    assert "already exists" in cli("classify", judge.path, table, "--out", "out.csv").err


@pytest.mark.parametrize("cell", ["=A1", "+cmd|x", "-2+3", "@SUM(1)", "\t=1"])
def test_formulas_become_text(cell):
    assert inert(cell) == "'" + cell


PAIRS = sorted(set(reviews(60, cues={"pos": "lovely", "neg": "awful"})))
BY_CLASS = {label: "\n".join(t for t, its in PAIRS if its == label) for label in ("pos", "neg")}
LAYOUTS = {
    "label first": {"a.txt": "".join(f"{label} {text}\n" for text, label in PAIRS)},
    "fastText": {"a.txt": "".join(f"__label__{label} {text}\n" for text, label in PAIRS)},
    "tabs in a txt": {"a.txt": "".join(f"{text}\t{label}\n" for text, label in PAIRS)},
    "odd names": {
        "a.csv": as_csv([(i, b, a) for i, (a, b) in enumerate(PAIRS)], ("n", "v1", "v2"))
    },
    "file for each": {f"{label}.txt": texts for label, texts in BY_CLASS.items()},
    "ending for each": {f"a.{label}": texts for label, texts in BY_CLASS.items()},
    "folder for each": {f"{label}/{i}.txt": text for i, (text, label) in enumerate(PAIRS)},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_examples(write, layout):
    for name, content in (LAYOUTS[layout] | {"README.md": "About these files"}).items():
        write(f"in/{name}", content)
    data = Reader(ReadContext()).read(["in"], "train")
    assert sorted(zip(data.texts, data.labels, strict=True)) == PAIRS


def test_unclear_columns_are_listed_with_the_flags(write):
    rows = [(text, label, "ab"[i % 2]) for i, (text, label) in enumerate(PAIRS)]
    table = write("a.csv", as_csv(rows, ("remark", "mood", "shop")))
    with pytest.raises(SeqlabError, match=r"(?s)--label.*remark.*mood.*shop"):
        examples(table)
    assert examples(table, label="SHOP").classes == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", as_csv((text, "pos") for text, _ in PAIRS), "two or more"),
        ("a.csv", as_csv((text, f"n{i}") for i, (text, _) in enumerate(PAIRS)), "different labels"),
        ("a.csv", as_csv((text, i % 40 / 10) for i, (text, _) in enumerate(PAIRS)), "are numbers"),
        ("a.txt", "Ann\tB-PER\nsaw\tO\nRome\tB-LOC\n\n" * 9, "tags for single words"),
        ("a.conllu", "1\tAnn\tPROPN\n", "tags for single words"),
        ("a.xml", "<a>1 one</a>\n" * 9, r"does not read: \.xml"),
        ("a.txt", "\n".join(text for text, _ in PAIRS), "no labels"),
    ],
)
def test_unusable_labels_are_refused(write, name, content, message):
    with pytest.raises(SeqlabError, match=message):
        examples(write(name, content))


def test_the_split_is_stratified_and_the_data_is_described(write):
    rows = [(f"common {i}", "Big") for i in range(380)] + [
        (f"rare {i}", "small") for i in range(20)
    ]
    rows += [(f"tiny {i}", "three") for i in range(3)]
    rows += [("common 1", "Big"), ("common 2", "small"), ("another", "BIG")]
    split = examples(write("a.csv", as_csv(rows)))
    assert [split.test.labels.count(label) for label in split.classes] == [38, 2, 1]
    notes = "\n".join(split.notes)
    for said in (
        "1 repeated",
        "conflicting labels, all kept: 1",
        "merged: Big, BIG",
        "well: three",
    ):
        assert said in notes


def test_no_twin_or_group_is_on_two_sides(write):
    rows = [(text, label, f"user{i // 3}") for i, (text, label) in enumerate(reviews(300))]
    rows += [
        (text.upper() + "!", label, f"other{i}") for i, (text, label, _) in enumerate(rows[:99])
    ]
    split = examples(write("a.csv", as_csv(rows, ("text", "label", "who"))), group="who")
    author = {text.lower().strip("!"): who for text, _, who in reversed(rows)}
    sides = split.train, split.val, split.test
    authors = [{author[text.lower().strip("!")] for text in side.texts} for side in sides]
    assert all(authors) and sum(map(len, authors)) == len(set.union(*authors))


def test_held_out_labels_have_no_part_in_the_model(write):
    data, rows = write("a.csv", as_csv(reviews())), reviews(50, seed=1) + reviews()[:2]
    honest = seqlab.train(data, val=write("b.csv", as_csv(rows)), **QUICK)
    muddled = seqlab.train(data, val=write("c.csv", as_csv((t, "NA") for t, _ in rows)), **QUICK)
    assert_same_weights(honest, muddled)
    assert honest.blend == muddled.blend and "Overlap: 2 of 52" in honest.verdict


def test_resuming_moving_and_privacy(write, at_step):
    data = write("a.csv", as_csv(reviews()))
    whole = seqlab.train(data, **QUICK)
    at_step(25, ctrl_c)
    with pytest.raises(Interrupted):
        seqlab.train(data, out="run", **QUICK)
    assert seqlab.load("run").classify("awful").label == "-1"
    assert_same_weights(whole, seqlab.train(out="run", resume=True, quiet=True))
    assert whole.rescore()["confusion"] == whole.evaluate()["confusion"]
    data.unlink()
    moved = seqlab.load(shutil.move("run", "moved"))
    assert moved.classify(["lovely kalo"]) == whole.classify(["lovely kalo"])
    content = b"".join(file.read_bytes() for file in Path("moved").iterdir())
    assert not any(text.encode() in content for text, _ in reviews())


def test_scores_agree_with_scikit_learn():
    rng, classes = np.random.default_rng(0), ["a", "b", "c"]
    labels, logits = (
        rng.choice([*classes, "new"], 200, p=[0.8, 0.1, 0.05, 0.05]),
        rng.normal(size=(200, 3)),
    )
    answers = metrics.answers({"tfidf": logits}, *[Blend({"tfidf": 1.0})] * 2)
    scores = metrics.scores(answers, labels.tolist(), classes, is_multi_label=False)
    guesses = np.array(classes)[logits.argmax(1)]
    assert scores["accuracy"] == np.mean(guesses == labels)
    assert scores["macro_f1"] == pytest.approx(f1_score(labels, guesses, average="macro"))


def test_the_blend_calibrates_and_drops_a_useless_part():
    rng = np.random.default_rng(0)
    true = 2 * rng.normal(size=(4000, 3))
    labels = (true + rng.gumbel(size=true.shape)).argmax(1)
    parts = {"network": 4 * true, "tfidf": 3 * rng.normal(size=true.shape)}
    blend = fit_blend(parts, np.eye(3, dtype=bool)[labels])
    odds = blend.probabilities(parts)
    assert metrics.calibration_error(odds.max(1), odds.argmax(1) == labels) < 0.03
    assert list(blend.weights) == ["network"]


def test_the_blend_undoes_a_lean_towards_one_class():
    rng = np.random.default_rng(0)
    true = rng.normal(size=(600, 2))
    labels, leaning = (true + rng.gumbel(size=true.shape)).argmax(1), {"bayes": true + np.eye(2)[0]}
    odds = fit_blend(leaning, np.eye(2, dtype=bool)[labels]).probabilities(leaning)
    assert (odds.argmax(1) == true.argmax(1)).mean() > 0.93


@given(st.lists(st.text(), min_size=1, max_size=5))
def test_ngrams_do_not_depend_on_neighbouring_texts(texts):
    together = Ngrams(3, 4).of(texts)
    for i, text in enumerate(texts):
        assert together[[i]].indices.tolist() == Ngrams(3, 4).of([text]).indices.tolist()


def test_ngrams_are_words_signs_and_chinese_characters():
    assert Ngrams(1, 0).of(["It's GOOD, it's 很好"]).nnz == 6  # with the mark at each end
    assert Ngrams(2, 0).of(["a b a b"]).nnz == 3 + 4


@pytest.mark.parametrize("header", ["text\n", ""])
def test_a_table_of_one_column_gives_a_row_for_each_blank_too(cli, judge, write, header):
    table = write("new.csv", f'{header}so awful\n\n""\nwell, how lovely\nit is plain\n')
    rows = parsed(cli("classify", judge.path, table).out)[1:]
    assert [row[0] for row in rows] == ["so awful", "", "", "well, how lovely", "it is plain"]


def test_short_labels_merge_when_one_form_is_rare(write):
    labels = ["no"] * 20 + ["No"] + ["Am", "AM"] * 10
    rows = [
        (f"text {name}", label) for name, label in zip(sorted(set(names())), labels, strict=False)
    ]
    assert examples(write("a.csv", as_csv(rows))).classes == ["no", "AM", "Am"]


def test_unsure_texts_are_left_blank(cli, judge):
    rows = parsed(cli("classify", judge.path, "--threshold", 0.8, stdin="awful\n§§§\n").out)
    assert [row[0] for row in rows[1:]] == ["-1", ""] and 0.2 < float(rows[2][1]) < 0.8
    assert [p.label for p in judge.classify("awful", top=2, threshold=0.8)] == ["-1", ""]
    assert "from 0 to 1" in cli("classify", judge.path, "--threshold", 80, stdin="a\n").err


def test_the_held_out_texts_are_scored_first_and_then_learned(write):
    """Each text's label is arbitrary, so it can be known only by having seen it."""
    rows = [(text, "ab"[i % 2]) for i, (text, _) in enumerate(reviews(600, cues={"": ""}))]
    model = seqlab.load(seqlab.train(write("a.csv", as_csv(rows)), **QUICK).path)
    test = model.data.test
    assert model.evaluate()["accuracy"] < 0.7
    assert model.rescore()["confusion"] == model.evaluate()["confusion"]
    unseen, seen = (m.probabilities(test.texts) for m in (model.scored(), model))
    places = np.arange(len(test)), [model.classes.index(label) for label in test.labels]
    assert np.mean(seen[places] > unseen[places]) > 0.8


def test_a_few_texts_are_cross_validated_and_then_all_learned():
    rows = reviews(25, cues={"": ""})
    rows = [(text, "abcde"[i % 5]) for i, (text, _) in enumerate(rows)]
    model = seqlab.train(rows, task="classify", time=5, quiet=True)
    scores = model.evaluate()
    assert scores["texts"] == 25 and scores["accuracy"] < 0.5 and "Cross-validated" in model.verdict
    assert model.evaluate(rows)["accuracy"] == 1
    assert model.rescore()["confusion"] == scores["confusion"]
    assert "Worst mistakes" in seqlab.report(model).read_text("utf-8")


@pytest.mark.parametrize(
    ("wins", "losses", "said"),
    [(4, 0, "chance"), (5, 0, "chance"), (6, 0, "beats"), (0, 0, "chance"), (1, 9, "does not")],
)
def test_a_lead_must_pass_the_exact_test(wins, losses, said):
    assert said in verdict.outcome({"only_right": {"model": wins, "baseline": losses}})


def test_the_worst_of_many_classes_are_listed_and_told_apart():
    names = [f"{'a very long beginning ' * 3}{i}" for i in range(77)]
    truth = np.repeat(np.arange(77), 2)
    logits = np.eye(77)[np.where(truth == 76, 3, truth)]
    answers = metrics.answers({"tfidf": logits}, *[Blend({"tfidf": 9.0})] * 2)
    lines = verdict.details(metrics.scores(answers, [names[i] for i in truth], names, False))
    assert f"F1\n{names[76]} " in lines and f"{names[76]} as {names[3]} (2)" in lines


def test_hard_negatives_and_pruned_weights_give_the_plain_svms_answers(monkeypatch):
    rows = reviews(1500, cues={cue: f"{cue}ish" for cue in sorted(set(names()))[:30]})
    texts, cells = zip(*rows, strict=True)
    found = Ngrams(2, 3).of(texts)
    present = narrowed(found, hashes := np.unique(found.indices))
    targets = sparse.csr_array(np.array(cells)[:, None] == np.unique(cells))

    def answers():
        fitted = baseline.Linear.tfidf(present[:1200], targets[:1200], hashes % 2)
        return fitted, baseline.Linear.of(fitted.saved())(present[1200:]).argmax(1)

    _, plain = answers()
    for name, value in {"MIN_NEGATIVES": 300, "MAX_WEIGHTS": 30 * 1000, "MAX_DENSE": 0}.items():
        monkeypatch.setattr(baseline, name, value)
    fitted, quick = answers()
    assert fitted.weights.shape == (1000, 30) and np.mean(quick == plain) > 0.97
    lengths = normalized(present, np.ones(len(hashes)), hashes % 2).power(2) @ (hashes % 2)
    np.testing.assert_allclose(lengths, 1, atol=1e-4)
