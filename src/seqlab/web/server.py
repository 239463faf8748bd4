"""The playground and the JSON API of one model, on this computer only."""

import os
import socket
from contextlib import suppress

from seqlab.api import opened
from seqlab.console import say
from seqlab.errors import SeqlabError
from seqlab.outputs import needs_extra
from seqlab.tasks.model import Model

HOST, USUAL_PORT = "127.0.0.1", 8000


def serve(
    run: Model | str | os.PathLike[str], port: int | None = None, device: str | None = "cpu"
) -> None:
    """Print the address, and serve until Ctrl-C."""
    with needs_extra("serve"):
        import uvicorn

        from seqlab.web.app import application

    model = opened(run, device)
    config = uvicorn.Config(
        application(model), log_level="warning", lifespan="off", ws="none",
        proxy_headers=False, timeout_graceful_shutdown=1,
    )  # fmt: skip
    with _listen(port) as listener:
        say(f"Serving {model.path}. The API is described at /docs. Ctrl-C stops it.")
        print(f"http://{HOST}:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(config).run([listener])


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
