"""The texture method as one object."""

from __future__ import annotations

from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpucomp.backends import placed_like
from gpucomp.execution.estimator import Estimator
from gpucomp.geo.labels.labelling import Labelled, Labelling, labelled
from gpucomp.geo.maps.geopackages import GEOPACKAGE
from gpucomp.geo.surveys import Extras, Survey
from gpucomp.io.files import PathLike
from gpucomp.io.outputs import Guard
from gpucomp.texture.inference import evaluation, segmentation
from gpucomp.texture.inference.outputs import Outputs
from gpucomp.texture.inference.segmented import Segmented
from gpucomp.texture.inference.tiling import Labeller
from gpucomp.texture.recognition.held_out import HeldOut
from gpucomp.texture.recognition.model import TextureModel, TextureOptions
from gpucomp.texture.training import clustering, learning, suggestions


@dataclass(eq=False, repr=False, kw_only=True)
class TextureSegmenter(Estimator):
    """Learns textures from labelled areas, and labels every pixel of other images.

    An image is a path, a Pillow image, an open rasterio dataset, an xarray DataArray, or an array
    of (height, width) or (height, width, bands) in which NaN and masked values are no-data. The
    class `classes_[k]` has the label `labels_[k]`, and 0 is no-data. The first attributes are
    those of `TextureOptions`, and the last of `Resources`.

    A folder of band files is one image. Every method that takes images also takes `layers`, one
    raster or a list whose bands follow each image's own, and a `cloud_mask`, which hides the pixels
    where it is not 0.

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
        as_is: Label images as they are: with no resampling, no search for a collar, and no check
            or correction of their values.
        unknown: Give `unknown_label_` to ground that is plainly unlike all that was learnt from.
    """

    classes: Any = None
    recognizer: str = TextureOptions.recognizer
    grey: bool = TextureOptions.grey
    coverage: float = TextureOptions.coverage
    max_domains: int = TextureOptions.max_domains
    richness: bool = TextureOptions.richness
    fractal: bool = TextureOptions.fractal
    seed: int = TextureOptions.seed
    cell: int | None = TextureOptions.cell
    as_is: bool = False
    unknown: bool = True
    device: str = "auto"
    threads: int | None = None
    memory: int | str | None = None
    client: Any = None

    def _options(self) -> TextureOptions:
        return TextureOptions(
            **{field.name: getattr(self, field.name) for field in fields(TextureOptions)}
        )

    def fit(
        self,
        images: Any,
        masks: Any = None,
        *,
        classes: Any = None,
        field: str | None = None,
        background: str | None = None,
        **extras: Any,
    ) -> TextureSegmenter:
        """Learn from one image, a list or a folder of them.

        Args:
            masks: As many masks or a folder of them, vector files, GeoDataFrames, or a list of
                those. With none, `images` holds a folder of samples for each class.
            classes: In place of the attribute.
            field: The field that holds each vector feature's class.
            background: A class for all that the labels leave out.
        """
        options, resources = self._options(), self._resources()
        labelling = Labelling(self.classes if classes is None else classes, field, background)
        data = labelled(images, masks, labelling, extras=Extras(**extras))
        self.model_ = learning.learn(data, options, resources).model
        return self

    def fit_clusters(self, images: Any, clusters: int = 8, **extras: Any) -> TextureSegmenter:
        """Learn with no labels. The classes are the images' own clusters, from the largest down."""
        survey, resources = Survey.of(images).scenes(Extras(**extras)), self._resources()
        self.model_ = clustering.cluster(survey, clusters, self.grey, self.seed, resources)
        return self

    @property
    def _model(self) -> TextureModel:
        check_is_fitted(self)
        return self.model_.marking_unknown(self.unknown)

    @property
    def classes_(self) -> tuple[str, ...]:
        """The classes' names."""
        return self._model.classes.names

    @property
    def labels_(self) -> tuple[int, ...]:
        """Their labels: the codes from 1 to 255 that they were marked with, or else 1, 2, 3..."""
        return self._model.labels

    @property
    def unknown_label_(self) -> int | None:
        """255, unless a class has that. It is None if no ground can be called unknown."""
        return self._model.unknown_label

    @property
    def held_out_(self) -> HeldOut | None:
        """The accuracy on labelled areas that were held out, if the model has an estimate."""
        return self._model.held_out

    def _planes(self, labeller: Labeller, image: Any, extras: Extras) -> np.ndarray:
        return segmentation.predict(labeller, image, self._resources(), self.as_is, extras)

    def predict(self, image: Any, *, confidence: bool = False, **extras: Any) -> Any:
        """One image's labels, as uint8 of (height, width).

        With `confidence`, a pair of those and of the chosen class's probability in percent.
        """
        labeller = Labeller(self._model, confidence)
        planes = self._planes(labeller, image, Extras(**extras))
        planes = placed_like(planes, image)
        return tuple(planes) if confidence else planes[0]

    def predict_proba(self, image: Any, **extras: Any) -> Any:
        """float32 of (height, width, classes), which sums to 1, or to 0 where there is no data."""
        labeller = Labeller(self._model.marking_unknown(False), probabilities=True)
        planes = self._planes(labeller, image, Extras(**extras))
        return placed_like(np.moveaxis(planes, 0, 2), image)

    def segment(
        self,
        images: Any,
        output: PathLike,
        *,
        confidence: bool = False,
        preview: PathLike | None = None,
        probabilities: PathLike | None = None,
        aoi: Any = None,
        overwrite: bool = False,
        **extras: Any,
    ) -> list[Segmented]:
        """Stream rasters of any size into label rasters, as `gpucomp texture segment` does."""
        outputs = Outputs(output, confidence, preview, probabilities, aoi)
        survey = Survey.of(images).scenes(Extras(**extras), self._model.takes_band_files)
        guard, resources = Guard(survey.files(), overwrite), self._resources()
        return segmentation.segment(self._model, survey, outputs, guard, resources, self.as_is)

    def _labelled(self, images: Any, masks: Any, classes: Any, extras: Extras) -> Labelled:
        return evaluation.labelled_for(
            self._model, images, masks, Labelling(classes), False, extras
        )

    def suggest(
        self,
        images: Any,
        masks: Any,
        output: PathLike,
        *,
        count: int = 12,
        overwrite: bool = False,
        **extras: Any,
    ) -> list[suggestions.Suggestion]:
        """Write a GeoPackage of the `count` places to label next, given what `fit` was given."""
        data = self._labelled(images, masks, None, Extras(**extras))
        target = Guard(data.files, overwrite).claim(output, suggestions.KIND, GEOPACKAGE)
        found = suggestions.suggest(self._model, data, count, self._resources())
        suggestions.write(target, found)
        return found

    def evaluate(
        self, images: Any, masks: Any = None, *, classes: Any = None, **extras: Any
    ) -> evaluation.MapScores:
        """Score against labels like those of `fit`. `classes` gives other values for the names."""
        data = self._labelled(images, masks, classes, Extras(**extras))
        return evaluation.evaluate(self._model, data, self._resources(), as_is=self.as_is)

    def score(self, images: Any, masks: Any = None, **extras: Any) -> float:
        """The mean intersection over union, from 0 to 1."""
        return self.evaluate(images, masks, **extras).mean_iou

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        check_is_fitted(self)
        self.model_.save(path, overwrite)

    @classmethod
    def load(cls, path: PathLike, **resources: Any) -> TextureSegmenter:
        """A saved model, to run with these `device`, `threads`, `memory` and `client`."""
        model = TextureModel.load(path)
        segmenter = cls(classes=model.classes.to_json(), **asdict(model.options), **resources)
        segmenter.model_ = model
        return segmenter
