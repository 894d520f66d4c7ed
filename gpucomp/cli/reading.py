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
    images: Annotated[
        bool, typer.Option("--images", help="Take a folder's images, whatever else it holds.")
    ] = False,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Leave out these files or folders. May be repeated."),
    ] = None,
    full_size: Annotated[
        bool, typer.Option("--full-size", help="Do not reduce large images to a megapixel.")
    ] = False,
    range: Annotated[
        str | None,
        typer.Option(metavar="BLACK:WHITE", help="The range of 16-bit and float images."),
    ] = None,
    strict: Strict = False,
) -> Any:
    from gpucomp.io.images import size_of
    from gpucomp.io.images.depth import parse_range
    from gpucomp.io.reading import Reading

    return Reading(
        grey=grey,
        strict=strict,
        raw=raw,
        size=size_of(resize or None),
        images=images,
        exclude=tuple(exclude or ()),
        full_size=full_size,
        range=parse_range(range) if range else None,
    )


#: Gives a command `reading: Reading`, from --grey, --resize and the other flags above.
reads = bundle("reading", _reading)
