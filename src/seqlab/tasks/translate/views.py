"""What a translator does, as HTML, for the report and the playground."""

from collections.abc import Sequence

from markupsafe import Markup

from seqlab.errors import SeqlabError
from seqlab.pages.render import view
from seqlab.pages.sections import EXAMPLES, GONE, Section, Sections
from seqlab.tasks.translate.data import references
from seqlab.tasks.translate.model import Translator

MAX_ALIGNED = 60  # tokens a side


def sections(model: Translator, share: float) -> Sections:
    body, pairs = GONE, model.data
    if pairs:
        wanted, count = references(pairs.val), max(2, round(EXAMPLES * share**0.5))
        sources = [source for source in wanted if len(source) < 300] or [min(wanted, key=len)]
        sources = sources[:: max(1, len(sources) // count)][:count]
        made = zip(sources, model.translate(sources), strict=True)
        body = Markup().join(translation(model, s, target, wanted[s]) for s, target in made)
    note = "Held-out sources. Each row of a grid shows where the model looked to write that token."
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
