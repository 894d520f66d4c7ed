import numpy as np
from bs4 import BeautifulSoup

from gpucomp import similarity
from gpucomp.io.images import write_image
from gpucomp.io.samples import crops
from gpucomp.reports.classification import write_classification
from gpucomp.similarity import Options


def test_the_report_shows_each_labels_least_sure_queries_first(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    for number, (pixels, label) in enumerate(zip(*crops(90, 48), strict=True)):
        side = "gallery" if number < 60 else "queries"
        write_image(tmp_path / side / f"<i>{label}" / f"{number}.png", pixels)
    write_image(tmp_path / "queries/odd.png", np.uint8(np.indices((48, 48)).sum(axis=0) % 2 * 255))
    words = "classify", "gallery", "queries", "--augment", "none", "--unknown"
    rows = [line.split(",") for line in cli(*words, "--report", "page.html").out.splitlines()[1:]]
    page = BeautifulSoup((tmp_path / "page.html").read_text("utf-8"), "html.parser")
    assert not page.select("i")
    assert "none of the classes" in page.h2.text
    assert ["queries/odd.png", "unknown"] in [row[:2] for row in rows]
    by_label = sorted(rows, key=lambda row: (row[1] != "unknown", row[1], float(row[2])))
    shown = [card["title"] for card in page.select("figure:not(.query)")]
    assert shown == [row[0] for row in by_label]
    assert len(page.select("figure.query")) == len({row[1] for row in rows}) - 1


def test_the_report_stays_small_for_many_labels(tmp_path):
    images, _ = crops(700, 8)
    options = Options("correlation")
    found = similarity.classify(images[:200], images, [str(n) for n in range(200)], options)
    write_classification(found, tmp_path / "page.html")
    page = BeautifulSoup((tmp_path / "page.html").read_text("utf-8"), "html.parser")
    assert len(page.select("h2")) == 75
    assert len(page.select("figure")) <= 600


def test_a_notebook_shows_thumbnails_and_a_frame_has_every_row(tmp_path):
    images, labels = crops(12, 24)
    write_image(tmp_path / "<b>.png", images[3])
    matches = similarity.search(images, [tmp_path / "<b>.png", *images[:2]], 8)
    page = BeautifulSoup(matches._repr_html_(), "html.parser")
    first = page.select("tr")[1].select("td")
    assert first[0].img["src"] == first[2].img["src"]
    assert (len(page.select("img")), page.select("b")) == (40, [])
    assert "first 20 rows" in page.text
    assert list(matches.to_frame().itertuples(index=False)) == list(matches)

    audit = similarity.audit(images, labels, Options(augment="none"))
    assert audit._repr_html_().count("<img") == 24
    assert audit.to_frame()["probability"].dtype == float
    texts = similarity.classify([b"le chat", b"the cat"], [b"<the dog>"], ["fr", "en"])
    assert "&lt;the dog&gt;" in texts._repr_html_()
