"""Uses the reports in the working folder in Chromium. The argument is a test sentence that looks like markup."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

MARKUP = sys.argv[1]


def check_text(page: Page) -> None:
    assert page.title() == "tiny"
    assert page.locator("img").count() == 0
    assert MARKUP in page.locator("#sentences dd").all_text_contents()
    assert f"0: {MARKUP}" in page.locator("option").all_text_contents()
    assert page.locator("#the-paper").count() == 0


def check_attention(page: Page) -> None:
    pictures = set()
    for control, options in [("Attention", range(3)), ("Layer", [0]), ("Sentence", [1])]:
        for index in options:
            page.select_option(f"select[name={control}]", index=index)
            assert page.locator(".lines g:has(line)").count() == page.locator(".lines [tabindex]").count() > 0
            pictures.add(page.inner_html(".lines"))
    assert len(pictures) == 5

    lines = page.locator(".lines line")
    both = lines.count()
    page.get_by_label("Head 1").uncheck()
    assert 0 < lines.count() < both
    page.locator(".lines [tabindex]").nth(1).focus()
    assert page.locator(".lines g:not([style*=none])").count() == 1


def check_curves(page: Page) -> None:
    legend = page.locator("#training .legend").first
    assert "at 20" in legend.inner_text()
    page.locator("#training svg").first.hover(position={"x": 1, "y": 50})
    assert "at 1" in legend.inner_text() and "at 20" not in legend.inner_text()


def check_comparison(page: Page) -> None:
    overlay, _, *by_setting = page.locator("#comparison svg").all()
    assert overlay.locator("polyline").count() == 5
    assert len(by_setting) == 2
    for plot in by_setting:
        assert (plot.locator(".dot").count(), plot.locator(".ring").count()) == (1, 3)
    page.locator("#comparison .key").first.focus()
    assert overlay.locator("polyline.faded").count() == 4


def check_layout(page: Page) -> None:
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


with sync_playwright() as playwright:
    # No name resolves, so that the browser's own services stay off the network too.
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
    )
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", complaints.append)
    # What the page's policy blocks is reported here.
    page.on("console", complaints.append)
    files = [Path(name).resolve().as_uri() for name in ("empty.html", "paper.html", "tiny-report.html")]
    page.goto(files[0])
    assert "Nothing to show" in page.inner_text("#training"), complaints
    page.goto(files[1])
    assert page.locator("#the-paper td", has_text="no result").count() == 4 + 2 * 20 + 2
    page.goto(files[2])
    for check in (check_text, check_attention, check_curves, check_comparison, check_layout):
        assert not complaints, complaints
        check(page)
    assert not complaints and requests == files, (complaints, requests)
