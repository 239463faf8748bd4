"""What a generator does, as HTML, for the report and the playground."""

from itertools import groupby

import numpy as np
from markupsafe import Markup

from seqlab.pages.render import view
from seqlab.pages.sections import Section, Sections
from seqlab.tasks.generate.inside import Reading
from seqlab.tasks.generate.model import Generator
from seqlab.tasks.generate.verdict import COPIED_SPAN, copied_characters
from seqlab.training.cost import COST

SHOWN_CHARACTERS = 900
ATTENDED_TOKENS = 48
MAX_WEIGHTS = 50_000  # in all the attention maps of one model
UNITS, UNIT_TOKENS = 6, 100
FULL_SURPRISE = 6  # bits a character


def sections(model: Generator, share: float) -> Sections:
    corpus, items, length = model.data, model.sampler.items, int(SHOWN_CHARACTERS * share**0.5)
    if items:
        count = int(np.clip(length // model.meta.longest, 4, 24))
        samples = model.samples(n=count, seed=0, length=min(length, 2 * model.meta.longest))
        marks = [np.full(len(s), model.is_known(s)) for s in samples]
        copying = "Items that are in the data are marked."
    else:
        samples = [text.strip("\n") for text in model.samples(n=3, length=length // 3, seed=0)]
        parts, where = corpus.searched(COST.searched_characters * share) if corpus else ([], "")
        marks = copied_characters(samples, parts)
        copying = f"Runs of {COPIED_SPAN} bytes or more that are in {where} are marked."
        copying = copying if corpus else "The training text is gone, so copying is not checked."
    texts = corpus.val if corpus else samples
    texts = texts[:: max(1, len(texts) // len(samples))][: len(samples)] if items else texts[:1]
    readings = [model.inspect(text[:length]) for text in texts if text]
    source = "Held-out text" if corpus else "The run's data is gone, so this is its own sample"
    sections = [
        Section("Samples", copying, view("texts", map(marked, samples, marks), items)),
        Section(
            "Surprise",
            f"{source}. The stronger the colour, the less the model expected it.",
            view("texts", map(surprise, readings), items),
        ),
    ]
    if readings:
        sections.append(Section("Inside", "", workings(max(readings, key=lambda r: len(r.tokens)))))
    return sections, True  # a sample can be a copy, even where that cannot be checked


def marked(text: str, marks: np.ndarray) -> Markup:
    runs = groupby(zip(text, marks, strict=True), key=lambda pair: pair[1])
    return view("marked", [("".join(letter for letter, _ in run), mark) for mark, run in runs])


def surprise(reading: Reading) -> Markup:
    widths = np.array([max(1, len(token.encode())) for token in reading.tokens])
    shades = np.minimum(reading.surprise / widths**0.5 / FULL_SURPRISE, 1) ** 1.5
    notes = [f"{bits:.1f} bits" for bits in reading.surprise]
    return view("shaded", reading.tokens, -shades, notes)


def workings(reading: Reading) -> Markup:
    """Attention by layer and head, or else the hidden units that follow the text most slowly."""
    if reading.attention:
        heads = sum(map(len, reading.attention.values()))
        count = min(len(reading.units), ATTENDED_TOKENS, int((MAX_WEIGHTS / heads) ** 0.5))
        maps = {
            layer: (100 * weights[:, :count, : count + 1]).round().astype(int).tolist()
            for layer, weights in reading.attention.items()
        }
        return view("attention", reading.tokens[:count], maps) if count else Markup()
    units = reading.units[:UNIT_TOKENS]
    if len(units) < 2:
        return Markup()
    units = units - units.mean(0)
    persistence = (units[1:] * units[:-1]).sum(0) / (units.std(0) + 1e-6)
    shown = {
        i + 1: units[:, i] / (np.abs(units[:, i]).max() + 1e-9)
        for i in np.argsort(-persistence)[:UNITS]
    }
    return view("units", reading.tokens[: len(units)], shown)
