"""pytest imports this before NumPy, which reads these variables when it is loaded.

Several workers fill the cores already. The idle threads of BLAS and of OpenCV would spin on them.
"""

import os

if "PYTEST_XDIST_WORKER" in os.environ:
    for pool in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(pool, "1")
