"""A training loop in plain PyTorch:  python examples/train_loop.py FILE [MODEL] [STEPS]"""

import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

from seqlab import Shape, models

text = Path(sys.argv[1]).read_text("utf-8-sig")
name = sys.argv[2] if len(sys.argv) > 2 else "gpt"
steps = int(sys.argv[3]) if len(sys.argv) > 3 else 1000

characters = sorted(set(text))
ids = {character: i for i, character in enumerate(characters)}
data = torch.tensor([ids[character] for character in text])
train, val = data.tensor_split([len(data) * 9 // 10])

torch.manual_seed(0)
shape = Shape(model=name, width=64, hidden=256, layers=2, heads=4, context=32)
embedding = nn.Embedding(len(characters), shape.width)
backbone = models.build(shape)  # GPT(shape), for one: see src/seqlab/models/gpt.py
head = nn.Linear(backbone.out_width, len(characters))
model = nn.ModuleList([embedding, backbone, head])
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)


def logits_of(tokens: torch.Tensor) -> torch.Tensor:
    x, _state = backbone(embedding(tokens))  # (B, T) -> (B, T, C)
    return head(x)  # (B, T, characters)


def loss_of(windows: torch.Tensor) -> torch.Tensor:
    inputs, targets = windows[:, :-1], windows[:, 1:]  # each target is the next character
    return F.cross_entropy(logits_of(inputs).flatten(0, 1), targets.flatten())


windows = train.unfold(0, shape.context + 1, 1)  # one from every position
for _ in range(steps):
    loss = loss_of(windows[torch.randint(len(windows), [32])])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

model.eval()
with torch.no_grad():
    val_loss = loss_of(val.unfold(0, shape.context + 1, shape.context)[:4000])
    print(f"val_loss {val_loss:.3f}")
    tokens = val[:1].tolist()
    for _ in range(200):
        probs = logits_of(torch.tensor([tokens[-shape.context :]]))[0, -1].softmax(-1)
        tokens.append(int(torch.multinomial(probs, 1)))
print("".join(characters[i] for i in tokens))
