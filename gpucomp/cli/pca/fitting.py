"""`pca fit`, `compress` and `reconstruct`."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.options import AsJson, Overwrite, Report, computes
from gpucomp.cli.pca.options import Components, Items, Spectrum, Variance, size_of
from gpucomp.cli.reading import reads

app = typer.Typer()


@app.command()
@computes
@reads
def fit(
    items: Items,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model.")],
    reading: Any,
    resources: Any,
    components: Components = None,
    variance: Variance = None,
    spectrum: Spectrum = False,
    pictures: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Draw the eigenimages, variance and reconstructions."),
    ] = None,
    report: Report = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find the mean image and the eigenimages of ITEMS.

    Example: gpucomp pca fit faces -n 50 -o faces.pca --report faces.html
    """
    from gpucomp import pca
    from gpucomp.io.outputs import Guard
    from gpucomp.pca.model import claim

    size, collection = size_of(components, variance), pca.images_of(items, reading)
    guard = Guard(collection.paths(), overwrite)
    target, page = claim(guard, output), guard.report(report)
    if report or pictures:
        from gpucomp.reports import pca as views
    names = views.FIGURES if pictures else ()
    figures = [guard.claim(Path(pictures or "", name), "PCA figure", [".png"]) for name in names]
    model = pca.Model.fit(collection, size, spectrum=spectrum, resources=resources)
    model.save(target, overwrite=overwrite)
    if page:
        views.write_report(page, model, views.examples(collection, model))
    if figures:
        views.draw(figures, model, views.examples(collection, model))
    basis = model.basis
    share = float(basis.shares.sum())
    if as_json:
        sizes = {"items": basis.count, "shape": model.layout.shape, "components": len(basis)}
        console.print_json({**sizes, "variance": share, "solver": basis.solver})
    else:
        print(f"{len(basis)} components of {basis.count:,} images hold {share:.1%} of the variance")


@app.command()
@computes
@reads
def compress(
    items: Items,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The archive.")],
    reading: Any,
    resources: Any,
    components: Components = None,
    variance: Variance = None,
    psnr: Annotated[
        float | None, typer.Option(metavar="DB", help="Reach this PSNR in the fewest bytes.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Store ITEMS, with loss, as one file of eigenimages and coefficients.

    Example: gpucomp pca compress faces --psnr 30 -o faces.pcz
    """
    from gpucomp import pca

    size = size_of(components, variance, psnr)
    done = pca.compress(
        pca.images_of(items, reading),
        output,
        size,
        psnr=psnr,
        overwrite=overwrite,
        resources=resources,
    )
    exact = math.isinf(done.psnr)
    if as_json:
        sizes = {"items": done.images, "components": done.components, "bytes": done.size}
        console.print_json({**sizes, "ratio": done.ratio, "psnr": None if exact else done.psnr})
    else:
        print(
            f"{done.images:,} images in {done.components} components take {done.size:,} bytes: "
            f"a ratio of {done.ratio:.2f} with the basis counted, "
            + ("and exact" if exact else f"at a PSNR of {done.psnr:.2f} dB")
        )


@app.command()
@computes
def reconstruct(
    archive: Annotated[Path, typer.Argument(metavar="FILE", help="A file from `pca compress`.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder.")],
    resources: Any,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write the images in a compressed file back, under their names.

    Example: gpucomp pca reconstruct faces.pcz -o restored
    """
    from gpucomp import pca

    files = pca.reconstruct(archive, output, overwrite=overwrite, resources=resources)
    if as_json:
        console.print_json({"files": list(map(str, files))})
    else:
        print(
            f"wrote {files[0]}" if len(files) == 1 else f"wrote {len(files):,} images in {output}"
        )
