"""The JSON API of a forecaster: what it takes and gives, and its limits."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI
from pydantic import BaseModel, Field

from seqlab.console import say
from seqlab.data.sources import ReadContext
from seqlab.pages.api import (
    MAX_FILE_BYTES,
    Answer,
    Body,
    Fragments,
    Upload,
    add_upload,
    add_view,
    example,
    scratch_file,
)
from seqlab.pages.worker import Worker
from seqlab.tasks.forecast import views
from seqlab.tasks.forecast.model import Forecaster
from seqlab.tasks.forecast.panel import Panel
from seqlab.tasks.model import as_texts

Level = Annotated[
    float, Field(ge=1, le=99.5, description="The percentage for the interval to hold.")
]


class Table(Body):
    model_config = example(level=80)
    csv: str = Field("", description="Newer data to continue. Default: the training data.")
    level: Level = 80


class TypedTable(Table):
    series: str | None = None
    """A part of the names of those to show."""


class TableFile(Upload):
    level: Level = 80
    series: str | None = None


class Row(BaseModel):
    date: str
    series: str
    forecast: float
    lower: float
    upper: float


class Forecast(Answer):
    forecast: list[Row]


def add_routes(app: FastAPI, model: Forecaster, worker: Worker) -> None:
    app.state.limits |= dict.fromkeys(("/api/forecast", "/view"), MAX_FILE_BYTES)

    def panel(body: Table) -> Panel | None:
        """A client sends a table's text, and can never name a file."""
        if not body.csv.strip():
            return None
        ctx = ReadContext()
        with scratch_file("table.csv", ctx.notes) as path:
            path.write_bytes(next(as_texts(body.csv)).encode())
            found = model.read((str(path),), ctx)
        for note in ctx.notes:
            say(note)
        return found

    @app.post("/api/forecast", response_model=Forecast)
    async def forecast(body: Table) -> Any:
        """A row for each series and each step of the horizon."""
        ctx = ReadContext(listener=say)
        notes: list[str] = []
        frame = await worker.call(lambda: model.outlook(panel(body), ctx).frame(body.level), notes)
        return {"forecast": frame.astype({"date": str}).to_dict("records"), "notes": notes}

    def show(body: TypedTable) -> Fragments:
        yield "result", views.requested(model, panel(body), body.level, body.series)

    def continue_file(path: Path, file: TableFile) -> Fragments:
        newer = model.read((str(path),), ReadContext(file.encoding, say))
        yield "result", views.requested(model, newer, file.level, file.series)

    add_view(app, worker, TypedTable, show)
    add_upload(app, worker, TableFile, continue_file)
