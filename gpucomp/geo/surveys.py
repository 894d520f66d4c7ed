"""Finding a survey's rasters, and pairing each with what is known of its classes."""

from __future__ import annotations

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from gpucomp.errors import InputError, UnreadableError
from gpucomp.geo import polygons
from gpucomp.geo.classes import Classes
from gpucomp.geo.masks import Mask, Sample, Truth, classes_in, mask_of
from gpucomp.geo.polygons import Legend, Polygons
from gpucomp.geo.rasters import Raster
from gpucomp.io import decoding, images
from gpucomp.io.folders import walk
from gpucomp.io.items import report_skipped
from gpucomp.io.spreadsheets import clean_name

log = logging.getLogger(__name__)

_SUFFIXES = images.SUFFIXES | {".vrt", ".img"}
_SIDECARS = (".ovr", ".msk", ".aux")  # These are TIFFs too.
_OTHER_VECTORS = (".shp", ".gpkg", ".kml", ".kmz", ".gml", ".fgb")
_MASK_ENDINGS = re.compile(r"[-_. ](masks?|labels?|gt|truth|m)$")


@dataclass(frozen=True)
class Labelling:
    """How labels are read.

    Attributes:
        classes: A class file, a mapping of names to mask values, or a list of names. By default,
            whatever the labels hold.
        field: The GeoJSON property that holds each polygon's class.
        background: A class for all that no polygon covers, or all other values of a mask.
    """

    classes: Any = None
    field: str | None = None
    background: str | None = None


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

        Label rasters that an earlier run has left among the images are passed over.
        """
        if isinstance(given, Survey):
            return given
        survey = cls(strict, not _is_many(given))
        for stem, source, in_folder in _entries(given):
            name = os.fspath(source) if _is_path(source) else f"image {stem}"
            if in_folder:
                survey.found.add(name)
            with survey.skipping(name):
                survey.rasters.append(Raster.of(source, name))
                survey.stems.append(stem)
        survey.require(survey.rasters)
        if kept := [at for at, raster in enumerate(survey.rasters) if not raster.is_labels]:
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


class Labelled(NamedTuple):
    """A survey, each labelled raster of it with its truth, and the files that those came from."""

    survey: Survey
    pairs: list[tuple[Raster, Truth]]
    labelling: Labelling
    files: list[Path]

    @property
    def classes(self) -> Classes:
        return Classes.of(self.labelling.classes)


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def _is_many(given: Any) -> bool:
    if _is_path(given):
        return Path(given).is_dir()
    return isinstance(given, list | tuple) or getattr(given, "ndim", 0) == 4


def _is_polygons(given: Any) -> bool:
    return _is_path(given) and Path(given).suffix.lower() in polygons.SUFFIXES


def _is_raster(path: str) -> bool:
    suffix = Path(path).suffix.lower()
    return suffix in _SUFFIXES or (suffix not in _SIDECARS and decoding.looks_like_image(path))


def _entries(given: Any, labels: bool = False) -> Iterator[tuple[str, Any, bool]]:
    """Each image's stem, its path or value, and whether it was found in a folder."""
    listed = given if _is_many(given) and not _is_path(given) else [given]
    if not len(listed):
        raise InputError("no images were given")
    for number, item in enumerate(listed):
        if not _is_path(item):
            yield str(number), item, False
        elif Path(item).is_dir():
            files = [f for f in walk(item) if _is_raster(f) or (labels and _is_polygons(f))]
            if not files:
                raise InputError(f"{item}: the folder holds no images")
            for file in files:
                yield Path(file).relative_to(item).with_suffix("").as_posix(), file, True
        elif Path(item).is_file():
            yield Path(item).stem, item, False
        else:
            raise InputError(
                f"{os.fspath(item)}: no such file or folder; only local files are read"
            )


def labelled(given: Any, labels: Any, labelling: Labelling, strict: bool = False) -> Labelled:
    """Pair images with masks or GeoJSON files, or else take each folder of `given` as a class.

    A folder of labels is matched to the images by name, and a list by position. One GeoJSON file
    serves any number of rasters.
    """
    survey = Survey.of(given, strict)
    classes = None if labelling.classes is None else Classes.of(labelling.classes)
    if labels is None:
        found = _samples(survey, classes)
    else:
        matched = _matched(survey, labels)
        if len({_is_polygons(source) for _, source in matched}) > 1:
            raise InputError(f"{labels}: the labels must be all masks or all GeoJSON files")
        if _is_polygons(matched[0][1]):
            found = _drawn(survey, matched, classes, labelling)
        else:
            found = _painted(survey, matched, classes, labelling.background)
    own = [Path(labelling.classes)] if _is_path(labelling.classes) else []
    return found._replace(files=[*survey.files(), *found.files, *own])


def _samples(survey: Survey, classes: Classes | None) -> Labelled:
    folders = [clean_name(stem.split("/")[0]) if "/" in stem else None for stem in survey.stems]
    names = [folder for folder in dict.fromkeys(folders) if folder]
    if len(names) < (1 if classes else 2):
        raise InputError(
            "no labels were given: add masks or a GeoJSON file, or give a folder that holds "
            "a folder of samples for each class"
        )
    if {name.lower() for name in names} >= {"images", "masks"}:
        raise InputError(
            "'images' and 'masks' are not classes: give the two folders, in that order"
        )
    classes = classes or Classes.of(names)
    pairs: list[tuple[Raster, Truth]] = [
        (raster, Sample(classes.names.index(folder) + 1))
        for raster, folder in zip(survey.rasters, folders, strict=True)
        if folder in classes.names
    ]
    if not pairs:
        raise InputError(f"no folder is named after a class: {', '.join(classes.names)}")
    return Labelled(survey, pairs, Labelling(classes), [])


def _matched(survey: Survey, labels: Any) -> list[tuple[Raster, Any]]:
    if _is_polygons(labels) and not Path(labels).is_dir():
        return [(raster, labels) for raster in survey.rasters]
    if _is_path(labels) and Path(labels).suffix.lower() in _OTHER_VECTORS:
        raise InputError(f"{labels}: polygons are read from GeoJSON; export the layer as that")
    if getattr(labels, "ndim", 0) == 3 and not survey.single:
        labels = list(labels)
    entries = list(_entries(labels, labels=True))
    if not any(in_folder for *_, in_folder in entries):
        if len(entries) != len(survey.rasters):
            raise InputError(
                f"{len(survey.rasters)} images but {len(entries)} masks; give one for each, "
                "or a folder of masks named as the images are"
            )
        return [(raster, entry[1]) for raster, entry in zip(survey.rasters, entries, strict=True)]

    own = {file.resolve() for file in survey.files()}
    named: dict[tuple[int, str], list[str]] = defaultdict(list)
    for stem, source, _ in entries:
        if Path(source).resolve() not in own:
            for key in _keys(stem):
                named[key].append(source)
    matched, bare = [], []
    for raster, stem in zip(survey.rasters, survey.stems, strict=True):
        sources = next((named[key] for key in _keys(stem) if key in named), [])
        if len(sources) > 1:
            raise InputError(f"{raster.name}: its labels could be {sources[0]} or {sources[1]}")
        matched += [(raster, source) for source in sources]
        bare += [] if sources else [raster.name]
    if bare and (survey.strict or not matched):
        raise InputError(f"{bare[0]}: no mask in {labels} has this image's name")
    if bare:
        log.warning("left out %d images that have no mask, such as %s", len(bare), bare[0])
    return matched


def _keys(stem: str) -> list[tuple[int, str]]:
    """What a mask's name may share with its image's, from the strictest."""
    whole = clean_name(stem)
    loose = _MASK_ENDINGS.sub("", whole.lower())
    return list(enumerate([whole, loose, loose.rpartition("/")[2]]))


def _painted(
    survey: Survey,
    matched: list[tuple[Raster, Any]],
    classes: Classes | None,
    background: str | None,
) -> Labelled:
    masks = []
    for raster, source in matched:
        with survey.skipping(raster.name):
            masks.append((raster, mask_of(raster, source, f"the mask of {raster.name}")))
    survey.require(masks)
    if classes is None:
        classes = classes_in([mask for _, mask in masks], bool(background))
        log.info("classes in the masks: %s; `classes` names them", ", ".join(classes.names))
    classes = classes.including(background)
    rest, files = classes.number(background), [file for _, mask in masks for file in mask.files]
    pairs: list[tuple[Raster, Truth]] = [(one, Mask(mask, classes, rest)) for one, mask in masks]
    return Labelled(survey, pairs, Labelling(classes, None, background), files)


def _drawn(
    survey: Survey, matched: list[tuple[Raster, Any]], classes: Classes | None, asked: Labelling
) -> Labelled:
    files = {source: Polygons(source) for source in dict.fromkeys(s for _, s in matched)}
    legend = Legend.of(list(files.values()), classes, asked.field, asked.background)
    placed = [(raster, legend.areas(files[source], raster)) for raster, source in matched]
    # A raster that no polygon touches was not looked at: it is not all background.
    pairs: list[tuple[Raster, Truth]] = [pair for pair in placed if len(pair[1].polygons)]
    if not pairs:
        raster, source = matched[0]
        raise InputError(
            f"{source}: its polygons all lie outside {raster.name}; check that they are of the "
            f"same place, and that their crs is {files[source].crs or 'longitude and latitude'}"
        )
    if len(pairs) < len(placed):
        log.info("left out %d images that no polygon touches", len(placed) - len(pairs))
    labelling = Labelling(legend.classes, legend.field, legend.background)
    return Labelled(survey, pairs, labelling, [Path(source) for source in files])
