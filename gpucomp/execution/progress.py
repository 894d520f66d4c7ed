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


def silent(label: str, total: float) -> AbstractContextManager[Advance]:
    return nullcontext(lambda amount: None)


_display: ContextVar[Display] = ContextVar("display", default=silent)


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


@contextmanager
def task(label: str, total: float) -> Iterator[Advance]:
    """Report `total` units of work. A long job says how long it will take once its rate shows."""
    since: float | None = None  # The clock starts after the first unit, which pays for compiling.
    timed, left, estimated = 0.0, total, False
    with _display.get()(label, total) as draw:

        def advance(amount: float) -> None:
            nonlocal since, timed, left, estimated
            draw(amount)
            left -= amount
            if since is None:
                since = time.monotonic()
                return
            timed += amount
            elapsed = time.monotonic() - since
            if not estimated and elapsed > _SETTLE_SECONDS and timed:
                estimated = True
                if (remaining := left * elapsed / timed) > _LONG_SECONDS:
                    log.info("%s will take about %s", label, duration(remaining))

        yield advance
