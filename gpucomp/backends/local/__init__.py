"""The primitives of local features, on batches: `Detection`, `Voting` and `Fitting`.

Each family's steps are written once, as array code around kernels that go over the rows of their
first argument. A kernel has a Numba form in `*_cpu.py`, and a CUDA form of the same name and
arguments in `kernels/`. A family's own class runs the Numba forms, and its subclass in `cuda.py`
the others. Arguments and results are on the host.
"""

from gpucomp.backends.local.detection import Detection
from gpucomp.backends.local.fitting import Fitting
from gpucomp.backends.local.voting import Voting

__all__ = ["Detection", "Fitting", "Voting"]
