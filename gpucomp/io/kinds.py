"""What kind of thing a file is, so that only documents can outnumber a folder's images."""

import os
from collections import Counter
from collections.abc import Iterable

from gpucomp.io import images
from gpucomp.io.images import decoding, raw

IMAGE, RAW, VIDEO, DOCUMENT, NOTE = (
    "image",
    "RAW file",
    "video",
    "other file",
    "README or licence file",
)
#: The kinds that can be read as an image.
PICTURES = (IMAGE, RAW)

_SUFFIXES = {
    IMAGE: images.SUFFIXES,
    RAW: raw.SUFFIXES,
    VIDEO: images.suffixes(
        "3g2 3gp asf avi dv flv insv lrf lrv m2t m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv "
        "vob webm wmv"
    ),
    "recording": images.suffixes("aac aif aiff amr flac m4a mp3 ogg opus wav wma"),
    "archive": images.suffixes("7z bz2 dmg gz iso rar tar tbz2 tgz txz xz zip zst"),
    "sidecar": images.suffixes("aae dop modd moff pp3 thm xmp"),
}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes}
_SIDECARS = {IMAGE: "sidecar", RAW: "sidecar", VIDEO: "video sidecar"}
_NOTES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "SOURCE")


def by_name(path: str) -> str | None:
    """The kind that the file's suffix stands for, if any."""
    return _KINDS.get(path[path.rfind(".") :].lower())


def kind_of(path: str) -> str:
    """By the name, or by the content if the name does not tell.

    >>> kind_of("IMG_1.HEIC"), kind_of("IMG_1.dng"), kind_of("IMG_1.MOV"), kind_of("README.md")
    ('image', 'RAW file', 'video', 'README or licence file')
    """
    if kind := by_name(path):
        return kind
    if raw.is_raw(path):
        return RAW
    if decoding.looks_like_image(path):
        return IMAGE
    stem = _stem(os.path.basename(path))  # noqa: PTH119  Ten times as fast.
    return NOTE if stem in _NOTES or stem.lower() == "readme" else DOCUMENT


def kinds_of(paths: list[str]) -> list[str]:
    """As `kind_of`, but a caption or an annotation named after an image or a video is a sidecar."""
    kinds = list(map(kind_of, paths))
    if DOCUMENT not in kinds:
        return kinds
    pairs = list(zip(paths, kinds, strict=True))
    sidecars = {_stem(path): _SIDECARS[kind] for path, kind in pairs if kind in _SIDECARS}

    def document(path: str) -> str:
        while path not in sidecars and path != _stem(path):
            path = _stem(path)
        return sidecars.get(path, DOCUMENT)

    return [document(path) if kind == DOCUMENT else kind for path, kind in pairs]


def _stem(path: str) -> str:
    return os.path.splitext(path)[0]  # noqa: PTH122  Ten times as fast.


def counted(kinds: Iterable[str]) -> str:
    """
    >>> counted(["video", "archive", "video"])
    '2 videos, 1 archive'
    """
    return ", ".join(f"{n:,} {kind}{'s' * (n > 1)}" for kind, n in Counter(kinds).most_common())
