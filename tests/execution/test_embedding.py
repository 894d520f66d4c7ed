"""Living in other programs: threads, forks, signals and a read-only install."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpucomp import PCA, fractal, pairwise, similarity
from gpucomp.io.samples import crops

IMAGES = crops(12, 32, grey=True)[0]
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def everything(_=None):
    return np.concatenate(
        [
            similarity.neighbors(IMAGES, 2).scores.ravel(),
            pairwise(IMAGES[:3], method="gzip").ravel(),
            fractal.error_matrix(IMAGES[0]).ravel(),
            PCA(2).fit(IMAGES).explained_variance_ratio_,
        ]
    )


def test_calls_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(everything, range(8))), [everything()] * 8, 1e-5)


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_calls_from_workers_of_a_process_that_has_made_them(start):
    expected = everything()
    with multiprocessing.get_context(start).Pool(1) as pool:
        np.testing.assert_allclose(pool.apply_async(everything).get(240), expected, 1e-5)


def test_kernels_run_when_there_is_nowhere_to_cache_them(monkeypatch):
    from numba.core import caching

    from gpucomp.backends.jit import kernel

    def unwritable(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", unwritable)

    @kernel
    def double(x):
        return 2 * x

    assert (double(21), double.stats.cache_path) == (42, None)


@posix
def test_ctrl_c_stops_a_long_job_and_leaves_no_output(tmp_path, rng):
    np.save(tmp_path / "noise.npy", rng.integers(0, 256, (900, 128, 128), np.uint8))
    command = ["neighbors", tmp_path / "noise.npy", "-m", "gzip", "-o", tmp_path / "n.csv"]
    with subprocess.Popen(
        [sys.executable, "-m", "gpucomp", *command, "--threads", "2"],
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job ignores Ctrl-C, and so would its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        try:
            assert any("will take about" in line for line in run.stderr)
            run.send_signal(signal.SIGINT)
            assert run.wait(60) == 130
        finally:
            run.kill()
        *progress, last = run.stderr.read().strip().splitlines()
        assert last == "gpucomp: interrupted"
        assert all(line.endswith(" left") for line in progress if line)
    assert not (tmp_path / "n.csv").exists()
