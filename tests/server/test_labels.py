import shutil

import numpy as np
import pytest

import gpucomp
from gpucomp import similarity
from gpucomp.io.items import Collection
from gpucomp.io.samples import crops
from tests.reports.conftest import awkward, awkward_names  # noqa: F401
from tests.server.conftest import QUICK


def saved(gallery, table=None):
    items = Collection.of(gallery)
    labels = items.labels(table or f"{gallery}.review/labels.csv")
    return {name.rpartition("/")[2]: label for name, label in zip(items.names, labels, strict=True)}


def relabel(visit, item, shown, label, status=200):
    return visit.post("label", status, ids=[item], labels=[label], shown=[shown])


def test_findings_are_the_audits(serve, labelled):
    visit, audit = serve(labelled), list(similarity.audit(labelled, options=QUICK))
    visit.run("labels")
    rows = visit.get("findings")["rows"]
    found = [(row["path"], row["predicted"], row["neighbours"][0]["path"]) for row in rows]
    assert found == [(finding.item, finding.predicted, finding.nearest) for finding in audit]
    outliers = [row["outlierScore"] for row in visit.get("findings", order="outliers")["rows"]]
    assert outliers == sorted((finding.outlier_score for finding in audit), reverse=True)


def test_corrections_outlast_a_restart_and_new_items(serve, labelled, tmp_path):
    index = gpucomp.Index(tmp_path / "index")
    index.add(labelled)
    visit, table = serve(index.path), tmp_path / "index.review/labels.csv"
    ids = visit.ids()
    relabel(visit, ids["7.png"], "coffee", "chelsea")
    relabel(visit, ids["0.png"], "astronaut", " +ve, “new” ")
    assert "“chelsea” in another tab" in relabel(visit, ids["7.png"], "coffee", "ihc", 409)
    assert "one line" in relabel(visit, ids["7.png"], "chelsea", " ", 400)
    visit.stop()
    shutil.copy(labelled / "rocket/3.png", labelled / "rocket/new.png")
    index.add(labelled)

    visit = serve(index.path)
    wanted = {file.name: file.parent.name for file in labelled.rglob("*.png")}
    assert saved(labelled, table) == wanted | {"7.png": "chelsea", "0.png": "+ve, “new”"}
    assert similarity.audit(index, table, QUICK).classes[0] == "+ve, “new”"
    visit.run("labels")
    assert {row["name"] for row in visit.get("findings")["rows"][-2:]} == {"0.png", "7.png"}
    relabel(visit, ids["0.png"], "+ve, “new”", "")
    assert saved(labelled, table) == wanted | {"7.png": "chelsea"}


def test_a_table_that_was_edited_is_left_alone(serve, labelled):
    visit = serve(labelled)
    ids, table = visit.ids(), labelled.parent / "crops.review/labels.csv"
    relabel(visit, ids["7.png"], "coffee", "chelsea")
    table.write_text(edited := table.read_text().replace(",rocket", ",launch"))
    assert "has been edited" in relabel(visit, ids["0.png"], "astronaut", "a", 409)
    visit.run("gallery")
    assert table.read_text() == edited

    visit = serve(labelled, labels=table.rename(table.with_name("mine.csv")))
    relabel(visit, ids["0.png"], "astronaut", "a")
    assert [saved(labelled)[f"{number}.png"] for number in (0, 3, 7)] == ["a", "launch", "chelsea"]


def test_a_later_visit_starts_from_the_same_labels(serve, labelled):
    given = labelled.parent / "given.csv"
    given.write_text("file,label\n" + "".join(f"{n}.png,{'ab'[n % 2]}\n" for n in range(36)))
    visit = serve(labelled, labels=given)
    relabel(visit, visit.ids()["7.png"], "b", "a")
    wanted = saved(labelled)
    assert (wanted["7.png"], wanted["9.png"]) == ("a", "b")

    serve(labelled, labels=f"{labelled}.review/labels.csv")
    assert [row["count"] for row in serve(labelled).get("classes")["rows"]] == [19, 17]
    assert saved(labelled) == wanted
    given.unlink()
    assert "given.csv" in serve(labelled).run("labels")["error"]
    assert saved(labelled) == wanted


def test_the_table_tells_apart_paths_that_end_alike(serve, labelled):
    shutil.copytree(labelled / "rocket", labelled / "old/crops/rocket")
    visit = serve(labelled)
    last = visit.get("items")["rows"][-1]
    relabel(visit, last["id"], "rocket", "launch")
    labels = Collection.of(labelled).labels(f"{labelled}.review/labels.csv")
    assert (labels[-1], labels.count("launch")) == ("launch", 1)


def test_awkward_names_are_saved(serve, awkward):  # noqa: F811
    visit = serve(awkward)
    first, *_, last = visit.get("items")["rows"]
    relabel(visit, first["id"], first["folder"], last["folder"])
    labels = Collection.of(awkward).labels(f"{awkward}.review/labels.csv")
    assert labels[0] == labels[-1] == Collection.of(awkward).labels()[-1]
    assert len(set(labels)) == 6


def test_the_audit_is_of_the_files_as_they_are(serve, labelled):
    visit = serve(labelled)
    (labelled / "coffee/7.png").unlink()
    assert visit.run("labels")["state"] == "done"
    assert (visit.get("findings")["total"], visit.get("labels")["outdated"]) == (35, False)
    shutil.copy(labelled / "rocket/3.png", labelled / "rocket/new.png")
    visit.run("gallery")
    assert visit.get("labels")["outdated"]


def test_a_typed_label_joins_its_class_and_always_reads_back(serve, labelled):
    (labelled / "rocket").rename(labelled / "#REF!")
    (labelled / "ihc").rename(labelled / "skin_cells")
    visit, shown = serve(labelled), "coffee"
    item = visit.ids()["7.png"]
    typed = {" CHELSEA": "chelsea", "Skin cells": "skin_cells", "#ref!": "#REF!"}
    for text, label in (typed | {own: own for own in ("'=x", "-1", "a;b", "label", "7")}).items():
        answer = relabel(visit, item, shown, text)
        assert answer["label"] == saved(labelled)["7.png"] == label
        shown = label
        assert answer["isNewClass"] == (text not in typed)
    assert "spreadsheet" in relabel(visit, item, shown, "#N/A", 400)


def test_many_labels_are_saved_and_undone_together_or_not_at_all(serve, labelled):
    visit = serve(labelled)
    ids = [visit.ids()[name] for name in ("7.png", "0.png")]
    relabel(visit, ids[0], "coffee", "chelsea")
    before = saved(labelled)
    visit.post("label", 409, ids=ids, labels=["a", "a"], shown=["chelsea", "rocket"])
    assert saved(labelled) == before
    answer = visit.post("label", ids=ids, labels=["a", "a"], shown=["chelsea", "astronaut"])
    assert saved(labelled) == before | {"7.png": "a", "0.png": "a"}
    visit.post("label", **answer["undo"])
    assert saved(labelled) == before
    visit.run("labels")
    assert visit.get("labels")["decided"] == 1


def test_the_table_keeps_the_users_columns_rows_and_separator(serve, labelled):
    given, table = labelled.parent / "mine.csv", labelled.parent / "crops.review/labels.csv"
    lines = ["Crops of May", "n;Class;File;note", "1;thé;9.png;-3,5", "2;b;elsewhere.png;"]
    lines += ['3;b;../x/../NAME/crops/coffee/7.png;"a; b"'.replace("NAME", given.parent.name)]
    given.write_text("\n".join([*lines, "4;;0", "Total;4"]), "cp1252")
    visit = serve(labelled, labels=given)
    relabel(visit, visit.ids()["7.png"], "b", "=chat")
    relabel(visit, visit.ids()["0.png"], "", "Thé")
    written = table.read_text("utf-8").splitlines()
    assert written[:4] == ["\ufeff" + lines[0], *lines[1:4]]
    assert written[4:6] == ['3;\'=chat;crops/coffee/7.png;"a; b"', "4;thé;0"]
    assert (written[6], written[-1], len(written)) == (";;crops/astronaut/6.png", "Total;4", 40)
    wanted = {"9.png": "thé", "7.png": "=chat", "0.png": "thé"}
    assert {name: label for name, label in saved(labelled).items() if label} == wanted


@pytest.mark.parametrize("has_table", [False, True])
def test_the_table_and_the_decisions_follow_files_that_move(serve, labelled, has_table):
    given, table = labelled.parent / "mine.csv", labelled.parent / "crops.review/labels.csv"
    given.write_text("".join(f"{file},{file.parent.name}\n" for file in labelled.rglob("*.png")))
    visit = serve(labelled, labels=given if has_table else None)
    relabel(visit, visit.ids()["7.png"], "coffee", "chelsea")
    (labelled / "coffee/7.png").rename(labelled / "coffee/cat.png")
    visit.run("gallery")
    assert saved(labelled)["cat.png"] == "chelsea"
    assert "/7.png" not in table.read_text()
    relabel(visit, visit.ids()["cat.png"], "chelsea", "kitten")
    if not has_table:
        (labelled / "coffee").rename(labelled / "cups")
        visit.run("gallery")
        assert saved(labelled)["cat.png"] == "kitten"
        (labelled / "coffee").mkdir()
        (labelled / "cups/cat.png").rename(labelled / "rocket/cat.png")
        visit.run("gallery")
        assert saved(labelled)["cat.png"] == "rocket"


def test_suggestions_are_those_of_classify_and_a_tab_keeps_its_round(serve, unsorted):
    visit = serve(unsorted, unlabelled=["new"])
    visit.run("suggestions")
    first = visit.get("unlabelled")

    def suggested(**values):
        groups = {
            row["name"]: visit.get("suggested", label=row["id"], **values)["rows"]
            for row in first["rows"]
        }
        for rows in groups.values():
            shares = [row["probability"] for row in rows]
            assert shares == sorted(shares, reverse=True)
        return {row["path"]: label for label, rows in groups.items() for row in rows}

    found = similarity.classify(unsorted, unsorted / "new", None, QUICK, unlabelled="new")
    wanted = dict(zip(found.names, found.labels, strict=True))
    assert (suggested(), first["total"], first["hasLearnt"]) == (wanted, 24, True)

    relabel(visit, visit.ids()["15.png"], "", "rocket")
    del wanted[str(unsorted / "new/15.png")]
    assert not visit.get("unlabelled")["hasLearnt"]
    visit.run("suggestions")
    assert suggested(round=first["round"]) == wanted != suggested()
    assert visit.run("labels")["state"] == "done"
    assert (visit.get("findings")["total"], visit.get("labels")["unlabelled"]) == (13, 23)

    later = serve(unsorted).get("classes")["rows"]
    assert (later[0]["name"], later[0]["count"]) == ("No label", 23)


@pytest.mark.parametrize("is_stack", [False, True])
def test_a_gallery_with_no_labels_can_be_labelled_from_nothing(serve, unsorted, is_stack):
    gallery = unsorted / "new"
    if is_stack:
        np.save(gallery := unsorted / "crops.npy", crops(24, 32)[0])
    visit = serve(gallery)
    assert visit.run("labels")["state"] == "done"
    assert visit.get("findings", order="outliers")["total"] == 24
    for item, label, unsuggested in zip(visit.ids().values(), "aab", (24, 23, 22), strict=False):
        assert visit.run("suggestions")["state"] == "done"
        assert visit.get("unlabelled")["rows"][-1]["count"] == unsuggested
        relabel(visit, item, "", label)
    visit.run("suggestions")
    assert (visit.get("unlabelled")["total"], visit.get("unlabelled")["rows"][-1]["count"]) == (
        21,
        0,
    )
    assert list(saved(gallery).values()) == [*"aab", *[""] * 21]
