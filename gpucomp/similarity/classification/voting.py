"""The one way in which `classify`, `evaluate`, `audit` and the estimator choose labels."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpucomp.backends import Backend
from gpucomp.errors import InputError
from gpucomp.similarity.classification import few_examples, ridge
from gpucomp.similarity.classification.few_examples import Augmented
from gpucomp.similarity.classification.ridge import Space
from gpucomp.similarity.classification.scores import LISTED, ClassScores, fit_temperature
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.graph import verification
from gpucomp.similarity.methods.block import Block
from gpucomp.similarity.options import Options
from gpucomp.similarity.retrieval.searching import Matches, matched, ranked

log = logging.getLogger(__name__)

#: Without regression, the classes of this many best matches have votes.
DEPTH = 10

# Under this vote, local features are looked at. A verified match then has the full vote.
_CONFIDENT, _VERIFIED = 0.6, 1.0
_LEFT_OUT = 256  # How many examples are left out to calibrate, if each costs as much as a query.
# The share of the left-out examples that `is_unknown` would reject: when the rest of their class is
# in the gallery, and when each is alone in its class and so is itself unknown to the rest.
_FALSE_REJECTS, _TRUE_REJECTS = 0.05, 0.75


@dataclass(frozen=True, eq=False)
class Voter:
    """A labelled gallery, ready to vote. What it works out is kept with the gallery.

    Attributes:
        classes: The class of each item, numbered from 0.
        by_ridge: Whether the votes come from regression. If not, a class's vote is the negative of
            the cost of its best match.
        augmented: The examples with their copies, if the gallery is small.
    """

    gallery: Gallery
    classes: np.ndarray
    by_ridge: bool
    augmented: Augmented | None = None

    @classmethod
    def of(cls, comparison: Comparison, classes: np.ndarray) -> Voter:
        gallery, options = comparison.gallery, comparison.options
        voter = cls(gallery, classes, _by_ridge(gallery, classes, options))
        key = "augmented", classes.tobytes(), options.augment, voter.by_ridge
        return replace(voter, augmented=gallery.derived(key, partial(voter._augment, comparison)))

    def _augment(self, comparison: Comparison) -> Augmented | None:
        kind = comparison.options.augment
        if kind == "none":
            return None
        try:
            if self.by_ridge and few_examples.suits(self.gallery):
                return few_examples.augmented(self.gallery, self.classes, kind, comparison.runtime)
        except InputError as error:  # An index holds no pixels.
            if kind != "auto":
                raise
            log.info("labelling by the signatures alone, which is less accurate: %s", error)
        if kind != "auto":
            raise InputError(
                f"`augment` needs the ridge vote, and a gallery of at most "
                f"{few_examples.MOST_EXAMPLES} images that are not tiny"
            )
        return None

    def vote(self, comparison: Comparison, k: int = 1, known: Matches | None = None) -> ClassScores:
        """Each query's k best classes. If the queries are the gallery, each is left out.

        Args:
            known: The queries' best matches, which are used if they are the ones needed.
        """
        votes = self._votes(comparison, k, known)
        if not self.by_ridge or not comparison.options.verifies:
            return votes
        unsure = np.flatnonzero(votes.values[:, 0] < _CONFIDENT)
        try:
            whole, part = verification.best_matches(comparison, unsure)
        except InputError as error:  # Queries from an index whose source files are unavailable.
            log.info("local features were not compared: %s", error)
            return votes
        for found, matches, value in (
            (whole >= 0, whole, _VERIFIED),
            ((whole < 0) & (part >= 0), part, _CONFIDENT),
        ):
            votes = votes.overridden(unsure[found], self.classes[matches[found]], value)
        return votes

    def _votes(self, comparison: Comparison, k: int, known: Matches | None) -> ClassScores:
        runtime = comparison.runtime
        if not self.by_ridge or len(self.gallery) > ridge.MOST_AT_ONCE:
            own_rows = np.arange(len(self.gallery)) if comparison.within else None
            return self._by_matches(comparison, self._matches(comparison, k, known), own_rows, k)
        if comparison.within:
            return ridge.leave_one_out(
                *self._examples(runtime.backend), self.classes, k, runtime.backend
            )
        queries = comparison.queries.block()
        if self.augmented is not None:
            try:
                queries = few_examples.views_of(comparison.queries, runtime)
            except InputError as error:
                log.info("labelling by the signatures alone, which is less accurate: %s", error)
                return replace(self, augmented=None)._votes(comparison, k, known)
        return self.regression(runtime.backend).vote(queries, k, runtime)

    def _matches(self, comparison: Comparison, k: int, known: Matches | None = None) -> Matches:
        """The matches that `_by_matches` needs."""
        if self.by_ridge:
            is_enough = known is not None and known.indices.shape[1] >= ridge.LOCAL_ITEMS
            return known if known and is_enough else ranked(comparison, ridge.LOCAL_ITEMS)
        options = comparison.options
        if known is not None and (known.fits is not None or not options.verifies):
            return known
        depth = min(DEPTH, options.candidates) if options.rerank else DEPTH
        return matched(comparison, depth if k > 1 else 1)

    def _by_matches(
        self, comparison: Comparison, matches: Matches, own_rows: np.ndarray | None, k: int
    ) -> ClassScores:
        rows, classes = matches.indices, self.classes
        if not self.by_ridge:
            return ClassScores.among(classes[rows], -costs_of(matches), k, classes.max() + 1)
        queries, runtime = comparison.queries, comparison.runtime
        return ridge.vote_locally(queries, self.gallery, classes, rows, own_rows, k, runtime)

    def _examples(self, backend: Backend) -> tuple[Space, Block]:
        if self.augmented is None:
            return Space.of(self.gallery, backend), self.gallery.block()
        return self.augmented.space.on(backend), self.augmented.block

    def regression(self, backend: Backend) -> ridge.Regression:
        """The gallery keeps it, on the host, for the next queries."""

        def fit() -> ridge.Regression:
            return ridge.Regression.of(*self._examples(backend), self.classes, backend).on(
                Backend()
            )

        return self.gallery.derived(self._key("regression"), fit).on(backend)

    def _key(self, *what: object) -> tuple[object, ...]:
        return *what, self.classes.tobytes(), self.by_ridge, self.augmented

    def fitted_temperature(self, votes: ClassScores, truth: np.ndarray) -> float:
        """The temperature for these votes, whose true classes are known where they are not −1."""
        # The costs of matches are in the method's own units, so theirs follows their spread.
        spread = float(np.mean(votes.values[:, 0] - votes.rest)) or 1.0
        return fit_temperature(votes, truth, ridge.TEMPERATURE if self.by_ridge else spread / 8)

    def temperature(self, comparison: Comparison) -> float:
        """What turns new queries' votes into probabilities."""
        if len(self.gallery) == 1:
            return 1.0
        trial = self._leave_one_out(comparison)
        return self.fitted_temperature(trial.votes, trial.truth)

    def is_unknown(self, comparison: Comparison, votes: ClassScores) -> np.ndarray:
        """Open-set rejection: whether each query scores lower than the left-out examples do."""
        has_pairs = np.bincount(self.classes).max() > 1
        if not has_pairs and not (self.by_ridge and len(self.gallery) > 2):
            raise InputError("`unknown=True` needs a class with two examples or more")
        trial = self._leave_one_out(comparison)
        usual = self._inlier_scores(trial.votes, trial.nearest)
        if has_pairs:
            least = np.quantile(usual[trial.truth >= 0], _FALSE_REJECTS)
        else:
            least = np.quantile(usual, _TRUE_REJECTS)
        if not self.by_ridge:
            return votes.values[:, 0] < least
        nearest = ranked(comparison, 1)
        is_remote = costs_of(nearest)[:, 0] > costs_of(trial.nearest)[:, 0].max()
        is_verified = votes.values[:, 0] == _VERIFIED
        return (is_remote | (self._inlier_scores(votes, nearest) < least)) & ~is_verified

    def _inlier_scores(self, votes: ClassScores, nearest: Matches) -> np.ndarray:
        """Far from every example, a regression may still give a high vote, so distance counts."""
        if not self.by_ridge:
            return votes.values[:, 0]
        return votes.values[:, 0] / np.sqrt(costs_of(nearest)[:, 0].clip(1e-9))

    def _leave_one_out(self, comparison: Comparison) -> _LeaveOneOut:
        options = comparison.options
        key = self._key("trial", options.rerank, options.verifies, options.candidates)
        return self.gallery.derived(key, partial(self._left_out, comparison))

    def _left_out(self, comparison: Comparison) -> _LeaveOneOut:
        """Some of the examples, each as a query of all the others."""
        gallery, backend = self.gallery, comparison.runtime.backend
        has_positives = np.bincount(self.classes)[self.classes] > 1
        rows = np.flatnonzero(has_positives) if has_positives.any() else np.arange(len(gallery))
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _LEFT_OUT)).astype(int)]
        asked = replace(comparison, queries=gallery.subset(rows, backend))
        nearest = _without(self._matches(asked, LISTED), rows)
        if self.by_ridge and len(gallery) <= ridge.MOST_AT_ONCE:
            votes = ridge.leave_one_out(
                *self._examples(backend), self.classes, LISTED, backend, rows
            )
        else:
            votes = self._by_matches(asked, nearest, rows, LISTED)
        return _LeaveOneOut(votes, np.where(has_positives, self.classes, -1)[rows], nearest)


@dataclass(frozen=True)
class _LeaveOneOut:
    """Left-out examples. `truth` is −1 for one that is alone in its class."""

    votes: ClassScores
    truth: np.ndarray
    nearest: Matches


def _by_ridge(gallery: Gallery, classes: np.ndarray, options: Options) -> bool:
    possible = gallery.method.specification is not None and not options.rerank
    if options.vote == "ridge" and not possible:
        raise InputError("`vote='ridge'` needs the context method, without `rerank`")
    if options.vote != "auto":
        return options.vote == "ridge"
    # With one text for each class, the nearest is the most likely source, which regression is not.
    return possible and (gallery.collection.are_images or bool(np.median(np.bincount(classes)) > 1))


def costs_of(matches: Matches) -> np.ndarray:
    """The scores of matches, with the lower the closer whatever the measure."""
    return matches.scores if matches.gallery.method.measure == "distance" else 0 - matches.scores


def _without(matches: Matches, own_rows: np.ndarray) -> Matches:
    """One match fewer for each query: its own row, or else its last."""
    others_first = np.argsort(matches.indices == own_rows[:, None], axis=1, kind="stable")
    kept = others_first[:, : max(1, others_first.shape[1] - 1)]
    indices, scores = (np.take_along_axis(a, kept, 1) for a in (matches.indices, matches.scores))
    return Matches(matches.queries, matches.gallery, indices, scores)
