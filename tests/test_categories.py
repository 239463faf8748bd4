"""Generating from a table's column, and by category."""

import json
import random

import numpy as np
import pytest
import transformers
from conftest import TINY, as_csv, names, read_data

import seqlab
from seqlab import SeqlabError
from seqlab.tasks.generate import verdict
from seqlab.training.history import History

RANDOM = random.Random(0)
LETTERS = {"Low Land": "abcde", "高地": "vwxyz"}
ROWS = [("".join(RANDOM.choices(LETTERS[land], k=6)), land) for land in [*LETTERS] * 200]


@pytest.fixture(scope="module")
def styled(tmp_path_factory):
    out = tmp_path_factory.mktemp("styled") / "run"
    return seqlab.train(ROWS, task="generate", text=1, label=2, steps=150, out=out, **TINY)


def test_a_list_of_lines_is_one_item(cli, write):
    poems = [{"id": i, "paragraphs": [name, name[::-1]]} for i, name in enumerate(names(60))]
    file = write("poems.json", json.dumps(poems, indent=1))
    for options in ({"text": "paragraphs"}, {}):
        corpus = read_data("generate", file, **options)
        assert {*corpus.train, *corpus.val} == {"\n".join(poem["paragraphs"]) for poem in poems}
    assert "one item a row" in cli("train", file, "--text", "paragraphs", "--steps", 2).err


def test_a_file_for_each_label_is_a_table_with_a_label(write):
    for land in LETTERS:
        write(f"lands/{land}.txt", "\n".join(name for name, its in ROWS if its == land))
    table = read_data("generate", write("a.csv", as_csv(ROWS)), text="text", label="label")
    assert sorted(read_data("generate", "lands", label="file").train) == sorted(table.train)
    assert not read_data("generate", "lands").labels
    with pytest.raises(SeqlabError, match="--label file"):
        read_data("generate", "lands", label="land")


def test_each_label_gets_its_own_style(cli, styled):
    for land, letters in LETTERS.items():
        out = cli("generate", styled.path, "--label", land.upper(), "-n", 20, "--seed", 0).out
        assert np.mean([set(name) <= set(letters) for name in out.splitlines()]) > 0.85
    assert {name[0] in "abcde" for name in styled.samples(n=30, seed=0)} == {True, False}
    assert "There are: " in cli("generate", styled.path, "--label", "Moon").err


def test_the_label_is_given_and_not_scored(styled):
    """Six letters of five kinds, and an end that is certain."""
    scores, ideal = styled.evaluate(ROWS[:50]), 6 * np.log(5) / 7
    assert scores["characters"] == 50 * 7
    assert styled.evaluate()["nats_per_char"] == pytest.approx(ideal, abs=0.2)
    # An n-gram cannot count to six, and one that ignored the label would pay for the first letter.
    unsure_end = np.log(7) - 6 / 7 * np.log(6)
    baseline = styled.evaluate()["baseline"]["nats_per_char"]
    assert ideal < baseline < ideal + unsure_end + np.log(2) / 7


def test_an_export_takes_the_label_as_a_prompt(styled, capsys):
    folder = seqlab.export(styled, "hf", "hf")
    assert "a label and a line break" in capsys.readouterr().err
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    ids = network.generate(**tokenizer("高地\n", return_tensors="pt"), do_sample=False)
    expected = styled.generate(label="高地", temperature=0)
    assert tokenizer.decode(ids[0], skip_special_tokens=True) == f"高地\n{expected}"


def test_no_item_of_the_data_is_new(styled):
    assert all(styled.is_known(name) for name, _ in ROWS) and not styled.is_known("abcxyz")


def test_the_baseline_of_random_text_is_no_worse_than_guessing(write):
    dna = write("dna.txt", "".join(RANDOM.choices("ACGT", k=30_000)))
    baseline = seqlab.train(dna, steps=1, **TINY).evaluate()["baseline"]
    assert baseline["nats_per_char"] < np.log(4) + 0.005


@pytest.mark.parametrize(
    ("curve", "train_loss", "ending", "said"),
    [
        ([5, 4, 3.5, 3.2, 3], 2.9, "budget", "More time would help"),
        ([5, 4, 3.5, 3.2, 3], 1.7, "budget", "more time would not"),
        ([5, 3, 3, 3, 3], 2.9, "budget", "levelled off"),
        ([5, 4, 3.5, 3.2, 3], 2.9, "converged", "More steps"),
    ],
)
def test_advice_follows_the_held_out_curve(curve, train_loss, ending, said):
    history = History(ending=ending)
    for loss in curve:
        history.record(0, held_out=loss)
    assert said in verdict.advice(history, train_loss, epochs=2)
    assert "more data" not in verdict.advice(history, train_loss, epochs=0.1).lower()
    assert "nothing more to gain" not in "".join(history.notes())
