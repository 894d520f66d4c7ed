"""The gallery that is served: opened once, and again when it has changed."""

from __future__ import annotations

import glob
import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import Runtime
from gpucomp.io.files import PathLike, real, stamp
from gpucomp.io.identical import content_hash
from gpucomp.io.items import Items
from gpucomp.io.labels import find_folders
from gpucomp.server.aside import Aside
from gpucomp.server.inventory import Inventory
from gpucomp.server.jobs import Job
from gpucomp.server.refusals import NotReady
from gpucomp.similarity import methods
from gpucomp.similarity.comparison import Comparison, find, find_queries, opened, runtime_for
from gpucomp.similarity.copies.moving.aside import check_holds_only_moves
from gpucomp.similarity.copies.spare.decisions import DecisionFile, Decisions
from gpucomp.similarity.copies.spare.wishes import Wishes
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.gallery.rereading import Rereader, revised
from gpucomp.similarity.index.catalogue import is_index
from gpucomp.similarity.index.contents import IndexedItems, OpenIndex
from gpucomp.similarity.options import Options
from gpucomp.similarity.retrieval.searching import matched

#: An index is opened again once it has been left alone for this long. A writer commits each second.
SETTLE_SECONDS = 1.5


class Revision(NamedTuple):
    """The gallery as it was read at one time. It answers while the next one is being read."""

    inventory: Inventory
    gallery: Callable[[], Gallery]
    runtime: Runtime
    options: Options
    unreadable: int

    def within(self) -> Comparison:
        gallery = self.gallery()
        return Comparison(gallery, gallery, self.runtime, self.options)

    def only(self, wanted: np.ndarray) -> Gallery:
        """Those that could be read of the items that the mask `wanted` picks. Nothing is copied."""
        gallery, rows = self.gallery(), np.full(len(wanted), -1)
        if wanted[gallery.positions].all():
            return gallery
        rows[gallery.positions] = np.arange(len(gallery))
        rows[~wanted] = -1
        return revised(gallery, gallery.collection, rows, np.empty(0, int), self.runtime)

    def asking(self, query: Items) -> Comparison:
        gallery = self.gallery()
        asked = Gallery.read(find_queries(gallery.collection, query), gallery.method, self.runtime)
        return Comparison(gallery, asked, self.runtime, self.options)


class Workspace:
    """A gallery, with the folders that hold what is decided about it. They are made when needed.

    Args:
        labels: A file of labels. By default it is the one that was last corrected, if any.
        review: The folder of the decisions and the corrected labels.
        move_to: The folder into which copies are moved.
        wishes: The folders to prefer and to protect.
        unlabelled: The folders whose names are no labels. By default they are the last ones given.

    Attributes:
        listings: How often the items have been listed.
        is_changing: Whether another process is writing to the index.
        listeners: They are called when items have been read, moved aside or put back.
    """

    def __init__(
        self,
        gallery: PathLike,
        options: Options = Options(),
        labels: PathLike | None = None,
        review: PathLike | None = None,
        move_to: PathLike | None = None,
        wishes: Wishes = Wishes(),
        unlabelled: Sequence[PathLike] = (),
    ) -> None:
        for path in (gallery, labels):
            if path is not None and not os.path.exists(path):  # noqa: PTH110  It forgives odd names.
                raise InputError(f"{path}: no such file or folder")
        self.path = Path(os.path.abspath(gallery))  # noqa: PTH100  It keeps links.
        self.review = real(review or f"{real(gallery)}.review")
        self.decisions = DecisionFile(self.review)
        earlier = self.decisions.read()  # A file that is damaged is refused at once.
        self.labels = _labels_to_correct(labels, earlier)
        self.unlabelled: Sequence[PathLike] = unlabelled or [
            f for f in earlier.unlabelled if Path(f).is_dir()
        ]
        self.aside = Aside(move_to or self.review / "moved")
        self.aside.moves()
        self.wishes = wishes
        self.source: Items = OpenIndex(self.path) if is_index(self.path) else os.fspath(self.path)
        self.options = self._without_our_folders(options)
        if move_to is not None:
            check_holds_only_moves(self.aside.folder)

        self.opening: Job[Revision] = Job(self._open)
        self.listeners: list[Callable[[], None]] = []
        self.listings, self.is_changing = 0, False
        self._inventory: Inventory | None = None
        self._reader, self._stack = Rereader(), ExitStack()
        self._runtime: Runtime | None = None
        self._shown = lru_cache(2)(Inventory.all_but)  # As the gallery is, and as it was audited.
        self._states = lru_cache(1)(lambda inventory, listing: inventory.states())
        self._is_due = False
        self._seen, self._seen_at = self._index_files(), -math.inf

    @property
    def is_index(self) -> bool:
        return isinstance(self.source, OpenIndex)

    def _without_our_folders(self, options: Options) -> Options:
        home = real(self.path)
        if home == self.review or home.is_relative_to(self.aside.folder):
            raise InputError(f"`review` and `move_to` must be other folders than {self.path}")
        inside = [
            glob.escape(str(self.path / folder.relative_to(home)))
            for folder in (self.review, self.aside.folder)
            if folder.is_relative_to(home)
        ]
        reading = replace(options.reading, exclude=(*options.reading.exclude, *inside))
        return replace(options, reading=reading)

    @property
    def inventory(self) -> Inventory:
        """The latest list of the items, which is known long before they have been read."""
        if self._inventory is None:
            raise NotReady(self.opening.error or "the gallery is still being listed")
        return self._inventory

    def shown(self, inventory: Inventory) -> np.ndarray:
        """For each item, whether it has not been moved aside."""
        return self._shown(inventory, self.aside.ids())

    def shown_at_once(self, inventory: Inventory) -> np.ndarray:
        """As `shown`, but a large gallery's first screen does not wait to learn what was moved."""
        return self.shown(inventory) if inventory.is_at_hand else np.ones(len(inventory), bool)

    def snapshot(self, inventory: Inventory) -> np.ndarray:
        """The `Inventory.states` that a job is about to see."""
        self._states.cache_clear()
        return self._states(inventory, self.listings)

    def has_changed_since(self, snapshot: np.ndarray) -> bool:
        """Whether the last listing found a file that is new, or that has been edited."""
        inventory = self.inventory
        states = self._states(inventory, self.listings)[self.shown(inventory)]
        return not np.isin(states[states != 0], snapshot).all()

    def up_to_date(self) -> Revision:
        """The gallery as its files are now, once it has been read."""
        self.opening.start()
        self.opening.wait()
        return self.opening.result()

    def refresh(self) -> None:
        """List the items again, and read those that are new."""
        self._is_due = not self.opening.start()

    def poll(self) -> None:
        """Notice that the index has been written to."""
        if (now := self._index_files()) != self._seen:
            self._seen, self._seen_at, self.is_changing = now, time.monotonic(), True
        elif self.is_changing and time.monotonic() - self._seen_at > SETTLE_SECONDS:
            self.is_changing, self._is_due = False, True
        if self._is_due:
            self.refresh()

    def _index_files(self) -> dict[Path, tuple[int, int]]:
        with suppress(OSError):
            if self.is_index:
                return {file: stamp(file) for file in self.path.iterdir()}
        return {}

    def _listed(self) -> Inventory:
        items, old = find(self.source, self.options.reading), self._inventory
        if old is None:
            find_folders(self.unlabelled, items.names)  # It refuses a mistyped one.
            return Inventory(items)
        if isinstance(items, IndexedItems):
            items.contents.stale.check()
            if items.contents is getattr(old.items, "contents", None):
                return old
        new = Inventory(items)
        new.survey()  # Tabs hold ids, which the old one looks up meanwhile.
        return new

    def _open(self) -> Revision:
        self.aside.look_again()
        inventory = self._inventory = self._listed()
        items = inventory.items
        self.listings += 1
        method = methods.named(self.options.method)
        if self._runtime is None:
            self._runtime = self._stack.enter_context(runtime_for(method, self.options, math.inf))
        runtime, method = self._runtime, method.fitted(items, self._runtime)
        gallery: Callable[[], Gallery]
        if isinstance(items, IndexedItems) and items.serves(method):
            gallery, unreadable = partial(opened, items, method, runtime, check=False), 0
        else:
            read = self._reader.read(items, method, runtime)
            gallery, unreadable = lambda: read, len(items) - len(read)
        edition = Revision(inventory, gallery, runtime, self.options, unreadable)
        # One search loads the kernels and builds the structures, so that the user's is quick.
        noise = np.random.default_rng(0).integers(256, size=(160, 160, 3), dtype=np.uint8)
        matched(edition.asking([noise if items.are_images else noise.tobytes()]), 1)
        self.tell_listeners()
        return edition

    def tell_listeners(self) -> None:
        for listener in self.listeners:
            listener()

    def close(self) -> None:
        self._stack.close()


def _labels_to_correct(asked: PathLike | None, earlier: Decisions) -> str | None:
    """The page's own table holds the corrections, so it stands for the labels that it corrects."""
    is_ours = asked is not None and content_hash(os.fspath(asked)) in earlier.tables
    if asked is None or (is_ours and (earlier.given is None or Path(earlier.given).exists())):
        return earlier.given
    return str(real(asked))
