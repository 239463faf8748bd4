"""Texts too large for memory, with the thresholds lowered."""

import gzip
import random
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY, assert_same_weights, ctrl_c, names, prose, read_data
from hypothesis import given
from hypothesis import strategies as st

import seqlab
from seqlab import Interrupted, SeqlabError
from seqlab.data import text
from seqlab.data.tokenizer import Tokenizer
from seqlab.plan import Optimization, Plan, Shape
from seqlab.tasks.generate import batches, corpus, large
from seqlab.tasks.generate import data as reading
from seqlab.tasks.generate.layout import SEAMS, items_of
from seqlab.training.cost import COST


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(reading, "MAX_IN_MEMORY", 10_000)
    monkeypatch.setattr(large, "SAMPLE_BYTES", 8000)
    monkeypatch.setattr(large, "CHARACTERS_AT_ONCE", 5000)
    monkeypatch.setattr(text, "BLOCK", 256)


def lines(count=600, seed=0):
    rng, words = random.Random(seed), [*names(200), "春天", "é"]
    return [" ".join(rng.choices(words, k=9)) + "," for _ in range(count)]


def read(*paths, **options):
    return read_data("generate", *paths, steps=1, **options)


def plan(**shape):
    shape = Shape(model="hybrid", width=8, hidden=8, **shape)
    return Plan(shape=shape, optimization=Optimization(), batch=4, steps=1)


@pytest.mark.parametrize("layout", SEAMS)
def test_blocks_add_up_to_the_text_and_cut_no_item(write, layout):
    @given(st.lists(st.tuples(st.text("a 春", max_size=200), st.sampled_from(["\n", "\r\n\r\n"]))))
    def check(parts):
        file = write("t.txt.gz", gzip.compress("".join(map("".join, parts)).encode("utf-16")))
        blocks, whole = (
            list(text.text_blocks(file, "utf-16", SEAMS[layout])),
            text.read_text(file, "utf-16"),
        )
        assert "".join(blocks) == whole
        if layout != "prose" and max(map(len, items_of(whole, layout)), default=0) < 500:
            assert [i for block in blocks for i in items_of(block, layout)] == items_of(
                whole, layout
            )

    check()


@pytest.mark.parametrize("shape", ["one file", "one line", "many files"])
def test_each_line_is_trained_on_or_held_out(write, shape):
    gap = " " if shape == "one line" else "\n"
    for i, part in enumerate(np.array_split(lines(), 40 if shape == "many files" else 1)):
        write(f"data/{i:02}.txt", gap.join(part) + gap)
    found = read("data")
    tokenizer = Tokenizer.train("bpe", found.train, 400)
    tokens = found.large.tokens(tokenizer, start=int(tokenizer.encode("\n")[0]))
    assert isinstance(tokens, np.memmap) and tokens.itemsize == 2
    words = " ".join([tokenizer.decode(tokens), *found.val]).split()
    assert sorted(words) == sorted(" ".join(lines()).split())
    assert 0.05 < corpus.characters(found.val) / found.characters < 0.2
    assert corpus.characters(found.train) < found.characters / 3


def test_twins_of_held_out_text_are_found_anywhere_in_the_training_text(write):
    data = write("t.txt", "\n".join(lines() + [line.upper() for line in lines()[::2]]))
    found = read(data)
    training = {line.lower() for part in found.large.parts() for line in "".join(part).split("\n")}
    held_out = "".join(found.val).lower().split("\n")
    assert len(held_out) > 10 and training.isdisjoint(filter(None, held_out))
    val = write("val.txt", "\n".join(lines()[-3:] + lines(7, seed=1)))
    assert "Overlap: 3 of 10" in read(data, val=val).notes[0]


def test_the_cache_is_used_until_the_data_changes(write, monkeypatch, at_step):
    data, encoded, encode = write("t.txt", "\n".join(lines())), [], large.encode
    monkeypatch.setattr(large, "encode", lambda *given: encoded.append(1) or encode(*given))
    whole = seqlab.train(data, steps=10, **TINY)
    assert encoded and "% of the training text" in whole.evaluate()["baseline"]["name"]
    encoded.clear()
    at_step(4, ctrl_c)
    with pytest.raises(Interrupted):
        seqlab.train(data, steps=10, out="run", **TINY)
    assert_same_weights(seqlab.train(out="run", resume=True, quiet=True), whole)
    assert whole.rescore()["nats_per_char"] == whole.evaluate()["nats_per_char"]
    assert "Held-out text" in seqlab.report(whole).read_text("utf-8") and not encoded
    for seed in range(1, 6):
        data.write_text("\n".join(lines(seed=seed)), "utf-8")
        read(data)
    seqlab.train(data, steps=1, **TINY)
    assert encoded and whole.data is None and len(list(Path(".cache/corpora").iterdir())) == 4


def test_a_budget_too_short_to_prepare_everything_is_named_at_once(write, cli, monkeypatch):
    monkeypatch.setattr(COST, "tokenized_bytes", 1000)
    outcome = cli("train", write("t.txt", "\n".join(lines())), "--time", 2, "--out", "run")
    assert "would use up --time. Training on 1 part in" in outcome.err.splitlines()[0]
    assert seqlab.load("run").data.characters < 10_000


def test_a_large_test_set_is_scored_in_parts(writer, write, monkeypatch):
    data = write("t.txt", prose(600, seed=3))
    in_parts = writer.evaluate(data)
    monkeypatch.setattr(reading, "MAX_IN_MEMORY", 10**6)
    whole = writer.evaluate(data)
    assert in_parts["characters"] == whole["characters"]
    assert whole["nats_per_char"] < in_parts["nats_per_char"] < 1.3 * whole["nats_per_char"]


def test_a_long_list(write):
    items = names(4000)
    model = seqlab.train(write("names.txt", "\n".join(items)), steps=60, **TINY)
    trained_on = {item for part in model.data.large.parts() for item in part}
    assert trained_on.isdisjoint(model.data.val + model.samples(n=50, new_only=True, seed=0))
    tokens = model.data.large.tokens(model.tokenizer, 0)
    for step in range(20):
        for row in (
            batches.of_countless_items(tokens, 0, 4000, plan(context=16), 0).of(step).padded()
        ):
            assert row[0] == row[row >= 0][-1] == 0
            assert model.tokenizer.decode(row[row >= 0]) in trained_on


@given(st.integers(40, 3000), st.integers(2, 9))
def test_a_pass_over_prose_covers_it(size, context):
    spans = batches.of_prose(np.arange(size), plan(context=context), seed=0)
    seen = np.unique([spans.of(step).padded() for step in range(spans.steps)])
    assert len(seen) > 0.8 * size - 2 * context


def test_bad_bytes_far_in_and_too_much_text_are_refused(write, monkeypatch):
    data = write("t.txt", "\n".join(lines()).encode() + b"\n\xff")
    with pytest.raises(SeqlabError, match=r"t\.txt is not UTF-8 text \(line \d+\).*--encoding"):
        read(data)
    monkeypatch.setattr(reading, "MAX_STREAMED_BYTES", 1000)
    with pytest.raises(SeqlabError, match="the most that seqlab reads"):
        read(data)
