"""Self-contained HTML pages: templates that escape all text, and images embedded in the file."""

import base64
import io
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from gpucomp import __version__
from gpucomp.io.files import PathLike, replacing


def encoded(
    pixels: np.ndarray, side: int = 128, exact: bool = False, quality: int = 82
) -> tuple[bytes, str]:
    """A uint8 image as a file of at most `side` pixels, and its media type.

    Args:
        exact: Keep its colours, as labels need.
    """
    image = Image.fromarray(pixels)
    image.thumbnail((side, side), Image.Resampling.NEAREST if exact else Image.Resampling.LANCZOS)
    file, kind = io.BytesIO(), "png" if exact else "jpeg"
    image.save(file, kind, **({"optimize": True} if exact else {"quality": quality}))
    return file.getvalue(), f"image/{kind}"


def data_uri(pixels: np.ndarray, side: int = 128, exact: bool = False) -> str:
    """The `encoded` image, for embedding."""
    data, media_type = encoded(pixels, side, exact)
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def write_page(path: PathLike, template: str, title: str, **values: Any) -> None:
    """Render `templates/<template>.html`, which extends `page.html`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gpucomp.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    page = environment.get_template(f"{template}.html")
    with replacing(path) as partial:
        text = page.render(title=title, version=__version__, **values)
        partial.write_text(text, encoding="utf-8", errors="replace")
