"""The context embedding as a scikit-learn transformer."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpucomp.backends.context.signature import BYTES, IMAGES
from gpucomp.io.images import Size
from gpucomp.io.items import Collection
from gpucomp.similarity.comparison import find, find_queries
from gpucomp.similarity.options import Options
from gpucomp.similarity.retrieval.embedding import embed
from gpucomp.similarity.retrieval.estimator_input import ItemEstimator


class ContextEmbedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ItemEstimator):
    """Turns items into the float32 vectors of `gpucomp embed`.

    X and the arguments are as for `CompressionClassifier`. `fit` notes only how X is read: whether
    it holds images, and the range of any 16-bit or float pixels.

    >>> from gpucomp.io.samples import crops
    >>> ContextEmbedding().fit_transform(crops(6, 32)[0]).shape
    (6, 3257)
    """

    def __init__(
        self,
        *,
        grey: bool = False,
        resize: Size = None,
        image_shape: tuple[int, ...] | None = None,
        device: str = "auto",
        threads: int | None = None,
        memory: int | str | None = None,
        client: Any = None,
    ) -> None:
        self.grey, self.resize, self.image_shape = grey, resize, image_shape
        self.device, self.threads, self.memory, self.client = device, threads, memory, client

    def fit(self, X: Any, y: Any = None) -> ContextEmbedding:
        items = find(self._items(X, reset=True), self._reading())
        self._n_features_out = (IMAGES if items.are_images else BYTES).width
        # One name serves the message for queries of the other kind. No item is kept.
        settings = items.are_images, (), items.reading, items.scale
        self._like = Collection([items.names[0]], [None], *settings)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """A row for each item."""
        check_is_fitted(self)
        items = find_queries(self._like, self._items(X, reset=False))
        return embed(items, Options(resources=self._resources())).vectors

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_like")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
