"""reproduce."""

import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.options import AsJson, Overwrite, computes

app = typer.Typer()


@app.command()
@computes
def reproduce(
    experiment: Annotated[
        str,
        typer.Argument(
            metavar="EXPERIMENT",
            help="coil (COIL-100), textures (VisTex), retrieval (Corel), languages (UDHR), "
            "buildings or surveys (aerial images and masks), eigenfaces (ORL) or digits (MNIST).",
        ),
    ],
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="The data set as it ships, or in folders by label."),
    ],
    resources: Any,
    sample: Annotated[
        int | None,
        typer.Option(metavar="N", help="Score slow methods on N random queries, with an interval."),
    ] = None,
    methods: Annotated[
        list[str] | None,
        typer.Option("--method", "-m", metavar="NAME[:N]", help="Run only this. May be repeated."),
    ] = None,
    spacings: Annotated[
        list[int] | None,
        typer.Option(
            "--spacing", metavar="DEGREES", help="For coil; may be repeated. Default: 20 to 360."
        ),
    ] = None,
    classes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The aerial masks' classes.json.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Also plot, to a .png, .svg or .pdf."),
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Run an experiment of the papers, and set its figures beside the published ones.

    Example: gpucomp reproduce coil coil-100 -m gzip -m context --sample 100 -o coil.png
    """
    from gpucomp import experiments
    from gpucomp.io.folders import walk
    from gpucomp.io.outputs import FIGURES, Guard

    plan = experiments.Plan(sample, tuple(methods or ()), tuple(spacings or ()), classes, resources)
    guard = Guard(walk(data) if output and data.is_dir() else (), overwrite)
    plot = guard.claim(output, "plot", FIGURES) if output else None
    findings = experiments.reproduce(experiment, data, plan)
    if as_json:
        console.print_json({"experiment": experiment, **findings.to_json()})
    else:
        print(findings.title, end="\n\n")
        console.print_table([findings.heading, *findings.settings], findings.rows())
        print("", *(textwrap.fill(remark, 100) for remark in findings.remarks()), sep="\n")
    if plot is not None:
        from gpucomp.experiments.plot import draw_findings

        draw_findings(findings, plot)
