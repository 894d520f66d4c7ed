"""Sidecars: the small files that describe a photograph, and belong with it."""

import os
from collections import defaultdict
from collections.abc import Iterable

from gpucomp.io import images, kinds

_SUFFIXES = images.suffixes("aae dop jgw json modd moff pgw pp3 prj tfw thm txt wld xml xmp")


def owners(names: Iterable[str]) -> dict[str, list[str]]:
    """For each sidecar among these paths, the photographs and videos that it belongs to.

    >>> owners(["a.jpg", "a.cr2", "a.xmp", "a.jpg.json", "b.txt"])
    {'a.xmp': ['a.jpg', 'a.cr2'], 'a.jpg.json': ['a.jpg']}
    """
    known_as, candidates = defaultdict(list), []
    for name in names:
        stem, suffix = os.path.splitext(name)  # noqa: PTH122  Ten times as fast.
        if suffix.lower() in _SUFFIXES:
            candidates.append((name, stem))
        elif kinds.by_name(name) in (kinds.IMAGE, kinds.RAW, "video"):
            known_as[stem].append(name)
            known_as[name].append(name)
    found = {}
    for name, stem in candidates:
        # As in `a.tif.aux.xml`, and Google's `a.jpg.supplemental-metadata.json`.
        whole = os.path.splitext(stem)[0]  # noqa: PTH122
        if files := known_as.get(stem) or [
            file for file in known_as.get(whole, ()) if file == whole
        ]:
            found[name] = files
    return found
