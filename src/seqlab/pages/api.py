"""What every task's routes share."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request
from markupsafe import Markup
from pydantic import BaseModel, ConfigDict, Field

from seqlab.errors import SeqlabError
from seqlab.pages.render import view
from seqlab.pages.worker import Worker

MAX_CHARACTERS = 20_000
MAX_FILE_BYTES = 100_000_000
Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]
Fragments = Iterator[tuple[str, str]]
"""HTML, with the id of the element that it goes in. Other clients get a turn after each."""


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)  # a misspelt name is an error


class Upload(Body):
    """What a file's bytes are sent with."""

    name: str = Field(max_length=300)
    encoding: str | None = Field(None, max_length=50)


class Answer(BaseModel):
    notes: list[str] = Field(description="What the command would have told the user.")


def example(**body: object) -> ConfigDict:
    """A body's `model_config`, which gives /docs a request that works."""
    return ConfigDict(json_schema_extra={"examples": [body]})  # type: ignore[list-item]


def add_view(app: FastAPI, worker: Worker, kind: type, show: Callable[[Any], Fragments]) -> None:
    """The playground's route for what is typed."""

    @app.post("/view", include_in_schema=False)
    async def typed(body: kind, request: Request) -> dict[str, str]:  # type: ignore[valid-type]
        notes: list[str] = []
        return _filled(await worker.finish(show(body), request, notes), notes)


def add_upload(
    app: FastAPI, worker: Worker, kind: type[Upload], show: Callable[[Path, Any], Fragments]
) -> None:
    """The playground's route for a file, whose bytes are the body."""
    app.state.limits["/file"] = MAX_FILE_BYTES

    @app.post("/file", include_in_schema=False)
    async def uploaded(options: Annotated[kind, Query()], request: Request) -> dict[str, str]:  # type: ignore[valid-type]
        notes: list[str] = []
        with scratch_file(options.name, notes) as path:  # type: ignore[attr-defined]
            with path.open("wb") as file:
                async for chunk in request.stream():
                    file.write(chunk)
            fragments = await worker.finish(show(path, options), request, notes)
        return _filled(fragments, notes)


@contextmanager
def scratch_file(name: str, notes: list[str]) -> Iterator[Path]:
    """A place for what a client sent. Errors and `notes` give it the client's `name`, of which
    the path has only the type."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "data" + "".join(re.findall(r"\.[a-z]{1,8}", name.lower())[-2:]))
        try:
            yield path
        except SeqlabError as error:
            raise SeqlabError(str(error).replace(str(path), name)) from None
        notes[:] = (note.replace(str(path), name) for note in notes)


def groups(texts: list[str], characters: int) -> Iterator[list[str]]:
    """A moment's work each, so that other clients get their turns."""
    size = max(1, characters * len(texts) // (1 + sum(len(text) + 10 for text in texts)))
    return (texts[start : start + size] for start in range(0, len(texts), size))


def _filled(fragments: list[tuple[str, str]], notes: list[str]) -> dict[str, str]:
    parts: dict[str, list[str]] = {"notes": [view("warnings", notes)]}
    for element, html in fragments:
        parts.setdefault(element, []).append(html)
    return {element: Markup().join(htmls) for element, htmls in parts.items()}
