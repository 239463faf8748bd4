"""The JSON API of a classifier: what it takes and gives, and its limits."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Request
from pydantic import BaseModel, Field

from seqlab.data.sources import ReadContext
from seqlab.data.text import TABLE_SUFFIXES, stream_lines, suffix
from seqlab.errors import SeqlabError
from seqlab.pages.api import (
    Answer,
    Body,
    Fragments,
    Text,
    Upload,
    add_upload,
    add_view,
    example,
    groups,
)
from seqlab.pages.downloads import download, preview
from seqlab.pages.render import view
from seqlab.pages.worker import Worker
from seqlab.tasks.classify import views
from seqlab.tasks.classify.fields import by_row
from seqlab.tasks.classify.model import Classifier

EXPLAINED_LINES = 5
Typed = Annotated[str, Field(max_length=5000)]
Threshold = Annotated[float | None, Field(ge=0, le=1, description="Below it, a label is blank.")]


class Texts(Body):
    model_config = example(texts=["A text to label."], top=2)
    texts: list[Text | Annotated[list[Text], Field(max_length=100)]] = Field(
        max_length=5000, description="For a model of several columns, each is a list of them."
    )
    threshold: Threshold = None
    top: int = Field(1, ge=1, le=1000, description="How many labels to rank for each text.")


class Label(BaseModel):
    label: str
    confidence: float


class Prediction(Label):
    top: list[Label]


class Predictions(Answer):
    predictions: list[Prediction]


class TypedText(Body):
    text: Typed | Annotated[list[Typed], Field(max_length=100)]
    threshold: Threshold = None
    whole: bool = False
    """Whether all the lines are one text."""


class TextFile(Upload):
    threshold: Threshold = None
    text: str | None = None
    """The column to read."""


def add_routes(app: FastAPI, model: Classifier, worker: Worker) -> None:
    @app.post("/api/classify", response_model=Predictions)
    async def classify(body: Texts, request: Request) -> Any:
        """A label for each text, with its calibrated confidence."""
        if len(body.texts) * min(body.top, len(model.classes)) > 50_000:
            raise SeqlabError("That is over 50,000 labels in all. Lower top, or send fewer texts.")
        answered = (answer(texts, body) for texts in groups([*map(joined, body.texts)], 100_000))
        notes: list[str] = []
        found = await worker.finish(answered, request, notes)
        return {"predictions": [each for group in found for each in group], "notes": notes}

    def joined(text: str | list[str]) -> str:
        if isinstance(text, list) and len(text) != (count := model.meta.fields.count):
            raise SeqlabError(f"The model reads {count} fields for each text, not {len(text)}.")
        return text if isinstance(text, str) else by_row([[cell] for cell in text])[0]

    def answer(texts: list[str], body: Texts) -> list[dict[str, Any]]:
        probs = model.probabilities(texts)
        given = model.predictions(probs, model.blend.chosen(probs, body.threshold))
        ranked = model.ranked(probs, body.top, body.threshold)
        return [
            first._asdict() | {"top": [prediction._asdict() for prediction in top]}
            for first, top in zip(given, ranked, strict=True)
        ]

    def show(body: TypedText) -> Fragments:
        is_one = body.whole or isinstance(body.text, list)
        lines = [joined(body.text)] if is_one else str(body.text).split("\n")
        texts = [line for line in lines if line.strip()]
        answers = model.classify(texts, threshold=body.threshold)
        for number, (text, given) in enumerate(zip(texts, answers, strict=True)):
            if number < EXPLAINED_LINES:
                yield "result", views.explanation(model.explain(text), given)
            else:
                yield "result", view("answer", given, None, text)
        yield "result", view("note", views.PULLS * bool(texts))
        if len(texts) == 1:
            yield "result", view("bars", model.classify(texts[0], top=8))

    def label(path: Path, file: TextFile) -> Fragments:
        rows = []
        for row in model.classify_file(path, 1, file.text, file.encoding, file.threshold):
            rows.append(row)
            if len(rows) % 100 == 0:
                yield "result", ""
        if not (file.text or suffix(path) in TABLE_SUFFIXES):  # then a row is only an answer
            lines = stream_lines(path, ReadContext(file.encoding), None)
            texts = ["text", *map(str.strip, lines)]
            rows = [[text, *row] for text, row in zip(texts, rows, strict=True)]
        yield "result", download("labelled.csv", rows) + preview(rows)

    add_view(app, worker, TypedText, show)
    add_upload(app, worker, TextFile, label)
