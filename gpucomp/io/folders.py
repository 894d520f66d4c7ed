"""Walking folders."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from gpucomp.io.files import PathLike

#: How the names of an index's own files start. They are never items.
INDEX_STEM = "gpucomp-index."
_CLUTTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}
_DIGITS = re.compile(r"(\d+)")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts `2.png` before `10.png`."""
    parts = _DIGITS.split(name)
    return [int(part) if odd % 2 else part for odd, part in enumerate(parts)], name


def walk(folder: PathLike) -> Iterator[str]:
    """The files under `folder` in natural order, less hidden files and file managers' clutter.

    Links are followed, but no folder is walked twice, and a link never leads upwards. A dangling
    link is yielded, so that its reader can report it.
    """
    root = _real(folder)
    seen: set[Path] = set()

    def leads_nowhere_new(target: Path, here: Path) -> bool:
        inside = target.is_relative_to(root) and not any(
            map(_is_clutter, target.relative_to(root).parts)
        )
        return inside or here.is_relative_to(target) or root.is_relative_to(target)

    def files(path: PathLike, here: Path) -> Iterator[str]:
        seen.add(here)
        with os.scandir(path) as listing:
            entries = sorted(listing, key=lambda entry: natural_key(entry.name))
        for entry in entries:
            if _is_clutter(entry.name):
                continue
            try:
                is_folder, is_file = entry.is_dir(), entry.is_file()
            except OSError:  # Links that only point at each other.
                continue
            if is_folder:
                target = _real(entry) if entry.is_symlink() else here / entry.name
                if not (target in seen or (entry.is_symlink() and leads_nowhere_new(target, here))):
                    yield from files(entry.path, target)
            elif is_file or not Path(entry).exists():
                yield entry.path

    return files(folder, root)


def _is_clutter(name: str) -> bool:
    return name.startswith((".", INDEX_STEM)) or name.lower() in _CLUTTER


def _real(path: PathLike) -> Path:
    return Path(os.path.realpath(path))
