import numpy as np
import pytest

from gpucomp.errors import InputError
from gpucomp.io.samples import photograph
from gpucomp.similarity import Options, compare
from gpucomp.similarity.retrieval.pair import LONGEST_SIDE, explain


@pytest.mark.parametrize(
    "shapes",
    [
        ((128, 128), (128, 128)),
        ((77, 131, 3), (90, 45)),
        ((1, 1), (3, 200, 3)),
        ((9, 2100), (8, 8)),
    ],
)
def test_the_maps_means_are_the_sizes_and_add_up_to_the_distance(shapes):
    source = np.tile(photograph("astronaut"), (1, 5, 1))
    a, b = (
        source[at : at + shape[0], : shape[1], slice(None) if shape[2:] else 0]
        for at, shape in zip((20, 300), shapes, strict=True)
    )
    pair = compare(a, b)
    first, second = explain(pair)
    means = [costs.mean() for costs in (first.own, second.own, first.other, second.other)]
    assert means == pytest.approx([pair.sizes[name] for name in ("a", "b", "a|b", "b|a")], abs=1e-3)
    assert first.extra.mean() + second.extra.mean() == pytest.approx(pair.distance, abs=1e-3)
    assert second.own.shape == b.shape[:2]
    assert max(first.own.shape) == min(max(a.shape[:2]), LONGEST_SIDE)


def test_the_extra_bits_lie_where_the_images_differ():
    brick = photograph("brick")[:192, :256]
    patched = brick.copy()
    patched[20:80, 160:240] = photograph("grass")[:60, :80]
    extra = explain(compare(patched, brick))[0].extra
    assert extra[20:80, 160:240].mean() > 0.7
    assert abs(extra[100:, :140].mean()) < 0.2


def test_an_image_costs_nothing_extra_under_its_own_model():
    coins = photograph("coins")
    assert not any(costs.extra.any() for costs in explain(compare(coins, coins)))


def test_what_cannot_be_mapped_is_refused(monkeypatch):
    image = photograph("coins")[:40, :50]
    with pytest.raises(InputError, match="gzip gives no cost for each pixel"):
        explain(compare(image, image, Options("gzip:9")))
    with pytest.raises(InputError, match="no pixels to map"):
        explain(compare(b"one", b"two"))
    monkeypatch.setattr("gpucomp.similarity.retrieval.pair.MOST_PIXELS", 1999)
    with pytest.raises(InputError, match=r"50 × 40 grey is over .* `resize`"):
        explain(compare(image, image))
