import tracemalloc

import numpy as np
import pytest

from gpucomp import InputError
from gpucomp.io import container
from gpucomp.io.outputs import Guard

pytest.importorskip("zstandard")


def test_a_large_array_is_not_held_twice(tmp_path, rng):
    noise = rng.integers(0, 256, (24, 1 << 20), np.uint8)
    tracemalloc.start()
    try:
        container.save(tmp_path / "m", "model", 1, {}, {"noise": noise, "none": noise[:0]}, 1)
        saving = tracemalloc.get_traced_memory()[1]
        with container.opened(tmp_path / "m", "model", 1) as found:
            loading = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert saving < noise.nbytes / 3
    assert loading < noise.nbytes * 1.5
    assert np.array_equal(found.arrays["noise"], noise)
    assert found.arrays["none"].shape == (0, 1 << 20)
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_an_images_name_is_refused(tmp_path):
    with pytest.raises(InputError, match="another suffix"):
        Guard().claim(tmp_path / "first.JPG", "model")
