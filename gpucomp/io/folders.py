"""Walking folders."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from gpucomp.io.files import PathLike, real

#: How the names of an index's own files start. They are never items.
INDEX_STEM = "gpucomp-index."
_CLUTTER = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "icon\r"),
    *("$recycle.bin", "recycler", "system volume information", "lost+found"),
    *("@eadir", "@recycle", "@recently-snapshot", "#recycle", "#snapshot"),  # Network drives.
}
_DIGITS = re.compile(r"(\d+)")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts `2.png` before `10.png`."""
    parts = _DIGITS.split(name)
    return [int(part) if odd % 2 else part for odd, part in enumerate(parts)], name


def walk(
    folder: PathLike,
    is_excluded: Callable[[str], bool] = lambda path: False,
    on_error: Callable[[OSError], None] | None = None,
) -> Iterator[str]:
    """The files under `folder` in natural order, less hidden files and the system's own.

    Links are followed, but no folder is walked twice, and a link never leads upwards. A dangling
    link is yielded, so that its reader can report it. A subfolder that cannot be listed is given
    to `on_error`, if there is one, and passed over.
    """
    root = real(folder)
    seen: set[Path] = set()

    def leads_nowhere_new(target: Path, here: Path) -> bool:
        inside = target.is_relative_to(root) and not any(
            map(_is_clutter, target.relative_to(root).parts)
        )
        return inside or here.is_relative_to(target) or root.is_relative_to(target)

    def listed(path: PathLike, here: Path) -> Iterator[os.DirEntry[str]]:
        seen.add(here)
        try:
            with os.scandir(path) as listing:
                return iter(sorted(listing, key=lambda entry: natural_key(entry.name)))
        except OSError as error:
            if on_error is None or here == root:
                raise
            on_error(error)
            return iter(())

    # Folders may be nested more deeply than Python's calls.
    unfinished = [(listed(folder, root), root)]
    while unfinished:
        entries, here = unfinished[-1]
        if (entry := next(entries, None)) is None:
            unfinished.pop()
        elif not (_is_clutter(entry.name) or is_excluded(entry.path)):
            try:
                is_folder, is_file = entry.is_dir(), entry.is_file()
            except OSError:  # Links that only point at each other.
                continue
            if is_folder:
                target = real(entry) if entry.is_symlink() else here / entry.name
                if not (target in seen or (entry.is_symlink() and leads_nowhere_new(target, here))):
                    unfinished.append((listed(entry.path, target), target))
            elif is_file or not Path(entry).exists():
                yield entry.path


def repeated(paths: Sequence[str]) -> dict[int, int]:
    """The positions of the paths that lead to another one's file, and the position of that one.

    Of all the names of a file, the one kept is the first that is not a symbolic link.
    """
    names: dict[tuple[int, ...], list[int]] = {}
    for position, path in enumerate(paths):
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116  Ten times as fast.
            if status.st_ino:  # Some network drives number no files, and others number them badly.
                key = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
                names.setdefault(key, []).append(position)
    extra = {}
    for positions in (positions for positions in names.values() if len(positions) > 1):
        kept = min(positions, key=lambda position: Path(paths[position]).is_symlink())
        extra.update({position: kept for position in positions if position != kept})
    return extra


def _is_clutter(name: str) -> bool:
    return name.startswith((".", INDEX_STEM)) or name.lower() in _CLUTTER
