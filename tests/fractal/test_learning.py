"""Section 3, against the paper's steps on the whole matrix."""

import numpy as np
import pytest

from gpucomp import InputError, Resources
from gpucomp.backends.fractal import Matching
from gpucomp.execution import Runtime
from gpucomp.fractal.learning import Learning, Samples, learn
from gpucomp.io.samples import photograph
from tests.fractal import naive


def samples(name, side=96):
    image = photograph(name, grey=True)[:side, :side]
    return Samples(naive.ranges_of(image, 8), naive.domains_of(image, 8, 4))


def learnt(textures, resources=None, **options):
    with Runtime.open(resources or Resources(), [Matching]) as runtime:
        return learn(textures, Learning(**options), runtime)


def test_the_threshold_and_the_greedy_choice(device):
    texture = samples("gravel")
    (found,) = learnt([texture], Resources(device, memory="1MB"), coverage=80, min_contrast=15)

    counted = texture.ranges[texture.ranges.std(axis=(1, 2)) >= 15]
    errors, needed = naive.errors(texture.domains, counted), int(np.ceil(0.8 * len(counted)))
    assert found.threshold == pytest.approx(np.sort(errors.min(axis=0))[needed - 1], abs=0.01)
    left, chosen, scores = errors <= found.threshold, [], []
    while sum(scores) < needed and len(chosen) < 30:
        chosen.append(left.sum(axis=1).argmax())
        scores.append(left[chosen[-1]].sum())
        left &= ~left[chosen[-1]]
    assert len(chosen) > 5
    assert (found.domains.tolist(), found.scores.tolist()) == (chosen, scores)
    assert found.coverage == sum(scores) / len(counted)


def test_full_coverage_is_reached_and_the_limit_is_kept():
    texture = samples("grass", 64)
    assert learnt([texture], coverage=100, max_domains=999)[0].coverage == 1
    assert len(learnt([texture], coverage=60, max_domains=2)[0].domains) == 2


def patterned(patterns, which):
    return Samples(0.5 * patterns[which] + 9, patterns[sorted(set(which))])


def test_a_domain_that_encodes_another_texture_is_removed(rng):
    patterns = rng.uniform(0, 255, (3, 8, 8))
    mixed, other = patterned(patterns, [0, 0, 0, 1]), patterned(patterns, [0, 0, 2])
    first, second = learnt([mixed, other], coverage=100, ambiguity=70)
    assert (first.domains.tolist(), first.ambiguous.tolist()) == ([0, 1], [])
    assert (second.domains.tolist(), second.ambiguous.tolist()) == ([1], [0])
    assert (second.scores.tolist(), second.coverage) == ([1], 1 / 3)


def test_no_texture_is_left_without_a_domain(rng):
    twin = patterned(rng.uniform(0, 255, (2, 8, 8)), [0, 0, 1])
    water = Samples(np.full((5, 8, 8), 40.0), np.full((3, 8, 8), 40.0))
    found = learnt([twin, twin, water], coverage=100, ambiguity=0)
    assert [texture.domains.tolist() for texture in found] == [[1], [1], [0]]


@pytest.mark.parametrize(
    "options", [{"coverage": 0.9}, {"max_domains": 0}, {"ambiguity": 101}, {"min_contrast": -1}]
)
def test_bad_options(options):
    with pytest.raises(InputError):
        Learning(**options)


@pytest.mark.parametrize("shape", [(0, 8, 8), (3, 4, 4), (3, 8, 7)])
def test_bad_samples(shape):
    with pytest.raises(InputError):
        learnt([Samples(np.zeros((3, 8, 8)), np.zeros(shape))])
