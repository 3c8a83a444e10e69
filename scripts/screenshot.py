"""Retakes docs/page.png from the real page and model: `make screenshot`. Needs Chromium."""

from browsing import chromium
from playwright.sync_api import Page, expect
from program import REAL_MODEL, ROOT
from serving import serve

SEED = "3"
PATIENCE_MS = 120_000


def wait_for_rest(page: Page, n_cards: int) -> None:
    expect(page.get_by_role("treeitem")).to_have_count(n_cards)
    expect(page.locator(".card").last.locator(".tokens > span").first).to_be_attached()
    expect(page.locator("#stop")).to_be_hidden()


def stage(page: Page) -> None:
    """Four replies, a fork of the first, and the alternatives of a token in that fork."""
    page.get_by_text("More options").click()
    page.get_by_label("Seed").fill(SEED)
    page.get_by_label("Tokens", exact=True).fill("18")
    page.get_by_role("button", name="Grow the tree").click()
    wait_for_rest(page, 5)
    page.get_by_label("Tokens per step").fill("14")
    page.get_by_label("Branches per fork").fill("2")
    page.locator(".card footer").nth(1).click()
    page.get_by_role("button", name="Fork").click()
    wait_for_rest(page, 7)
    page.locator(".card").nth(3).locator("[data-tint='2'], [data-tint='3']").last.click()
    expect(page.locator("#choices button").first).to_be_focused()


def main() -> None:
    expect.set_options(timeout=PATIENCE_MS)
    with serve(REAL_MODEL) as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1240, "height": 680})
        page.goto(f"http://127.0.0.1:{server.port}/")
        stage(page)
        page.screenshot(path=ROOT / "docs" / "page.png")


if __name__ == "__main__":
    main()
