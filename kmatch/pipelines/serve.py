"""Serving models until a signal says to stop."""

import contextlib
import logging
import signal
import socket
from collections.abc import Iterator

import uvicorn

from kmatch.errors import UserError
from kmatch.server.access import Access
from kmatch.server.app import make_app
from kmatch.server.service import Service
from kmatch.settings.serve import ServeSettings

# This is longer than clients and load balancers keep an idle connection. So they close it first,
# and never send a request on one that is being closed.
_KEEP_ALIVE_SECONDS = 75

log = logging.getLogger(__name__)


def serve(settings: ServeSettings) -> None:
    """Serves until SIGTERM or Ctrl-C, and then finishes the requests that it has accepted."""
    with opened(settings) as (server, listener), contextlib.suppress(KeyboardInterrupt):
        # Uvicorn raises the signal again once it has finished. This makes that a normal exit.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        server.run([listener])
    log.info("Stopped.")


@contextlib.contextmanager
def opened(settings: ServeSettings) -> Iterator[tuple[uvicorn.Server, socket.socket]]:
    """Takes the port and loads the models. Yields the server, and the socket to run it on."""
    access = Access.of(settings)
    with _listener(settings) as listener:
        config = uvicorn.Config(
            make_app(Service(settings, access)),
            log_config=None,
            access_log=False,
            server_header=False,
            lifespan="on",
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        log.info(f"Listening on {url} {access}. The API is described at {url}/docs")
        yield uvicorn.Server(config), listener


def _listener(settings: ServeSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise UserError(
            f"Cannot listen on `host={settings.host}` and `port={settings.port}`: {error.strerror}."
        ) from None
    # Connections inherit this. Without it, a reply's body can wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener
