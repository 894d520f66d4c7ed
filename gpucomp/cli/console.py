"""What the user sees: results on standard output; notes and progress on standard error."""

import json
import logging
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from typing import Any, TextIO, cast

import typer

_QUIET_SECONDS = 0.5  # Work that ends sooner draws no bar.
_LOG_SECONDS = 15.0  # Between progress lines when standard error is not a terminal.
# Control codes but for tabs and line ends, and the marks that reverse the order of text.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escaped(text: str) -> str:
    r"""Text in which a file's name cannot give orders to a terminal.

    >>> print(escaped("a\x1b[2Jb\u202e.jpg"))
    a\x1b[2Jb\u202e.jpg
    """
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


class _Escaping:
    """A terminal's stream, which shows all that is written to it `escaped`."""

    def __init__(self, terminal: TextIO) -> None:
        self.terminal = terminal

    def write(self, text: str) -> int:
        self.terminal.write(escaped(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.terminal, name)


def say(message: str) -> None:
    print(f"gpucomp: {escaped(message)}", file=sys.stderr, flush=True)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns: the first to the left, and the rest to the right."""
    cells = [[escaped(str(cell)) for cell in row] for row in (header, *rows)]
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


@cache
def root_command() -> Any:
    """The tree of commands. Typer takes 50 ms to build it."""
    from gpucomp.cli import app

    return typer.main.get_command(app)


def _flag(argument: re.Match[str]) -> str:
    name, value = argument.groups()
    option = next((o for o in _options(root_command()) if o.name == name), None)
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


class _Faults(logging.Handler):
    """Takes the place of Python's handler of last resort, but shows only the server's errors."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith("uvicorn") and record.levelno >= logging.ERROR:
            say(self.format(record))


@contextmanager
def attached() -> Iterator[None]:
    """Print the library's notes, and escape what goes to a terminal.

    Other libraries' warnings, which only a programmer can use, show only under `PYTHONWARNINGS`.
    """
    logger, root = logging.getLogger("gpucomp"), logging.getLogger()
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.INFO)
        logger.addHandler(notes := _Notes())
        stack.callback(logger.removeHandler, notes)
        if not sys.warnoptions:
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            root.addHandler(faults := _Faults())
            stack.callback(root.removeHandler, faults)
        for stream, redirect in ((sys.stdout, redirect_stdout), (sys.stderr, redirect_stderr)):
            if stream.isatty():
                stack.enter_context(redirect(cast(TextIO, _Escaping(stream))))
        yield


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

                terminal = Console(file=getattr(sys.stderr, "terminal", sys.stderr))
                bar = Progress(console=terminal, transient=True, redirect_stdout=False)
                stack.enter_context(bar)
                bar.add_task(escape(escaped(label)), total=total, completed=done)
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
