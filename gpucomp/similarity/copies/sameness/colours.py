"""Reading two files in the colours in which one was made from the other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from gpucomp.io.images import appearance, decoding
from gpucomp.io.images.depth import is_deep
from gpucomp.similarity.copies.traits import Traits

_THUMBNAIL = 64, 64


class Decoded(NamedTuple):
    """Two pictures, and whether one is the other's stored values with the profile left off."""

    first: np.ndarray
    second: np.ndarray
    lost_profile: bool = False


def in_one_space(paths: Sequence[str], traits: Sequence[Traits], memory: float) -> Decoded:
    """Files with one profile are compared as stored, since sRGB would clip and bend their noise.

    So are two of which one has merely lost the profile. Any others are compared in sRGB.
    """

    def shown() -> Decoded:
        first, second = (decoding.decode(path, memory=memory) for path in paths)
        return Decoded(first, second)

    profiles = [own.profile for own in traits]
    if not any(profiles) or any(own.pages > 1 or own.transparent for own in traits):
        return shown()
    stored = [
        decoding.decode(path, memory=memory, as_stored=bool(profile))
        for path, profile in zip(paths, profiles, strict=True)
    ]
    if any(is_deep(pixels) or pixels.ndim < 3 for pixels in stored):
        return shown()
    if profiles[0] == profiles[1]:
        return Decoded(stored[0], stored[1])
    small = [cv2.resize(pixels, _THUMBNAIL, interpolation=cv2.INTER_AREA) for pixels in stored]
    converted = list(map(_in_srgb, small, profiles))
    if not all(profiles) and cv2.norm(small[0], small[1]) < cv2.norm(converted[0], converted[1]):
        return Decoded(stored[0], stored[1], lost_profile=True)
    return Decoded(_in_srgb(stored[0], profiles[0]), _in_srgb(stored[1], profiles[1]))


def _in_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    return np.asarray(appearance.in_srgb(Image.fromarray(pixels), profile)) if profile else pixels
