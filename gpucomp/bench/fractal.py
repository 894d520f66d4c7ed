"""The domain scores beside eight matrix products, and the codec beside JPEG."""

import io
from collections.abc import Iterator

import numpy as np
from PIL import Image

from gpucomp import fractal
from gpucomp.backends import Array
from gpucomp.backends.fractal import Blocks, Matching, Windows
from gpucomp.bench.measure import Bench, Measurement
from gpucomp.execution import spans
from gpucomp.fractal.codec import psnr
from gpucomp.io.files import is_installed
from gpucomp.io.samples import photograph

_BLOCK, _STEP, _THRESHOLD = 8, 4, 8
_FLOPS_A_PAIR = 2 * 96


def cases(bench: Bench) -> Iterator[Measurement]:
    side = bench.pick(32, 2048, 2048) if bench.on_gpu else bench.pick(32, 512, 512)
    # Bounds rule out many of a scene's pairs, and fewer of a texture's.
    for name in ("camera", "grass"):
        yield _scores(bench, name, _covering(photograph(name, grey=True), side))
    yield _every_pair(bench, _covering(photograph("grass", grey=True), side))
    if not is_installed("zstandard"):  # The codec's files need it.
        return
    for name in ("astronaut", "camera", "coffee", "grass")[: bench.pick(1, 1, 4)]:
        for quality in (50, 25, 75)[: bench.pick(1, 1, 3)]:
            yield _codec(bench, name, quality)


def _covering(pixels: np.ndarray, side: int) -> np.ndarray:
    """A square of `side`: a corner of the photograph, or the photograph and its reflections."""
    return np.pad(pixels, [(0, side)] * 2, "reflect")[:side, :side].copy()


def _prepared(matching: Matching, pixels: np.ndarray) -> tuple[Blocks, Blocks]:
    xp, image = matching.xp, matching.backend.upload(pixels).astype(np.float32)
    domains = matching.domains(Windows.reduced(xp, image, _BLOCK, _STEP))
    return domains, matching.ranges(Windows.grid(xp, image, _BLOCK))


def _peer(bench: Bench) -> str:
    return f"eight float32 products in {'plain CuPy' if bench.on_gpu else 'NumPy'}"


def _scores(bench: Bench, name: str, pixels: np.ndarray) -> Measurement:
    plain, options = Matching(bench.backend), bench.resources.keywords()
    domains, ranges = _prepared(plain, pixels)

    def peer() -> Array:
        return bench.backend.download(plain.counts(*_prepared(plain, pixels), _THRESHOLD))

    def products_alone() -> None:
        out = plain.xp.empty((1024, len(ranges)), np.float32)
        for rows in 8 * spans(len(domains), len(out)):
            plain.xp.matmul(
                domains.values[rows], ranges.values.T, out=out[: rows.stop - rows.start]
            )

    seconds, peer_seconds, alone = bench.race(
        lambda: fractal.domain_scores(pixels, _THRESHOLD, **options), peer, products_alone
    )
    case = f"domain_scores, {name}, {len(pixels)} × {len(pixels)}, threshold {_THRESHOLD}"
    note = f"the peer's products alone take {alone:.2f} s"
    return Measurement(case, seconds, _peer(bench), peer_seconds, note=note)


def _every_pair(bench: Bench, pixels: np.ndarray) -> Measurement:
    """The search of the codec and of recognition. It skips no pair: the kernel's own rate."""

    def nearest(matching: Matching) -> Array:
        return bench.backend.download(matching.nearest(*_prepared(matching, pixels))[0])

    tuned = bench.backend.use(Matching)
    domains, ranges = _prepared(tuned, pixels)
    seconds, plain = bench.race(lambda: nearest(tuned), lambda: nearest(Matching(bench.backend)))
    return Measurement(
        f"nearest domain, {len(domains):,} domains × {len(ranges):,} ranges",
        seconds,
        _peer(bench),
        plain,
        flops=_FLOPS_A_PAIR * len(domains) * len(ranges),
        traffic=domains.values.nbytes + ranges.values.nbytes,
    )


def _codec(bench: Bench, name: str, quality: int) -> Measurement:
    side = bench.pick(64, 1024, 1024)
    pixels, file, made = photograph(name)[:side, :side], bench.folder / "codec.pifs", []
    seconds = bench.seconds(
        lambda: made.append(
            fractal.encode(pixels, file, quality=quality, **bench.resources.keywords())
        ),
        2,
    )
    width, height, size, rate, fidelity = made[-1]
    return Measurement(
        f"fractal encode and decode, {name}, {width} × {height}, quality {quality}",
        seconds,
        note=f"{rate:.2f} bits per pixel, {fidelity:.1f} dB; "
        f"JPEG at that size, {_jpeg_psnr(pixels, size):.1f} dB",
    )


def _jpeg_psnr(pixels: np.ndarray, size: int) -> float:
    """The PSNR of the smallest JPEG, with optimised tables, that takes `size` bytes or more."""
    for quality in range(1, 101):
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "JPEG", quality=quality, optimize=True)
        if file.tell() >= size:
            break
    return psnr(pixels, np.asarray(Image.open(file)))
