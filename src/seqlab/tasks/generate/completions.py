"""OpenAI's completions and chat APIs, so that its clients can use a generator."""

import json
import sys
import time
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import numpy as np
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse

from seqlab.config import Sampling
from seqlab.data.tokenizer import Decoder
from seqlab.errors import SeqlabError
from seqlab.pages.worker import Worker
from seqlab.tasks.generate import logprobs
from seqlab.tasks.generate.labels import known_label
from seqlab.tasks.generate.logprobs import Logprobs
from seqlab.tasks.generate.model import Generator
from seqlab.tasks.generate.requests import COMPLETION_TOKENS, MAX_WRITTEN, Chat, Completion
from seqlab.tasks.generate.sampler import Draft
from seqlab.tasks.model import as_texts

Choice = dict[str, Any]
Form = Callable[[Choice], Choice]


class Completing:
    """One request's work."""

    def __init__(self, model: Generator, body: Completion) -> None:
        self.model, self.body, self.stops = model, body, list(as_texts(body.stop or []))
        given: Any = body.prompt or ""
        is_one = isinstance(given, str) or isinstance(given[0], int)
        self.prompts = [*map(self._text_and_ids, [given] if is_one else given)]
        self.count = body.n or 1
        self.limit = COMPLETION_TOKENS if body.max_tokens is None else body.max_tokens
        temperature = 1.0 if body.temperature is None else body.temperature
        self.settings = Sampling(
            temperature=0 if body.top_p == 0 else temperature,  # that leaves only the likeliest
            top_k=body.top_k, top_p=body.top_p or None,
            label=body.label and known_label(body.label, model.labels),
            seed=None if body.seed is None else body.seed % 2**63,
        )  # fmt: skip
        sizes = (max(16, self.limit + len(text) * bool(body.echo)) for text, _ in self.prompts)
        if self.count * sum(sizes) > MAX_WRITTEN:
            raise SeqlabError(f"That is over {MAX_WRITTEN:,} tokens in all. Lower n or max_tokens.")
        self.read = self.written = 0

    def _text_and_ids(self, prompt: str | list[int]) -> tuple[str, list[int] | None]:
        if isinstance(prompt, str):
            return next(as_texts(prompt)), None
        if max(prompt) >= (size := self.model.tokenizer.size):
            raise SeqlabError(
                f"This model's token ids are below {size:,}. Send the prompt as text."
            )
        return "".join(map(Decoder(self.model.tokenizer).push, prompt)), prompt

    def deltas(self) -> Iterator[Choice]:
        """The choices, a token at a time."""
        sampler, rng = self.model.sampler, np.random.default_rng(self.settings.seed)
        tokenizer, top = sampler.tokenizer, self.body.logprobs
        for number, (prompt, ids) in enumerate(self.prompts):
            indices = range(number * self.count, (number + 1) * self.count)
            drafts = sampler.drafts(prompt, self.count, sys.maxsize, self.stops, self.limit)
            self.read += len(ids or sampler.prompt_ids(prompt))
            if self.body.echo and top is not None:
                ids = ids or tokenizer.encode(prompt).tolist()
                for entry in logprobs.of_prompt(sampler, ids, self.settings.label, top):
                    yield from (_choice(index, "", None, entry) for index in indices)
            for index, draft in zip(indices, drafts, strict=True):
                none = None if top is None else logprobs.joined([])
                yield _choice(index, prompt if self.body.echo else "", draft, none)
            recorders = [logprobs.Recorder(tokenizer, top or 0, prompt) for _ in drafts]
            for i, text in sampler.write(prompt, drafts, self.settings, rng):
                self.written += 1
                found = None if top is None else recorders[i].entry(*drafts[i].last)
                yield _choice(indices[i], text, drafts[i], found)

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

    async def answer(body: Completion, request: Request, kind: str, form: Form) -> Any:
        work = Completing(model, body)
        head = {"id": f"cmpl-{uuid.uuid4().hex}", "object": kind, "created": int(time.time())}
        head |= {"model": name}
        if body.stream:
            events = _events(work, worker, head, form)
            return StreamingResponse(events, media_type="text/event-stream")
        choices = _joined(await worker.finish(work.deltas(), request))
        return head | {"choices": [*map(form, choices)], "usage": work.usage()}

    @app.post("/v1/completions")
    async def completions(body: Completion, request: Request) -> Any:
        return await answer(body, request, "text_completion", dict)

    @app.post("/v1/chat/completions")
    async def chat(body: Chat, request: Request) -> Any:
        def as_message(choice: Choice) -> Choice:
            message = {"role": "assistant", "content": choice.pop("text")}
            return choice | {"delta" if body.stream else "message": message}

        kind = "chat.completion.chunk" if body.stream else "chat.completion"
        return await answer(body.as_completion(), request, kind, as_message)


async def _events(
    work: Completing, worker: Worker, head: dict[str, Any], form: Form
) -> AsyncIterator[str]:
    def event(**parts: Any) -> str:
        return f"data: {json.dumps(head | parts)}\n\n"

    async for deltas in worker.slices(work.deltas()):
        news = (d for d in deltas if d["text"] or d["finish_reason"] or d["logprobs"])
        yield "".join(event(choices=[form(delta)]) for delta in news)
    if work.body.stream_options and work.body.stream_options.include_usage:
        yield event(choices=[], usage=work.usage())
    yield "data: [DONE]\n\n"


def _choice(index: int, text: str, draft: Draft | None, found: Logprobs | None) -> Choice:
    reason = draft and ("stop" if draft.stopped else "length" if draft.finished else None)
    return {"index": index, "text": text, "finish_reason": reason, "logprobs": found}


def _joined(deltas: list[Choice]) -> Iterator[Choice]:
    by_index: dict[int, list[Choice]] = {}
    for delta in deltas:
        by_index.setdefault(delta["index"], []).append(delta)
    for parts in by_index.values():
        found = parts[-1]["logprobs"] and logprobs.joined([part["logprobs"] for part in parts])
        yield parts[-1] | {"text": "".join(part["text"] for part in parts), "logprobs": found}
