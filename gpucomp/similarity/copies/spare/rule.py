"""The one rule by which a file is spare: deleting it loses nothing.

1. Its picture can be made from the keep's.
2. It holds nothing else.
3. The keep's unit has an equal of each of its companions.
4. It is the user's to move.

The search, the page and every move ask a `Judge`. Each of its answers is the reason why a copy
stays, as in "has the only caption", or is empty.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from gpucomp.io.contents import contents_of, record
from gpucomp.io.contents.record import FileContents
from gpucomp.io.files import real
from gpucomp.io.identical import content_hash
from gpucomp.similarity.copies.sameness import Sameness
from gpucomp.similarity.copies.spare.libraries import TRASH, is_library
from gpucomp.similarity.copies.spare.units import Units
from gpucomp.similarity.copies.spare.wishes import Wishes

_REMEMBERED_FILES = 4096
_IN_MEMORY = FileContents(lossless=True)


class Held(NamedTuple):
    """A picture: its file, unless it is in memory, and its number of pixels."""

    path: str | None
    pixels: int


class _Custody(NamedTuple):
    """Whose a folder is. `preference` is its place among the preferred, or their number."""

    library: str
    trash: str
    is_protected: bool
    preference: int


class Judge:
    """It remembers what it has read, so each search and each run of moves has a new one.

    Args:
        roots: The folders that the user named.
        hashes: The `content_hash` of the files for which that is known already.
    """

    def __init__(
        self, wishes: Wishes, roots: Sequence[str], hashes: Mapping[str, str] | None = None
    ) -> None:
        self.wishes, self.units = wishes, Units()
        # One of several roots may be a bundle that a wildcard gave, so it is not taken on trust.
        trusted = roots if len(roots) == 1 else [os.path.dirname(root) for root in roots]  # noqa: PTH120
        self._given = {folder for root in trusted for folder in _ancestors(root)}
        self._rejected = {copy for copy, _ in wishes.not_duplicates}
        self._hash = cache(lambda path: (hashes or {}).get(path) or content_hash(path))
        self._is_library = cache(lambda folder: is_library(folder, self._given))
        self._custody = cache(self._custody_of)
        self.contents = lru_cache(_REMEMBERED_FILES)(_contents)

    def why_stays(self, copy: Held, keep: Held, pixels: Sameness | None) -> str:
        """The whole rule.

        Args:
            pixels: How the copy compares with the keep, or None if their bytes are identical.
        """
        reason = self.why_pinned(copy.path, keep.path)
        if pixels is not None:
            reason = (
                reason or self.lost_contents(copy, keep) or self.lost_picture(copy, keep, pixels)
            )
        return reason or self.lost_companion(copy.path, keep.path)

    def lost_picture(self, copy: Held, keep: Held, pixels: Sameness) -> str:
        if not pixels.same:
            return "is not the same picture as the keep"
        ours, theirs = self.contents(copy.path), self.contents(keep.path)
        if ours.is_cameras_own and ours.format != theirs.format:
            return "is in a camera's own format"
        if pixels.source < 0:
            is_raw = theirs.format == "RAW"
            return (
                "shows more than the RAW's preview" if is_raw else "may be the source of the keep"
            )
        if pixels.source > 0 or pixels.equal:
            return ""
        is_better = (theirs.lossless or theirs.is_cameras_own) and keep.pixels >= copy.pixels
        if is_better and not (ours.lossless or ours.from_camera):
            return ""
        return "cannot be shown to come from the keep"

    def lost_contents(self, copy: Held, keep: Held) -> str:
        ours, theirs = self.contents(copy.path), self.contents(keep.path)
        if ours.extras:
            return f"has {min(ours.extras, key=record.UNKNOWN_DATA.__eq__)}"
        if lacking := {field.subject for field in ours.metadata - theirs.metadata}:
            subject = min(lacking, key=record.SUBJECTS.index)
            if subject != record.OTHER and all(f.subject != subject for f in theirs.metadata):
                return f"has the only {subject}"
            return f"has its own {subject}"
        return ""

    def lost_companion(self, copy: str | None, keep: str | None) -> str:
        """A file that follows another, such as a Live Photo's video, is judged with that one."""
        if copy is None or self.units.leaders(copy):
            return ""
        theirs = self.units.companions(keep) if keep else []
        for part in self.units.companions(copy):
            noun, name = self.units.noun(part), Path(part).name
            if keep and real(part) == real(keep):
                return f"belongs with {name}"
            if not any(self._are_equal(part, other) for other in theirs):
                is_only = noun not in map(self.units.noun, theirs)
                return f"has {'the only' if is_only else 'its own'} {noun}, {name}"
            if reason := self.why_pinned(part, keep):
                return f"belongs with {name}, which {reason}"
        return ""

    def _are_equal(self, ours: str, theirs: str) -> bool:
        if self.units.role(ours) != self.units.role(theirs):
            return False
        return bool(self._hash(ours)) and self._hash(ours) == self._hash(theirs)

    def why_pinned(self, copy: str | None, keep: str | None) -> str:
        """Why the copy is not ours to move, whatever it holds."""
        if copy is None:
            return ""
        if self.is_rejected(copy, keep):
            return "was marked as not a duplicate"
        if self.is_keeper(copy):
            return "was chosen as a keeper"
        if (custody := self.custody(copy)).library:
            return f"lies in {custody.library}, an application's folder"
        if keep and not custody.trash and (trash := self.custody(keep).trash):
            return f"would leave only a copy in {trash}"
        if subfolder := self.units.sidecar_folder(copy):
            return f"has a sidecar in {subfolder}"
        if custody.is_protected:
            return "lies in a protected folder"
        return "is a link, and takes no room" if Path(copy).is_symlink() else ""

    def is_keeper(self, path: str | None) -> bool:
        return bool(path and self.wishes.keepers) and str(real(path or "")) in self.wishes.keepers

    def is_rejected(self, copy: str, keep: str | None) -> bool:
        if not self._rejected:
            return False
        ours, theirs = str(real(copy)), str(real(keep or ""))
        return ours in self._rejected or (theirs, ours) in self.wishes.not_duplicates

    def custody(self, path: str) -> _Custody:
        return self._custody(os.path.dirname(path))  # noqa: PTH120  Ten times as fast.

    def _custody_of(self, folder: str) -> _Custody:
        above = _ancestors(folder)
        identities = set(map(_identity, above))
        preferred = [_identity(each) in identities for each in self.wishes.prefer]
        return _Custody(
            next((each.name for each in above if self._is_library(each)), ""),
            next((each.name for each in above if each.name.lower() in TRASH), ""),
            any(_identity(each) in identities for each in self.wishes.protect),
            [*preferred, True].index(True),
        )


def _contents(path: str | None) -> FileContents:
    return _IN_MEMORY if path is None else contents_of(path)


def _ancestors(folder: str) -> list[Path]:
    """A folder and those that hold it, the outermost first: as it is named, and through links."""
    ways = Path(os.path.abspath(folder)), real(folder)  # noqa: PTH100  It keeps links.
    return list(dict.fromkeys(each for way in ways for each in (*way.parents[::-1], way)))


def _identity(folder: Path) -> object:
    """Equal for two paths to one folder, as in other case or through another mount."""
    try:
        status = folder.stat()
    except OSError:
        return folder
    return (status.st_dev, status.st_ino) if status.st_ino else real(folder)
