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
from gpucomp.io.images.stacks import StackFile
from gpucomp.io.items import Collection, Items
from gpucomp.io.labels import UNLABELLED, Folders, folder_names, without_folders
from gpucomp.similarity.index.catalogue import IN_MEMORY, WHOLE_FILE, Entry
from gpucomp.similarity.index.contents import collection_of
from gpucomp.similarity.index.stale import DELETED, was_deleted
from gpucomp.similarity.index.writer import Writer
from gpucomp.similarity.local import features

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
    """In the folders given, the entries of deleted files, and of unavailable ones."""
    given = items if isinstance(items, list | tuple) else [items]
    paths = [os.fspath(item) for item in given if isinstance(item, str | os.PathLike)]
    deleted: list[Entry] = []
    unavailable: list[Entry] = []
    for entry in under(paths, writer):
        if entry.row != IN_MEMORY and stamp(entry.path) == DELETED:
            (deleted if was_deleted(entry) else unavailable).append(entry)
    return deleted, unavailable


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


def count_new(entries: list[Entry], writer: Writer) -> int:
    """About how many of these `update` will read."""
    pairs = ((writer.entries.get(entry.key), entry) for entry in entries)
    return sum(old is None or new.row == IN_MEMORY or old.stamp != new.stamp for old, new in pairs)


def _folder_labels(entries: Sequence[Entry]) -> list[str]:
    """The name of each whole file's folder, and nothing for any other item."""
    names = iter(folder_names([entry.path for entry in entries if entry.row == WHOLE_FILE]))
    return [next(names) if entry.row == WHOLE_FILE else "" for entry in entries]


def _labels(
    entries: list[Entry], given: list[str] | None, olds: list[Entry | None], writer: Writer
) -> list[str]:
    """Each entry's label: the one given, or else the one that it had, or else its folder's name."""
    if given is not None or not _is_labelled_by_folder(writer):
        pairs = zip(given or [UNLABELLED] * len(entries), olds, strict=True)
        return [label or (old.label if old else UNLABELLED) for label, old in pairs]
    held, folder = writer.entries.values(), os.path.dirname
    # A folder in which no item has a label is no class, for the files that come later too.
    no_class = {folder(e.path) for e in held} - {folder(e.path) for e in held if e.label}
    bare = {entry.key for entry in held if not entry.label}
    return [
        UNLABELLED if entry.key in bare or folder(entry.path) in no_class else name
        for entry, name in zip(entries, _folder_labels(entries), strict=True)
    ]


def _is_labelled_by_folder(writer: Writer) -> bool:
    """Folders name the classes, unless a label in the index says that they do not."""
    held = list(writer.entries.values())
    return all(e.label in ("", name) for e, name in zip(held, _folder_labels(held), strict=True))


def _recognised(entries: list[Entry], writer: Writer) -> tuple[dict[int, Entry], set[int]]:
    """By position: the entry of each new file that has moved, and the new links to known files."""
    files = ((at, entry) for at, entry in enumerate(entries) if entry.row == WHOLE_FILE)
    new = {at: entry for at, entry in files if entry.key not in writer.entries}
    sizes, listed = {entry.size for entry in new.values()}, {entry.key for entry in entries}
    there: list[Entry] = []
    gone: list[Entry] = []
    for old in writer.entries.values():
        if old.row == WHOLE_FILE and old.size in sizes:
            (there if old.key in listed or stamp(old.path) != DELETED else gone).append(old)
    return _moved(new, gone), _links(new, there)


def _moved(new: dict[int, Entry], gone: list[Entry]) -> dict[int, Entry]:
    """A file is known by its hash. An entry of version 1 has none, but a move keeps the time."""
    former: dict[tuple[int, str | int], list[Entry]] = defaultdict(list)
    for old in gone:
        former[old.size, old.content or old.modified].append(old)
    moved, sizes = {}, {old.size for old in gone}
    for at, entry in new.items():
        if entry.size in sizes and (
            same := former[entry.size, content_hash(entry.path)] or former[entry.stamp]
        ):
            moved[at] = same.pop(0)
    return moved


def _links(new: dict[int, Entry], known: list[Entry]) -> set[int]:
    if not known:
        return set()
    positions = [*[None] * len(known), *new]
    repeated = folders.repeated([entry.path for entry in (*known, *new.values())])
    pairs = ((positions[min(pair)], positions[max(pair)]) for pair in repeated.items())
    return {later for first, later in pairs if first is None and later is not None}


def update(
    found: Collection,
    entries: list[Entry],
    given: list[str] | None,
    unlabelled: Folders,
    writer: Writer,
) -> Changes:
    """Bring the index up to date with the `found` items, whose `entries` are given their labels."""
    moved, links = _recognised(entries, writer)
    olds = [moved.get(at) or writer.entries.get(entry.key) for at, entry in enumerate(entries)]
    labels = _labels(entries, given, olds, writer)
    labels = without_folders([entry.path for entry in entries], labels, unlabelled)
    # Of two items with one path or name, the later counts.
    positions = sorted({e.key: at for at, e in enumerate(entries) if at not in links}.values())
    fresh, amended, hash_of = [], [], cache(content_hash)

    def has_changed(old: Entry, new: Entry) -> bool:
        return old.stamp != new.stamp and not (old.content and old.content == hash_of(new.path))

    for at in positions:
        old, entry = olds[at], entries[at]._replace(label=labels[at])
        entries[at] = entry
        if old is None or entry.row == IN_MEMORY or has_changed(old, entry):
            fresh.append(at)
        elif (old.key, old.label, old.stamp) != (entry.key, entry.label, entry.stamp):
            amended.append(entry.with_descriptors(*old.descriptors))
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
    whole = found.is_stack or len(fresh) == len(found)
    items = found if whole else found.subset(np.array(fresh), True)
    # The index's first deep images choose its ranges, and they never change after that.
    own, held = items.scaled().scale, writer.meta.scale
    items = items.scaled(replace(own, extents={**own.extents, **held.extents}, dark=held.dark))
    writer.meta = replace(writer.meta, scale=items.scale)
    return items if len(items) == len(fresh) else items.subset(np.array(fresh), True)


def complete(writer: Writer) -> None:
    """Read the files again whose entries lack some local features, if they are still there."""
    stamp_of = cache(stamp)
    files = (entry for entry in writer.entries.values() if entry.row != IN_MEMORY)
    lacking = (e for e in files if e.features_size < 0 or features.is_outdated(e.features_size))
    present = ((entry, stamp_of(entry.path)) for entry in lacking)
    entries = [e._replace(size=now[0], modified=now[1]) for e, now in present if now != DELETED]
    if entries:
        log.info("reading %d earlier items again, to store their local features", len(entries))
        items = collection_of(entries, writer.meta, writer.meta.reading)
        for reason in writer.describe(items, entries):
            log.warning("kept the old signature of %s", reason)
