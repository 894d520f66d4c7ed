"""Opening local raster files with GDAL, and nothing else that GDAL could open."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from gpucomp.errors import UnreadableError

#: GDAL's block cache. Left alone, it takes a twentieth of the machine's memory.
CACHE_BYTES = 32 << 20

_DRIVERS = "GTiff VRT PNG JPEG JP2OpenJPEG WEBP BMP GIF PNM HFA ENVI".split()
_SETTINGS = {
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    # Without these two, the missing part of a file that was cut short is read as blank.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES",
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",
}
_NESTING = 8
_WARNING_FILTERS = threading.RLock()


class _Settings:
    """GDAL has one cache for the process, so only the last thread to leave restores its size."""

    def __init__(self) -> None:
        self.lock, self.users, self.earlier = threading.Lock(), 0, None

    @contextmanager
    def __call__(self, threads: int = 1) -> Iterator[None]:
        from rasterio.env import Env, get_gdal_config, set_gdal_config

        with self.lock:
            if not self.users:
                self.earlier = get_gdal_config("GDAL_CACHEMAX")
            self.users += 1
            set_gdal_config("GDAL_CACHEMAX", CACHE_BYTES)
        try:
            with Env(GDAL_NUM_THREADS=str(threads), **_SETTINGS):
                yield
        finally:
            with self.lock:
                self.users -= 1
                set_gdal_config("GDAL_CACHEMAX", CACHE_BYTES if self.users else self.earlier)


#: A context in which GDAL's cache is bounded, and it reads local files only. A file
#: opened in it is decoded or compressed on `threads`.
settings = _Settings()


@contextmanager
def reading(name: str, threads: int = 1) -> Iterator[None]:
    """Under `settings`, report GDAL's failures as damage to the file `name`."""
    from rasterio.errors import RasterioError

    try:
        with settings(threads):
            yield
    except RasterioError as error:
        cause = str(error.__cause__ or error).strip()
        if "not recognized as" in cause:
            raise UnreadableError(f"{name}: not an image in a known format, or damaged") from error
        raise UnreadableError(f"{name}: damaged image ({cause})") from error


def dataset(path: Path) -> Any:
    """Open an absolute path that `sources` has passed. Call it while `reading`."""
    from rasterio.io import DatasetReader

    with quietly():
        return DatasetReader(path.as_posix(), driver=_DRIVERS)


@contextmanager
def quietly() -> Iterator[None]:
    """With no raw warnings, as of no georeference. Threads share the filters, so take turns."""
    with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
        yield


def sources(path: Path, name: str, depth: int = 0) -> list[Path]:
    """`path` and, if it is a VRT, all that it draws on. Each must be a local raster file."""
    try:
        with path.open("rb") as file:
            head = file.read(1024)
        if b"<VRTDataset" not in head:
            if depth:
                with reading(f"{name}: its source {path}"):
                    dataset(path).close()
            return [path]
        root = ElementTree.parse(path).getroot()
    except OSError as error:
        raise UnreadableError(f"{name}: {error.strerror}") from error
    except ElementTree.ParseError as error:
        raise UnreadableError(f"{name}: damaged VRT ({error})") from error
    if depth == _NESTING:
        raise UnreadableError(f"{name}: this VRT refers to itself")
    found = [path]
    for source in dict.fromkeys(_named(root, path.parent)):
        if not source.is_file():
            raise UnreadableError(
                f"{name}: its source {source} is missing or is no local file; only those are read"
            )
        found += sources(source, name, depth + 1)
    return found


def _named(root: ElementTree.Element, folder: Path) -> Iterator[Path]:
    """GDAL reads names in any case, and takes an attribute in place of an element."""
    for element in root.iter():
        fields = {key.lower(): value for key, value in element.attrib.items()}
        fields[element.tag.rpartition("}")[2].lower()] = element.text or ""
        base = folder if fields.get("relativetovrt") == "1" else Path.cwd()
        for key in ("sourcefilename", "sourcedataset", "dempath"):
            if key in fields:
                yield base / fields[key].strip()
