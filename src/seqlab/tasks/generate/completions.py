"""OpenAI's completions API, so that its clients can use a generator."""

import json
import sys
import time
import uuid
from collections.abc import AsyncIterator, Iterator
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from pydantic import Field

from seqlab.config import Sampling
from seqlab.errors import SeqlabError
from seqlab.pages.api import MAX_CHARACTERS, Body, Text
from seqlab.pages.worker import Worker
from seqlab.tasks.generate.labels import known_label
from seqlab.tasks.generate.model import Generator
from seqlab.tasks.generate.sampler import Draft
from seqlab.tasks.model import as_texts

MAX_WRITTEN = 200_000  # characters, or tokens, in all the samples of one request
MAX_SAMPLES = 256
Stop = Annotated[str, Field(min_length=1, max_length=200)]
Choice = dict[str, Any]


class StreamOptions(Body):
    include_usage: bool = False


class Completion(Body):
    """As OpenAI defines it, with `top_k` and `label` added.

    What seqlab lacks is refused, never ignored.
    """

    model: str | None = Field(None, description="Any name: there is one model.")
    prompt: Text | Annotated[list[Text], Field(min_length=1, max_length=MAX_SAMPLES)] | None = ""
    max_tokens: int | None = Field(16, ge=0, le=MAX_CHARACTERS)
    temperature: float | None = 1.0
    top_p: float | None = None
    top_k: int | None = None
    label: Text | None = None
    n: int | None = Field(1, ge=1, le=MAX_SAMPLES)
    stop: Stop | Annotated[list[Stop], Field(max_length=4)] | None = None
    seed: int | None = None
    echo: bool | None = False
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    user: str | None = None
    best_of: Literal[1] | None = None
    frequency_penalty: float | None = Field(0, ge=0, le=0)
    presence_penalty: float | None = Field(0, ge=0, le=0)
    logit_bias: dict[str, float] | None = Field(None, max_length=0)
    logprobs: None = None
    suffix: Literal[""] | None = None


class Completing:
    """One request's work."""

    def __init__(self, model: Generator, body: Completion) -> None:
        self.model, self.body = model, body
        self.prompts, self.stops = (
            list(as_texts(body.prompt or "")),
            list(as_texts(body.stop or [])),
        )
        self.count, self.limit = body.n or 1, 16 if body.max_tokens is None else body.max_tokens
        self.settings = Sampling(
            temperature=1.0 if body.temperature is None else body.temperature,
            top_k=body.top_k, top_p=body.top_p,
            label=body.label and known_label(body.label, model.labels),
            seed=None if body.seed is None else body.seed % 2**63,
        )  # fmt: skip
        sizes = (max(16, self.limit + len(prompt) * bool(body.echo)) for prompt in self.prompts)
        if self.count * sum(sizes) > MAX_WRITTEN:
            raise SeqlabError(f"That is over {MAX_WRITTEN:,} tokens in all. Lower n or max_tokens.")
        self.read = self.written = 0

    def deltas(self) -> Iterator[Choice]:
        """The choices, a token at a time."""
        sampler, rng = self.model.sampler, np.random.default_rng(self.settings.seed)
        for number, prompt in enumerate(self.prompts):
            first = number * self.count
            drafts = sampler.drafts(prompt, self.count, sys.maxsize, self.stops, self.limit)
            self.read += len(sampler.prompt_ids(prompt))
            for i, draft in enumerate(drafts):
                yield _choice(first + i, prompt if self.body.echo else "", draft)
            for i, text in sampler.write(prompt, drafts, self.settings, rng):
                self.written += 1
                yield _choice(first + i, text, drafts[i])

    def usage(self) -> dict[str, int]:
        total = self.read + self.written
        return {
            "prompt_tokens": self.read,
            "completion_tokens": self.written,
            "total_tokens": total,
        }


def add_routes(app: FastAPI, model: Generator, worker: Worker) -> None:
    started, name = int(time.time()), model.path.resolve().name

    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        entry = {"id": name, "object": "model", "created": started, "owned_by": "seqlab"}
        return {"object": "list", "data": [entry]}

    @app.post("/v1/completions")
    async def completions(body: Completion, request: Request) -> Any:
        work = Completing(model, body)
        head = {"id": f"cmpl-{uuid.uuid4().hex}", "object": "text_completion", "model": name}
        head |= {"created": int(time.time())}  # type: ignore[dict-item]
        if body.stream:
            return StreamingResponse(_events(work, worker, head), media_type="text/event-stream")
        choices = _joined(await worker.finish(work.deltas(), request))
        return head | {"choices": choices, "usage": work.usage()}


async def _events(work: Completing, worker: Worker, head: dict[str, Any]) -> AsyncIterator[str]:
    def event(**parts: Any) -> str:
        return f"data: {json.dumps(head | parts)}\n\n"

    async for deltas in worker.slices(work.deltas()):
        yield "".join(event(choices=[d]) for d in deltas if d["text"] or d["finish_reason"])
    if work.body.stream_options and work.body.stream_options.include_usage:
        yield event(choices=[], usage=work.usage())
    yield "data: [DONE]\n\n"


def _choice(index: int, text: str, draft: Draft) -> Choice:
    reason = "stop" if draft.stopped else "length" if draft.finished else None
    return {"index": index, "text": text, "finish_reason": reason, "logprobs": None}


def _joined(deltas: list[Choice]) -> list[Choice]:
    by_index: dict[int, list[Choice]] = {}
    for delta in deltas:
        by_index.setdefault(delta["index"], []).append(delta)
    return [parts[-1] | {"text": "".join(p["text"] for p in parts)} for parts in by_index.values()]
