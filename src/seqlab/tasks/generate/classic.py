"""The tutorials' own sizes and optimizers, for readers who are following along."""

from seqlab.errors import SeqlabError
from seqlab.plan import Optimization, Plan, Shape

EPOCHS = 10
ADAMW_DECAY = 0.01  # PyTorch's default, which the tutorials leave as it is


def classic_plan(model: str, tokens: int) -> Plan:
    """The tutorial's plan for this model, on a text of this many tokens."""
    if model in ("bigram", "attention", "multihead", "feedforward", "block"):
        heads = 1 if model in ("bigram", "attention") else 4
        shape = Shape(model=model, width=32, hidden=128, heads=heads, context=8)
        optimization = Optimization.adam(1e-3, ADAMW_DECAY)
        return Plan(shape=shape, optimization=optimization, batch=32, steps=3000)
    if model == "gpt":
        shape = Shape(
            model=model, width=384, hidden=1536, layers=6, heads=6, context=256, dropout=0.2
        )
        optimization = Optimization.adam(3e-4, ADAMW_DECAY)
        return Plan(shape=shape, optimization=optimization, batch=64, steps=5000)

    if model in ("rnn", "gru", "lstm"):
        shape = Shape(model=model, width=128, hidden=256, context=64)
        optimization = (
            Optimization.adam(3e-3) if model == "rnn" else Optimization.adam(1e-3, clip=1.0)
        )
    elif model == "transformer":
        shape = Shape(
            model=model, width=256, hidden=1024, layers=6, heads=8, context=64, dropout=0.1
        )
        optimization = Optimization.adam(3e-4, ADAMW_DECAY, clip=1.0)
    elif model == "tcn":  # four blocks reach back 60 positions, nearly the whole context
        shape = Shape(model=model, width=128, hidden=128, layers=4, context=64, dropout=0.1)
        optimization = Optimization.adam(1e-3, clip=1.0)
    else:
        raise SeqlabError(f"{model} has no classic recipe, since it is not one of the tutorials'.")
    # The second tutorial's epoch takes a window at every position, 32 at a time.
    steps = EPOCHS * max(1, (tokens - shape.context) // 32)
    return Plan(shape=shape, optimization=optimization, batch=32, steps=steps)
