"""What several of the texture commands take and print."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli.options import (
    bundle,
)

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model from `texture learn`.")]
Images = Annotated[
    str, typer.Argument(metavar="IMAGES", help="A raster, or a folder of sheets or of band files.")
]
Masks = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[LABELS...]",
        help="Vector files (GeoPackage, Shapefile, KML, GeoJSON), a mask, or a folder of masks "
        "named as the images are. With none, IMAGES holds a folder of samples for each class.",
    ),
]
AsIs = Annotated[
    bool,
    typer.Option("--as-is", help="No resampling, no collar, and no check or correction of values."),
]
Seed = Annotated[int, typer.Option(metavar="N", help="For all that is drawn at random.")]
Unknown = Annotated[
    bool, typer.Option(help="Call ground unknown that is plainly unlike all that was learnt from.")
]


def _labelling(
    classes: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help='Names and their mask values, in JSON or CSV: {"roof": "#ff0000", "grass": 2}. '
            "All other values are ignored.",
        ),
    ] = None,
    field: Annotated[
        str | None, typer.Option(metavar="NAME", help="The vector files' field of the class.")
    ] = None,
    background: Annotated[
        str | None, typer.Option(metavar="NAME", help="A class for all that the labels leave out.")
    ] = None,
) -> Any:
    from gpucomp.geo.labels.labelling import Labelling

    return Labelling(classes, field, background)


def _extras(
    layers: Annotated[
        list[Path] | None,
        typer.Option(
            "--with",
            metavar="RASTER",
            help="A further layer, such as a height model or a second date. It may be repeated.",
        ),
    ] = None,
    cloud_mask: Annotated[
        Path | None,
        typer.Option(
            "--mask",
            metavar="RASTER",
            help="Hide clouds: what is not 0, or as Sentinel-2's SCL or Landsat's QA_PIXEL say.",
        ),
    ] = None,
) -> Any:
    from gpucomp.geo.surveys import Extras

    return Extras(layers, cloud_mask)


#: Gives a command `labelling: Labelling`, from --classes, --field and --background.
labelling_options = bundle("labelling", _labelling)
#: Gives a command `extras: Extras`, from --with and --mask.
layer_options = bundle("extras", _extras)


def hectares(area: float | None) -> str:
    """No map is right to more digits than these.

    >>> hectares(1441.27), hectares(12.345), hectares(0.01234)
    ('1,441', '12.3', '0.012')
    """
    if not area:
        return "-" if area is None else "0"
    return f"{area:,.{0 if area >= 100 else max(1, 1 - math.floor(math.log10(area)))}f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def one_or_all(paths: list[Path] | None) -> Any:
    return paths[0] if paths and len(paths) == 1 else paths or None
