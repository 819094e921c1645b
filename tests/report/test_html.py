"""The report, in a real browser."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ByColour, blocks, painted, save
from playwright.sync_api import expect, sync_playwright

from leafseg import Classes, Predictor, predict
from leafseg.report.html import write_report
from leafseg.report.journal import Entry

MARKUP = "<img src=x onerror=alert(1)> & #?%'\""


@pytest.fixture(scope="module")
def browser():
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    if not (program := next(filter(None, found), None)):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser):
    """Opens a report at a phone's width. It may ask for no address, and raise no error or alert."""
    page, faults = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
    page.on("request", lambda request: request.url.startswith("file:") or faults.append(request))

    def opened(path):
        page.goto(Path(path).absolute().as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        return page

    yield opened
    page.close()
    assert faults == []


def names(page):
    return page.locator(".card .name").all_text_contents()


def test_the_gallery_sorts_filters_and_compares(show):
    two, cut = blocks((64, 64)), blocks((64, 64))
    two[45:60, 8:40], cut[8:40, :8], cut[16:24, 16:32] = 1, 1, 1
    odd = f"</script>{MARKUP}.png"
    for name, mask in {"b/2.png": two, "b/10.png": cut, "a" + odd: blocks((64, 64))}.items():
        save(f"in/{name}", painted(mask))
    save("in/torn.jpg", b"x")
    model = ByColour()
    model.classes = Classes.of({"background": None, "leaf": None, MARKUP: "lesion"})
    predict("in", "out", Predictor(model, size=64), pixels_per_mm=2)
    shutil.rmtree("in")
    page = show(Path(shutil.move("out", "sent")) / "report.html")

    assert names(page) == ["a" + odd, "b/2.png", "b/10.png", "torn.jpg"]
    assert MARKUP in page.inner_text(".legend")
    assert page.inner_text("#groups .total").split()[:3] == ["All", "3", "4.89"]
    page.select_option("[name=sort]", "Least severe")
    assert names(page) == ["b/10.png", "b/2.png", "a" + odd, "torn.jpg"]
    page.select_option("[name=sort]", "Name")
    page.select_option("[name=folder]", "b/")
    assert names(page) == ["b/2.png", "b/10.png"]
    page.click("[data-flag=cut_leaf]")
    expect(page.locator(".card .name")).to_have_text(["b/10.png"])
    page.locator("#histogram a").last.click()
    expect(page.locator(".card .name")).to_have_text(["a" + odd])
    page.click("[type=reset]")
    page.fill("[name=search]", "TORN")
    expect(page.locator(".card")).to_contain_text(["not a picture"])
    page.fill("[name=search]", "")

    page.locator(".card").first.click()
    for picture in ("#plain", "#marked"):
        expect(page.locator(picture)).to_have_js_property("naturalWidth", 64)
    page.keyboard.press("ArrowRight")
    assert page.locator("#marks span").all_text_contents() == ["1", "2"]
    assert "504 mm²" in page.inner_text("#details") and page.is_hidden("#no-pictures")


def test_ten_thousand_photos_make_a_small_page(show):
    severities = np.random.default_rng(0).uniform(0, 100, 10_000).tolist()
    row = {"mask": "", "flags": "", "horsfall_barratt": 5, "lesion_count": 3, "leaf_area_px": 9}
    entries = [
        Entry(f"plot{i % 40}/IMG_{i}.jpg", "", str(i), row | {"severity_percent": value}, {})
        for i, value in enumerate(severities)
    ]
    settings = {"model": None, "pixels_per_mm": None, "leafseg": "0"}
    classes = Classes.of(["leaf", "lesion"])
    write_report(Path("report.html"), "trial", lambda: entries, classes, settings, {})
    page = show("report.html")
    assert Path("report.html").stat().st_size < 2e6
    assert page.evaluate("document.querySelectorAll('*').length") < 1500
    assert sum(map(int, page.locator("#histogram .count").all_text_contents())) == 10_000
    page.click("#later")
    assert names(page)[0] == entries[np.argsort(severities)[-37]].name
    expect(page.locator("#no-pictures")).to_be_visible()
