"""Pairing each raster of a survey with what is known of its classes."""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from dataclasses import astuple, dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.geo.labels.classes import Classes
from gpucomp.geo.labels.legends import Legend
from gpucomp.geo.labels.masks import (
    LayeredTruth,
    Mask,
    Renumbered,
    Sample,
    Truth,
    classes_in,
    mask_of,
)
from gpucomp.geo.labels.vectors import IMAGE_FIELD, Layer, VectorTruth, is_vectors, layers_of
from gpucomp.geo.rasters import Raster
from gpucomp.geo.surveys import NO_EXTRAS, Extras, Survey, SurveyFile, entries, is_path
from gpucomp.io.tables.spreadsheets import clean_name

log = logging.getLogger(__name__)

_MASK_ENDINGS = re.compile(r"[-_. ](masks?|labels?|gt|truth|m)$")


@dataclass(frozen=True)
class Labelling:
    """How labels are read.

    Attributes:
        classes: A class file, a mapping of names to mask values, or a list of names. By default,
            whatever the labels hold.
        field: The field that holds each vector feature's class.
        background: A class for all that no feature covers, or all other values of a mask.
    """

    classes: Any = None
    field: str | None = None
    background: str | None = None


class Labelled(NamedTuple):
    """A survey, each labelled raster of it with its truth, and the files that those came from.

    Attributes:
        assumed: The class of all the rest, if the labels mark one class only and none was named.
        are_listed: Whether the classes were asked for, and not just found in the labels.
    """

    survey: Survey
    pairs: list[tuple[Raster, Truth]]
    labelling: Labelling
    files: list[Path]
    assumed: str | None = None
    are_listed: bool = False

    @property
    def classes(self) -> Classes:
        return Classes.of(self.labelling.classes)

    def sized(self, cell: int) -> Labelled:
        """With points and lines as wide as suits cells of so many pixels."""
        return self._replace(pairs=[(raster, truth.sized(cell)) for raster, truth in self.pairs])

    def only(self, kept: np.ndarray) -> Labelled:
        """With the classes whose flags are set. The labels of the others mark nothing."""
        numbers = np.insert(np.cumsum(kept) * kept, 0, 0).astype(np.uint8)
        classes = Classes(*(tuple(compress(part, kept)) for part in astuple(self.classes)))
        pairs: list[tuple[Raster, Truth]] = [(r, Renumbered(own, numbers)) for r, own in self.pairs]
        return self._replace(pairs=pairs, labelling=replace(self.labelling, classes=classes))


def labelled(
    given: Any,
    labels: Any,
    asked: Labelling,
    strict: bool = False,
    extras: Extras = NO_EXTRAS,
    band_files: bool = True,
) -> Labelled:
    """Pair images with masks, vectors or both, or else take each folder of `given` as a class.

    A folder of masks is matched to the images by name, and a list by position. A vector file
    serves every raster that it touches, and is drawn over the masks. `Survey.scenes` takes
    the last two arguments.
    """
    survey, classes = Survey.of(given, strict), asked.classes
    if classes is not None and not isinstance(classes, Classes):
        classes = Classes.of(classes).by_label()
    if labels is None:
        found = _samples(survey.scenes(extras, band_files=False), classes)
    else:
        stacked = getattr(labels, "ndim", 0) == 3 and not survey.single
        listed = list(entries(list(labels) if stacked else labels, is_vectors))
        survey = survey.without([Path(one.source) for one in listed if _is_named_file(one)])
        own = {file.resolve() for file in survey.files()}
        listed = [
            one for one in listed if not one.in_folder or Path(one.source).resolve() not in own
        ]
        for source in (one.source for one in listed if is_path(one.source)):
            if Path(source).suffix.lower() == ".zip":
                raise InputError(f"{source}: unpack it, and give the Shapefile or the masks in it")
        masks = [one for one in listed if not is_vectors(one.source)]
        vectors = [one for one in listed if is_vectors(one.source)]
        if masks:
            vectors = _outside_folders(vectors)
        survey = survey.scenes(extras, band_files and not _has_a_mask_each(survey, masks))
        if not vectors:
            found = _painted(survey, masks, classes, asked.background)
        elif not masks:
            found = _drawn(survey, vectors, classes, asked)
        else:
            found = _overlaid(_painted(survey, masks, classes, asked.background), vectors, asked)
    class_file = [Path(asked.classes)] if is_path(asked.classes) else []
    return found._replace(
        files=[*found.survey.files(), *found.files, *class_file], are_listed=classes is not None
    )


def _is_named_file(entry: SurveyFile) -> bool:
    return is_path(entry.source) and not entry.in_folder


def _has_a_mask_each(survey: Survey, masks: list[SurveyFile]) -> bool:
    """Single-band files with masks of their own are flights, and not one scene's bands."""
    if any(entry.in_folder for entry in masks):
        return len(_by_name(survey, masks)) > 1
    return len(masks) == len(survey.rasters)


def _outside_folders(vectors: list[SurveyFile]) -> list[SurveyFile]:
    """What lies among masks may be a footprint or a class file, so it is read only if named."""
    named = [entry for entry in vectors if not entry.in_folder]
    paths = {Path(entry.source).resolve() for entry in named if is_path(entry.source)}
    for file in (Path(entry.source) for entry in vectors if entry.in_folder):
        if file.suffix.lower() != ".json" and file.resolve() not in paths:
            log.warning("%s: left out; name it as well to draw it over the masks", file)
    return named


def _samples(survey: Survey, classes: Classes | None) -> Labelled:
    folders = [clean_name(stem.split("/")[0]) if "/" in stem else None for stem in survey.stems]
    names = [folder for folder in dict.fromkeys(folders) if folder]
    if len(names) < (1 if classes else 2):
        raise InputError(
            "no labels were given: add masks or a vector file, or give a folder that holds "
            "a folder of samples for each class"
        )
    if {name.lower() for name in names} >= {"images", "masks"}:
        raise InputError(
            "'images' and 'masks' are not classes: give the two folders, in that order"
        )
    classes = classes or Classes.named(names)
    pairs: list[tuple[Raster, Truth]] = [
        (raster, Sample(classes.names.index(folder) + 1))
        for raster, folder in zip(survey.rasters, folders, strict=True)
        if folder in classes.names
    ]
    if not pairs:
        raise InputError(f"no folder is named after a class: {', '.join(classes.names)}")
    return Labelled(survey, pairs, Labelling(classes), [])


def _by_name(survey: Survey, labels: list[SurveyFile]) -> dict[Raster, SurveyFile]:
    named: dict[tuple[int, str], list[SurveyFile]] = defaultdict(list)
    for entry in labels:
        for key in _keys(entry.stem):
            named[key].append(entry)
    matched = {}
    for raster, stem in zip(survey.rasters, survey.stems, strict=True):
        own = next((named[key] for key in _keys(stem) if key in named), [])
        if len(own) > 1:
            raise InputError(
                f"{raster.name}: its labels could be {own[0].source} or {own[1].source}"
            )
        if own:
            matched[raster] = own[0]
    return matched


def _keys(stem: str) -> list[tuple[int, str]]:
    """What a mask's name may share with its image's, from the strictest."""
    whole = clean_name(stem)
    loose = _MASK_ENDINGS.sub("", whole.lower())
    return list(enumerate([whole, loose, loose.rpartition("/")[2]]))


def _matched_masks(survey: Survey, masks: list[SurveyFile]) -> dict[Raster, SurveyFile]:
    if masks and not any(entry.in_folder for entry in masks):
        if len(masks) != len(survey.rasters):
            raise InputError(
                f"{len(survey.rasters)} images but {len(masks)} masks; give one for each, "
                "or a folder of masks named as the images are"
            )
        return dict(zip(survey.rasters, masks, strict=True))
    matched = _by_name(survey, masks)
    bare = [raster.name for raster in survey.rasters if raster not in matched]
    if bare and (survey.strict or not matched):
        raise InputError(f"{bare[0]}: no mask in the folder of labels has this image's name")
    if bare:
        log.warning("%d images have no mask, such as %s", len(bare), bare[0])
    return matched


def _painted(
    survey: Survey, given: list[SurveyFile], classes: Classes | None, background: str | None
) -> Labelled:
    masks, assumed = [], None
    for raster, entry in _matched_masks(survey, given).items():
        with survey.skipping(raster.name):
            masks.append((raster, mask_of(raster, entry.source, f"the mask of {raster.name}")))
    survey.require(masks)
    if classes is None:
        classes = classes_in([mask for _, mask in masks], bool(background))
        assumed = classes.names[0] if classes.values[0][0] in (0, (0, 0, 0)) else None
        log.info("classes in the masks: %s; `classes` names them", ", ".join(classes.names))
    classes = classes.including(background)
    rest, files = classes.number(background), [file for _, mask in masks for file in mask.files]
    pairs: list[tuple[Raster, Truth]] = [(one, Mask(mask, classes, rest)) for one, mask in masks]
    return Labelled(survey, pairs, Labelling(classes, None, background), files, assumed)


def _layers(survey: Survey, given: list[SurveyFile]) -> dict[Raster, list[Layer]]:
    """Every layer serves every raster, unless there is plainly a file for each image."""
    rasters = survey.rasters
    read = {id(entry): layers_of(entry.source) for entry in given}
    shared = [layer for some in read.values() for layer in some]
    stems = {key for stem in survey.stems for key in _keys(stem)}
    say_where = any(raster.place.known for raster in rasters) or any(
        IMAGE_FIELD in layer.columns for layer in shared
    )
    if len(rasters) > 1 and all(stems.intersection(_keys(entry.stem)) for entry in given):
        own = _by_name(survey, given)
    elif len(given) == len(rasters) > 1 and not say_where:
        own = dict(zip(rasters, given, strict=True))
    else:
        return dict.fromkeys(rasters, shared)
    layers = {raster: read[id(entry)] for raster, entry in own.items()}
    alone = [some[0] for some in layers.values() if len(some) == 1]
    for layer in alone:  # These files' names are the images', and not those of different classes.
        layer.name = alone[0].name
    return layers


def _drawn(
    survey: Survey, given: list[SurveyFile], classes: Classes | None, asked: Labelling
) -> Labelled:
    serving = _layers(survey, given)
    layers = list(dict.fromkeys(layer for some in serving.values() for layer in some))
    legend = Legend.of(layers, classes, asked.field, asked.background)
    rest = legend.classes.number(legend.background)
    is_outside = {layer: np.ones(len(layer.shapes), bool) for layer in layers}
    pairs: list[tuple[Raster, Truth]] = []
    for raster, own in serving.items():
        polygons, numbers = [], []
        for layer in own:
            touching, shapes = layer.on(raster)
            is_outside[layer][touching] = False
            polygons.append(shapes)
            numbers.append(legend.numbers[layer][touching])
        # A raster that no feature touches was not looked at: it is not all background.
        if any(map(len, numbers)):
            pairs.append(
                (raster, VectorTruth(np.concatenate(polygons), np.concatenate(numbers), rest))
            )
    if not pairs:
        raise InputError(
            f"{layers[0].source}: its features all lie outside {survey.rasters[0].name}; check "
            "that they are of the same place, and that their crs is "
            f"{layers[0].crs or 'longitude and latitude'}"
        )
    for layer, flags in is_outside.items():
        if flags.any():
            log.warning("%s: %d features lie outside the images", layer.source, flags.sum())
    if len(pairs) < len(survey.rasters):
        log.info("%d images have no labels", len(survey.rasters) - len(pairs))
    labelling = Labelling(legend.classes, asked.field, legend.background)
    files = [Path(entry.source) for entry in given if is_path(entry.source)]
    return Labelled(survey, pairs, labelling, files, legend.background if legend.assumed else None)


def _overlaid(painted: Labelled, given: list[SurveyFile], asked: Labelling) -> Labelled:
    drawn = _drawn(painted.survey, given, painted.classes, Labelling(field=asked.field))
    truths = dict(painted.pairs)
    for raster, areas in drawn.pairs:
        truths[raster] = LayeredTruth(areas, truths[raster]) if raster in truths else areas
    return painted._replace(pairs=list(truths.items()), files=painted.files + drawn.files)
