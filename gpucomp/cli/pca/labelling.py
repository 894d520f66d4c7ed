"""`pca classify`, `enroll`, `remove` and `identify`."""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.options import AsJson, Labels, Overwrite, TableOutput, Unlabelled, computes
from gpucomp.cli.pca.options import Components, Items, Spectrum, Variance, size_of
from gpucomp.cli.reading import reads
from gpucomp.errors import InputError

app = typer.Typer()

Queries = Annotated[list[str], typer.Argument(metavar="QUERY...", help="The images to label.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `pca fit`.")]
QueryLabels = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The true labels, to count errors. Default: folder names."),
]


@app.command()
@computes
@reads
def classify(
    gallery: Annotated[str, typer.Argument(help="A folder or a stack of labelled images.")],
    queries: Queries,
    reading: Any,
    resources: Any,
    output: TableOutput = None,
    labels: Labels = None,
    unlabelled: Unlabelled = None,
    query_labels: QueryLabels = None,
    components: Components = None,
    variance: Variance = None,
    classifier: Annotated[
        str,
        typer.Option(metavar="nearest|linear", help="Nearest neighbour or logistic regression."),
    ] = "nearest",
    spectrum: Spectrum = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Label each QUERY by its coefficients in the eigenimages of GALLERY.

    The score is a distance in grey levels for the nearest neighbour, and a probability for the
    linear classifier.

    Example: gpucomp pca classify gallery queries -n 50 --classifier linear
    """
    from gpucomp import pca
    from gpucomp.io.outputs import Guard

    size = size_of(components, variance)
    known, asked = pca.images_of(gallery, reading), pca.images_of(queries, reading)
    if not known.are_images:
        raise InputError(f"{gallery}: give labelled images; a model is asked with `pca identify`")
    table = Guard([*known.paths(), *asked.paths(), labels, query_labels], overwrite).table(output)
    given = known.labels(labels, unlabelled or ())
    answers = pca.classify(
        known, asked, given, components=size, classifier=classifier, spectrum=spectrum,
        resources=resources,
    )  # fmt: skip
    truth = pca.true_labels(answers, asked, query_labels, () if labels else given)
    accuracy = answers.accuracy(truth) if truth else None
    _write(answers, table, {"accuracy": accuracy} if as_json else None)
    if truth:
        console.say(f"accuracy {accuracy:.2%} on {sum(map(bool, truth)):,} queries")


@app.command()
@computes
@reads
def enroll(
    model: ModelFile,
    items: Items,
    reading: Any,
    resources: Any,
    labels: Labels = None,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="One label for all of ITEMS.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Add people, or fingers, to the gallery in MODEL. Its eigenimages stay as they are.

    Example: gpucomp pca enroll faces.pca ann1.png ann2.png --label Ann
    """
    from gpucomp import pca

    if labels and label is not None:
        raise InputError("give --label or --labels, not both")
    collection = pca.images_of(items, reading)
    names = labels if label is None else [label] * len(collection)
    _update(model, lambda old: pca.enroll(old, collection, names, resources=resources), as_json)


@app.command()
def remove(
    model: ModelFile,
    labels: Annotated[list[str], typer.Argument(metavar="LABEL...", help="Who is to go.")],
    as_json: AsJson = False,
) -> None:
    """Take people out of the gallery in MODEL.

    Example: gpucomp pca remove faces.pca Ann
    """
    from gpucomp import pca

    _update(model, lambda old: pca.remove(old, labels), as_json)


@app.command()
@computes
@reads
def identify(
    model: ModelFile,
    queries: Queries,
    reading: Any,
    resources: Any,
    output: TableOutput = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="DISTANCE", help="Default: where the gallery's two errors are equal."),
    ] = None,
    false_accepts: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Calibrate for this rate instead, as in 0.01."),
    ] = None,
    query_labels: QueryLabels = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Name the enrolled person nearest to each QUERY, or answer "unknown".

    The score is the RMS difference from that person's nearest image, in grey levels.

    Example: gpucomp pca identify faces.pca visitors --false-accepts 0.01
    """
    from gpucomp import pca
    from gpucomp.io.outputs import Guard

    if threshold is not None and false_accepts is not None:
        raise InputError("give --threshold or --false-accepts, not both")
    loaded, asked = pca.Model.load(model), pca.images_of(queries, reading)
    table = Guard([model, *asked.paths(), query_labels], overwrite).table(output)
    summary: dict[str, Any] = {}
    if threshold is None:
        threshold, expected = pca.calibrate(loaded, false_accepts, resources=resources)
        console.say(f"threshold {threshold:.4g}, which gives the gallery {_errors(expected)}")
        summary["gallery"] = dict(zip(expected._fields[:2], expected, strict=False))
    answers = pca.identify(loaded, asked, threshold, resources=resources)
    summary["threshold"] = threshold if math.isfinite(threshold) else None
    if truth := pca.true_labels(answers, asked, query_labels, loaded.labels, open_set=True):
        rates = pca.error_rates(answers, truth, loaded.labels)
        console.say(f"the queries have {_errors(rates)}")
        summary |= rates._asdict()
    _write(answers, table, summary if as_json else None)


def _update(path: Path, change: Callable[[Any], Any], as_json: bool) -> None:
    from gpucomp.pca import Model

    model = Model.update(path, change)
    count, people = len(model.labels), len(set(model.labels))
    if as_json:
        console.print_json({"items": count, "labels": people})
    else:
        print(f"the gallery in {path} has {count:,} images under {people:,} labels")


def _errors(rates: Any) -> str:
    named = zip(rates, ("false accepts", "false rejects", "misnamed"), strict=True)
    return ", ".join(f"{share:.1%} {name}" for share, name in named if share is not None)


def _write(answers: Any, output: Any, summary: dict[str, Any] | None) -> None:
    """The table, to `output` or standard output, or inside the JSON document `summary`."""
    if output:
        answers.save(output)
    if summary is not None:
        console.print_json({**summary, "results": answers.to_json()})
    elif not output:
        answers.table().print(sys.stdout)
