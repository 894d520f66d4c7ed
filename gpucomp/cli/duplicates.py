"""duplicates and restore."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.options import (
    AsJson,
    Overwrite,
    Prefer,
    Protect,
    Report,
    Strict,
    TableOutput,
    computes,
)
from gpucomp.errors import InputError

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
        typer.Option(metavar="REFERENCE", help="Also find copies of these items, which are kept."),
    ] = None,
    output: TableOutput = None,
    report: Report = None,
    move_to: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Move the spare copies to this new folder."),
    ] = None,
    plan: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="Do not search, but move as this saved table says."),
    ] = None,
    prefer: Prefer = None,
    protect: Protect = None,
    review: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="Obey the page's decisions here, as in GALLERY.review."
        ),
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

    A copy is spare if deleting it loses nothing: it is identical, or the same picture resized or
    saved again. One that looks the same but holds something of its own stays, as edited ones do.
    With -o, an interrupted run goes on when repeated.

    Example: gpucomp duplicates photos -o groups.csv --report groups.html
    """
    from gpucomp.io.files import real
    from gpucomp.io.reading import Reading
    from gpucomp.similarity.copies import plans
    from gpucomp.similarity.copies.finding import CopySearch
    from gpucomp.similarity.copies.results import check_move
    from gpucomp.similarity.copies.spare.wishes import Wishes

    if plan is not None and (move_to is None or output or report or prefer):
        raise InputError("`plan` needs `move_to`, and takes no `output`, `report` or `prefer`")
    reading = Reading(strict=strict, exclude=tuple(exclude or ()))
    job = CopySearch.of(items, against or None, reading, Wishes.of(prefer or (), protect or ()))
    job = job.with_reviews(items, review)
    if plan is not None and move_to is not None:
        moves = plans.carry_out(job, plan, move_to)
        if as_json:
            console.print_json(moves.to_json())
        _tell_moved(moves, move_to)
        return
    guard = job.guard(overwrite)
    table, page = guard.table(output), guard.report(report)
    if move_to is not None:  # Before all the work.
        check_move(move_to, job.items, job.reference)
        if any(file and real(file).is_relative_to(real(move_to)) for file in (output, report)):
            raise InputError(f"{move_to} is for the copies alone; write the results elsewhere")
    found = job.run(resources, table)
    if (move_to is None) if as_json else (output is None):
        found.table().print(sys.stdout, as_json)
    console.say(found.summary())
    if page is not None:
        from gpucomp.reports.duplicates import write_duplicates

        write_duplicates(found, page)
    if move_to is not None:
        moves = found.move_to(move_to)
        if as_json:
            found.table_after(moves).print(sys.stdout, as_json)
        _tell_moved(moves, move_to)


@app.command()
def restore(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="As given to --move-to.")],
    archive: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Where the archive is now, if it alone has moved."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Put back the copies that were moved to a folder. No file is replaced.

    Example: gpucomp restore spare
    """
    from gpucomp.similarity import copies

    moves = copies.restore(folder, archive=archive)
    if as_json:
        console.print_json(moves.to_json())
    _tell(moves, f"put back {_files(len(moves.done))}")


def _files(count: int) -> str:
    return f"{count:,} file{'s' * (count != 1)}"


def _tell_moved(moves: Any, folder: Path) -> None:
    undo = f"; `gpucomp restore {folder}` puts them back" if moves.done else ""
    _tell(moves, f"moved {_files(len(moves.done))} to {folder}{undo}")


def _tell(moves: Any, outcome: str) -> None:
    for path, reason in moves.skipped:
        console.say(f"left {path} where it is: {reason}")
    console.say(outcome)
    if moves.skipped:
        raise typer.Exit(1)
