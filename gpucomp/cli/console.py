"""What the user sees: results on standard output; notes and progress on standard error."""

import json
import logging
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import typer

_QUIET_SECONDS = 0.5  # Work that ends sooner draws no bar.
_LOG_SECONDS = 15.0  # Between progress lines when standard error is not a terminal.


def say(message: str) -> None:
    print(f"gpucomp: {message}", file=sys.stderr, flush=True)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns: the first to the left, and the rest to the right."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        padded = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        print("  ".join([first.ljust(widths[0]), *padded]).rstrip())


def with_flags(message: str) -> str:
    """A message of the library, with the arguments that it names as the command line's flags.

    >>> with_flags('give `resize="9x9"`, `raw=True`, `exact=False` or `query_labels`, not `this`')
    'give --resize 9x9, --bytes, --shortlist or --query-labels, not `this`'
    """
    return re.sub(r"`(\w+)(?:=([^`]*))?`", _flag, message)


def _flag(argument: re.Match[str]) -> str:
    from gpucomp.cli import app

    name, value = argument.groups()
    option = next((o for o in _options(typer.main.get_command(app)) if o.name == name), None)
    if option is None:
        return argument[0]
    if value == "False" and option.secondary_opts:
        return str(option.secondary_opts[0])
    flag = next((spelling for spelling in option.opts if spelling[1] == "-"), option.opts[0])
    return flag if option.is_flag or not value else flag + " " + value.strip("\"'")


def _options(command: Any) -> Iterator[Any]:
    yield from (option for option in command.params if option.param_type_name == "option")
    for below in getattr(command, "commands", {}).values():
        yield from _options(below)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(with_flags(record.getMessage()))


@contextmanager
def attached() -> Iterator[None]:
    """Print the library's notes, and hide the warnings of others that only a programmer can use."""
    logger, handler = logging.getLogger("gpucomp"), _Notes()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


class Bars:
    """A progress display. Work nested inside other work shows no bar of its own."""

    def __init__(self) -> None:
        self.busy = False

    @contextmanager
    def __call__(self, label: str, total: float) -> Iterator[Callable[[float], None]]:
        if self.busy:
            yield lambda amount: None
            return
        self.busy = True
        try:
            with (_bar if sys.stderr.isatty() else _lines)(label, total) as advance:
                yield advance
        finally:
            self.busy = False


@contextmanager
def _bar(label: str, total: float) -> Iterator[Callable[[float], None]]:
    start, done = time.monotonic(), 0.0
    bar: Any = None
    with ExitStack() as stack:

        def advance(amount: float) -> None:
            nonlocal bar, done
            done += amount
            if bar is None and time.monotonic() - start > _QUIET_SECONDS:
                from rich.console import Console
                from rich.markup import escape
                from rich.progress import Progress

                bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                stack.enter_context(bar).add_task(escape(label), total=total, completed=done)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

        yield advance


@contextmanager
def _lines(label: str, total: float) -> Iterator[Callable[[float], None]]:
    from gpucomp.execution.progress import Pace, duration

    pace, last, done = Pace(total), time.monotonic(), 0.0

    def advance(amount: float) -> None:
        nonlocal done, last
        done += amount
        if (left := pace.advance(amount)) and time.monotonic() - last > _LOG_SECONDS:
            last = time.monotonic()
            say(f"{label}: {done / total:.0%}, {duration(left)} left")

    yield advance
