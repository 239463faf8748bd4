"""The web application: the page, the routes of the model's task, and the form of errors."""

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
from seqlab.pages.render import page
from seqlab.pages.worker import Worker
from seqlab.tasks import registry
from seqlab.tasks.model import AnyModel, parameters
from seqlab.web.guard import Guard, refusal


def application(model: AnyModel, worker: Worker) -> FastAPI:
    name = model.path.resolve().name
    app = FastAPIOffline(title="seqlab", version=__version__, redoc_url=None)
    app.add_middleware(Guard)
    for kind in (SeqlabError, RequestValidationError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, _explain)

    @app.get("/", include_in_schema=False)
    async def playground() -> HTMLResponse:
        scripts = ["views.js", "playground.js"]
        return HTMLResponse(page("playground.html", scripts, title=name, model=model))

    @app.get("/api/model")
    async def about() -> dict[str, Any]:
        """What the model is, and how good."""
        size = {"model": model.plan.shape.model, "parameters": parameters(model.module)}
        scores = {"verdict": model.verdict, "held_out": model.results.get("held_out")}
        return {"name": name, "task": model.task} | size | scores

    if routes := registry.part(model.task, "routes"):
        routes.add_routes(app, model, worker)

    @app.post("/v1/completions", include_in_schema=False)
    async def no_completions() -> None:
        """Reached only if the task has not taken the route."""
        raise SeqlabError(f"This model was trained to {model.task}. Use /api/{model.task}.")

    return app


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):  # whose own form would send the input back
        problems = (
            f"{shorten('.'.join(map(str, problem['loc'][1:] or problem['loc'])))}: {problem['msg']}"
            for problem in error.errors()[:3]
        )
        return refusal(422, "; ".join(problems))
    return refusal(400, str(error))
