"""Moving the spare copies aside, each with its companions, after asking the rule once more."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePath
from typing import NamedTuple

from gpucomp.backends.threads import ordered_map, usable_cores
from gpucomp.errors import InputError
from gpucomp.execution import progress
from gpucomp.io.files import PathLike, make_folders, real
from gpucomp.similarity.copies import sameness
from gpucomp.similarity.copies.moving import aside, journal
from gpucomp.similarity.copies.moving.aside import Moves
from gpucomp.similarity.copies.moving.journal import Move, Root
from gpucomp.similarity.copies.moving.transfer import are_equal, mirror_folder, relocate
from gpucomp.similarity.copies.spare.rule import Held, Judge
from gpucomp.similarity.copies.spare.wishes import Wishes
from gpucomp.similarity.copies.traits import traits_of

_CHECKERS = 4  # Each may hold two whole photographs.


def move(
    pairs: Sequence[tuple[str, str]],
    folder: PathLike,
    roots: Sequence[str],
    reference: Sequence[str] = (),
    reviewed: Container[str] = (),
    wishes: Wishes = Wishes(),
) -> Moves:
    """Of each `(copy, keep)`, move the copy into `folder`, if it is still spare.

    Args:
        roots: The folders that were searched. A file keeps its path below their common parent,
            and stays if a link in them leads to it.
        reference: Files that must stay, and folders whose links must still lead somewhere.
        reviewed: Copies that a person has looked at and chosen to move, whatever they hold.
    """
    target, result = aside.check_folder(folder, roots, reference), Moves([], [])
    if not (pairs or (target / journal.JOURNAL).exists()):
        return result
    make_folders(target.parent)
    mirror_folder(target, Path(roots[0]))
    with aside.opened(target), progress.task("moving", len(pairs)) as advance:
        judge = Judge(wishes, roots)
        mover = _Mover(target, roots, reference, [keep for _, keep in pairs], judge)
        pairs = sorted(pairs, key=lambda pair: mover.follows(pair[0]))
        threads = min(_CHECKERS, usable_cores())
        checks = ordered_map(lambda pair: _check(judge, *pair, pair[0] in reviewed), pairs, threads)
        for (copy, keep), check in zip(pairs, checks, strict=True):
            try:
                if mover.entry(copy) in mover.gone:
                    pass  # It went with its picture.
                elif reason := check.doubt or mover.doubt_about(copy, keep):
                    result.skipped.append((copy, reason))
                elif check.states != _states(check.states):
                    result.skipped.append((copy, "it or the one to keep has just changed"))
                else:
                    result.done.extend(mover.move(copy, keep))
            except OSError as error:
                result.skipped.append((copy, aside.cause(error)))
            advance(1)
    return result


class _Check(NamedTuple):
    """Why a copy must stay, if it must; and the states of the files before they were read."""

    doubt: str
    states: dict[str, tuple[int, ...]]


def _states(paths: Iterable[str]) -> dict[str, tuple[int, ...]]:
    statuses = {path: Path(path).stat() for path in paths}
    return {path: (s.st_ino, s.st_size, s.st_mtime_ns) for path, s in statuses.items()}


def _check(judge: Judge, copy: str, keep: str, is_reviewed: bool) -> _Check:
    try:
        parts = judge.units.companions(copy)
        states = _states([copy, keep, *parts, *(judge.units.companions(keep) if parts else ())])
        if is_reviewed or are_equal(copy, keep):
            reason = judge.why_stays(Held(copy, 0), Held(keep, 0), None)
        else:
            ours, theirs = traits_of(copy), traits_of(keep)
            pixels = sameness.compare_files((copy, keep), (ours, theirs))
            reason = judge.why_stays(Held(copy, ours.pixels), Held(keep, theirs.pixels), pixels)
    except OSError as error:
        return _Check(aside.cause(error), {})
    except InputError as error:
        return _Check(str(error), {})
    return _Check(reason and f"it {reason}", states)


def path_below(folder: PurePath, roots: Sequence[PurePath]) -> PurePath:
    r"""A folder's path below the common parent of the roots, or below its drive's letter.

    >>> from pathlib import PureWindowsPath as Windows
    >>> path_below(Windows(r"D:\old\2019"), [Windows(r"C:\photos"), Windows(r"D:\old")])
    PureWindowsPath('D/old/2019')
    """
    common = (
        each for each in (roots[0], *roots[0].parents) if all(r.is_relative_to(each) for r in roots)
    )
    if base := next(common, None):
        return folder.relative_to(base)
    return type(folder)(folder.drive.replace(":", "").strip("\\?."), *folder.parts[1:])


class _Mover:
    def __init__(
        self,
        folder: Path,
        roots: Sequence[str],
        reference: Sequence[str],
        keeps: list[str],
        judge: Judge,
    ) -> None:
        self.folder, self.entry, self.units = folder, journal.entry_of(), judge.units
        self.roots = [Path(os.path.abspath(root)) for root in roots]  # noqa: PTH100  It keeps links.
        self.real_roots = list(map(real, roots))
        self.begun = {move.target: move.source for move in journal.read(folder)}
        self.gone: set[str] = set()
        self.staying = {_identity(path) for path in (*reference, *keeps)}
        folders = (path for path in (*roots, *reference) if Path(path).is_dir())
        links = {*reference, *keeps, *_links_under(folders)}
        self.linked = {hop for link in links for hop in self._hops(link)}

    def _hops(self, path: str) -> Iterator[str]:
        """The entries through which a link leads, up to its file."""
        for _ in range(40):
            if not Path(path).is_symlink():
                return
            yield (path := self.entry(str(Path(path).parent / Path(path).readlink())))

    def follows(self, path: str) -> bool:
        with suppress(OSError):  # Its check will give the cause.
            return bool(self.units.leaders(path))
        return False

    def _companions(self, copy: str) -> list[str]:
        return self.units.going_with(copy, lambda other: not os.path.lexists(other))

    def _obstacle(self, path: str) -> str:
        if _identity(path) in self.staying:
            return "it is one to keep"
        return "a link leads to it" if self.entry(path) in self.linked else ""

    def doubt_about(self, copy: str, keep: str) -> str:
        """What the rule cannot know: the other moves of this run, links, and earlier moves."""
        if leaders := self.units.leaders(copy):
            return f"it belongs with {Path(leaders[0]).name}"
        for part in self._companions(copy):
            if reason := self._obstacle(part):
                return f"{Path(part).name} belongs with it, and {reason}"
        for folder in real(keep).parents:  # Such a folder is there to be deleted.
            if folder == self.folder or (folder / journal.JOURNAL).exists():
                return f"the one to keep lies in {folder}, among moved copies"
        return self._obstacle(copy)

    def move(self, copy: str, keep: str) -> list[tuple[str, str]]:
        """A copy and its companions go together or not at all."""
        # A link to a folder keeps its own name there. Only `entry` follows a `..` after a link.
        below = path_below(Path(os.path.abspath(copy)).parent, self.roots)  # noqa: PTH100
        files = [self.entry(file) for file in (*self._companions(copy), copy)]
        below, parent = self._free_place(below, files), Path(files[-1]).parent
        home = next((root for root in self.real_roots if parent.is_relative_to(root)), parent)
        root = Root(str(home), home.stat().st_ino, str(self.folder))
        moves = [
            Move(file, (below / Path(file).name).as_posix(), files[-1], self.entry(keep), root)
            for file in files
        ]
        journal.add(self.folder, moves)
        done: list[tuple[str, str]] = []
        try:
            for source, target, *_ in moves:
                relocate(Path(source), self.folder / target, self.begun.get(target) == source)
                done.append((source, str(self.folder / target)))
            Path(keep).stat()  # Another run may have moved it meanwhile.
        except OSError:
            for source, target in done:
                relocate(Path(target), Path(source), False)
            raise
        self.gone.update(files)
        return done

    def _free_place(self, below: PurePath, files: list[str]) -> PurePath:
        """If an earlier move has one of these names, they all go to `2/`, or to `3/` and so on."""

        def is_free(place: PurePath, file: str) -> bool:
            name = place / Path(file).name
            if any((self.folder / parent).is_file() for parent in name.parents):
                return False
            is_resumed = self.begun.get(name.as_posix()) == file
            target = self.folder / name
            return not os.path.lexists(target) or (is_resumed and are_equal(file, target))

        places = (below if turn == 1 else PurePath(str(turn), below) for turn in count(1))
        return next(place for place in places if all(is_free(place, file) for file in files))


def _identity(path: str) -> tuple[object, ...]:
    """Equal for two paths to one entry of a folder, as in other case or through another mount."""
    with suppress(OSError):
        folder = Path(path).parent.stat()
        return folder.st_dev, folder.st_ino, Path(path).lstat().st_ino or Path(path).name.lower()
    return ()


def _links_under(folders: Iterable[str]) -> Iterator[str]:
    """The symbolic links in these folders, hidden or not, and in those that they lead to."""
    waiting, seen = list(map(os.path.realpath, folders)), set()
    while waiting:
        if (folder := waiting.pop()) in seen:
            continue
        seen.add(folder)
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink():
                    yield entry.path
                with suppress(OSError):
                    if entry.is_dir() and not Path(folder).is_relative_to(below := real(entry)):
                        waiting.append(str(below))
