"""tree."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.comparing import compares
from gpucomp.cli.options import AsJson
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
    as_json: AsJson = False,
) -> None:
    """A neighbour-joining tree of up to 10,000 images or other files.

    Example: gpucomp tree texts -o languages.svg
    """
    from gpucomp.io.files import check_output
    from gpucomp.reports import trees
    from gpucomp.similarity import Source
    from gpucomp.similarity.tree import family

    source = Source.of(items, options.reading)
    if output is not None:
        check_output(output, source.paths(), trees.SUFFIXES)
    found = family(source, options)
    if output is not None:
        trees.write_tree(found, output)
    if as_json:
        console.print_json({"items": found.items.names, "newick": trees.newick(found)})
    elif output is None:
        print(trees.newick(found))
