"""What kind of thing a file is, so that only documents can outnumber a folder's images."""

import os
from collections import Counter
from collections.abc import Iterable

from gpucomp.io import decoding, images

IMAGE, RAW, DOCUMENT, NOTE = "image", "RAW file", "other file", "note"

_SUFFIXES = {
    IMAGE: images.SUFFIXES,
    RAW: decoding.RAW_SUFFIXES,
    "video": images.suffixes(
        "3g2 3gp asf avi dv flv insv lrf lrv m2t m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv "
        "vob webm wmv"
    ),
    "recording": images.suffixes("aac aif aiff amr flac m4a mp3 ogg opus wav wma"),
    "archive": images.suffixes("7z bz2 dmg gz iso rar tar tbz2 tgz txz xz zip zst"),
    "sidecar": images.suffixes("aae dop modd moff pp3 thm xmp"),
}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes}
_NOTES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "SOURCE")


def by_name(path: str) -> str | None:
    """The kind that the file's suffix stands for, if any."""
    return _KINDS.get(path[path.rfind(".") :].lower())


def kind_of(path: str) -> str:
    """By the name, or by the content if the name does not tell.

    >>> kind_of("IMG_1.HEIC"), kind_of("IMG_1.dng"), kind_of("IMG_1.MOV"), kind_of("README.md")
    ('image', 'RAW file', 'video', 'note')
    """
    if kind := by_name(path):
        return kind
    if decoding.looks_like_image(path):
        return IMAGE
    stem = os.path.splitext(os.path.basename(path))[0]  # noqa: PTH119, PTH122  Ten times as fast.
    return NOTE if stem in _NOTES or stem.lower() == "readme" else DOCUMENT


def kinds_of(paths: list[str]) -> list[str]:
    """As `kind_of`, but a caption or an annotation that shares an image's stem is a sidecar."""
    kinds = list(map(kind_of, paths))
    if DOCUMENT not in kinds:
        return kinds
    stems = {_stem(path) for path, kind in zip(paths, kinds, strict=True) if kind in (IMAGE, RAW)}
    return [
        "sidecar" if kind == DOCUMENT and _stem(path) in stems else kind
        for path, kind in zip(paths, kinds, strict=True)
    ]


def _stem(path: str) -> tuple[str, str]:
    folder, name = os.path.split(path)
    return folder, name.partition(".")[0]


def counted(kinds: Iterable[str]) -> str:
    """
    >>> counted(["video", "archive", "video"])
    '2 videos, 1 archive'
    """
    return ", ".join(f"{n:,} {kind}{'s' * (n > 1)}" for kind, n in Counter(kinds).most_common())
