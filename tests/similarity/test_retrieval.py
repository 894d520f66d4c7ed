import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from gpucomp import Index, InputError, Resources, pairwise, similarity
from gpucomp.backends import Backend
from gpucomp.backends.products import Products
from gpucomp.execution import Tuning
from gpucomp.io.samples import crops
from gpucomp.io.tables import Table
from gpucomp.similarity import Options, nearest
from gpucomp.similarity.graph import verification
from gpucomp.similarity.methods.context import Context
from tests.emulation.traffic import counted
from tests.similarity.conftest import ranked


def on(device, method="context", **more):
    return Options(method, resources=Resources(device), **more)


@pytest.mark.parametrize("method", ["context", "correlation", "histogram", "gzip:1", "pca:4"])
def test_top_k_is_the_sorted_matrix(device, labelled, small_tiles, method):
    gallery, queries = labelled[0][:13], labelled[0][13:20]
    distances = pairwise(queries, gallery, method=method)
    found = similarity.search(gallery, queries, 3, on(device, method))
    np.testing.assert_array_equal(found.indices, ranked(distances, 3))
    np.testing.assert_allclose(found.scores, np.sort(distances)[:, :3], rtol=1e-3)

    distances = pairwise(gallery, method=method) + np.diag([np.inf] * 13)
    found = similarity.neighbors(gallery, 3, on(device, method))
    np.testing.assert_array_equal(found.indices, ranked(distances, 3))


def test_text_follows_the_gallery_text(texts, small_tiles):
    shared = pairwise(texts[:8], texts[8:], method="gzip", measure="similarity").T
    options = Options("gzip", "similarity")
    found = similarity.search(texts[:8], texts[8:], 4, options)
    np.testing.assert_array_equal(found.indices, ranked(-shared, 4))
    np.testing.assert_array_equal(found.scores, -np.sort(-shared)[:, :4])
    again = similarity.search(texts[:8], texts[8:], 4, Options(measure="similarity", rerank="gzip"))
    np.testing.assert_array_equal(again.scores, found.scores)


@pytest.mark.parametrize("method", ["context", "correlation", "gzip"])
def test_ties_go_to_the_lower_index(device, labelled, small_tiles, method):
    images = labelled[0][[1, 0, 0, 2, 0, 3, 0]]
    found = similarity.neighbors(images, 3, on(device, method))
    assert found.indices[[1, 2, 6]].tolist() == [[2, 4, 6], [1, 4, 6], [1, 2, 4]]


def test_more_copies_than_candidates_still_tie_to_the_lowest(labelled):
    images = np.concatenate([labelled[0], labelled[0][[0] * 90]])
    found = similarity.neighbors(images, 2, Options(resources=Resources(memory="8MB")))
    assert found.indices[37:].tolist() == [[0, 36]] * 89


@pytest.mark.parametrize("resources", [Resources(threads=1), Resources(threads=3, memory="1MB")])
def test_threads_and_memory_change_nothing(resources):
    images = crops(90, 24)[0]
    expected, found = (
        similarity.neighbors(images, 4),
        similarity.neighbors(images, 4, Options(resources=resources)),
    )
    np.testing.assert_array_equal(found.indices, expected.indices)
    np.testing.assert_array_equal(found.scores, expected.scores)


def test_k_is_cut_to_the_gallery(labelled):
    assert similarity.neighbors(labelled[0][:3], 10).indices.shape == (3, 2)
    with pytest.raises(InputError, match="only item"):
        similarity.neighbors(labelled[0][:1])
    with pytest.raises(InputError, match="1 or more"):
        similarity.neighbors(labelled[0], 0)


def test_rerank_orders_the_candidates_by_the_second_method(labelled, small_tiles):
    gallery, queries = labelled[0][:20], labelled[0][20:23]
    candidates = ranked(pairwise(queries, gallery), 11)
    ncd = np.take_along_axis(pairwise(queries, gallery, method="gzip"), candidates, 1)
    found = similarity.search(gallery, queries, 3, Options(rerank="gzip", candidates=11))
    np.testing.assert_array_equal(found.scores, np.sort(ncd)[:, :3])
    np.testing.assert_array_equal(found.indices, np.take_along_axis(candidates, ranked(ncd, 3), 1))


def test_a_tile_that_runs_out_of_memory_is_halved(device, labelled, monkeypatch):
    images, whole = labelled[0][:11], Context.tile
    expected = similarity.neighbors(images, 3), pairwise(images)

    def cramped(self, backend, left, right, approximate=False):
        if len(left) * len(right) > 40:
            raise MemoryError
        return whole(self, backend, left, right, approximate)

    monkeypatch.setattr(Context, "tile", cramped)
    np.testing.assert_array_equal(
        similarity.neighbors(images, 3, on(device)).indices, expected[0].indices
    )
    np.testing.assert_allclose(pairwise(images, device=device), expected[1], rtol=1e-4)


def test_the_tile_loop_makes_no_round_trip_to_the_host(emulated, labelled, small_tiles):
    def waits(count):
        with counted() as traffic:
            similarity.neighbors(labelled[0][:count], 2, on("cuda"))
        return traffic.causes

    waits(3)  # The first use checks the kernels.
    assert waits(14) == waits(4)


@pytest.mark.parametrize("exact", [True, False])
def test_near_duplicates_are_the_connected_groups(device, labelled, small_tiles, exact):
    images = labelled[0][[0, 1, 2, 0, 3, 1, 4, 0]].copy()
    images[7, :2, :2] //= 2
    options = on(device, exact=exact)
    assert [g.tolist() for g in similarity.groups_within(images, 0, options).members] == [
        [0, 3],
        [1, 5],
    ]
    assert [g.tolist() for g in similarity.groups_within(images, 0.1, options).members] == [
        [0, 3, 7],
        [1, 5],
    ]


JOBS = {
    "m.npy": lambda items, path, options: similarity.write_matrix(items, path, options),
    "m.csv": lambda items, path, options: similarity.write_matrix(items, path, options),
    "n.csv": lambda items, path, options: similarity.neighbors(items, 3, options, path),
    "g.csv": lambda items, path, options: similarity.groups_within(items, 2.5, options, path),
}


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("changed", [False, True])
def test_an_interrupted_job_goes_on_unless_its_input_changed(
    folders, small_tiles, monkeypatch, name, changed
):
    calls, whole = [], Context.tile
    options = Options(resources=Resources(threads=1, tuning=Tuning(save_seconds=0)))

    def counted(*args):
        calls.append(1)
        if len(calls) == 10 and not (folders / "interrupted").exists():
            (folders / "interrupted").touch()
            raise OSError(28, "No space left on device")
        return whole(*args)

    monkeypatch.setattr(Context, "tile", counted)
    with pytest.raises(OSError, match="No space"):
        JOBS[name]("gallery", name, options)
    assert not (folders / name).exists()

    if changed:
        (folders / "queries/coffee/26.png").replace(folders / "gallery/coffee/2.png")
    calls.clear()
    JOBS[name]("gallery", name, options)
    assert len(calls) == (15 if changed else 6)
    JOBS[name]("gallery", f"whole-{name}", options)
    assert (folders / name).read_bytes() == (folders / f"whole-{name}").read_bytes()
    assert not list(folders.glob(".*"))


def test_large_items_among_small_ones_are_not_all_held_at_once(rng, monkeypatch):
    images = [
        rng.integers(0, 256, (9, 9) if n % 4 == 0 else (700, 700), np.uint8) for n in range(12)
    ]
    expected, held, whole = pairwise(images), [], Context.compute_signatures
    monkeypatch.setattr(
        Context,
        "compute_signatures",
        lambda *args: held.append(sum(i.size for i in args[2])) or whole(*args),
    )
    np.testing.assert_allclose(pairwise(images, threads=1, memory="3MB"), expected, rtol=1e-4)
    assert max(held) < 2 * 700 * 700


def test_half_precision_loses_no_neighbour_among_close_frames(rng, monkeypatch):
    frames = np.repeat(crops(2, 128, grey=True)[0][1:], 120, axis=0)
    frames[rng.random(frames.shape) < 0.0005] //= 2
    frames = rng.permutation(np.concatenate([frames, crops(240, 128, grey=True)[0]]))
    expected = similarity.neighbors(frames, 2)

    class Half(Products):
        def narrow(self, rows):
            return rows.astype(np.float16).astype(np.float32)

    use = Backend.use
    monkeypatch.setattr(Backend, "half_precision", True)
    monkeypatch.setattr(
        Backend, "use", lambda self, f: Half(self) if f is Products else use(self, f)
    )
    precise, tile = [], Context.tile

    def counted(self, backend, left, right, approximate=False):
        precise.append(0 if approximate else len(left) * len(right))
        return tile(self, backend, left, right, approximate)

    monkeypatch.setattr(Context, "tile", counted)
    np.testing.assert_allclose(similarity.neighbors(frames, 2).scores, expected.scores, atol=1e-5)
    assert 0 < sum(precise) < len(frames) ** 2 / 5, "only near-copies need single precision"


def test_queries_given_as_a_collection_take_the_gallery_scale(labelled):
    bright = labelled[0][1, ..., 0].astype(np.uint16) << 4
    dark = bright // 8
    found = similarity.search([bright, dark], similarity.find([dark]), 1)
    assert (found.indices.tolist(), found.scores.tolist()) == ([[1]], [[0]])


@pytest.mark.parametrize("options", [Options(), Options("context"), Options(rerank="zstd:1")])
def test_neighbors_writes_each_stretch_as_it_is_found(tmp_path, monkeypatch, options):
    images = crops(7, 140)[0]
    expected = similarity.neighbors(images, 2, options)
    in_turn = Resources(threads=1, tuning=Tuning(max_chunk=1, spool_share=0))
    options = replace(options, resources=in_turn)
    monkeypatch.setattr(verification, "TILE", 1)
    scored, seen, rescored, write = [], [], nearest.rescored, Table.write
    monkeypatch.setattr(nearest, "rescored", lambda *job: scored.append(1) or rescored(*job))

    def watched(table, path):
        write(replace(table, rows=(seen.append(len(scored)) or row for row in table.rows)), path)

    monkeypatch.setattr(Table, "write", watched)
    found = similarity.neighbors(images, 2, options, tmp_path / "n.json")
    assert len(set(seen)) >= 3  # The search may be two stretches ahead of the writing.
    assert isinstance(found.indices, np.memmap)
    assert json.loads((tmp_path / "n.json").read_text()) == found.to_json() == expected.to_json()


@pytest.mark.parametrize("deep", [np.uint16(257), np.float32(1 / 255)])
def test_an_almost_black_row_of_a_deep_stack_finds_itself(folders, labelled, deep):
    stack = labelled[0][:6, ..., 0] * deep
    stack[2] = stack[2] / 90
    stack[2, 0, 0] = stack.max()  # A hot pixel.
    np.save("bright.npy", stack[3:])
    np.save("rows.npy", stack)
    Image.fromarray(stack[2]).save("row.tif")
    (index := Index("index")).add("bright.npy")
    index.add("rows.npy")
    for gallery in ("rows.npy", index):
        for query in ("rows.npy[2]", "row.tif", [stack[2]], stack[2:3]):
            assert next(iter(similarity.search(gallery, query, 1)))[2:] == ("rows.npy[2]", 0)
    # The index's rows are read again one by one.
    assert list(index.neighbors(method="histogram", k=9))[-1].score == pytest.approx(
        list(similarity.neighbors(np.r_[stack[3:], stack], 9, Options("histogram")))[-1].score
    )


def test_a_query_of_another_depth_still_finds_its_row_beside_a_blank_one(labelled):
    stack = labelled[0][:4, ..., 0].astype(np.float32)
    stack[0] = 0
    found = similarity.search(stack, [stack[2] / 255], 1)
    assert (found.indices.tolist(), found.scores.tolist()) == ([[2]], [[0]])
