"""demo, doctor and bench."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.options import AsJson, Overwrite, computes

app = typer.Typer()


@app.command()
@computes
def demo(
    resources: Any,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="Where to put the pictures.")
    ] = Path("gpucomp-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Run each method on sample photographs, and draw the results.

    Example: gpucomp demo -o pictures
    """
    from gpucomp.demo import run

    for line in run(output, resources, overwrite):
        print(line, flush=True)


@app.command()
def doctor(
    device: Annotated[str, typer.Option(metavar="auto|cpu|cuda")] = "auto", as_json: AsJson = False
) -> None:
    """The device in use, why, and how to mend a broken CUDA set-up.

    Example: gpucomp doctor --json
    """
    from gpucomp.backends.diagnosis import diagnose

    facts = diagnose(device)._asdict()
    if as_json:
        console.print_json(facts)
        return
    for name, value in facts.items():
        if isinstance(value, dict):
            value = "\n".join(
                f"{key:<14}{entry or 'not installed'}" for key, entry in value.items()
            )
        if value:
            print(f"{name:<10}" + str(value).replace("\n", "\n" + " " * 10))


@app.command()
@computes
def bench(
    resources: Any,
    suites: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SUITE]...",
            help="similarity, duplicates, scale, photographs, fractal, texture, pca, or host, in "
            "which the device's work takes no time. Default: all.",
        ),
    ] = None,
    size: Annotated[
        str, typer.Option(metavar="tiny|quick|full", help="full has the sizes in the docs.")
    ] = "quick",
    protocol: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Time classify on DIR/gallery and DIR/queries."),
    ] = None,
    pictures: Annotated[
        int | None, typer.Option(metavar="N", min=20, help="How many pictures photographs has.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Time each hot path beside its peer and this machine's ceiling.

    Example: gpucomp bench fractal pca
    """
    from gpucomp.bench.suites import run

    report = run(suites or [], size, resources, protocol, pictures)
    if as_json:
        console.print_json(report.to_json())
    else:
        print("\n".join(report.lines()))
