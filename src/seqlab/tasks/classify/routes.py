"""The JSON API of a classifier: what it takes and gives, and its limits."""

from typing import Annotated, Any

from fastapi import FastAPI, Request
from pydantic import BaseModel, Field

from seqlab.errors import SeqlabError
from seqlab.pages.api import Body, Text, add_view, groups
from seqlab.pages.render import view
from seqlab.pages.worker import Worker
from seqlab.tasks.classify import views
from seqlab.tasks.classify.fields import by_row
from seqlab.tasks.classify.model import Classifier

Typed = Annotated[str, Field(max_length=5000)]


class Texts(Body):
    texts: list[Text | Annotated[list[Text], Field(max_length=100)]] = Field(
        max_length=5000, description="For a model of several columns, each is a list of them."
    )
    threshold: float | None = Field(None, ge=0, le=1, description="Below it, a label is blank.")
    top: int = Field(1, ge=1, le=1000, description="How many labels to rank for each text.")


class Label(BaseModel):
    label: str
    confidence: float


class Prediction(Label):
    top: list[Label]


class Predictions(BaseModel):
    predictions: list[Prediction]


class TypedText(Body):
    text: Typed | Annotated[list[Typed], Field(max_length=100)]


def add_routes(app: FastAPI, model: Classifier, worker: Worker) -> None:
    @app.post("/api/classify", response_model=Predictions)
    async def classify(body: Texts, request: Request) -> Any:
        """A label for each text, with its calibrated confidence."""
        if len(body.texts) * min(body.top, len(model.classes)) > 50_000:
            raise SeqlabError("That is over 50,000 labels in all. Lower top, or send fewer texts.")
        answered = (answer(texts, body) for texts in groups([*map(whole, body.texts)], 100_000))
        return {
            "predictions": [p for group in await worker.finish(answered, request) for p in group]
        }

    def whole(text: str | list[str]) -> str:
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

    def show(body: TypedText) -> dict[str, str]:
        if not (text := whole(body.text)).strip():
            return {"result": ""}
        bars = view("bars", model.classify(text, top=8))
        explained = views.explanation(model.explain(text), model.classify(text))
        return {"result": explained + view("note", views.PULLS) + bars}

    add_view(app, worker, TypedText, show)
