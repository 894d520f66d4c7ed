"""A saved table of groups as a plan, which the user may have edited in a spreadsheet."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gpucomp.errors import InputError
from gpucomp.io.files import PathLike
from gpucomp.io.items import Items, Reading
from gpucomp.io.tables import spreadsheets
from gpucomp.io.tables.spreadsheets import clean_name
from gpucomp.similarity.copies.finding import CopySearch
from gpucomp.similarity.copies.moving import aside, journal
from gpucomp.similarity.copies.moving.aside import Moves
from gpucomp.similarity.copies.results import KEEP, RELATIONS, SPARE, check_move, move_pairs
from gpucomp.similarity.copies.spare.wishes import Folders, Wishes

_COLUMNS = "group", "item", "relation"
_MOVE, _STAY = (*SPARE, "move"), ("", "stay", *RELATIONS)


class _Step(NamedTuple):
    """A row of the plan, and `where` it stands."""

    where: str
    group: str
    item: str
    relation: str


def apply_plan(
    plan: PathLike,
    items: Items,
    folder: PathLike,
    against: Items | None = None,
    *,
    protect: Folders = (),
    review: PathLike | None = None,
    exclude: tuple[str, ...] = (),
) -> Moves:
    """Move the copies that a table calls `identical`, `same` or `move`, if each is still spare.

    Args:
        plan: A table that `duplicates` saved, edited or not.
        items, against: As they were given to `duplicates`. Only files among `items` are moved.
    """
    job = CopySearch.of(items, against, Reading(exclude=exclude), Wishes.of(protect=protect))
    return carry_out(job.with_reviews(items, review), plan, folder)


def carry_out(job: CopySearch, plan: PathLike, folder: PathLike) -> Moves:
    check_move(folder, job.items, job.reference)
    steps, entry = list(_steps(plan)), journal.entry_of()

    def key(path: str) -> str:
        return clean_name(entry(os.path.join(Path.cwd(), path)))  # noqa: PTH118

    files = defaultdict(set)
    for path in (path for archive in job.archives() for path in archive.files() if path):
        files[key(path)].add(path)
    moved = {key(move.source) for move in aside.moved(folder)}
    if steps and not any(key(step.item) in files for step in steps):
        raise InputError(
            f"{plan}: none of its files is among the items; run this in the folder in which the "
            "table was made"
        )

    def file_of(step: _Step) -> str | None:
        if len(found := files.get(key(step.item), set())) > 1:
            raise InputError(f"{step.where}: {step.item} could be any of {len(found)} files")
        return next(iter(found), None)

    keeps, pairs, missing = defaultdict(list), [], []
    for step in steps:
        if step.relation == KEEP:
            keeps[step.group].append(step)
    for step in (step for step in steps if step.relation in _MOVE):
        if not keeps[step.group]:
            raise InputError(f"{step.where}: group {step.group} has no `{KEEP}` row")
        copy, keep = file_of(step), file_of(kept := keeps[step.group][0])
        if copy and keep:
            pairs.append((copy, keep))
        elif copy or key(step.item) not in moved:
            missing.append((step.item, f"{kept.item if copy else 'it'} is not among the items"))
    going = {copy for copy, _ in pairs}  # With a reference, an item may have two rows.
    rows = ((file_of(step), step.relation) for step in steps if step.relation not in _MOVE)
    kept_files = [
        file for file, relation in rows if file and (relation == KEEP or file not in going)
    ]
    moves = move_pairs(pairs, folder, job.items, job.reference, job.wishes, kept_files)
    moves.skipped.extend(missing)
    return moves


def _steps(plan: PathLike) -> Iterator[_Step]:
    for where, group, item, relation in _rows(plan):
        if (relation := relation.casefold()) not in (*_MOVE, *_STAY):
            raise InputError(f"{where}: {relation!r} is no relation; write keep, move or stays")
        if not (group and item) and relation in (KEEP, *_MOVE):
            raise InputError(f"{where}: the row needs a group and an item")
        yield _Step(where, group.removesuffix(".0").removesuffix(",0"), item, relation)


def _rows(plan: PathLike) -> Iterator[_Step]:
    refusal = f"{plan}: not a table of groups, which has the columns group, item and relation"
    if (suffix := Path(plan).suffix.lower()) in (".json", ".parquet"):
        from pyarrow import parquet

        try:
            is_json = suffix == ".json"
            records = (
                json.loads(Path(plan).read_bytes())
                if is_json
                else parquet.read_table(plan).to_pylist()
            )
            for number, record in enumerate(records, 1):
                cells = (clean_name(record[name] or "") for name in _COLUMNS)
                yield _Step(f"{plan}, row {number}", *cells)
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise InputError(refusal) from error
        return
    heads, rows = spreadsheets.headed(plan, _COLUMNS, refusal)
    columns = list(map(heads.index, _COLUMNS))
    yield from (_Step(f"{plan}, line {row.line}", *map(row.cell, columns)) for row in rows)
