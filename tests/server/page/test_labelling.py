"""Labelling in the browser: what is saved, what is undone, and where the user is left."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gpucomp import similarity
from tests.server.conftest import QUICK
from tests.server.page.conftest import holding, press, settled
from tests.server.test_labels import relabel, saved

pytestmark = pytest.mark.slow


def test_the_unlabelled_are_accepted_corrected_and_given_a_new_class(serve, tab, unsorted):
    page = tab(serve(unsorted, unlabelled=["new"]), "/unlabelled")
    tiles, total = page.locator(".grid .tile"), page.locator("aside h2")
    expect(total).to_have_text("24 to label")
    while not settled(page).locator(".tile", has_text=re.compile(r"^15\.png")).count():
        press(page, "ArrowDown")
    seen = tiles.count()
    page.locator(".tile", has_text=re.compile(r"^15\.png")).click()
    page.keyboard.type("orocket\n")
    expect(page.locator(".toast")).to_contain_text("Labelled 15.png “rocket”, a new class.")
    expect(page.locator(".places a", has_text="rocket")).not_to_have_text("rocket0")
    assert settled(page).locator(".grid .tile").count() == seen - 1  # None came or went unasked.

    page.locator(".places").get_by_role("link", name="rocket").click()
    settled(page)
    tiles.first.click()
    tiles.last.click(modifiers=["Shift"])
    chosen = [name.removesuffix(".png") for name in tiles.locator(".name").all_inner_texts()]
    press(page, "a")
    expect(total).to_have_text(f"{23 - len(chosen)} to label")
    assert {saved(unsorted)[f"{name}.png"] for name in chosen} == {"rocket"}
    press(page, "u")
    expect(total).to_have_text("23 to label")
    expect(page.locator(".places [aria-current=true]")).to_contain_text("rocket")

    while settled(page).locator(".sorting").count():
        press(page, "a")
    expect(page.locator(".state")).to_contain_text("Every item has a label")
    found = similarity.classify(unsorted, unsorted / "new", f"{unsorted}.review/labels.csv", QUICK)
    assert len(found.gallery) == 36
    assert found.labels == [saved(unsorted)[Path(name).name] for name in found.names]


def test_what_is_typed_survives_a_redraw_and_a_slow_server(serve, tab, labelled):
    visit = serve(labelled)
    page = tab(visit, "/labels")
    rows, toast = page.locator(".finding"), page.locator(".toast")
    expect(rows.first).to_contain_text("7.png")
    names = rows.locator(".verdict small").all_inner_texts()
    press(page, "o")
    page.keyboard.type("CHEL")
    neighbours = visit.get("findings")["rows"][0]["neighbours"]
    neighbour = next(card for card in neighbours if card["name"] not in names)
    relabel(visit, neighbour["id"], neighbour["label"], "meanwhile")
    expect(rows.first).to_contain_text("meanwhile")
    with holding(page, "**/api/label"):
        page.keyboard.type("S\n\nkocoxx")  # The first Enter completes the name.
        for key in ("Backspace", "Backspace", *"ok\n"):
            page.keyboard.press(key)
    expect(toast).to_contain_text(f"Labelled {names[2]} “cook”")
    now = saved(labelled)
    assert (now["7.png"], now[names[2]]) == ("chelsea", "cook")
    expect(rows.filter(has_text="Confirmed").locator(".verdict small")).to_have_text(names[1])

    settled(page).keyboard.type("o#N/A\n")
    expect(toast).to_contain_text("cannot be a label")
    press(page, "u")
    expect(toast).to_contain_text(f"Undone: Labelled {names[2]} “cook”")
    assert "cook" not in saved(labelled).values()

    page.close()
    page = tab(serve(labelled, labels=f"{labelled}.review/labels.csv"), "/labels")
    page.get_by_role("link", name="Decided").click()
    expect(page.locator(".verdict h3", has_text="coffee→chelsea")).to_be_visible()


def test_the_list_keeps_its_place_until_there_are_new_suspects(serve, tab, labelled):
    page = tab(serve(labelled), "/labels")
    current = page.locator(".finding[aria-current=true]")
    expect(current).to_contain_text("7.png")
    for key in ("PageDown", "PageDown", "ArrowDown"):
        press(page, key)
    expect(page).to_have_url(re.compile(r"(?=.*at=[1-9])(?=.*row=\d)"))
    text = current.locator(".verdict small").inner_text()
    current.locator(".neighbours a").first.click()
    expect(page.locator(".results .tile").first).to_be_visible()
    page.go_back()
    expect(current.locator(".verdict small")).to_have_text(text)

    shutil.copy(labelled / "rocket/3.png", labelled / "coffee" / "7.png")
    settled(page).get_by_role("button", name="Refresh").click()
    expect(page.locator(".note")).to_contain_text("The gallery has changed")
    press(page, "Home")
    expect(current).to_contain_text("Edited since the check")
    press(page, "End")
    page.locator(".note").get_by_role("button", name="Check again").click()
    expect(current).to_contain_text("Change to rocket")
    expect(page.locator(".finding").first).to_contain_text("7.png")
