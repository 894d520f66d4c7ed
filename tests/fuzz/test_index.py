"""Every file of an index, whatever structures it has."""

import os
import shutil
import zlib

import numpy as np
import pytest
from PIL import Image

from gpucomp import Index
from gpucomp.io.samples import crops
from gpucomp.similarity import copies
from gpucomp.similarity.index import listing
from gpucomp.similarity.nearest import structures
from gpucomp.similarity.nearest.shortlist import building
from tests.fuzz import EFFORT, garbled, may_refuse


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Photographs, and an index of them that has every derived structure."""
    folder = tmp_path_factory.mktemp("fuzz")
    (folder / "photos").mkdir()
    for number, pixels in enumerate(crops(12, 160)[0]):
        Image.fromarray(pixels).save(folder / f"photos/{number}.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(structures, "EXACT_ITEMS", 4)
        patch.setattr(building, "COMPONENTS", 8)
        Index(folder / "whole", device="cpu").add(folder / "photos")
    Index(folder / "whole", device="cpu").neighbors(2)  # It may store what it verifies.
    return folder


def answers(folder, thorough):
    index = Index(folder / "index")
    found = [match.match for match in index.search(folder / "photos/3.png", 1)], index.info().items
    if thorough:
        index.neighbors(2)
        copies.duplicates(index)
    return found


def damaged_copies(folder, pattern, rng):
    """Yields each file in turn, damaged in an otherwise whole index that keeps its times."""
    for whole in sorted((folder / "whole").glob(pattern)) * EFFORT:
        if data := whole.read_bytes():
            shutil.rmtree(folder / "index", ignore_errors=True)
            file = shutil.copytree(folder / "whole", folder / "index") / whole.name
            header = 128 * (len(data) > 128 and rng.random() < 0.8)
            file.write_bytes(garbled(data, rng, header))
            shutil.copystat(whole, file)
            yield file


def test_a_reader_does_without_any_damaged_derived_file(folder, rng, caplog):
    expected, names = ([str(folder / "photos/3.png")], 12), set()
    for file in damaged_copies(folder, "*.derived", rng):
        assert answers(folder, thorough=False) == expected, file.name
        names.add(file.name.split(".")[2])
    assert names >= {"entries", "postings", "shortlist"}
    assert "`index add` writes it again" in caplog.text


def test_any_other_damaged_file_is_harmless_or_reported(folder, rng):
    for _ in range(2):
        for _file in damaged_copies(folder, "*[!d]", rng):
            with may_refuse(str(folder / "index")):
                assert answers(folder, thorough=True) == ([str(folder / "photos/3.png")], 12)


def test_no_number_in_a_file_too_large_to_check_leads_out_of_bounds(folder, rng, monkeypatch):
    monkeypatch.setattr(listing, "ALWAYS_CHECKED", 1000)
    for file in damaged_copies(folder, "*.derived", rng):
        if file.stat().st_size > 1000:
            with may_refuse(str(folder / "index")), np.errstate(all="ignore"):
                assert answers(folder, thorough=True)[1] == 12


def test_a_large_file_is_checked_if_it_was_written_after_the_catalogue(folder, monkeypatch, caplog):
    monkeypatch.setattr(listing, "ALWAYS_CHECKED", 0)
    file = next(damaged_copies(folder, "*.postings.tags.*", np.random.default_rng(1)))
    os.utime(file)
    answers(folder, thorough=False)
    assert f"{file} is damaged" in caplog.text


def test_the_quick_checksum_is_zlibs(tmp_path, rng):
    for size in (0, 1, (1 << 24) + 5):
        (tmp_path / "a").write_bytes(data := rng.bytes(size))
        with (tmp_path / "a").open("rb") as file:
            assert listing.checksum(file) == zlib.crc32(data)
