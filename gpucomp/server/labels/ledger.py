"""Each item's label as it was given and as the user has decided, and the table that holds them."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpucomp.errors import GpucompError
from gpucomp.io.files import real, replacing
from gpucomp.io.folders import natural_key
from gpucomp.io.identical import content_hash
from gpucomp.io.images.stacks import is_stack
from gpucomp.io.labels import UNLABELLED, find_folders
from gpucomp.io.labels.sheet import LabelSheet
from gpucomp.io.labels.table import FAILED_FORMULA, LabelTable
from gpucomp.io.outputs import Guard
from gpucomp.io.tables.spreadsheets import clean_name
from gpucomp.reports.previews import printable
from gpucomp.server.inventory import Inventory, id_of
from gpucomp.server.labels.following import Follower
from gpucomp.server.refusals import Conflict, Refusal, in_words
from gpucomp.server.workspace import Workspace
from gpucomp.similarity.copies.spare.decisions import Decisions

log = logging.getLogger(__name__)

_LONGEST_LABEL = 200


class ItemLabels(NamedTuple):
    """The labels of an inventory's items: as `given`, and as they are `now`.

    Attributes:
        decided: For the position of each item that the user has labelled, its name at that time.
        numbers: Each item's place in `classes`, or −1 if it has no label.
    """

    inventory: Inventory
    given: list[str]
    now: list[str]
    decided: dict[int, str]
    classes: list[str]
    numbers: np.ndarray

    def with_label(self, label: str) -> np.ndarray:
        """For each item, whether it has the label with this id. `UNLABELLED` has an id too."""
        return np.array([id_of(own) == label for own in (*self.classes, UNLABELLED)])[self.numbers]


class Relabelling(NamedTuple):
    """An item's id, its new label or "" to take a decision back, and the label that a tab shows."""

    item: str
    label: str
    shown: str


class Ledger:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.table = workspace, workspace.review / "labels.csv"
        # For the gallery as it is, and as each job saw it. A new listing reads the labels again.
        self._given = lru_cache(3)(lambda inventory, listing: self._read_given(inventory))
        self._corrected = lru_cache(3)(self._with_decisions)
        self._sheet = lru_cache(1)(self._sheet_for)
        self._follower = Follower()
        workspace.listeners.append(self._bring_up_to_date)

    def labels(self, inventory: Inventory) -> ItemLabels:
        """The same object for as long as nothing changes."""
        return self._corrected(inventory, self.workspace.listings, self.workspace.decisions.read())

    @property
    def saved_in(self) -> str | None:
        return printable(str(self.table)) if self.table.exists() else None

    def _folders(self, inventory: Inventory) -> list[Path]:
        """The unlabelled folders, less those that have been emptied and removed."""
        found = []
        for folder in self.workspace.unlabelled:
            with suppress(GpucompError):
                found += find_folders(folder, inventory.items.names)
        return found

    def _read_given(self, inventory: Inventory) -> list[str]:
        items, file = inventory.items, self.workspace.labels
        if file is None and items.is_stack:
            return [UNLABELLED] * len(items)
        given = items.labels(file, self._folders(inventory))
        if file is None and len(folders := inventory.survey().folders) == 1:  # It is no class.
            name = clean_name(folders[0].name)
            return [UNLABELLED if label == name else label for label in given]
        return given

    def _with_decisions(self, inventory: Inventory, listing: int, own: Decisions) -> ItemLabels:
        given = self._given(inventory, listing)
        now, decided = list(given), self._follower.located(own, inventory, given, self.workspace)
        for position, name in decided.items():
            now[position] = own.labels[name]
        classes = sorted({*given, *now} - {UNLABELLED}, key=natural_key)
        number = {label: at for at, label in enumerate(classes)}
        numbers = np.array([number.get(label, -1) for label in now])
        return ItemLabels(inventory, given, now, decided, classes, numbers)

    def decide(self, changes: Sequence[Relabelling]) -> dict[str, Any]:
        """Make all the changes or none. Gives the first's label, and the changes that undo them."""
        inventory, file = self.workspace.inventory, self.workspace.decisions
        with file.changing() as old:
            known = self._with_decisions(inventory, self.workspace.listings, old)
            spelled = {c: _spelled(c, known.classes) for c in {c.label for c in changes} - {""}}
            labels, contents, undo = dict(old.labels), dict(old.contents), []
            for item, label, shown in changes:
                position = inventory.position(item)
                if (was := printable(known.now[position])) != shown:
                    raise Conflict(
                        f"the label of {inventory.path(position)} was changed to “{was}” "
                        "in another tab, so nothing was saved"
                    )
                labels.pop(known.decided.get(position, ""), None)
                if label:
                    name = inventory.full_name(position)
                    labels[name], contents[name] = spelled[label], self._follower.content(name)
                now = printable(spelled.get(label, known.given[position]))
                undo.append(Relabelling(item, was if position in known.decided else "", now))
            contents = {name: own for name, own in contents.items() if own and name in labels}
            self._save(inventory, replace(old, labels=labels, contents=contents))
        return {
            "label": undo[0].shown,
            "isNewClass": not set(spelled.values()) <= set(known.classes),
            "undo": dict(zip(("ids", "labels", "shown"), zip(*undo, strict=True), strict=True)),
        }

    def _save(self, inventory: Inventory, decisions: Decisions) -> None:
        """Write the table of every item's label, unless somebody has worked on the last one."""
        workspace, earlier = self.workspace, content_hash(str(self.table))
        if self.table.exists() and earlier not in decisions.tables:
            raise Conflict(
                f"{self.table} has been edited, so it is left as it is and nothing was saved; "
                "rename it, and give it as `labels` if its labels are the right ones"
            )
        labels = self._with_decisions(inventory, workspace.listings, decisions)
        moved: dict[str, int | None] = {m.source: None for m in workspace.aside.moves().values()}
        moved |= {
            name: at for at, name in labels.decided.items() if name != inventory.full_name(at)
        }
        sheet = self._sheet(inventory, workspace.listings, tuple(moved.items()))
        pairs = zip(labels.now, workspace.shown(inventory), strict=True)
        output = Guard().claim(self.table, "labels", [".csv"], earlier=lambda _: True)
        with replacing(output) as partial:
            sheet.write(partial, [label if is_here else None for label, is_here in pairs])
            # Both are ours, so that a kill before the new one has its name does no harm.
            tables = content_hash(str(partial)), earlier
            if (given := workspace.labels) == str(real(self.table)):
                given = decisions.given  # The table itself would lack the items that come later.
            folders = tuple(str(real(folder)) for folder in self._folders(inventory))
            decisions = replace(decisions, given=given, tables=tables, unlabelled=folders)
            workspace.decisions.save(decisions)

    def _sheet_for(
        self, inventory: Inventory, listing: int, moved: tuple[tuple[str, int | None], ...]
    ) -> LabelSheet:
        every, file = range(len(inventory)), self.workspace.labels
        paths = list(inventory.short_paths(every))
        if file is None or is_stack(file):
            return LabelSheet.plain(paths)
        table = LabelTable(list(map(inventory.path, every)), file)
        return LabelSheet.like(table, paths, self.table.parent, dict(moved))

    def _bring_up_to_date(self) -> None:
        """The table has a row for each item that is here now, and for no other file."""
        try:
            if self.table.exists():
                with self.workspace.decisions.changing() as decisions:
                    self._save(self.workspace.inventory, decisions)
        except (GpucompError, OSError) as error:
            log.warning("%s", in_words(error))


def _spelled(typed: str, classes: Sequence[str]) -> str:
    """The class that `typed` names, in any case and with any break between words; or a new one.

    >>> [_spelled(typed, ["pitted_surface", "A-"]) for typed in (" Pitted surface", "a")]
    ['pitted_surface', 'a']
    """

    def folded(label: str) -> str:
        return re.sub(r"(?<=[^\W\d_])[\s_-]+(?=[^\W_])", " ", clean_name(label)).casefold()

    for form in (str, folded):
        if own := next((own for own in classes if form(printable(own)) == form(typed)), None):
            return own
    label = clean_name(typed)
    if not 0 < len(label) <= _LONGEST_LABEL or printable(label) != label:
        raise Refusal(f"a label is one line of 1 to {_LONGEST_LABEL} characters")
    if FAILED_FORMULA.fullmatch(label):
        raise Refusal(f"{label} is how a spreadsheet shows an error, so it cannot be a label")
    return label
