"""Pictures of two images aligned: the region that they share, and what differs in it."""

import cv2
import numpy as np

from gpucomp.backends.pixels.resampling import resized
from gpucomp.io import images
from gpucomp.similarity.copies.alignment import overlay, refined
from gpucomp.similarity.local.geometry import Fits, outlines, overlap

_SHARED, _DIFFERS = (26, 200, 120), (235, 40, 70)


def fitted(pixels: np.ndarray, side: int) -> np.ndarray:
    """An RGB copy whose longer side is `side`."""
    width, height = (max(1, round(e * side / max(pixels.shape[:2]))) for e in pixels.shape[1::-1])
    return np.array(images.to_colour(resized(pixels, (width, height))))


def outlined(pixels: np.ndarray, outline: np.ndarray, side: int) -> np.ndarray:
    """A picture with a green line through corners that run from 0 to 1 across it."""
    picture, thickness = fitted(pixels, side), max(2, side // 150)
    corners = outline * (np.array(picture.shape[1::-1]) - thickness) + thickness / 2
    cv2.polylines(picture, [corners.astype(np.int32)], True, _SHARED, thickness, cv2.LINE_AA)
    return picture


def differences(
    first: np.ndarray, second: np.ndarray, transform: np.ndarray, side: int
) -> np.ndarray:
    """`second` laid on a faded `first`, in red where they differ, however small the place."""
    shown, shared, differs = overlay(first, second, transform)
    picture = fitted(images.to_grey(first), side) // 4 + 170
    size = picture.shape[1], picture.shape[0]
    inside = resized(shared.astype(np.float32), size) > 0.5
    picture[inside] = fitted(shown, side)[inside]
    spots = (resized(differs.astype(np.float32), size) > 0.02).astype(np.uint8)
    marked = cv2.dilate(spots, np.ones((3, 3), np.uint8)) > 0
    picture[marked] = 0.3 * picture[marked] + 0.7 * np.array(_DIFFERS)
    return picture


def panels(
    first: np.ndarray, second: np.ndarray, transform: np.ndarray, side: int, fit: Fits | None = None
) -> list[np.ndarray]:
    """Each of two uint8 pictures `outlined`, and their `differences`, as RGB within `side`.

    The outlines are those of the region of a `fit`, or else of all that the two frames share.
    """
    ours, theirs = outlines(fit) if fit else map(overlap, (np.linalg.inv(transform), transform))
    both = differences(first, second, refined(first, second, transform) if fit else transform, side)
    return [outlined(first, ours, side), outlined(second, theirs, side), both]
