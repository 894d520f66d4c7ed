"""`gpucomp fractal`: the domain score map, and the codec."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.options import AsJson, Grey, Overwrite, computes

app = typer.Typer(
    no_args_is_help=True,
    help="Score an image's self-similar blocks, or compress it with them.\n\n"
    "Example: gpucomp fractal encode photo.png -o photo.pifs",
)

Picture = Annotated[Path, typer.Argument(metavar="IMAGE", show_default=False)]


def _output(metavar: str, text: str) -> Any:
    return typer.Option("--output", "-o", metavar=metavar, help=text)


@app.command()
@computes
def scores(
    image: Picture,
    output: Annotated[Path, _output("FILE", "A picture (.png, .svg, .pdf) or the counts (.npy).")],
    resources: Any,
    threshold: Annotated[
        float, typer.Option(metavar="LEVELS", help="The largest RMS error, in grey levels.")
    ] = 8.0,
    block: Annotated[int, typer.Option(metavar="4|8|16", help="The side of a range.")] = 8,
    step: Annotated[int, typer.Option(metavar="PIXELS", help="The spacing of the domains.")] = 4,
    min_contrast: Annotated[
        float, typer.Option(metavar="LEVELS", help="Leave out ranges of less standard deviation.")
    ] = 0.0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Map how many of the image's blocks each of its domains can encode.

    Example: gpucomp fractal scores photo.png -o map.png --threshold 10
    """
    import numpy as np

    from gpucomp.fractal import domain_scores
    from gpucomp.io.files import replacing
    from gpucomp.io.images.decoding import read_image
    from gpucomp.io.outputs import FIGURES, Guard

    target = Guard([image], overwrite).claim(output, "score map", (*FIGURES, ".npy"))
    found = domain_scores(
        image, threshold, block=block, step=step, min_contrast=min_contrast, **resources.keywords()
    )
    if target.suffix == ".npy":
        with replacing(target) as partial, partial.open("wb") as file:
            np.save(file, found)
    else:
        from gpucomp.reports.fractal import draw_scores

        draw_scores(target, read_image(image, grey=True), found, threshold, block, step)
    top, left = (step * int(index) for index in np.unravel_index(found.argmax(), found.shape))
    if as_json:
        best = {"score": int(found.max()), "x": left, "y": top}
        console.print_json({"shape": found.shape, "best": best})
    else:
        print(
            f"{output}: {found.size:,} domains; the best, at x {left} and y {top}, "
            f"encodes {found.max():,} ranges within {threshold:g} grey levels"
        )


@app.command()
@computes
def encode(
    image: Picture,
    output: Annotated[Path, _output("FILE", "The compressed file, such as photo.pifs.")],
    resources: Any,
    quality: Annotated[
        float, typer.Option(metavar="1-100", help="Higher is more faithful, and larger.")
    ] = 50,
    grey: Grey = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Compress an image, and report the file's bits per pixel and its PSNR once decoded.

    Example: gpucomp fractal encode photo.png -o photo.pifs --quality 40
    """
    from gpucomp import fractal

    made = fractal.encode(
        image, output, quality=quality, grey=grey, overwrite=overwrite, **resources.keywords()
    )
    exact = math.isinf(made.psnr)
    if as_json:
        console.print_json(made._asdict() | {"psnr": None if exact else made.psnr})
    else:
        fidelity = "PSNR infinite (exact)" if exact else f"PSNR {made.psnr:.2f} dB"
        print(
            f"{output}: {made.bytes:,} bytes, {made.bits_per_pixel:.3f} bits per pixel, {fidelity}"
        )


@app.command()
@computes
def decode(
    file: Annotated[Path, typer.Argument(metavar="FILE", show_default=False)],
    output: Annotated[Path, _output("IMAGE", "The image to write, such as copy.png.")],
    resources: Any,
    iterations: Annotated[
        int, typer.Option(metavar="N", help="Stop early. Four reach the attractor.")
    ] = 4,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Iterate a compressed file's maps to their attractor, which is the image.

    Example: gpucomp fractal decode photo.pifs -o copy.png
    """
    from gpucomp import fractal
    from gpucomp.io import images
    from gpucomp.io.outputs import Guard

    target = Guard([file], overwrite).claim(output, "decoded image", sorted(images.WRITABLE))
    pixels = fractal.decode(file, iterations=iterations, **resources.keywords())
    images.write_image(target, pixels)
    if as_json:
        height, width = pixels.shape[:2]
        console.print_json({"width": width, "height": height, "colour": pixels.ndim == 3})
    else:
        print(f"{output}: {images.describe(pixels)}")
