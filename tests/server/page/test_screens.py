"""Each screen in a browser, as a user drives it."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import gpucomp
from gpucomp.io.samples import crops
from tests.reports.conftest import awkward, awkward_names  # noqa: F401
from tests.server.conftest import contents
from tests.server.page.conftest import press, settled
from tests.server.test_labels import saved

pytestmark = pytest.mark.slow

_SEND = """([kind, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], `${kind}.jpg`));
  dispatchEvent(Object.assign(new Event(kind), { dataTransfer: data, clipboardData: data }));
}"""


def test_a_search_by_upload_and_by_box(serve, tab, photos):
    page = tab(serve(photos))
    expect(page.locator(".tile .loaded")).to_have_count(8)
    assert "token" not in page.url
    page.locator("input[type=file]").set_input_files(photos / "album/coffee.jpg")
    verified = page.locator(".verified > .name")
    expect(verified).to_have_text(["coffee.jpg", "coffee-copy.jpg"])

    area = page.locator(".loaded .surface").bounding_box()
    for share, act in ((0.2, page.mouse.down), (0.7, page.mouse.up)):
        page.mouse.move(area["x"] + share * area["width"], area["y"] + share * area["height"])
        act()
    outline = page.locator(".verified .line").first
    for _ in range(2):
        expect(outline).to_have_attribute("points", re.compile(r"0\.(19|20|2\b)"))
        corners = np.array(re.split("[ ,]", outline.get_attribute("points")), float)
        assert [corners.min(), corners.max()] == pytest.approx([0.2, 0.7], abs=0.02)
        page.reload()

    page.get_by_role("link", name="cat.jpg").click()
    expect(verified).to_have_count(3)
    page.go_back()
    expect(page.locator(".box")).to_be_visible()
    page.evaluate(_SEND, ["drop", list(b"no picture")])
    expect(page.locator(".state")).to_contain_text("drop.jpg: not an image")
    page.evaluate(_SEND, ["paste", list((photos / "sent/cat-small.jpg").read_bytes())])
    expect(verified.first).to_have_text("cat-small.jpg")


def test_a_move_and_its_undo_across_a_restart(serve, tab, photos):
    visit, before = serve(photos), contents(photos)
    page = tab(visit, "/duplicates")
    expect(page.locator(".member")).to_have_text(["Keep", "Identical", "Same", "Edited"])
    other = tab(visit, "/duplicates")  # Any sooner, it might start a second search.
    press(page, "k")
    expect(page.locator(".details h3")).to_have_text(["Keepcat-copy.jpg", "Identicalcat.jpg"])
    press(page, "ArrowRight")
    press(page, "n")
    expect(page.locator(".member.distinct")).to_have_count(1)
    press(page, "f")
    press(page, "f")
    expect(page.locator(".showing")).to_contain_text("the keeper")
    press(page, "d")
    expect(page.locator(".loaded > img[src^='/differences']")).to_be_visible()
    press(page, "m")
    page.get_by_role("button", name="Move only 1 safe copy").click()
    expect(page.locator(".toast")).to_contain_text("Moved cat.jpg aside")
    expect(other.locator(".member.moved")).to_have_count(1)
    other.close()
    settled(page).get_by_role("button", name="Move the safe copy").click()
    page.keyboard.press("Enter")
    expect(page.locator(".group")).to_have_count(1)
    settled(page)
    assert {*before} - {*contents(photos)} == {"album/cat.jpg", "backup/coffee-copy.jpg"}

    visit.stop()
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    page.close()
    page = tab(serve(photos), "/duplicates")
    expect(page.locator(".member")).to_have_text(["Keep", "Not a copy", "Edited"])
    settled(page).get_by_role("link", name="Moved aside").click()
    expect(page.locator(".move")).to_have_count(2)
    settled(page).get_by_role("button", name="Put all back").click()
    expect(page.locator("h1")).to_contain_text("8 items")
    settled(page)
    assert contents(photos) == before


def test_a_late_answer_does_not_replace_the_view_that_was_chosen_since(serve, tab, photos):
    page, held = tab(serve(photos), "/duplicates"), []
    expect(page.locator(".member")).to_have_count(4)
    settled(page).route("**/api/groups/*", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/groups/*"):
        press(page, "ArrowDown")
    page.get_by_role("link", name="Moved aside").click()
    expect(page.locator(".state")).to_contain_text("Nothing has been moved aside")
    with page.expect_request_finished(lambda request: "/api/groups/" in request.url):
        held[0].continue_()
    page.evaluate("fetch('/api/status').then(() => null)")  # The page takes in that answer first.
    assert page.locator(".member").count() == 0


def test_a_corrected_label(serve, tab, labelled):
    page = tab(serve(labelled), "/labels")
    first, second = page.locator(".finding").first, page.locator(".finding").nth(1)
    expect(first).to_contain_text("7.png")
    first.get_by_role("button", name="Change to chelsea").click()
    expect(first).to_contain_text("Corrected")
    press(page, "o")
    page.keyboard.type("kitchen\n")
    expect(second.locator("h3")).to_contain_text("kitchen")
    settled(page)
    assert "kitchen" in saved(labelled).values()
    press(page, "u")
    expect(second.locator("h3")).not_to_contain_text("kitchen")
    settled(page)
    wanted = {file.name: file.parent.name for file in labelled.rglob("*.png")}
    assert saved(labelled) == wanted | {"7.png": "chelsea"}

    shutil.copy(labelled / "rocket/3.png", labelled / "rocket/new.png")
    page.get_by_role("button", name="Refresh").click()
    expect(page.locator(".note")).to_contain_text("The gallery has changed")


def test_scrolling_loads_only_what_is_seen_and_keeps_its_place(serve, tab, tmp_path):
    np.save(tmp_path / "crops.npy", crops(2000, 16)[0])
    index = gpucomp.Index(tmp_path / "index")
    index.add(tmp_path / "crops.npy")
    page = tab(serve(index.path))
    expect(page.locator(".tile .loaded").first).to_be_visible()
    page.locator(".list").evaluate("list => list.scrollTop = list.scrollHeight / 2")
    expect(page).to_have_url(re.compile(r"at=1000$"))
    expect(page.locator(".tile").first).to_have_text("crops.npy[1000]")
    asked = page.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)")
    assert sum("/pictures/" in address for address in asked) < 50
    page.locator(".tile").first.click()
    expect(page.locator(".results .tile")).to_have_count(24)
    page.go_back()
    expect(page.locator(".tile").first).to_have_text("crops.npy[1000]")

    index.add(crops(5, 16, seed=1)[0])
    expect(page.locator("h1")).to_contain_text("2,005 items")


def test_names_stay_text(serve, tab, awkward, awkward_names):  # noqa: F811
    markup = awkward_names[0]
    shutil.copy(next((awkward / markup).iterdir()), awkward / markup / f"{markup} again.png")
    page = tab(serve(awkward))
    page.locator(".places").get_by_role("link", name=markup).click()
    expect(page.locator(".toolbar h2")).to_have_text(markup)
    for screen, where in (("Duplicates", ".details"), ("Labels", ".findings")):
        page.locator("header").get_by_role("link", name=screen).click()
        expect(page.locator(where)).to_contain_text(markup)
        assert page.locator("[onerror], main script").count() == 0
