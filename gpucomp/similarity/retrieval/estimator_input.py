"""What the scikit-learn estimators share: X as items, or as rows of pixels."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from PIL import Image
from sklearn.utils.validation import validate_data

from gpucomp.backends import is_device_array
from gpucomp.errors import InputError
from gpucomp.execution.estimator import Estimator
from gpucomp.io.images import size_of
from gpucomp.io.items import Reading


class ItemEstimator(Estimator):
    """Its subclasses take `grey`, `resize` and `image_shape`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _reading(self) -> Reading:
        return Reading(self.grey, strict=True, size=size_of(self.resize))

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
