"""Pages and pictures of a texture model: its accuracy, its domains, and its labels."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gpucomp.backends import Backend
from gpucomp.geo.labels.classes import Classes, format_value
from gpucomp.io.files import PathLike
from gpucomp.reports.page import data_uri, write_page
from gpucomp.texture.inference.evaluation import MapScores
from gpucomp.texture.inference.previews import MapPreview, as_rgb
from gpucomp.texture.inference.tiling import picture_of
from gpucomp.texture.recognition.matches import RANGE
from gpucomp.texture.recognition.recognizers import recognizer
from gpucomp.texture.training.domains import ClassDomains, DomainOrigin
from gpucomp.texture.training.learning import TrainingResult

_MOST_DOMAINS = 300  # Shown on a page, which keeps it under a megabyte.
_SURROUND = 24
_PICTURE_SIDE, _MAP_SIDE = 512, 900


def write_training(path: PathLike, trained: TrainingResult) -> None:
    """The held-out accuracy, the classes that are confused, a map, and any domains."""
    model, summary, preview = trained.model, trained.to_json(), _map(trained)
    assert model.held_out
    classes = [
        own | {"colour": format_value(colour)}
        for own, colour in zip(summary["classes"], model.classes.colours(), strict=True)
    ]
    for own, chosen in zip(classes, trained.domains, strict=False):
        own["shown"] = _domains(chosen, _MOST_DOMAINS // len(classes))
    view = {
        "name": Path(trained.busiest.name).name,
        "image": data_uri(preview.image, _MAP_SIDE),
        "labels": _layer(preview.labels, model.legend, _MAP_SIDE),
    }
    values = {"held_out": summary["held_out"], "confused": model.held_out.confused(), "map": view}
    values |= {"classes": classes, "options": model.options, "facts": model.info()}
    write_page(path, "texture_model", "Texture model", **values)


def _map(trained: TrainingResult) -> MapPreview:
    """The model's labels around the place that has the most classes labelled."""
    model, view = trained.model, trained.busiest.view
    assert view
    box = trained.busiest.box.grown(_MAP_SIDE, view.shape)
    with view.reader() as read:
        patch = read(box)
    labels = recognizer(model, Backend()).labels(model.radiometry.tile(patch))[0]
    labels = labels[: box.shape[0], : box.shape[1]] * (patch.valid is None or patch.valid)
    image = picture_of(patch, model.radiometry, model.imagery.names)
    return MapPreview(image, labels, labels, box.shape)


def _domains(chosen: ClassDomains, most: int) -> list[dict[str, Any]]:
    return [
        {
            "block": data_uri(_stretched(block), exact=True),
            "place": data_uri(_surroundings(origin)),
            "image": Path(origin.chip.name).name,
            "x": origin.chip.box.left + origin.left,
            "y": origin.chip.box.top + origin.top,
            "score": origin.score,
        }
        for block, origin in zip(chosen.blocks[:most], chosen.origins, strict=False)
    ]


def _stretched(block: np.ndarray) -> np.ndarray:
    return (255 * (block - block.min()) / max(np.ptp(block), 1e-6)).astype(np.uint8)


def _surroundings(origin: DomainOrigin) -> np.ndarray:
    """The domain's window in the middle of what lies around it, which is black past the edge."""
    top, left, side = origin.top - _SURROUND, origin.left - _SURROUND, 2 * (RANGE + _SURROUND)
    image = Image.fromarray(as_rgb(origin.chip.tile.pixels))
    return np.asarray(image.crop((left, top, left + side, top + side)))


def write_evaluation(path: PathLike, scores: MapScores, regions: bool = False) -> None:
    """The scores, and the kept images under their labels and their truth."""
    legend = scores.classes.with_unknown()
    examples = [
        {
            "name": name,
            "accuracy": accuracy,
            "image": data_uri(preview.image, _PICTURE_SIDE),
            "labels": _layer(preview.labels, legend),
            "truth": _layer(preview.truth, scores.classes),
        }
        for name, accuracy, preview in scores.examples
    ]
    colours = [format_value(colour) for colour in legend.colours()]
    values: dict[str, Any] = {
        "scores": scores.to_json(regions),
        "colours": colours,
        "examples": examples,
    }
    values |= {"legend": legend.names, "unknown": float(scores.unknown.sum() / scores.pixels.sum())}
    write_page(path, "texture_scores", "Texture segmentation", **values)


def _layer(numbers: np.ndarray, classes: Classes, side: int = _PICTURE_SIDE) -> str:
    """Class numbers as a palette PNG that is clear where they are 0."""
    image, encoded = Image.fromarray(numbers), io.BytesIO()
    image.thumbnail((side, side), Image.Resampling.NEAREST)
    image.putpalette(np.array([(0, 0, 0), *classes.colours()], np.uint8).tobytes())
    image.save(encoded, "png", transparency=0)
    return f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def draw_segmentation(
    path: PathLike, panels: dict[str, MapPreview], trained: TrainingResult
) -> None:
    """Labelled images side by side, over each class's domains."""
    from gpucomp.reports.figures import drawing, show

    classes = trained.model.classes
    with drawing(path, 4 * len(panels), 4.4 + 0.55 * len(classes)) as figure:
        above, below = figure.subfigures(
            2, 1, squeeze=False, height_ratios=[4.4, 0.55 * len(classes)]
        )[:, 0]
        for axes, (title, preview) in zip(
            above.subplots(1, len(panels)), panels.items(), strict=True
        ):
            show(axes, preview.overlay(trained.model.legend), title)
        rows = below.subplots(len(classes), sharex=True)
        for axes, name, chosen in zip(rows, classes.names, trained.domains, strict=True):
            framed = [np.pad(_stretched(block), 1, constant_values=255) for block in chosen.blocks]
            show(axes, np.hstack(framed), f"The domains of {name}")
            axes.set(frame_on=False, xlim=(0, (RANGE + 2) * trained.model.options.max_domains))
