"""Classification by compression as a scikit-learn estimator, and its file."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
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
from gpucomp.io.images.depth import Scale
from gpucomp.io.items import Collection, Reading
from gpucomp.io.outputs import Guard
from gpucomp.similarity import methods, workload
from gpucomp.similarity.classification import few_examples, ridge
from gpucomp.similarity.classification.scores import ClassScores
from gpucomp.similarity.classification.voting import Voter
from gpucomp.similarity.comparison import Comparison, find, find_queries, opened, runtime_for
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.local import features
from gpucomp.similarity.options import Options
from gpucomp.similarity.retrieval.estimator_input import ItemEstimator

_SAVED_PARAMETERS = "method", "rerank", "vote", "augment", "grey", "resize", "image_shape"

KIND, VERSION = "compression classifier", 1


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
        table = _break_ties(votes.table(), votes)
        return table[:, 1] - table[:, 0] if len(self.classes_) == 2 else table

    def predict_proba(self, X: Any) -> np.ndarray:
        """(items, classes) probabilities, calibrated by leaving examples out."""
        with self._comparison(X) as comparison:
            votes = self._voter.vote(comparison, len(self.classes_))
            temperature = self._voter.temperature(comparison)
        return _break_ties(softmax(votes.table() / temperature, axis=1), votes)

    def is_unknown(self, X: Any) -> np.ndarray:
        """Whether each item is like none of the classes, as `classify(unknown=True)` decides."""
        with self._comparison(X) as comparison:
            return self._voter.is_unknown(comparison, self._voter.vote(comparison))

    @contextmanager
    def _comparison(self, X: Any) -> Iterator[Comparison]:
        check_is_fitted(self)
        gallery, options = self._voter.gallery, self._options()
        asked = find_queries(gallery.collection, self._items(X, reset=False))
        work = workload.searching(gallery.collection, asked, options.verifies)
        with runtime_for(gallery.method, options, work) as runtime:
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
        _write(path, self._voter, state, self._options(), overwrite)

    @classmethod
    def load(cls, path: PathLike, **resources: Any) -> CompressionClassifier:
        """A saved classifier, to run with these `device`, `threads`, `memory` and `client`."""
        model = cls(**resources)
        with container.opened(path, KIND, VERSION) as contents:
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
            model._voter = _voter_in(contents, model._options())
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


def _break_ties(table: np.ndarray, votes: ClassScores) -> np.ndarray:
    """Ties are broken as `predict` breaks them, so that `argmax` agrees with it."""
    tied = np.flatnonzero(table.argmax(axis=1) != votes.winners)
    table[tied, votes.winners[tied]] = np.nextafter(table[tied].max(axis=1), np.inf)
    return table


def _plain(value: Any) -> Any:
    """`value` in JSON's types."""
    return np.asarray(value).tolist()


def _write(
    path: PathLike, voter: Voter, estimator: dict[str, Any], options: Options, overwrite: bool
) -> None:
    """Save a voter, with what its `estimator` must remember, as JSON.

    The file holds what describes the examples, and nothing that was fitted to them. The regression
    and its calibration are worked out again from those, so that later releases can improve them.
    """
    gallery, items = voter.gallery, voter.gallery.collection
    output = Guard(items.paths(), overwrite).claim(path, KIND)
    meta = {
        "estimator": estimator,
        "are_images": items.are_images,
        "reading": asdict(items.reading.conversions()),
        "scale": asdict(items.scale),
        "by_ridge": voter.by_ridge,
        "augmentation": voter.augmented and voter.augmented.kind,
    }
    arrays = {"classes": voter.classes.astype(np.int32)}
    if (specification := gallery.method.specification) and not options.rerank:
        meta |= {"signature": specification.id, "features": features.VERSION}
        arrays["signatures"] = gallery.signatures[:]
        values = gallery.known_features or [b""] * len(gallery)
        arrays |= _packed("features", [np.frombuffer(value, np.uint8) for value in values])
    else:
        arrays |= _packed("items", [gallery.item(row) for row in range(len(gallery))])
    if voter.augmented is not None:
        arrays["views"] = voter.augmented.views
    container.save(output, KIND, VERSION, meta, arrays)


#: Kernels look these values up in tables that are only as long as their types need.
_TYPES = {"signatures": np.uint16, "views": np.uint16, "items": np.uint8, "features": np.uint8}


def _voter_in(contents: container.Unpacked, options: Options) -> Voter:
    """The voter of an opened file."""
    meta, arrays = contents.meta, contents.arrays
    classes = arrays["classes"].astype(np.int64)
    if any(arrays[name].dtype != kind for name, kind in _TYPES.items() if name in arrays):
        raise ValueError("an array is of the wrong type")
    names = [f"example {row}" for row in range(len(classes))]
    sources = _unpacked("items", arrays) if "items" in arrays else [None] * len(names)
    reading, scale = Reading(**meta["reading"] | {"strict": True}), Scale.from_meta(meta["scale"])
    items = Collection(names, sources, meta["are_images"], (), reading, scale)
    if "items" in arrays:
        with Comparison.open(items, None, options) as comparison:
            gallery = comparison.gallery.subset(np.arange(len(items)), Backend())
    else:
        gallery = _stored_gallery(items, contents, options)
    if len(gallery.signatures) != len(classes) or not 0 <= classes.min() <= classes.max() < len(
        meta["estimator"]["classes"]
    ):
        raise ValueError("the examples and their classes differ")
    augmented = None
    if meta["augmentation"]:
        views = arrays["views"].reshape(len(classes), -1, few_examples.WIDTH)
        augmented = few_examples.Augmented(meta["augmentation"], views)
    return Voter(gallery, classes, meta["by_ridge"], augmented)


def _stored_gallery(items: Collection, contents: container.Unpacked, options: Options) -> Gallery:
    method = methods.named(options.method)
    with runtime_for(method, options, work=0) as runtime:
        method = method.fitted(items, runtime)
    assert method.specification is not None
    meta = contents.meta
    if meta["signature"] != method.specification.id or meta["features"] not in features.COMPARABLE:
        raise InputError("this classifier's examples were described by a newer gpucomp; upgrade")
    signatures = contents.arrays["signatures"].reshape(-1, method.specification.width)
    local = [value.tobytes() for value in _unpacked("features", contents.arrays)]
    return Gallery(items, np.arange(len(items)), method, signatures, local)


def _packed(name: str, values: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """uint8 arrays of up to three axes, end to end, and their shapes, filled up with −1."""
    shapes = np.array([(*value.shape, -1, -1)[:3] for value in values], np.int64)
    return {name: np.concatenate([value.ravel() for value in values]), f"{name}_shapes": shapes}


def _unpacked(name: str, arrays: dict[str, np.ndarray]) -> list[np.ndarray]:
    shapes = arrays[f"{name}_shapes"]
    values = np.split(arrays[name], abs(shapes).prod(axis=1).cumsum()[:-1])
    return [value.reshape(shape[shape >= 0]) for value, shape in zip(values, shapes, strict=True)]
