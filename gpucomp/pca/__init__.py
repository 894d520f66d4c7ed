"""Principal components of same-size images: compression, classification and recognition.

`gpucomp.PCA` is the scikit-learn transformer. Importing this package loads neither scikit-learn
nor Numba.
"""

from gpucomp.pca.basis import Basis, project
from gpucomp.pca.classification import classify, true_labels
from gpucomp.pca.codec import compress, reconstruct
from gpucomp.pca.layout import Layout
from gpucomp.pca.matrix import Rows
from gpucomp.pca.model import Model
from gpucomp.pca.reading import images_of, read_rows
from gpucomp.pca.recognition import calibrate, enroll, error_rates, identify, remove
from gpucomp.pca.solvers import NEEDS, UpTo, fit

__all__ = [
    "NEEDS",
    "Basis",
    "Layout",
    "Model",
    "Rows",
    "UpTo",
    "calibrate",
    "classify",
    "compress",
    "enroll",
    "error_rates",
    "fit",
    "identify",
    "images_of",
    "project",
    "read_rows",
    "reconstruct",
    "remove",
    "true_labels",
]
