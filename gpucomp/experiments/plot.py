"""An experiment's findings as a picture."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gpucomp.experiments.results import Findings, Score
from gpucomp.io.files import PathLike
from gpucomp.reports.figures import drawing, plain

_PAPER = {"marker": "D", "markersize": 8, "markerfacecolor": "none", "linestyle": "none"}


def draw_findings(findings: Findings, path: PathLike) -> None:
    """Our figures as curves or bars, with their intervals, and the published ones as diamonds."""
    settings, methods = findings.settings, findings.by_method()
    curves = len(settings) > 3
    step = (0.3 if curves else 0.8) / len(methods)
    with drawing(path, 8.5, 4.8) as figure:
        axes = figure.subplots()
        for number, (method, scores) in enumerate(methods.items()):
            places = np.array([settings.index(score.setting) for score in scores], float)
            places += (number - (len(methods) - 1) / 2) * step
            shares, colour = [100 * score.share for score in scores], f"C{number}"
            if curves:
                axes.plot(places, shares, "o-", markersize=4, color=colour, label=method)
            else:
                axes.bar(places, shares, 0.9 * step, color=colour, alpha=0.6, label=method)
            for place, score in zip(places, scores, strict=True):
                _annotate(axes, place, score, colour if curves else "black")
        handles = axes.get_legend_handles_labels()[0]
        if any(score.published for score in findings.scores):
            handles.append(Line2D([], [], color="black", label="published", **_PAPER))  # type: ignore[arg-type]
        figure.legend(handles=handles, loc="outside right center", frameon=False)
        axes.set_xticks(range(len(settings)), map(plain, settings))
        axes.set(title=findings.title, xlabel=findings.heading)
        axes.set_ylim(top=101.5)
        axes.grid(axis="y", alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)


def _annotate(axes: Axes, place: float, score: Score, colour: str) -> None:
    if score.interval:
        axes.vlines(place, 100 * score.interval[0], 100 * score.interval[1], color=colour)
    if score.published:
        axes.plot(place, 100 * score.published, color=colour, **_PAPER)  # type: ignore[arg-type]
