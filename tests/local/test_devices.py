"""What a search asks of a device, and that either device may build an index for the other."""

import numpy as np
import pytest
from PIL import Image

import gpucomp
from gpucomp.backends import Backend, choose
from gpucomp.backends.local import Voting
from gpucomp.similarity.local import features
from gpucomp.similarity.local.inverted import FOR_COPIES
from gpucomp.similarity.local.learning import dead_leaves
from gpucomp.similarity.local.matching import Matcher
from tests.copies.pictures import photo
from tests.emulation.traffic import counted
from tests.local.conftest import inverted_file


def test_an_index_answers_as_well_on_the_other_device(device, rng, tmp_path):
    desk = Image.fromarray(dead_leaves(rng, 200, 150))
    desk.paste(photo("astronaut", 110), (70, 20))
    items = [desk, photo("camera", 130)]
    queries = [photo("astronaut", 100), photo("camera", 130).crop((10, 0, 110, 100)).rotate(90)]
    results = []
    for builder, searcher in (("cpu", "cpu"), (device, "cpu"), ("cpu", device)):
        gpucomp.Index(path := tmp_path / str(len(results)), device=builder).add(items)
        results.append(gpucomp.Index(path, device=searcher).search(queries, 1))
    for found in results:
        assert found.indices.tolist() == [[0], [1]]
        assert found.verified.all()
        assert found.fits.supports == pytest.approx(results[0].fits.supports, rel=0.1)
        assert found.regions == pytest.approx(results[0].regions, abs=0.02)


def test_launches_and_waits_grow_with_the_batches_and_not_with_the_pictures(emulated):
    backend = choose("cuda").backend
    pictures = [
        features.prepared(np.asarray(photo(n, 64)), features.COARSE) for n in ("ihc", "camera")
    ]

    def traffic_of(times):
        with counted() as traffic:
            values = features.detect(pictures * times, backend)
            matcher = Matcher(inverted_file(values, backend), values, FOR_COPIES)
            assert matcher.candidates(backend, values, 1).fits.verified.all()
        return traffic.launches, traffic.waits

    traffic_of(1)
    assert traffic_of(1) == traffic_of(6)


def test_postings_that_would_crowd_the_device_are_counted_on_the_host(
    values, emulated, monkeypatch
):
    file, backend = inverted_file(values), choose("cuda").backend
    expected = file.shortlists(Backend(), values[:2], 3)
    backend.use(Voting)
    monkeypatch.setattr(emulated, "free", 1 << 21)
    found = file.shortlists(backend, values[:2], 3)
    assert all(map(np.array_equal, found, expected))
