"""Models and compressed images, whose checksums are made right again after the damage."""

import copy
from pathlib import Path

import numpy as np
import pytest

from gpucomp import CompressionClassifier, InputError, TextureSegmenter, fractal, pca
from gpucomp.io import container, npy
from gpucomp.io.samples import photograph
from tests.fuzz import EFFORT, garbled, may_refuse

TESTS = Path(__file__).parent.parent
ODD_VALUES = [None, -1, 0, 7, 2**40, 0.5, 1e300, "", "text", [], [[]], {}]


def segment(path):
    image = npy.unzipped(TESTS / "texture/fixtures/format-2.npz")[0]
    model = TextureSegmenter.load(path)
    return lambda: model.predict(image[:40, :48])


def segment_satellite(path):
    image = npy.unzipped(TESTS / "texture/fixtures/satellite.npz")[0]
    model = TextureSegmenter.load(path)
    return lambda: model.predict(image[40:60, 40:60])


def classify(path):
    model = CompressionClassifier.load(path)
    return lambda: model.predict([photograph("brick")[:132, :132]])


def identify(path):
    model = pca.Model.load(path)
    return lambda: pca.enroll(model, npy.mapped(TESTS / "pca/stored/plaids.npy")[:2], ["a", "b"])


#: Each opens a file, and may give a function that uses it.
FORMATS = {
    "fractal/rings-v1.pifs": lambda path: fractal.decode(path).size and None,
    "pca/stored/plaids-v1.pca": identify,
    "pca/stored/plaids-v1.pcz": lambda path: pca.reconstruct(path, path.parent, overwrite=True)[:0],
    "similarity/stored/textures-1.classifier": classify,
    "texture/fixtures/format-2.model": segment,
    "texture/fixtures/satellite-3.model": segment_satellite,
}


def places_in(value):
    """Each list or dict within a JSON value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


def damaged(meta, arrays, rng):
    meta, arrays = copy.deepcopy(meta), dict(arrays)
    name = rng.choice([name for name, array in arrays.items() if array.size])
    array, kind = arrays[name], rng.integers(6)
    if kind < 2:
        places = list(places_in(meta))
        holder, key = places[rng.integers(len(places))]
        holder[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    elif kind < 4:
        data = garbled(array.tobytes(), rng).ljust(array.nbytes, b"\0")
        arrays[name] = np.frombuffer(data, array.dtype).reshape(array.shape)
    elif kind == 4:
        arrays[name] = np.delete(array, 0, rng.integers(array.ndim))
    else:
        arrays[name] = array.astype(rng.choice(["u1", "i4", "f8"])) * np.uint8(99)
    return meta, arrays


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_file_is_refused_by_name_or_can_be_used(tmp_path, rng, name):
    kind, path = container.kind_of(TESTS / name), tmp_path / "damaged"
    with container.opened(TESTS / name, kind, 3) as (version, meta, arrays):
        pass
    for _ in range(12 * EFFORT):
        container.save(path, kind, version, *damaged(meta, arrays, rng), level=1)
        use = None
        with may_refuse(str(path)):
            use = FORMATS[name](path)
        if use:
            with may_refuse(""):  # What a changed model expects may no longer suit the items.
                use()


@pytest.mark.parametrize("name", FORMATS)
def test_the_checksum_finds_any_damage(tmp_path, rng, name):
    data, path = (TESTS / name).read_bytes(), tmp_path / "damaged"
    for other in {garbled(data, rng) for _ in range(10 * EFFORT)} - {data}:
        path.write_bytes(other)
        with pytest.raises(InputError, match=str(path.name)):
            FORMATS[name](path)
