"""Classification by compression as a scikit-learn estimator."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from gpucomp.backends import Backend
from gpucomp.errors import InputError
from gpucomp.io import container
from gpucomp.io.files import PathLike
from gpucomp.io.images import Size
from gpucomp.similarity.classification import ridge, saved_classifier
from gpucomp.similarity.classification.voter import Voter
from gpucomp.similarity.classification.votes import Votes
from gpucomp.similarity.comparison import Comparison, find, find_queries, opened, runtime_for
from gpucomp.similarity.options import Options
from gpucomp.similarity.retrieval.estimator_input import ItemEstimator

_SAVED_PARAMETERS = "method", "rerank", "vote", "augment", "grey", "resize", "image_shape"


class CompressionClassifier(ClassifierMixin, ItemEstimator):
    """Labels images, text or any bytes from examples, as `gpucomp classify` does.

    X is a list of paths, arrays, Pillow images or bytes, or a stack of images. It may also be a
    matrix with a row of pixels for each image, as scikit-learn's data sets are.

    Args:
        method, rerank, vote, augment: See `similarity.Options`.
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
        method: str = "auto",
        *,
        rerank: str | None = None,
        vote: str = "auto",
        augment: str = "auto",
        grey: bool = False,
        resize: Size = None,
        image_shape: tuple[int, ...] | None = None,
        device: str = "auto",
        threads: int | None = None,
        memory: int | str | None = None,
        client: Any = None,
    ) -> None:
        self.method, self.rerank, self.vote, self.grey = method, rerank, vote, grey
        self.augment, self.resize, self.image_shape = augment, resize, image_shape
        self.device, self.threads, self.memory, self.client = device, threads, memory, client

    def fit(self, X: Any, y: Any) -> CompressionClassifier:
        """Describe the examples, and fit the regression."""
        options = self._options()
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None")
        source = find(self._items(X, reset=True), options.reading)
        y = column_or_1d(y, warn=True)
        if len(y) != len(source):
            raise InputError(f"there are {len(y)} labels for {len(source)} items")
        with warnings.catch_warnings():  # One example of each class is nothing to warn of.
            warnings.filterwarnings("ignore", "The number of unique classes")
            check_classification_targets(y)
        self.classes_, classes = np.unique(y, return_inverse=True)
        with Comparison.open(source, None, options, options.verifies) as comparison:
            # On the host, so that the estimator can be copied and used on any device.
            gallery = comparison.gallery.subset(np.arange(len(comparison.gallery)), Backend())
            self._voter = Voter.of(replace(comparison, gallery=gallery), classes)
            if self._voter.by_ridge and len(gallery) <= ridge.MOST_AT_ONCE:
                self._voter.regression(comparison.runtime.backend)
        return self

    @property
    def augmentation_(self) -> str:
        """The kind of copies that were added to the examples, or `none`."""
        return self._voter.augmented.kind if self._voter.augmented else "none"

    def predict(self, X: Any) -> np.ndarray:
        """The label of each item."""
        with self._comparison(X) as comparison:
            return self.classes_[self._voter.vote(comparison).winners]

    def decision_function(self, X: Any) -> np.ndarray:
        """(items, classes) votes. For two classes, the second's vote less the first's."""
        with self._comparison(X) as comparison:
            votes = self._voter.vote(comparison, len(self.classes_))
        table = _with_clear_winners(votes.table(), votes)
        return table[:, 1] - table[:, 0] if len(self.classes_) == 2 else table

    def predict_proba(self, X: Any) -> np.ndarray:
        """(items, classes) probabilities, calibrated by leaving examples out."""
        with self._comparison(X) as comparison:
            votes = self._voter.vote(comparison, len(self.classes_))
            temperature = self._voter.temperature(comparison)
        return _with_clear_winners(softmax(votes.table() / temperature, axis=1), votes)

    def is_unknown(self, X: Any) -> np.ndarray:
        """Whether each item is like none of the classes, as `classify(unknown=True)` decides."""
        with self._comparison(X) as comparison:
            return self._voter.strangers(comparison, self._voter.vote(comparison))

    @contextmanager
    def _comparison(self, X: Any) -> Iterator[Comparison]:
        check_is_fitted(self)
        gallery, options = self._voter.gallery, self._options()
        asked = find_queries(gallery.collection, self._items(X, reset=False))
        with runtime_for(gallery.method, options) as runtime:
            yield Comparison(gallery, opened(asked, gallery.method, runtime), runtime, options)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write one file that needs neither pickle nor the examples' files."""
        check_is_fitted(self)
        state = {
            "parameters": {name: _plain(getattr(self, name)) for name in _SAVED_PARAMETERS},
            "classes": [_plain(label) for label in self.classes_],
            "classes_dtype": self.classes_.dtype.str,
            "shape": _plain(self._shape),
            "columns": getattr(self, "n_features_in_", None),
            "column_names": _plain(getattr(self, "feature_names_in_", None)),
        }
        saved_classifier.write(path, self._voter, state, self._options(), overwrite)

    @classmethod
    def load(cls, path: PathLike, **resources: Any) -> CompressionClassifier:
        """A saved classifier, to run with these `device`, `threads`, `memory` and `client`."""
        model = cls(**resources)
        with container.opened(path, saved_classifier.KIND, saved_classifier.VERSION) as contents:
            state = contents.meta["estimator"]
            for name in _SAVED_PARAMETERS:
                value = state["parameters"][name]
                setattr(model, name, tuple(value) if isinstance(value, list) else value)
            model.classes_ = np.array(state["classes"], state["classes_dtype"])
            model._shape = state["shape"] and tuple(state["shape"])
            if state["columns"] is not None:
                model.n_features_in_ = state["columns"]
            if state["column_names"] is not None:
                model.feature_names_in_ = np.array(state["column_names"], object)
            model._voter = saved_classifier.voter_in(contents, model._options())
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # On tables of a few features, which are no images.
        return tags

    def _options(self) -> Options:
        return Options(
            self.method,
            rerank=self.rerank,
            vote=self.vote,
            augment=self.augment,
            reading=self._reading(),
            resources=self._resources(),
        )


def _with_clear_winners(table: np.ndarray, votes: Votes) -> np.ndarray:
    """Ties are broken as `predict` breaks them, so that `argmax` agrees with it."""
    tied = np.flatnonzero(table.argmax(axis=1) != votes.winners)
    table[tied, votes.winners[tied]] = np.nextafter(table[tied].max(axis=1), np.inf)
    return table


def _plain(value: Any) -> Any:
    """`value` in JSON's types."""
    return np.asarray(value).tolist()
