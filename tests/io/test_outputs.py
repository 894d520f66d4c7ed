import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpucomp import InputError
from gpucomp.io import container
from gpucomp.io.files import replacing
from gpucomp.io.outputs import Guard


def test_a_failed_write_leaves_the_earlier_file_and_names_it(tmp_path):
    (path := tmp_path / "out.txt").write_text("earlier")

    def fill_the_disk():
        with replacing(path) as partial:
            partial.write_text("half")
            raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match=r"No space.*out\.txt"):
        fill_the_disk()
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "earlier")]


def test_an_input_is_protected_under_any_of_its_names(tmp_path):
    (source := tmp_path / "a.png").touch()
    (tmp_path / "link.png").symlink_to(source)
    with pytest.raises(InputError, match="one of the inputs"):
        Guard([source], overwrite=True).claim(tmp_path / "link.png", "tree", [".png"])


@pytest.fixture
def model(tmp_path):
    pytest.importorskip("zstandard")
    arrays = {"a": np.arange(12, dtype=">f4").reshape(3, 4).T, "none": np.zeros((0, 2), bool)}
    container.save(tmp_path / "m", "model", 2, {"name": "é"}, arrays)
    return tmp_path / "m"


def contents(path, kind="model", newest=2):
    with container.opened(path, kind, newest) as found:
        return found


def test_a_container_keeps_its_contents_kind_and_version(model):
    version, meta, arrays = contents(model)
    assert (version, meta, arrays["none"].shape) == (2, {"name": "é"}, (0, 2))
    np.testing.assert_array_equal(arrays["a"], np.arange(12).reshape(3, 4).T)
    with pytest.raises(InputError, match="is a model, not a gallery"):
        contents(model, "gallery")
    with pytest.raises(InputError, match="upgrade gpucomp"):
        contents(model, newest=1)


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_any_damage_to_a_container_is_noticed(model, where, flip):
    whole = model.read_bytes()
    at = int(where * len(whole))
    changed = whole[:at] + bytes([whole[at] ^ flip]) + whole[at + 1 :] if flip else whole[:at]
    (damaged := model.with_name("damaged")).write_bytes(changed)
    with pytest.raises(InputError, match="damaged"):
        contents(damaged)
