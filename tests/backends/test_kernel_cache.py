"""A damaged or a full cache only costs time."""

import errno
import os
import subprocess
import sys
from functools import partial

import numba
import numpy as np
import pytest

from gpucomp.backends.jit import kernel
from tests.fuzz import garbled


def doubled(value):
    return 2 * value


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert kernel(doubled)(4) == 8
    return tmp_path


def is_cached():
    compiled = kernel(doubled)
    assert compiled(4) == 8
    return bool(compiled.stats.cache_hits)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_file_is_compiled_again(cache, pattern, rng):
    (file,) = cache.rglob(pattern)
    whole = file.read_bytes()
    for damaged in {b"", whole[:-1], *(garbled(whole, rng) for _ in range(4))} - {whole}:
        file.write_bytes(damaged)
        assert not is_cached()
        assert is_cached()


def test_a_full_disk_stops_nothing_and_leaves_no_wrong_code(cache, monkeypatch):
    def replace_only_the_index(old, new):
        if new.endswith(".nbc"):
            raise OSError(errno.ENOSPC, "No space left on device")
        os.rename(old, new)  # noqa: PTH104

    next(cache.rglob("*.nbi")).unlink()
    monkeypatch.setattr(os, "replace", replace_only_the_index)
    for _ in range(2):
        assert kernel(doubled)(np.float32(0.25)) == 0.5


def test_only_a_run_that_compiles_says_so(tmp_path):
    code = """
import logging, numpy as np
from gpucomp.backends import Backend, ranking
logging.basicConfig(level="INFO")
form = Backend().use(ranking.Ranking)
form.keep_rows(form.vacant(1, 1), np.zeros((1, 1), np.float32), 0)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    run = partial(subprocess.run, env=environment, capture_output=True, text=True, check=True)
    notes = [run([sys.executable, "-c", code]).stderr.count("compiling") for _ in range(2)]
    assert notes == [1, 0]
