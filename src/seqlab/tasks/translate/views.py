"""What a translator does, as HTML, for the report and the playground."""

from collections.abc import Sequence
from itertools import zip_longest

from markupsafe import Markup

from seqlab.data.split import spread
from seqlab.errors import SeqlabError
from seqlab.pages.render import view
from seqlab.pages.sections import BLOCKS, EXAMPLES, Measures, Metric, Section, Sections
from seqlab.tasks.translate.data import references
from seqlab.tasks.translate.model import Translator

MAX_ALIGNED = 60  # tokens a side
COMPARED_SOURCES = 1000
GRIDS = "Each row of a grid shows where the model looked to write that token. ∎ is the end."


def measures(model: Translator) -> Measures:
    metrics = {
        "chrf": Metric("chrF", ".1f", higher_is_better=True),
        "bleu": Metric("BLEU", ".1f", higher_is_better=True),
        "exact": Metric("exact match", ".1%", higher_is_better=True),
    }

    def blocks() -> list[float]:
        from sacrebleu.metrics import CHRF

        sources, wanted = zip(
            *spread([*references(model.data.val).items()], COMPARED_SOURCES), strict=True
        )
        outputs = model.translate(sources)
        return [
            CHRF().corpus_score(outputs[i::BLOCKS], [*zip_longest(*wanted[i::BLOCKS])]).score
            for i in range(min(BLOCKS, len(outputs)))
        ]

    return Measures(metrics, "nats a token", {}, blocks)


def sections(model: Translator, share: float) -> Sections:
    body, pairs = Markup(), model.data
    if pairs:
        wanted, count = references(pairs.val), max(2, round(EXAMPLES * share**0.5))
        sources = [source for source in wanted if len(source) < 300] or [min(wanted, key=len)]
        sources = sources[:: max(1, len(sources) // count)][:count]
        made = zip(sources, model.translate(sources), strict=True)
        body = Markup().join(translation(model, s, target, wanted[s]) for s, target in made)
    note = f"Held-out sources. {GRIDS}" if pairs else model.why_no_data
    return [Section("Examples", note, body)], pairs is not None


def translation(model: Translator, source: str, target: str, wanted: Sequence[str] = ()) -> Markup:
    """With its alignment, if the model attends and the texts are short enough to have one."""
    try:
        alignment = model.align(source, target)
    except SeqlabError:
        alignment = None
    if alignment and max(alignment.weights.shape) > MAX_ALIGNED:
        alignment = None
    return view("translation", source, target, wanted, alignment)
