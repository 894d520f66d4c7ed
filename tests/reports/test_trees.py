import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

from gpucomp import similarity
from gpucomp.io.items import Collection
from gpucomp.reports import trees
from gpucomp.similarity.tree import Family, family, join_neighbours

_SVG = "{http://www.w3.org/2000/svg}"


def read_newick(text):
    """Each leaf's distance from the root, in the order that they are written."""
    tokens = re.findall(r"'(?:[^']|'')*'|:[\d.e+-]+|[(),;]", text)
    assert "".join(tokens) == text.rstrip("\n")
    depths, opened, last = {}, [[]], []
    for token in tokens:
        if token == "(":
            opened.append([])
        elif token == ")":
            last = opened.pop()
            opened[-1] += last
        elif token[0] == "'":
            last = [token[1:-1].replace("''", "'")]
            depths[last[0]] = 0
            opened[-1] += last
        elif token[0] == ":":
            for name in last:
                depths[name] += float(token[1:])
    assert len(opened) == 1
    return depths


def test_newick_holds_the_names_and_the_lengths(cli, awkward, tmp_path):
    found = family(awkward)
    cli("tree", awkward, "-o", file := tmp_path / "tree.nwk")
    cli("tree", awkward, "-o", file)  # It knows its own earlier result.
    text = file.read_text("utf-8")
    assert text == cli("tree", awkward).out
    assert json.loads(cli("tree", awkward, "--json").out)["newick"] == text.rstrip()
    depths, order = read_newick(text), found.tree.order()
    names = [found.items.names[item] for item in order]
    assert list(depths) == [n.replace("\nlines\x1b\udcff", r"\nlines\x1b\udcff") for n in names]
    assert list(depths.values()) == pytest.approx(found.tree.depths()[order], rel=1e-4)


def test_an_svg_has_each_name_as_text_in_tree_order(cli, awkward, awkward_names, tmp_path):
    cli("tree", awkward, "-o", file := tmp_path / "tree.svg")
    root = ElementTree.parse(file).getroot()
    assert {node.tag.removeprefix(_SVG) for node in root} == {"rect", "path", "image", "text"}
    assert len(root.findall(f"{_SVG}image")) == 18
    *labels, _scale = sorted(root.findall(f"{_SVG}text"), key=lambda node: -int(node.get("y")))
    found = family(awkward)
    for label, item in zip(labels[::-1], found.tree.order(), strict=True):
        name = found.items.names[item]
        assert name.endswith(label.text.lstrip("…")) or awkward_names[-1] in name


@pytest.mark.filterwarnings("error", "ignore:Glyph")
@pytest.mark.parametrize("command", ["tree", "matrix"])
@pytest.mark.parametrize("suffix", [".png", ".svg"])
@pytest.mark.parametrize("count", [1, 18])
def test_pictures_are_drawn_whatever_the_names(cli, awkward, tmp_path, command, suffix, count):
    items = sorted(awkward.rglob("*.png"))[:count]
    cli(command, *items, "-o", file := tmp_path / f"picture{suffix}")
    if suffix == ".svg":
        assert ElementTree.parse(file).getroot().tag == f"{_SVG}svg"
    else:
        assert np.asarray(Image.open(file)).std() > 5


def test_a_matrix_is_drawn_in_tree_order(tmp_path):
    texts = [b"the cat sat", b"0123456", b"the cat sits", b"01234567"]
    names = trees.draw_matrix(texts, tmp_path / "matrix.png", similarity.Options())
    assert names == ["[0]", "[2]", "[1]", "[3]"]


def test_a_large_matrix_is_shrunk_to_the_means_of_blocks(rng):
    scores, order = rng.random((12, 12)), rng.permutation(12)
    expected = scores[np.ix_(order, order)].reshape(4, 3, 4, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(trees.block_means(scores, order, 4), expected)


def test_a_tree_thousands_deep_is_written_in_each_format(tmp_path):
    places = np.arange(2500)[:, None]
    distances = cdist(places, places)
    items = Collection.of(np.zeros((2500, 8, 8), np.uint8))
    found = Family(items, distances, join_neighbours(distances))
    for suffix in ("nwk", "svg", "png"):
        trees.write_tree(found, tmp_path / f"tree.{suffix}")
    assert read_newick((tmp_path / "tree.nwk").read_text())["[0]"] == pytest.approx(1249.5)
    assert len(ElementTree.parse(tmp_path / "tree.svg").findall(f"{_SVG}text")) == 2501
    assert Image.open(tmp_path / "tree.png").height < 6000


def test_a_damaged_file_is_left_out_of_the_tree(cli, awkward):
    damaged = next(awkward.rglob("0 *.png"))
    damaged.write_bytes(b"\x89PNG")
    names = json.loads(cli("tree", awkward, "--json").out)["items"]
    assert len(names) == 17
    assert str(damaged) not in names


@pytest.mark.parametrize("command", ["tree", "matrix"])
def test_an_item_is_never_replaced(cli, awkward, command):
    item = next(awkward.rglob("0 *.png"))
    before = item.read_bytes()
    assert "one of the inputs" in cli(command, awkward, "-o", item, ok=False).err
    assert item.read_bytes() == before
