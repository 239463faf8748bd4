"""The JSON API of a generator: what it takes and gives, and its limits."""

from typing import Annotated, Any

from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from markupsafe import Markup
from pydantic import BaseModel, Field

from seqlab.config import Sampling
from seqlab.errors import SeqlabError
from seqlab.pages.api import MAX_CHARACTERS, Body, Text, add_view
from seqlab.pages.render import view
from seqlab.pages.worker import Worker
from seqlab.tasks.generate import completions, views
from seqlab.tasks.generate.completions import MAX_SAMPLES, MAX_WRITTEN, Stop
from seqlab.tasks.generate.model import Generator

INSPECTED_CHARACTERS = 1000
VISIBLE = str.maketrans({" ": "␣", "\n": "↵", "\t": "⇥"})
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class Prompt(Body):
    """The options are those of `seqlab generate`."""

    prompt: Text = ""
    length: int | None = Field(None, ge=0, le=MAX_CHARACTERS)
    n: int = Field(1, ge=1, le=MAX_SAMPLES)
    temperature: float = Sampling.temperature
    top_k: int | None = None
    top_p: float | None = None
    stop: Stop | None = None
    new_only: bool = False
    label: Text | None = None
    seed: Seed | None = None
    stream: bool = Field(False, description="Answer in plain text, as it is written.")

    def sampling(self) -> Sampling:
        return Sampling(**self.model_dump(exclude={"prompt", "stream"}))


class Samples(BaseModel):
    samples: list[str]


class Token(BaseModel):
    text: str
    chance: float


class NextTokens(BaseModel):
    tokens: list[Token]


def add_routes(app: FastAPI, model: Generator, worker: Worker) -> None:
    @app.post("/api/generate", response_model=Samples)
    async def generate(body: Prompt, request: Request) -> Any:
        """Each sample is the prompt and its continuation."""
        settings = await worker.call(lambda: model.checked(body.prompt, body.sampling()))
        length = model.length(settings)
        if settings.n * (len(body.prompt) + length) > MAX_WRITTEN:
            raise SeqlabError(f"That is over {MAX_WRITTEN:,} characters in all. Ask for less.")
        if body.stream:
            slices = worker.slices(model.pieces(body.prompt, settings))
            return StreamingResponse(("".join(s) async for s in slices), media_type="text/plain")
        found = await worker.finish(model.found(body.prompt, settings), request)
        return {"samples": [sample for sample in found if sample is not None]}

    def likeliest(body: Prompt) -> list[Any]:
        options = body.model_dump(include={"temperature", "top_k", "top_p", "label"})
        return model.next_tokens(body.prompt, **options)

    @app.post("/api/next", response_model=NextTokens)
    async def next_tokens(body: Prompt) -> Any:
        """The ten likeliest tokens after the prompt, given temperature, top_k and top_p."""
        return {"tokens": [token._asdict() for token in await worker.call(lambda: likeliest(body))]}

    def show(body: Prompt) -> dict[str, str]:
        rows = [
            (text.translate(VISIBLE) or "∎ the end", chance) for text, chance in likeliest(body)
        ]
        inside = Markup()
        if body.prompt.strip():
            reading = model.inspect(
                model.sampler.headed(body.prompt[-INSPECTED_CHARACTERS:], body.label)
            )
            inside = view("inspection", views.surprise(reading), views.workings(reading))
        return {"result": view("bars", rows), "inside": inside}

    add_view(app, worker, Prompt, show)
    completions.add_routes(app, model, worker)
