"""The report in headless Chromium, on a laptop's screen and on a phone's."""

import os
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import latentia as lt
from latentia.cli import main

PENGUINS = Path(__file__).parents[1] / "examples/data/penguins.csv"
SCRIPT = "<script>window.hit=1</script>"
IMAGE = '"><img src=x onerror=hit=1>'
STYLE = "</style><b>{{ 7*7 }}</b>"
ODD = "$a^$ &amp; 体重"

# Each image's text, as the browser's own XML parser finds it.
IMAGE_TEXT = """() => [...document.images].flatMap(image => {
    const bytes = Uint8Array.from(atob(image.src.split(",")[1]), c => c.charCodeAt(0));
    const svg = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml");
    return [...svg.querySelectorAll("text")].map(text => text.textContent);
})"""


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
        launched = playwright.chromium.launch(executable_path=program, args=offline)
        yield launched
        launched.close()


def opened(browser, path, **options):
    """The page, once it has passed the checks that every report must."""
    page, requests, complaints = browser.new_page(**options), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.goto(path.as_uri())
    page.evaluate("Promise.all([...document.images].map(image => image.decode()))")
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert complaints == []
    for width in (1280, 760, 340):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert min(page.evaluate("[...document.images].map(image => image.width)")) > 250
    for link in page.locator("a").all():
        assert page.locator(link.get_attribute("href")).count() == 1
    return page


def test_the_demo_report(browser, tmp_path):
    ignored = "species,island,sex,year"
    assert main(["fit", str(PENGUINS), "-k", "3", "--ignore", ignored, "--out", str(tmp_path)]) == 0
    page = opened(browser, tmp_path / "report.html")
    assert page.title() == "penguins.csv"
    assert page.locator("h2").all_inner_texts() == [
        *("Components", "Plots", "What was fitted, and why"),
        *("Least certain rows", "Missing data"),
    ]
    assert page.locator("#sizes tbody tr").count() == 3
    assert page.locator("#values").inner_text().count("±") == 12
    assert page.locator("#uncertain tbody th").first.inner_text().startswith("line ")
    assert page.locator("img").count() == 4
    assert {"bill_length_mm", "body_mass_g"} <= set(page.evaluate(IMAGE_TEXT))


def test_users_text_stays_text(browser, tmp_path, rng):
    states = np.arange(240) // 40 % 2
    measures = {name: rng.normal(states) for name in (IMAGE, ODD, "w" * 400 + "\u202e\x00")}
    X = pl.DataFrame(measures | {SCRIPT: rng.choice([STYLE, IMAGE], 240)})
    X[3, IMAGE] = None
    labels = np.where(np.arange(240) % 20, None, np.array([IMAGE, SCRIPT])[states])
    model = lt.HMM(2, n_init=1, random_state=0).fit(X, labels=labels)
    html = lt.report.html(
        model,
        X,
        title="</title>" + SCRIPT,
        left_out={STYLE: IMAGE},
        notes=[SCRIPT + "n" * 300],
        labels=labels,
        row_name=lambda row: f"{STYLE}{row}",
    )
    (tmp_path / "report.html").write_text(html, encoding="utf-8")
    # The escaping has to hold without the page's security policy, too.
    page = opened(browser, tmp_path / "report.html", bypass_csp=True)
    assert page.evaluate("window.hit") is None
    assert page.locator("script, [onerror], table b, #warnings b, dd b").count() == 0
    assert page.locator("img").count() == page.locator("figure").count()
    assert page.title() == page.locator("h1").inner_text() == "</title>" + SCRIPT
    for section, texts in {
        "#warnings": [SCRIPT],
        "#values": [IMAGE, ODD, f"{SCRIPT} = {STYLE}", r"w\u202e\x00", f"0: {IMAGE}"],
        "#model": [f"{STYLE} ({IMAGE})"],
        "#uncertain": [STYLE, IMAGE],
        "#missing": [IMAGE],
    }.items():
        shown = page.locator(section).inner_text()
        assert [text for text in texts if text not in shown] == []
    assert {IMAGE, ODD} <= set(page.evaluate(IMAGE_TEXT))
