"""Finding a survey's rasters."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from gpucomp.errors import InputError, UnreadableError
from gpucomp.geo import stacks
from gpucomp.geo.rasters import Raster
from gpucomp.geo.warping import Warp
from gpucomp.io import images, marks
from gpucomp.io.folders import walk
from gpucomp.io.images import decoding
from gpucomp.io.items import report_skipped

log = logging.getLogger(__name__)

#: The kind of result that a picture of labels is.
PREVIEW = "preview of labels"

_SUFFIXES = images.SUFFIXES | {".vrt", ".img"}
_SIDECARS = (".ovr", ".msk", ".aux")  # These are TIFFs too.
_RAW = ("", ".dat", ".bsq", ".bil", ".bip")  # ENVI's pixels, beside their header.


class SurveyFile(NamedTuple):
    """An image or a file of labels: its path below its folder with no suffix, or its number."""

    stem: str
    source: Any
    in_folder: bool


class Extras(NamedTuple):
    """What goes with each scene. Each is a raster, or a folder of sheets or of band files.

    Attributes:
        layers: One of those or a list of them, whose bands follow the scene's own.
        cloud_mask: Hides the pixels where it is not 0.
    """

    layers: Any = None
    cloud_mask: Any = None


NO_EXTRAS = Extras()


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

    def scenes(self, extras: Extras = NO_EXTRAS, band_files: bool = True) -> Survey:
        """With the `extras`, and with each scene's `band_files` as one raster."""
        listed = extras.layers if isinstance(extras.layers, list | tuple) else [extras.layers]
        layers = [Survey.of(one, True).scenes() for one in listed if one is not None]
        masks = [] if extras.cloud_mask is None else [Survey.of(extras.cloud_mask, True)]
        for mask in masks[0].rasters if masks else ():
            stacks.check_mask(mask)
        survey = self.without([file for extra in layers + masks for file in extra.files()])
        survey = survey._with_band_files_joined() if band_files else survey
        if not layers and not masks:
            return survey
        rasters = []
        for raster, stem in zip(survey.rasters, survey.stems, strict=True):
            own = [layer._covering(raster, stem, True) for layer in layers]
            hiding = [one for mask in masks for one in mask._covering(raster, stem, survey.single)]
            rasters.append(stacks.with_layers(raster, own, hiding))
        if masks and not any(raster.masks for raster in rasters):
            raise InputError(f"{masks[0].rasters[0].name}: it lies outside {rasters[0].name}")
        return replace(survey, rasters=[*rasters])

    def without(self, files: Sequence[Path]) -> Survey:
        """Less those of `files` that only happen to lie in its folder."""
        others = {file.resolve() for file in files}
        kept = [
            at
            for at, raster in enumerate(self.rasters)
            if not (others and raster.name in self.found and raster.files[0].resolve() in others)
        ] or range(len(self.rasters))
        rasters, stems = [self.rasters[at] for at in kept], [self.stems[at] for at in kept]
        return replace(self, rasters=rasters, stems=stems)

    def _with_band_files_joined(self) -> Survey:
        stems, folders = dict(zip(self.rasters, self.stems, strict=True)), set()
        for files in stacks.band_groups(self.rasters):
            scene, own = stacks.of_band_files(files), [stems.pop(file) for file in files]
            # Their shared start, up to the last whole word, or else their folder.
            stem = re.sub(r"[^\W_]*$", "", os.path.commonprefix(own)).rstrip("/_-. ")  # noqa: RUF071
            stem = stem or stacks.folder_of(scene).name
            stems[scene] = f"{stem}-{len(stems)}" if stem in stems.values() else stem
            folders.add(stacks.folder_of(scene))
            if files[0].name in self.found:
                self.found.add(scene.name)
            log.info("%s is one scene, of the bands %s", scene.name, ", ".join(scene.names))
        for raster in [one for one in stems if one.name in self.found and folders]:
            is_file = not isinstance(raster, stacks.Stack)
            if is_file and stacks.folder_of(raster) in folders and stacks.is_by_product(raster):
                log.info("%s: left out, as it is no band; see `cloud_mask`", raster.name)
                del stems[raster]
        return replace(self, rasters=list(stems), stems=list(stems.values()))

    def _covering(self, scene: Raster, stem: str, needed: bool) -> list[Raster]:
        """Its rasters that go with a scene: by their place or, off a map, by their name."""
        if scene.place.transform and all(one.place.transform for one in self.rasters):
            found = [one for one in self.rasters if Warp(one, scene).footprint.area]
        else:
            pairs = zip(self.rasters, self.stems, strict=True)
            found = [one for one, own in pairs if own == stem or len(self.rasters) == 1]
            if found and found[0].shape != scene.shape:
                raise InputError(
                    f"{found[0].name} and {scene.name} differ in size, and are not both on a map"
                )
        if needed and not found:
            raise InputError(f"{self.rasters[0].name}: it does not cover {scene.name}")
        return found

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
    if suffix in _RAW and any(Path(path).with_suffix(end).is_file() for end in (".hdr", ".HDR")):
        return True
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
