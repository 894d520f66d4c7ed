"""What a job asks of the card grows with its batches, and not with its items."""

import numpy as np
import pytest

from gpucomp import Index, Resources, similarity
from gpucomp.backends import choose
from gpucomp.backends.context.signature import IMAGES
from gpucomp.io.samples import crops, photograph
from gpucomp.similarity import Options
from gpucomp.similarity.local.photometric import photometric_check, photometric_checks
from gpucomp.similarity.methods import base
from gpucomp.similarity.nearest import structures
from gpucomp.similarity.nearest.shortlist import building
from tests.emulation.traffic import counted

ON_GPU = Resources("cuda", threads=1)
SIGNATURE_BYTES = 2 * IMAGES.width


def traffic_of(job, *inputs):
    job(inputs[0])  # The first use checks the kernels.
    found = []
    for given in inputs:
        with counted() as traffic:
            job(given)
        found.append(traffic)
    return found


@pytest.fixture
def index(tmp_path, monkeypatch):
    """Forty items, with a shortlist."""
    monkeypatch.setattr(structures, "EXACT_ITEMS", 10)
    monkeypatch.setattr(building, "COMPONENTS", 8)
    Index(tmp_path / "index").add(crops(40, 8)[0])
    return tmp_path / "index"


def test_a_shortlist_is_searched_in_batches(emulated, index):
    options, queries = Options(exact=False, resources=ON_GPU), crops(24, 8, seed=1)[0]
    few, many = traffic_of(
        lambda asked: similarity.search(index, asked, 2, options), queries[:3], queries
    )
    assert many.launches < 1.2 * few.launches
    assert many.waits <= few.waits + 2  # It may take another round or two.
    assert many.bytes_up < 1.5 * SIGNATURE_BYTES * 40 + few.bytes_up / 2


def test_an_exact_search_sends_an_index_to_the_card_once(emulated, index, monkeypatch):
    monkeypatch.setattr(base.Method, "side", lambda *sizes: 8)
    options = Options(exact=True, resources=ON_GPU)
    (traffic,) = traffic_of(lambda source: similarity.neighbors(source, 2, options), index)
    assert traffic.bytes_up < 3 * SIGNATURE_BYTES * 40


def test_the_altered_copies_are_counted_on_the_card_in_batches(emulated):
    pictures, options = crops(6, 16)[0], Options(augment="relit", resources=ON_GPU)

    def classify(count):
        return similarity.classify(pictures[:count], pictures[:1], count // 2 * ["a", "b"], options)

    few, many = traffic_of(classify, 2, 6)
    assert (many.launches, many.waits) == (few.launches, few.waits)


def test_copies_are_aligned_in_batches(emulated):
    backend, grey = choose("cuda").backend, photograph("camera", grey=True)[100:164, 200:264]
    crop = np.array([[1.15, 0, -0.06], [0, 1.15, -0.07], [0, 0, 1]])

    def check(count):
        fits = photometric_checks(count * [(grey, grey[4:60, 4:60], crop)], backend)
        expected = photometric_check(grey, grey[4:60, 4:60], crop)
        assert fits[-1].bits == pytest.approx(expected.bits, abs=0.3)
        assert fits[-1].transform == pytest.approx(expected.transform, abs=1e-3)

    few, many = traffic_of(check, 1, 5)
    assert (many.launches, many.waits) == (few.launches, few.waits)
