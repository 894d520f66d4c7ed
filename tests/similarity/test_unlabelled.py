"""Items with no label are left out of what learns from labels, and are counted."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from gpucomp import Index, pca, similarity
from gpucomp.errors import InputError
from gpucomp.io.labels import labels_for

PLAIN = similarity.Options(augment="none")
PETS = ["pets/cats/1.png", "pets/cats/young/2.png", "pets/dogs/3.png", "pets/new/may/4.png"]


def test_a_blank_label_and_an_item_that_a_table_does_not_name(tmp_path):
    (tmp_path / "table.csv").write_text("file,label\n1.png,cat\n2.png, \n3.png,dog\n")
    assert labels_for(PETS, tmp_path / "table.csv") == ["cat", "", "dog", ""]
    assert labels_for("abcde", [0, None, np.nan, " ", "nan"]) == ["0", "", "", "", "nan"]


def test_only_the_folder_that_holds_all_the_others_is_no_class():
    assert labels_for([*PETS, "pets/5.png"]) == ["cats", "young", "dogs", "may", ""]
    assert labels_for(["ann/1.png", "ann/2.png"]) == ["ann", "ann"]


@pytest.mark.parametrize("folder", ["pets/new", "new", "./pets/new/", Path("pets/new").absolute()])
def test_an_unlabelled_folder_by_any_of_its_names(folder):
    assert labels_for(PETS, None, folder) == ["cats", "young", "dogs", ""]


def test_an_unlabelled_folder_keeps_the_labels_that_its_items_were_given():
    assert labels_for(PETS, ["a", "b", "c", "d"], "new") == ["a", "b", "c", "d"]
    with pytest.raises(InputError, match="nwe: `unlabelled` takes a folder"):
        labels_for(PETS, None, "nwe")


@pytest.fixture
def mixed(folders):
    """The gallery again, with a loose file and two in `unsorted`."""
    shutil.copytree("gallery", "mixed")
    Path("mixed/unsorted").mkdir()
    spare = sorted(Path("queries").glob("*/*"))
    for source, folder in zip(spare, ["mixed", "mixed/unsorted", "mixed/unsorted"], strict=False):
        shutil.copy(source, folder)
    return "mixed"


@pytest.mark.parametrize("indexed", [False, True])
def test_they_change_no_answer_and_are_counted(mixed, indexed, caplog):
    if indexed:
        Index("index").add(mixed)
    source = "index" if indexed else mixed
    found = similarity.classify(source, "queries", None, PLAIN, unlabelled="unsorted")
    expected = similarity.classify("gallery", "queries", None, PLAIN)
    assert found.labels == expected.labels
    assert np.allclose(found.scores, expected.scores, atol=1e-5)
    assert "left out 3 of 27 items that have no label, such as mixed/" in caplog.text
    scored = similarity.evaluate(source, options=PLAIN, unlabelled="unsorted")
    assert scored.to_json() == similarity.evaluate("gallery", options=PLAIN).to_json()
    asked = similarity.evaluate("gallery", source, options=PLAIN, unlabelled="unsorted")
    assert len(asked.truth) == 24


def test_an_open_index_answers_from_the_items_that_are_labelled_each_time(mixed):
    index = Index("index")
    index.add(mixed)
    for folder in ("unsorted", "coffee"):
        found = similarity.classify(index, "queries", None, PLAIN, unlabelled=folder)
        assert not any(f"/{folder}/" in name for name in found.gallery.names)
    assert len(index.search("queries", 1).gallery) == 27


def test_an_index_remembers_its_unlabelled_folder(mixed):
    index = Index("index")
    index.add(mixed, unlabelled="unsorted")
    next(Path("mixed/coffee").iterdir()).rename("mixed/unsorted/back.png")
    shutil.copy(max(Path("queries").glob("*/*")), "mixed/unsorted/later.png")
    index.add(mixed)
    assert similarity.find(index).labels().count("") == 5
    assert index.info().labels == 6


def test_a_table_of_new_items_keeps_an_index_s_other_labels(folders):
    index = Index("index")
    index.add("gallery")
    Path("one.csv").write_text(f"{next(Path('gallery/coffee').iterdir())},tea\n")
    index.add("gallery", "one.csv")
    labels = similarity.find(index).labels()
    assert (labels.count("tea"), labels.count("coffee"), labels.count("")) == (1, 3, 0)


def test_a_gallery_with_no_label_at_all_is_refused(labelled):
    with pytest.raises(InputError, match=r"neither \[0\] nor any item beside it has a label"):
        similarity.classify(labelled[0], labelled[0], [None] * 36)


def test_eigenfaces_leave_them_out_too(labelled):
    images, labels = labelled
    partly = [*labels[:30], *[None] * 6]
    found = pca.classify(images, images[30:], partly, components=5)
    assert found.labels == pca.classify(images[:30], images[30:], labels[:30], components=5).labels
    assert found.accuracy([found.labels[0], *[""] * 5]) == 1
    assert len(pca.enroll(pca.Model.fit(images, 5), images, partly).labels) == 30
