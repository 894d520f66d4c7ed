import json
import shutil

import pytest

import gpucomp
from gpucomp.errors import InputError
from gpucomp.server import Workspace
from gpucomp.similarity.copies.spare.wishes import Wishes
from tests.copies.archives import with_segment
from tests.server.conftest import contents


@pytest.fixture
def review(serve, photos):
    """Starts a server whose search for copies has finished."""

    def start(gallery=photos, **settings):
        visit = serve(gallery, **settings)
        assert visit.run("duplicates")["state"] == "done"
        return visit, visit.ids()

    return start


def states(visit, item):
    return {row["name"]: row["state"] for row in visit.get(f"groups/{item}")["members"]}


def move_safe(visit):
    return visit.post("move-safe", plan=visit.get("duplicates")["plan"])


def test_groups_are_listed_by_space_and_filtered_by_relation(review, photos):
    visit, ids = review()
    size = {file.name: file.stat().st_size for file in photos.rglob("*.jpg")}
    listed = [(row["keeper"]["name"], row["bytes"]) for row in visit.get("groups")["rows"]]
    cats = sum(size[f"cat-{kind}.jpg"] for kind in ("copy", "small", "meme"))
    assert listed == [("cat.jpg", cats), ("coffee.jpg", size["coffee.jpg"])]
    identical = [row["bytes"] for row in visit.get("groups", show="identical")["rows"]]
    assert identical == sorted([size["cat.jpg"], size["coffee.jpg"]], reverse=True)
    assert [row["counts"] for row in visit.get("groups", show="edited")["rows"]] == [{"edited": 1}]
    pair = visit.get(f"groups/{ids['cat.jpg']}", show="edited")
    assert pair["transform"][0] == pytest.approx([0.9, 0, 0.05], abs=0.01)
    assert visit.client.get(f"/differences/{pair['copy']['id']}").content[:2] == b"\xff\xd8"


@pytest.mark.parametrize("indexed", [False, True])
def test_moves_share_the_journal_of_the_command_line(review, photos, cli, indexed):
    gallery, before = photos, contents(photos)
    if indexed:
        gpucomp.Index(gallery := photos.parent / "index").add(photos)
    visit, ids = review(gallery)
    assert len(move_safe(visit)["done"]) == 3
    assert {*before} - {*contents(photos)} == {
        "backup/2020/cat-copy.jpg",
        "backup/coffee-copy.jpg",
        "sent/cat-small.jpg",
    }
    assert len(visit.ids()) == visit.get("status")["items"] == 5
    assert len(visit.get("search", item=ids["cat.jpg"])["matches"]) == 4
    assert visit.client.get(f"/pictures/{ids['cat-small.jpg']}").status_code == 200

    cli("restore", f"{gallery}.review/moved")
    assert contents(photos) == before
    assert (len(visit.ids()), visit.get("duplicates")["safe"]) == (8, 3)


def test_another_keeper_is_verified_afresh(review, photos):
    visit, ids = review()
    visit.post("keep", id=ids["cat-small.jpg"])
    # The larger ones hold detail that it lacks, so none is safe to move.
    assert {*states(visit, ids["cat.jpg"]).values()} == {"keep", "stays", "edited"}
    visit.post("move", 409, keeper=ids["cat-small.jpg"], ids=[ids["cat.jpg"]])
    assert move_safe(visit)["done"] == [ids["coffee-copy.jpg"]]

    visit.post("keep", id=ids["cat-copy.jpg"])
    assert states(visit, ids["cat.jpg"]) == {
        "cat.jpg": "identical",
        "cat-copy.jpg": "keep",
        "cat-small.jpg": "same",
        "cat-meme.jpg": "edited",
    }
    assert {*move_safe(visit)["done"]} == {ids["cat.jpg"], ids["cat-small.jpg"]}
    assert "not in its place" in visit.post("keep", 409, id=ids["cat.jpg"])


def test_an_edited_copy_moves_only_as_it_was_seen(review, photos):
    visit, ids = review()
    meme = {
        "keeper": ids["cat.jpg"],
        "ids": [ids["cat-meme.jpg"]],
        "reviewed": [ids["cat-meme.jpg"]],
    }
    assert visit.post("move", **meme)["done"] == meme["ids"]
    assert visit.post("restore", ids=meme["ids"])["done"] == meme["ids"]
    shutil.copy(photos / "album/rocket.jpg", photos / "sent/cat-meme.jpg")
    assert "has changed" in visit.post("move", 409, **meme)
    assert (photos / "sent/cat-meme.jpg").exists()


def test_a_stale_tab_cannot_move_what_another_has_kept(review, photos):
    visit, ids = review()
    before, plan = contents(photos), visit.get("duplicates")["plan"]
    visit.post("keep", id=ids["coffee-copy.jpg"])
    stale = {"keeper": ids["coffee.jpg"], "ids": [ids["coffee-copy.jpg"]]}
    assert "another tab" in visit.post("move", 409, **stale)
    assert "another tab" in visit.post("move-safe", 409, plan=plan)
    visit.post("distinct", id=ids["cat-copy.jpg"], keeper=ids["cat.jpg"])
    visit.post("move", 409, keeper=ids["cat.jpg"], ids=[ids["cat-copy.jpg"]])
    assert contents(photos) == before


def test_a_copy_stays_when_its_keeper_has_vanished(review, photos):
    visit, ids = review()
    (photos / "album/coffee.jpg").unlink()
    assert visit.get(f"groups/{ids['coffee.jpg']}")["keeper"]["gone"]
    (left,) = move_safe(visit)["left"]
    assert left["path"].endswith("coffee-copy.jpg")
    assert "No such file" in left["reason"]
    assert (photos / "backup/coffee-copy.jpg").exists()
    (photos / "album/cat.jpg").unlink()
    assert [row["keeper"]["gone"] for row in visit.get("moved")["rows"]] == [True, True]


def test_decisions_follow_a_gallery_that_is_moved_with_them(review, photos, tmp_path):
    visit, ids = review()
    visit.post("keep", id=ids["coffee-copy.jpg"])
    visit.post("distinct", id=ids["cat-small.jpg"], keeper=ids["cat.jpg"])
    visit.stop()
    (tmp_path / "drive").mkdir()
    for name in ("photos", "photos.review"):
        (tmp_path / name).rename(tmp_path / "drive" / name)
    (tmp_path / "link").symlink_to(tmp_path / "drive/photos")

    visit, ids = review(tmp_path / "link")
    assert states(visit, ids["cat.jpg"])["cat-small.jpg"] == "distinct"
    assert {*move_safe(visit)["done"]} == {ids["coffee.jpg"], ids["cat-copy.jpg"]}
    visit.post("alike", id=ids["cat-small.jpg"], keeper=ids["cat.jpg"])
    assert states(visit, ids["cat.jpg"])["cat-small.jpg"] == "same"


def test_a_shared_folder_shows_only_this_gallerys_copies(review, photos, cli, tmp_path):
    other = shutil.copytree(photos / "backup", tmp_path / "other")
    shutil.copy(other / "coffee-copy.jpg", other / "coffee-again.jpg")
    cli("duplicates", other, "--move-to", photos / "spare")
    visit, ids = review(move_to=photos / "spare")
    assert len(ids) == 8
    assert visit.get("moved")["total"] == 0
    move_safe(visit)
    assert len(visit.post("restore")["done"]) == 3
    assert (photos / "spare/coffee-again.jpg").exists()


def test_decisions_that_cannot_be_read_are_never_replaced(review, photos):
    visit, ids = review()
    visit.post("keep", id=ids["cat-copy.jpg"])
    file = photos.parent / "photos.review/decisions.json"
    newer = json.dumps(json.loads(file.read_text()) | {"version": 2})
    for text, cause in (("{", "damaged"), ("[]", "damaged"), (newer, "newer")):
        file.write_text(text)
        assert cause in visit.post("keep", 400, id=ids["cat.jpg"])
        with pytest.raises(InputError, match=cause):
            Workspace(photos)
        assert file.read_text() == text


@pytest.mark.parametrize("vanished", ["album/cat.jpg", "sent/cat-small.jpg"])
def test_a_chosen_keepers_group_outlasts_a_file_that_vanishes(review, photos, vanished):
    visit, ids = review()
    visit.post("keep", id=ids["cat-small.jpg"])
    (photos / vanished).unlink()
    assert move_safe(visit)["done"] == [ids["coffee-copy.jpg"]]
    assert states(visit, ids["cat.jpg"])["cat-small.jpg"] == "keep"


def test_copies_that_were_moved_and_deleted_are_not_offered_again(review, photos):
    visit, ids = review()
    visit.post("keep", id=ids["coffee-copy.jpg"])
    move_safe(visit)
    shutil.rmtree(f"{photos}.review/moved")
    summary = visit.get("duplicates")
    assert (summary["moved"], summary["safe"], summary["groups"]["all"]) == (0, 0, 1)
    assert states(visit, ids["coffee.jpg"]) == {"coffee.jpg": "gone", "coffee-copy.jpg": "keep"}


def test_a_new_file_under_a_moved_copys_name_is_shown_and_never_replaced(review, photos):
    visit, ids = review()
    move_safe(visit)
    new = shutil.copy(photos / "album/rocket.jpg", photos / "sent/cat-small.jpg")
    visit.run("gallery")
    assert "cat-small.jpg" in visit.ids()
    assert "taken" in visit.post("restore", ids=[ids["cat-small.jpg"]])["left"][0]["reason"]
    assert new.read_bytes() == (photos / "album/rocket.jpg").read_bytes()


def test_a_copy_that_must_stay_says_why_and_moves_only_when_reviewed(review, photos):
    small = photos / "sent/cat-small.jpg"
    small.write_bytes(with_segment(small.read_bytes(), 0xFE, b"Our cat"))
    visit, ids = review()
    copy = visit.get(f"groups/{ids['cat.jpg']}", show="stays")["copy"]
    assert (copy["name"], copy["edit"][-20:]) == (small.name, "has the only comment")
    move_safe(visit)
    visit.post("move", 409, keeper=ids["cat.jpg"], ids=[copy["id"]])
    assert small.exists()
    visit.post("move", keeper=ids["cat.jpg"], ids=[copy["id"]], reviewed=[copy["id"]])
    assert not small.exists()


def test_nothing_leaves_a_protected_folder_even_when_reviewed(review, photos):
    visit, ids = review(wishes=Wishes.of(protect=photos / "sent"))
    meme = [ids["cat-meme.jpg"]]
    (left,) = visit.post("move", keeper=ids["cat.jpg"], ids=meme, reviewed=meme)["left"]
    assert left["reason"] == "it lies in a protected folder"


def test_moved_aside_shows_sidecars_and_a_keeper_that_was_moved_too(review, photos):
    for name in ("album/cat.xmp", "backup/2020/cat-copy.xmp", "sent/cat-small.xmp"):
        (photos / name).write_text("five stars")
    visit, ids = review()
    visit.post("move", keeper=ids["cat.jpg"], ids=[ids["cat-small.jpg"]])
    visit.post("keep", id=ids["cat-copy.jpg"])
    visit.post("move", keeper=ids["cat-copy.jpg"], ids=[ids["cat.jpg"]])
    rows = [(row["companions"], row["keeper"]["moved"]) for row in visit.get("moved")["rows"]]
    assert rows == [(["cat.xmp"], False), (["cat-small.xmp"], True)]


def test_the_page_refuses_a_folder_of_the_users_own_for_its_moves(photos):
    with pytest.raises(InputError, match="which was not moved there"):
        Workspace(photos, move_to=photos / "album")
