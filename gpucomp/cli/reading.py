"""The options that say how items are read, gathered into one `Reading`."""

from typing import Annotated, Any

import typer

from gpucomp.cli.options import Grey, Strict, bundle


def _reading(
    grey: Grey = False,
    resize: Annotated[
        str | None, typer.Option(metavar="WxH", help="Resize every image, as in 92x112.")
    ] = None,
    raw: Annotated[
        bool, typer.Option("--bytes", help="Take every file as plain bytes, even an image.")
    ] = False,
    strict: Strict = False,
) -> Any:
    from gpucomp.io.images import parse_size
    from gpucomp.io.items import Reading

    return Reading(grey, strict, raw, parse_size(resize) if resize else None)


#: Gives a command `reading: Reading`, from --grey, --resize, --bytes and --strict.
reads = bundle("reading", _reading)
