"""ICC profiles for the colours that HEIF, AVIF and JPEG XL name by the numbers of ITU-T H.273."""

from functools import lru_cache

import numpy as np

_D65 = (0.3127, 0.329, 1)
# The x and y of red, green and blue.
_PRIMARIES = {
    1: (0.64, 0.33, 0.30, 0.60, 0.15, 0.06),  # sRGB and BT.709.
    9: (0.708, 0.292, 0.170, 0.797, 0.131, 0.046),  # BT.2020.
    12: (0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # Display P3.
}
_LINEAR, _PQ, _HLG = 8, 16, 18
_WHITE_NITS = 203  # The white of a page in HDR, from ITU-R BT.2408.
_KNEE = 0.6  # Light above this share of that white is pressed into what is left.


@lru_cache(16)
def named_profile(primaries: int, transfer: int) -> bytes | None:
    """None for sRGB. As in viewers, video's curves and unknown numbers count as sRGB's."""
    primaries = primaries if primaries in _PRIMARIES else 1
    if primaries == 1 and transfer not in (_LINEAR, _PQ, _HLG):
        return None
    import imagecodecs

    corners = np.column_stack([np.reshape(_PRIMARIES[primaries], (3, 2)), np.ones(3)])
    curve = np.rint(65535 * _light(np.linspace(0, 1, 1024), transfer)).astype(np.uint16)
    return imagecodecs.cms_profile(
        "rgb", whitepoint=_D65, primaries=corners.ravel().tolist(), transferfunction=curve
    )


def _light(signal: np.ndarray, transfer: int) -> np.ndarray:
    """The light that a signal stands for on an ordinary screen, from 0 to 1."""
    if transfer == _LINEAR:
        return signal
    if transfer == _PQ:  # The curves of ITU-R BT.2100.
        root = signal ** (32 / 2523)
        nits = 1e4 * (np.maximum(root - 107 / 128, 0) / (2413 - 2392 * root) * 128) ** (8192 / 1305)
    elif transfer == _HLG:
        high = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1e3 * np.where(signal <= 0.5, signal**2 / 3, high) ** 1.2
    else:
        return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    light = nits / _WHITE_NITS
    return np.minimum(light, _KNEE) + (1 - _KNEE) * np.tanh((light - _KNEE).clip(0) / (1 - _KNEE))
