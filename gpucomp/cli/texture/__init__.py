"""`gpucomp texture`: learn textures from labelled areas, and segment rasters of any size."""

import typer

from gpucomp.cli.texture import maps, models, segmenting

app = typer.Typer(no_args_is_help=True)


@app.callback()
def _group() -> None:
    """Learn textures from labelled areas, and segment rasters of any size.

    Example: gpucomp texture learn ortho.tif areas.geojson -o survey.model
    """


for command in (
    models.learn,
    segmenting.segment,
    maps.polygons,
    maps.sample,
    maps.areas,
    models.evaluate,
    models.info,
    segmenting.cluster,
):
    app.command()(command)
