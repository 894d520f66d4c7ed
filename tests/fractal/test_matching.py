"""Every form of the primitives against the brute force."""

import numpy as np
import pytest

from gpucomp.backends.fractal import BLOCKS, Matching, Windows, isometries
from tests.fractal import naive


@pytest.fixture(params=["tuned", "plain"])
def matching(request, backend):
    return backend.use(Matching) if request.param == "tuned" else Matching(backend)


def stacks(rng, block, domains=75, ranges=131):
    """Blocks of every contrast, with flat ones and exact copies, in counts that fill no panel."""
    sources, targets = (
        rng.integers(256, size=(count, block, block)) * rng.random((count, 1, 1))
        for count in (domains, ranges)
    )
    sources[3], targets[5] = 17.3, 255
    sources[9] = sources[8]
    targets[:4] = 200 - 0.5 * np.rot90(sources[8])
    return sources.astype(np.float32), targets.astype(np.float32)


def windows(matching, blocks):
    return Windows.stack(matching.xp, matching.backend.upload(blocks))


def prepared(matching, domains, ranges, dtype=np.float32):
    return (
        matching.domains(windows(matching, domains), dtype),
        matching.ranges(windows(matching, ranges), dtype),
    )


@pytest.mark.parametrize("block", BLOCKS)
def test_reductions_agree_with_the_brute_force(matching, rng, block):
    domains, ranges = stacks(rng, block)
    expected, get = naive.errors(domains, ranges), matching.backend.download
    errors = get(matching.errors(*prepared(matching, domains, ranges, np.float64)))
    np.testing.assert_allclose(errors, expected, atol=1e-4)

    pair = prepared(matching, domains, ranges)
    np.testing.assert_allclose(get(pair[1].contrasts), ranges.std(axis=(1, 2)), atol=1e-3)
    least, index = map(get, matching.nearest(*pair))
    np.testing.assert_allclose(least, expected.min(axis=0), atol=0.05)
    np.testing.assert_allclose(expected[index, np.arange(len(ranges))], least, atol=0.05)
    assert index[:4].tolist() == [8] * 4, "a tie goes to the lower index"
    assert index[5] == 0

    values = np.sort(expected[(expected > 20) & (expected < 40)])
    threshold = values[np.diff(values).argmax() :][:2].mean()
    within = expected <= threshold
    np.testing.assert_array_equal(get(matching.counts(*pair, threshold)), within.sum(axis=1))
    bits = np.unpackbits(get(matching.coverage(*pair, threshold)).view(np.uint8), 1, None, "little")
    np.testing.assert_array_equal(bits, np.pad(within, ((0, 0), (0, 192 - len(ranges)))))


def test_counts_pass_over_only_the_domains_that_are_too_faint(matching, rng):
    domains = rng.normal(size=(530, 4, 4)).astype(np.float32)
    domains *= rng.uniform(0, 40, (530, 1, 1))
    ranges = domains[:150] * np.float32(1.1)
    ranges = ranges[ranges.std(axis=(1, 2)).argsort()]
    errors = naive.errors(domains, ranges)
    counts = matching.backend.download(matching.counts(*prepared(matching, domains, ranges), 3))
    assert ((errors <= 2.999).sum(axis=1) <= counts).all()
    assert ((errors <= 3.001).sum(axis=1) >= counts).all()


def test_a_range_gives_the_same_bits_wherever_it_lies(backend, rng):
    matching = backend.use(Matching)
    domains, ranges = stacks(rng, 8, domains=30)
    order = rng.permutation(len(ranges))[:70]
    whole = matching.nearest(*prepared(matching, domains, ranges))
    part = matching.nearest(*prepared(matching, domains, ranges[order]))
    for everywhere, moved in zip(whole, part, strict=True):
        np.testing.assert_array_equal(backend.download(everywhere)[order], backend.download(moved))


def test_align_finds_each_isometry_and_contrast(backend, rng):
    matching = backend.use(Matching)
    domains = rng.random((8, 4, 4), np.float32)
    contrasts = np.float32([0.5, -0.5, 0.9, -2, 0.1, 3, -0.2, 0.7])
    turned = np.take_along_axis(domains.reshape(8, 16), isometries(4), axis=1)
    ranges = (contrasts[:, None] * turned + 9).reshape(8, 4, 4)
    found = matching.align(windows(matching, domains), windows(matching, ranges))
    assert backend.download(found[0]).tolist() == list(range(8))
    np.testing.assert_allclose(backend.download(found[1]), contrasts.clip(-0.99, 0.99), atol=1e-4)


def test_the_nearest_of_many_domains_is_the_first_of_its_copies(backend, rng):
    domains = rng.normal(0, 40, (530, 4, 4)).astype(np.float32)
    domains[[330, 529]] = domains[[40, 70]]
    matching, wanted = backend.use(Matching), [3, 40, 70, 100, 528]
    found = matching.nearest(*prepared(matching, domains, domains[wanted] / 2))[1]
    assert backend.download(found).tolist() == wanted
