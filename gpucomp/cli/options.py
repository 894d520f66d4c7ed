"""Options that many commands share, each declared once."""

import ctypes
import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console

Command = Callable[..., Any]

_M_ARENA_MAX, _BUDGET_AN_ARENA = -8, 200_000_000

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a self-contained HTML report.")
]
Grey = Annotated[bool, typer.Option("--grey", "--gray", help="Discard colour.")]
Strict = Annotated[
    bool, typer.Option("--strict", help="Fail on an unreadable file instead of skipping it.")
]
Overwrite = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace files that are not this command's earlier results."),
]
TableOutput = Annotated[
    Path | None,
    typer.Option(
        "-o", "--output", metavar="FILE", help="A .csv, .json or .parquet file. Default: print CSV."
    ),
]
Prefer = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FOLDER",
        help="Of equally good copies, keep the one here. Repeat it, the best first.",
    ),
]
Protect = Annotated[
    list[Path] | None,
    typer.Option(metavar="FOLDER", help="Never move a file from here. May be repeated."),
]
Labels = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="A CSV of path and label, or an IDX file. Default: folder names."
    ),
]
Unlabelled = Annotated[
    list[Path] | None,
    typer.Option(metavar="FOLDER", help="This folder's name is no label. May be repeated."),
]


def bundle(name: str, build: Callable[..., Any]) -> Callable[[Command], Command]:
    """Replace a command's parameter `name` with the options of `build`, whose result it gets."""
    spliced = inspect.signature(build).parameters

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**values: Any) -> Any:
            from gpucomp.execution import progress

            built = build(**{option: values.pop(option) for option in spliced})
            with progress.shown(console.Bars()):
                return command(**values, **{name: built})

        own = [p for p in inspect.signature(command).parameters.values() if p.name != name]
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *spliced.values())]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
        return wrapper

    return decorate


def _resources(
    device: Annotated[
        str, typer.Option(metavar="auto|cpu|cuda", help="auto defers to GPUCOMP_DEVICE.")
    ] = "auto",
    threads: Annotated[
        int | None, typer.Option(metavar="N", help="CPU threads. Default: one a core.")
    ] = None,
    memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Memory for working arrays. Default: 2GB.")
    ] = None,
    client: Annotated[
        str | None,
        typer.Option(
            "--scheduler", metavar="ADDRESS", help="Run the tiles on this Dask scheduler."
        ),
    ] = None,
) -> Any:
    from gpucomp.execution import Resources

    resources = Resources(device, threads, memory, client)
    _limit_arenas(max(1, resources.budget // _BUDGET_AN_ARENA))
    return resources


def _limit_arenas(most: int) -> None:
    """glibc gives each thread an arena, which keeps up to 64 MB of the memory that it has freed."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, most)


#: Gives a command `resources: Resources`, from --device, --threads, --memory and --scheduler.
computes = bundle("resources", _resources)
