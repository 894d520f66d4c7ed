"""Who may ask: only the holder of the token, by a local name, and for changes from the page."""

from __future__ import annotations

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Another site's name can be made to resolve to this machine, but it cannot become one of these.
# Any port will do, since SSH may have forwarded it.
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Gate:
    """ASGI middleware that every request passes, whatever its path.

    Attributes:
        token: Admits any number of browsers, and is then remembered in a cookie.
    """

    def __init__(self, app: ASGIApp, port: int) -> None:
        self.app, self.token = app, secrets.token_urlsafe(24)
        self._cookie = f"gpucomp-{port}"  # Browsers share cookies among a host's ports.
        self._tickets: set[str] = set()

    def ticket(self) -> str:
        """A token that works once, for a command line, which other users can read."""
        self._tickets.add(ticket := secrets.token_urlsafe(24))
        return ticket

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), self.token.encode())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        host, given = request.headers.get("host", ""), request.query_params.get("token", "")
        invited = self._is_token(given) or given in self._tickets
        app, cookie = self.app, None
        if not _LOCAL_HOST.fullmatch(host):
            app = PlainTextResponse("Open this page as 127.0.0.1 or localhost.", 403)
        elif not (invited or self._is_token(request.cookies.get(self._cookie, ""))):
            app = PlainTextResponse(
                "Open the whole address that `gpucomp serve` printed, with its token.", 401
            )
        elif request.method not in ("GET", "HEAD") and (
            request.headers.get("origin") != f"http://{host}"
        ):
            app = PlainTextResponse("Only gpucomp's own page can make changes.", 403)
        elif invited:
            self._tickets.discard(given)
            cookie = f"{self._cookie}={self.token}; Path=/; HttpOnly; SameSite=Strict"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
                if cookie:
                    headers.append("Set-Cookie", cookie)
            await send(message)

        await app(scope, receive, send_with_headers)
