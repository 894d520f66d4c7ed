"""compare, matrix, neighbors, cluster, search and tree."""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.comparing import compares, ranks
from gpucomp.cli.options import AsJson, Overwrite, Report, TableOutput, computes
from gpucomp.cli.reading import reads

app = typer.Typer()

Gallery = Annotated[str, typer.Argument(metavar="GALLERY", help="A folder, a stack or an index.")]
Items = Annotated[
    list[str], typer.Argument(metavar="ITEMS...", help="Files and folders, a stack or an index.")
]
Queries = Annotated[
    list[str], typer.Argument(metavar="QUERY...", help="Files and folders, or a stack.")
]
K = Annotated[int, typer.Option("-k", metavar="K", help="Matches for each query.")]


def inputs(gallery: Any, queries: Any, *others: Path | None) -> Iterator[str | Path | None]:
    return chain(gallery.documents(), queries.documents() if queries else (), others)


def print_result(found: Any, output: Path | None, as_json: bool) -> None:
    if output is None or as_json:
        found.table().print(sys.stdout, as_json)


@app.command()
@compares
def compare(
    a: Annotated[str, typer.Argument(metavar="A")],
    b: Annotated[str, typer.Argument(metavar="B")],
    options: Any,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="why.png", help="Map each pixel's cost in bits."),
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """The sizes, the similarity and the distance of two items.

    Example: gpucomp compare cat.png lynx.png --method gzip
    """
    from gpucomp import similarity

    pair = similarity.compare(a, b, options)
    if output is not None:
        from gpucomp.reports.why import draw_why

        draw_why(pair, output, overwrite=overwrite)
    measures = {"similarity": pair.similarity, "distance": pair.distance}
    match = pair.match() if options.verifies else None
    if as_json:
        found = {"method": pair.method, "sizes": pair.sizes, **measures}
        console.print_json({"a": a, "b": b, **found, **({"match": match} if match else {})})
        return
    for name, bits in pair.sizes.items():
        size = f"{bits} bits" if "ab" in pair.sizes else f"{bits:.4f} bits a sample"
        print(f"{f'S({name})':<12}{size}")
    for name, value in measures.items():
        print(f"{name:<12}{value:.7g}")
    if match:
        print(f"{'match':<12}{match}")


@app.command()
@compares
def matrix(
    items: Items,
    options: Any,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="FILE", help="A .npy, .csv or .png file. Default: print CSV."
        ),
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """The scores of all pairs.

    A picture has the items in tree order. An interrupted run goes on when repeated.

    Example: gpucomp matrix photos -o distances.npy
    """
    from gpucomp import similarity
    from gpucomp.io.outputs import FIGURES, Guard
    from gpucomp.similarity.retrieval.matrices import matrix_table

    source = similarity.find(items, options.reading)
    if output is None:
        names, scores = similarity.matrix(source, options)
        if as_json:
            console.print_json({"items": names, "matrix": scores.tolist()})
        else:
            matrix_table(names, scores).print(sys.stdout)
        return
    suffixes = ".npy", ".csv", ".png", ".svg"
    target = Guard(source.paths(), overwrite).claim(output, "matrix", suffixes)
    if target.suffix not in FIGURES:
        names = similarity.write_matrix(source, target, options)
    else:
        from gpucomp.reports.trees import draw_matrix

        names = draw_matrix(source, target, options)
    if as_json:
        console.print_json({"items": names, "output": str(output)})


@app.command()
@ranks
def neighbors(
    gallery: Items,
    options: Any,
    k: K = 10,
    within: Annotated[
        float | None,
        typer.Option(metavar="DISTANCE", help="List the groups that pairs this close connect."),
    ] = None,
    output: TableOutput = None,
    report: Report = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Each item's K nearest other items. With -o, an interrupted run goes on when repeated.

    Example: gpucomp neighbors photos -k 5 -o neighbors.csv
    """
    from gpucomp import similarity
    from gpucomp.io.outputs import Guard

    source = similarity.find(gallery, options.reading)
    guard = Guard(source.paths(), overwrite)
    table, page = guard.table(output), guard.report(report)
    found: Any
    if within is None:
        found = similarity.neighbors(source, k, options, table)
    else:
        found = similarity.groups_within(source, within, options, table)
    print_result(found, output, as_json)
    if page is not None:
        from gpucomp.reports import retrieval

        (retrieval.write_matches if within is None else retrieval.write_groups)(found, page)


@app.command()
@computes
@reads
def cluster(
    items: Items,
    resources: Any,
    reading: Any,
    output: TableOutput = None,
    report: Report = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Group the pictures of each scene, object or burst, the sharpest first.

    Nothing is moved. A picture that is like no other is a cluster of its own.

    Example: gpucomp cluster photos -o clusters.csv --report clusters.html
    """
    from gpucomp import similarity
    from gpucomp.io.outputs import Guard

    source = similarity.find(items, reading)
    guard = Guard(source.paths(), overwrite)
    table, page = guard.table(output), guard.report(report)
    options = similarity.Options(reading=reading, resources=resources)
    found = similarity.cluster(source, options, table)
    print_result(found, output, as_json)
    sizes = [len(members) for members in found.members if len(members) > 1]
    console.say(f"{sum(sizes):,} of {len(found.items):,} items lie in {len(sizes):,} clusters")
    if page is not None:
        from gpucomp.reports.retrieval import write_groups

        write_groups(found, page)


@app.command()
@ranks
def search(
    gallery: Gallery,
    queries: Queries,
    options: Any,
    k: K = 10,
    output: TableOutput = None,
    report: Report = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """The K best matches in a gallery for each query.

    Example: gpucomp search photos new.jpg -k 5 --report matches.html
    """
    from gpucomp import similarity
    from gpucomp.io.outputs import Guard

    source, asked = similarity.find_both(gallery, queries, options.reading)
    guard = Guard(inputs(source, asked), overwrite)
    table, page = guard.table(output), guard.report(report)
    found = similarity.search(source, asked, k, options)
    if table is not None:
        found.save(table)
    print_result(found, output, as_json)
    if page is not None:
        from gpucomp.reports.retrieval import write_matches

        write_matches(found, page)


@app.command()
@compares
def tree(
    items: Items,
    options: Any,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="A .nwk, .svg or .png file. Default: print Newick.",
        ),
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """A neighbour-joining tree of up to 10,000 images or other files.

    Example: gpucomp tree texts -o languages.svg
    """
    from gpucomp.io.outputs import Guard
    from gpucomp.reports import trees
    from gpucomp.similarity import find
    from gpucomp.similarity.tree import family

    source = find(items, options.reading)
    guard = Guard(source.paths(), overwrite)
    target = guard.claim(output, "tree", trees.SUFFIXES) if output else None
    found = family(source, options)
    if target is not None:
        trees.write_tree(found, target)
    if as_json:
        console.print_json({"items": found.items.names, "newick": trees.newick(found)})
    elif output is None:
        print(trees.newick(found))
