"""A task from outside the package needs nothing but its own classes and a line in the registry."""

import json
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from conftest import assert_same_weights, ctrl_c, names

import seqlab
from seqlab import Interrupted, SeqlabError, models
from seqlab.config import Options, option
from seqlab.data.datasets import locate
from seqlab.data.text import fingerprint, read_texts
from seqlab.plan import Optimization, Plan, Shape
from seqlab.tasks import registry
from seqlab.tasks.base import Objective, Prepared, Task, Verdict
from seqlab.tasks.model import Evaluation, Model
from seqlab.training.step import Batch


@dataclass(frozen=True, kw_only=True)
class CountOptions(Options):
    letter: str = option("a", "the letter to count.")


@dataclass(frozen=True)
class Meta:
    mean: float


@dataclass(frozen=True)
class Words:
    train: list[str]
    val: list[str]
    fingerprint: str

    def describe(self):
        return f"Data: {len(self.train)} words."


def words_in(sources, ctx):
    return "\n".join(read_texts(locate(sources), ctx)).split()


class Network(torch.nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.embedding = torch.nn.Embedding(128, shape.width)
        self.backbone = models.build(shape)
        self.head = torch.nn.Linear(self.backbone.out_width, 1)

    def forward(self, tokens):
        return self.head(self.backbone(self.embedding(tokens))[0]).sum((1, 2))


class Counter(Model):
    meta_type, headline = Meta, ("mae",)

    def build(self):
        return Network(self.plan.shape)

    def tensors(self, words):
        tokens = torch.tensor([list(word.ljust(12).encode()) for word in words])
        return tokens, (tokens == ord(self.options.letter)).sum(1).float()

    def split(self, sources, ctx, window):
        return words_in(sources, ctx) if sources else self.data.val

    def score(self, split):
        tokens, counts = self.tensors(split)
        baseline = {"name": "the mean", "mae": (counts - self.meta.mean).abs().mean().item()}
        return Evaluation(
            {"mae": F.l1_loss(self.module(tokens), counts).item(), "baseline": baseline}
        )


class Counting(Objective):
    @property
    def test(self):
        return self.prepared.data.val

    def batch(self, step):
        train = self.prepared.data.train
        chosen = [train[i] for i in torch.randint(len(train), [self.plan.batch])]
        return Batch(self.model.tensors(chosen), torch.full([len(chosen)], 1 / len(chosen)))

    def loss(self, tokens, counts):
        return F.mse_loss(self.network(tokens), counts)

    def val_loss(self):
        return self.loss(*self.model.tensors(self.test)).item()


class Count(Task):
    options, model, objective = CountOptions, Counter, Counting

    def read(self, inputs, setup, ctx, meta):
        words = words_in(inputs.data, ctx)
        return Words(words[100:], words[:100], fingerprint(words))

    def prepare(self, data, setup):
        return Prepared(data=data)

    def plan(self, prepared, setup):
        shape = Shape(model=setup.settings.model or "tcn", width=16, hidden=32, context=12)
        plan = Plan(shape=shape, optimization=Optimization(other_lr=0.02), batch=32, steps=150)
        train = prepared.data.train
        mean = "".join(train).count(setup.options.letter) / len(train)
        return setup.override(plan, lambda plan: len(train) // plan.batch), Meta(mean)

    def verdict(self, objective, found, history):
        return Verdict([f"Off by {found.scores['mae']:.2f} letters."])


@pytest.fixture
def words(write, monkeypatch):
    monkeypatch.setattr(registry, "TASKS", dict(registry.TASKS))
    registry.register("count", Count())
    return write("words.txt", "\n".join(names()))


def test_it_trains_saves_loads_and_scores(words, write, cli):
    trained = seqlab.train(words, task="count", letter="l", steps=150, out="run", device="cpu")
    model, other = seqlab.load("run", "cpu"), write("other.txt", "\n".join(names(50, seed=1)))
    assert (model.options.letter, model.rescore()) == ("l", trained.evaluate())
    scores = json.loads(cli("eval", "run", other, "--json", "--device", "cpu").out)
    assert scores == model.evaluate(other) and scores["mae"] < scores["baseline"]["mae"] / 4
    assert model.verdict.split("\n")[-1] in seqlab.report("run").read_text("utf-8")


def test_it_resumes_and_races(words, at_step):
    options = {"task": "count", "steps": 9, "quiet": True, "device": "cpu"}
    at_step(4, ctrl_c)
    with pytest.raises(Interrupted):
        seqlab.train(words, out="run", **options)
    assert_same_weights(
        seqlab.train(out="run", resume=True, device="cpu"), seqlab.train(words, **options)
    )
    assert "mae" in str(seqlab.compare(words, models="gru,tcn", **options))


def test_each_task_keeps_its_options_to_itself(words):
    with pytest.raises(SeqlabError, match="--letter is for --task count, not generate"):
        seqlab.train(words, letter="x")
    with pytest.raises(SeqlabError, match="--horizon is for --task forecast, not count"):
        seqlab.train(words, task="count", horizon=3)
    with pytest.raises(SeqlabError, match="Did you mean 'letter'"):
        seqlab.train(words, task="count", leter="x")
