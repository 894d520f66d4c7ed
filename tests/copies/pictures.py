"""Photographs, pages and edits of them."""

import io
import random
from functools import cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gpucomp.io.samples import photograph


@cache
def photo(name, width=300):
    image = Image.fromarray(photograph(name)).convert("RGB")
    return image.resize((width, round(width * image.height / image.width)))


def saved(image, path, quality=90, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=quality, **options)
    return path


def recoded(image, quality):
    image.save(data := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(data)


def noisy(image, sigma, seed):
    noise = np.random.default_rng(seed).normal(0, sigma, (image.height, image.width, 1))
    return Image.fromarray(np.rint(np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


def bent(image, depth=0.012):
    """As a print that is not flat looks from above."""
    y, x = np.indices(image.size[::-1], np.float32)
    across, down = (depth * image.width * np.sin(7 * along / along.max()) for along in (y, x))
    pixels = cv2.remap(
        np.asarray(image), x + across, y + down, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
    )
    return Image.fromarray(pixels)


def page(total="1380.50", ink="black", seed=0, size=13):
    rng, font = random.Random(seed), ImageFont.load_default(size)
    image = Image.new("RGB", (400, 300), "white")
    draw = ImageDraw.Draw(image)
    for top in range(20, 250, 22):
        draw.text((20, top), "".join(rng.choices("abcdefghilmnoprstu   ", k=50)), "black", font)
    draw.text((300, 265), total, ink, font)
    return image


def relations(found):
    """Each member's relation and its keep, by the names of their files."""

    def name(member):
        return member.item.replace("\\", "/").rpartition("/")[2]

    return {name(m): (m.relation, name(group[0])) for group in found.groups for m in group[1:]}
