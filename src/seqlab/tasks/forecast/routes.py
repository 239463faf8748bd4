"""The JSON API of a forecaster: what it takes and gives, and its limits."""

import tempfile
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel, Field

from seqlab.data.sources import ReadContext
from seqlab.errors import SeqlabError
from seqlab.pages.api import Body, add_view
from seqlab.pages.worker import Worker
from seqlab.tasks.forecast import views
from seqlab.tasks.forecast.model import Forecaster
from seqlab.tasks.forecast.panel import Panel
from seqlab.tasks.model import as_texts


class Table(Body):
    csv: str = Field("", description="Newer data to continue. Default: the training data.")
    level: float = Field(80, ge=1, le=99.5, description="The percentage for the interval to hold.")


class Row(BaseModel):
    date: str
    series: str
    forecast: float
    lower: float
    upper: float


class Forecast(BaseModel):
    forecast: list[Row]


def add_routes(app: FastAPI, model: Forecaster, worker: Worker) -> None:
    def panel(body: Table) -> Panel | None:
        """A client sends a table's text, and can never name a file."""
        if not body.csv.strip():
            return None
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "data.csv")).write_bytes(next(as_texts(body.csv)).encode())
            try:
                return model.read((str(file),), ReadContext())
            except SeqlabError as error:
                raise SeqlabError(str(error).replace(str(file), "The table")) from None

    @app.post("/api/forecast", response_model=Forecast)
    async def forecast(body: Table) -> Any:
        """A row for each series and each step of the horizon."""
        frame = await worker.call(lambda: model.outlook(panel(body)).frame(body.level))
        return {"forecast": frame.astype({"date": str}).to_dict("records")}

    def show(body: Table) -> dict[str, str]:
        return {"result": views.forecasts(model, panel(body), body.level)}

    add_view(app, worker, Table, show)
