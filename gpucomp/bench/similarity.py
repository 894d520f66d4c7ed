"""Retrieval and classification beside zlib, FAISS and plain array code."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from gpucomp.backends import Array
from gpucomp.backends.coding import Coding, CodingModel
from gpucomp.backends.context import Contexts
from gpucomp.backends.context.signature import IMAGES
from gpucomp.backends.threads import ordered_map
from gpucomp.bench.measure import Bench, Measurement
from gpucomp.execution import spans
from gpucomp.io.files import is_installed
from gpucomp.io.items import Collection
from gpucomp.io.samples import crops
from gpucomp.similarity import Options, matrix, nearest
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.methods.context import SMOOTHING
from gpucomp.similarity.methods.joins import join

WIDTH = IMAGES.width
_K = 10


def cases(bench: Bench) -> Iterator[Measurement]:
    yield _classify(bench)
    yield _signatures(bench)
    yield from _top_ten(bench)
    yield _compressors(bench)


def _protocol(bench: Bench) -> Path:
    """PNG files as many and as large as COIL-100's with a view every 20 degrees."""
    images, labels = crops(bench.pick(24, 7200, 7200), 128, grey=True)
    folder = bench.folder / "protocol"

    def save(number: int) -> None:
        place = folder / ("queries" if number % 4 else "gallery") / labels[number]
        place.mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[number]).save(place / f"{number}.png")

    list(ordered_map(save, range(len(images)), bench.threads))
    return folder


def _classify(bench: Bench) -> Measurement:
    folder = bench.protocol or _protocol(bench)
    gallery, queries = (Collection.of(folder / side) for side in ("gallery", "queries"))
    words = "classify", folder / "gallery", folder / "queries", "-o", bench.folder / "labels.csv"

    rng, count = np.random.default_rng(0), bench.pick(2, 20, 40)
    these, those = (
        side.read_batch(rng.integers(len(side), size=count)).items for side in (queries, gallery)
    )

    def row(a: np.ndarray) -> list[int]:
        return [len(zlib.compress(join(a, b).data)) for b in those]

    seconds, sample = bench.race(
        lambda: bench.command(*words), lambda: list(ordered_map(row, these, bench.threads))
    )
    pairs = len(gallery) * len(queries)
    return Measurement(
        f"classify {len(queries):,} files by {len(gallery):,}, whole process",
        seconds,
        "zlib on all cores, scaled from a sample",
        sample * pairs / (len(these) * len(those)),
        flops=(2 * pairs + len(gallery) ** 2) * WIDTH,
    )


def _signatures(bench: Bench) -> Measurement:
    images: Array = crops(bench.pick(4, 2000, 8000), 128, grey=True)[0]
    backend, few = bench.backend, images[:20]
    seconds, plain = bench.race(
        lambda: backend.download(backend.use(Contexts).image_signatures(images)),
        lambda: backend.download(Contexts(backend).image_signatures(few)),
    )
    return Measurement(
        f"signatures of {len(images):,} images of 128 × 128",
        seconds,
        "plain array code, scaled from a sample",
        plain * len(images) / len(few),
        traffic=images.nbytes + 2 * WIDTH * len(images),
    )


def _top_ten(bench: Bench) -> Iterator[Measurement]:
    """On a GPU, a million signatures: noisy copies of those of real crops."""
    backend = bench.backend
    count = bench.pick(40, 1_000_000, 1_000_000) if bench.on_gpu else bench.pick(40, 8000, 16000)
    images = crops(min(count, 16000), 64)[0]
    with Comparison.open(images, None, Options(resources=bench.resources)) as comparison:
        runtime, real = comparison.runtime, backend.download(comparison.gallery.signatures)
        count = min(count, runtime.memory // (8 * WIDTH)) if bench.on_gpu else count
        signatures = np.resize(real, (count, WIDTH))
        signatures[len(real) :, 0] = np.random.default_rng(0).integers(
            9000, size=max(0, count - len(real))
        )

        def search() -> None:
            store = backend.upload(signatures)
            gallery = replace(comparison.gallery, positions=np.arange(count), signatures=store)
            list(nearest.exact(gallery, gallery, _K, runtime))

        peers = _peers(bench, backend.upload(real))
        seconds, *others = bench.race(search, *peers.values(), repeats=2)
    case, flops = f"exact top-{_K} among {count:,} signatures", count * (count - 1) * 2 * WIDTH
    for peer, sample in zip(peers, others, strict=True):
        scaled = sample * (count / len(real)) ** 2
        yield Measurement(case, seconds, peer, scaled, flops=flops, half=True)


def _peers(bench: Bench, signatures: Array) -> dict[str, Callable[[], object]]:
    """The same search on operands that are already made. Neither uses the symmetry."""
    backend, xp = bench.backend, bench.backend.xp
    model = CodingModel(backend.upload(IMAGES.spread(IMAGES.weights)), SMOOTHING)
    left, right = (backend.use(Coding).operand(signatures, model, side) for side in (True, False))

    def plain() -> list[np.ndarray]:
        blocks = (left[span] @ right.T for span in spans(len(left), 2000))
        found = (xp.argpartition(block, _K, axis=1)[:, : _K + 1] for block in blocks)
        return [backend.download(rows).copy() for rows in found]

    peers: dict[str, Callable[[], object]] = {}
    peers["plain CuPy, scaled from a sample" if bench.on_gpu else "plain NumPy"] = plain
    if not bench.on_gpu and is_installed("faiss"):
        import faiss

        faiss.omp_set_num_threads(bench.threads)
        index, queries = faiss.IndexFlatIP(right.shape[1]), -left
        index.add(right)
        peers["FAISS IndexFlat"] = lambda: index.search(queries, _K + 1)
    return peers


def _compressors(bench: Bench) -> Measurement:
    threads = bench.threads
    images = crops(bench.pick(3, 48, 80), 128, grey=True)[0]
    seconds, loop = bench.race(
        lambda: matrix(images, Options("gzip", resources=bench.resources)),
        lambda: [len(zlib.compress(np.hstack([a, b]).data)) for a in images for b in images],
    )
    case, note = (
        f"gzip, {len(images) ** 2:,} pairs",
        f"{loop / seconds / threads:.2f} × the threads",
    )
    return Measurement(case, seconds, "zlib in a one-thread loop", loop, note=note)
