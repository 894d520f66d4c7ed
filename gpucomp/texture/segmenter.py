"""The texture method as one object."""

from __future__ import annotations

from dataclasses import asdict, dataclass, fields
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gpucomp.backends import placed_like
from gpucomp.execution import Resources
from gpucomp.geo.labelling import Labelling, labelled
from gpucomp.geo.rasters import Raster
from gpucomp.geo.surveys import Survey
from gpucomp.io.files import PathLike
from gpucomp.texture import evaluation, learning, segmentation
from gpucomp.texture.model import Options, TextureModel


@dataclass(eq=False, repr=False, kw_only=True)
class TextureSegmenter(BaseEstimator):
    """Learns textures from labelled areas, and labels every pixel of other images.

    An image is a path, a Pillow image, or an array of (height, width) or (height, width, bands)
    in which NaN and masked values are no-data. Labels count from 1 in the order of `classes_`,
    and 0 is no-data. The first attributes are those of `Options`, and the last of `Resources`.

    >>> import numpy as np
    >>> from gpucomp.io.samples import photograph
    >>> image = np.hstack([photograph("brick")[:128, :128], photograph("grass")[:128, :128]])
    >>> mask = np.zeros(image.shape, np.uint8)
    >>> mask[:64, :96], mask[:64, 160:] = 1, 2
    >>> segmenter = TextureSegmenter(classes=["brick", "grass"]).fit(image, mask)
    >>> segmenter.predict(image)[100, [50, 200]]
    array([1, 2], dtype=uint8)

    Attributes:
        classes: A class file, a mapping of names to mask values, or a list of names for the
            values 1, 2, 3... By default every value in the masks is a class, in ascending order,
            and 0 is unlabelled unless there is only one other.
    """

    classes: Any = None
    recognizer: str = Options.recognizer
    grey: bool = Options.grey
    coverage: float = Options.coverage
    max_domains: int = Options.max_domains
    richness: bool = Options.richness
    fractal: bool = Options.fractal
    seed: int = Options.seed
    device: str = "auto"
    threads: int | None = None
    memory: int | str | None = None
    client: Any = None

    def _part(self, kind: Any) -> Any:
        return kind(**{field.name: getattr(self, field.name) for field in fields(kind)})

    def fit(
        self,
        images: Any,
        masks: Any = None,
        *,
        classes: Any = None,
        field: str | None = None,
        background: str | None = None,
    ) -> TextureSegmenter:
        """Learn from one image, a list or a folder of them.

        Args:
            masks: As many masks, a folder of them, or a GeoJSON file. With none, `images` is a
                folder that holds a folder of samples for each class.
            classes: In place of the attribute.
            field: The GeoJSON property that holds each polygon's class.
            background: A class for all that the labels leave out.
        """
        options, resources = self._part(Options), self._part(Resources)
        labelling = Labelling(self.classes if classes is None else classes, field, background)
        data = labelled(images, masks, labelling)
        self.model_ = learning.learn(data, options, resources).model
        return self

    @property
    def _model(self) -> TextureModel:
        check_is_fitted(self)
        return self.model_

    @property
    def classes_(self) -> tuple[str, ...]:
        """The classes' names. Label k is `classes_[k - 1]`."""
        return self._model.classes.names

    def predict(self, image: Any, *, confidence: bool = False) -> Any:
        """One image's labels, as uint8 of (height, width).

        With `confidence`, a pair of those and of the chosen class's score in percent.
        """
        resources = self._part(Resources)
        planes = segmentation.predict(self._model, Raster.of(image), resources, confidence)
        planes = placed_like(planes, image)
        return tuple(planes) if confidence else planes[0]

    def segment(
        self,
        images: Any,
        output: PathLike,
        *,
        confidence: bool = False,
        preview: PathLike | None = None,
    ) -> list[segmentation.Segmented]:
        """Stream rasters of any size into label rasters, as `gpucomp texture segment` does."""
        outputs = segmentation.Outputs(output, confidence, preview)
        survey = Survey.of(images)
        return segmentation.segment(self._model, survey, outputs, self._part(Resources))

    def evaluate(
        self, images: Any, masks: Any = None, *, classes: Any = None
    ) -> evaluation.Evaluation:
        """Score against labels like those of `fit`. `classes` gives other values for the names."""
        data = evaluation.labelled_for(self._model, images, masks, Labelling(classes))
        return evaluation.evaluate(self._model, data, self._part(Resources))

    def score(self, images: Any, masks: Any = None) -> float:
        """The mean intersection over union, from 0 to 1."""
        return self.evaluate(images, masks).mean_iou

    def save(self, path: PathLike) -> None:
        self._model.save(path)

    @classmethod
    def load(cls, path: PathLike, **resources: Any) -> TextureSegmenter:
        """A saved model, to run with these `device`, `threads`, `memory` and `client`."""
        model = TextureModel.load(path)
        segmenter = cls(classes=model.classes.to_json(), **asdict(model.options), **resources)
        segmenter.model_ = model
        return segmenter
