"""Classification by compression as a scikit-learn estimator."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from PIL import Image
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from gpucomp.backends import Backend, is_device_array
from gpucomp.errors import InputError
from gpucomp.execution import Resources
from gpucomp.io.images import Size, size_of
from gpucomp.io.items import Reading
from gpucomp.similarity.classification import by_ridge, regression, vote
from gpucomp.similarity.comparison import Comparison, find, find_queries, opened, runtime_for
from gpucomp.similarity.context import ridge
from gpucomp.similarity.options import Options


class CompressionClassifier(ClassifierMixin, BaseEstimator):
    """Labels images, text or any bytes from examples, as `gpucomp classify` does.

    X is a list of paths, arrays, Pillow images or bytes, or a stack of images. It may also be a
    matrix with a row of pixels for each image, as scikit-learn's data sets are.

    Args:
        method, rerank, vote: See `similarity.Options`.
        grey, resize: Discard colour, and give every image one size, such as `"92x112"`.
        image_shape: The (height, width) or (height, width, 3) of a matrix's rows. By default a
            square number of columns is a square image, and any other number is one row of pixels.
        device, threads, memory, client: See `Resources`.

    >>> from gpucomp.io.samples import crops
    >>> images, names = crops(60, 96)
    >>> CompressionClassifier().fit(images[:48], names[:48]).score(images[48:], names[48:]) > 0.8
    True
    """

    def __init__(
        self,
        method: str = "context",
        *,
        rerank: str | None = None,
        vote: str = "auto",
        grey: bool = False,
        resize: Size = None,
        image_shape: tuple[int, ...] | None = None,
        device: str = "auto",
        threads: int | None = None,
        memory: int | str | None = None,
        client: Any = None,
    ) -> None:
        self.method, self.rerank, self.vote, self.grey = method, rerank, vote, grey
        self.resize, self.image_shape = resize, image_shape
        self.device, self.threads, self.memory, self.client = device, threads, memory, client

    def fit(self, X: Any, y: Any) -> CompressionClassifier:
        """Read the examples once and keep their signatures."""
        options = self._options()
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None")
        source = find(self._items(X, reset=True), options.reading)
        y = column_or_1d(y, warn=True)
        if len(y) != len(source):
            raise InputError(f"there are {len(y)} labels for {len(source)} items")
        check_classification_targets(y)
        self.classes_, self._classes = np.unique(y, return_inverse=True)
        with Comparison.open(source, None, options) as comparison:
            gallery, backend = comparison.gallery, comparison.runtime.backend
            # On the host, so that the estimator can be copied and used on any device.
            self._gallery = gallery.subset(np.arange(len(gallery)), Backend())
            if by_ridge(gallery, self._classes, options) and len(gallery) <= ridge.MOST_AT_ONCE:
                regression(self._gallery, self._classes, backend)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The label of each item."""
        check_is_fitted(self)
        gallery, options = self._gallery, self._options()
        asked = find_queries(gallery.collection, self._items(X, reset=False))
        with runtime_for(gallery.method, options) as runtime:
            queries = opened(asked, gallery.method, runtime)
            votes = vote(Comparison(gallery, queries, runtime, options), self._classes)
        return self.classes_[votes.winners]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.classifier_tags.poor_score = True  # On tables of a few features, which are no images.
        return tags

    def _options(self) -> Options:
        return Options(
            self.method,
            rerank=self.rerank,
            vote=self.vote,
            reading=Reading(self.grey, strict=True, size=size_of(self.resize)),
            resources=Resources(self.device, self.threads, self.memory, self.client),
        )

    def __sklearn_clone__(self) -> CompressionClassifier:
        return type(self)(**self.get_params())  # A Dask client is shared, as it cannot be copied.

    def _items(self, X: Any, reset: bool) -> Any:
        X = list(X) if isinstance(X, Iterator) else X
        if reset:
            self._shape = self.image_shape
        if _holds_items(X):
            if reset:
                self.__dict__.pop("n_features_in_", None)
                self._shape = X.shape[1:] if getattr(X, "ndim", 0) > 2 else self.image_shape
            return X
        matrix = validate_data(self, X, reset=reset)
        columns = matrix.shape[1]
        if reset and self._shape is None:
            side = math.isqrt(columns)
            self._shape = (side, side) if side**2 == columns else (1, columns)
        if self._shape is None or math.prod(self._shape) != columns:
            raise InputError(
                f"the rows of X, of {columns} numbers, are not images of shape {self._shape}: "
                "put a single image in a list, or give image_shape"
            )
        return matrix.reshape(-1, *self._shape, *[1] * (3 - len(self._shape)))


_ITEM = str | os.PathLike | bytes | Image.Image


def _holds_items(X: Any) -> bool:
    """Whether X is an item, a stack or a sequence of items, and not a matrix of numbers."""
    if isinstance(X, _ITEM) or is_device_array(X):
        return True
    if getattr(X, "ndim", 0) > 1 or not isinstance(X, Collection):
        return getattr(X, "ndim", 0) > 2
    first: Any = next(iter(X), None)
    return isinstance(first, _ITEM) or np.ndim(first) > 1
