import importlib
import zlib

import imagecodecs
import numpy as np
import pytest

from gpucomp import similarity
from gpucomp.io.samples import crops
from gpucomp.similarity.methods import deflate


@pytest.mark.parametrize("method", ["gzip", "gzip:1", "gzip:9"])
def test_a_python_with_zlib_ng_gives_classic_sizes(monkeypatch, method):
    images = crops(3, 48)[0]
    collections = images, [image.tobytes() for image in images]
    expected = [similarity.pairwise(items, method=method) for items in collections]
    try:
        with monkeypatch.context() as patch:
            patch.setattr(zlib, "compress", imagecodecs.zlibng_encode)
            patch.setattr(zlib, "compressobj", None)
            assert not importlib.reload(deflate).is_standard_classic()
            for items, costs in zip(collections, expected, strict=True):
                np.testing.assert_array_equal(similarity.pairwise(items, method=method), costs)
    finally:
        importlib.reload(deflate)
