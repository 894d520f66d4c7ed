import html
import re
import shutil

import numpy as np
import pytest

from gpucomp import similarity
from gpucomp.errors import InputError
from gpucomp.io.samples import crops
from gpucomp.reports import retrieval
from tests.reports.browser import ask

_FACTS = """{
  title: document.title,
  text: document.body.innerText,
  images: [...document.images].map(image => image.naturalWidth),
  scripts: document.scripts.length,
  fetched: performance.getEntriesByType("resource").length,
  overflows: document.documentElement.scrollWidth > innerWidth,
  rows: [...document.querySelectorAll(".strip")].map(row => [...row.children].map(
    card => [card.title, card.querySelector("img").src, card.className])),
  counts: [...document.querySelectorAll(".confusion tr + tr")].map(
    row => [...row.querySelectorAll("td")].map(cell => +cell.innerText)),
}"""


def _opened(page, title):
    facts = ask(page, _FACTS, page.parent / "browser")
    assert facts["title"] == title
    assert facts["scripts"] == 2  # The page's own, and the question.
    assert set(facts["images"]) == {64}
    assert not facts["fetched"]
    assert not facts["overflows"]
    return facts


def test_a_browser_shows_each_query_beside_its_matches(awkward, awkward_names, tmp_path):
    found = similarity.neighbors(awkward, 4)
    retrieval.write_matches(found, page := tmp_path / "page.html")
    rows = _opened(page, "Neighbours")["rows"]

    def number(name):
        return int(name.rpartition("/")[2].split()[0])

    numbers = np.array([number(name) for name in found.gallery.names])
    shown = [[number(name) for name, _, _ in row] for row in rows]
    assert shown == np.c_[numbers, numbers[found.indices]].tolist()
    pictures = {(name, picture) for row in rows for name, picture, _ in row}
    assert len(pictures) == len({picture for _, picture in pictures}) == 18
    assert page.read_text("utf-8").count("data:image") == 18
    assert all(any(name in title for title, _ in pictures) for name in awkward_names[:5])


def test_a_browser_shows_the_confusion_matrix_and_the_mistakes(awkward, awkward_names, tmp_path):
    result = similarity.evaluate(awkward)
    retrieval.write_evaluation(result, page := tmp_path / "page.html")
    facts = _opened(page, "Evaluation")
    assert facts["counts"] == result.confusion.tolist()
    assert len(facts["rows"]) == (result.truth != result.predicted).sum() > 0
    assert f"{result.accuracy:.1%}" in facts["text"]
    assert all(name in facts["text"] for name in [*awkward_names[:5], r"two\nlines\x1b\udcff"])
    for (query, _, _), *matches in facts["rows"]:
        folder = query.rpartition("/")[0]
        for name, _, verdict in matches:
            assert verdict == ("right" if name.rpartition("/")[0] == folder else "wrong")


def test_pages_stay_small_for_many_items_and_classes(tmp_path, rng):
    stack = np.repeat(rng.integers(0, 256, (1000, 12, 12), np.uint8), 2, axis=0)
    options = similarity.Options("histogram")
    retrieval.write_matches(similarity.neighbors(stack, 50, options), tmp_path / "matches.html")
    groups = similarity.groups_within(stack, 0, similarity.Options("correlation"))
    retrieval.write_groups(groups, tmp_path / "groups.html")
    result = similarity.evaluate(stack, None, np.arange(2000) % 1000, options=options)
    retrieval.write_evaluation(result, tmp_path / "evaluation.html")
    said = {
        "matches": "28 queries are shown",
        "groups": "The 300 largest groups",
        "evaluation": "The 25 classes",
    }
    for name, words in said.items():
        text = (tmp_path / f"{name}.html").read_text("utf-8")
        assert words in text
        assert text.count("<figure") <= 600
        assert len(text) < 500_000


def test_classes_left_out_of_the_matrix_share_its_last_column(tmp_path):
    texts = [bytes([number]) * 50 for number in range(40)]
    labels = [f"c{number}" for number in range(40)]
    result = similarity.evaluate(texts, [*texts, *texts[10:]], labels, labels + ["c39"] * 30)
    retrieval.write_evaluation(result, page := tmp_path / "page.html")
    *_, last = re.findall(r"<tr><th>c39</th>(.*?)</tr>", page.read_text("utf-8"), re.DOTALL)
    assert re.findall(r">(\d+)</td>", last) == ["1"] * 24 + ["2", "5"]


def test_texts_are_shown_by_their_first_words(tmp_path):
    texts = ["<b>déjà vu</b> and\nso on".encode() * 99, b"\0\1\2" * 1000, b""]
    retrieval.write_matches(similarity.search(texts, texts[:1]), page := tmp_path / "page.html")
    shown = re.findall('<p dir="auto">([^<]*)</p>', page.read_text("utf-8"))
    assert html.unescape(shown[0]).startswith("<b>déjà vu</b> and so on")
    assert sorted(shown[2:]) == ["(0 bytes)", "(3,000 bytes)"]


@pytest.mark.parametrize("fate", ["removed", "cut"])
def test_an_index_whose_stack_has_changed_still_gets_its_report(cli, tmp_path, fate):
    stack, _ = crops(6, 32)
    np.save(file := tmp_path / "stack.npy", stack)
    cli("index", "add", tmp_path / "index", file)
    file.unlink()
    if fate == "cut":
        np.save(file, stack[:2])
    cli("neighbors", tmp_path / "index", "-k", 5, "--report", page := tmp_path / "page.html")
    text = page.read_text("utf-8")
    assert text.count("cannot be read now") == (0 if fate == "cut" else 36)
    assert ("stack.npy[5]" in text) == (fate == "removed")


def test_an_index_whose_files_are_gone_still_gets_its_report(cli, awkward, tmp_path):
    query = shutil.copy(next(awkward.rglob("0 *")), tmp_path / "query.png")
    shutil.rmtree(next(awkward.glob("two*")))
    cli("index", "add", tmp_path / "index", awkward)
    shutil.rmtree(awkward)
    cli("search", tmp_path / "index", query, "-k", 3, "--report", page := tmp_path / "page.html")
    text = page.read_text("utf-8")
    assert (text.count("data:image"), text.count("cannot be read now")) == (1, 3)


def test_no_groups_and_no_mistakes_are_said_in_words(tmp_path):
    texts, page = [b"a" * 50, b"z" * 50], tmp_path / "page.html"
    retrieval.write_groups(similarity.groups_within(texts, 0), page)
    assert "No two of them" in page.read_text("utf-8")
    retrieval.write_evaluation(similarity.evaluate(texts, texts, ["a", "z"], ["a", "z"]), page)
    assert "There are none" in page.read_text("utf-8")


def test_a_report_never_replaces_an_item(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.html").write_text(name * 9)
    with pytest.raises(InputError, match="one of the inputs"):
        retrieval.write_matches(similarity.neighbors(tmp_path), tmp_path / "a.html")
    assert (tmp_path / "a.html").read_text() == "a" * 9
