"""--init: going on from another run."""

import shutil

import pytest
import torch
from conftest import as_csv, assert_same_weights, chinese, ctrl_c, prose, reviews, tiny
from hypothesis import given
from hypothesis import strategies as st

import seqlab
from seqlab import Interrupted, SeqlabError
from seqlab.data.tokenizer import Tokenizer


@given(st.sampled_from(["bpe", "char"]), st.text("ab 春é"), st.text("bc 春晴天é🙂"), st.text())
def test_an_extended_vocabulary_keeps_old_ids_and_spells_anything(kind, old, new, other):
    first = Tokenizer.train(kind, [old], 300)
    second = first.extended([new, new])
    assert second.pieces[: first.size] == first.pieces
    assert second.decode(second.encode(new + other)) == new + other
    assert all(len(second.encode(letter)) == 1 for letter in new)


@pytest.mark.parametrize(
    "options",
    [{}, {"tokenizer": "word"}, {"model": "bigram"}, {"model": "block", "recipe": "classic"}],
)
def test_old_tokens_keep_their_meaning_and_new_ones_are_learned(write, options):
    common = {"lines": False, "quiet": True, "lr": 0.03, "recipe": options.get("recipe", "tuned")}
    base = seqlab.train(write("old.txt", "a b c d " * 200), steps=60, **tiny(**common | options))
    new = write("new.txt", "b c d 春 " * 200)
    barely = seqlab.train(new, init=base.path, steps=1, **common | {"lr": 1e-9})
    assert barely.tokenizer.pieces[: base.tokenizer.size] == base.tokenizer.pieces
    assert barely.generate("a b", temperature=0, length=9) == base.generate(
        "a b", temperature=0, length=9
    )
    tuned = seqlab.train(new, init=base.path, steps=80, **common)
    assert "春" in tuned.generate("b c d", length=200, seed=0)


def test_every_task_starts_where_its_base_ended(each_task):
    tuned = seqlab.train(each_task.manifest.data, init=each_task, steps=1, lr=1e-9, quiet=True)
    for name, weight in each_task.module.state_dict().items():
        torch.testing.assert_close(tuned.module.state_dict()[name][: len(weight)], weight)


def test_a_classifier_can_gain_and_lose_classes(judge, write):
    data = write("new.csv", as_csv(reviews(200, 1, {"new": "novel", "-1": "awful"})))
    tuned = seqlab.train(data, init=judge, steps=1, lr=1e-9, quiet=True)
    row = tuned.module.head.weight[tuned.classes.index("-1")]
    torch.testing.assert_close(row, judge.module.head.weight[judge.classes.index("-1")])
    assert tuned.classify("a novel day").label == "new"


def test_it_resumes_without_its_base_and_exports(writer, write, at_step):
    data, base = write("new.txt", prose(100) + chinese()), shutil.copytree(writer.path, "base")
    whole = seqlab.train(data, init=base, steps=12, lines=False, quiet=True)
    at_step(5, ctrl_c)
    with pytest.raises(Interrupted):
        seqlab.train(data, init=base, steps=12, lines=False, out="run", quiet=True)
    shutil.rmtree(base)
    assert_same_weights(seqlab.train(out="run", resume=True, quiet=True), whole)
    assert len(whole.tokenizer.encode("老国王")) == 3


def test_what_the_base_fixes_cannot_change(writer, book):
    for options in ({"width": 64}, {"model": "gpt"}, {"task": "classify"}, {"vocab": 999}):
        with pytest.raises(SeqlabError, match=f"--{next(iter(options))} stays"):
            seqlab.train(book, init=writer, **options)
    with pytest.raises(SeqlabError, match="another --out"):
        seqlab.train(book, init=writer, out=writer.path, overwrite=True)
