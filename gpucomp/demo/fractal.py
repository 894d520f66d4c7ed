"""A photograph's domain scores, and the same photograph through the codec."""

from collections.abc import Iterator
from pathlib import Path

from gpucomp import fractal
from gpucomp.execution import Resources
from gpucomp.io.samples import photograph
from gpucomp.reports.fractal import draw_decodings, draw_scores

_THRESHOLD, _BLOCK, _STEP = 8, 8, 4


def run(folder: Path, resources: Resources) -> Iterator[str]:
    grey, options = photograph("astronaut", grey=True), resources.keywords()
    scores = fractal.domain_scores(grey, _THRESHOLD, block=_BLOCK, step=_STEP, **options)
    draw_scores(folder / "fractal-scores.png", grey, scores, _THRESHOLD, _BLOCK, _STEP)
    yield (
        f"The best of {scores.size:,} domains encodes {scores.max():,} of a photograph's "
        f"{grey.size // _BLOCK**2:,} blocks within {_THRESHOLD} grey levels: fractal-scores.png"
    )

    pixels, file = photograph("astronaut"), folder / "astronaut.pifs"
    made = fractal.encode(pixels, file, quality=40, **options)
    cost = f"{made.bits_per_pixel:.2f} bits per pixel, {made.psnr:.1f} dB"
    panels = {
        "The photograph": pixels,
        "Where decoding starts": fractal.decode(file, iterations=0, **options),
        f"The attractor: {cost}": fractal.decode(file, **options),
    }
    draw_decodings(folder / "fractal-codec.png", panels)
    yield f"As maps from its own blocks it takes {made.bytes:,} bytes, {cost}: fractal-codec.png"
