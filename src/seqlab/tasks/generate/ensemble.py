"""The plan for a text that one network would overfit within the budget: an ensemble of small ones.

The constants were fitted by validation loss on 25 to 75 KB each of WikiText-2, German captions,
Python and a Chinese novel, and on three lists of names.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from seqlab.data.tokenizer import Tokenizer
from seqlab.errors import SeqlabError
from seqlab.models.hybrid import Hybrid
from seqlab.plan import Plan
from seqlab.tasks.generate import recipe
from seqlab.tasks.generate.options import GenerateOptions
from seqlab.tasks.setup import Setup
from seqlab.training.cost import COST
from seqlab.training.scaling import Pace


class Regime(NamedTuple):
    """How the members are trained. Averaging them does some of dropout's job."""

    epochs: int
    decay_epochs: float
    lr_scale: float = 0.8
    dropout: float = 0.0
    token_dropout: float = 0.0


WORDED = Regime(epochs=28, decay_epochs=5.3, token_dropout=0.05)
SPELT = Regime(epochs=12, decay_epochs=3.15, lr_scale=1.0, dropout=0.1)
LOGOGRAPHIC = Regime(epochs=8, decay_epochs=2.0)
MEMBER_SHARE = 1 / 4  # of the parameters that one network would have
MAX_MEMBERS, MIN_STEPS = 12, 100
# Shares of a regime's epochs: where one network is short of data, and that a third member needs.
BOUND_EPOCHS, FEW_EPOCHS, FEW_MEMBERS = 2 / 3, 3 / 8, 3
MAX_TOKENS = 150_000  # a longer text has not been tried


def plan(
    single: Plan,
    setup: Setup[GenerateOptions],
    tokens: int,
    lengths: np.ndarray | None,
    tokenizer: Tokenizer,
    work: float,
) -> Plan:
    """As many members as there is time to train; or `single`, if time is its limit. Its sizes
    are each member's, until it is `packed`."""
    settings, members, shape = setup.settings, setup.options.members, single.shape
    regime = _regime(tokenizer, lengths is not None)
    if shape.model != "hybrid" or settings.recipe == "classic":
        if members and members > 1:
            raise SeqlabError("--members is for the tuned recipe's --model hybrid. Leave it out.")
        return single
    affordable = work / (tokens * recipe.work_per_token(shape.width, shape.layers, tokenizer.size))
    is_data_bound = (
        settings.seconds and affordable >= BOUND_EPOCHS * regime.epochs and tokens <= MAX_TOKENS
    )
    is_sized = setup.base or settings.width or settings.layers or settings.heads
    if not members and (is_sized or tokenizer.kind == "word" or not is_data_bound):
        return single

    usual_width, layers = recipe.nearest_size(MEMBER_SHARE * recipe.PARAMETERS_BY_TOKENS(tokens))
    width = (settings.width or usual_width) // (members if members and setup.base else 1)
    per_token = recipe.work_per_token(width, settings.layers or layers, tokenizer.size)
    epochs = work / (COST.ensemble_overhead * tokens * per_token)  # of all the members together
    few = min(FEW_MEMBERS, int(epochs / (FEW_EPOCHS * regime.epochs)))
    members = members or min(MAX_MEMBERS, max(2, few, round(epochs / regime.epochs)))
    if members < 2:
        return single
    steps_per_epoch = recipe.epoch_steps(tokens, single.batch, shape.context, lengths)
    pace = Pace.expected(settings, steps_per_epoch, min(regime.epochs, epochs / members))
    lr_scale = regime.lr_scale * pace.lr_scale(recipe.MAX_LR_SCALE)
    rates = recipe.learning_rates(Hybrid.capabilities, width, lr_scale)
    shape = replace(
        shape, members=members, width=usual_width, hidden=3 * usual_width, layers=layers,
        heads=max(1, usual_width // 64), dropout=regime.dropout,
    )  # fmt: skip
    optimization = replace(
        rates,
        weight_decay=pace.weight_decay(rates.lr, regime.decay_epochs, limit=1),
        normuon=True,
        subword_lr=single.optimization.subword_lr if regime is WORDED else 0,
    )
    return replace(
        single, shape=shape, optimization=optimization, calibrated=True,
        steps=max(MIN_STEPS, round(regime.epochs * steps_per_epoch)),
        token_dropout=regime.token_dropout if single.token_dropout else 0,
    )  # fmt: skip


def packed(plan: Plan) -> Plan:
    """From each member's sizes, which the flags give, to those of the whole."""
    sizes = {n: plan.shape.members * getattr(plan.shape, n) for n in ("width", "hidden", "heads")}
    return replace(plan, shape=replace(plan.shape, **sizes))


def _regime(tokenizer: Tokenizer, items: bool) -> Regime:
    if tokenizer.kind == "char" and not tokenizer.is_alphabet:
        return LOGOGRAPHIC
    return SPELT if items and tokenizer.is_alphabet else WORDED
