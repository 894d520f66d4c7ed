"""The grid in the browser: its filters, its place, and pictures that change or do not arrive."""

import re

import pytest
from PIL import Image
from playwright.sync_api import expect

import gpucomp
from tests.copies.pictures import photo, saved
from tests.server.page.conftest import press, settled
from tests.server.test_labels import relabel

pytestmark = pytest.mark.slow

_RIGHT_EDGES = "all => all.map((one) => one.getBoundingClientRect().right)"
LONG = "a very long name, which a camera would never give, of the astronaut 0042.jpg"


def test_a_view_that_is_found_through_others_is_shown_as_indirect(serve, tab, tmp_path):
    wide = photo("astronaut").crop((0, 0, 300, 176)).resize((780, 300))
    for number in range(4):
        saved(wide.crop((150 * number, 0, 150 * number + 300, 300)), tmp_path / f"a/{number}.png")
    saved(photo("coffee"), tmp_path / "a/coffee.png")
    page = tab(serve(tmp_path / "a"))
    page.locator(".tile", has_text="0.png").click()
    for title, count in (("1 verified match", 1), ("Indirect matches", 2)):
        expect(page.locator(f".heading:has-text('{title}') + .tiles .tile")).to_have_count(count)


def test_the_grid_is_filtered_by_name_cluster_and_issue(serve, tab, photos):
    (photos / "album/astronaut.jpg").rename(photos / "album" / LONG)
    page = tab(visit := serve(photos))
    names = page.locator(".tile .name")
    expect(names).to_have_count(8)
    page.get_by_label("Filter by name").press_sequentially("ASTRO jpg")
    expect(names).to_have_text([LONG])
    whole, end = names.bounding_box(), names.get_by_text("0042.jpg").bounding_box()
    assert end["x"] + end["width"] == pytest.approx(whole["x"] + whole["width"], abs=1)

    page.get_by_label("Filter by name").fill("copy")
    expect(names).to_have_count(2)
    page.get_by_role("link", name="Clusters").click()
    expect(page.locator(".places a")).to_have_text(["All items8", "cat.jpg4", "coffee.jpg2"])
    page.locator(".places").get_by_role("link", name="coffee.jpg").click()
    expect(names).to_have_text(["coffee-copy.jpg"])

    Image.new("RGB", (99, 99)).save(photos / "album/no copy.png")
    page.get_by_role("link", name="Issues").click()
    page.locator(".places").get_by_role("link", name="Blank").click()
    expect(names).to_have_text(["no copy.png"])
    page.locator(".places").get_by_role("link", name="Duplicate").click()
    expect(page.locator(".tile").first).to_have_attribute(
        "title", re.compile("identical .*cat.jpg")
    )
    relabel(visit, visit.ids()["cat.jpg"], "album", "sent")
    expect(page.locator(".note")).to_contain_text("have changed since the audit")


@pytest.mark.parametrize("indexed", [False, True])
def test_refresh_shows_an_edited_file_as_it_is(serve, tab, photos, indexed):
    if indexed:
        gpucomp.Index(photos.parent / "index").add(photos)
    page = tab(serve(photos.parent / "index" if indexed else photos))
    picture = page.locator(".tile", has_text="rocket.jpg").locator("img")
    expect(picture).to_have_js_property("naturalWidth", 160)
    Image.new("RGB", (20, 80)).save(photos / "album/rocket.jpg")
    page.get_by_role("button", name="Refresh").click()
    expect(page.locator(".toast", has_text="gpucomp index add index")).to_have_count(int(indexed))
    expect(picture).to_have_js_property("naturalWidth", 20)


def test_only_a_damaged_file_is_said_to_be_unreadable(serve, tab, photos):
    (photos / "album/broken.jpg").write_bytes((photos / "album/cat.jpg").read_bytes()[:2000])
    page, dropped = tab(serve(photos), "/labels"), []
    page.route("**/pictures/*", lambda route: dropped.append(route.abort()))
    page.locator("header").get_by_role("link", name="Search").click()
    expect(page.locator(".grid .tile")).to_have_count(9)
    while len(dropped) < 18:
        page.wait_for_timeout(50)
    page.unroute("**/pictures/*")
    expect(page.locator(".tile .loaded")).to_have_count(8)
    expect(page.locator(".tile", has_text="Cannot be read")).to_contain_text("broken.jpg")


def test_paging_goes_on_and_back_returns_to_the_same_match(serve, tab, labelled):
    page = tab(serve(labelled))
    page.set_viewport_size({"width": 700, "height": 420})
    page.locator(".tile").first.focus()
    for at in (3, 6, 9):
        press(page, "PageDown")
        expect(page).to_have_url(re.compile(f"at={at}$"))
    assert page.evaluate("document.activeElement.closest('.list') !== null")

    page.locator(".tile").first.click()
    match, results = page.locator(".results .tile").nth(20), page.locator(".results")
    match.scroll_into_view_if_needed()
    top, name = results.evaluate("own => own.scrollTop"), match.locator(".name").first.inner_text()
    match.click()
    expect(page.locator(".about h2")).to_have_text(name)
    page.go_back()
    expect(page.locator(".about h2")).not_to_have_text(name)
    assert settled(page).evaluate("document.querySelector('.results').scrollTop") == pytest.approx(
        top, abs=1
    )
    assert top > 0


def test_every_screen_fits_a_narrow_window(serve, tab, photos):
    page = tab(serve(photos, unlabelled=["sent"]))
    page.set_viewport_size({"width": 700, "height": 600})
    screens = {
        "Duplicates": ".member",
        "Labels": ".finding",
        "Unlabelled": ".facts",
        "Search": ".grid",
    }
    for screen, content in screens.items():
        page.locator("header").get_by_role("link", name=screen, exact=True).click()
        expect(page.locator(content).first).to_be_visible()
        controls = settled(page).locator("button, input, nav a")
        assert max(controls.evaluate_all(_RIGHT_EDGES)) <= 700
