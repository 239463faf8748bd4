"""The playground and the JSON API of one model, on this computer only."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread
from typing import Any

from seqlab.api import opened
from seqlab.console import say
from seqlab.errors import SeqlabError
from seqlab.extras import needs_extra
from seqlab.signals import stop_requests
from seqlab.tasks.model import AnyModel

HOST, USUAL_PORT = "127.0.0.1", 8000


def serve(
    run: AnyModel | str | os.PathLike[str], port: int | None = None, device: str | None = "cpu"
) -> None:
    """Print the address, and serve until Ctrl-C."""
    model = opened(run, device)
    with (
        _listen(port) as listener,
        running(model, listener) as (worker, thread),
        stop_requests() as stop,
    ):
        say(f"Serving {model.path}. The API is described at /docs. Ctrl-C stops it.")
        print(f"http://{HOST}:{listener.getsockname()[1]}", flush=True)
        worker.work(goes_on=lambda: thread.is_alive() and not stop.is_set())


@contextmanager
def running(model: AnyModel, listener: socket.socket) -> Iterator[tuple[Any, Thread]]:
    """A web server on its own thread, and the worker whose calls the caller must do."""
    with needs_extra("serve"):
        import uvicorn

        from seqlab.pages.worker import Worker
        from seqlab.web.app import application

    config = uvicorn.Config(
        application(model, worker := Worker()), log_level="warning", lifespan="off", ws="none",
        proxy_headers=False,
    )  # fmt: skip
    server = uvicorn.Server(config)
    thread = Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield worker, thread
    finally:
        server.should_exit = True
        thread.join(timeout=1)  # a request that is half answered is simply left


def _listen(port: int | None) -> socket.socket:
    if port is None:
        with suppress(SeqlabError):
            return _listen(USUAL_PORT)
    try:
        listener = socket.create_server((HOST, port or 0))
    except (OSError, OverflowError) as error:
        raise SeqlabError(f"Cannot listen on port {port}: {error}. Try another --port.") from None
    # Or each answer's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
