"""The folders that belong to an application, whose database would miss a file that was moved."""

from __future__ import annotations

import os
import re
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

#: The names of folders that are there to be emptied. A file in one is a poor keep.
TRASH = frozenset({"bin", "deleted", "recently deleted", "recycle bin", "trash", ".trash"})
#: A bundle is a folder whose name has a suffix, as a file's has. Any application may coin one.
_SUFFIX = re.compile(r".+\.([a-z][a-z0-9-]*[a-z][a-z0-9]*)")
#: The suffixes that people give to folders of their own.
_PEOPLES = frozenset("backup bak com copy net new old org orig tmp".split())
#: The folders that hold the search may have any name, such as a user's. Only these count there.
_LIBRARY = re.compile(
    r".+\.(\w*library|app|bundle|cocatalog|fcpbundle|framework|key|lrdata|numbers|pages|rtfd)"
    r"|(aperture|iphoto|photo booth) library.*",
    re.IGNORECASE,
)
#: The catalogues of digiKam, iPhoto, Immich, Calibre and Lightroom, and a bundle's description.
_CATALOGUE = re.compile(
    r"digikam4\.db|albumdata\.xml|\.immich|metadata\.db|.+\.lrcat|info\.plist|pkginfo",
    re.IGNORECASE,
)


def is_library(folder: Path, given: Container[Path]) -> bool:
    """Whether a folder is a photo manager's library, or another application's bundle.

    Args:
        given: The folders that the user named, and all that hold them.

    >>> [is_library(Path(name), ()) for name in ("A.photoslibrary", "a.key", "2024.05", "a.old")]
    [True, True, False, False]
    """
    if _LIBRARY.fullmatch(folder.name) or os.path.lexists(folder / "database/Photos.sqlite"):
        return True
    suffix = _SUFFIX.fullmatch(folder.name)
    if suffix and suffix[1] not in _PEOPLES and folder not in given:
        return True
    with suppress(OSError):
        return any(map(_CATALOGUE.fullmatch, os.listdir(folder)))  # noqa: PTH208  Names will do.
    return False
