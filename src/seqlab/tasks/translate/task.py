"""Training a translator."""

from typing import Any

import numpy as np

from seqlab.data.sources import Inputs, ReadContext
from seqlab.data.split import spread
from seqlab.data.tokenizer import alphabet_of
from seqlab.plan import Plan
from seqlab.tasks.base import Task, Verdict
from seqlab.tasks.model import Evaluation
from seqlab.tasks.setup import Setup
from seqlab.tasks.translate import recipe
from seqlab.tasks.translate.data import Pairs, read_split
from seqlab.tasks.translate.habits import Habits
from seqlab.tasks.translate.model import Meta, Translator
from seqlab.tasks.translate.objective import EncodedPairs, TeacherForcing, encode_pairs
from seqlab.tasks.translate.options import TranslateOptions
from seqlab.training.cost import COST
from seqlab.training.history import History

# How far a translation may go beyond what training saw: in its source, and in its own length.
SOURCE_MARGIN, GROWTH_MARGIN = 1.25, 1.2
REACH, MIN_PAIRS = 3, 10_000  # encoded, against those that there should be time to train on


class Translate(Task[TranslateOptions, Pairs, EncodedPairs, TeacherForcing]):
    options, model, objective = TranslateOptions, Translator, TeacherForcing
    contenders = ("transformer", "rnn", "gru", "lstm", "hybrid")

    def fixed_by(self, base: Translator) -> dict[str, object]:
        attention = base.plan.shape.attend
        return {"tokenizer": base.tokenizer.kind, "vocab": None, "attention": attention}

    def read(
        self, inputs: Inputs, setup: Setup[TranslateOptions], ctx: ReadContext, meta: Meta | None
    ) -> Pairs:
        return read_split(inputs, setup.options, ctx, meta.dedup if meta else "meaning")

    def prepare(self, data: Pairs, setup: Setup[TranslateOptions]) -> EncodedPairs:
        recipe.backbone(setup)
        epoch = sum(len(target) for _, target in data.train) / COST.seq2seq_characters
        work = setup.work(epoch)
        train, notes = data.train, []
        if setup.settings.seconds:
            train = spread(train, max(MIN_PAIRS, REACH * len(train) * work / epoch))
        if len(train) < len(data.train):
            notes.append(f"There is time for at most {len(train):,} of the pairs.")
        tokenizer = setup.tokenizer(
            lambda: recipe.train_tokenizer(train, setup.options, work),
            lambda: [text for pair in train for text in pair],
        )
        limit = setup.settings.context or recipe.MAX_TOKENS
        sources, targets = encode_pairs(train, tokenizer, limit)
        if dropped := len(train) - len(sources):
            notes.append(
                f"Dropped {dropped:,} pairs with more than {limit} tokens on a side (--context)."
            )
        return EncodedPairs(
            data=data,
            tokenizer=tokenizer,
            notes=tuple(notes),
            sources=sources,
            targets=targets,
            work=work,
        )

    def plan(self, prepared: EncodedPairs, setup: Setup[TranslateOptions]) -> tuple[Plan, Meta]:
        data, sources, targets = prepared.data, prepared.sources, prepared.targets
        plan = recipe.plan(setup, sources, targets, prepared.tokenizer, prepared.work)
        used = ["heads"] if setup.options.attention else []
        plan = setup.override(plan, lambda plan: prepared.epochs(plan, 0).steps, used)
        return plan, Meta(
            columns=data.columns,
            alphabet=setup.alphabet(alphabet_of([target for _, target in data.train])),
            longest=min(plan.shape.context, int(SOURCE_MARGIN * sources.lengths.max()) + 4),
            growth=float(np.quantile(targets.lengths / sources.lengths, 0.999)) * GROWTH_MARGIN,
            dedup=data.dedup,
            habits=Habits.of([source for source, _ in data.train]),
        )

    def verdict(self, objective: TeacherForcing, found: Evaluation, history: History) -> Verdict:
        from seqlab.tasks.translate.metrics import verdict  # sacreBLEU is slow to import

        lines = [objective.prepared.data.overlap, *verdict(found.scores)]
        return Verdict([line for line in lines if line], found.examples)

    def next_command(self, model: Any, run: str) -> str:
        return f"seqlab translate {run} texts.txt"


TASK = Translate()
