import os
import re

import pytest
from browsing import chromium, find_chromium
from playwright.sync_api import expect

PATIENCE_MS = 60_000


@pytest.fixture(scope="session")
def browser():
    if not find_chromium():
        if os.environ.get("BOUGH_REQUIRE_CHROMIUM"):
            pytest.fail("BOUGH_REQUIRE_CHROMIUM is set, and there is no chromium on PATH")
        pytest.skip("the page's test needs Chromium: apt-get install chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield browser


class Tab:
    """A browser's tab on a server, and the steps that many tests take in it."""

    def __init__(self, page):
        self.page, self.errors, self.urls = page, [], []
        self.tolerated = "$^"  # failed requests that the test brings about, which Chromium logs
        self.items = page.locator("[role=treeitem]:not(.trial)")
        self.selected = page.locator("[aria-selected=true] > .card")
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda m: m.type in ("error", "warning") and self.errors.append(m.text))
        page.on("request", lambda request: self.urls.append(request.url))
        page.on("dialog", lambda dialog: (self.errors.append("an alert"), dialog.dismiss()))

    def visit(self, server, root=""):
        self.server, self.origin = server, f"http://127.0.0.1:{server.port}/"
        self.page.goto(self.origin + (root and f"#{root}"))

    def button(self, name):
        return self.page.get_by_role("button", name=re.compile(f"^{name}"))

    def card(self, index):
        return self.items.nth(index).locator("> .card")

    def plant(self, prompt, count, length):
        self.page.get_by_role("textbox", name="Prompt").fill(prompt)
        self.page.get_by_label("Branches", exact=True).first.fill(str(count))
        self.page.get_by_label("Tokens", exact=True).fill(str(length))
        self.button("Grow the tree").click()

    def served(self):
        return self.server.ask(f"/v1/branches/{self.page.url.split('#')[1]}/tree")

    def drawn(self):
        """Each card's depth and the texts of its tokens."""
        return self.items.evaluate_all(
            """(items) => items.map((item) => {
                let depth = 0;
                for (let up = item; (up = up.parentElement.closest("li")); ) depth++;
                const spans = item.querySelector(".tokens").children;
                const spaced = (span) => span.previousSibling.data + span.textContent;
                return [depth, [...spans].map(spaced)];
            })"""
        )

    def rest(self, count):
        """Waits for `count` cards at rest, and gives the server's branches, which they equal."""
        expect(self.items).to_have_count(count)
        expect(self.page.locator("#stop")).to_be_hidden()
        branches, depths = self.served()["branches"], {None: -1}
        for branch in branches:
            depths[branch["id"]] = depths[branch["parent"]] + 1
        assert self.drawn() == [
            [depths[b["id"]], [token.get("control", token["text"]) for token in b["tokens"]]]
            for b in branches
        ]
        return branches


@pytest.fixture
def tab(browser):
    """No test may log an error, or ask anything of another origin."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        tab = Tab(context.new_page())
        yield tab
    assert [error for error in tab.errors if not re.search(tab.tolerated, error)] == []
    assert tab.urls and all(url.removeprefix("blob:").startswith(tab.origin) for url in tab.urls)
