"""One classic recipe for a few steps, in plain fp32 PyTorch or (with a last argument) in seqlab.

python benchmarks/plain_classic.py MODEL STEPS SEED TRAIN VAL [seqlab]
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import torch
from plain import loss_of
from torch import Tensor, nn

from seqlab.models.positions import Sinusoidal
from seqlab.plan import Plan, Shape
from seqlab.tasks.generate.classic import classic_plan


class Recurrent(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.rnn = getattr(nn, shape.model.upper())(shape.width, shape.hidden, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.rnn(x)[0]


class Attentive(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        gpt, sizes = shape.model == "gpt", (shape.width, shape.heads, shape.hidden, shape.dropout)
        table = (
            torch.randn(shape.context, shape.width)
            if gpt
            else Sinusoidal(shape.context, shape.width).table
        )
        self.positions = nn.Parameter(table, requires_grad=gpt)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                *sizes, "relu" if gpt else "gelu", batch_first=True, norm_first=gpt
            )
            for _ in range(shape.layers)
        )
        for layer in self.layers:
            layer.dropout = nn.Identity()  # seqlab has none inside the feed-forward layer
        self.norm = nn.LayerNorm(shape.width)

    def forward(self, x: Tensor) -> Tensor:
        x, future = x + self.positions, nn.Transformer.generate_square_subsequent_mask(x.size(1))
        for layer in self.layers:
            x = layer(x, future, is_causal=True)
        return self.norm(x)


def plain(plan: Plan, steps: int, train: str, val: str) -> dict[str, float]:
    shape, rates = plan.shape, plan.optimization
    ids = {letter: i for i, letter in enumerate(sorted(set(train)))}
    tokens, held_out = (torch.tensor([ids[letter] for letter in text]) for text in (train, val))
    attends = shape.model in ("gpt", "transformer")
    model = nn.Sequential(
        nn.Embedding(len(ids), shape.width),
        Attentive(shape) if attends else Recurrent(shape),
        nn.Linear(shape.width if attends else shape.hidden, len(ids)),
    )
    optimizer = torch.optim.AdamW(model.parameters(), rates.lr, weight_decay=rates.weight_decay)
    before = time.perf_counter()
    for _ in range(steps):
        starts = torch.randint(len(tokens) - shape.context, (plan.batch, 1))
        loss_of(model, tokens[starts + torch.arange(shape.context + 1)]).backward()
        if rates.clip:
            nn.utils.clip_grad_norm_(model.parameters(), rates.clip)
        optimizer.step()
        optimizer.zero_grad()
    rate = steps / (time.perf_counter() - before)
    with torch.no_grad():
        loss = loss_of(model.eval(), held_out.unfold(0, shape.context + 1, shape.context))
    return {"steps_a_second": rate, "loss": loss.item()}


def ours(plan: Plan, steps: int, seed: int, train: str, val: str) -> dict[str, float]:
    import seqlab

    seqlab.tune_process()

    with tempfile.TemporaryDirectory() as out:
        options = {"model": plan.shape.model, "recipe": "classic", "steps": steps, "seed": seed}
        model = seqlab.train(train, val=val, out=out, quiet=True, **options)
        history = model.results["history"]
        loss = model.evaluate(val, window=plan.shape.context)["nats_per_char"]
        return {"steps_a_second": steps / history["stepping_seconds"], "loss": loss}


if __name__ == "__main__":
    name, steps, seed, train, val, *which = sys.argv[1:]
    torch.manual_seed(int(seed))
    plan = classic_plan(name, 1_000_000)
    if which:
        print(json.dumps(ours(plan, int(steps), int(seed), train, val)))
    else:
        print(json.dumps(plain(plan, int(steps), Path(train).read_text(), Path(val).read_text())))
