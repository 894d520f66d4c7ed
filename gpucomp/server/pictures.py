"""Items as pictures that any browser can show."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io.files import stamp
from gpucomp.io.items import Collection
from gpucomp.reports.page import encoded
from gpucomp.server.inventory import Inventory, id_of
from gpucomp.server.refusals import Missing

#: The most pixels that are decoded, for a close look or for a small box.
MOST_PIXELS = 16_000_000
_THUMBNAIL = 640  # A larger picture is looked at for its own artefacts, so ours must not show.


class ServedItem(NamedTuple):
    """An item that has been found by its id."""

    inventory: Inventory
    position: int

    @property
    def version(self) -> str:
        """Changes when the file does."""
        file = self.inventory.file(self.position)
        return id_of(repr((file, file and stamp(file))))

    def pixels(self, max_pixels: float = MOST_PIXELS) -> np.ndarray:
        """As it looks, whatever the gallery is converted to for comparing."""
        one: Collection = self.inventory.items.subset(np.array([self.position]))
        if not one.are_images:
            raise Missing(f"{one.names[0]} is not a picture")
        try:
            plain = replace(one.reading, grey=False, size=None)
            return replace(one, reading=plain).read(0, min(max_pixels, MOST_PIXELS))
        except InputError as error:
            raise Missing(str(error)) from error

    def file(self, side: int) -> tuple[bytes, str]:
        """A JPEG of at most `side` pixels, and its media type."""
        return encoded(self.pixels(6 * side**2), side, quality=94 if side > _THUMBNAIL else 82)
