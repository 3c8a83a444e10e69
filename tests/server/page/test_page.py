"""The page in headless Chromium, against real servers on the loopback."""

import json
import math
import re
from collections import Counter

import pytest
from playwright.sync_api import expect
from program import REAL_MODEL
from serving import serve

MARKUP = '<script>alert(1)</script><img src=x onerror="alert(2)">'


@pytest.fixture(scope="module")
def server(browser, quick_model):
    with serve(quick_model) as server:
        yield server


@pytest.fixture(scope="module")
def real_server(browser):
    with serve(REAL_MODEL) as server:
        yield server


def text_of(branch):
    return "".join(token["text"] for token in branch["tokens"])


def seeded(tab, server, n=2, **fields):
    """Opens a tree that was made over HTTP: a root, and `n` children of five tokens."""
    body = {"prompt": "Once upon a time", "seed": 1, "ignore_eos": True} | fields
    root = server.ask("/v1/branches", body)["id"]
    ids = server.ask(f"/v1/branches/{root}/fork", {"n": n})["ids"]
    server.ask(f"/v1/branches/{root}/grow", {"ids": ids, "max_tokens": 5})
    tab.visit(server, root)
    tab.page.get_by_label("Tokens per step").fill("4")
    return tab.rest(n + 1)


def test_prompt_fork_alternative_prune_and_reload(tab, real_server):
    page, server = tab.page, real_server
    tab.visit(server)
    page.get_by_text("More options").click()
    page.get_by_label("Seed").fill("1")
    tab.plant("Give one tip for growing tomatoes.", 3, 6)
    branches = tab.rest(4)
    assert [len(branch["tokens"]) for branch in branches] == [0, 6, 6, 6]
    expect(tab.card(0)).to_contain_text("Give one tip for growing tomatoes.")
    tints = page.locator(".tokens > span").evaluate_all("(all) => all.map((s) => s.dataset.tint)")
    chances = [math.exp(token["logprob"]) for b in branches for token in b["tokens"]]
    assert tints == [str((p < 0.5) + (p < 0.2) + (p < 0.05)) for p in chances]
    cells = tab.served()["cells"]
    assert cells["unshared"] > 2 * cells["used"]
    expect(page.locator("#cells-used")).to_have_text(str(cells["used"]))
    expect(page.locator("#cells-saved")).to_have_text(str(cells["unshared"] - cells["used"]))
    assert float(page.locator("#rate").inner_text().replace(",", "")) > 0

    page.get_by_label("Tokens per step").fill("3")
    tab.card(1).locator("footer").click()
    tab.button("Fork ×3").click()
    assert [branch["start"] for branch in tab.rest(7)] == [0, 0, 6, 6, 6, 0, 0]

    last = branches[3]
    tab.card(6).locator(".tokens > span").nth(2).click()
    offered = server.ask(f"/v1/branches/{last['id']}/next", {"at": 2, "n": 8})["tokens"]
    rows = page.locator("#choices button")
    expect(rows).to_have_count(8)
    expect(rows.nth(3)).to_contain_text(offered[3]["text"].strip())
    rows.nth(3).click()
    fork = tab.rest(8)[-1]
    assert (fork["parent"], fork["start"]) == (last["id"], 2)
    assert (fork["tokens"][0]["id"], len(fork["tokens"])) == (offered[3]["id"], 4)

    tab.card(1).locator("footer > span").nth(1).click()
    tab.button("Prune").click()
    page.get_by_role("dialog").get_by_role("button", name="Prune").click()
    kept = tab.rest(4)
    server.error(404, f"/v1/branches/{branches[1]['id']}")

    page.reload()
    assert tab.rest(4) == kept
    expect(tab.card(0)).to_contain_text("Give one tip for growing tomatoes.")


def test_the_keyboard_alone(tab, server):
    page, press = tab.page, tab.page.keyboard.press
    _, first, second = seeded(tab, server)
    tab.items.first.focus()
    press("End")
    press("ArrowUp")
    expect(tab.items.nth(1)).to_be_focused()
    assert tab.selected.evaluate("(card) => getComputedStyle(card).outlineStyle") == "solid"

    press("Enter")
    press("ArrowRight")
    expect(page.locator("#choices button").first).to_be_focused()
    press("ArrowDown")
    press("Enter")
    fork = tab.rest(4)[2]
    offered = server.ask(f"/v1/branches/{first['id']}/next", {"at": 1})["tokens"]
    assert (fork["start"], fork["tokens"][0]["id"]) == (1, offered[1]["id"])
    expect(tab.items.nth(2)).to_be_focused()

    press("g")
    expect(tab.selected.locator(".tokens > span")).to_have_count(9)
    tab.rest(4)
    press("f")
    tab.rest(7)
    press("ArrowLeft")
    expect(tab.items.nth(2)).to_have_attribute("aria-expanded", "false")
    press("ArrowDown")
    press("Enter")
    press("Escape")
    expect(tab.items.last).to_be_focused()

    press("k")
    press("Enter")
    assert tab.rest(2)[1]["id"] == second["id"]
    press("Delete")
    tab.rest(1)
    expect(tab.items.first).to_be_focused()
    press("Tab")
    expect(tab.button("Go on")).to_be_focused()


def test_an_edit_adds_in_place_and_changes_in_a_fork(tab, server):
    seeded(tab, server, n=1, regex="[a-z ]{300}")
    editor = tab.page.get_by_label("Text of this branch")

    def edit(change, count):
        tab.button("Edit").click()
        text = change(editor.input_value())
        editor.fill(text)
        tab.button("Go on from here").click()
        expect(editor).to_be_hidden()
        branch = server.ask(f"/v1/branches/{tab.rest(count)[-1]['id']}")
        assert branch["text"].startswith(text) and branch["text"] != text
        return branch

    tab.card(1).locator("footer").click()
    before = edit(lambda text: text + " and", 2)
    assert edit(lambda text: text.rpartition(" and")[0] + " or", 3)["start"] == 5
    assert server.ask(f"/v1/branches/{before['id']}")["text"] == before["text"]

    tab.tolerated = "status of 400"
    tab.button("Edit").click()
    editor.fill("NOT IN THE FORMAT")
    tab.button("Go on from here").click()
    expect(tab.page.locator("#editor-error")).to_contain_text("text: ")
    expect(editor).to_have_value("NOT IN THE FORMAT")
    tab.rest(3)


def test_temperature_bias_and_schema_on_a_branch(tab, server):
    page = tab.page
    seeded(tab, server, ignore_eos=False)
    tab.tolerated = "status of 400"
    tab.card(1).locator("footer").click()
    page.get_by_text("Temperature, bias, schema").click()
    page.get_by_role("slider").fill("0.25")
    page.get_by_label("Word to bias").fill("cat")
    page.get_by_label("Format of what follows").select_option("JSON Schema")
    page.get_by_label("Its source").fill('{"const": ')
    tab.button("Apply").click()
    expect(page.locator("#settings-error")).to_contain_text("json_schema")

    page.get_by_label("Its source").fill('{"const": 7}')
    tab.button("Apply").click()
    expect(tab.selected).to_contain_text("temperature 0.25 · bias · schema")
    tab.button("Go on").click()
    expect(tab.selected).to_contain_text("ended")
    _, steered, other = tab.rest(3)
    assert json.loads(text_of({"tokens": steered["tokens"][5:]})) == 7
    biases = {entry["text"]: entry["value"] for entry in steered["settings"]["bias"]}
    assert biases == {"cat": False, " cat": False} and "settings" not in other

    tab.button("Remove the bias: cat").click()
    expect(page.locator("#biases li")).to_have_text(["·cat banned ×"])


def test_a_vote_is_counted(tab, server):
    root = server.ask("/v1/branches", {"prompt": "Hi", "regex": "[ab]{3}", "seed": 2})["id"]
    tab.visit(server, root)
    tab.page.get_by_text("Vote or search from here").click()
    tab.page.get_by_label("Answer pattern (optional)").fill("[ab]$")
    tab.button("Run").click()
    expect(tab.page.get_by_text("Result of the vote")).to_be_visible()
    expect(tab.page.locator("#stop")).to_be_hidden()
    votes = Counter()
    for branch in tab.rest(len(tab.served()["branches"]))[1:]:
        votes[text_of(branch)[-1]] += branch["search"]["samples"]
    assert votes.total() == 8
    rows = [re.compile(f"^{answer}{n} votes?$") for answer, n in votes.most_common()]
    expect(tab.page.locator("#ranking button")).to_have_text(rows)


def test_a_search_is_watched_and_growth_is_stopped(tab, real_server):
    """The real model is slow enough that neither can end first."""
    page = tab.page
    seeded(tab, real_server)
    page.get_by_label("Tokens per step").fill("2000")
    tab.button("Go on ×2").click()
    for index in (1, 2):
        expect(tab.card(index).locator(".tokens > span").nth(8)).to_be_attached()
    tab.button("Stop").click()
    assert all(b["finish_reason"] is None and len(b["tokens"]) > 8 for b in tab.rest(3)[1:])

    page.get_by_text("Vote or search from here").click()
    page.locator("#method").select_option("Beam search")
    tab.button("Run").click()
    expect(page.locator(".trial").nth(3)).to_be_attached()
    tab.button("Stop").click()
    expect(page.locator("#stop")).to_be_hidden()
    expect(page.locator(".trial")).to_have_count(0)
    tab.rest(len(tab.served()["branches"]))


def test_download_and_upload(tab, server, tmp_path):
    before, url = seeded(tab, server), tab.page.url
    with tab.page.expect_download() as download:
        tab.button("Download").click()
    tab.button("New").click()
    tab.tolerated = "status of 400"
    (tmp_path / "notes.txt").write_text("no snapshot " * 100)
    tab.page.locator("#file").set_input_files(tmp_path / "notes.txt")
    expect(tab.page.get_by_role("alert").first).to_contain_text("snapshot")
    tab.page.locator("#file").set_input_files(download.value.path())
    assert list(map(text_of, tab.rest(3))) == list(map(text_of, before))
    assert tab.page.url != url


def test_markup_stays_text_on_a_narrow_dark_screen(tab, server):
    page = tab.page
    page.set_viewport_size({"width": 360, "height": 640})
    tab.visit(server)
    paper = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(paper)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(paper) != light
    page.get_by_text("More options").click()
    page.get_by_label("JSON Schema that").fill(json.dumps({"const": MARKUP}))
    page.locator("#start-method").select_option("Vote")
    tab.plant(MARKUP, 1, 80)
    assert json.loads(text_of(tab.rest(2)[1])) == MARKUP
    for place in (tab.card(0), tab.card(1), page.locator("#ranking")):
        expect(place).to_contain_text("<script>alert(1)</script><img src=x")
    assert page.locator("main :is(script, img)").count() == 0

    tab.card(1).locator(".tokens > span").last.click()
    expect(page.locator("#choices button").first).to_be_visible()
    for part in ("header", "#alternatives", "#prune", "#cells", "[aria-selected=true] > .card"):
        box = page.locator(part).bounding_box()
        assert box["x"] >= 0 and box["x"] + box["width"] <= 360, part
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_key_and_a_server_that_goes_away(tab, quick_model):
    page = tab.page
    tab.tolerated = "status of (401|404|503)|net::ERR_"
    key, editor = page.get_by_label("API key", exact=True), page.get_by_label("Text of this branch")
    with serve(quick_model, key="sesame") as server:
        tab.visit(server)
        key.fill("barley")
        key.press("Enter")
        expect(page.get_by_text("The server refused that key.")).to_be_visible()
        key.fill("sesame")
        key.press("Enter")
        tab.plant("A prompt worth keeping", 2, 2)
        tab.rest(3)
        page.reload()
        tab.rest(3)
        tab.button("Edit").click()
        editor.fill("Words worth keeping")

    tab.button("Go on from here").click()
    expect(page.locator("#offline")).to_be_visible()
    expect(editor).to_have_value("Words worth keeping")
    tab.button("Cancel").click()

    with serve(quick_model, "--port", server.port, key="sesame") as tab.server:
        expect(page.locator("#offline")).to_be_hidden()
        expect(page.locator("#notice")).to_contain_text("no longer has this tree")
        expect(tab.items).to_have_count(3)
        page.reload()
        expect(page.locator("#notice")).to_contain_text(re.compile(r"expire after \d+ \w+ without"))
        expect(page.locator("#prompt")).to_have_value("A prompt worth keeping")
        tab.button("Grow the tree").click()
        tab.rest(3)
    assert not any("sesame" in url for url in [page.url, *tab.urls])


NOTE_TOUCHED_CARDS = """() => {
    window.touched = new Set();
    const note = ({ target }) => touched.add(target.closest("li"));
    new MutationObserver((records) => records.forEach(note)).observe(
        document.getElementById("tree"), { subtree: true, childList: true, attributes: true });
}"""
NEXT_FRAME = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def test_500_nodes(tab, server):
    """Prints the CPU time of the page's thread, which other load on the machine hardly changes."""
    page = tab.page
    root = server.ask("/v1/branches", {"prompt": "Hi", "ignore_eos": True, "seed": 1})["id"]
    for parent in server.ask(f"/v1/branches/{root}/fork", {"n": 20})["ids"]:
        server.ask(f"/v1/branches/{parent}/append", {"text": " A bough with twigs on it"})
        server.ask(f"/v1/branches/{parent}/generate", {"n": 24, "max_tokens": 4})
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def spent_ms():
        page.evaluate(NEXT_FRAME)
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return 1000 * next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    tab.visit(server, root)
    expect(tab.items).to_have_count(501)
    loaded_ms = spent_ms()
    for key in ["End"] + 9 * ["ArrowUp"]:
        page.keyboard.press(key)
        page.evaluate(NEXT_FRAME)
    key_ms = (spent_ms() - loaded_ms) / 10
    print(f"loading: {loaded_ms:.0f} ms, a move of the selection: {key_ms:.0f} ms")
    assert key_ms < 100
    expect(tab.selected).to_be_in_viewport()
    expect(tab.card(1).locator("[data-tint=typed]").first).to_have_text("A")

    page.evaluate(NOTE_TOUCHED_CARDS)
    page.keyboard.press("g")
    expect(tab.selected.locator(".tokens > span")).to_have_count(4 + 24)
    tab.rest(501)
    assert page.evaluate("touched.size") == 1

    height = page.locator("#tree").bounding_box()["height"]
    page.locator("#compact").check()
    assert page.locator("#tree").bounding_box()["height"] < 0.6 * height
    expect(tab.selected).to_be_in_viewport()
