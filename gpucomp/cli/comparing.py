"""The options of the similarity commands, gathered into one `similarity.Options`."""

from dataclasses import replace
from typing import Annotated, Any

import typer

from gpucomp.cli.options import bundle, computes
from gpucomp.cli.reading import reads


@computes
@reads
def _comparing(
    resources: Any,
    reading: Any,
    method: Annotated[
        str,
        typer.Option(
            "--method",
            "-m",
            metavar="NAME[:N]",
            help="context, gzip, bzip2, zstd, xz, correlation, histogram or pca. "
            "N is the level, the bins or the components. "
            "auto is context, with verified matches first.",
        ),
    ] = "auto",
    measure: Annotated[
        str,
        typer.Option(metavar="distance|similarity", help="similarity is the paper's measure."),
    ] = "distance",
) -> Any:
    from gpucomp.similarity import Options

    return Options(method, measure, reading=reading, resources=resources)


#: Each gives a command `options: Options`, from more flags than the one before.
compares = bundle("options", _comparing)


@compares
def _ranking(
    options: Any,
    rerank: Annotated[
        str | None,
        typer.Option(metavar="METHOD", help="Score the best candidates again with this method."),
    ] = None,
    candidates: Annotated[int, typer.Option(metavar="N", help="How many to rerank.")] = 30,
    exact: Annotated[
        bool | None,
        typer.Option(
            "--exact/--shortlist",
            help="Compare every pair, or only a shortlist. Default: exact up to 30,000 items.",
        ),
    ] = None,
) -> Any:
    return replace(options, rerank=rerank, candidates=candidates, exact=exact)


ranks = bundle("options", _ranking)


@ranks
def _labelling(
    options: Any,
    vote: Annotated[
        str,
        typer.Option(
            metavar="auto|ridge|nearest",
            help="Label by regression on the gallery, or by the nearest item.",
        ),
    ] = "auto",
    augment: Annotated[
        str,
        typer.Option(
            metavar="auto|none|tilted|relit|turned",
            help="The copies added to a small gallery. auto chooses; none is the fastest.",
        ),
    ] = "auto",
) -> Any:
    return replace(options, vote=vote, augment=augment)


labelling = bundle("options", _labelling)
