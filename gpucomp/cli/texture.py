"""`gpucomp texture`: learn textures from labelled areas, and segment rasters of any size."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.options import AsJson, Grey, Overwrite, Report, Strict, bundle, computes

app = typer.Typer(no_args_is_help=True)

_EXAMPLES = 8

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model from `texture learn`.")]
Images = Annotated[str, typer.Argument(metavar="IMAGES", help="A raster, or a folder of them.")]
Surveys = Annotated[list[Path], typer.Argument(metavar="IMAGES...", help="Rasters or folders.")]
Masks = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[LABELS...]",
        help="Vector files (GeoPackage, Shapefile, KML, GeoJSON), a mask, or a folder of masks "
        "named as the images are. With none, IMAGES holds a folder of samples for each class.",
    ),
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
AsIs = Annotated[
    bool,
    typer.Option("--as-is", help="No resampling, no collar, and no check or correction of values."),
]
Seed = Annotated[int, typer.Option(metavar="N", help="For the sampling and the training.")]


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
        str | None, typer.Option(metavar="NAME", help="The vector files' field of the class.")
    ] = None,
    background: Annotated[
        str | None, typer.Option(metavar="NAME", help="A class for all that the labels leave out.")
    ] = None,
) -> Any:
    from gpucomp.geo.labels.labelling import Labelling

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
    ] = False,
    seed: Seed = 0,
) -> Any:
    from gpucomp.texture.recognition.model import TextureOptions

    return TextureOptions(recognizer, grey, coverage, max_domains, richness, fractal, seed)


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _one_or_all(paths: list[Path] | None) -> Any:
    return paths[0] if paths and len(paths) == 1 else paths or None


def _print_held_out(model: Any) -> None:
    estimate = model.held_out
    if estimate.accuracy is None:
        print("No held-out accuracy: label two or more separate areas of each class.")
    else:
        print(f"Held-out accuracy: {estimate.accuracy:.1%} (mean recall on areas not learnt from)")
    worst = {name: f"{other} ({share:.0%})" for name, other, share in estimate.confused()[::-1]}
    columns = zip(estimate.names, estimate.recall, estimate.areas, model.labels, strict=True)
    rows = [
        [name, _percent(recall), worst.get(name, "-"), *rest] for name, recall, *rest in columns
    ]
    console.print_table(["class", "recall", "most often taken for", "areas", "label"], rows)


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
    suggest: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.gpkg", help="Also write the places whose labels would help most."
        ),
    ] = None,
    suggestions: Annotated[int, typer.Option(metavar="N", min=1, help="How many to suggest.")] = 12,
    as_json: AsJson = False,
    strict: Strict = False,
    overwrite: Overwrite = False,
    labelling: Any,
    options: Any,
    resources: Any,
) -> None:
    """Learn each class's texture from drawn areas, masks or folders of samples.

    Example: gpucomp texture learn ortho.tif areas.gpkg -o survey.model --suggest next.gpkg
    """
    from gpucomp.geo.labels.labelling import labelled
    from gpucomp.geo.maps.polygons import GEOPACKAGE
    from gpucomp.io.outputs import Guard
    from gpucomp.texture.recognition import model
    from gpucomp.texture.training import learning
    from gpucomp.texture.training import suggestions as places

    data = labelled(images, _one_or_all(masks), labelling, strict)
    guard = Guard(data.files, overwrite)
    target, page = guard.claim(output, model.KIND), guard.report(report)
    layer = guard.claim(suggest, places.KIND, GEOPACKAGE) if suggest else None
    trained = learning.learn(data, options, resources)
    trained.model.save(target)
    if page:
        from gpucomp.reports.texture import write_training

        write_training(page, trained)
    if layer:
        found = places.suggest(trained.model, data, suggestions, resources)
        places.write(layer, found)
        console.say(
            f"{layer} has {len(found)} places: fill in their class, and add it to the labels"
        )
    if as_json:
        return console.print_json({"model": str(output), **trained.to_json()})
    return _print_held_out(trained.model)


@app.command()
def info(model: ModelFile, *, as_json: AsJson = False) -> None:
    """Say what imagery a model expects, what labels it gives, and how accurate it is.

    Example: gpucomp texture info survey.model
    """
    from gpucomp.texture.recognition.model import TextureModel

    learnt = TextureModel.load(model)
    facts = learnt.info()
    if as_json:
        return console.print_json(facts)
    size = facts["pixel_size"] and f"{facts['pixel_size'][1]:.4g} × {facts['pixel_size'][0]:.4g} m"
    print(f"Recogniser: {facts['recognizer']}")
    print(f"Ground resolution: {size or 'not known, so rasters are not resampled'}")
    print(f"Pixels: {facts['depth']}, {'any bands' if facts['grey'] else 'these bands'}\n")
    rows = [
        [number, band["name"] or "-", f"{band['black']:.6g}", f"{band['white']:.6g}"]
        for number, band in enumerate(facts["bands"], 1)
    ]
    console.print_table(["band", "meaning", "black", "white"], rows)
    print()
    if learnt.held_out:
        return _print_held_out(learnt)
    return console.print_table(["class", "label"], facts["classes"].items())


def _print_map(model: Any, written: list[Any], skipped: dict[str, str], as_json: bool) -> None:
    """Each class's area, and its share of the data."""
    from gpucomp.texture.inference.segmentation import totals

    pixels, hectares = totals(model, written)
    weights, names = hectares or pixels, ["no data", *model.classes.names]
    classes = [
        {
            "name": model.classes.names[at],
            "label": label,
            "pixels": pixels[at],
            "hectares": hectares and hectares[at],
            "share": weights[at] / sum(weights) if any(weights) else None,
        }
        for at, label in enumerate(model.labels)
    ]
    if as_json:
        files = [w._asdict() | {"output": str(w.output), "hectares": w.hectares} for w in written]
        return console.print_json(
            {"labels": names, "classes": classes, "images": files, "skipped": skipped}
        )
    rows = [
        [own["name"], own["label"], f"{own['pixels']:,}",
         f"{own['hectares']:,.3f}" if hectares else "-", _percent(own["share"])]
        for own in classes
    ]  # fmt: skip
    return console.print_table(["class", "label", "pixels", "hectares", "share"], rows)


@app.command()
@computes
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
    as_is: AsIs = False,
    as_json: AsJson = False,
    strict: Strict = False,
    overwrite: Overwrite = False,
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

    learnt, survey = TextureModel.load(model), Survey.of(_one_or_all(images), strict)
    outputs = Outputs(output, confidence, preview, probabilities, aoi)
    guard = Guard([model, *survey.files()], overwrite)
    written = segmentation.segment(learnt, survey, outputs, guard, resources, as_is)
    _print_map(learnt, written, survey.skipped, as_json)


@app.command()
@computes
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

    survey, outputs = Survey.of(_one_or_all(images), strict), Outputs(output, preview=preview)
    outputs.claim(survey, Guard(survey.files(), overwrite))
    learnt = clustering.cluster(survey, clusters, grey, seed, resources)
    written = segmentation.segment(
        learnt, survey, outputs, Guard(survey.files(), overwrite), resources
    )
    _print_map(learnt, written, survey.skipped, as_json)


@app.command()
def polygons(
    labels: Annotated[Path, typer.Argument(metavar="LABELS", help="A label raster.")],
    *,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.gpkg", help="The map.")],
    min_area: Annotated[
        float, typer.Option(metavar="M2", help="Smaller patches go to their neighbours.")
    ] = 0,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Turn a label raster into polygons, each with its class and its area in square metres.

    Example: gpucomp texture polygons labels.tif --min-area 10 -o map.gpkg
    """
    from gpucomp.geo.maps.polygons import write_polygons

    written = write_polygons(labels, output, min_area=min_area, overwrite=overwrite)
    if as_json:
        return console.print_json(
            {"output": str(output), "classes": [c._asdict() for c in written]}
        )
    rows = [[name, label, f"{count:,}", f"{area:,.1f}"] for name, label, count, area in written]
    return console.print_table(["class", "label", "polygons", "m² or pixels"], rows)


@app.command()
@computes
@bundle("labelling", _labelling)
def evaluate(
    model: ModelFile,
    images: Images,
    masks: Masks = None,
    *,
    report: Report = None,
    as_is: AsIs = False,
    as_json: AsJson = False,
    strict: Strict = False,
    overwrite: Overwrite = False,
    labelling: Any,
    resources: Any,
) -> None:
    """Score a model on labelled images: confusion matrix, IoU, regions found and false alarms.

    Example: gpucomp texture evaluate survey.model test/images/ test/masks/ --report scores.html
    """
    from gpucomp.io.outputs import Guard
    from gpucomp.texture.inference import evaluation
    from gpucomp.texture.recognition.model import TextureModel

    learnt = TextureModel.load(model)
    data = evaluation.labelled_for(learnt, images, _one_or_all(masks), labelling, strict)
    page = Guard([model, *data.files], overwrite).report(report)
    scores = evaluation.evaluate(learnt, data, resources, _EXAMPLES if page else 0, as_is)
    if page:
        from gpucomp.reports.texture import write_evaluation

        write_evaluation(page, scores)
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
