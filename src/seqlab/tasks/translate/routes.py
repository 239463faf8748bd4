"""The JSON API of a translator: what it takes and gives, and its limits."""

from typing import Annotated, Any

from fastapi import FastAPI, Request
from markupsafe import Markup
from pydantic import BaseModel, Field

from seqlab.config import Search
from seqlab.pages.api import Body, add_view, groups
from seqlab.pages.worker import Worker
from seqlab.tasks.translate import views
from seqlab.tasks.translate.model import Translator

Source = Annotated[str, Field(max_length=2000)]
Beam = Annotated[int, Field(ge=1, le=20)]


class Sources(Body):
    texts: list[Source] = Field(max_length=1000)
    beam: Beam = Search.beam
    length_penalty: float = Search.length_penalty


class Translations(BaseModel):
    translations: list[str]


class TypedSource(Body):
    text: Source
    beam: Beam = Search.beam


def add_routes(app: FastAPI, model: Translator, worker: Worker) -> None:
    @app.post("/api/translate", response_model=Translations)
    async def translate(body: Sources, request: Request) -> Any:
        """A translation for each text."""
        options, size = body.model_dump(exclude={"texts"}), 40_000 // body.beam
        answered = (model.translate(texts, **options) for texts in groups(body.texts, size))
        return {
            "translations": [t for group in await worker.finish(answered, request) for t in group]
        }

    def show(body: TypedSource) -> dict[str, str]:
        lines = [line for line in body.text.split("\n") if line.strip()]
        made = zip(lines, model.translate(lines, beam=body.beam), strict=True)
        return {"result": Markup().join(views.translation(model, *pair) for pair in made)}

    add_view(app, worker, TypedSource, show)
