"""The shipped projection and vocabulary, and the way to make new ones."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

from gpucomp.io import npy
from gpucomp.similarity.local import learning

FOLDER = Path(learning.__file__).parent
CHECKSUMS = {
    "projection.npy": "a80f47992e131cf0ecb4d3bb73c7d114335e867a4c3334330d77f816be79b3bf",
    "vocabulary.npy": "2510b255b986a265fe2cea2b12f29fabdd0cad7c0d3e6ad37220163b1979708e",
}


@pytest.mark.parametrize("name", CHECKSUMS)
def test_the_tables_that_stored_features_depend_on_never_change(name):
    assert hashlib.sha256((FOLDER / name).read_bytes()).hexdigest() == CHECKSUMS[name]


def test_new_tables_have_the_form_of_the_shipped_ones():
    projection, words = learning.projection(2), learning.vocabulary(3)
    for table, name in zip((projection, words), CHECKSUMS, strict=True):
        shipped = npy.mapped(FOLDER / name)
        assert (table.shape, table.dtype) == (shipped.shape, shipped.dtype)
    assert len(np.unique(words)) > 0.95 * len(words)
