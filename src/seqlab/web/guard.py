"""Refusals: of other websites, and of requests that are too large."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BYTES = 2_000_000
TOO_LARGE = "The request is over {:,} bytes. Send less, or use the seqlab command."
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
HEADERS = [(b"x-frame-options", b"DENY"), (b"x-content-type-options", b"nosniff")]


class Problem(BaseModel):
    message: str
    type: str = "invalid_request_error"


class Refusal(BaseModel):
    """An error, in the form that OpenAI's clients read."""

    error: Problem


def refusal(status: int, message: str, headers: Any = None) -> JSONResponse:
    problem = Problem(message=message.encode(errors="backslashreplace").decode())
    return JSONResponse(Refusal(error=problem).model_dump(), status, headers)


class Guard:
    """Any page that the user has open can send requests to a local port. Its Origin gives it
    away; or its Host does, if it has pointed its own name at 127.0.0.1."""

    def __init__(self, app: ASGIApp, limits: Mapping[str, int]) -> None:
        """`limits` are in bytes, for the paths that take more than `MAX_BYTES`."""
        self.app, self.limits = app, limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, received = Headers(scope=scope), 0
        limit = self.limits.get(scope["path"], MAX_BYTES)
        host, length = headers.get("host", ""), headers.get("content-length", "")

        async def counting() -> Message:  # a request sent in chunks states no length
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise HTTPException(413, TOO_LARGE.format(limit))
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *HEADERS]
            await send(message)

        app = self.app
        if not OWN_HOST.fullmatch(host):
            app = refusal(403, "This server answers only to 127.0.0.1 and localhost.")
        elif headers.get("origin", f"http://{host}") != f"http://{host}":
            app = refusal(403, "Another website cannot use this server.")
        elif length.isdigit() and int(length) > limit:
            app = refusal(413, TOO_LARGE.format(limit))
        await app(scope, counting, with_headers)
