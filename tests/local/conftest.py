import numpy as np
import pytest

from gpucomp.backends import Backend
from gpucomp.execution import Runtime
from gpucomp.io.samples import SCENES
from gpucomp.similarity.local import features
from gpucomp.similarity.local.inverted import InvertedFile
from tests.copies.pictures import photo


def described(image, detail=features.STORED):
    return features.describe(np.asarray(image), detail)


def runtime_on(backend=None):
    return Runtime(backend or Backend(), 2, 1 << 30, 1 << 30)


def inverted_file(values, backend=None):
    return InvertedFile.of(values, runtime_on(backend))


@pytest.fixture(scope="package")
def values():
    return [described(photo(name)) for name in SCENES]
