import sys

import pytest
from PIL import Image

from gpucomp.io.samples import crops


@pytest.fixture
def awkward_names():
    """File names that are markup or syntax in HTML, SVG, Jinja, Newick or Matplotlib."""
    if sys.platform != "linux":
        pytest.skip("other systems forbid these names")
    return [
        "<img src=x onerror=\"document.title='run'\">",
        "<script>document.title='run'",
        "{{ 7 * 7 }} &amp; -->",
        "it's (a:b, c); [d]_e",
        "$\\frac$ 日本",
        "two\nlines\x1b\udcff",
    ]


@pytest.fixture
def awkward(tmp_path, awkward_names):
    """A gallery of 6 classes of 3 images. One image of each class belongs to the next class."""
    stack, _ = crops(18, 64)
    for number, pixels in enumerate(stack):
        name = awkward_names[(number + (number >= 12)) % 6]
        path = tmp_path / "gallery" / name / f"{number} {name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    return tmp_path / "gallery"
