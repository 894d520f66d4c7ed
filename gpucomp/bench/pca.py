"""`PCA.fit` beside scikit-learn's default, or on a GPU beside plain CuPy.

The stacks are crops of photographs, in the shapes of MNIST, COIL-100 and ORL. scikit-learn takes
bytes as float64, so the same data is also given to both as float32.
"""

from collections.abc import Iterator

import numpy as np

from gpucomp.backends import Backend
from gpucomp.bench.measure import Bench, Measurement
from gpucomp.io.samples import crops
from gpucomp.pca import krylov
from gpucomp.pca.estimator import PCA

_OVERSAMPLING, _POWER_STEPS = 10, 7  # scikit-learn's.


def cases(bench: Bench) -> Iterator[Measurement]:
    shapes = [
        (bench.pick(200, 60_000, 60_000), bench.pick(8, 28, 28), 50),
        (bench.pick(60, 400, 400), bench.pick(16, 100, 100), 50),
        (bench.pick(120, 7200 if bench.on_gpu else 3600, 7200), bench.pick(16, 128, 128), 100),
    ]
    for dtype in ("uint8", "float32"):
        yield from (_fit(bench, *shape, dtype) for shape in shapes)


def _fit(bench: Bench, count: int, side: int, components: int, dtype: str) -> Measurement:
    rows = crops(count, side, grey=True)[0].reshape(count, -1).astype(dtype)
    ours, kept = PCA(components, **bench.resources.keywords()), []

    def peer() -> None:
        if bench.on_gpu:
            kept.append(_plain(bench.backend, rows, components).sum())
            return
        from sklearn.decomposition import PCA as Reference

        kept.append(Reference(components, random_state=0).fit(rows).explained_variance_.sum())

    seconds, peer_seconds = bench.race(lambda: ours.fit(rows), peer)
    small, large = sorted(rows.shape)
    if ours.solver_ == "iterative":  # The least that it takes: two passes of two products.
        passes, flops = 2, 8 * rows.size * krylov.block_size(components, small)
    else:
        passes, flops = 1, small * small * large
    if count < side * side:  # One more pass turns the eigenvectors into images.
        passes, flops = passes + 1, flops + 2 * rows.size * components
    share = ours.explained_variance_.sum() / kept[0]
    return Measurement(
        f"PCA.fit, {count:,} × {side * side:,} {dtype}, {components} components",
        seconds,
        "plain CuPy in float32" if bench.on_gpu else "scikit-learn's default",
        peer_seconds,
        flops,
        passes * rows.nbytes,
        f"{share:.5f} of the peer's variance; {ours.solver_} solver",
        half=bench.on_gpu and ours.solver_ != "iterative" and dtype == "uint8",
    )


def _plain(backend: Backend, rows: np.ndarray, components: int) -> np.ndarray:
    """The variances from whole-array code: the smaller product, or randomised power iteration."""
    xp, data = backend.xp, backend.xp.asarray(rows).astype(np.float32)
    data -= data.mean(axis=0)
    data = data if len(rows) >= rows.shape[1] else data.T
    if data.shape[1] > 1000:
        shape = data.shape[1], components + _OVERSAMPLING
        axes = backend.upload(np.random.default_rng(0).standard_normal(shape, np.float32))
        for _ in range(_POWER_STEPS):
            axes = xp.linalg.qr(data.T @ (data @ axes))[0]
        data = data @ axes
    values = xp.linalg.eigh(data.T @ data)[0]
    return backend.download(values[-components:]) / (len(rows) - 1)
