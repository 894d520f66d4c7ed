"""Serving a workspace on the loopback address."""

from __future__ import annotations

import socket
import sys
from collections.abc import Callable

import uvicorn

from gpucomp.errors import InputError
from gpucomp.server.gate import Gate
from gpucomp.server.routes import Site
from gpucomp.server.workspace import Workspace

_LOOPBACK = "127.0.0.1"
# A request hands the interpreter over dozens of times, and would wait 5 ms for a job at each.
_SWITCH_SECONDS = 0.0005


class Server:
    """It listens from the moment that it is made, and answers once it is `run`.

    Args:
        port: 0 takes any that is free.
        wording: See `Site`.
    """

    def __init__(
        self, workspace: Workspace, port: int = 0, wording: Callable[[str], str] = str
    ) -> None:
        try:
            self._socket = socket.create_server((_LOOPBACK, port))
        except (OSError, OverflowError) as error:
            cause = str(getattr(error, "strerror", error)).partition(" (")[0]
            raise InputError(
                f"cannot listen on port {port} ({cause}); choose another `port`"
            ) from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = self._socket.getsockname()[1]
        self.site = Site(workspace, wording)
        self._gate = Gate(self.site.app(), self.port)
        config = uvicorn.Config(
            self._gate,
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # It would hold the token.
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        self._uvicorn = uvicorn.Server(config)

    def address(self, once: bool = False, screen: str = "") -> str:
        """The address to open. With `once`, its token admits only the first to use it."""
        token = self._gate.ticket() if once else self._gate.token
        return f"http://{_LOOPBACK}:{self.port}/{screen}?token={token}"

    def run(self) -> None:
        """Answer until Ctrl-C, or until another thread calls `stop`."""
        interval = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            self.site.workspace.refresh()
            self._uvicorn.run([self._socket])
            self.close()
        finally:
            sys.setswitchinterval(interval)

    def close(self) -> None:
        """Stop listening, and wait for the jobs to stop."""
        self._socket.close()
        self.site.close()

    def stop(self) -> None:
        self._uvicorn.should_exit = True
