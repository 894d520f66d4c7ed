"""Large indexes: building one, its neighbours and single queries, beside NumPy and FAISS."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from gpucomp import Index
from gpucomp.backends.context.signature import IMAGES
from gpucomp.bench.measure import Bench, Measurement
from gpucomp.execution import spans
from gpucomp.io import npy
from gpucomp.io.files import is_installed
from gpucomp.io.images import write_image
from gpucomp.io.samples import crops
from gpucomp.similarity import Options, nearest
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.nearest import structures

_K, _SIDE = 10, 64
_SAMPLE = 500  # Items whose exact nearest are found, for the recall.
_QUERIES, _BATCH = 50, 16384
_PRODUCT_ROWS = 100_000


def cases(bench: Bench) -> Iterator[Measurement]:
    queries = crops(bench.pick(2, _QUERIES, _QUERIES), _SIDE, seed=1 << 30)[0]
    write_image(query := bench.folder / "query.png", queries[0])
    sizes = {"tiny": (20, 100), "quick": (1000, 40_000), "full": (1000, 100_000, 1_000_000)}
    fewest, *counts = sizes[bench.size]
    _filled(bench, fewest)
    for count in counts:
        adding = _filled(bench, count)
        yield adding
        folder, small = (bench.folder / f"{n}.index" for n in (count, fewest))
        commands = (partial(bench.command, "search", index, query) for index in (folder, small))
        ours, theirs = bench.race(*commands)
        case, peer = f"search of {count:,}, whole process", f"the same of {fewest:,}"
        yield Measurement(case, ours, peer, theirs)
        yield from _searching(bench, folder, queries)


def _filled(bench: Bench, count: int) -> Measurement:
    """Index a stack of crops, which is then deleted: at a million it takes 12 GB."""
    with (stack := bench.folder / f"{count}.npy").open("wb") as file:
        npy.write_header(file, np.uint8, (count, _SIDE, _SIDE, 3))
        for span in spans(count, 24_000):
            file.write(crops(span.stop - span.start, _SIDE, seed=span.start)[0].data)
    process = bench.command("index", "add", stack.with_suffix(".index"), stack)
    stack.unlink()
    return Measurement(f"index add, {count:,} crops of 64 × 64", process.seconds, note=process.note)


def _searching(bench: Bench, folder: Path, queries: np.ndarray) -> Iterator[Measurement]:
    options = Options(exact=False, resources=bench.resources)
    index, table = Index.with_options(folder, options), bench.folder / "neighbors.csv"
    count, budget = len(index), [] if bench.on_gpu else ["--memory", "2GB"]
    whole = bench.command("neighbors", folder, "-k", _K, "-o", table, *budget)

    def ask() -> None:
        for query in queries:
            index.search([query], _K)

    matrix = np.ones((bench.pick(100, _PRODUCT_ROWS, _PRODUCT_ROWS), IMAGES.width), np.float32)
    ask()
    one, product = bench.race(ask, partial(np.dot, matrix, matrix[0]))
    peer = f"a float32 product with {len(matrix):,} × {IMAGES.width:,} values"
    del matrix
    yield Measurement(f"one query of an open index of {count:,}", one / len(queries), peer, product)

    with Comparison.open(index, None, options) as job:
        gallery, runtime = job.gallery, job.runtime
        sample = np.unique(np.linspace(0, count - 1, _SAMPLE).astype(int))
        truth = []
        exactly = partial(nearest.exact_of_some, gallery, sample, gallery, _K, runtime)
        exact = bench.seconds(lambda: truth.append(exactly()), 1)
        kth = truth[0].costs[:, -1:]
        recall = float((_written_scores(table, sample) <= kth * (1 + 1e-6)).mean())
        yield Measurement(
            f"neighbors of {count:,}, whole process",
            whole.seconds,
            "exact search, scaled from a sample",
            exact * count / len(sample) / 2,
            note=", ".join(filter(None, [whole.note, f"recall {recall:.1%}"])),
        )
        if not bench.on_gpu and is_installed("faiss"):
            yield from _beside_faiss(bench, job, sample, kth, recall)


def _beside_faiss(
    bench: Bench, job: Comparison, sample: np.ndarray, kth: np.ndarray, recall: float
) -> Iterator[Measurement]:
    from gpucomp.bench.faiss_peer import Peer

    gallery, runtime = job.gallery, job.runtime
    search = structures.shortlist(gallery, runtime)
    peer = Peer.fastest(search, sample, kth, recall, runtime, bench.size == "tiny")

    def ours(batches: list[np.ndarray]) -> None:
        for rows in batches:
            search.nearest(gallery.block(rows), rows, _K, runtime)

    def theirs(batches: list[np.ndarray]) -> None:
        for rows in batches:
            peer.nearest(rows)

    ways = {
        "in one batch": [np.arange(min(len(gallery), _BATCH))],
        "one by one": list(sample[:_QUERIES, None]),
    }
    for way, batches in ways.items():
        own, other = bench.race(partial(ours, batches), partial(theirs, batches), repeats=2)
        case = f"top-10 of {sum(map(len, batches)):,} signatures among {len(gallery):,}, {way}"
        yield Measurement(case, own, f"FAISS {peer}", other, note=f"its recall {peer.recall:.1%}")


def _written_scores(table: Path, rows: np.ndarray) -> np.ndarray:
    from pyarrow import csv

    only = csv.ConvertOptions(include_columns=["score"])
    scores: np.ndarray = csv.read_csv(table, convert_options=only)["score"].to_numpy()
    return scores.reshape(-1, _K)[rows]
