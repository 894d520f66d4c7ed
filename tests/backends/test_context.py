import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpucomp.backends import Backend
from gpucomp.backends.coding import Coding, CodingModel
from gpucomp.backends.context import Contexts
from gpucomp.io.samples import photograph

PLAIN = Contexts(Backend())


def test_image_signatures_equal_the_plain_ones_to_the_bit(backend, rng):
    photo = photograph("astronaut")
    images = [photo[:301, 7:250], photo[100:229, 100:231, 1], photo[200:328, 200:328, 0]]
    images += [photo[:64, :64], photo[:256, :128], photo[:128, :128], photo[:64, :64, 2]]
    images += [rng.integers(0, 256, s, np.uint8) for s in [(1, 1), (1, 9, 3), (70, 1), (2, 9001)]]
    images += [np.full((5, 6), 255, np.uint8), rng.integers(252, 256, (40, 40), np.uint8)]
    expected = PLAIN.image_signatures(images)
    for form in (backend.use(Contexts), Contexts(backend)):
        np.testing.assert_array_equal(backend.download(form.image_signatures(images)), expected)


def test_a_stack_is_signed_where_it_lies(backend, rng):
    stack = rng.integers(0, 256, (3, 17, 21, 3), np.uint8)
    found = backend.use(Contexts).image_signatures(backend.upload(stack))
    np.testing.assert_array_equal(backend.download(found), PLAIN.image_signatures(list(stack)))


def test_byte_signatures_equal_the_plain_ones_to_the_bit(backend, rng):
    texts = [rng.integers(0, 256, length, np.uint8) for length in (0, 1, 2, 3, 4, 300, 70001)]
    expected = PLAIN.byte_signatures(texts)
    for form in (backend.use(Contexts), Contexts(backend)):
        np.testing.assert_array_equal(backend.download(form.byte_signatures(texts)), expected)


@given(st.integers(1, 200), st.integers(1, 200), st.booleans(), st.sampled_from([3, 20, 256]))
def test_any_size_and_contrast_is_counted_rightly(height, width, colour, levels):
    shape = (height, width, 3) if colour else (height, width)
    image = np.random.default_rng(height).integers(0, levels, shape, np.uint8)
    found = Backend().use(Contexts).image_signatures([image])
    np.testing.assert_array_equal(found, PLAIN.image_signatures([image]))


@pytest.mark.parametrize("form", ["tuned", "plain"])
def test_operands_and_pairs_give_the_distance(backend, rng, form):
    rows, weights = rng.integers(0, 9000, (6, 77), np.uint16), rng.random(77, np.float32)
    shares = (rows / 65535) ** 2
    logs = np.log2(shares + 1e-4)
    expected = (weights * (shares[:, None] - shares) * (logs[:, None] - logs)).sum(axis=2)

    coding = backend.use(Coding) if form == "tuned" else Coding(backend)
    model, rows = CodingModel(backend.upload(weights), 1e-4), backend.upload(rows)
    products = coding.operand(rows, model, True) @ coding.operand(rows, model, False).T
    np.testing.assert_allclose(backend.download(products), expected, atol=1e-5)
    pairs = backend.download(coding.paired(rows[:2], rows, model))
    np.testing.assert_allclose(pairs, [expected[0, :3], expected[1, 3:]], rtol=1e-5)
