"""Finding a survey's rasters."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from gpucomp.errors import InputError, UnreadableError
from gpucomp.geo.rasters import Raster
from gpucomp.io import images, marks
from gpucomp.io.folders import walk
from gpucomp.io.images import decoding
from gpucomp.io.items import report_skipped

#: The kind of result that a picture of labels is.
PREVIEW = "preview of labels"

_SUFFIXES = images.SUFFIXES | {".vrt", ".img"}
_SIDECARS = (".ovr", ".msk", ".aux")  # These are TIFFs too.


class SurveyFile(NamedTuple):
    """An image or a file of labels: its path below its folder with no suffix, or its number."""

    stem: str
    source: Any
    in_folder: bool


@dataclass
class Survey:
    """Rasters, and the files among those found in folders that had to be skipped.

    Attributes:
        stems: For each raster, its path below the folder it was found in, without its suffix.
        single: Whether one raster was given by itself, and not in a folder or a list.
    """

    strict: bool = False
    single: bool = False
    rasters: list[Raster] = field(default_factory=list)
    stems: list[str] = field(default_factory=list)
    found: set[str] = field(default_factory=set)
    skipped: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Any, strict: bool = False) -> Survey:
        """From a path, a folder, an array or a list of those. Only headers are read.

        Label rasters and previews that an earlier run has left among the images are passed over.
        """
        if isinstance(given, Survey):
            return given
        survey = cls(strict, not _is_many(given))
        for stem, source, in_folder in entries(given):
            name = os.fspath(source) if is_path(source) else f"image {stem}"
            if in_folder:
                survey.found.add(name)
            with survey.skipping(name):
                survey.rasters.append(Raster.of(source, name))
                survey.stems.append(stem)
        survey.require(survey.rasters)
        if kept := [at for at, raster in enumerate(survey.rasters) if not _is_result(raster)]:
            survey.rasters = [survey.rasters[at] for at in kept]
            survey.stems = [survey.stems[at] for at in kept]
        return survey

    @contextmanager
    def skipping(self, name: str) -> Iterator[None]:
        """Pass over damage to the image `name`, if it was found in a folder."""
        try:
            yield
        except UnreadableError as error:
            if self.strict or name not in self.found:
                raise
            self.skipped.setdefault(name, str(error))

    def require(self, usable: Sequence[object]) -> None:
        if not usable:
            raise InputError(f"no image could be read: {next(iter(self.skipped.values()))}")

    def report(self) -> None:
        total = len(self.skipped.keys() | {raster.name for raster in self.rasters})
        report_skipped(list(self.skipped.values()), total)

    def files(self) -> list[Path]:
        return [file for raster in self.rasters for file in raster.files]


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def _is_many(given: Any) -> bool:
    if is_path(given):
        return Path(given).is_dir()
    return isinstance(given, list | tuple) or getattr(given, "ndim", 0) == 4


def _is_result(raster: Raster) -> bool:
    return bool(raster.class_names or (raster.files and marks.read(raster.files[0]) == PREVIEW))


def _is_raster(path: str) -> bool:
    suffix = Path(path).suffix.lower()
    return suffix in _SUFFIXES or (suffix not in _SIDECARS and decoding.looks_like_image(path))


def entries(given: Any, also: Callable[[str], bool] = lambda path: False) -> Iterator[SurveyFile]:
    """What is given, with each folder's rasters, and the files that `also` takes, in its place."""
    listed = given if _is_many(given) and not is_path(given) else [given]
    if not len(listed):
        raise InputError("no images were given")
    for number, item in enumerate(listed):
        if not is_path(item):
            yield SurveyFile(str(number), item, False)
        elif Path(item).is_dir():
            files = [f for f in walk(item) if _is_raster(f) or also(f)]
            if not files:
                raise InputError(f"{item}: the folder holds no images")
            for file in files:
                yield SurveyFile(
                    Path(file).relative_to(item).with_suffix("").as_posix(), file, True
                )
        elif Path(item).is_file():
            yield SurveyFile(Path(item).stem, item, False)
        else:
            raise InputError(
                f"{os.fspath(item)}: no such file or folder; only local files are read"
            )
