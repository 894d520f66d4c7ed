"""duplicates and restore."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.options import AsJson, Overwrite, Report, Strict, TableOutput, computes

app = typer.Typer()


@app.command()
@computes
def duplicates(
    items: Annotated[
        list[str],
        typer.Argument(metavar="ITEMS...", help="Files and folders, a stack or an index."),
    ],
    resources: Any,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="REFERENCE", help="Find only copies of these items, which are kept."),
    ] = None,
    output: TableOutput = None,
    report: Report = None,
    move_to: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Move the identical and the same copies there."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Leave out these files or folders. May be repeated."),
    ] = None,
    strict: Strict = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Group the copies of each picture or file, with one to keep.

    A copy is identical (the same bytes), the same (resized or saved again), or edited.
    With -o, an interrupted run goes on when repeated.

    Example: gpucomp duplicates photos -o groups.csv --report groups.html
    """
    from gpucomp.io.reading import Reading
    from gpucomp.similarity.copies.finding import Job
    from gpucomp.similarity.copies.results import check_move

    job = Job.of(items, against or None, Reading(strict=strict, exclude=tuple(exclude or ())))
    guard = job.guard(overwrite)
    table, page = guard.table(output), guard.report(report)
    if move_to is not None:
        check_move(move_to, job.items, job.reference)  # Before all the work.
    found = job.run(resources, table)
    if output is None or as_json:
        found.table().print(sys.stdout, as_json)
    console.say(found.summary())
    if page is not None:
        from gpucomp.reports.duplicates import write_duplicates

        write_duplicates(found, page)
    if move_to is not None:
        moves = found.move_to(move_to)
        undo = f"; `gpucomp restore {move_to}` puts them back" if moves.done else ""
        _tell(moves, f"moved {_files(len(moves.done))} to {move_to}{undo}")


@app.command()
def restore(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="As given to --move-to.")],
) -> None:
    """Put back the copies that were moved to a folder. No file is replaced.

    Example: gpucomp restore spare
    """
    from gpucomp.similarity import copies

    moves = copies.restore(folder)
    _tell(moves, f"put back {_files(len(moves.done))}")
    if moves.skipped:
        raise typer.Exit(1)


def _files(count: int) -> str:
    return f"{count:,} file{'s' * (count != 1)}"


def _tell(moves: Any, outcome: str) -> None:
    for path, reason in moves.skipped:
        console.say(f"left {path} where it is: {reason}")
    console.say(outcome)
