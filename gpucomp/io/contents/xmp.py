"""The descriptive metadata that any format may carry: XMP, IPTC and Photoshop's resources."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from xml.etree import ElementTree

from gpucomp.io.contents import record
from gpucomp.io.contents.record import FileContents

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_ADOBE = "http://ns.adobe.com/"
_GAIN_MAP = "hdr-gain-map", "HDRGainMap"
#: The properties that say how the pixels are stored, or which program stored them.
_HARMLESS = {
    f"{{{space}}}{name}"
    for space, names in {
        _RDF[1:-1]: "about",
        "http://purl.org/dc/elements/1.1/": "format",
        f"{_ADOBE}xap/1.0/": "CreatorTool MetadataDate",
        f"{_ADOBE}xap/1.0/mm/": "DerivedFrom DocumentID InstanceID OriginalDocumentID",
        f"{_ADOBE}photoshop/1.0/": "ColorMode ICCProfile LegacyIPTCDigest",
        f"{_ADOBE}exif/1.0/": "ColorSpace ExifVersion PixelXDimension PixelYDimension",
        f"{_ADOBE}tiff/1.0/": "BitsPerSample Compression ImageLength ImageWidth Orientation "
        "PhotometricInterpretation ResolutionUnit SamplesPerPixel XResolution YResolution",
    }.items()
    for name in names.split()
}
_SUBJECTS = {
    name: subject
    for subject, names in {
        record.CAPTION: "description title Headline",
        record.PLACE: "City Country GPSLatitude GPSLongitude Location State",
        record.KEYWORDS: "subject hierarchicalSubject PersonInImage Regions",
        record.RATING: "Label Rating",
        record.CREDIT: "creator rights Credit",
        record.SAVED: "ModifyDate",
        record.DATE: "CreateDate DateCreated DateTimeOriginal",
    }.items()
    for name in names.split()
}
_IPTC_SUBJECTS = {
    **dict.fromkeys((5, 105, 120), record.CAPTION),
    **dict.fromkeys((90, 92, 95, 101), record.PLACE),
    **dict.fromkeys((80, 110, 116), record.CREDIT),
    **dict.fromkeys((55, 60, 62, 63), record.DATE),
    25: record.KEYWORDS,
}
_IPTC_HARMLESS = (1, 0), (1, 90), (2, 0)  # The versions and the character set.
_IPTC_RESOURCE = 1028
#: Photoshop's resolution, settings for print and for JPEG, thumbnails, version and digest.
_HARMLESS_RESOURCES = {
    *(1005, 1011, 1013, 1016, 1030, 1033, 1036, 1037, 1044, 1049, 1057, 1061, 1062, 1064),
    *(1082, 1083, 10000),
}


def add_xmp(contents: FileContents, packet: bytes) -> None:
    root = ElementTree.fromstring(packet.rstrip(b"\0"))
    graph = root if root.tag == f"{_RDF}RDF" else root.find(f"{_RDF}RDF")
    if graph is None or (graph is not root and len(root) > 1):
        contents.add_field(record.OTHER, "XMP", packet)
        return
    for description in graph:
        for name, value in _properties(description):
            if any(mark in name for mark in _GAIN_MAP):
                contents.add_extra(record.GAIN_MAP)
            elif name not in _HARMLESS:
                contents.add_field(_SUBJECTS.get(name.partition("}")[2], record.OTHER), name, value)


def _properties(element: ElementTree.Element) -> Iterator[tuple[str, object]]:
    """Attributes and elements alike. Each member of a bag, such as a keyword, is a property."""
    yield from ((name, value.strip()) for name, value in element.attrib.items())
    for child in element:
        is_bag = [below.tag for below in child] == [f"{_RDF}Bag"]
        for part in child[0] if is_bag else [child]:
            text, inner = (part.text or "").strip(), tuple(_properties(part))
            yield child.tag, (text, inner) if inner else text


def add_iptc(contents: FileContents, data: bytes) -> None:
    at = 0
    while data[at : at + 1] == b"\x1c":
        section, number, size = struct.unpack_from(">BBH", data, at + 1)
        value, at = data[at + 5 : at + 5 + size], at + 5 + size
        if (key := (section, number)) not in _IPTC_HARMLESS:
            contents.add_field(_IPTC_SUBJECTS.get(number, record.OTHER), key, value)
    contents.add_loose_bytes(data[at:])


def add_photoshop(contents: FileContents, data: bytes) -> None:
    at = 0
    while data[at : at + 4] == b"8BIM":
        number, name_length = struct.unpack_from(">HB", data, at + 4)
        at += 6 + (name_length + 2) // 2 * 2
        (size,) = struct.unpack_from(">I", data, at)
        value, at = data[at + 4 : at + 4 + size], at + 4 + size + size % 2
        if number == _IPTC_RESOURCE:
            add_iptc(contents, value)
        elif number not in _HARMLESS_RESOURCES:
            contents.add_field(record.OTHER, ("Photoshop", number), value)
    contents.add_loose_bytes(data[at:])
