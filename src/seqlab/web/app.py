"""The web application: the page, the routes of the model's task, and the form of errors."""

import re
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from seqlab import __version__
from seqlab.console import shorten
from seqlab.errors import SeqlabError
from seqlab.pages.api import MAX_FILE_BYTES
from seqlab.pages.render import page
from seqlab.pages.worker import Worker
from seqlab.tasks import registry
from seqlab.tasks.model import AnyModel, parameters
from seqlab.web.guard import Guard, Refusal, refusal

OPTIONS = re.compile(r"(?<![\w'-])--(temperature|top-[kp]|new-only|length-penalty|encoding|text)\b")
"""The command's flags that a message can name, and that are fields here."""


def application(model: AnyModel, worker: Worker) -> FastAPI:
    name = model.path.resolve().name
    refused = {"4XX": {"model": Refusal, "description": "What is wrong with the request."}}
    app = FastAPIOffline(title="seqlab", version=__version__, redoc_url=None, responses=refused)
    app.state.limits = {}
    app.add_middleware(Guard, limits=app.state.limits)
    for kind in (SeqlabError, RequestValidationError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, _explain)

    @app.get("/", include_in_schema=False)
    async def playground() -> HTMLResponse:
        scripts = ["views.js", "playground.js"]
        return HTMLResponse(
            page("playground.html", scripts, title=name, model=model, limit=MAX_FILE_BYTES)
        )

    @app.get("/api/model")
    async def about() -> dict[str, Any]:
        """What the model is, and how good."""
        size = {"model": model.plan.shape.model, "parameters": parameters(model.module)}
        scores = {"verdict": model.verdict, "held_out": model.results.get("held_out")}
        return {"name": name, "task": model.task} | size | scores

    if routes := registry.part(model.task, "routes"):
        routes.add_routes(app, model, worker)

    @app.post("/v1/completions", include_in_schema=False)
    @app.post("/v1/chat/completions", include_in_schema=False)
    async def no_completions() -> None:
        """Reached only if the task has not taken the route."""
        raise SeqlabError(f"This model was trained to {model.task}. Use /api/{model.task}.")

    return app


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):  # whose own form would send the input back
        return refusal(422, "; ".join([*dict.fromkeys(map(_problem, error.errors()[:3]))]))
    return refusal(400, OPTIONS.sub(lambda flag: flag[1].replace("-", "_"), str(error)))


def _problem(found: dict[str, Any]) -> str:
    """With the path to its field, less the names of Python's types."""
    field, *rest = found["loc"][1:] or found["loc"]
    path = [
        str(part) for part in rest if isinstance(part, int) or re.fullmatch(r"[a-z_]{4,}", part)
    ]
    return f"{shorten('.'.join([str(field), *path]))}: {found['msg']}"
