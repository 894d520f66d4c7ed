"""The match graph: what an index stores of it, and the clusters that are read from it."""

import csv
import shutil
import sqlite3
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpucomp import Index, Resources, duplicates, similarity
from gpucomp.demo import copies
from gpucomp.execution import Tuning
from gpucomp.io.images import write_image
from gpucomp.io.samples import crops, photograph
from gpucomp.similarity import Options, Reading
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.copies import links
from gpucomp.similarity.graph import clustering, expansion
from gpucomp.similarity.graph.match_graph import EDGE, MatchGraph
from gpucomp.similarity.local.learning import dead_leaves
from gpucomp.similarity.local.matching import Matcher

SCENES = "astronaut", "chelsea", "coffee"


def view(scene, number):
    return np.ascontiguousarray(
        cv2.resize(photograph(scene), (360, 270))[:, 20 * number :][:, :280]
    )


@pytest.fixture
def index(tmp_path, monkeypatch):
    """Of three overlapping views of each scene."""
    monkeypatch.chdir(tmp_path)
    for scene in SCENES:
        for number in range(3):
            write_image(Path(f"photos/{scene}{number}.png"), view(scene, number))
    Index("index").add("photos")
    return "index"


@pytest.fixture
def asked(monkeypatch):
    """How many queries each tile of matching has had."""
    counts, candidates = [], Matcher.candidates

    def counted(self, backend, queries, *rest, **settings):
        counts.append(len(queries))
        return candidates(self, backend, queries, *rest, **settings)

    monkeypatch.setattr(Matcher, "candidates", counted)
    return counts


def pairs(items, options=Options()):
    with Comparison.open(items, None, options, local=True) as job:
        names = [Path(name).stem for name in job.gallery.names]
        edges = MatchGraph.of(job).matched_pairs()
    return {(names[a], names[b]) for a, b in edges[["source", "target"]].tolist()}


def true_pairs():
    names = sorted(path.stem for path in Path("photos").iterdir())
    return {(a, b) for a, b in combinations(names, 2) if a[:-1] == b[:-1]}


def test_an_index_matches_each_item_once(index, asked):
    assert pairs(index) == pairs(index) == true_pairs()
    assert sum(asked) == 9
    write_image(Path("photos/chelsea3.png"), view("chelsea", 3))
    Path("photos/astronaut0.png").unlink()
    Index(index).add("photos", prune=True)
    assert pairs(index) == pairs(index) == true_pairs()
    assert sum(asked) == 10
    assert pairs("photos") == true_pairs()


def test_a_file_that_has_changed_loses_its_stored_edges(index):
    pairs(index)
    shutil.copy("photos/coffee1.png", "photos/chelsea0.png")
    for _ in range(2):
        found = pairs(index)
        assert ("chelsea0", "coffee0") in found
        assert ("chelsea0", "chelsea1") not in found
        Index(index).add("photos")


def test_edges_among_some_of_the_items_are_not_stored(index):
    some = pairs(index, Options(reading=Reading(exclude=("*0.png",))))
    assert some == {(f"{scene}1", f"{scene}2") for scene in SCENES}
    assert not list(Path(index).glob("*.graph"))


def test_an_interrupted_run_keeps_its_finished_tiles(index, asked, monkeypatch):
    counted = Matcher.candidates
    options = Options(resources=Resources(threads=1, tuning=Tuning(save_seconds=0, max_chunk=2)))
    with monkeypatch.context() as patch:
        patch.setattr(
            Matcher,
            "candidates",
            lambda *job, **settings: counted(*job, **settings) if sum(asked) < 4 else 1 / 0,
        )
        with pytest.raises(ZeroDivisionError):
            pairs(index, options)
    assert pairs(index) == true_pairs()
    assert sum(asked) == 9


@pytest.mark.parametrize("damage", ["a record", "the file", "no file can be made"])
def test_a_damaged_graph_is_computed_again(index, asked, damage):
    pairs(index)
    (file,) = Path(index).glob("*.graph")
    if damage == "a record":
        with sqlite3.connect(file) as sql:
            sql.execute("UPDATE records SET value = zeroblob(length(value)) WHERE rowid = 2")
    elif damage == "the file":
        file.write_bytes(b"no database" * 500)
    else:
        file.unlink()
        file.mkdir()
    assert pairs(index) == pairs(index) == true_pairs()
    assert sum(asked) == {"a record": 10, "the file": 18, "no file can be made": 27}[damage]


def test_compacting_an_index_drops_its_graph(index):
    pairs(index)
    Index(index).remove([f"photos/{scene}{n}.png" for scene in SCENES[:2] for n in range(3)])
    assert not list(Path(index).glob("*.graph"))
    assert pairs(index) == set(combinations(["coffee0", "coffee1", "coffee2"], 2))


def test_each_cluster_starts_with_its_sharpest_picture(index, cli):
    for number in (0, 2):
        blurred = cv2.GaussianBlur(view("coffee", number), (0, 0), 1.2)
        write_image(Path(f"photos/coffee{number}.png"), blurred)
    write_image(Path("photos/coffee1.png"), view("coffee", 1) // 2)
    write_image(Path("photos/brick.png"), photograph("brick")[:270, :280])
    Index(index).add("photos")
    for items in ("photos", index):
        cli("cluster", items, "-o", "clusters.csv", "--report", "clusters.html")
        header, *rows = Path("clusters.csv").read_text().split()
        assert header == "cluster,item"
        expected = [f"{n},photos/{scene}" for n, scene in enumerate(SCENES, 1) for _ in range(3)]
        assert [row[:-5] for row in rows[:9]] == expected
        assert (rows[6], rows[9]) == ("3,photos/coffee1.png", "4,photos/brick.png")
    assert Path("clusters.html").read_text().count("<h3>Cluster") == 3
    shutil.move("photos", "unmounted")
    assert [len(names) for names in similarity.cluster(index)] == [3, 3, 3, 1]


def test_the_only_two_grey_pictures_of_a_mixed_folder_are_no_pair(tmp_path):
    copies.lay_out(tmp_path)
    clusters = list(similarity.cluster(tmp_path / "archive"))
    assert list(map(len, clusters)) == [5, 5, 5, 1, 1, 1, 1, 1]
    assert "coins" in [Path(own[0]).stem for own in clusters[3:]]


def test_things_on_one_desk_are_not_joined_by_the_desk(rng):
    desk, shots = dead_leaves(rng, 384, 288), []
    for scene in SCENES:
        thing = cv2.resize(photograph(scene), (300, 220))
        shots += [thing, desk.copy()]
        shots[-1][34:254, 42:342] = thing
    others = [dead_leaves(rng, 160, 140) for _ in range(12)]
    labels = similarity.cluster(shots + others).labels
    assert labels[:6].tolist() == [1, 1, 2, 2, 3, 3]


def test_thumbnails_cluster_by_their_signatures(rng):
    shots = crops(6, 64)[0].repeat(3, axis=0)
    shots[rng.random(shots.shape) < 0.002] //= 2
    assert similarity.cluster(shots).labels.tolist() == np.arange(1, 7).repeat(3).tolist()
    assert similarity.cluster(shots[:1]).labels.tolist() == [1]
    assert similarity.cluster(shots[[0] * 60]).labels.max() == 1


@given(st.integers(0, 10_000))
def test_agglomeration_merges_the_best_linkage_first(seed):
    rng = np.random.default_rng(seed)
    matrix = np.triu(rng.random((12, 12)) * (rng.random((12, 12)) < 0.3), 1)
    found = clustering.agglomerate(12, np.argwhere(matrix), matrix[matrix > 0])

    def linkage(pair):
        between = (matrix + matrix.T)[np.ix_(*pair)]
        return max(between.max(axis=0).mean(), between.max(axis=1).mean())

    groups = [[item] for item in range(12)]
    while (
        len(groups) > 1
        and linkage(best := max(combinations(groups, 2), key=linkage)) >= clustering.MIN_LINKAGE
    ):
        groups = [group for group in groups if group not in best] + [best[0] + best[1]]
    assert found.tolist() == [next(min(g) for g in groups if item in g) for item in range(12)]


def test_a_far_view_is_found_through_the_views_between(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wide = cv2.resize(photograph("astronaut")[:300], (780, 300))
    for number in range(1, 4):
        write_image(
            Path(f"photos/{number}.png"), np.ascontiguousarray(wide[:, 150 * number :][:, :300])
        )
    write_image(Path("0.png"), np.ascontiguousarray(wide[:, :300]))
    for scene in SCENES[1:]:
        write_image(Path(f"photos/{scene}.png"), view(scene, 0))
    found = similarity.search("photos", "0.png", 5)
    assert [Path(match.match).stem for match in found][:3] == ["1", "2", "3"]
    assert found.verified.tolist() == [[True, False, False, False, False]]
    assert found.indirect.tolist() == [[False, True, True, False, False]]
    assert (found.scores[found.indirect] > 1).all()

    shutil.copy("0.png", "photos")
    out = cli("neighbors", "photos", "-k", 3, "--report", "report.html").out
    rows = list(csv.DictReader(out.splitlines()))[:3]
    assert [(row["verified"], row["indirect"]) for row in rows] == [("1", "0"), *[("0", "1")] * 2]
    assert ">indirect<" in Path("report.html").read_text()


def test_commands_share_the_stored_graph(index, asked):
    first = list(similarity.neighbors(index, 4))
    similarity.cluster(index)
    assert list(similarity.neighbors(index, 4)) == first
    assert sum(asked) == 9
    similarity.search(index, [view("coffee", 1)[9:]], 6)
    assert sum(asked) == 10
    assert first == list(similarity.neighbors("photos", 4))


@given(st.integers(0, 10_000))
def test_a_wide_beam_finds_the_best_path_of_up_to_three_edges(seed):
    rng = np.random.default_rng(seed)
    supports = rng.uniform(5, 40, (10, 10)).astype("f4") * (rng.random((10, 10)) < 0.2)
    edges = np.zeros(np.count_nonzero(supports), EDGE)
    edges["source"], edges["target"] = np.nonzero(supports)
    edges["supports"] = supports[supports > 0]
    best = weights = supports**2 / (supports**2 + 64)
    for _ in range(2):
        best = np.maximum(best, 0.9 * (best[:, :, None] * weights).max(axis=1))
    paths = expansion.best_paths(edges, MatchGraph(10, edges).outgoing, 10, 10)
    np.testing.assert_allclose(paths.affinity(*np.indices((10, 10)), 10), best, rtol=1e-5)


def test_duplicates_compares_each_pair_of_an_index_once(index, asked, monkeypatch):
    compared, compare = [], links.compare
    monkeypatch.setattr(links, "compare", lambda *job: compared.append(1) or compare(*job))
    write_image(Path("photos/coffee0.jpg"), view("coffee", 0))
    shutil.copy("photos/chelsea1.png", "photos/chelsea1 copy.png")
    Index(index).add("photos")
    expected = list(duplicates("photos"))
    assert {"same", "identical"} <= {member.relation for member in expected}
    assert list(duplicates(index)) == expected
    del compared[:], asked[:]
    assert list(duplicates(index)) == expected
    assert (compared, asked) == ([], [])

    write_image(Path("photos/coffee0.jpg"), view("astronaut", 0))
    assert list(duplicates(index)) == list(duplicates("photos")) != expected


def test_links_found_without_the_files_are_not_stored(index):
    write_image(Path("photos/coffee0.jpg"), view("coffee", 0))
    Index(index).add("photos")
    shutil.move("photos", "unmounted")
    assert "same" not in {member.relation for member in duplicates(index)}
    shutil.move("unmounted", "photos")
    assert list(duplicates(index)) == list(duplicates("photos"))


def test_identical_files_do_not_crowd_a_copy_out_of_the_graph(index):
    write_image(Path("photos/brick.jpg"), photograph("brick")[:200, :200])
    write_image(Path("photos/brick.png"), photograph("brick")[:200, :200])
    for number in range(26):
        for suffix in ("jpg", "png"):
            shutil.copy(f"photos/brick.{suffix}", f"photos/brick {number}.{suffix}")
    Index(index).add("photos")
    assert len(duplicates(index).groups[0]) == 54
