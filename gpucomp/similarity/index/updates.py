"""Working out what an `add` must read, by comparing the items with the catalogue."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpucomp.execution import Runtime
from gpucomp.io.files import PathLike, stamp
from gpucomp.io.items import Collection, Items
from gpucomp.io.labels import labels_for
from gpucomp.io.stacks import StackFile
from gpucomp.similarity.index.catalogue import IN_MEMORY, WHOLE_FILE, Entry
from gpucomp.similarity.index.writer import Writer

log = logging.getLogger(__name__)


class Changes(NamedTuple):
    """What an `add` did, as counts of items."""

    added: int
    updated: int
    unchanged: int
    skipped: int
    pruned: int


def absolute(path: PathLike) -> str:
    return os.path.abspath(path)  # noqa: PTH100  A link keeps its own name and label.


def under(folders: list[str], writer: Writer) -> list[Entry]:
    starts = tuple(absolute(folder).rstrip(os.sep) + os.sep for folder in folders)
    return [entry for entry in writer.entries.values() if entry.path.startswith(starts)]


def missing(items: Items, writer: Writer) -> list[Entry]:
    given = items if isinstance(items, list | tuple) else [items]
    folders = [os.fspath(item) for item in given if isinstance(item, str | os.PathLike)]
    return [entry for entry in under(folders, writer) if stamp(entry.path)[0] < 0]


def entries_for(
    found: Collection, names: Sequence[str] | None, labels: list[str] | None, writer: Writer
) -> list[Entry]:
    """An entry for each item, as yet with no signature. Files are stamped before they are read."""
    stack = found.sources if isinstance(found.sources, StackFile) else None
    stack_place = stack and (absolute(stack.path), stamp(stack.path))
    files = [] if found.is_stack else [s for s in found.sources if isinstance(s, str)]
    folder_of = dict(zip(files, labels_for(files), strict=True))
    entries, serial = [], writer.meta.serial
    for position, name in enumerate(found.names):
        source = None if found.is_stack else found.sources[position]
        if stack_place:
            entry = Entry(stack_place[0], position, name, "", *stack_place[1])
        elif isinstance(source, str):
            entry = Entry(absolute(source), WHOLE_FILE, name, folder_of[source], *stamp(source))
        else:
            name, serial = f"[{serial}]" if names is None else str(names[position]), serial + 1
            entry = Entry(name, IN_MEMORY, name, "", 0, 0)
        label = labels[position] if labels else writer.entries.get(entry[:2], entry).label
        entries.append(entry._replace(label=label))
    writer.meta = replace(writer.meta, serial=serial)
    return entries


def update(found: Collection, entries: list[Entry], writer: Writer, runtime: Runtime) -> Changes:
    fresh, relabelled = [], []
    last = {entry[:2]: position for position, entry in enumerate(entries)}
    for position in sorted(last.values()):
        entry = entries[position]
        old = writer.entries.get(entry[:2])
        if old is None or entry.row == IN_MEMORY or old[4:6] != entry[4:6]:
            fresh.append(position)
        elif old.label != entry.label:
            relabelled.append(old._replace(label=entry.label))
    # A stack that has become shorter no longer has its last rows.
    path = entries[0].path
    surplus = [e for e in writer.entries.values() if e.path == path and e.row >= len(found)]
    writer.change(relabelled, surplus)
    before, skipped = len(writer.entries), []
    if fresh:
        additions = found if len(fresh) == len(found) else found.subset(np.array(fresh), True)
        own = additions.scaled().scale
        scale = replace(own, extents={**own.extents, **writer.meta.scale.extents})
        writer.meta, additions = replace(writer.meta, scale=scale), additions.scaled(scale)
        skipped = writer.sign(additions, [entries[position] for position in fresh], runtime)
        found.report(skipped)
    added = len(writer.entries) - before
    # A file that has changed and become unreadable is no longer what its signature describes.
    kept = ((writer.entries.get(entries[at][:2]), entries[at]) for at in fresh)
    writer.change([], [old for old, new in kept if old and new.size >= 0 and old[4:6] != new[4:6]])
    updated = len(fresh) - len(skipped) - added
    return Changes(added, updated, len(last) - len(fresh), len(skipped), 0)
