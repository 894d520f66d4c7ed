"""HTML reports of classifications and evaluations. Each shows a bounded part of its result."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gpucomp.io.files import PathLike
from gpucomp.io.folders import natural_key
from gpucomp.reports import page
from gpucomp.reports.cards import CAPTION_LENGTH, MOST_CARDS, Card, CardMaker, claim
from gpucomp.reports.previews import shortened
from gpucomp.similarity import Classification, Evaluation
from gpucomp.similarity.classification.voting import costs_of

_MOST_CLASSES = 25
_MOST_MISTAKES = 40
_RANKS_OF_A_MISTAKE = 7
_ROW = 8  # Cards.
_MOST_ROWS_OF_A_LABEL = 3


class _Section(NamedTuple):
    """The `label` is None for the unknown queries."""

    label: str | None
    queries: int
    rows: list[list[Card]]


def write_classification(found: Classification, path: PathLike, *, overwrite: bool = False) -> None:
    """For each label, one of its examples beside the queries that were given it least surely."""
    path = claim(path, overwrite, found.queries, found.gallery)
    members: dict[str | None, list[int]] = defaultdict(list)
    for query in np.argsort(found.confidence, kind="stable").tolist():
        members[found.labels[query]].append(query)
    # If there are too many labels, those with the least sure queries are kept.
    labels = list(members)[: MOST_CARDS // _ROW]
    labels.sort(key=lambda label: (label is not None, natural_key(label or "")))
    room = _ROW * min(_MOST_ROWS_OF_A_LABEL, MOST_CARDS // _ROW // len(labels))
    shown = {label: members[label][: room - (label is not None)] for label in labels}
    examples = {label: found.gallery_labels.index(label) for label in labels if label is not None}

    deck, sections = CardMaker(), []
    query_cards = deck.cards(found.queries, (query for rows in shown.values() for query in rows))
    example_cards = deck.cards(found.gallery, examples.values())
    for label, queries in shown.items():
        cards = [query_cards[q]._replace(detail=f"{found.scores[q]:.3g}") for q in queries]
        if label is None:
            guesses = (shortened(found.guesses[query], CAPTION_LENGTH) for query in queries)
            cards = [c._replace(label=f"{g}?") for c, g in zip(cards, guesses, strict=True)]
        else:
            cards.insert(
                0, example_cards[examples[label]]._replace(detail="example", verdict="query")
            )
        rows = [cards[start : start + _ROW] for start in range(0, len(cards), _ROW)]
        name = label and shortened(label, CAPTION_LENGTH)
        sections.append(_Section(name, len(members[label]), rows))
    page.write_page(
        path,
        "classification",
        "Classification",
        sections=sections,
        pictures=deck.pictures,
        labels=len(members),
        queries=len(found.names),
        gallery=len(found.gallery),
    )


def write_evaluation(evaluation: Evaluation, path: PathLike, *, overwrite: bool = False) -> None:
    """The figures, the confusion matrix, and the worst mistakes beside their best matches."""
    matches = evaluation.matches
    path = claim(path, overwrite, matches.queries, matches.gallery)
    worst = _mistakes(evaluation)[:_MOST_MISTAKES].tolist()
    deck, mistakes = CardMaker(), []
    rankings = deck.rankings(matches, worst, _RANKS_OF_A_MISTAKE)
    for query, (own, *cards) in zip(worst, rankings, strict=True):
        truth, row = evaluation.truth[query], [own]
        classes = evaluation.gallery_classes[matches.indices[query]]
        for card, found in zip(cards, classes, strict=False):
            verdict = "right" if found == truth else "wrong"
            row.append(card._replace(label=_class_name(evaluation, found), verdict=verdict))
        taken_for = _class_name(evaluation, evaluation.predicted[query])
        mistakes.append((_class_name(evaluation, truth), taken_for, row))
    names, counts = _confusion(evaluation)
    page.write_page(
        path,
        "evaluation",
        "Evaluation",
        result=evaluation,
        wrong=int((evaluation.truth != evaluation.predicted).sum()),
        names=names,
        counts=counts,
        mistakes=mistakes,
        pictures=deck.pictures,
    )


def _class_name(evaluation: Evaluation, number: int) -> str:
    return shortened(evaluation.classes[number], CAPTION_LENGTH)


def _mistakes(evaluation: Evaluation) -> np.ndarray:
    """The wrong queries. The worst has its own class furthest down, and a wrong one closest."""
    matches = evaluation.matches
    wrong = np.flatnonzero(evaluation.truth != evaluation.predicted)
    others = evaluation.gallery_classes[matches.indices[wrong]] != evaluation.truth[wrong, None]
    depth = np.logical_and.accumulate(others, axis=1).sum(axis=1)
    return wrong[np.lexsort((costs_of(matches)[wrong, 0], -depth))]


def _confusion(evaluation: Evaluation) -> tuple[list[str], list[list[int]]]:
    """The columns' names and the counts, for the classes that take part in the most mistakes.

    Any other classes share a last column, and have no row.
    """
    truth, predicted, count = evaluation.truth, evaluation.predicted, len(evaluation.classes)
    wrong = truth != predicted
    involved = np.bincount(np.concatenate([truth[wrong], predicted[wrong]]), minlength=count)
    kept = np.sort(np.argsort(-involved, kind="stable")[:_MOST_CLASSES])
    place = np.full(count, len(kept))
    place[kept] = np.arange(len(kept))
    counts = np.zeros((len(kept) + 1,) * 2, int)
    np.add.at(counts, (place[truth], place[predicted]), 1)
    names = [_class_name(evaluation, number) for number in kept]
    if count > len(kept):
        names.append("(others)")
    return names, counts[: len(kept), : len(names)].tolist()
