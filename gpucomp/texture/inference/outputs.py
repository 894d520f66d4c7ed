"""Which files a survey's labels go to, cleared before any work."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gpucomp.errors import InputError
from gpucomp.geo.maps import label_rasters
from gpucomp.geo.surveys import PREVIEW, Survey
from gpucomp.io.files import Output, PathLike
from gpucomp.io.outputs import Guard

_PICTURES = (".png", ".jpg", ".jpeg")
_TIFFS = (".tif", ".tiff")


class Target(NamedTuple):
    """The files of one raster."""

    labels: Output
    preview: Output | None
    probabilities: Output | None


@dataclass(frozen=True)
class Outputs:
    """What is written. For several images, the paths are folders of a file for each.

    Attributes:
        path: A GeoTIFF or a PNG. In a folder, `<stem>.tif`.
        confidence: Add a second band with the chosen class's probability, in percent.
        preview: A small picture of the labels over the image. In a folder, `<stem>.png`.
        probabilities: A GeoTIFF with a band for each class, in percent. In a folder, `<stem>.tif`.
        aoi: Polygons, in a vector file or a GeoDataFrame, outside which nothing is labelled.
    """

    path: PathLike
    confidence: bool = False
    preview: PathLike | None = None
    probabilities: PathLike | None = None
    aoi: Any = None

    def claim(self, survey: Survey, guard: Guard) -> list[Target]:
        """A target for each of the survey's rasters."""

        def file(given: PathLike, name: str) -> Path:
            path = Path(given)
            is_picture = path.suffix.lower() in _TIFFS + _PICTURES
            if (survey.single or (len(survey.rasters) == 1 and is_picture)) and not path.is_dir():
                return path
            if path.is_file() or (not path.exists() and is_picture):
                raise InputError(f"{path}: several images need a folder to write to, not a file")
            return path / name

        targets = []
        for stem in survey.stems:
            path, preview, shares = file(self.path, f"{stem}.tif"), None, None
            if self.confidence and path.suffix.lower() == ".png":
                raise InputError(f"{path}: a PNG has no room for a confidence band; write a .tif")
            labels = guard.claim(
                path, "label raster", label_rasters.SUFFIXES, label_rasters.is_format_1
            )
            if self.preview:
                preview = guard.claim(file(self.preview, f"{stem}.png"), PREVIEW, _PICTURES)
            if self.probabilities:
                shares = guard.claim(
                    file(self.probabilities, f"{stem}.tif"), "probabilities", _TIFFS
                )
            targets.append(Target(labels, preview, shares))
        return targets
