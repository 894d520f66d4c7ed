"""`gpucomp pca`: eigenimages and their uses."""

import typer

from gpucomp.cli.pca import fitting, labelling

app = typer.Typer(
    no_args_is_help=True,
    help="Eigenimages of same-size images: compress, classify and recognise.\n\n"
    "Example: gpucomp pca fit faces -o faces.pca",
)
app.add_typer(fitting.app)
app.add_typer(labelling.app)
