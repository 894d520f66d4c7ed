"""Trials of `sameness`: copies that are only resized and saved again, and slightly changed ones.

    python -m tests.copies.trials SEED COUNT PHOTOGRAPHS_AND_FONTS...

prints how many of each kind pass as the same, and for how many copies the source is shown rightly
and wrongly. The tests run a few on the sample pictures.
"""

import random
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont

from gpucomp.similarity.copies import sameness
from gpucomp.similarity.copies.traits import traits_of
from tests.copies.pictures import noisy, recoded

BICUBIC = Image.Resampling.BICUBIC
#: A change that moves no pixel by more than this many levels, once resized, is left out.
FAINT = 8


def _by_opencv(flag, image, size):
    return Image.fromarray(cv2.resize(np.asarray(image), size, interpolation=flag))


def _in_floats(image, size):
    bands = [band.convert("F").resize(size, Image.Resampling.LANCZOS) for band in image.split()]
    return Image.fromarray(np.dstack(bands).round().clip(0, 255).astype(np.uint8))


def _by_mitchell(image, size):
    pixels = np.asarray(image, np.float32)
    for length in size[::-1]:
        zoom = len(pixels) / length
        away = np.arange(len(pixels)) + 0.5 - (np.arange(length)[:, None] + 0.5) * zoom
        x = abs(away) / max(1, zoom)
        near, far = 21 * x**3 - 36 * x**2 + 16, -7 * x**3 + 36 * x**2 - 60 * x + 32
        weights = np.where(x < 1, near, far * (x < 2)).astype(np.float32)
        pixels = np.tensordot(weights / weights.sum(1, keepdims=True), pixels, 1).swapaxes(0, 1)
    return Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))


RESIZERS = {
    **{
        name: partial(Image.Image.resize, resample=Image.Resampling[name.upper()])
        for name in ("bicubic", "lanczos", "bilinear", "box", "hamming")
    },
    "area": partial(_by_opencv, cv2.INTER_AREA),
    "linear": partial(_by_opencv, cv2.INTER_LINEAR),
    # `sameness` does not know these three, which stand for other programs.
    "in floats": _in_floats,
    "mitchell": _by_mitchell,
    "in two steps": partial(Image.Image.resize, reducing_gap=1.0),
}
QUALITIES = {
    "jpg": (30, 40, 50, 60, 75, 85, 95),
    "webp": (50, 75, 80, 90),
    "heic": (50, 65, 80),
    "png": (None,),
}


def document(seed, fonts, photo, total):
    """A page, an invoice or a screenshot, with this text in it."""
    rng = random.Random(seed)
    kind, size = rng.choice(["page", "invoice", "screenshot"]), rng.choice([10, 10, 12, 14, 18])
    font = ImageFont.truetype(rng.choice(fonts), size) if fonts else ImageFont.load_default(size)
    paper, ink = rng.choice([("white", "black"), ("white", "#333"), ("#f2eee4", "#222")])
    if kind == "screenshot" and rng.random() < 0.5:
        paper, ink = "#1b1d22", "#ccc"
    image = Image.new("RGB", (rng.randrange(400, 640), rng.randrange(400, 560)), paper)
    draw, tops = ImageDraw.Draw(image), range(50, image.height - 30, 2 * size)
    for top in tops:
        letters = rng.randint(8, 20) if kind == "invoice" else 450 // size
        draw.text((20, top), "".join(rng.choices("abcdefghilmnoprstu    ", k=letters)), ink, font)
        if kind == "invoice":
            draw.text((220, top), f"{rng.uniform(1, 999):.2f}", ink, font)
            draw.line((16, top - 4, image.width - 16, top - 4), "#999")
    if kind == "screenshot":
        draw.rectangle((0, 0, image.width, 36), "#2a62c9")
        image.paste(photo.resize((270, rng.randrange(120, 330))), (20, 60))
    draw.text((rng.randrange(300, 320), rng.choice(tops)), total, ink, font)
    return image


def _patched(change, image, rng):
    side = rng.randrange(image.height // 16, image.height // 5)
    left, top = (rng.randrange(8, extent - side - 8) for extent in image.size)
    box, changed = (left, top, left + side, top + side), image.copy()
    changed.paste(change(image, rng).crop(box), box)
    return changed


def _shifted(image, rng):
    x, y = rng.choice([(1, 0), (0, 1), (1, 1), (2, 0), (0, 2), (3, 2)])
    return Image.fromarray(np.pad(image, [(y, 0), (x, 0), (0, 0)], "edge")).crop(
        (0, 0, *image.size)
    )


def _blurred(image, rng):
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(1, 2.5)))


def _spot(image, rng):
    """A blemish painted out, or a speck painted in."""
    centre = [rng.randrange(12, side - 12) for side in image.size]
    mask = cv2.circle(np.zeros(image.size[::-1], np.uint8), centre, rng.randint(3, 8), 255, -1)
    if rng.random() < 0.5:
        return Image.fromarray(cv2.inpaint(np.asarray(image), mask, 3, cv2.INPAINT_TELEA))
    paint = Image.new("RGB", image.size, tuple(rng.choices(range(256), k=3)))
    return Image.composite(paint, image, Image.fromarray(mask // 2))


def _enhanced(enhancer, factors, image, rng):
    return enhancer(image).enhance(rng.choice(factors))


CHANGES = {
    "shifted patch": partial(_patched, _shifted),
    "blurred patch": partial(_patched, _blurred),
    "spot": _spot,
    "shifted": _shifted,
    "turned": lambda image, rng: (
        Image.fromarray(np.pad(image, [(8, 8), (8, 8), (0, 0)], "edge"))
        .rotate(rng.uniform(0.2, 0.5), BICUBIC)
        .crop((8, 8, image.width + 8, image.height + 8))
    ),
    "blurred": _blurred,
    "sharpened": lambda image, rng: image.filter(ImageFilter.UnsharpMask(2, rng.randint(60, 150))),
    "saturation": partial(_enhanced, ImageEnhance.Color, (0.8, 0.9, 1.1, 1.2)),
    "brightness": partial(_enhanced, ImageEnhance.Brightness, (0.95, 1.05)),
    "contrast": partial(_enhanced, ImageEnhance.Contrast, (0.92, 1.08)),
}


def _digits(rng):
    total = f"{rng.uniform(1000, 9999):.2f}"
    at = rng.choice([0, 1, 2, 3, 5, 6])
    alike = {"0": "869", "1": "74", "3": "859", "5": "63", "6": "850", "8": "3609", "9": "80"}
    return total, total[:at] + rng.choice(alike.get(total[at], "1")) + total[at + 1 :]


def trial(seed, folder, photos, fonts=()):
    """Write an original and some copies. Gives how they were saved, and the files by change."""
    pillow_heif.register_heif_opener()
    rng = random.Random(seed)
    source = rng.choice(photos)
    image = (source if isinstance(source, Image.Image) else Image.open(source)).convert("RGB")
    left, top = (
        rng.randint(0, max(0, image.width - 640)),
        rng.randint(0, max(0, image.height - 480)),
    )
    image = image.crop((left, top, min(image.width, left + 640), min(image.height, top + 480)))
    names, changed = rng.sample(sorted(CHANGES), 3), {}
    if is_document := rng.random() < 0.4:
        image, changed["digit"] = (document(seed, fonts, image, text) for text in _digits(rng))
        names = names[:1]
    elif rng.random() < 0.2:
        image, changed["other grain"] = noisy(image, 3, 0), noisy(image, 3, 1)
    files = {"original": folder / f"original.{rng.choice(['png', 'jpg'])}"}
    alike = {"quality": rng.choice([85, 92, 95]), "compress_level": 1}
    image.save(files["original"], **alike)
    if "other grain" in changed:  # From a tripod, of a scene in which nothing moves.
        files["next shot"] = files["original"].with_stem("next shot")
        changed["other grain"].save(files["next shot"], **alike)
    if rng.random() < 0.8:  # Or else both were made from a picture that is gone.
        image = Image.open(files["original"]).convert("RGB")
        if files["original"].suffix == ".jpg":
            for other in changed.values():
                other.save(folder / "other.jpg", **alike)
                other.paste(Image.open(folder / "other.jpg"))
    changed |= {name: CHANGES[name](image, rng) for name in names}

    zoom = rng.choice([1, 1, 1, 0.5, 0.5, rng.uniform(0.5, 0.9), rng.uniform(0.3, 0.5), 1.5])
    resizer = rng.choice(sorted(RESIZERS)) if zoom < 1 else "bicubic"
    suffix = rng.choices(list(QUALITIES), (12, 4, 1, 3))[0]
    quality, before = rng.choice(QUALITIES[suffix]), rng.choice([None] * 9 + [75])
    size = round(image.width * zoom), round(image.height * zoom)
    plain = RESIZERS[resizer](image, size)
    for name, version in {"plain": image, **changed}.items():
        copy = RESIZERS[resizer](version, size)
        if name == "plain" or cv2.absdiff(np.asarray(copy), np.asarray(plain)).max() > FAINT:
            files[name] = folder / f"{name}.{suffix}"
            options = {"quality": quality} if quality else {"compress_level": 1}
            (recoded(copy, before) if before else copy).save(files[name], **options)
    how = {"document": is_document, "zoom": zoom, "resizer": resizer, "format": suffix}
    return how | {"quality": quality, "before": before}, files


def _in_linear_light(image, size):
    light = cv2.resize((np.asarray(image, "f4") / 255) ** 2.2, size, interpolation=cv2.INTER_AREA)
    return Image.fromarray(np.rint(255 * light ** (1 / 2.2)).astype(np.uint8))


def _crisply(image, size):
    return image.resize(size).filter(ImageFilter.UnsharpMask(1, 30, 0))


SHRINKERS = RESIZERS | {"in linear light": _in_linear_light}
ENLARGERS = {name: RESIZERS[name] for name in ("bicubic", "lanczos", "bilinear", "mitchell")} | {
    "nearest": partial(Image.Image.resize, resample=Image.Resampling.NEAREST),
    "cubic": partial(_by_opencv, cv2.INTER_CUBIC),
    "lanczos4": partial(_by_opencv, cv2.INTER_LANCZOS4),
    "crisply": _crisply,
}


def _export(image, stem, rng, zooms):
    """Resize and save a picture as some program might. Gives the file, and how it was made."""
    zoom = rng.choice(zooms)
    resizers = SHRINKERS if zoom < 1 else ENLARGERS
    resizer = rng.choice(sorted(resizers))
    if zoom != 1:
        image = resizers[resizer](image, (round(image.width * zoom), round(image.height * zoom)))
    suffix = rng.choices(["jpg", "webp", "heic", "avif", "png"], (14, 2, 1, 1, 2))[0]
    quality = rng.randint(40, 98) if suffix == "jpg" else rng.randint(50, 90)
    options = {
        "jpg": {"subsampling": rng.choice([0, 2, 2, 2])},
        "heic": {"enc_params": {"preset": "veryfast"}},
        "avif": {"speed": 9},
        "png": {"compress_level": 1},
    }.get(suffix, {})
    if dithered := suffix == "jpg" and rng.random() < 0.3:  # As by a decoder that rounds otherwise.
        image = noisy(image, 0.4, rng.randrange(100))
    image.save(path := stem.with_suffix(f".{suffix}"), quality=quality, **options)
    how = {"zoom": zoom, "resizer": resizer, "format": suffix, "quality": quality}
    return path, how | {"dithered": dithered}


def descent(seed, folder, photos):
    """Write a source and a copy. Gives the kind of copy, how both were saved, and the two files.

    Of two siblings, whose original is gone, the source is the one that is nearer to it.
    """
    pillow_heif.register_heif_opener()
    rng = random.Random(seed)
    photo = rng.choice(photos)
    image = (photo if isinstance(photo, Image.Image) else Image.open(photo)).convert("RGB")
    smaller = [0.5, rng.uniform(0.25, 0.5), rng.uniform(0.5, 0.95)]
    larger = [2, rng.uniform(1.05, 1.5), rng.uniform(1.5, 2.5)]
    kind = rng.choices(["shrunk", "saved again", "enlarged", "sibling"], (7, 5, 5, 3))[0]
    zooms = {"shrunk": smaller, "saved again": [1], "enlarged": larger}.get(kind, [1, 1, *smaller])
    fresh = image.resize(
        [side * min(image.width * 3 // 4, 512) // image.width for side in image.size]
    )
    if kind == "sibling":
        both = [_export(fresh, folder / name, rng, zooms) for name in ("a", "b")]
        both.sort(key=lambda made: _distance(made[0], fresh))
        (source, first), (copy, how) = both
        how["margin"] = _distance(copy, fresh) / (_distance(source, fresh) + 1e-9)
        return kind, how | {"source": first}, source, copy
    source, first = photo, None
    is_large = kind == "enlarged" and image.width * image.height > 640 * 480
    if isinstance(photo, Image.Image) or is_large or rng.random() < 0.3:
        source, first = _export(fresh, folder / "a", rng, [1])
    copy, how = _export(Image.open(source).convert("RGB"), folder / "b", rng, zooms)
    return kind, how | {"source": first}, source, copy


def _toned(image, rng):
    gamma = rng.choice([0.65, 0.8, 1.25, 1.5])
    curves = [255 * np.linspace(0, 1, 256) ** (gamma * rng.uniform(0.85, 1.15)) for _ in "RGB"]
    return ImageEnhance.Color(image.point(np.ravel(curves))).enhance(rng.uniform(0.6, 1.6))


EDITS = {
    "blurred": lambda image, rng: image.filter(ImageFilter.GaussianBlur(rng.uniform(0.8, 4))),
    "sharpened": CHANGES["sharpened"],
    "toned": _toned,
    "brightness": partial(_enhanced, ImageEnhance.Brightness, (0.7, 0.85, 1.2, 1.5)),
    "contrast": partial(_enhanced, ImageEnhance.Contrast, (0.7, 1.3)),
    "saturation": partial(_enhanced, ImageEnhance.Color, (0.5, 1.5)),
    "mirrored": lambda image, rng: image.transpose(rng.choice(list(Image.Transpose))),
}


def _distance(file, image):
    shown = Image.open(file).convert("RGB").resize(image.size, Image.Resampling.LANCZOS)
    return cv2.norm(np.asarray(shown), np.asarray(image))


def compare(*files):
    paths = list(map(str, files))
    return sameness.compare_files(paths, list(map(traits_of, paths)))


def are_same(*files):
    return compare(*files).same


def outcomes(seeds, photos, fonts=()):
    """For each copy its change, how it was saved, and whether it is the same as its original."""
    for seed in seeds:
        with TemporaryDirectory() as folder:
            how, files = trial(seed, Path(folder), photos, fonts)
            original = files.pop("original")
            yield from ((name, how, are_same(original, file)) for name, file in files.items())


if __name__ == "__main__":
    first, count, paths = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
    fonts = [path for path in paths if path.endswith(".ttf")]
    photos, tried, passed = [path for path in paths if path not in fonts], Counter(), Counter()
    for name, how, same in outcomes(range(first, first + count), photos, fonts):
        kind = f"{name}, {'document' if how['document'] else 'photograph'}"
        tried[kind] += 1
        passed[kind] += same
    for kind in sorted(tried):
        print(f"{kind}: {passed[kind]} of {tried[kind]} are the same")
    found = Counter()
    for seed in range(first, first + count):
        with TemporaryDirectory() as folder:
            kind, _, source, copy = descent(seed, Path(folder), photos)
            same, equal, sign = compare(copy, source)
        shown = "wrong source" if sign < 0 else "right source" if sign or equal else "no source"
        found[kind, shown if same else "not the same"] += 1
    for (kind, shown), number in sorted(found.items()):
        print(f"{kind}, {shown}: {number}")
