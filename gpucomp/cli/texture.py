"""`gpucomp texture`: learn textures from labelled areas, and segment rasters of any size."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.options import AsJson, Report, Strict, bundle, computes

app = typer.Typer(no_args_is_help=True)

_EXAMPLES = 8

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model from `texture learn`.")]
Images = Annotated[Path, typer.Argument(metavar="IMAGES", help="A raster, or a folder of them.")]
Masks = Annotated[
    Path | None,
    typer.Argument(
        metavar="[MASKS]",
        help="A mask, a folder of masks named as the images are, or a GeoJSON file. "
        "With none, IMAGES holds a folder of samples for each class.",
    ),
]


@app.callback()
def _group() -> None:
    """Learn textures from labelled areas, and segment rasters of any size.

    Example: gpucomp texture learn ortho.tif areas.geojson -o survey.model
    """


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
        str | None, typer.Option(metavar="NAME", help="The GeoJSON property that holds the class.")
    ] = None,
    background: Annotated[
        str | None, typer.Option(metavar="NAME", help="A class for all that the labels leave out.")
    ] = None,
) -> Any:
    from gpucomp.geo.labelling import Labelling

    return Labelling(classes, field, background)


def _options(
    recognizer: Annotated[
        str, typer.Option(metavar="pooled|paper|correlation", help="pooled is the most accurate.")
    ] = "pooled",
    grey: Annotated[
        bool, typer.Option("--grey", "--gray", help="Discard colour and extra bands.")
    ] = False,
    coverage: Annotated[
        float, typer.Option(metavar="PERCENT", help="How much of a class its domains must encode.")
    ] = 90,
    max_domains: Annotated[
        int,
        typer.Option("--max-domains", "--domains", metavar="N", help="Domains a class, at most."),
    ] = 30,
    richness: Annotated[
        bool, typer.Option(help="Add the richness of domains to paper's or correlation's distance.")
    ] = True,
    fractal: Annotated[
        bool, typer.Option(help="Give pooled the domains' errors and richness as features.")
    ] = True,
    seed: Annotated[int, typer.Option(metavar="N", help="For the sampling and the training.")] = 0,
) -> Any:
    from gpucomp.texture.model import Options

    return Options(recognizer, grey, coverage, max_domains, richness, fractal, seed)


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


@app.command()
@computes
@bundle("options", _options)
@bundle("labelling", _labelling)
def learn(
    images: Images,
    masks: Masks = None,
    *,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="MODEL", help="Where to save.")],
    report: Report = None,
    as_json: AsJson = False,
    strict: Strict = False,
    labelling: Any,
    options: Any,
    resources: Any,
) -> None:
    """Learn each class's texture from masks, polygons or folders of samples.

    Example: gpucomp texture learn images/ masks/ --classes classes.json -o survey.model
    """
    from gpucomp.errors import InputError
    from gpucomp.geo.labelling import labelled
    from gpucomp.io.outputs import Guard
    from gpucomp.texture import learning

    data = labelled(images, masks, labelling, strict)
    Guard(data.files).claim(output, "texture model")
    Guard(data.files).report(report)
    if report and report.resolve() == output.resolve():
        raise InputError(f"{output}: the model and the report need different names")
    trained = learning.learn(data, options, resources)
    trained.model.save(output)
    if report:
        from gpucomp.reports.texture import write_training

        write_training(report, trained)
    summary = trained.to_json()
    if as_json:
        return console.print_json({"model": str(output), **summary})
    header = "class", "label", "pixels", "domains", "ambiguous", "threshold", "coverage"
    rows = [
        [own["name"], own["label"], f"{own['pixels']:,}", own["domains"], own["ambiguous"],
         f"{own['threshold']:.1f}", _percent(own["coverage"])]
        for own in summary["classes"]
    ]  # fmt: skip
    return console.print_table(header, rows)


@app.command()
@computes
def segment(
    model: ModelFile,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGES...", help="Rasters or folders.")],
    *,
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", metavar="OUT", help="A .tif or .png; for several images, a folder."
        ),
    ],
    confidence: Annotated[
        bool, typer.Option("--confidence", help="Add a band with the class's score in percent.")
    ] = False,
    preview: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.png", help="Also draw the labels over a small copy of the image."
        ),
    ] = None,
    as_json: AsJson = False,
    strict: Strict = False,
    resources: Any,
) -> None:
    """Write label rasters: 0 is no data, and the classes count from 1. An interrupted run resumes.

    Example: gpucomp texture segment survey.model ortho.tif -o labels.tif --preview labels.png
    """
    from gpucomp.geo.surveys import Survey
    from gpucomp.texture import segmentation
    from gpucomp.texture.model import TextureModel

    learnt = TextureModel.load(model)
    survey = Survey.of(images if len(images) > 1 else images[0], strict)
    outputs = segmentation.Outputs(output, confidence, preview)
    written = segmentation.segment(learnt, survey, outputs, resources, (model,))
    names = ["no data", *learnt.classes.names]
    pixels = [sum(counts) for counts in zip(*(one.pixels for one in written), strict=True)]
    if as_json:
        files = [one._asdict() | {"output": str(one.output)} for one in written]
        return console.print_json({"labels": names, "images": files, "skipped": survey.skipped})
    rows = [
        [name, label, f"{count:,}", _percent(count / sum(pixels))]
        for label, (name, count) in enumerate(zip(names, pixels, strict=True))
        if label or count
    ]
    return console.print_table(["class", "label", "pixels", "share"], rows)


@app.command()
@computes
@bundle("labelling", _labelling)
def evaluate(
    model: ModelFile,
    images: Images,
    masks: Masks = None,
    *,
    report: Report = None,
    as_json: AsJson = False,
    strict: Strict = False,
    labelling: Any,
    resources: Any,
) -> None:
    """Score a model on labelled images: confusion matrix, IoU, regions found and false alarms.

    Example: gpucomp texture evaluate survey.model test/images/ test/masks/ --report scores.html
    """
    from gpucomp.io.outputs import Guard
    from gpucomp.texture import evaluation
    from gpucomp.texture.model import TextureModel

    learnt = TextureModel.load(model)
    data = evaluation.labelled_for(learnt, images, masks, labelling, strict)
    Guard([model, *data.files]).report(report)
    scores = evaluation.evaluate(learnt, data, resources, _EXAMPLES if report else 0)
    if report:
        from gpucomp.reports.texture import write_evaluation

        write_evaluation(report, scores)
    document = scores.to_json()
    if as_json:
        return console.print_json(document)
    names = document["classes"]
    shares = [
        [_percent(n / sum(row) if any(row) else None) for n in row] for row in document["confusion"]
    ]
    console.print_table(
        ["true \\ found", *names], [[n, *row] for n, row in zip(names, shares, strict=True)]
    )
    rows = [
        [name, _percent(document["recall"][name]), _percent(document["iou"][name]),
         f"{document['regions_found'][name]} of {document['regions'][name]}",
         document["false_alarms"][name]]
        for name in names
    ]  # fmt: skip
    rows.append(["mean", _percent(scores.mean_recall), _percent(scores.mean_iou), "", ""])
    print()
    return console.print_table(["class", "recall", "IoU", "regions found", "false alarms"], rows)
