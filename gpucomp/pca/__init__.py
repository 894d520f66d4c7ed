"""Principal components of same-size images, and what they are good for.

`gpucomp.PCA` is the scikit-learn transformer. Nothing exported here imports scikit-learn.
"""

from gpucomp.backends.linalg import LinearAlgebra
from gpucomp.pca.basis import Basis, project
from gpucomp.pca.images import Layout, read_rows
from gpucomp.pca.rows import Rows
from gpucomp.pca.solvers import UpTo, fit

#: The primitives that a `Runtime` for `fit` must be opened with.
NEEDS = (LinearAlgebra,)

__all__ = ["NEEDS", "Basis", "Layout", "Rows", "UpTo", "fit", "project", "read_rows"]
