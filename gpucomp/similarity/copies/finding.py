"""`gpucomp.duplicates`."""

from __future__ import annotations

import os
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from gpucomp.errors import InputError
from gpucomp.execution import Checkpoint, Resources, Runtime
from gpucomp.io.files import PathLike, real
from gpucomp.io.items import Items, Reading
from gpucomp.io.outputs import Guard
from gpucomp.similarity import workload
from gpucomp.similarity.copies.archive import Archive, Recent
from gpucomp.similarity.copies.moving.journal import entry_of
from gpucomp.similarity.copies.results import Duplicates
from gpucomp.similarity.copies.spare.wishes import Folders, Wishes
from gpucomp.similarity.copies.verdicts import Verdicts

_RECENT_SHARE = 0.3  # Of the memory budget.


def duplicates(
    items: Items,
    against: Items | None = None,
    *,
    output: PathLike | None = None,
    overwrite: bool = False,
    exclude: tuple[str, ...] = (),
    strict: bool = False,
    prefer: Folders = (),
    protect: Folders = (),
    review: PathLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: int | str | None = None,
    client: Any = None,
) -> Duplicates:
    """Group the copies among `items`, each group with one to keep.

    Args:
        items: Pictures and any other files, a stack, or an index.
        against: A reference, whose items are the ones to keep. Their groups come first.
        output: A file to `save` the table to. Finished tiles are kept beside it, so that the same
            call goes on from there after an interruption.
        prefer: Among equally good copies, keep the one in the first of these folders.
        protect: Folders that nothing is moved from.
        review: The page's folder of decisions, if it is not `GALLERY.review`.

    >>> from gpucomp.io.samples import photograph
    >>> cat = photograph("chelsea")
    >>> for member in duplicates([cat[:, ::-1][:180], cat, photograph("coffee"), cat]):
    ...     print(member.item, member.relation, member.edit or "-")
    [1] keep -
    [3] identical -
    [0] edited cropped to 60%, mirrored
    """
    how, wishes = Reading(strict=strict, exclude=exclude), Wishes.of(prefer, protect)
    job = CopySearch.of(items, against, how, wishes).with_reviews(items, review)
    return job.run(Resources(device, threads, memory, client), job.guard(overwrite).table(output))


@dataclass(frozen=True)
class CopySearch:
    """The items of a search for copies, found but not yet read.

    Attributes:
        within: Whether copies among the items are sought even though there is a reference.
    """

    items: Archive
    reference: Archive | None
    wishes: Wishes = field(default_factory=Wishes)
    within: bool = True

    @classmethod
    def of(
        cls,
        items: Items,
        against: Items | None,
        how: Reading = Reading(),
        wishes: Wishes = Wishes(),
    ) -> CopySearch:
        """A file of the reference that lies among the items is not a copy of itself."""
        found = Archive.of(items, how)
        if against is None:
            return cls(found, None, wishes)
        reference, entry = Archive.of(against, how), entry_of()
        taken = {entry(path) for path in reference.files() if path}
        found = found.only([not (path and entry(path) in taken) for path in found.files()])
        if not len(found):
            raise InputError("every item is a file of the reference itself; leave out `against`")
        return cls(found, reference, wishes)

    def with_reviews(self, given: Items, review: PathLike | None) -> CopySearch:
        """Obey the page of what was `given`, and of any folder that holds some of the items."""
        folders = set(map(os.path.dirname, filter(None, self.items.files())))
        galleries = {each for folder in map(real, folders) for each in (folder, *folder.parents)}
        named = given if isinstance(given, list | tuple) else [getattr(given, "path", given)]
        galleries.update(real(each) for each in named if isinstance(each, str | os.PathLike))
        return replace(self, wishes=self.wishes.with_reviews(sorted(map(str, galleries)), review))

    def archives(self) -> list[Archive]:
        return [self.items] if self.reference is None else [self.items, self.reference]

    def guard(self, overwrite: bool) -> Guard:
        return Guard(chain.from_iterable(map(Archive.protected, self.archives())), overwrite)

    def _work(self) -> float:
        sides = [archive.indexed or archive.items for archive in self.archives()]
        describing = sum(workload.describing(side, local=True) for side in sides)
        return describing + workload.searching(sides[0], None, local=True)

    def run(self, resources: Resources, output: PathLike | None = None) -> Duplicates:
        identity = (archive.items.fingerprint() for archive in self.archives())
        resumable = (
            nullcontext()
            if output is None
            else Checkpoint.beside(
                output, "copies", self.wishes.fingerprint(), *identity, tuning=resources.tuning
            )
        )
        with (
            resumable as checkpoint,
            Runtime.open(resources, workload.needs(), self._work()) as runtime,
        ):
            room = _RECENT_SHARE * runtime.host_memory / len(self.archives())
            archives = [replace(archive, recent=Recent(room)) for archive in self.archives()]
            grouped = Verdicts(archives, self.wishes, self.within, runtime, checkpoint)
            groups = list(grouped.groups())
            for archive in archives:
                archive.recent.clear()
            members = [[member for member, _ in group] for group in groups]
            places = [[place for _, place in group] for group in groups]
            result = Duplicates(
                members, places, self.items, self.reference, grouped.searched, self.wishes
            )
            if output is not None:
                result.save(output)
        return result
