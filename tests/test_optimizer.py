"""The update rules, the schedule and the augmentations, each against what it is meant to do.

A model still learns with any one of them broken, only more slowly, so no other test would notice.
"""

import pytest
import torch
from conftest import TINY, sales
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import seqlab
from seqlab.data import subwords
from seqlab.data.tokenizer import Tokenizer
from seqlab.plan import Optimization
from seqlab.tasks.forecast.objective import mixup
from seqlab.tasks.forecast.windows import Windows
from seqlab.training.budget import lr_multiplier
from seqlab.training.optimizer import Muon, Optimizer, orthogonalize

close = torch.testing.assert_close


class Matrix(seqlab.Backbone):
    def __init__(self, rows, columns):
        super().__init__(seqlab.Shape(model="matrix", width=columns, hidden=rows))
        self.weight = nn.Parameter(torch.zeros(rows, columns))


def with_singular_values(rows, columns, values):
    u, v = (torch.linalg.qr(torch.randn(n, len(values)))[0] for n in (rows, columns))
    return u @ values.diag() @ v.T, u, v


def update_of(matrix, grads, **settings):
    """The change that the last of these gradients makes, at a rate of 1."""
    optimizer = Optimizer(matrix, Optimization(lr=1, weight_decay=0, **settings), torch.float32)
    for grad in grads:
        before, matrix.weight.grad = matrix.weight.detach().clone(), grad.clone()
        optimizer.step(1.0)
    return matrix.weight.detach() - before


@given(st.integers(8, 40), st.integers(8, 40), st.floats(1e-3, 1e3))
def test_newton_schulz_keeps_the_singular_vectors_and_evens_the_values(rows, columns, scale):
    torch.manual_seed(0)
    matrix, u, v = with_singular_values(rows, columns, scale * torch.logspace(0, -1.3, 8))
    core = u.T @ orthogonalize(matrix[None])[0] @ v
    close(core, core.diag().diag(), atol=1e-3, rtol=0)
    assert core.diag().min() > 0.6 and core.diag().max() < 1.25


def test_a_backbones_matrix_moves_equally_in_rare_and_common_directions():
    torch.manual_seed(0)
    grad, u, v = with_singular_values(16, 16, torch.logspace(0, -1.3, 16))
    along = -(u.T @ update_of(Matrix(16, 16), [grad]) @ v).diag()
    assert along.min() > 0.6 and along.max() < 1.25


def test_row_normalisation_evens_the_rows_and_keeps_the_size():
    torch.manual_seed(0)
    grads = torch.randn(30, 64, 8) * torch.logspace(0, -1, 64)[:, None]
    plain, even = (update_of(Matrix(64, 8), grads, normuon=flag) for flag in (False, True))

    def loud_over_quiet(update):
        return update[:16].norm() / update[-16:].norm()

    assert loud_over_quiet(plain) > 4 and loud_over_quiet(even) == pytest.approx(1, abs=0.3)
    close(even.norm(), plain.norm())


def test_a_token_moves_with_those_that_are_spelt_like_it():
    words = ["walking", "talking", "Walking", "zebra"]
    tokenizer = Tokenizer.train("word", [" ".join(words * 2)], 10)
    ids, embedding = tokenizer.encode(" ".join(words)).tolist(), nn.Embedding(tokenizer.size, 4)
    groups = {"weight": torch.from_numpy(subwords.groups(tokenizer, subwords.AS_INPUT))}
    settings = Optimization(embedding_lr=1, weight_decay=0, subword_lr=0.4)
    before, optimizer = (
        embedding.weight.detach().clone(),
        Optimizer(embedding, settings, torch.float32, groups),
    )
    embedding(torch.tensor(ids[0])).sum().backward()
    optimizer.step(1.0)
    # Adam's first step is 1. Each of four traits adds 0.4, and "talking" shares three of them.
    close((before - embedding.weight)[ids, 0], torch.tensor([2.6, 1.2, 1.6, 0]))


def test_the_schedule_warms_up_holds_and_falls_to_zero():
    settings = Optimization(warmup=20, cooldown=0.8)
    found = [lr_multiplier(step, step / 1000, settings) for step in (0, 9, 19, 200, 600, 1000)]
    assert found == pytest.approx([0.05, 0.5, 1, 1, 0.5, 0])
    assert (
        lr_multiplier(1, 1 / 10, settings) == 1
    )  # a run of ten steps has no time for twenty of warm-up
    assert {lr_multiplier(step, step / 9, Optimization.adam(0.1)) for step in range(10)} == {1}


def test_the_loop_follows_the_schedule(book):
    records = []
    model = seqlab.train(book, steps=40, callback=records.append, **TINY)
    rates = {r["step"]: r["lr"] / model.plan.optimization.lr for r in records if "held_out" in r}
    assert [rates[step] for step in (4, 8, 24, 40)] == pytest.approx([0.75, 1, 0.53125, 0.03125])


def example(values):
    """With a known input that is the values themselves."""
    return Windows(values[:, :6], values[..., None], torch.zeros(len(values), 3).long()), values[
        :, 6:
    ]


@given(st.integers(0, 999))
def test_mixup_gives_a_window_that_continues_into_its_future(seed):
    torch.manual_seed(seed)
    lines = torch.randn(2, 50, 1) + torch.randn(2, 50, 1) * torch.arange(9.0)
    windows, future = mixup(*map(example, lines), torch.randn(50, 1).sign(), torch.rand(50, 1))
    whole = torch.cat([windows.past, future], dim=1)
    close(whole.diff(n=2), torch.zeros(50, 7), atol=1e-4, rtol=0)  # lines add up to lines
    close(windows.known[..., 0], whole)
    assert (whole != lines[0]).any(1).all()


def test_mixup_neither_invents_unknown_values_nor_spreads_them_to_unmixed_rows():
    first, second = torch.ones(2, 2, 9)
    first[0, 8] = second[1, 7] = second[0, 0] = torch.nan
    windows, future = mixup(
        example(first), example(second), torch.ones(2, 1), torch.tensor([[0.5], [0]])
    )
    assert torch.equal(future.isnan(), first[:, 6:].isnan()) and not windows.past.isnan().any()


@pytest.mark.parametrize(
    ("task", "switched_off"),
    [
        ("generate", "seqlab.training.optimizer.Muon._row_scales"),
        ("generate", "seqlab.training.optimizer.SubwordSharing.step"),
        ("forecast", "seqlab.tasks.forecast.objective.mixup"),
    ],
)
def test_the_default_recipes_use_them(book, monkeypatch, task, switched_off):
    def weights():
        data = book if task == "generate" else sales(9000)
        model = seqlab.train(data, task=task, steps=5, **TINY)
        return nn.utils.parameters_to_vector(model.module.parameters())

    usual = weights()
    monkeypatch.setattr(switched_off, lambda first, *_: first if task == "forecast" else 1.0)
    assert not torch.equal(weights(), usual)


@pytest.mark.parametrize(("shape", "axis"), [((24, 8), 0), ((8, 16), 1)])
def test_muon_can_take_a_matrix_as_its_squares(shape, axis):
    torch.manual_seed(0)
    whole, settings = torch.randn(shape), Optimization(normuon=True, squares=True)
    whole.grad, squares = torch.randn(shape), [part.clone() for part in whole.split(8, axis)]
    for square, grad in zip(squares, whole.grad.split(8, axis), strict=True):
        square.grad = grad.clone()
    Muon({"whole": whole}, settings, torch.float32).step(1.0)
    for square in squares:
        Muon({"part": square}, Optimization(normuon=True), torch.float32).step(1.0)
    torch.testing.assert_close(whole, torch.cat(squares, axis))


def test_the_default_generator_needs_one_call_of_muon(writer):
    rules = Optimizer(writer.module, writer.plan.optimization, torch.float32).rules
    assert sum(isinstance(rule, Muon) for rule in rules) == 1
