"""Options that several `pca` commands share."""

from typing import Annotated, Any

import typer

from gpucomp.errors import InputError

Items = Annotated[
    list[str], typer.Argument(metavar="ITEMS...", help="Image files and folders, or one stack.")
]
Components = Annotated[
    float | None,
    typer.Option(
        "--components", "-n", metavar="N", help="A count, or a share such as 0.95. Default: 50."
    ),
]
Variance = Annotated[
    float | None, typer.Option(metavar="SHARE", help="Keep this share of the variance, as in 0.95.")
]
Spectrum = Annotated[
    bool,
    typer.Option("--spectrum", help="Use Fourier magnitudes, for images that are not aligned."),
]


def size_of(components: float | None, variance: float | None, psnr: float | None = None) -> Any:
    """The `pca.solvers.Size` that these options ask for, of which only one may be given."""
    from gpucomp.pca.solvers import DEFAULT_SIZE

    options = {"--components": components, "--variance": variance, "--psnr": psnr}
    if len(given := [name for name, value in options.items() if value is not None]) > 1:
        raise InputError(f"give {given[0]} or {given[1]}, not both")
    if variance is not None and not 0 < variance <= 1:
        raise InputError(f"--variance is a share between 0 and 1, as in 0.95, not {variance:g}")
    if variance is not None:
        return variance if variance < 1 else None
    if components is None:
        return DEFAULT_SIZE
    return int(components) if components.is_integer() else components
