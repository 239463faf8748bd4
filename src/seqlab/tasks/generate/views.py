"""What a generator does, as HTML, for the report and the playground."""

from itertools import groupby

import numpy as np
from markupsafe import Markup

from seqlab.pages.render import view
from seqlab.pages.sections import BLOCKS, Measures, Metric, Section, Sections
from seqlab.tasks.generate.corpus import subsample
from seqlab.tasks.generate.inside import Reading
from seqlab.tasks.generate.metrics import TextSplit
from seqlab.tasks.generate.model import Generator
from seqlab.tasks.generate.verdict import COPIED_SPAN, copied_characters
from seqlab.training.cost import COST

SHOWN_CHARACTERS = 900
ATTENDED_TOKENS = 48
MAX_WEIGHTS = 50_000  # in all the attention maps of one model
UNITS, UNIT_TOKENS = 6, 100
SHOWN_LABELS, COMPARED_CHARACTERS = 8, 200_000
END = "∎ is the end of an item."
FULL_SURPRISE = 6  # bits a character


def measures(model: Generator) -> Measures:
    """Perplexity is per token, so it ranks only models of the same words."""
    if by_word := model.tokenizer.kind == "word":
        key, metric = "perplexity", Metric("perplexity", ".1f")
    else:
        key, metric = "nats_per_char", Metric("nats a character")

    def blocks() -> list[float]:
        texts = subsample(model.data.val, model.meta.layout, COMPARED_CHARACTERS)
        if not model.sampler.items:
            size = max(200, sum(map(len, texts)) // BLOCKS)
            texts = [text[i : i + size] for text in texts for i in range(0, len(text), size)]
            texts = [text for text in texts if len(text.split()) > 1 or len(text) > 20]
        parts = filter(None, (texts[i::BLOCKS] for i in range(BLOCKS)))
        return [model.score(TextSplit([(part, 0.0)], "")).scores[key] for part in parts]

    basis = {"kind of tokenizer": by_word, "vocabulary": by_word and model.tokenizer.size}
    loss = f"nats a {'word' if by_word else 'character'}"
    loss += ", with the categories' names" * bool(model.labels)
    return Measures({key: metric}, loss, basis, blocks)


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
        copying = copying if corpus else f"{model.why_no_data} So copying is not checked."
    texts = corpus.val if corpus else samples
    texts = texts[:: max(1, len(texts) // len(samples))][: len(samples)] if items else texts[:1]
    readings = [model.inspect(text[:length]) for text in texts if text]
    source = "Held-out text" if corpus else f"{model.why_no_data} So this is its own sample"
    sections = [
        Section("Samples", copying, view("texts", map(marked, samples, marks), items)),
        Section(
            "Surprise",
            f"{source}. The stronger the colour, the less the model expected it. {END * items}",
            view("texts", map(surprise, readings), items),
        ),
    ]
    if model.labels:
        sections.insert(1, _categories(model, share))
    if readings and (inside := workings(model, max(readings, key=lambda r: len(r.tokens)))):
        sections.append(Section("Inside", "", inside))
    return sections, True  # a sample can be a copy, even where that cannot be checked


def _categories(model: Generator, share: float) -> Section:
    labels, length = model.labels[: max(2, round(SHOWN_LABELS * share))], 2 * model.meta.longest
    rows = []
    for label in labels:
        samples = model.samples(n=3, seed=0, label=label, length=min(length, 200))
        shown = [marked(sample, np.full(len(sample), model.is_known(sample))) for sample in samples]
        rows.append([label, f"{model.meta.labels[label]:,}", view("texts", shown, True)])
    note = f"The commonest {len(labels)} of {len(model.labels):,}." * (labels != model.labels)
    return Section("Categories", note, view("table", ["category", "items", "samples"], rows))


def marked(text: str, marks: np.ndarray) -> Markup:
    runs = groupby(zip(text, marks, strict=True), key=lambda pair: pair[1])
    return view("marked", [("".join(letter for letter, _ in run), mark) for mark, run in runs])


def surprise(reading: Reading) -> Markup:
    widths = np.array([max(1, len(token.encode())) for token in reading.tokens])
    shades = np.minimum(reading.surprise / widths**0.5 / FULL_SURPRISE, 1) ** 1.5
    notes = [f"{bits:.1f} bits" for bits in reading.surprise]
    return view("shaded", reading.tokens, -shades, notes)


def workings(model: Generator, reading: Reading) -> Markup:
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
    is_table = model.module.backbone.capabilities.family == "table"  # which has no hidden units
    if is_table or len(units) < 2:
        return Markup()
    units = units - units.mean(0)
    persistence = (units[1:] * units[:-1]).sum(0) / (units.std(0) + 1e-6)
    shown = {
        i + 1: units[:, i] / (np.abs(units[:, i]).max() + 1e-9)
        for i in np.argsort(-persistence)[:UNITS]
    }
    return view("units", reading.tokens[: len(units)], shown)
