"""The commands that learn a model, describe it and score it."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.options import (
    AsJson,
    Overwrite,
    Report,
    Strict,
    bundle,
    computes,
)
from gpucomp.cli.texture.shared import (
    AsIs,
    Images,
    Masks,
    ModelFile,
    Seed,
    Unknown,
    labelling_options,
    layer_options,
    one_or_all,
    percent,
)

_EXAMPLES = 8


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
    cell: Annotated[
        int | None,
        typer.Option(metavar="4|2|1", help="A cell's side in pixels. Default: to suit the data."),
    ] = None,
) -> Any:
    from gpucomp.texture.recognition.model import TextureOptions

    return TextureOptions(recognizer, grey, coverage, max_domains, richness, fractal, seed, cell)


def _print_held_out(model: Any) -> None:
    estimate = model.held_out
    if estimate.accuracy is None:
        print("No held-out accuracy: label two or more separate areas of each class.")
    elif estimate.is_measured:
        print(f"Held-out accuracy: {estimate.accuracy:.1%} (mean recall on areas not learnt from)")
    if estimate.map_estimate is not None:
        print(f"Estimate for the whole map: {estimate.map_estimate:.1%} (expected mean recall)")
    heading = "held-out recall" if estimate.is_measured else "estimated recall"
    worst = {name: f"{other} ({share:.0%})" for name, other, share in estimate.confused()[::-1]}
    columns = zip(estimate.names, estimate.recall, estimate.areas, model.labels, strict=True)
    rows = [[name, percent(recall), worst.get(name, "-"), *rest] for name, recall, *rest in columns]
    console.print_table(["class", heading, "most often taken for", "areas", "label"], rows)


@computes
@layer_options
@bundle("options", _options)
@labelling_options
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
    extras: Any,
    resources: Any,
) -> None:
    """Learn each class's texture from drawn areas, masks or folders of samples.

    Example: gpucomp texture learn ortho.tif areas.gpkg -o survey.model --suggest next.gpkg
    """
    from gpucomp.geo.labels.labelling import labelled
    from gpucomp.geo.maps.geopackages import GEOPACKAGE
    from gpucomp.io.outputs import Guard
    from gpucomp.texture.recognition import model
    from gpucomp.texture.training import learning
    from gpucomp.texture.training import suggestions as places

    data = labelled(images, one_or_all(masks), labelling, strict, extras)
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
    print(f"Cells: {facts['cell']} × {facts['cell']} pixels")
    print(f"Label of unknown ground: {facts['unknown_label'] or 'none'}")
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


@computes
@layer_options
@labelling_options
def evaluate(
    model: ModelFile,
    images: Images,
    masks: Masks = None,
    *,
    report: Report = None,
    unknown: Unknown = True,
    as_is: AsIs = False,
    as_json: AsJson = False,
    strict: Strict = False,
    overwrite: Overwrite = False,
    labelling: Any,
    extras: Any,
    resources: Any,
) -> None:
    """Score a model on labelled images: confusion matrix, user's and producer's accuracy, IoU.

    Example: gpucomp texture evaluate survey.model test/images/ test/masks/ --report scores.html
    """
    from gpucomp.io.outputs import Guard
    from gpucomp.texture.inference import evaluation
    from gpucomp.texture.recognition.model import TextureModel

    learnt = TextureModel.load(model).marking_unknown(unknown)
    regions = learnt.options.recognizer != "pooled"
    data = evaluation.labelled_for(learnt, images, one_or_all(masks), labelling, strict, extras)
    page = Guard([model, *data.files], overwrite).report(report)
    scores = evaluation.evaluate(learnt, data, resources, _EXAMPLES if page else 0, as_is)
    if page:
        from gpucomp.reports.texture import write_evaluation

        write_evaluation(page, scores, regions)
    document = scores.to_json(regions)
    if as_json:
        return console.print_json(document)
    return _print_scores(document)


def _print_scores(scores: dict[str, Any]) -> None:
    names, has_unknown = scores["classes"], any(scores["unknown"].values())
    rows = []
    for name, counts in zip(names, scores["confusion"], strict=True):
        counts = [*counts, *[scores["unknown"][name]] * has_unknown]
        rows.append([name, *(percent(n / sum(counts) if any(counts) else None) for n in counts)])
    console.print_table(["true \\ found", *names, *["unknown"] * has_unknown], rows)
    header = ["class", "user's accuracy", "producer's accuracy", "IoU"]
    rows = [
        [n, *(percent(scores[key][n]) for key in ("precision", "recall", "iou"))] for n in names
    ]
    means = ["mean", "", percent(scores["mean_recall"]), percent(scores["mean_iou"])]
    if "regions" in scores:
        header, means = [*header, "regions found", "false alarms"], [*means, "", ""]
        for row, name in zip(rows, names, strict=True):
            found = f"{scores['regions_found'][name]} of {scores['regions'][name]}"
            row += [found, scores["false_alarms"][name]]
    print()
    console.print_table(header, [*rows, means])
    print(f"Overall accuracy: {scores['accuracy']:.1%} of {scores['pixels']:,} pixels")
