"""The shortlist against exact search, in memory and stored with an index."""

import csv

import numpy as np
import pytest
from pyarrow import parquet

from gpucomp import Index, InputError, Resources, similarity
from gpucomp.backends import Backend
from gpucomp.backends.cells import Cells
from gpucomp.execution import Tuning
from gpucomp.io.samples import crops
from gpucomp.similarity import Options
from gpucomp.similarity.nearest import structures
from gpucomp.similarity.nearest.shortlist import building

IMAGES = crops(900, 24)[0]
EXACT = Options(exact=True)


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(structures, "EXACT_ITEMS", 100)
    monkeypatch.setattr(building, "COMPONENTS", 64)


def recall(found, exact):
    same = found.indices == exact.indices
    np.testing.assert_array_equal(found.scores[same], exact.scores[same])
    return (found.scores <= exact.scores[:, -1:]).mean()


def test_it_finds_nearly_all_with_exact_scores(caplog):
    caplog.set_level("INFO")
    assert recall(similarity.neighbors(IMAGES), similarity.neighbors(IMAGES, 10, EXACT)) > 0.96
    assert "the shortlist found" in caplog.text


def test_it_runs_on_each_device(device):
    options = Options(exact=False, resources=Resources(device))
    found = similarity.search(IMAGES[:16], IMAGES[16:18], 1, options)
    assert (
        found.indices.tolist() == similarity.search(IMAGES[:16], IMAGES[16:18], 1).indices.tolist()
    )


def test_an_exact_copy_is_never_missed(monkeypatch):
    monkeypatch.setattr(building, "PENALTY", -1e6)  # Now the projected distances mean nothing.
    monkeypatch.setattr(building, "RERANK_MARGINS", [-1e30])
    found = similarity.neighbors(np.concatenate([IMAGES[:300], IMAGES[:300]]), 1)
    assert found.scores.max() == 0


def test_a_query_whose_cells_hold_too_few_is_searched_exactly(monkeypatch):
    built, one_cell = building.built, np.array([0.01])
    monkeypatch.setattr(building, "built", lambda *job: built(*job)._replace(probes=one_cell))
    found, exact = (similarity.neighbors(IMAGES[:400], 50, o) for o in (Options(), EXACT))
    assert recall(found, exact) == 1


def test_within_links_more_than_ten_pairs_an_item():
    """Two clusters of 15, whose only links to each other are no item's ten nearest."""
    near = IMAGES[0].copy()
    near[:2] //= 2
    items = np.concatenate([IMAGES[1:200], [IMAGES[0]] * 15, [near] * 15])
    within = 1.01 * similarity.compare(IMAGES[0], near).distance
    found = list(similarity.groups_within(items, within, Options(exact=False)))
    assert found == list(similarity.groups_within(items, within, EXACT))
    assert len(found[0]) >= 30


def test_an_index_stores_it_adds_to_it_and_rebuilds_it(tmp_path, monkeypatch):
    builds, built = [], building.built
    monkeypatch.setattr(building, "built", lambda *job: builds.append(len(job[0])) or built(*job))
    index, names = Index(tmp_path / "index"), [f"{n * 7 % 900}" for n in range(900)]
    for start, stop in ((0, 90), (90, 300), (300, 500), (500, 900)):
        index.add(IMAGES[start:stop], names=names[start:stop])
        assert (index.info().recall is None) == (stop == 90)
        index.remove(names[start + 1])
        found = Index(index.path).search(IMAGES[stop - 1 : stop], 1)
        assert [match[2:] for match in found] == [(names[stop - 1], 0)]
        assert recall(index.neighbors(5), index.neighbors(5, exact=True)) > 0.95
    assert builds == [299, 897]


def test_an_index_answers_from_what_a_killed_writer_had_committed(tmp_path, monkeypatch):
    (index := Index(tmp_path / "index")).add(IMAGES[:200])
    monkeypatch.setattr(structures, "to_save", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        index.add(IMAGES[200:210])
    monkeypatch.setattr(building, "built", None)
    assert [match[2:] for match in index.search(IMAGES[209:210], 1)] == [("[209]", 0)]


def test_an_interrupted_search_goes_on_and_its_table_is_whole(tmp_path, monkeypatch):
    (index := Index(tmp_path / "index")).add(IMAGES[:300])
    asked, nearest = [], type(Backend().use(Cells)).nearest

    def failing(cells, partition, vectors, *rest):
        asked.append(len(vectors))
        return nearest(cells, partition, vectors, *rest) if len(asked) != 3 else 1 / 0

    def in_chunks_of(size):
        resources = Resources(tuning=Tuning(save_seconds=0, max_chunk=size))
        return similarity.neighbors(index, 3, Options(resources=resources), tmp_path / "n.csv")

    monkeypatch.setattr(type(Backend().use(Cells)), "nearest", failing)
    with pytest.raises(ZeroDivisionError):
        in_chunks_of(100)
    found = in_chunks_of(70)  # As with another budget.
    assert asked == [100, 100, 100, 70, 30]
    with (tmp_path / "n.csv").open() as file:
        written = [(row["query"], row["match"]) for row in csv.DictReader(file)]
    assert (
        written
        == [(m.query, m.match) for m in found]
        == [(m.query, m.match) for m in index.neighbors(3)]
    )


def test_parquet_holds_the_table_and_replaces_only_its_own(tmp_path):
    path = tmp_path / "n.parquet"
    for k in (1, 2):
        found = similarity.neighbors(IMAGES[:9], k, output=path)
    assert parquet.read_table(path).to_pylist() == found.to_json()
    parquet.write_table(parquet.read_table(path).replace_schema_metadata(), path)
    with pytest.raises(InputError, match="no earlier result"):
        found.save(path)
