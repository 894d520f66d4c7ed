"""The commands that take a finished map, whatever made it."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.options import (
    AsJson,
    Overwrite,
)
from gpucomp.cli.texture.shared import (
    Seed,
    hectares,
    percent,
)

MapFiles = Annotated[
    Path, typer.Argument(metavar="LABELS", help="A label raster, or a folder of them.")
]


def polygons(
    labels: MapFiles,
    *,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.gpkg", help="The map.")],
    min_area: Annotated[
        float, typer.Option(metavar="M2", help="Smaller patches go to their neighbours.")
    ] = 0,
    memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Memory for the outlines. Default: 2GB.")
    ] = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Turn a map into polygons, each with its class and its area in square metres.

    Example: gpucomp texture polygons labels.tif --min-area 10 -o map.gpkg
    """
    from gpucomp.geo.maps.polygons import write_polygons

    written = write_polygons(labels, output, min_area=min_area, memory=memory, overwrite=overwrite)
    if as_json:
        return console.print_json(
            {"output": str(output), "classes": [c._asdict() for c in written]}
        )
    rows = [[name, label, f"{count:,}", f"{area:,.0f}"] for name, label, count, area in written]
    return console.print_table(["class", "label", "polygons", "mapped m² or pixels"], rows)


def sample(
    labels: MapFiles,
    *,
    count: Annotated[int, typer.Option("-n", "--count", metavar="N", help="How many.")] = 300,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE.gpkg", help="The points.")
    ],
    seed: Seed = 0,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Draw stratified random points. Their true classes give `texture areas` its margins.

    Example: gpucomp texture sample labels.tif -n 300 -o points.gpkg
    """
    from gpucomp.geo.maps.sampling import sample_points

    strata = sample_points(labels, output, count, seed=seed, overwrite=overwrite)
    console.say(f"fill in the class of each point in {output}, and give it to `texture areas`")
    if as_json:
        return console.print_json({"output": str(output), "classes": [s._asdict() for s in strata]})
    return console.print_table(["mapped as", "label", "points"], strata)


def areas(
    labels: MapFiles,
    points: Annotated[
        Path | None,
        typer.Argument(metavar="[POINTS]", help="Those of `texture sample`, with their classes."),
    ] = None,
    *,
    zones: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also give the areas in these polygons.")
    ] = None,
    field: Annotated[
        str | None, typer.Option(metavar="NAME", help="The points' field of the class.")
    ] = None,
    zone_field: Annotated[
        str | None, typer.Option(metavar="NAME", help="The zones' field of the name.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Also save a .csv, .json or .parquet."),
    ] = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Give each class's mapped hectares and, from checked points, estimates with 95% margins.

    Example: gpucomp texture areas labels.tif points.gpkg --zones districts.gpkg
    """
    from gpucomp.geo.maps.areas import measure_areas
    from gpucomp.io.outputs import Guard

    target = Guard([labels, points, zones], overwrite).table(output)
    found = measure_areas(labels, points, zones=zones, field=field, zone_field=zone_field)
    if target:
        found.save(target)
    if as_json:
        return console.print_json(found.to_json())
    if found.accuracy is None:
        print_mapped(found.classes)
    else:
        _print_estimates(found)
    if found.zones:
        in_pixels = found.classes[0].hectares is None
        rows = [
            [zone, *(f"{own.pixels:,}" if in_pixels else hectares(own.hectares) for own in classes)]
            for zone, classes in found.zones.items()
        ]
        names = (own.name for own in found.classes if own.label is not None)
        print()
        console.print_table([f"mapped {'pixels' if in_pixels else 'hectares'} in", *names], rows)
    return None


def print_mapped(classes: list[Any]) -> None:
    rows = [
        [own.name, own.label, f"{own.pixels:,}", hectares(own.hectares), percent(own.share)]
        for own in classes
    ]
    console.print_table(["class", "label", "pixels", "mapped hectares", "share"], rows)


def _print_estimates(found: Any) -> None:
    def share(value: float | None, margin: float) -> str:
        return "-" if value is None else f"{value:.0%} ± {100 * margin:.0f}"

    rows = [
        [
            own.name,
            hectares(own.mapped_hectares),
            "-" if own.margin is None else f"{hectares(own.hectares)} ± {hectares(own.margin)}",
            f"{own.share:.1%} ± {100 * own.share_margin:.1f}",
            share(own.users_accuracy, own.users_margin),
            share(own.producers_accuracy, own.producers_margin),
            own.points,
        ]
        for own in found.classes
    ]
    header = ["class", "mapped ha", "estimated ha", "share", "user's acc.", "producer's acc."]
    console.print_table([*header, "points"], rows)
    print(f"Overall accuracy: {share(found.accuracy, found.accuracy_margin)}. Margins are of 95%.")
