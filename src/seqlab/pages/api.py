"""What every task's JSON routes share."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

from fastapi import FastAPI, Request
from pydantic import BaseModel, ConfigDict, Field

from seqlab.pages.worker import Worker

MAX_CHARACTERS = 20_000
Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)  # a misspelt name is an error


def add_view(app: FastAPI, worker: Worker, kind: type, show: Callable[[Any], Any]) -> None:
    """The playground's route, which gives HTML by the element that it fills."""

    @app.post("/view", include_in_schema=False)
    async def fragments(body: kind, request: Request) -> dict[str, str]:  # type: ignore[valid-type]
        return (await worker.finish(map(show, [body]), request))[0]


def groups(texts: list[str], characters: int) -> Iterator[list[str]]:
    """A moment's work each, so that other clients get their turns."""
    size = max(1, characters * len(texts) // (1 + sum(len(text) + 10 for text in texts)))
    return (texts[start : start + size] for start in range(0, len(texts), size))
