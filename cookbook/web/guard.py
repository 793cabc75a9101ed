"""Who may ask: the holder of the token, under this machine's name, from this page alone."""

import re
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from ipaddress import ip_address
from secrets import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass
class Guard:
    """It stands before every route, so none can forget it."""

    app: ASGIApp
    token: str
    port: int
    names: Collection[str]
    _: KW_ONLY
    any_address: bool = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = self._instead(Request(scope)) or self.app
        await answer(scope, receive, with_headers)

    @property
    def _cookie(self) -> str:
        return f"cookbook-{self.port}"  # a browser keeps one jar for all of a host's ports

    def _instead(self, request: Request) -> Response | None:
        host, is_read = request.headers.get("host", "").lower(), request.method in ("GET", "HEAD")
        # A stranger's name that resolves to this machine would make their page ours.
        if not self._is_ours(host):
            return PlainTextResponse("This page does not answer to that host name.", 403)
        is_home = is_read and request.scope["path"] == "/"
        site = request.headers.get("sec-fetch-site", "none")
        origin = request.headers.get("origin", f"http://{host}").lower()
        if origin != f"http://{host}" or not (is_home or site in ("none", "same-origin")):
            return PlainTextResponse("Other sites may not use this page.", 403)
        if is_home and self._is_token(request.query_params.get("token")):
            traded = RedirectResponse("/", 303)
            traded.set_cookie(self._cookie, self.token, httponly=True, samesite="lax")
            return traded
        if not self._is_token(request.cookies.get(self._cookie)):
            said = "Open the address that 'cookbook serve' printed. It has a new one at each start."
            return PlainTextResponse(said, 401)
        # No other site can send JSON unasked, even from a browser that names no origin.
        if not is_read and not request.headers.get("content-type", "").startswith(
            "application/json"
        ):
            return PlainTextResponse("A change is sent as JSON.", 403)
        return None

    def _is_token(self, given: str | None) -> bool:
        return compare_digest((given or "").encode(errors="replace"), self.token.encode())

    def _is_ours(self, host: str) -> bool:
        if not (match := _HOST.fullmatch(host)):
            return False
        try:
            address = ip_address(name := match[1] or match[2])
        except ValueError:
            return name in self.names
        return self.any_address or name in self.names or address.is_loopback
