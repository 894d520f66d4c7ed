"""Reading a request, within limits."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from starlette.requests import Request

from gpucomp.server.refusals import Refusal, TooLarge
from gpucomp.server.search import MOST_MATCHES, QueryBox

_MOST_ROWS = 240


class Asked:
    """A request's parameters, from its address and from its JSON."""

    def __init__(self, request: Request, body: bytes, is_upload: bool) -> None:
        self.body, self.headers = body, request.headers
        try:
            sent = json.loads(body) if body and not is_upload else {}
            self._values: Mapping[str, Any] = {
                **request.query_params,
                **sent,
                **request.path_params,
            }
        except (ValueError, TypeError, RecursionError) as error:
            raise Refusal("the request is not a JSON object") from error

    def has(self, name: str) -> bool:
        return self._values.get(name) is not None

    def text(self, name: str) -> str:
        if not isinstance(value := self._values.get(name, ""), str):
            raise Refusal(f"{name} must be text")
        return value

    def texts(self, name: str) -> list[str]:
        values = self._values.get(name, [])
        if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
            raise Refusal(f"{name} must be a list of ids")
        return values

    def number(self, name: str, default: int, least: int, most: int) -> int:
        try:
            return min(max(int(self.text(name) or default), least), most)
        except ValueError as error:
            raise Refusal(f"{name} must be a whole number") from error

    @property
    def span(self) -> slice:
        start = self.number("start", 0, 0, 1 << 40)
        return slice(start, start + self.number("count", 60, 0, _MOST_ROWS))

    @property
    def query(self) -> tuple[QueryBox | None, int]:
        return QueryBox.parse(self.text("box")), self.number("k", 24, 1, MOST_MATCHES)


async def body_of(request: Request, most: int) -> bytes:
    """At most `most` bytes, whatever length the request claims."""
    refusal = TooLarge(f"this is over the limit of {most // 10**6} MB; save a smaller copy")
    if int(request.headers.get("content-length", 0)) > most:
        raise refusal
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            raise refusal
    return bytes(body)
