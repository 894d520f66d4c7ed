import numpy as np
import pytest

from gpucomp.io.samples import SCENES
from gpucomp.similarity.local import features
from tests.copies.pictures import photo


def described(image, detail=features.STORED):
    return features.describe(np.asarray(image), detail)


@pytest.fixture(scope="package")
def values():
    return [described(photo(name)) for name in SCENES]
