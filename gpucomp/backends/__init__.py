"""Where arithmetic runs: the CPU or a CUDA device, and the primitives written for each."""

from gpucomp.backends.base import Array, Backend, Primitives, is_device_array, placed_like
from gpucomp.backends.choice import Choice, choose

__all__ = ["Array", "Backend", "Choice", "Primitives", "choose", "is_device_array", "placed_like"]
