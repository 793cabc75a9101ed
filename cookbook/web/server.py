"""Listening on a port, and running the page there."""

import os
import secrets
import socket
import sys
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from ipaddress import ip_address

import uvicorn
from starlette.types import ASGIApp

from cookbook.core.errors import InputError
from cookbook.core.progress import announce, warn
from cookbook.library import Library
from cookbook.web.guard import Guard
from cookbook.web.routes import make_app

_LAST_PORT = 65535


@dataclass
class Server:
    address: str  # with the token
    app: ASGIApp
    listener: socket.socket
    opens: bool

    def run(self) -> None:
        """Answer until Ctrl-C."""
        announce("Open that address, and keep it to yourself. Ctrl-C ends this.")
        has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
        if self.opens and has_screen and sys.stdout.isatty():
            webbrowser.open(self.address)
        # A log of requests would hold the token, and what was searched for.
        config = uvicorn.Config(
            self.app,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=2,
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([self.listener])


@contextmanager
def listening(library: Library, *, host: str, port: int, opens: bool) -> Iterator[Server]:
    library.activity()  # refuses a folder that is no library
    with _bound(host, port) as listener:
        bound, port = listener.getsockname()[:2]
        is_everywhere = ip_address(bound).is_unspecified
        if not ip_address(bound).is_loopback:
            warn(
                "Other machines can connect, unencrypted. Whoever has the address sees the photos."
            )
        own = socket.gethostname().lower()
        names = {
            host.lower(),
            bound,
            "localhost",
            *([own, f"{own}.local"] if is_everywhere else []),
        }
        token = secrets.token_urlsafe(24)
        app = Guard(make_app(library), token, port, names, any_address=is_everywhere)
        with suppress(InputError):  # loads the model. What is wrong, the page will say
            library.search("a photo", 1)
        shown = own if is_everywhere else f"[{host}]" if ":" in host else host
        yield Server(f"http://{shown}:{port}/?token={token}", app, listener, opens)


def _bound(host: str, port: int) -> socket.socket:
    if port > _LAST_PORT or not host.strip():  # an empty host would mean every address
        raise InputError(
            f"'{host}:{port}' is no address.", f"Give a host, and a port to {_LAST_PORT}."
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        cause = f"Cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}."
        raise InputError(cause, "Choose another --port, or a --host of this machine.") from error
    # Or each answer's body waits 40 ms for the acknowledgement of its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
