"""The JSON API of a translator: what it takes and gives, and its limits."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Request
from pydantic import Field

from seqlab.config import Search
from seqlab.console import say
from seqlab.data.sources import ReadContext
from seqlab.data.tables.table import read_table
from seqlab.data.text import TABLE_SUFFIXES, stream_lines, suffix
from seqlab.pages.api import Answer, Body, Fragments, Upload, add_upload, add_view, example, groups
from seqlab.pages.downloads import download, preview
from seqlab.pages.render import view
from seqlab.pages.worker import Worker
from seqlab.tasks.translate import views
from seqlab.tasks.translate.model import Translator

TURN = 10_000  # characters times beams, that are translated before others get a turn
ALIGNED_LINES = 5
Source = Annotated[str, Field(max_length=2000)]
Beam = Annotated[int, Field(ge=1, le=20)]


class Sources(Body):
    model_config = example(texts=["A text to translate."], beam=5)
    texts: list[Source] = Field(max_length=1000)
    beam: Beam = Search.beam
    length_penalty: float = Search.length_penalty


class Translations(Answer):
    translations: list[str]


class TypedSource(Body):
    text: Source
    beam: Beam = Search.beam


class SourceFile(Upload):
    beam: Beam = Search.beam
    text: str | None = None
    """The column to read."""


def add_routes(app: FastAPI, model: Translator, worker: Worker) -> None:
    def translations(texts: list[str], beam: int, **options: Any) -> Iterator[str]:
        for group in groups(texts, TURN // beam):
            yield from model.translate(group, beam=beam, **options)

    @app.post("/api/translate", response_model=Translations)
    async def translate(body: Sources, request: Request) -> Any:
        """A translation for each text."""
        notes: list[str] = []
        found = await worker.finish(translations(**body.model_dump()), request, notes)
        return {"translations": found, "notes": notes}

    def show(body: TypedSource) -> Fragments:
        lines = [line for line in body.text.split("\n") if line.strip()]
        for number, pair in enumerate(zip(lines, translations(lines, body.beam), strict=True)):
            if number < ALIGNED_LINES:
                yield "result", views.translation(model, *pair)
            else:
                yield "result", view("translation", *pair, (), None)
        yield "result", view("note", views.GRIDS * (bool(lines) and model.plan.shape.attend))

    def translate_file(path: Path, file: SourceFile) -> Fragments:
        """A table keeps its columns, and gains one."""
        ctx, wanted = ReadContext(file.encoding, say), file.text or model.meta.columns[0]
        if file.text or suffix(path) in TABLE_SUFFIXES:
            table = read_table(path, ctx, [wanted, model.meta.columns[1]])
            is_only = len(table.names) == 1 and not file.text
            name = table.names[0] if is_only else table.column(wanted or "source", "--text")
            say(f"{path}: translating the column {name!r}.")
            header, rows, texts = table.names, table.rows, table[name]
        else:
            texts = [line.strip() for line in stream_lines(path, ctx, None)]
            header, rows = ["source"], [[text] for text in texts]
        done = [[*header, "predicted_translation" if "translation" in header else "translation"]]
        for row, translation in zip(rows, translations(texts, file.beam), strict=True):
            done.append([*row, translation])
            yield "result", ""
        yield "result", download("translated.csv", done) + preview(done)

    add_view(app, worker, TypedSource, show)
    add_upload(app, worker, SourceFile, translate_file)
