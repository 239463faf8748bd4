"""Each task's JSON route, and its `/view`: the playground's HTML, by the element that it fills."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from markupsafe import Markup

from seqlab.errors import SeqlabError
from seqlab.tasks.model import as_texts
from seqlab.web import schemas, views
from seqlab.web.pages import view
from seqlab.web.worker import Worker

INSPECTED_CHARACTERS = 1000
VISIBLE = str.maketrans({" ": "␣", "\n": "↵", "\t": "⇥"})


def _generate(app: FastAPI, model: Any, worker: Worker) -> None:
    @app.post("/api/generate", response_model=schemas.Samples)
    async def generate(body: schemas.Prompt, request: Request) -> Any:
        """Each sample is the prompt and its continuation."""
        settings = await worker.call(lambda: model.checked(body.prompt, body.sampling()))
        length = model.length(settings)
        if settings.n * (len(body.prompt) + length) > schemas.MOST_WRITTEN:
            raise SeqlabError(
                f"That is over {schemas.MOST_WRITTEN:,} characters in all. Ask for less."
            )
        if body.stream:
            slices = worker.slices(model.pieces(body.prompt, settings))
            return StreamingResponse(("".join(s) async for s in slices), media_type="text/plain")
        found = await worker.finish(model.found(body.prompt, settings), request)
        return {"samples": [sample for sample in found if sample is not None]}

    def odds(body: schemas.Prompt) -> list[Any]:
        options = body.model_dump(include={"temperature", "top_k", "top_p"})
        return model.next_tokens(body.prompt, **options)

    @app.post("/api/next", response_model=schemas.NextTokens)
    async def next_tokens(body: schemas.Prompt) -> Any:
        """The ten likeliest tokens after the prompt, given temperature, top_k and top_p."""
        return {"tokens": [token._asdict() for token in await worker.call(lambda: odds(body))]}

    def show(body: schemas.Prompt) -> dict[str, str]:
        rows = [(text.translate(VISIBLE) or "∎ the end", chance) for text, chance in odds(body)]
        inside = Markup()
        if body.prompt.strip():
            reading = model.inspect(body.prompt[-INSPECTED_CHARACTERS:])
            inside = view("inspection", views.surprise(reading), views.workings(reading))
        return {"result": view("bars", rows), "inside": inside}

    _add_view(app, worker, schemas.Prompt, show)


def _classify(app: FastAPI, model: Any, worker: Worker) -> None:
    @app.post("/api/classify", response_model=schemas.Predictions)
    async def classify(body: schemas.Texts, request: Request) -> Any:
        """A label for each text, with its calibrated confidence."""
        if len(body.texts) * min(body.top, len(model.classes)) > 50_000:
            raise SeqlabError("That is over 50,000 labels in all. Lower top, or send fewer texts.")
        groups = (model.classify(texts, top=body.top) for texts in _groups(body.texts, 100_000))
        answers = [ranked for group in await worker.finish(groups, request) for ranked in group]
        top = [[prediction._asdict() for prediction in ranked] for ranked in answers]
        return {"predictions": [ranked[0] | {"top": ranked} for ranked in top]}

    def show(body: schemas.TypedText) -> dict[str, str]:
        if not body.text.strip():
            return {"result": ""}
        bars = view("bars", model.classify(body.text, top=8))
        return {
            "result": views.explanation(model.explain(body.text)) + view("note", views.PULLS) + bars
        }

    _add_view(app, worker, schemas.TypedText, show)


def _translate(app: FastAPI, model: Any, worker: Worker) -> None:
    @app.post("/api/translate", response_model=schemas.Translations)
    async def translate(body: schemas.Sources, request: Request) -> Any:
        """A translation for each text."""
        options, size = body.model_dump(exclude={"texts"}), 40_000 // body.beam
        groups = (model.translate(texts, **options) for texts in _groups(body.texts, size))
        return {
            "translations": [t for group in await worker.finish(groups, request) for t in group]
        }

    def show(body: schemas.TypedSource) -> dict[str, str]:
        lines = [line for line in body.text.split("\n") if line.strip()]
        made = zip(lines, model.translate(lines, beam=body.beam), strict=True)
        return {"result": Markup().join(views.translation(model, *pair) for pair in made)}

    _add_view(app, worker, schemas.TypedSource, show)


def _forecast(app: FastAPI, model: Any, worker: Worker) -> None:
    def panel(body: schemas.Table) -> Any:
        """A client sends a table's text, and can never name a file."""
        if not body.csv.strip():
            return None
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "data.csv")).write_bytes(next(as_texts(body.csv)).encode())
            try:
                return model.read((str(file),), None)
            except SeqlabError as error:
                raise SeqlabError(str(error).replace(str(file), "The table")) from None

    @app.post("/api/forecast", response_model=schemas.Forecast)
    async def forecast(body: schemas.Table) -> Any:
        """A row for each series and each step of the horizon."""
        frame = await worker.call(lambda: model.outlook(panel(body)).frame(body.level))
        return {"forecast": frame.astype({"date": str}).to_dict("records")}

    def show(body: schemas.Table) -> dict[str, str]:
        return {"result": views.forecasts(model, panel(body), body.level)}

    _add_view(app, worker, schemas.Table, show)


def _add_view(app: FastAPI, worker: Worker, kind: type, show: Callable[[Any], Any]) -> None:
    @app.post("/view", include_in_schema=False)
    async def fragments(body: kind, request: Request) -> dict[str, str]:  # type: ignore[valid-type]
        return (await worker.finish(map(show, [body]), request))[0]


def _groups(texts: list[str], characters: int) -> Iterator[list[str]]:
    """A moment's work each, so that other clients get their turns."""
    size = max(1, characters * len(texts) // (1 + sum(len(text) + 10 for text in texts)))
    return (texts[start : start + size] for start in range(0, len(texts), size))


ROUTES = {
    "generate": _generate,
    "classify": _classify,
    "translate": _translate,
    "forecast": _forecast,
}
