"""tree."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.comparing import compares
from gpucomp.cli.options import AsJson, Overwrite
from gpucomp.cli.similarity import Items

app = typer.Typer()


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
