"""Working out what an `add` must read, by comparing the items with the catalogue."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from gpucomp.io import folders
from gpucomp.io.files import PathLike, stamp
from gpucomp.io.identical import content_hash
from gpucomp.io.items import Collection, Items
from gpucomp.io.labels import labels_for
from gpucomp.io.stacks import StackFile
from gpucomp.similarity.index.catalogue import IN_MEMORY, WHOLE_FILE, Entry
from gpucomp.similarity.index.contents import collection_of
from gpucomp.similarity.index.stale import DELETED, is_deleted
from gpucomp.similarity.index.writer import Writer

log = logging.getLogger(__name__)


class Changes(NamedTuple):
    """What an `add` did, as counts of items. A file that has moved counts as updated."""

    added: int
    updated: int
    unchanged: int
    skipped: int
    pruned: int


def absolute(path: PathLike) -> str:
    return os.path.abspath(path)  # noqa: PTH100  A link keeps its own name and label.


def under(paths: list[str], writer: Writer) -> list[Entry]:
    starts = tuple(absolute(folder).rstrip(os.sep) + os.sep for folder in paths)
    return [entry for entry in writer.entries.values() if entry.path.startswith(starts)]


def missing(items: Items, writer: Writer) -> tuple[list[Entry], list[Entry]]:
    """In the folders given, the entries of deleted files, and of those whose folder is gone too."""
    given = items if isinstance(items, list | tuple) else [items]
    paths = [os.fspath(item) for item in given if isinstance(item, str | os.PathLike)]
    deleted: list[Entry] = []
    away: list[Entry] = []
    for entry in under(paths, writer):
        if stamp(entry.path) == DELETED:
            (deleted if is_deleted(entry.path) else away).append(entry)
    return deleted, away


def entries_for(found: Collection, names: Sequence[str] | None, writer: Writer) -> list[Entry]:
    """An entry for each item, as yet with no label. Files are stamped before they are read."""
    stack = found.sources if isinstance(found.sources, StackFile) else None
    stack_place = stack and (absolute(stack.path), stamp(stack.path))
    entries, serial = [], writer.meta.serial
    for position, name in enumerate(found.names):
        source = None if found.is_stack else found.sources[position]
        if stack_place:
            entries.append(Entry(stack_place[0], position, name, "", *stack_place[1]))
        elif isinstance(source, str):
            entries.append(Entry(absolute(source), WHOLE_FILE, name, "", *stamp(source)))
        else:
            name, serial = f"[{serial}]" if names is None else str(names[position]), serial + 1
            entries.append(Entry(name, IN_MEMORY, name, "", 0, 0))
    writer.meta = replace(writer.meta, serial=serial)
    return entries


def _folder_labels(entries: Sequence[Entry]) -> list[str]:
    """The name of each whole file's folder, and nothing for any other item."""
    names = iter(labels_for([entry.path for entry in entries if entry.row == WHOLE_FILE]))
    return [next(names) if entry.row == WHOLE_FILE else "" for entry in entries]


def _is_labelled_by_folder(writer: Writer) -> bool:
    """Folders name the classes, unless a label in the index says that they do not."""
    held = list(writer.entries.values())
    return all(e.label in ("", name) for e, name in zip(held, _folder_labels(held), strict=True))


def _former_entries(entries: list[Entry], writer: Writer) -> tuple[dict[int, Entry], set[int]]:
    """By position: the entry of each new file that has moved, and the new links to known files."""
    new = [
        at for at, e in enumerate(entries) if e.row == WHOLE_FILE and e.key not in writer.entries
    ]
    sizes, present = {entries[at].size for at in new}, {entry.key for entry in entries}
    gone: dict[tuple[int, str | int], list[Entry]] = defaultdict(list)
    there: list[str] = []
    for old in writer.entries.values():
        if old.row != WHOLE_FILE or old.size not in sizes:
            continue
        if old.key in present or stamp(old.path) != DELETED:
            there.append(old.path)
        else:  # An entry of version 1 has no hash, but a move keeps a file's time.
            gone[old.size, old.content or old.modified].append(old)
    moved, vanished_sizes = {}, {size for size, _ in gone}
    for at in (at for at in new if entries[at].size in vanished_sizes):
        entry = entries[at]
        if former := gone[entry.size, content_hash(entry.path)] or gone[entry.stamp]:
            moved[at] = former.pop(0)
    repeated = folders.repeated([*there, *(entries[at].path for at in new)]) if there else {}
    ends = ((max(pair), min(pair)) for pair in repeated.items())
    return moved, {new[last - len(there)] for last, first in ends if first < len(there) <= last}


def update(
    found: Collection, entries: list[Entry], labels: list[str] | None, writer: Writer
) -> Changes:
    by_folder = labels is None and _is_labelled_by_folder(writer)
    defaults = labels or (_folder_labels(entries) if by_folder else [""] * len(entries))
    moved, links = _former_entries(entries, writer)
    positions = sorted({e.key: at for at, e in enumerate(entries) if at not in links}.values())
    fresh, amended, hash_of = [], [], cache(content_hash)

    def has_changed(old: Entry, new: Entry) -> bool:
        return old.stamp != new.stamp and not (old.content and old.content == hash_of(new.path))

    for position in positions:
        entry = entries[position]
        old = moved.get(position) or writer.entries.get(entry.key)
        label = defaults[position] or (old.label if old else "")
        entries[position] = entry = entry._replace(label=label)
        if old is None or entry.row == IN_MEMORY or has_changed(old, entry):
            fresh.append(position)
        elif (old.key, old.label, old.stamp) != (entry.key, entry.label, entry.stamp):
            amended.append(Entry(*entry[:6], *old[6:]))
    # A stack that has become shorter no longer has its last rows.
    path = entries[0].path
    surplus = [e for e in writer.entries.values() if e.path == path and e.row >= len(found)]
    writer.change(amended, [*surplus, *moved.values()])

    before, skipped = len(writer.entries), []
    if fresh:
        skipped = writer.describe(_additions(found, fresh, writer), [entries[at] for at in fresh])
        found.report(skipped)
    added = len(writer.entries) - before
    # A file that has changed and become unreadable is no longer what its signature describes.
    kept = ((writer.entries.get(entries[at].key), entries[at]) for at in fresh)
    writer.change([], [old for old, new in kept if old and new.stamp not in (DELETED, old.stamp)])
    updated = len(fresh) - len(skipped) - added + len(moved)
    return Changes(added, updated, len(positions) - len(fresh) - len(moved), len(skipped), 0)


def _additions(found: Collection, fresh: list[int], writer: Writer) -> Collection:
    """The items to read. A stack's scale is settled on all its rows, however many are new."""
    if len(fresh) == len(found):
        return _on_one_scale(found, writer)
    if found.is_stack:
        return _on_one_scale(found, writer).subset(np.array(fresh), True)
    return _on_one_scale(found.subset(np.array(fresh), True), writer)


def _on_one_scale(additions: Collection, writer: Writer) -> Collection:
    """The index's first deep images choose its ranges, and they never change after that."""
    own, held = additions.scaled().scale, writer.meta.scale
    scaled = additions.scaled(replace(own, extents={**own.extents, **held.extents}, dark=held.dark))
    writer.meta = replace(writer.meta, scale=scaled.scale)
    return scaled


def complete(writer: Writer) -> None:
    """Read the files again whose entries have no local features yet, if they are still there."""
    stamp_of = cache(stamp)
    lacking = (e for e in writer.entries.values() if e.features_size < 0 and e.row != IN_MEMORY)
    entries = [Entry(*e[:4], *now) for e in lacking if (now := stamp_of(e.path)) != DELETED]
    if entries:
        log.info("reading %d earlier items again, to store their local features", len(entries))
        for reason in writer.describe(
            collection_of(entries, writer.meta, writer.meta.reading), entries
        ):
            log.warning("kept the old signature of %s", reason)
