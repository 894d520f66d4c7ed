import shutil

import gpucomp
from gpucomp import similarity
from gpucomp.io.items import Collection
from tests.reports.conftest import awkward, awkward_names  # noqa: F401
from tests.server.conftest import QUICK


def saved(gallery, table=None):
    items = Collection.of(gallery)
    labels = items.labels(table or f"{gallery}.review/labels.csv")
    return {name.rpartition("/")[2]: label for name, label in zip(items.names, labels, strict=True)}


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
    visit.post("label", id=ids["7.png"], label="chelsea", shown="coffee")
    visit.post("label", id=ids["0.png"], label=" +ve, “new” ", shown="astronaut")
    assert "“chelsea” in another tab" in visit.post(
        "label", 409, id=ids["7.png"], label="ihc", shown="coffee"
    )
    assert "one line" in visit.post("label", 400, id=ids["7.png"], label=" ", shown="chelsea")
    visit.stop()
    shutil.copy(labelled / "rocket/3.png", labelled / "rocket/new.png")
    index.add(labelled)

    visit = serve(index.path)
    wanted = {file.name: file.parent.name for file in labelled.rglob("*.png")}
    assert saved(labelled, table) == wanted | {"7.png": "chelsea", "0.png": "+ve, “new”"}
    assert similarity.audit(index, table, QUICK).classes[0] == "+ve, “new”"
    visit.run("labels")
    assert {row["name"] for row in visit.get("findings")["rows"][-2:]} == {"0.png", "7.png"}
    visit.post("label", id=ids["0.png"], shown="+ve, “new”")
    assert saved(labelled, table) == wanted | {"7.png": "chelsea"}


def test_a_table_that_was_edited_is_left_alone(serve, labelled):
    visit = serve(labelled)
    ids, table = visit.ids(), labelled.parent / "crops.review/labels.csv"
    visit.post("label", id=ids["7.png"], label="chelsea", shown="coffee")
    table.write_text(edited := table.read_text().replace(",rocket", ",launch"))
    assert "has been edited" in visit.post(
        "label", 409, id=ids["0.png"], label="a", shown="astronaut"
    )
    visit.run("gallery")
    assert table.read_text() == edited

    visit = serve(labelled, labels=table.rename(table.with_name("mine.csv")))
    visit.post("label", id=ids["0.png"], label="a", shown="astronaut")
    assert [saved(labelled)[f"{number}.png"] for number in (0, 3, 7)] == ["a", "launch", "chelsea"]


def test_a_later_visit_starts_from_the_same_labels(serve, labelled):
    given = labelled.parent / "given.csv"
    given.write_text("file,label\n" + "".join(f"{n}.png,{'ab'[n % 2]}\n" for n in range(36)))
    visit = serve(labelled, labels=given)
    visit.post("label", id=visit.ids()["7.png"], label="a", shown="b")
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
    visit.post("label", id=last["id"], label="launch", shown="rocket")
    labels = Collection.of(labelled).labels(f"{labelled}.review/labels.csv")
    assert (labels[-1], labels.count("launch")) == ("launch", 1)


def test_awkward_names_are_saved(serve, awkward):  # noqa: F811
    visit = serve(awkward)
    first, *_, last = visit.get("items")["rows"]
    visit.post("label", id=first["id"], label=last["folder"], shown=first["folder"])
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
