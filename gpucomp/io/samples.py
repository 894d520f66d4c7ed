"""Real photographs that ship inside scikit-image, for the demo, benchmarks and notebooks."""

import importlib.util
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from gpucomp.io import npy
from gpucomp.io.images.decoding import read_image

# Only files that its wheel holds. Its other samples are downloaded on demand.
SCENES = ("astronaut", "chelsea", "coffee", "rocket", "motorcycle_left", "ihc", "camera", "coins")
TEXTURES = ("brick", "grass", "gravel")


def _folder() -> Path:
    spec = importlib.util.find_spec("skimage")  # Found, not imported, which would take a second.
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("scikit-image is not installed")
    return Path(spec.origin).parent / "data"


def photograph(name: str, grey: bool = False) -> np.ndarray:
    """One of `SCENES` or `TEXTURES`, as uint8."""
    return _decoded(name, grey).copy()


@cache
def _decoded(name: str, grey: bool) -> np.ndarray:
    return read_image(next(_folder().glob(f"{name}.*g")), grey)


def faces() -> np.ndarray:
    """A hundred grey faces of 25 × 25 from Labeled Faces in the Wild, as uint8."""
    return np.rint(255 * np.array(npy.mapped(_folder() / "lfw_subset.npy")[:100])).astype(np.uint8)


def crops(count: int, side: int, grey: bool = False, seed: int = 0) -> tuple[np.ndarray, list[str]]:
    """A stack of square crops from random places in the photographs, and where each is from."""
    names = SCENES + TEXTURES if grey else SCENES[:6]
    photographs = [photograph(name, grey) for name in names]
    rng = np.random.default_rng(seed)
    stack = np.empty((count, side, side, *photographs[0].shape[2:]), np.uint8)
    for number in range(count):
        source = photographs[number % len(names)]
        top, left = (rng.integers(extent - side + 1) for extent in source.shape[:2])
        stack[number] = source[top : top + side, left : left + side]
    return stack, [names[number % len(names)] for number in range(count)]


def captioned(image: Image.Image, words: str) -> Image.Image:
    image, font = image.copy(), ImageFont.load_default(image.height // 8)
    place = image.width // 2, image.height * 7 // 8
    ImageDraw.Draw(image).text(
        place, words, "white", font, "mm", stroke_width=2, stroke_fill="black"
    )
    return image


def screenshot(image: Image.Image) -> Image.Image:
    """The picture as a post on a phone's screen."""
    screen, font = Image.new("RGB", (360, 560), "#f4f4f4"), ImageFont.load_default(20)
    screen.paste(post := ImageOps.contain(image, (320, 320)), (20, 90))
    lines = {20: "9:41", 55: "Seen this morning", 110 + post.height: "128 likes, 14 replies"}
    for top, line in lines.items():
        ImageDraw.Draw(screen).text((20, top), line, "#222", font)
    return screen
