"""Progress reports. The library is silent unless its caller installs a display."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias

log = logging.getLogger(__name__)

Advance: TypeAlias = Callable[[float], None]
#: Opens one bar, given its label and its total, and yields the function that advances it.
Display: TypeAlias = Callable[[str, float], AbstractContextManager[Advance]]

_SETTLE_SECONDS = 3.0
_LONG_SECONDS = 20.0


_display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def shown(display: Display) -> Iterator[None]:
    """Send the progress of the work done inside this block to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def duration(seconds: float) -> str:
    """A time as a person would say it.

    >>> duration(42), duration(600), duration(9000)
    ('42 s', '10 min', '2.5 h')
    """
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Pace:
    """Estimates the time left. The first wait and the longest other one may be for a compiler."""

    def __init__(self, total: float) -> None:
        self._left = total
        self._last: float | None = None
        # Each is a pair of seconds and units of work.
        self._counted = self._longest = 0.0, 0.0

    def advance(self, amount: float) -> float | None:
        """Count some work as done. Gives the seconds left, once enough has been timed."""
        now, self._left = time.monotonic(), self._left - amount
        if self._last is not None:
            shorter, self._longest = sorted([(now - self._last, amount), self._longest])
            self._counted = self._counted[0] + shorter[0], self._counted[1] + shorter[1]
        self._last, (seconds, units) = now, self._counted
        return self._left * seconds / units if units and seconds > _SETTLE_SECONDS else None


@contextmanager
def task(label: str, total: float) -> Iterator[Advance]:
    """Report `total` units of work. A long job says how long it will take once its rate shows."""
    display, pace, estimated = _display.get(), Pace(total), False
    with display(label, total) if display else nullcontext(lambda amount: None) as draw:

        def advance(amount: float) -> None:
            nonlocal estimated
            draw(amount)
            if not estimated and (seconds := pace.advance(amount)) is not None:
                estimated = True
                if seconds > _LONG_SECONDS:
                    log.info("%s will take about %s", label, duration(seconds))

        yield advance
