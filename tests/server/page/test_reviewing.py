"""Reviewing copies in the browser: what moves, what is undone, and what is still true."""

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.copies.archives import with_segment
from tests.server.conftest import contents
from tests.server.page.conftest import holding, press, settled
from tests.server.test_labels import relabel

pytestmark = pytest.mark.slow


def test_only_what_is_shown_moves_and_every_change_is_undone_by_name(serve, tab, photos):
    visit, before = serve(photos), contents(photos)
    relabel(visit, visit.ids()["rocket.jpg"], "album", "space")
    page, table = tab(visit, "/duplicates"), photos.parent / "photos.review/labels.csv"
    toast = page.locator(".toast")
    expect(page.locator(".member")).to_have_count(4)
    page.get_by_role("link", name="Identical 2").click()
    press(page, "ArrowDown")
    with holding(page, "**/api/move"):
        settled(page).keyboard.type("mm")  # The second must not take the next group unseen.
    expect(toast).to_contain_text("Moved cat-copy.jpg aside.")
    settled(page)
    assert {*before} - {*contents(photos)} == {"backup/2020/cat-copy.jpg"}
    assert "cat-copy" not in table.read_text()

    press(page, "k")
    settled(page).get_by_role("link", name="Moved aside").click()
    settled(page).get_by_role("button", name="Put back").click()
    expect(toast).to_contain_text("Put back cat-copy.jpg.")
    assert "cat-copy" in table.read_text()
    for undone, is_back in (
        ("Put back cat-copy", False),
        ("Made coffee-copy", False),
        ("Moved cat-copy", True),
    ):
        press(page, "u")
        expect(toast).to_contain_text(f"Undone: {undone}")
        assert (contents(photos) == before) == is_back
    assert not visit.server.site.workspace.decisions.read().keepers


def test_a_copy_that_must_stay_moves_only_after_a_question(serve, tab, photos):
    small = photos / "sent/cat-small.jpg"
    small.write_bytes(with_segment(small.read_bytes(), 0xFE, b"Taken by Ann"))
    page = tab(serve(photos), "/duplicates")
    expect(page.locator(".member")).to_have_count(4)
    page.locator(".tabs").get_by_role("link", name="Must stay").click()
    expect(page.locator(".details")).to_contain_text("Why it stays")
    expect(page.get_by_role("button", name="Move the rest aside")).to_be_disabled()
    press(page, "x")
    expect(page.get_by_role("button", name="Cancel")).to_be_focused()
    page.keyboard.press("Enter")
    assert small.exists()
    press(page, "x")
    page.get_by_role("button", name="Move it", exact=True).click()
    expect(page.locator(".toast")).to_contain_text("Moved cat-small.jpg aside.")
    assert not small.exists()


def test_a_key_waits_for_its_group_and_an_edited_file_loses_its_verdict(serve, tab, photos):
    page = tab(serve(photos), "/duplicates")
    expect(page.locator(".member")).to_have_count(4)
    settled(page)
    with holding(page, "**/api/groups/*"):
        page.keyboard.press("ArrowDown")
        page.keyboard.press("n")
    expect(page.locator(".toast")).to_contain_text("Marked coffee-copy.jpg as not a duplicate.")
    press(page, "u")
    page.get_by_label("Filter by name").fill("COFFEE copy")
    expect(page.locator(".group")).to_have_count(1)
    expect(page.locator(".member")).to_have_text(["Keep", "Identical"])

    copy = photos / "backup/coffee-copy.jpg"
    Image.new("RGB", (50, 200)).save(copy)
    page.get_by_role("button", name="Refresh").click()
    expect(page.locator(".member")).to_have_text(["Keep", "Changed"])
    expect(page.locator(".stage img").last).to_have_js_property("naturalWidth", 50)
    expect(page.get_by_role("button", name="Move this one")).to_be_disabled()
    page.locator(".note").get_by_role("button", name="Search again").click()
    expect(page.locator(".state")).to_contain_text("No name fits")
