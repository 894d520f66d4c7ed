"""What a tile's code means, and its arithmetic coding."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gpucomp.backends import Backend
from gpucomp.backends.fractal import isometries
from gpucomp.backends.fractal.arithmetic import ArithmeticDecoder, ArithmeticEncoder
from gpucomp.fractal.codec import stream, tree
from gpucomp.fractal.codec.encoder import analyse, choose_tree
from gpucomp.io.samples import photograph
from tests.fractal import naive


def test_every_device_codes_a_tile_as_well(backend):
    tile = analyse((photograph("camera")[100:164, 200:270], 20.0))
    codes = [choose_tree(where, tile) for where in (backend, Backend())]
    errors = [(tree.attractor(code) - tile.image).std() for code in codes]
    mapped = [sum(len(level.maps) for level in code.levels) for code in codes]
    assert mapped[0] == mapped[1] > 0
    assert abs(errors[0] - errors[1]) < 0.05


def test_a_tree_is_read_as_it_was_written():
    code = choose_tree(Backend(), analyse((photograph("brick")[:100, :160], 15.0)))
    writer = ArithmeticEncoder(stream.CONTEXTS)
    stream.write_tree(writer, code)
    read = stream.read_tree(ArithmeticDecoder(stream.CONTEXTS, writer.finish()), (100, 160), 15.0)
    np.testing.assert_equal(read, code)


def test_the_attractor_is_the_fixed_point_of_equation_2():
    code = choose_tree(Backend(), analyse((photograph("brick")[:128, :160], 30.0)))
    image = tree.attractor(code)
    np.testing.assert_allclose(tree.attractor(code, 9), image, atol=1e-3)
    assert np.abs(tree.attractor(code, 1) - image).max() > 1
    for side, level in zip(tree.SIDES[1:4], code.levels[1:4], strict=True):
        ranges = naive.ranges_of(image, side)[level.modes.ravel() == tree.MAPPED]
        domains = naive.domains_of(image, side, side).reshape(
            *np.subtract(level.modes.shape, 1), -1
        )
        assert len(ranges)
        for block, (contrast, isometry, row, column) in zip(ranges, level.maps, strict=True):
            mapped = (
                contrast * tree.CONTRAST_STEP * domains[row, column, isometries(side)[isometry]]
            )
            assert np.ptp(block.ravel() - mapped) < 1e-2


@given(st.lists(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 65534)), max_size=300)))
def test_the_arithmetic_coder_is_lossless(batches):
    pairs = [np.array(batch, int).reshape(-1, 2).T for batch in batches]
    writer = ArithmeticEncoder(3)
    for contexts, values in pairs:
        writer.write(contexts, values)
    reader = ArithmeticDecoder(3, writer.finish())
    for contexts, values in pairs:
        np.testing.assert_array_equal(reader.read(contexts), values)
    assert reader.left == 0


def test_the_arithmetic_coder_nears_the_entropy(rng):
    values, writer = rng.geometric(0.5, 40_000) - 1, ArithmeticEncoder(1)
    writer.write(np.zeros_like(values), values)
    assert 8 * len(writer.finish()) < 1.02 * 2 * len(values)
