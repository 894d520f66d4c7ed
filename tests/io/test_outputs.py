from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpucomp import InputError
from gpucomp.io import container
from gpucomp.io.files import replacing
from gpucomp.io.outputs import NEWICK, PAGES, TABLES, Guard
from gpucomp.io.tables import Table
from gpucomp.io.tables.results import Prediction
from gpucomp.similarity.classification.label_audit import Finding
from gpucomp.similarity.copies.results import Member
from gpucomp.similarity.retrieval.matrices import matrix_table
from gpucomp.similarity.retrieval.searching import Match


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


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("keep.csv", "a.png\nb.png\n"),
        ("budget.csv", "group,cost\nA,3\n"),
        ("checked.csv", "query,rank,match,score,verdict\na,1,b,0.5,wrong\n"),
        ("stock.csv", "item,n\nnails,3\n"),
        ("truth.json", '[\n  {"query": "a", "relevant": ["b"]}\n]\n'),
        ("numbers.json", "[1, 2, 3]"),
        ("index.html", "<!doctype html><title>Mine</title>"),
        ("species.nwk", "((ape:1,man:1):2,rat:3);\n"),
        ("supported.nwk", "(('a':1,'b':1)95:2,'c':3);\n"),
        ("two.nwk", "('a':1,'b':1);\n('a':2,'b':1);\n"),
    ],
)
def test_a_table_a_tree_or_a_page_of_ones_own_is_kept(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="no earlier result"):
        Guard().claim(tmp_path / name, "table", [*TABLES, *PAGES, *NEWICK])


@pytest.mark.parametrize("suffix", [".csv", ".json"])
@pytest.mark.parametrize(
    "header",
    [
        Match._fields,
        (*Match._fields, "verified", "in_query", "in_match"),
        Prediction._fields,
        Member._fields,
        Finding._fields,
    ],
)
@pytest.mark.parametrize("rows", [1, 2])
def test_an_earlier_table_is_replaced(tmp_path, header, suffix, rows):
    path, row = tmp_path / f"table{suffix}", [header[1], *range(len(header) - 1)]
    Table(header, [row] * rows).save(path)
    Table(header, []).save(path)
    assert path.read_text().count("\n") == (1 if suffix == ".csv" else 2)


def test_an_earlier_matrix_is_replaced(tmp_path):
    matrix_table(['a, "b".png', "c.png"], np.eye(2)).save(path := tmp_path / "matrix.csv")
    assert Guard().table(path).path == path


def test_an_earlier_report_is_replaced(tmp_path):
    page = files("gpucomp.reports") / "templates" / "page.html"
    (path := tmp_path / "report.html").write_bytes(page.read_bytes())
    assert Guard().report(path).path == path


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
