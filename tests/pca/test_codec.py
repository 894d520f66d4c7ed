import json
import math
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from gpucomp import PCA, InputError, Resources, pca
from gpucomp.io import container, samples
from gpucomp.io.images.decoding import read_image
from gpucomp.pca import codec
from tests.pca.data import people, plaids, write_folders

pytest.importorskip("zstandard")

STORED = Path(__file__).parent / "stored"


def psnr(a, b):
    error = np.mean((a.astype(float) - b) ** 2)
    return 10 * math.log10(255**2 / error) if error else math.inf


def round_trip(folder, stack, *size, device="cpu", **options):
    resources = Resources(device, memory="4MB")
    done = pca.compress(stack, folder / "a.pcz", *size, resources=resources, **options)
    (written,) = pca.reconstruct(folder / "a.pcz", folder, overwrite=True, resources=resources)
    return done, np.load(written)


@pytest.mark.parametrize("grey", [True, False])
@pytest.mark.parametrize("target", [5, 25, 40, 56, 100])
def test_a_psnr_is_reached_and_truly_reported(tmp_path, device, grey, target):
    stack = samples.crops(150, 10, grey)[0]
    done, restored = round_trip(tmp_path, stack, psnr=target, device=device)
    assert done.psnr == pytest.approx(psnr(stack, restored), abs=0.01)
    assert target <= done.psnr
    assert done.psnr < target + 0.3 or target not in (25, 40)
    assert done.ratio == stack.size / (tmp_path / "a.pcz").stat().st_size


@pytest.mark.parametrize("size", [1, 12, 0.9])
def test_rounding_costs_under_a_tenth_of_a_decibel(tmp_path, size):
    faces = samples.faces()
    done, restored = round_trip(tmp_path, faces, size)
    exact = PCA(size).fit(faces)
    unrounded = exact.inverse_transform(exact.transform(faces)).round().clip(0, 255)
    assert done.components == exact.n_components_
    assert psnr(faces, restored) > psnr(faces, unrounded) - 0.1


@pytest.mark.parametrize("grey_level", [1, 127])
def test_plaids_are_stored_exactly(tmp_path, device, rng, grey_level):
    stack = plaids(rng, 500) * np.uint8(grey_level)
    done, restored = round_trip(tmp_path, stack, 16, device=device)
    np.testing.assert_array_equal(restored, stack)
    assert (done.components, done.psnr) == (15, math.inf)


@pytest.mark.parametrize("options", [{}, {"psnr": 30}])
@pytest.mark.parametrize("shape", [(2, 1, 1), (5, 6, 7)])
def test_constant_images(tmp_path, shape, options):
    stack = np.full(shape, 77, np.uint8)
    np.testing.assert_array_equal(round_trip(tmp_path, stack, **options)[1], stack)


@given(arrays(np.int32, (3, 5)))
def test_byte_planes_hold_any_integers(values):
    np.testing.assert_array_equal(codec._integers(codec._planes(values)), values)


def test_files_come_back_under_their_names(tmp_path, rng, cli):
    stack, _ = people(rng, 3, 1)
    names = ["a/é, 1.PNG", "b/deep/x.bmp", "b/scan"]
    for name, pixels in zip(names, stack, strict=True):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "in" / name, "png")
    done = cli("pca", "compress", tmp_path / "in", "-o", tmp_path / "a.pcz", "--json")
    assert json.loads(done.out)["psnr"] is None
    cli("pca", "reconstruct", tmp_path / "a.pcz", "-o", tmp_path / "out")
    for name, pixels in zip([*names[:2], "b/scan.png"], stack, strict=True):
        np.testing.assert_array_equal(read_image(tmp_path / "out" / name), pixels)


def test_the_originals_are_not_replaced_by_their_lossy_copies(tmp_path, rng, cli):
    stack, labels = people(rng)
    folder = write_folders(tmp_path / "in", stack, labels)
    cli("pca", "compress", folder, "-n", 2, "-o", tmp_path / "a.pcz")
    assert (
        "--overwrite" in cli("pca", "reconstruct", tmp_path / "a.pcz", "-o", folder, ok=False).err
    )
    assert "inputs" in cli("pca", "compress", folder, "-o", folder / "p0/0.png", ok=False).err
    np.testing.assert_array_equal(read_image(folder / "p0/0.png"), stack[0])


@pytest.mark.parametrize("name", ["../x.png", "a/../../x.png", "{root}/x.png", "link/x.png"])
def test_nothing_is_written_outside_the_folder(tmp_path, rng, name):
    pca.compress(list(people(rng, 2, 1)[0]), tmp_path / "a.pcz")
    names = ["fine.png", name.format(root=tmp_path)]
    codec._save(tmp_path / "a.pcz", codec._load(tmp_path / "a.pcz")._replace(names=names))
    (tmp_path / "out").mkdir()
    (tmp_path / "out/link").symlink_to(tmp_path)
    with pytest.raises(InputError, match="outside"):
        pca.reconstruct(tmp_path / "a.pcz", tmp_path / "out")
    assert not (tmp_path / "x.png").exists()
    assert not (tmp_path / "out/fine.png").exists()


def test_files_of_version_1_open(tmp_path):
    """They were made from these plaids, with the first four enrolled."""
    stack = np.load(STORED / "plaids.npy")
    (written,) = pca.reconstruct(STORED / "plaids-v1.pcz", tmp_path)
    np.testing.assert_array_equal(np.load(written), stack)
    model = pca.Model.load(STORED / "plaids-v1.pca")
    np.testing.assert_allclose(model.basis.components, PCA(5).fit(stack).components_, atol=1e-6)
    assert pca.identify(model, stack[2:5], threshold=1).labels == ["c", "d", None]


READERS = {
    "plaids-v1.pcz": lambda path: pca.reconstruct(path, path.parent / "out", overwrite=True),
    "plaids-v1.pca": pca.Model.load,
}


@pytest.mark.parametrize("name", READERS)
@given(place=st.floats(0, 1, exclude_max=True), change=st.integers(0, 255))
def test_damage_is_reported(tmp_path, name, place, change):
    data = bytearray((STORED / name).read_bytes())
    at = int(place * len(data))
    data[at] ^= change
    (tmp_path / name).write_bytes(data if change % 2 else data[:at])
    with pytest.raises(InputError, match=f"{name}.*damaged"):
        READERS[name](tmp_path / name)


@pytest.mark.parametrize("name", READERS)
def test_a_wrong_header_with_a_right_checksum_raises_nothing_else(tmp_path, rng, name):
    whole, refused = (STORED / name).read_bytes(), 0
    digits = [
        at for at in range(len(container.MAGIC), whole.index(b"]}}")) if whole[at] in b"0123456789"
    ]
    for at in digits:
        body = whole[:at] + bytes([rng.choice(list(b"019-"))]) + whole[at + 1 : -4]
        (tmp_path / name).write_bytes(body + zlib.crc32(body).to_bytes(4, "little"))
        try:
            READERS[name](tmp_path / name)
        except InputError:
            refused += 1
    assert refused > len(digits) / 4


@pytest.mark.parametrize(("dtype", "unit"), [("f4", 1 / 255), ("u2", 16), ("i8", 1), ("f8", -0.3)])
def test_a_deep_stack_comes_back_in_its_own_units(tmp_path, rng, dtype, unit):
    stack = (people(rng, 3, 2)[0].astype(dtype) * unit).astype(dtype)
    restored = round_trip(tmp_path, stack)[1]
    assert restored.dtype == stack.dtype
    np.testing.assert_allclose(restored, stack, atol=0.51 * abs(unit))


def test_deep_files_are_said_to_lose_their_depth(tmp_path, rng, cli):
    stack, labels = people(rng, 3, 1)
    folder = write_folders(tmp_path / "in", stack.astype(np.uint16) * 257, labels)
    assert "come back with 8" in cli("pca", "compress", folder, "-o", tmp_path / "a.pcz").err
