"""The JSON API of a generator: what it takes and gives, and its limits."""

from typing import Annotated, Any

from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from seqlab.config import Sampling
from seqlab.console import say
from seqlab.errors import SeqlabError
from seqlab.pages.api import MAX_CHARACTERS, Answer, Body, Fragments, Text, add_view, example
from seqlab.pages.render import view
from seqlab.pages.worker import Worker
from seqlab.tasks.generate import completions, views
from seqlab.tasks.generate.model import Generator
from seqlab.tasks.generate.requests import MAX_SAMPLES, MAX_WRITTEN, Stop

INSPECTED_CHARACTERS = 1000
VISIBLE = str.maketrans({" ": "␣", "\n": "↵", "\t": "⇥"})
SYMBOLS = "␣ is a space, ↵ a line break and ⇥ a tab."
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class Prompt(Body):
    """The options are those of `seqlab generate`."""

    model_config = example(prompt="", temperature=0.8, seed=0)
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


class Samples(Answer):
    samples: list[str]


class Token(BaseModel):
    text: str
    chance: float


class NextTokens(Answer):
    tokens: list[Token]


def add_routes(app: FastAPI, model: Generator, worker: Worker) -> None:
    @app.post("/api/generate", response_model=Samples)
    async def generate(body: Prompt, request: Request) -> Any:
        """Each sample is the prompt and its continuation."""
        notes: list[str] = []
        settings = await worker.call(lambda: model.checked(body.prompt, body.sampling()), notes)
        length = model.length(settings)
        if settings.n * (len(body.prompt) + length) > MAX_WRITTEN:
            raise SeqlabError(f"That is over {MAX_WRITTEN:,} characters in all. Ask for less.")
        if body.stream:
            slices = worker.slices(model.pieces(body.prompt, settings))
            return StreamingResponse(("".join(s) async for s in slices), media_type="text/plain")
        found = await worker.finish(model.found(body.prompt, settings), request)
        return {"samples": [sample for sample in found if sample is not None], "notes": notes}

    def likeliest(body: Prompt) -> list[Any]:
        options = body.model_dump(include={"temperature", "top_k", "top_p", "label"})
        return model.next_tokens(body.prompt, **options)

    @app.post("/api/next", response_model=NextTokens)
    async def next_tokens(body: Prompt) -> Any:
        """The ten likeliest tokens after the prompt, given temperature, top_k and top_p."""
        notes: list[str] = []
        tokens = await worker.call(lambda: likeliest(body), notes)
        return {"tokens": [token._asdict() for token in tokens], "notes": notes}

    def show(body: Prompt) -> Fragments:
        rows = [(text.translate(VISIBLE) or "∎ the end", p) for text, p in likeliest(body)]
        yield "result", view("bars", rows) + view("note", SYMBOLS)
        if model.labels and not body.label:
            yield (
                "result",
                view("note", f"These are for “{model.labels[0]}”, the commonest category."),
            )
        limit = model.plan.shape.context
        if model.module.backbone.bounded and len(model.sampler.prompt_ids(body.prompt)) > limit:
            say(f"The model reads only the last {limit:,} tokens of this prompt.")
        if (shown := body.prompt[-INSPECTED_CHARACTERS:]).strip():
            reading = model.inspect(model.sampler.headed(shown, body.label))
            what = (
                "The prompt"
                if shown == body.prompt
                else f"The prompt's last {len(shown):,} characters"
            )
            note = f"{what}. The stronger the colour, the less the model expected it."
            note += f" {views.END}" * model.sampler.items
            parts = views.surprise(reading), views.workings(model, reading)
            yield "inside", view("inspection", note, *parts)

    add_view(app, worker, Prompt, show)
    completions.add_routes(app, model, worker)
