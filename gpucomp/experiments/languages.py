"""Benedetto, Caglioti and Loreto's experiment, from which Heidemann and Ritter start."""

from pathlib import Path

import numpy as np

from gpucomp.errors import InputError
from gpucomp.experiments import data, recognition
from gpucomp.experiments.plan import Plan
from gpucomp.experiments.results import Findings, Score
from gpucomp.io.labels import labels_for

TAKES = ("methods",)

_METHODS = ("gzip", "bzip2", "context")
_MEMORISED_TENTHS = 7
_SHORTEST = 100  # Characters in a line that is worth asking about.


def run(folder: Path, plan: Plan) -> Findings:
    methods = recognition.methods_of(plan, _METHODS)
    given = data.given_split(folder, plan, are_images=False)
    gallery, queries = given or _split_lines(folder, plan)
    scores, count = [], len(queries.labels)
    for method in methods:
        asked = queries.take(recognition.queries_for(method, np.ones(count, bool), plan))
        # The unknown text is appended to the known one.
        best = recognition.similarities(method, gallery.items, asked.items, plan).argmax(axis=0)
        scores.append(Score.of(method, "recognised", gallery.labels[best] == asked.labels, count))
    how = (
        f"The first {_MEMORISED_TENTHS}0% of each language's lines are memorised, and its later "
        f"lines of {_SHORTEST} characters or more are asked."
    )
    notes = [
        f"{count:,} texts in {len(set(gallery.labels))} languages. {'' if given else how}".strip(),
        "Heidemann and Ritter describe this method for text but give no figure for it.",
    ]
    return Findings("Languages recognised, in percent", "", scores, notes)


def _split_lines(folder: Path, plan: Plan) -> list[data.Dataset]:
    """A language is a folder of texts or, where all texts share a folder, a file."""
    found = data.find(folder, are_images=False)
    folders = labels_for(found.names)
    texts = data.load(found, plan, folders if len(set(folders)) > 1 else found.names)
    lines: dict[str, list[bytes]] = {}
    for text, language in zip(*texts, strict=True):
        lines.setdefault(language, []).extend(filter(bytes.strip, text.tobytes().splitlines()))
    known, unknown = [], []
    for language, own in lines.items():
        cut = max(1, len(own) * _MEMORISED_TENTHS // 10)
        known.append((b"\n".join(own[:cut]), language))
        long = (line for line in own[cut:] if len(line.decode(errors="replace")) >= _SHORTEST)
        unknown += [(line, language) for line in long]
    if len(known) < 2 or not unknown:
        raise InputError(
            f"{folder}: the experiment needs a text or a folder for each of two languages or more, "
            f"with a paragraph to a line and some of {_SHORTEST} characters or more"
        )
    return [
        data.Dataset(
            [np.frombuffer(text, np.uint8) for text, _ in side],
            np.array([language for _, language in side]),
        )
        for side in (known, unknown)
    ]
