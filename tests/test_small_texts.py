"""What a generator does about little data: an ensemble, a temperature, and unseen characters."""

import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import TINY, assert_same_weights, ctrl_c, names
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import seqlab
from seqlab import Interrupted, SeqlabError
from seqlab.data.tokenizer import FIRST_LEARNED, Tokenizer
from seqlab.models.embedding import Embedding, TokenHead
from seqlab.models.ensemble import PackedLinear, matrix
from seqlab.plan import Optimization
from seqlab.tasks.generate import task
from seqlab.tasks.generate.calibration import best_temperature
from seqlab.tasks.generate.novelty import with_novelties
from seqlab.tasks.generate.objective import NextTokenObjective
from seqlab.tasks.generate.windows import encode
from seqlab.training.optimizer import Muon

ENSEMBLE = TINY | {"members": 4, "steps": 250, "lines": True}


@pytest.fixture(scope="module")
def few_names(tmp_path_factory):
    path = tmp_path_factory.mktemp("few") / "names.txt"
    path.write_text("\n".join(names(150)))
    return path


@pytest.fixture(scope="module")
def ensemble(few_names):
    return seqlab.train(few_names, out=few_names.parent / "run", **ENSEMBLE)


@given(st.integers(1, 4), st.integers(1, 3), st.integers(1, 5), st.integers(1, 5))
def test_a_packed_layer_is_each_members_layer_on_its_own_channels(members, parts, width, out):
    torch.manual_seed(0)
    layer = PackedLinear(nn.Linear(members * width, parts * members * out), members, parts)
    x = torch.randn(2, 3, members * width)
    alone = [F.linear(*pair) for pair in zip(x.chunk(members, -1), layer.weight, strict=True)]
    expected = torch.cat([y.chunk(parts, -1)[i] for i in range(parts) for y in alone], -1)
    torch.testing.assert_close(layer(x), expected)
    torch.testing.assert_close(F.linear(x, matrix(layer)), expected)


def test_each_member_has_its_own_loss():
    torch.manual_seed(0)
    head, x, targets = (
        TokenHead(12, 7, False, members=3),
        torch.randn(2, 5, 12),
        torch.randint(7, (2, 5)),
    )
    shares = zip(x.chunk(3, -1), head.weight.chunk(3, -1), strict=True)
    expected = sum(F.cross_entropy(F.linear(*share).mT, targets) for share in shares) / 3
    found = head.loss(x, Embedding(7, 12), targets)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(v, head.weight) for v in (found, expected)))


def test_muon_moves_each_members_matrix_as_it_would_alone():
    torch.manual_seed(0)
    packed = torch.randn(3, 16, 8)
    packed.grad, alone = torch.randn_like(packed), [block.clone() for block in packed]
    for block, grad in zip(alone, packed.grad, strict=True):
        block.grad = grad
    for matrices in ({"all": packed}, dict(zip("abc", alone, strict=True))):
        Muon(matrices, Optimization(normuon=True), torch.float32).step(1.0)
    torch.testing.assert_close(packed, torch.stack(alone))


def test_an_ensemble_beats_the_mean_of_its_members(ensemble):
    rows = encode(names(200, seed=1), ensemble.tokenizer, 0, items=True)
    network, tokens = ensemble.module, torch.from_numpy(rows.padded())
    logits = network(tokens[:, :-1])[0] * network.temperature
    together = F.cross_entropy(logits.mT, tokens[:, 1:], ignore_index=-1)
    assert together < 0.995 * network.loss(tokens) and ensemble.plan.shape.width == 4 * 32
    assert "ensemble of 4" in ensemble.describe() and "--steps" not in ensemble.verdict
    assert ensemble.rescore()["nats_per_char"] == pytest.approx(
        ensemble.evaluate()["nats_per_char"]
    )


def test_an_ensemble_resumes_exactly_and_can_be_started_from(ensemble, few_names, at_step):
    at_step(130, ctrl_c)
    with pytest.raises(Interrupted):
        seqlab.train(few_names, out="run", **ENSEMBLE)
    assert_same_weights(seqlab.train(out="run", resume=True, quiet=True), ensemble)
    again = seqlab.train(few_names, init=ensemble, steps=1, lr=1e-9, quiet=True, device="cpu")
    assert again.plan.shape.members == 4
    torch.testing.assert_close(again.module.state_dict(), ensemble.module.state_dict())


def test_only_the_hybrid_can_be_an_ensemble(book):
    for options in ({"model": "gpt"}, {"recipe": "classic"}, {"members": 0}):
        with pytest.raises(SeqlabError, match="--members"):
            seqlab.train(book, steps=1, **{"members": 2} | options)


@pytest.mark.parametrize(("true", "found"), [(0.7, 1.0), (1.2, 1.2), (1.8, 1.8), (4.0, 2.0)])
def test_the_temperature_is_the_one_that_the_targets_were_drawn_at(true, found):
    torch.manual_seed(0)
    logits = 4 * torch.randn(8000, 50)
    targets = torch.multinomial((logits / true).softmax(1), 1)[:, 0]
    assert best_temperature(logits, targets).item() == pytest.approx(found, rel=0.04)
    assert best_temperature(0 * logits, targets) == 1


def test_a_model_that_is_too_sure_is_saved_with_a_temperature_that_helps(few_names, monkeypatch):
    loss = NextTokenObjective.loss

    def halved(objective, tokens):
        """Training on half of each logit doubles them."""
        hook = objective.network.backbone.register_forward_hook(lambda *a: (a[2][0] / 2, None))
        with hook:
            return loss(objective, tokens)

    monkeypatch.setattr(NextTokenObjective, "loss", halved)
    model = seqlab.load(seqlab.train(few_names, **ENSEMBLE | {"members": 1}).path)
    calibrated = model.rescore()["nats_per_char"]
    assert model.module.temperature > 1.4
    model.module.temperature.fill_(1)
    assert model.rescore()["nats_per_char"] > 1.02 * calibrated


def test_bpe_dropout_is_gone_by_the_end(book, monkeypatch):
    chances, batch = [], NextTokenObjective.batch

    def watched(objective, step):
        cut = objective.batcher.batch
        objective.batcher.batch = lambda rows, room, p: chances.append(p) or cut(rows, room, p)
        found, objective.batcher.batch = batch(objective, step), cut
        return found

    monkeypatch.setattr(NextTokenObjective, "batch", watched)
    model = seqlab.train(book, epochs=10, batch=32, **TINY)
    assert chances[0] == model.plan.bpe_dropout > 0 == chances[-2]
    assert chances == sorted(chances, reverse=True)


@given(st.lists(st.text("aé春夏🙂", min_size=1, max_size=6), min_size=1, max_size=5))
def test_spelling_in_bytes_changes_no_text_and_loses_no_token(texts):
    tokenizer = Tokenizer.train("char", texts, 1000)
    plain = encode(texts, tokenizer, 0, items=True)
    rows = with_novelties(plain, tokenizer)
    assert [tokenizer.decode(row[row >= 0]) for row in rows.padded()] == texts
    assert {*plain.tokens} <= {*rows.tokens}
    rare = [c for c in "é春夏🙂" if "".join(texts).count(c) in (2, 3)]
    assert np.sum((rows.tokens > 128) & (rows.tokens < FIRST_LEARNED)) == len(
        "".join(rare).encode()
    )


def test_a_new_character_costs_far_less_and_is_never_written(write, monkeypatch):
    rng, letters = random.Random(0), [chr(0x4E00 + i) for i in range(3000)]
    text = "".join(rng.choices(letters, [1 / (i + 1) for i in range(3000)], k=6000))
    new = write("new.txt", "".join(letter for letter in letters if letter not in text)[:200])
    options = TINY | {"epochs": 4, "lines": False}
    model = seqlab.train(write("a.txt", text), **options)
    assert {*model.generate(length=500, temperature=1, seed=0)} <= {*text}
    monkeypatch.setattr(task, "with_novelties", lambda texts, _: texts)
    without = seqlab.train("a.txt", **options)
    assert model.evaluate(new)["nats_per_char"] < 0.7 * without.evaluate(new)["nats_per_char"]
