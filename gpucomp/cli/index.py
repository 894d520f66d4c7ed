"""index add, remove and info."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.options import AsJson, Labels, Unlabelled, computes
from gpucomp.cli.reading import reads

app = typer.Typer(
    no_args_is_help=True,
    help="A gallery on disk that can grow.\n\nExample: gpucomp index add photos.index photos",
)

IndexPath = Annotated[Path, typer.Argument(metavar="INDEX", help="The index's folder.")]
Items = Annotated[list[str], typer.Argument(metavar="ITEMS...", help="Files, folders or a stack.")]


@app.command()
@computes
@reads
def add(
    index: IndexPath,
    items: Items,
    resources: Any,
    reading: Any,
    labels: Labels = None,
    unlabelled: Unlabelled = None,
    prune: Annotated[
        bool,
        typer.Option("--prune", help="Remove the items of these folders whose files are gone."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Add what is new or changed, and make the index if need be.

    Example: gpucomp index add photos.index photos
    """
    from gpucomp import Index
    from gpucomp.similarity import Options

    opened = Index.with_options(index, Options(reading=reading, resources=resources))
    counts = opened.add(items, labels, prune=prune, unlabelled=unlabelled or ())._asdict()
    if as_json:
        console.print_json({**counts, "items": len(opened)})
    else:
        done = [f"{count} {what}" for what, count in counts.items() if count or what == "added"]
        print(f"{', '.join(done)}; {index} holds {len(opened)}")


@app.command()
def remove(index: IndexPath, items: Items, as_json: AsJson = False) -> None:
    """Remove items from the index. Their files are not touched, and need not exist.

    Example: gpucomp index remove photos.index photos/2019
    """
    from gpucomp import Index

    opened = Index(index)
    removed = opened.remove(items)
    if as_json:
        console.print_json({"removed": removed, "items": len(opened)})
    else:
        print(f"{removed} removed; {index} holds {len(opened)}")


@app.command()
def info(index: IndexPath, as_json: AsJson = False) -> None:
    """What an index holds.

    Example: gpucomp index info photos.index --json
    """
    from gpucomp import Index

    facts = Index(index).info()._asdict()
    if as_json:
        console.print_json(facts)
    else:
        for name, value in facts.items():
            if value is not None:
                print(f"{name.replace('_', ' '):<15}{value}")
