"""Files as archives hold them: with metadata, companions and further data."""

import io
import struct

import numpy as np
import pillow_heif
import tifffile
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from gpucomp.io.images import colour
from tests.copies.pictures import photo

pillow_heif.register_heif_opener()

TAKEN = "2021:03:04 05:06:07"
GEOTIFF = [(33550, "d", 3, (2, 2, 0), True), (33922, "d", 6, (0, 0, 0, 4e5, 6e6, 0), True)]
WIDE_GAMUT = colour.named_profile(12, 13)


def picture(name="astronaut", width=240):
    return photo(name, width)


def tags(caption=None, latitude=None, taken=TAKEN, **others):
    exif = Image.Exif()
    exif.update({271: "Maker"} | ({270: caption} if caption else {}))
    exif.update({int(name[1:]): value for name, value in others.items()})
    if taken:
        exif.get_ifd(0x8769)[0x9003] = taken
    if latitude:
        exif.get_ifd(0x8825).update({1: "S", 2: (latitude, 1.0, 2.0)})
    return exif.tobytes()


def xmp(*keywords, rating=None):
    bag = "".join(f"<rdf:li>{word}</rdf:li>" for word in keywords)
    stars = f'xmp:Rating="{rating}"' if rating else ""
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/" '
        f'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:CreatorTool="An editor" {stars}>'
        f"<dc:subject><rdf:Bag>{bag}</rdf:Bag></dc:subject></rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def texts(**values):
    info = PngInfo()
    for key, value in values.items():
        info.add_text(key, value, zip=True)
    return info


def encoded(image, form="JPEG", **options):
    usual = {"quality": 90} if form in ("JPEG", "WEBP", "HEIF", "AVIF", "MPO") else {}
    image.save(data := io.BytesIO(), form, **usual | options)
    return data.getvalue()


def decoded(data):
    return Image.fromarray(np.asarray(Image.open(io.BytesIO(data))))


def smaller(data, share=0.6):
    image = decoded(data)
    return image.resize([round(side * share) for side in image.size])


def tiff(pixels, **options):
    tifffile.imwrite(data := io.BytesIO(), np.asarray(pixels), **{"photometric": "rgb"} | options)
    return data.getvalue()


def with_segment(jpeg, marker, body):
    return jpeg[:2] + struct.pack(">BBH", 255, marker, len(body) + 2) + body + jpeg[2:]


def video(seed=0):
    frames = np.random.default_rng(seed).bytes(2000)
    return b"\0\0\0\x10ftypqt  \0\0\0\0" + struct.pack(">I4s", 2008, b"mdat") + frames


def dng(image):
    """A small preview, above the sensor's own values."""
    with tifffile.TiffWriter(data := io.BytesIO()) as file:
        version = [(50706, "B", 4, (1, 4, 0, 0), True)]
        preview = np.asarray(image.reduce(2))
        file.write(preview, subfiletype=1, subifds=1, extratags=version, metadata=None)
        file.write(np.asarray(image)[..., 1] * np.uint16(64), photometric="cfa", metadata=None)
    return data.getvalue()


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name[0] != ".")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
