"""What a picture's file holds besides the pixels that a viewer shows."""

from __future__ import annotations

import hashlib
import io
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import ImageCms

from gpucomp.io import marks
from gpucomp.io.images import appearance

# What makes a file more than a plain picture. Each completes the sentence "it has ...".
BANDS = "further bands"
BITS = "more than 8 bits"
FRAMES = "further pages, frames or pictures"
GAIN_MAP = "a gain map"
PALETTE = "a palette"
SENSOR_DATA = "a camera's RAW data"
TRANSPARENCY = "transparency"
UNKNOWN_DATA = "data of an unknown kind"
UNLISTED = "a format whose contents cannot be listed"
VIDEO = "a video"

# The subjects of metadata, in the order in which a user would miss them. Each completes the
# sentence "it has the only ...".
SUBJECTS = (
    CAPTION := "caption",
    PLACE := "place",
    GEOREFERENCE := "georeference",
    KEYWORDS := "keywords",
    RATING := "rating",
    CREDIT := "credit",
    COMMENT := "comment",
    DATE := "date",
    GAMUT := "colour profile",
    CAMERA := "camera settings",
    OTHER := "metadata of some kind",
)

#: When the file was saved. `settle_dates` makes it a `DATE`, or drops it.
SAVED = "time of saving"

_PRIMARY_DIGITS = 2  # Vendors' profiles of one colour space agree in their primaries this far.


class Field(NamedTuple):
    """One piece of metadata. Two files hold the same piece if the digests are equal."""

    subject: str
    digest: bytes


@dataclass
class FileContents:
    """A parser starts with an empty one, and adds all that it does not know to be harmless.

    Attributes:
        extras: Whatever is not metadata. A file that has none is a plain picture.
        lossless: Whether its compression keeps every pixel.
        from_camera: Whether it is in the form in which a camera writes its files.
    """

    format: str = ""
    extras: list[str] = field(default_factory=list)
    metadata: set[Field] = field(default_factory=set)
    lossless: bool = False
    from_camera: bool = False

    @property
    def is_cameras_own(self) -> bool:
        """A RAW or a HEIC. A JPEG that is `from_camera` may only have been given its EXIF."""
        return self.from_camera and self.format in ("RAW", "HEIF")

    def add_extra(self, extra: str) -> None:
        if extra not in self.extras:
            self.extras.append(extra)

    def add_field(self, subject: str, key: object, value: object) -> None:
        """A blank value says nothing."""
        if isinstance(value, bytes):
            value = value.strip(b"\0 \r\n")
        if value not in (b"", "", ()):
            digest = hashlib.blake2b(repr((key, value)).encode(), digest_size=12).digest()
            self.metadata.add(Field(subject, digest))

    def settle_dates(self) -> None:
        """The time of saving is harmless, unless it is the file's only date."""
        saved = {field for field in self.metadata if field.subject == SAVED}
        self.metadata -= saved
        if all(field.subject != DATE for field in self.metadata):
            self.metadata |= {field._replace(subject=DATE) for field in saved}

    def add_loose_bytes(self, data: bytes) -> None:
        """Bytes that no part of the format accounts for. Padding and our mark are harmless."""
        if data.strip(b"\0") and data.strip(b"\xff") and not marks.is_mark(data):
            self.add_extra(VIDEO if b"ftyp" in data else UNKNOWN_DATA)

    def add_profile(self, profile: bytes, is_grey: bool) -> None:
        """An ICC profile. One that amounts to sRGB is harmless."""
        try:
            parsed = ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile
        except OSError:
            self.add_extra(UNKNOWN_DATA)
            return
        fits = parsed.xcolor_space.strip() == ("GRAY" if is_grey else "RGB")
        if fits and appearance.profile_transform(profile, "L" if is_grey else "RGB") is None:
            return
        primaries = parsed.red_colorant, parsed.green_colorant, parsed.blue_colorant
        known = [np.round(each[0], _PRIMARY_DIGITS) + 0.0 for each in primaries if each]
        self.add_field(GAMUT, "ICC", np.ravel(known).tolist() if len(known) == 3 else profile)
