"""classify, evaluate and embed."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.comparing import labelling
from gpucomp.cli.options import AsJson, Labels, Overwrite, Report, TableOutput, Unlabelled, computes
from gpucomp.cli.reading import reads
from gpucomp.cli.similarity import Gallery, Items, Queries, inputs, print_result

app = typer.Typer()


@app.command()
@labelling
def classify(
    gallery: Gallery,
    queries: Queries,
    options: Any,
    labels: Labels = None,
    unlabelled: Unlabelled = None,
    unknown: Annotated[
        bool, typer.Option("--unknown", help="Say unknown of a query like none of the classes.")
    ] = False,
    output: TableOutput = None,
    report: Report = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Label each query from a gallery of examples.

    Example: gpucomp classify examples unsorted -o labels.csv
    """
    from gpucomp import similarity
    from gpucomp.io.outputs import Guard

    source, asked = similarity.find_both(gallery, queries, options.reading)
    guard = Guard(inputs(source, asked, labels), overwrite)
    table, page = guard.table(output), guard.report(report)
    found = similarity.classify(
        source, asked, labels, options, unknown=unknown, unlabelled=unlabelled or ()
    )
    if table is not None:
        found.save(table)
    print_result(found, output, as_json)
    if page is not None:
        from gpucomp.reports.classification import write_classification

        write_classification(found, page)


@app.command()
@labelling
def evaluate(
    gallery: Gallery,
    options: Any,
    queries: Annotated[
        list[str] | None,
        typer.Argument(metavar="[QUERIES]...", help="Default: leave each item out in turn."),
    ] = None,
    labels: Labels = None,
    unlabelled: Unlabelled = None,
    query_labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The queries' labels. Default: as for the gallery."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="FILE", help="Write a row an item, the most suspect first."
        ),
    ] = None,
    report: Report = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Score a method on labelled items, and find the labels that may be wrong.

    Gives accuracy, success at k, mean average precision and the confusion matrix.

    Example: gpucomp evaluate examples -o suspects.csv
    """
    from gpucomp import similarity
    from gpucomp.io.images.stacks import is_stack
    from gpucomp.io.outputs import Guard

    source, asked = similarity.find_both(gallery, queries or None, options.reading)
    guard = Guard(inputs(source, asked, labels, query_labels), overwrite)
    table, page = guard.table(output), guard.report(report)
    if query_labels is None and labels is not None and not is_stack(labels):
        query_labels = labels
    result = similarity.evaluate(
        source, asked, labels, query_labels, options, unlabelled=unlabelled or ()
    )
    if table is not None:
        result.save(table)
    if page is not None:
        from gpucomp.reports.classification import write_evaluation

        write_evaluation(result, page)
    if as_json:
        console.print_json(result.to_json())
    else:
        _print_evaluation(result)


def _print_evaluation(result: Any) -> None:
    right, count = (result.truth == result.predicted).sum(), len(result.truth)
    print(f"accuracy                {result.accuracy:.2%} ({right} of {count})")
    print(f"mean average precision  {result.mean_average_precision:.2%}\n")
    console.print_table(
        ["k", *map(str, result.success)],
        [["success", *(f"{s:.1%}" for s in result.success.values())]],
    )
    print()
    if len(result.classes) <= 12:
        rows = ([name, *row] for name, row in zip(result.classes, result.confusion, strict=True))
        console.print_table(["true \\ found", *result.classes], rows)
    elif mistakes := result.mistakes()[:10]:
        console.print_table(["true", "found", "queries"], mistakes)


@app.command()
@computes
@reads
def embed(
    items: Items,
    resources: Any,
    reading: Any,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE.npy", help="A float32 row an item.")
    ],
    names: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table of each row's item. Default: print it as CSV."),
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Vectors for other tools, whose Euclidean distance follows the context distance.

    Example: gpucomp embed photos -o features.npy --names features.csv
    """
    from gpucomp import similarity
    from gpucomp.io.outputs import Guard
    from gpucomp.io.tables import Table
    from gpucomp.similarity.retrieval.embedding import KIND

    source = similarity.find(items, reading)
    guard = Guard(source.paths(), overwrite)
    vectors, listing = guard.claim(output, KIND, [".npy"]), guard.table(names)
    options = similarity.Options(reading=reading, resources=resources)
    written = similarity.write_embedding(source, vectors, options)
    table = Table(("item", "row"), [(name, row) for row, name in enumerate(written)], ("item",))
    if listing is not None:
        table.save(listing)
    if listing is None or as_json:
        table.print(sys.stdout, as_json)
