"""Adding samples to a fitted basis, without the samples that it was fitted to."""

from dataclasses import replace

import numpy as np

from gpucomp.execution import Runtime, fitting, spans
from gpucomp.execution.rows import ALL
from gpucomp.pca.basis import Basis
from gpucomp.pca.matrix import Rows
from gpucomp.pca.solvers import Size, UpTo, fit

#: With no more pixels than this, every direction is carried_components and updates are exact.
EXACT_WIDTH = 1024


def carried_components(size: int | float | None, width: int) -> Size:
    """How many components to carry between batches, so that the wanted ones stay accurate."""
    if size is None or width <= EXACT_WIDTH:
        return None
    return UpTo(EXACT_WIDTH if size < 1 else 2 * int(size) + 64)


def update(basis: Basis, rows: Rows, size: Size, runtime: Runtime) -> Basis:
    """The basis of the old samples and `rows` together. What `basis` left out stays lost."""
    for span in spans(len(rows), fitting(runtime.host_memory // 6, 8 * rows.width, len(rows))):
        batch = runtime.backend.download(rows.store[span, ALL]).astype(np.float64)
        if not np.isfinite(batch).all():
            raise rows.non_finite_error()
        basis = _merged(basis, batch, size, runtime)
    return basis


def _merged(basis: Basis, batch: np.ndarray, size: Size, runtime: Runtime) -> Basis:
    """The joint scatter is the old, the batch's own, and that of the two means about theirs."""
    count, centre = basis.count + len(batch), batch.mean(axis=0)
    old = np.sqrt(basis.variances * (basis.count - 1))[:, None] * basis.components
    between = np.sqrt(basis.count * len(batch) / count) * (centre - basis.mean)
    new = np.vstack([batch - centre, between])
    stand_ins = _with_zero_mean(np.vstack([old, new]))
    most = min(count, size.most) if isinstance(size, UpTo) else count
    joint = fit(Rows.of(stand_ins), UpTo(most), runtime)
    total = basis.total_variance * (basis.count - 1) + float(np.vdot(new, new))
    return replace(
        joint,
        mean=basis.mean + (centre - basis.mean) * len(batch) / count,
        variances=joint.variances * (len(stand_ins) - 1) / (count - 1),
        total_variance=total / (count - 1),
        count=count,
    )


def _with_zero_mean(rows: np.ndarray) -> np.ndarray:
    """One row more, with the same ZᵀZ and a mean of zero, by a Householder reflection."""
    total, root = rows.sum(axis=0), np.sqrt(len(rows) + 1)
    return np.vstack([rows - total * (1 - 1 / root) / len(rows), -total / root])
