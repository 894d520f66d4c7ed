"""Long work on a thread of its own, with progress that a page can ask for."""

from __future__ import annotations

import logging
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from gpucomp.errors import GpucompError
from gpucomp.execution import progress
from gpucomp.server.refusals import NotReady, in_words

log = logging.getLogger(__name__)

T = TypeVar("T")


class _Stopped(BaseException):
    """Unwinds a job from inside its progress report, as Ctrl-C would."""


class Meter:
    """A `progress.Display` that remembers the outermost task, and through which work is stopped."""

    def __init__(self) -> None:
        self.step, self.done, self.total, self.stopping = "", 0.0, 0.0, False

    @contextmanager
    def __call__(self, label: str, total: float) -> Iterator[progress.Advance]:
        outermost = not self.step

        def advance(amount: float) -> None:
            if self.stopping:
                raise _Stopped
            self.done += amount * outermost

        if outermost:
            self.step, self.done, self.total = label, 0.0, total
        try:
            yield advance
        finally:
            if outermost:
                self.step, self.total = "", 0.0

    def to_json(self) -> dict[str, Any]:
        total = self.total
        if self.stopping:
            return {"step": "stopping", "share": None}
        return {"step": self.step, "share": min(1.0, self.done / total) if total > 1 else None}


class Job(Generic[T]):
    """Work that can be started again and again. Its last result stands until there is a new one.

    Attributes:
        state: `idle`, `running`, `done`, `stopped` or `failed`.
        finished: How many runs have given a result.
    """

    def __init__(self, work: Callable[[], T]) -> None:
        self.state, self.error, self.finished = "idle", "", 0
        self.last: T | None = None
        self._work, self._meter = work, Meter()
        self._ended = threading.Condition()

    def start(self) -> bool:
        """False if it is running already."""
        with self._ended:
            if self.state == "running":
                return False
            self.state, self.error, self._meter = "running", "", Meter()
            threading.Thread(target=self._run, name="gpucomp-job", daemon=True).start()
            return True

    def stop(self) -> None:
        self._meter.stopping = True

    def wait(self, seconds: float | None = None) -> None:
        with self._ended:
            self._ended.wait_for(lambda: self.state != "running", seconds)

    def result(self) -> T:
        if self.last is None:
            raise NotReady(self.error or "this is still being worked out")
        return self.last

    def _run(self) -> None:
        try:
            with progress.shown(self._meter):
                self.last = self._work()
            self.finished += 1
            self.state = "done"
        except _Stopped:
            self.state = "stopped"
        except Exception as error:  # noqa: BLE001  The page must hear of every failure.
            expected = isinstance(error, GpucompError | OSError | MemoryError)
            log.warning("%s", in_words(error) if expected else traceback.format_exc())
            self.error, self.state = in_words(error), "failed"
        with self._ended:
            self._ended.notify_all()

    def to_json(self) -> dict[str, Any]:
        own = {"state": self.state, "error": self.error, "finished": self.finished}
        return own | self._meter.to_json()
