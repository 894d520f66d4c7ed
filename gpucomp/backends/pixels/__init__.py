"""Resizing, blurring and warping batches of grey pictures: `Resampling` and `Photometry`.

Their plain forms call OpenCV on the host. The forms in `cuda.py` agree to within a grey level.
"""

from gpucomp.backends.pixels.photometry import Photometry
from gpucomp.backends.pixels.resampling import Resampling

__all__ = ["Photometry", "Resampling"]
