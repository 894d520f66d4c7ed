"""Find the edited copies in a small archive, and a picture inside a photograph of a desk."""

from collections.abc import Iterator
from pathlib import Path
from textwrap import fill

from PIL import Image, ImageEnhance, ImageOps

from gpucomp import similarity
from gpucomp.execution import Resources
from gpucomp.io.samples import SCENES, captioned, photograph, screenshot
from gpucomp.reports import alignment
from gpucomp.reports.figures import drawing, show
from gpucomp.similarity.copies import Duplicates, duplicates

_SIDE = 320
_COLUMNS = 5
_COLOURS = {"keep": "#1a8a5a", "identical": "#3d6fd1", "same": "#3d6fd1", "edited": "#e08a1e"}


def _on_a_desk(image: Image.Image) -> Image.Image:
    """As a print, seen at a slant in dim light."""
    desk = Image.fromarray(photograph("gravel")).convert("RGB").resize((640, 480))
    slant = (1.9, 0.75, -520, -0.55, 2.3, -60, 0.0002, 0.0007)
    lying = image.convert("RGBA").transform(
        desk.size, Image.Transform.PERSPECTIVE, slant, Image.Resampling.BICUBIC
    )
    desk.paste(lying, mask=lying)
    return ImageEnhance.Brightness(desk).enhance(0.8)


def lay_out(folder: Path) -> None:
    """Write `archive/`, with photographs and copies of three of them, and `desk.jpg`."""
    photos = {name: Image.fromarray(photograph(name)).convert("RGB") for name in SCENES}
    cat, coffee, rocket = photos["chelsea"], photos["coffee"], photos["rocket"]
    files = {
        **{f"album/{name}": image for name, image in photos.items()},
        "backup/chelsea": cat,
        "backup/rocket": rocket,
        "sent/cat-small": cat.resize((226, 150)),
        "sent/cat-meme": captioned(ImageOps.mirror(cat), "NOT AGAIN"),
        "sent/cat-eyes": cat.crop((100, 40, 400, 220)),
        "sent/coffee-small": coffee.resize((450, 300)),
        "sent/coffee-screenshot": screenshot(coffee),
        "sent/coffee-grey": coffee.convert("L").rotate(90, expand=True),
        "sent/coffee-square": coffee.resize((320, 320)),
        "sent/rocket-small": rocket.resize((240, 160)),
        "sent/rocket-tilted": rocket.rotate(8, Image.Resampling.BICUBIC).crop((70, 50, 570, 377)),
        "sent/rocket-bright": ImageEnhance.Color(
            ImageEnhance.Brightness(rocket).enhance(1.5)
        ).enhance(1.6),
    }
    for name, image in files.items():
        (path := folder / "archive" / f"{name}.jpg").parent.mkdir(parents=True, exist_ok=True)
        image.save(path, quality=80 if name.startswith("sent") else 92)
    _on_a_desk(photos["astronaut"]).save(folder / "desk.jpg", quality=85)


def run(folder: Path, resources: Resources) -> Iterator[str]:
    lay_out(folder)
    found = duplicates(folder / "archive", **resources.keywords())
    yield f"archive/ has {found.summary()}."
    for member in found.groups[0]:
        name = Path(member.item).relative_to(folder / "archive").as_posix()
        yield f"{member.relation:<10} {name:<27} {member.edit}".rstrip()
    _draw(found, folder / "duplicates.png")

    options = similarity.Options(resources=resources)
    matches = similarity.search(folder / "archive" / "album", folder / "desk.jpg", 1, options)
    best = Path(next(iter(matches)).match).name
    yield f"The print in desk.jpg is {best}, {'' if matches.verified[0, 0] else 'not '}verified."
    if matches.fits is not None and matches.verified[0, 0]:
        pair = matches.gallery.item(matches.indices[0, 0]), matches.queries.item(0)
        fit = matches.fits.at((0, 0)).inverse()
        pictures = alignment.panels(*pair, fit.transforms, 2 * _SIDE, fit)
        titles = f"The best match: {best}", "The query: desk.jpg", "The query, aligned"
        with drawing(folder / "object.png", 9.6, 3.2) as figure:
            for axes, at in zip(
                figure.subplots(1, 3, width_ratios=(4, 3, 3)), (1, 0, 2), strict=True
            ):
                show(axes, pictures[at], titles[at])
    yield "duplicates.png shows the groups, and object.png the print."


def _draw(found: Duplicates, path: Path) -> None:
    rows = len(found.groups)
    with drawing(path, 2 * _COLUMNS, 2.05 * rows) as figure:
        grid = figure.subplots(rows, _COLUMNS, squeeze=False)
        for row, members, places in zip(grid, found.groups, found.places, strict=True):
            for axes, member, place in zip(row, members, places, strict=False):
                pixels = alignment.fitted(place.archive.items.read(place.position), _SIDE)
                show(axes, pixels, f"{member.relation}\n{fill(member.edit, 30)}")
                axes.spines[:].set(color=_COLOURS[member.relation], linewidth=3)
            for axes in row[len(members) :]:
                axes.set_axis_off()
