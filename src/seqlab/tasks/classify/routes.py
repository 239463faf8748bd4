"""The JSON API of a classifier: what it takes and gives, and its limits."""

from typing import Annotated, Any

from fastapi import FastAPI, Request
from pydantic import BaseModel, Field

from seqlab.errors import SeqlabError
from seqlab.pages.api import Body, Text, add_view, groups
from seqlab.pages.render import view
from seqlab.pages.worker import Worker
from seqlab.tasks.classify import views
from seqlab.tasks.classify.model import Classifier


class Texts(Body):
    texts: list[Text] = Field(max_length=5000)
    top: int = Field(1, ge=1, le=1000, description="How many labels to rank for each text.")


class Label(BaseModel):
    label: str
    confidence: float


class Prediction(Label):
    top: list[Label]


class Predictions(BaseModel):
    predictions: list[Prediction]


class TypedText(Body):
    text: Annotated[str, Field(max_length=5000)]


def add_routes(app: FastAPI, model: Classifier, worker: Worker) -> None:
    @app.post("/api/classify", response_model=Predictions)
    async def classify(body: Texts, request: Request) -> Any:
        """A label for each text, with its calibrated confidence."""
        if len(body.texts) * min(body.top, len(model.classes)) > 50_000:
            raise SeqlabError("That is over 50,000 labels in all. Lower top, or send fewer texts.")
        answered = (model.classify(texts, top=body.top) for texts in groups(body.texts, 100_000))
        answers = [ranked for group in await worker.finish(answered, request) for ranked in group]
        top = [[prediction._asdict() for prediction in ranked] for ranked in answers]
        return {"predictions": [ranked[0] | {"top": ranked} for ranked in top]}

    def show(body: TypedText) -> dict[str, str]:
        if not body.text.strip():
            return {"result": ""}
        bars = view("bars", model.classify(body.text, top=8))
        return {
            "result": views.explanation(model.explain(body.text)) + view("note", views.PULLS) + bars
        }

    add_view(app, worker, TypedText, show)
