"""An odd file changes no result among the others."""

import numpy as np
import pytest
from PIL import Image

from gpucomp import InputError, pca
from gpucomp.io.items import Collection, Reading
from gpucomp.io.samples import faces

FACES = faces()[:6]
HOT = FACES[0].astype("u2") * 4
HOT[3, 3], HOT[9, 9] = 65535, 60000
TEN_BITS, UNIT = FACES.astype("u2") * 4, (FACES / 255).astype("f4")
SIGNED = FACES.astype("f4") * 10 - 1000


def written(folder, images):
    for number, pixels in enumerate(images):
        Image.fromarray(pixels).save(folder / f"{number}.tif")
    return folder


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (UNIT, FACES[0].astype("f4")),
        (UNIT, SIGNED[0]),
        (FACES.astype("f4"), UNIT[0]),
        (TEN_BITS, HOT),
        (TEN_BITS, FACES[0].astype("u2") * 257),
        (SIGNED, SIGNED[0] * 50),
    ],
)
def test_an_odd_file_changes_no_other_and_is_itself_readable(tmp_path, usual, odd):
    alone = Collection.of(written(tmp_path, usual)).read_batch(slice(6)).items
    together = Collection.of(written(tmp_path, [*usual, odd]))
    np.testing.assert_array_equal(together.read_batch(slice(6)).items, alone)
    assert np.corrcoef(together.read(6).ravel(), FACES[0].ravel())[0, 1] > 0.95


def test_a_given_range_serves_every_file_and_stays_with_a_model(tmp_path):
    folder = written(tmp_path, FACES.astype("u2") + 1000)
    items = Collection.of(folder, Reading(range=(1000, 1255)))
    np.testing.assert_array_equal(items.read_batch(slice(6)).items, FACES)
    pca.Model.fit(items, 3).save(tmp_path / "model")
    scale = pca.Model.load(tmp_path / "model").layout.depth
    np.testing.assert_array_equal(Collection.of(folder / "1.tif", scale=scale).read(0), FACES[1])


def test_the_rows_of_a_stack_share_its_scale():
    stack = np.stack([UNIT[0], UNIT[1] / 200])
    assert Collection.of(stack).read(1).max() == 1


def test_a_range_runs_from_black_to_white():
    with pytest.raises(InputError, match="a larger one of white"):
        Reading(range=(5, 5))
