"""The plain recipe: nanoGPT's CPU settings in ordinary fp32 PyTorch, for comparison.

    python benchmarks/plain.py TRAIN VAL     trains, and prints loss against wall time as JSON
    python benchmarks/plain.py               prints the milliseconds that one step takes

It imports nothing from seqlab.
"""

import time

STARTED = time.monotonic()

import json  # noqa: E402
import math  # noqa: E402
import statistics  # noqa: E402
import sys  # noqa: E402
from pathlib import Path  # noqa: E402

import torch  # noqa: E402
import torch.nn.functional as F  # noqa: E402
from torch import Tensor, nn  # noqa: E402

LAYERS, HEADS, WIDTH, CONTEXT, BATCH, STEPS = 4, 4, 128, 64, 12, 2000


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.p = heads, dropout
        self.norm = nn.LayerNorm(width, bias=False)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Sequential(nn.Linear(width, width, bias=False), nn.Dropout(dropout))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width, bias=False),
            nn.Linear(width, 4 * width, bias=False),
            nn.GELU(),
            nn.Linear(4 * width, width, bias=False),
            nn.Dropout(dropout),
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        p = self.p * self.training
        read = F.scaled_dot_product_attention(q, k, v, dropout_p=p, is_causal=True)
        x = x + self.out(read.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class PlainGPT(nn.Module):
    def __init__(
        self, vocabulary: int, layers: int = LAYERS, heads: int = HEADS, width: int = WIDTH,
        context: int = CONTEXT, dropout: float = 0.0,
    ) -> None:  # fmt: skip
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(context, width)
        blocks = (Block(width, heads, dropout) for _ in range(layers))
        self.body = nn.Sequential(nn.Dropout(dropout), *blocks, nn.LayerNorm(width, bias=False))
        for name, weight in self.named_parameters():
            if weight.ndim == 2:
                ends_branch = name.endswith(("out.0.weight", "mlp.3.weight"))
                nn.init.normal_(weight, std=0.02 / (math.sqrt(2 * layers) if ends_branch else 1))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.tokens(tokens) + self.positions.weight[: tokens.size(1)]
        return self.body(x) @ self.tokens.weight.T


def loss_of(model: nn.Module, windows: Tensor) -> Tensor:
    return F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


def train_step(model: nn.Module, optimizer: torch.optim.Optimizer, tokens: Tensor) -> None:
    starts = torch.randint(len(tokens) - CONTEXT, (BATCH, 1))
    loss_of(model, tokens[starts + torch.arange(CONTEXT + 1)]).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()


def adamw(model: nn.Module) -> torch.optim.Optimizer:
    matrices = [p for p in model.parameters() if p.ndim == 2]
    gains = [p for p in model.parameters() if p.ndim < 2]
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": gains, "weight_decay": 0.0}]
    return torch.optim.AdamW(groups, 1e-3, betas=(0.9, 0.99))


def learning_rate(step: int, steps: int) -> float:
    cosine = (1 + math.cos(math.pi * max(0, step - 100) / (steps - 100))) / 2
    return min(step / 100, 1) * (1e-4 + 9e-4 * cosine)


def step_milliseconds() -> float:
    model, tokens, times = PlainGPT(65), torch.randint(65, (10_000,)), []
    optimizer = adamw(model)
    for _ in range(60):
        before = time.perf_counter()
        train_step(model, optimizer, tokens)
        times.append(time.perf_counter() - before)
    return 1000 * statistics.median(times)


@torch.no_grad()
def characters_a_second(model: nn.Module, length: int = 1000) -> float:
    tokens, before = torch.zeros(1, 1, dtype=torch.long), time.perf_counter()
    for _ in range(length):
        odds = model(tokens[:, -CONTEXT:])[:, -1].softmax(-1)
        tokens = torch.cat([tokens, torch.multinomial(odds, 1)], dim=1)
    return length / (time.perf_counter() - before)


def train(train_text: str, val_text: str) -> dict[str, object]:
    torch.manual_seed(1337)
    ids = {letter: i for i, letter in enumerate(sorted(set(train_text + val_text)))}
    tokens, val = (torch.tensor([ids[c] for c in text]) for text in (train_text, val_text))
    model, curve, scoring = PlainGPT(len(ids)), [], 0.0
    optimizer = adamw(model)
    for step in range(1, STEPS + 1):
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(step, STEPS)
        train_step(model, optimizer, tokens)
        if step % 250 == 0:  # scoring is left out of this recipe's time, in its favour
            before = time.monotonic()
            with torch.no_grad():
                windows = val.unfold(0, CONTEXT + 1, CONTEXT)
                total = sum(loss_of(model, part).item() * len(part) for part in windows.split(32))
            curve.append({"seconds": before - STARTED - scoring, "loss": total / len(windows)})
            scoring += time.monotonic() - before
    return {"curve": curve, "characters_a_second": characters_a_second(model)}


if __name__ == "__main__":
    texts = [Path(name).read_text("utf-8") for name in sys.argv[1:]]
    print(json.dumps(train(*texts) if texts else round(step_milliseconds(), 1)))
