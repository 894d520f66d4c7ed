import csv
import io
import json

import numpy as np
import pytest
from PIL import Image

import gpucomp
from gpucomp import similarity
from gpucomp.backends import Backend
from gpucomp.io.samples import SCENES, TEXTURES, crops
from gpucomp.reports.alignment import differences
from gpucomp.similarity import Options
from gpucomp.similarity.local.learning import dead_leaves
from gpucomp.similarity.local.matching import Matcher
from tests.copies.pictures import page, photo, saved
from tests.local.conftest import described, inverted_file


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    for name in SCENES + TEXTURES:
        saved(photo(name), folder / "gallery" / name / "0.jpg")
    desk = Image.fromarray(dead_leaves(np.random.default_rng(0), 500, 400))
    desk.paste(photo("astronaut", 200), (250, 100))
    saved(desk, folder / "desk.jpg")
    return folder


def test_a_verified_match_comes_first_and_says_where_it_lies(cli, folder, tmp_path):
    done = cli(
        "search", folder / "gallery", folder / "desk.jpg", "-k", 20, "--report", tmp_path / "r.html"
    )
    first, *rest = csv.DictReader(io.StringIO(done.out))
    assert "astronaut" in first["match"]
    assert list(map(float, first["in_query"].split())) == pytest.approx(
        [0.5, 0.25, 0.9, 0.75], abs=0.01
    )
    assert list(map(float, first["in_match"].split())) == pytest.approx([0, 0, 1, 1], abs=0.02)
    assert [row["verified"] for row in (first, *rest)] == ["1"] + ["0"] * 10
    assert len({row["match"] for row in rest}) == 10
    found = json.loads(cli("search", folder / "gallery", folder / "desk.jpg", "--json").out)
    assert found[0]["in_match"] == pytest.approx([0, 0, 1, 1], abs=0.02)
    assert found[1]["in_match"] is None
    scores = [float(row["score"]) for row in (first, *rest)]
    assert 0 < scores[0] < 1 < scores[1]
    assert scores == sorted(scores)
    assert (tmp_path / "r.html").read_text("utf-8").count("<img") == 12 + 3


def test_a_small_thing_in_a_large_picture_is_found_and_so_is_a_box_round_it(folder, rng):
    scenes = [Image.fromarray(dead_leaves(rng, 1024, 768)) for _ in range(3)]
    scenes[1].paste(photo("astronaut", 130), (860, 600))
    box = scenes[2].crop((100, 100, 305, 255))
    found = similarity.search(scenes, [folder / "gallery/astronaut/0.jpg", box], 2)
    assert found.indices[:, 0].tolist() == [1, 2]
    assert found.verified.tolist() == [[True, False]] * 2
    expected = np.array([[860, 600, 990, 730], [100, 100, 305, 255]]) / [1024, 768, 1024, 768]
    assert found.regions[:, 0, 1] == pytest.approx(expected, abs=0.025)


def test_screening_fits_fewer_pairs_and_loses_no_match(rng):
    scenes = [Image.fromarray(dead_leaves(rng, 768, 576)) for _ in range(6)]
    scenes[1].paste(photo("astronaut", 130), (600, 400))
    values = list(map(described, [*scenes, scenes[2].rotate(20), photo("astronaut")]))
    rows, file = np.arange(len(values)), inverted_file(values)
    others = (rows[:, None] + rows[1:]) % len(rows)
    full, screened = (
        Matcher(file, values, screens=screens).candidates(Backend(), values, 8, others, None, rows)
        for screens in (False, True)
    )
    matched = np.column_stack(screened[:2])[screened.fits.matched].tolist()
    assert matched == [[1, 7], [2, 6], [6, 2], [7, 1]]
    kept = screened.fits.supports > 0
    assert np.array_equal(screened.fits.supports[kept], full.fits.supports[kept])
    assert full.fits.supports[~kept].max() < 5
    assert kept.sum() < np.count_nonzero(full.fits.supports)


def test_a_shared_banner_is_a_partial_match_below_a_whole_one(cli, rng, tmp_path):
    banner = Image.fromarray(dead_leaves(rng, 400, 300)).crop((0, 0, 400, 48))
    for name in ("astronaut", "camera"):
        (cover := photo(name, 400).copy()).paste(banner)
        saved(cover, tmp_path / f"{name}.jpg")
    saved(photo("astronaut", 140).rotate(25), tmp_path / "view.jpg", quality=30)
    paths = [tmp_path / f"{name}.jpg" for name in ("camera", "view", "astronaut")]
    found = similarity.search(paths[:2], paths[2])
    assert found.indices.tolist() == [[1, 0]]
    assert (found.verified.tolist(), found.partial.tolist()) == ([[True, False]], [[False, True]])
    assert (found.regions[0, 1, :, 3] < 0.2).all()
    assert (found.regions[0, 1, :, 2] - found.regions[0, 1, :, 0] > 0.8).all()
    done = cli("search", paths[0], paths[2], "--report", tmp_path / "r.html")
    (row,) = csv.DictReader(io.StringIO(done.out))
    assert (row["verified"], row["partial"]) == ("0", "1")
    assert float(row["in_match"].split()[3]) < 0.2
    assert "only a small part" in cli("compare", paths[0], paths[2]).out


def test_the_context_method_ranks_by_its_distance_alone(folder):
    found = similarity.search(folder / "gallery", folder / "desk.jpg", 11, Options("context"))
    assert found.scores == pytest.approx(
        np.sort(gpucomp.pairwise(folder / "desk.jpg", folder / "gallery")), abs=1e-4
    )
    assert not found.verified.any()


def test_an_index_and_any_k_give_one_ranking(folder, tmp_path):
    queries = [folder / "desk.jpg", folder / "gallery/coins/0.jpg"]
    expected = similarity.search(folder / "gallery", queries, 11)
    index = gpucomp.Index(tmp_path / "index")
    index.add(folder / "gallery")
    found = index.search(queries, 2)
    assert np.array_equal(found.indices, expected.indices[:, :2])
    assert found.scores == pytest.approx(expected.scores[:, :2], abs=1e-4)
    assert found.scores[1, 0] == 0


def test_neighbours_are_verified_but_never_the_item_itself(folder):
    found = similarity.neighbors([folder / "desk.jpg", folder / "gallery"], 3)
    pairs = np.argwhere(found.verified).tolist()
    assert [(query, found.indices[query, rank]) for query, rank in pairs] == [(0, 1), (1, 0)]
    assert (found.indices != np.arange(12)[:, None]).all()


def test_thumbnails_are_ranked_as_by_the_context_method():
    stack, _ = crops(12, 64)
    assert list(similarity.neighbors(stack, 3).table().rows) == list(
        similarity.neighbors(stack, 3, Options("context"))
    )


def test_a_changed_digit_is_drawn_red_and_nothing_else():
    pages = np.asarray(page()), np.asarray(page("1880.50"))
    picture = differences(*pages, np.eye(3), 200).astype(int)
    rows, columns = np.nonzero(picture[..., 0] - picture[..., 1] > 100)
    assert 130 < rows.min() <= rows.max() < 144
    assert 150 < columns.min() <= columns.max() < 162


def test_compare_draws_an_aligned_row_only_for_a_match(cli, folder, tmp_path):
    greens = []
    for name in ("astronaut", "coins"):
        done = cli(
            "compare",
            folder / f"gallery/{name}/0.jpg",
            folder / "desk.jpg",
            "-o",
            tmp_path / "why.png",
        )
        assert ("verified" in done.out) == (name == "astronaut")
        pixels = np.asarray(Image.open(tmp_path / "why.png").convert("RGB"), int)
        greens.append((abs(pixels - (26, 200, 120)).max(axis=2) < 12).sum())
    assert greens[0] > 500
    assert greens[1] == 0
