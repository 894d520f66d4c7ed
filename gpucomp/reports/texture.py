"""Pages and pictures of a texture model: its domains, and its labels beside the truth."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gpucomp.geo.classes import Classes, spelt
from gpucomp.io.files import PathLike
from gpucomp.reports.page import data_uri, write_page
from gpucomp.texture.domains import Chosen, Origin
from gpucomp.texture.evaluation import Evaluation
from gpucomp.texture.learning import TrainingResult
from gpucomp.texture.matches import RANGE
from gpucomp.texture.previews import Preview, as_rgb

_MOST_DOMAINS = 300  # Shown on a page, which keeps it under a megabyte.
_SURROUND = 24
_PICTURE_SIDE = 512


def write_training(path: PathLike, trained: TrainingResult) -> None:
    """Each class's domains, in the order of choice, and where each came from."""
    summary, most = trained.to_json(), _MOST_DOMAINS // len(trained.domains)
    described = zip(
        summary["classes"], trained.model.classes.colours(), trained.domains, strict=True
    )
    classes = [
        own | {"colour": spelt(colour), "shown": _domains(chosen, most)}
        for own, colour, chosen in described
    ]
    write_page(
        path, "texture_model", "Texture model", classes=classes, options=trained.model.options
    )


def _domains(chosen: Chosen, most: int) -> list[dict[str, Any]]:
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


def _surroundings(origin: Origin) -> np.ndarray:
    """The domain's window in the middle of what lies around it, which is black past the edge."""
    top, left, side = origin.top - _SURROUND, origin.left - _SURROUND, 2 * (RANGE + _SURROUND)
    image = Image.fromarray(as_rgb(origin.chip.tile.pixels))
    return np.asarray(image.crop((left, top, left + side, top + side)))


def write_evaluation(path: PathLike, scores: Evaluation) -> None:
    """The scores, and the kept images under their labels and their truth."""
    examples = [
        {
            "name": name,
            "accuracy": accuracy,
            "image": data_uri(preview.image, _PICTURE_SIDE),
            "labels": _layer(preview.labels, scores.classes),
            "truth": _layer(preview.truth, scores.classes),
        }
        for name, accuracy, preview in scores.examples
    ]
    colours = [spelt(colour) for colour in scores.classes.colours()]
    values = {"scores": scores.to_json(), "colours": colours, "examples": examples}
    write_page(path, "texture_scores", "Texture segmentation", **values)


def _layer(numbers: np.ndarray, classes: Classes) -> str:
    """Class numbers as a palette PNG that is clear where they are 0."""
    image, encoded = Image.fromarray(numbers), io.BytesIO()
    image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE), Image.Resampling.NEAREST)
    image.putpalette(np.array([(0, 0, 0), *classes.colours()], np.uint8).tobytes())
    image.save(encoded, "png", transparency=0)
    return f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def draw_segmentation(path: PathLike, panels: dict[str, Preview], trained: TrainingResult) -> None:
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
            show(axes, preview.overlay(classes), title)
        rows = below.subplots(len(classes), sharex=True)
        for axes, name, chosen in zip(rows, classes.names, trained.domains, strict=True):
            framed = [np.pad(_stretched(block), 1, constant_values=255) for block in chosen.blocks]
            show(axes, np.hstack(framed), f"The domains of {name}")
            axes.set(frame_on=False, xlim=(0, (RANGE + 2) * trained.model.options.max_domains))
