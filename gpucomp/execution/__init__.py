"""Running tiles: the memory budget, threads or a Dask cluster, progress, and resuming."""

from gpucomp.execution.resources import Resources, Tuning, parse_size
from gpucomp.execution.resuming import Checkpoint
from gpucomp.execution.runtime import Runtime, as_loaded
from gpucomp.execution.tiles import even_size, fitting, spans

__all__ = [
    "Checkpoint",
    "Resources",
    "Runtime",
    "Tuning",
    "as_loaded",
    "even_size",
    "fitting",
    "parse_size",
    "spans",
]
