import io
import threading

import numpy as np
import pytest
from PIL import Image

import gpucomp
from gpucomp import similarity
from gpucomp.execution import progress
from gpucomp.io.images import decoding
from gpucomp.io.samples import crops
from gpucomp.server import workspace
from gpucomp.server.jobs import Job


def names(rows):
    return [row["name"] for row in rows]


def test_matches_are_the_librarys_and_the_folder_is_read_once(serve, photos, monkeypatch):
    visit, query = serve(photos), photos / "sent/cat-meme.jpg"
    wanted = similarity.search(photos, query, 8)
    read, read_bytes = [], decoding.read_bytes
    monkeypatch.setattr(decoding, "read_bytes", lambda path: read.append(path) or read_bytes(path))

    found = visit.upload(query.read_bytes())["matches"]
    assert [(row["path"], row["score"]) for row in found] == [(m.match, m.score) for m in wanted]
    assert [row["verified"] for row in found] == wanted.verified[0].tolist()
    assert visit.get("search", item=visit.ids()[query.name])["matches"] == found[1:]
    assert set(read) == {str(query)}


def test_a_large_upload_is_read_as_the_same_file_is(serve, photos):
    query = photos.parent / "large.jpg"
    Image.open(photos / "album/cat.jpg").resize((2000, 1400)).save(query)
    wanted = similarity.search(photos, query, 3)
    found = serve(photos).upload(query.read_bytes())["matches"][:3]
    assert [(row["path"], row["score"]) for row in found] == [(m.match, m.score) for m in wanted]


def test_a_box_is_outlined_where_it_lies(serve, photos):
    visit = serve(photos)
    found = visit.get("search", item=visit.ids()["cat.jpg"], box="0.2,0.1,0.8,0.7")["matches"]
    small = next(row for row in found if row["name"] == "cat-small.jpg")
    for corners in (np.array(small["outline"]), np.array(small["inQuery"])):
        assert [*corners.min(0), *corners.max(0)] == pytest.approx([0.2, 0.1, 0.8, 0.7], abs=0.03)
    assert "larger one" in visit.get("search", 400, item=small["id"], box="0,0,0.01,0.01")


def test_browsing_by_folder_and_by_label(serve, photos):
    visit = serve(photos)
    top = visit.get("folders")["rows"]
    assert [(row["name"], row["count"]) for row in top] == [
        ("album", 4),
        ("backup", 2),
        ("sent", 2),
    ]
    backup = top[1]["id"]
    assert names(visit.get("folders", folder=backup)["rows"]) == ["album", "backup", "2020", "sent"]
    assert names(visit.get("items", folder=backup)["rows"]) == ["cat-copy.jpg", "coffee-copy.jpg"]
    label = next(row["id"] for row in visit.get("classes")["rows"] if row["name"] == "backup")
    assert names(visit.get("items", label=label)["rows"]) == ["coffee-copy.jpg"]
    assert names(visit.get("items", start=7, count=5)["rows"]) == ["cat-small.jpg"]


def test_an_unreadable_upload_is_explained(serve, photos):
    visit, whole = serve(photos), (photos / "album/cat.jpg").read_bytes()
    assert "a.pdf: not an image" in visit.upload(b"%PDF-1.7", 400, name="a.pdf")
    assert "empty" in visit.upload(b"", 400)
    assert "damaged" in visit.upload(whole[:3000], 400)
    deep = io.BytesIO()
    Image.fromarray(np.arange(64 * 64, dtype=np.uint16).reshape(64, 64)).save(deep, "tiff")
    assert visit.upload(deep.getvalue())["query"]["picture"].startswith("data:image/jpeg")


@pytest.mark.parametrize("indexed", [False, True])
def test_a_file_that_vanishes(serve, photos, indexed):
    if indexed:
        gpucomp.Index(photos.parent / "index").add(photos)
    visit = serve(photos.parent / "index" if indexed else photos)
    ids = visit.ids()
    (photos / "sent/cat-small.jpg").unlink()

    assert [row["name"] for row in visit.get("items")["rows"] if row["gone"]] == ["cat-small.jpg"]
    assert visit.client.get(f"/pictures/{ids['cat-small.jpg']}").status_code == 404
    found = visit.get("search", item=ids["cat.jpg"])
    assert (found["deleted"], len(found["matches"])) == (1, 6)
    gone = visit.get("search", item=ids["cat-small.jpg"])
    assert "cannot be read now" in gone["note"]
    assert gone["matches"][0]["name"].startswith("cat")


def test_ids_keep_their_files_when_an_index_is_added_to(serve, photos, monkeypatch):
    monkeypatch.setattr(workspace, "SETTLE_SECONDS", 0)
    index = gpucomp.Index(photos.parent / "index")
    index.add(photos / "sent")
    visit = serve(index.path)
    before, revision = visit.ids(), visit.get("status")["revision"]

    index.add(photos / "album")  # These come first, so every row is renumbered.
    index.remove(photos / "sent/cat-meme.jpg")
    assert visit.get("search", item=before["cat-small.jpg"])["matches"]
    assert visit.get("status")["isChanging"]
    visit.get("status")
    visit.server.site.jobs["gallery"].wait()

    assert visit.get("status")["revision"] != revision
    assert visit.ids()["cat-small.jpg"] == before["cat-small.jpg"]
    assert visit.get("search", item=before["cat-small.jpg"])["matches"][0]["name"] == "cat.jpg"
    assert "no longer" in visit.get("search", 404, item=before["cat-meme.jpg"])


def test_a_stack_and_a_folder_of_text(serve, tmp_path):
    stack, _ = crops(12, 32)
    stack[9] = stack[2]
    np.save(tmp_path / "crops.npy", stack)
    visit = serve(tmp_path / "crops.npy")
    found = visit.get("search", item=visit.ids()["crops.npy[2]"], k=3)
    assert (names(found["matches"])[0], found["more"]) == ("crops.npy[9]", True)
    assert [row["name"] for row in visit.get("classes")["rows"]] == ["No label"]
    visit.run("duplicates")
    assert "only files" in visit.post("move-safe", 400, plan=visit.get("duplicates")["plan"])

    (tmp_path / "texts").mkdir()
    (tmp_path / "texts/en.txt").write_text("the cat sleeps on the mat")
    (tmp_path / "texts/fr.txt").write_text("le chat dort sur le tapis")
    found = serve(tmp_path / "texts").upload(b"le chien dort sur le sol")
    assert found["matches"][0]["text"] == "le chat dort sur le tapis"


def test_an_empty_folder_says_so_and_can_be_filled(serve, photos):
    (empty := photos.parent / "empty").mkdir()
    visit = serve(empty)
    assert "holds no files" in visit.get("status")["jobs"]["gallery"]["error"]
    (photos / "album").rename(empty / "album")
    (empty / "album/damaged.jpg").write_bytes(b"\xff\xd8\xff")
    assert visit.run("gallery")["state"] == "done"
    assert (visit.get("status")["items"], visit.get("status")["unreadable"]) == (5, 1)


def test_a_job_shows_its_progress_and_can_be_stopped():
    halfway, asked = threading.Event(), threading.Event()

    def work():
        with progress.task("reading", 4) as advance:
            advance(2)
            with progress.task("inner", 9) as inner:
                inner(9)
            halfway.set()
            asked.wait()
            advance(2)
        return "all"

    job = Job(work)
    assert job.start()
    halfway.wait()
    assert not job.start()
    assert (job.to_json()["step"], job.to_json()["share"]) == ("reading", 0.5)
    job.stop()
    asked.set()
    job.wait()
    assert (job.state, job.last) == ("stopped", None)
    job.start()
    job.wait()
    assert job.result() == "all"


def test_a_job_can_be_waited_for_while_it_is_being_started(monkeypatch):
    job, start = Job(lambda: "all"), threading.Thread.start
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", lambda thread: job.wait(0) or start(thread))
        job.start()
    job.wait()
    assert job.result() == "all"


def test_more_matches_are_offered_for_as_long_as_there_are_any(serve, photos):
    visit = serve(photos)
    cat = visit.ids()["cat.jpg"]
    (photos / "sent/cat-small.jpg").unlink()
    assert [visit.get("search", item=cat, k=k)["more"] for k in (5, 6)] == [True, False]
