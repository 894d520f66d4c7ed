"""The commands that write label rasters."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.options import (
    AsJson,
    Grey,
    Overwrite,
    Strict,
    computes,
)
from gpucomp.cli.texture.maps import print_mapped
from gpucomp.cli.texture.shared import (
    AsIs,
    ModelFile,
    Seed,
    Unknown,
    layer_options,
    one_or_all,
)

_MUCH_UNKNOWN = 0.2

Surveys = Annotated[
    list[Path],
    typer.Argument(metavar="IMAGES...", help="Rasters, or folders of sheets or of band files."),
]
LabelOutput = Annotated[
    Path,
    typer.Option(
        "-o", "--output", metavar="OUT", help="A .tif or .png; for several images, a folder."
    ),
]
PreviewFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE.png", help="Also draw the labels over a small copy of the image."),
]


def _print_map(model: Any, written: list[Any], skipped: dict[str, str], as_json: bool) -> None:
    """Each class's mapped area, and its share of the data."""
    from gpucomp.texture.inference.segmented import mapped_areas

    classes = mapped_areas(model, written)
    if model.unknown_label and (classes[-1].share or 0) > _MUCH_UNKNOWN:
        console.say(
            f"{classes[-1].share:.0%} of the ground is unlike all that the model was learnt on; "
            "check the order of the bands, or learn from this imagery too"
        )
    if not as_json:
        return print_mapped(classes)
    keys = "name", "label", "pixels", "hectares", "share"
    return console.print_json(
        {
            "labels": ["no data", *model.legend.names],
            "classes": [{key: getattr(own, key) for key in keys} for own in classes],
            "images": [
                w._asdict() | {"output": str(w.output), "hectares": w.hectares} for w in written
            ],
            "skipped": skipped,
        }
    )


@computes
@layer_options
def segment(
    model: ModelFile,
    images: Surveys,
    *,
    output: LabelOutput,
    confidence: Annotated[
        bool,
        typer.Option("--confidence", help="Add a band with the class's probability in percent."),
    ] = False,
    probabilities: Annotated[
        Path | None,
        typer.Option(metavar="FILE.tif", help="Also write every class's probability in percent."),
    ] = None,
    preview: PreviewFile = None,
    aoi: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Label only inside this file's polygons.")
    ] = None,
    unknown: Unknown = True,
    as_is: AsIs = False,
    as_json: AsJson = False,
    strict: Strict = False,
    overwrite: Overwrite = False,
    extras: Any,
    resources: Any,
) -> None:
    """Write label rasters, in which 0 is no data, and report each class's area. It can resume.

    Example: gpucomp texture segment survey.model ortho.tif -o labels.tif --preview labels.png
    """
    from gpucomp.geo.surveys import Survey
    from gpucomp.io.outputs import Guard
    from gpucomp.texture.inference import segmentation
    from gpucomp.texture.inference.outputs import Outputs
    from gpucomp.texture.recognition.model import TextureModel

    learnt = TextureModel.load(model).marking_unknown(unknown)
    survey = Survey.of(one_or_all(images), strict).scenes(extras, learnt.takes_band_files)
    outputs = Outputs(output, confidence, preview, probabilities, aoi)
    guard = Guard([model, *survey.files()], overwrite)
    written = segmentation.segment(learnt, survey, outputs, guard, resources, as_is)
    _print_map(learnt, written, survey.skipped, as_json)


@computes
@layer_options
def cluster(
    images: Surveys,
    *,
    clusters: Annotated[int, typer.Option("-n", "--clusters", metavar="K", help="How many.")] = 8,
    output: LabelOutput,
    preview: PreviewFile = None,
    grey: Grey = False,
    seed: Seed = 0,
    as_json: AsJson = False,
    strict: Strict = False,
    overwrite: Overwrite = False,
    extras: Any,
    resources: Any,
) -> None:
    """Map a survey's textures in clusters, for a first look with no labels.

    Example: gpucomp texture cluster ortho.tif -n 6 -o clusters.tif --preview clusters.png
    """
    from gpucomp.geo.surveys import Survey
    from gpucomp.io.outputs import Guard
    from gpucomp.texture.inference import segmentation
    from gpucomp.texture.inference.outputs import Outputs
    from gpucomp.texture.training import clustering

    survey = Survey.of(one_or_all(images), strict).scenes(extras)
    outputs = Outputs(output, preview=preview)
    outputs.claim(survey, Guard(survey.files(), overwrite))
    learnt = clustering.cluster(survey, clusters, grey, seed, resources)
    written = segmentation.segment(
        learnt, survey, outputs, Guard(survey.files(), overwrite), resources
    )
    _print_map(learnt, written, survey.skipped, as_json)
