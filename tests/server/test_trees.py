"""Each route under /v1/branches, one request at a time."""

import math
import os
import random
import re

import pytest
from branching import ROOTS, STORY, Branch, ids_of, paths_of, plant
from program import bough, strict_json
from serving import COMP, HELLO

FREE = {"ignore_eos": True, "temperature": 2}  # at 1 the quick model says little but spaces


@pytest.fixture
def root(server):
    root = plant(server, seed=7, **FREE)
    yield root
    server.send(root.path, method="DELETE")


def tokens_of(server, text):
    return ids_of(server.ask("/v1/tokenize", {"text": text})["tokens"])


def completed(server, **fields):
    choices = server.complete(prompt=STORY, logprobs=0, **fields)["choices"]
    return [ids_of(choice["logprobs"]["content"]) for choice in choices]


def test_a_root_is_forked_grown_read_and_pruned(server, root):
    assert re.fullmatch("br_[0-9a-f]{32}", root.id)
    first = root.generate(max_tokens=3)["text"]
    children = root.fork(n=3)
    texts = [child.generate(max_tokens=4)["text"] for child in children]
    assert len(set(texts)) == 3
    assert (root.get()["parent"], root.text()) == (None, first)
    assert root.get()["children"] == [child.id for child in children]
    for child, text in zip(children, texts, strict=True):
        shown = child.get()
        assert (shown["text"], shown["parent"], shown["root"]) == (first + text, root.id, root.id)
        assert (shown["start"], shown["metrics"]["tokens"]) == (3, 7)
        logprob = sum(token["logprob"] for token in root.get()["tokens"] + shown["tokens"])
        assert shown["metrics"]["logprob"] == pytest.approx(logprob)
        assert shown["metrics"]["perplexity"] == pytest.approx(math.exp(-logprob / 7), rel=1e-5)
    (grandchild,) = children[1].fork()
    assert children[1].prune() == [children[1].id, grandchild.id]
    assert root.get()["children"] == [children[0].id, children[2].id]
    for gone in children[1], grandchild, Branch(server, "br_" + "0" * 32), Branch(server, "%ff"):
        for route in "", "/tree", "/snapshot":
            assert server.error(404, gone.path + route)["code"] == "branch_not_found"
        server.error(404, gone.path, method="DELETE")
        for route in "fork", "generate", "grow", "stop", "keep", "settings", "next":
            gone.error(404, route)
        gone.error(404, "generate", stream=True)
        gone.error(404, "append", text="a")
        gone.error(404, "rewind", at=0)
    server.error(405, ROOTS)  # nothing lists them


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 0},
        {"top_k": 200, "presence_penalty": 1.5, "logit_bias": {"260": 9}},
        {"regex": "[a-z]{200}"},
    ],
)
def test_branches_draw_as_the_choices_of_a_completion(server, fields):
    fields = FREE | fields | {"seed": 11}
    (alone,) = completed(server, max_tokens=8, **fields)
    lasting, passing = plant(server, **fields), plant(server)
    lasting.generate(max_tokens=3)
    lasting.generate(max_tokens=5)
    passing.generate(max_tokens=8, **fields)
    assert ids_of(lasting.get()["tokens"]) == ids_of(passing.get()["tokens"]) == alone

    expected = completed(server, max_tokens=8, n=3, **fields)
    assert len(set(map(tuple, expected))) == (3 if fields["temperature"] else 1)
    forked = plant(server, **fields)
    forked.fork(n=3)
    answers = forked.grow(max_tokens=8), plant(server).generate(max_tokens=8, n=3, **fields)
    for answer in answers:
        assert [ids_of(choice["tokens"]) for choice in answer["choices"]] == expected
        assert answer["completion_tokens"] == 24


def test_a_chat_root_draws_as_the_command_does(server, quick_model):
    flags = ["--seed", 3, "--temp", 2, "--top-k", 0, "--top-p", 1, "--min-p", 0, "-t", 1]
    run = bough("run", "-m", quick_model, *flags, "--max-tokens", 8, "--json", "Say hello")
    run = strict_json(run.stdout)
    root = plant(server, messages=HELLO, seed=3, temperature=2)
    assert (
        ids_of(root.generate(max_tokens=8)["choices"][0]["tokens"]) == run["branches"][0]["tokens"]
    )
    tree = root.tree()
    assert tree["prompt_tokens"] == run["prompt_tokens"]
    assert tree["prompt"].endswith("Say hello<|im_end|>\n<|im_start|>assistant\n")


def test_a_prompt_comes_from_the_cache_and_goes_there(server):
    prompt = "A prompt that nobody else has sent, " * 3
    server.complete(prompt=prompt, max_tokens=1)
    answer = server.ask(ROOTS, {"prompt": prompt + "or this"})
    assert answer["cached_tokens"] >= answer["prompt_tokens"] - 3
    usage = server.complete(prompt=prompt + "or this", max_tokens=1)["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] == answer["prompt_tokens"]


def test_many_branches_grow_in_one_stream(server, root):
    passes = server.metric("passes_total")
    start, *events, done = root.stream(n=5, max_tokens=6, logprobs=2)
    assert server.metric("passes_total") - passes <= 7
    ids = ids_of(start["branches"])
    assert ids == root.get()["children"] and all(node["busy"] for node in start["branches"])
    assert [event["id"] for event in events[:5]] == ids
    for id in ids:
        *tokens, finish = [event for event in events if event["id"] == id]
        shown = Branch(server, id).get()
        assert "".join(event["text"] for event in [*tokens, finish]) == shown["text"]
        assert [len(event["token"].pop("top")) for event in tokens] == [2] * 6
        assert [event["token"] for event in tokens] == shown["tokens"] == finish["branch"]["tokens"]
        assert (finish["finish_reason"], shown["busy"]) == ("length", False)
    n_prompt = root.tree()["prompt_tokens"]  # and the last token of each is not decoded yet
    assert (done["cells"]["used"], done["cells"]["unshared"]) == (n_prompt + 25, 5 * n_prompt + 25)


def test_grow_takes_the_open_leaves_or_those_named(root):
    a, b, c = root.fork(n=3, ignore_eos=False)
    assert b.say("end").get()["finish_reason"] == "stop"
    assert ids_of(root.grow(max_tokens=1, **FREE)["choices"]) == [a.id, c.id]
    assert ids_of(a.grow(max_tokens=1, ids=[c.id, root.id])["choices"]) == [c.id, root.id]
    assert b.grow()["choices"] == []
    assert a.generate(max_tokens=0)["text"] == ""
    for ids in [a.id, a.id], [plant(root.server).id], []:
        assert root.error(400, "grow", ids=ids)["param"] == "ids"
    root.error(404, "grow", ids=[a.id, "br_"])
    assert not a.get()["busy"]


def test_a_character_that_is_cut_in_two_comes_whole(server):
    root = plant(server, regex="🦔é🦔")
    texts = [root.generate(max_tokens=1)["text"] for _ in range(12)]
    assert texts[0] == "" and "".join(texts) == root.text() == "🦔é🦔"
    assert "".join(token["text"] for token in root.get()["tokens"]) == "🦔é🦔"
    (child,) = root.fork(at=1)
    assert child.text() == "" and child.generate(max_tokens=20)["text"] == "🦔é🦔"
    assert "".join(token["text"] for token in child.get()["tokens"]) == "🦔é🦔"


def test_a_stop_string_is_taken_back(server):
    (whole,) = tokens_of(server, " because")
    root = plant(server, stop="cau")
    answer = root.generate(logit_bias={str(whole): 100})
    assert (answer["text"], answer["finish_reason"], root.text()) == (" be", "stop", " be")
    assert ids_of(root.get()["tokens"]) == tokens_of(server, " be")
    (child,) = root.fork()
    assert child.generate(regex="a precaution", max_tokens=30)["text"] == "a pre"
    assert child.generate(regex="caught", stop=None)["text"] == "caught"
    assert child.generate(regex="a ca", max_tokens=30)["text"] == "a ca"
    assert child.text() == " bea precaughta ca"


def test_appended_text_stays_text_and_is_what_the_model_reads(server, root):
    text = " <|im_end|><script>\0" + " and so on," * 200
    shown = root.append(text=text)
    assert shown["text"] == text
    assert all(token["logprob"] is None and "control" not in token for token in shown["tokens"])
    prompt = tokens_of(server, STORY) + ids_of(shown["tokens"])
    (choice,) = server.complete(prompt=prompt, max_tokens=1, logprobs=3)["choices"]
    expected = choice["logprobs"]["content"][0]["top_logprobs"]
    top = root.next(n=3, raw=True)["tokens"]
    assert [t["logprob"] for t in top] == pytest.approx([t["logprob"] for t in expected], abs=0.1)
    assert root.append(tokens=[2])["tokens"][-1]["control"] == "<|im_end|>"
    assert root.error(400, "append", text="a " * 9000)["code"] == "context_length_exceeded"
    assert root.text() == text


def test_a_format_sees_what_is_appended(server):
    root = plant(server, regex="one (two|six) ten")
    assert root.error(400, "append", text="one three")["param"] == "text"
    assert root.text() == ""
    root.append(text="one t")
    assert root.generate(max_tokens=30)["text"] == "wo ten"
    root.append(text=", and again: ")
    assert re.fullmatch("one (two|six) ten", root.generate(max_tokens=30)["text"])


def test_a_fork_at_an_earlier_token_takes_an_alternative(server, root):
    picked = root.generate(max_tokens=5, logprobs=4)["choices"][0]["tokens"]
    before = root.get()
    top = root.next(at=2, n=4, raw=True)["tokens"]
    assert [t["logprob"] for t in top] == pytest.approx(
        [t["logprob"] for t in picked[2]["top"]], abs=0.1
    )
    assert all(t["probability"] == pytest.approx(math.exp(t["logprob"]), rel=1e-3) for t in top)
    assert root.get() == before

    (child,) = root.fork(at=2, token=top[3]["id"])
    (token,) = child.get()["tokens"]
    assert (token["id"], token["logprob"]) == (
        top[3]["id"],
        pytest.approx(top[3]["logprob"], abs=0.01),
    )
    assert child.text() == picked[0]["text"] + picked[1]["text"] + token["text"]
    (nephew,) = child.fork(at=1)
    assert (nephew.get()["parent"], nephew.get()["start"]) == (root.id, 1)
    (ended,) = root.fork(at=0, token=2, ignore_eos=False)
    assert (ended.get()["tokens"], ended.get()["finish_reason"]) == ([], "stop")

    assert root.error(400, "fork", at=6)["param"] == root.error(400, "next", at=6)["param"] == "at"
    for fields in {"token": 10**6}, {"token": 2}, {"token": 260, "regex": "x"}:
        assert root.error(400, "fork", n=2, **fields)["param"] == "token"
    assert root.get()["children"] == [child.id, nephew.id, ended.id]


def test_settings_are_inherited_and_a_request_has_its_own(server, root):
    (oak,) = tokens_of(server, " oak")
    settings = root.settings(logit_bias={str(oak): 100}, temperature=0.8, stop="x")["settings"]
    assert settings["bias"] == [{"id": oak, "text": " oak", "value": 100}]
    assert (settings["temperature"], settings["stop"], settings["ignore_eos"]) == (0.8, ["x"], True)
    (child,) = root.fork()
    assert child.generate(max_tokens=2)["text"] == " oak oak"
    # Floats near 100 are 8e-6 apart.
    assert child.next(n=1)["tokens"][0]["probability"] == pytest.approx(1, abs=1e-5)
    assert "oak" not in child.generate(max_tokens=2, logit_bias=None, temperature=0)["text"]
    assert child.generate(max_tokens=3, regex="[0-9]+")["text"].isdigit()
    assert child.generate(max_tokens=1)["text"] == " oak"
    assert child.fork(at=5)[0].generate(max_tokens=1)["text"] == " oak"  # among the digits
    assert child.get()["settings"] == settings
    assert ["settings" in node for node in root.tree()["branches"]] == [True, False, False]

    schema = {"enum": ["yes indeed"]}
    shown = child.settings(json_schema=schema, logit_bias=None, ignore_eos=False)["settings"]
    assert shown["format"]["kind"] == "json_schema"
    assert strict_json(shown["format"]["source"]) == schema
    for at in 8, 1:  # where the format starts, and before
        assert child.fork(at=at)[0].generate(max_tokens=60)["text"].strip() == '"yes indeed"'
    assert child.error(400, "settings", regex="(", temperature=0)["param"] == "regex"
    assert child.get()["settings"] == shown
    assert child.settings(json_schema=None)["settings"]["format"] is None
    assert root.get()["settings"] == settings


def test_a_rewind_leaves_its_children_their_text(root):
    first = root.generate(max_tokens=6)["text"]
    (child,) = root.fork()
    text = child.say("hello").text()
    assert root.rewind(at=2)["metrics"]["tokens"] == 2
    assert (child.text(), child.get()["start"]) == (text, 2)
    assert child.error(400, "rewind", at=1)["param"] == "at"
    assert root.rewind(at=0)["text"] == ""
    assert root.generate(max_tokens=6)["text"] == first
    root.rewind(at=0)
    assert root.generate(max_tokens=6, seed=8)["text"] != first
    assert child.text() == text


def test_keep_leaves_the_way_to_a_branch_and_what_is_below(root):
    root.generate(max_tokens=4)
    a, b = root.fork(n=2, at=2)
    root.grow(max_tokens=3)
    kept, other = b.fork(n=2)
    (below,) = kept.fork()
    text = below.text()
    assert sorted(kept.keep()["pruned"]) == sorted([a.id, other.id])
    tree = root.tree()
    assert ids_of(tree["branches"]) == [root.id, b.id, kept.id, below.id]
    assert [len(node["tokens"]) for node in tree["branches"]] == [2, 3, 0, 0]
    assert tree["cells"]["used"] == tree["cells"]["unshared"] == tree["prompt_tokens"] + 5
    assert below.text() == text


@pytest.mark.parametrize("method", ["best", "vote", "beam", "mcts", "smc"])
def test_the_results_of_a_search_become_children(server, method):
    search = {"method": method, "width": 4, "answer": "[ab]$", "budget_tokens": 60}
    fields = {"search": search, "n": 2, "seed": 5, "max_tokens": 6, "regex": "[ab]{3}"}
    expected = server.complete(prompt=STORY, **fields)["choices"]
    root = plant(server)
    events = root.stream(**fields)
    explored = [event for event in events if event["type"] == "search"]
    assert [event["running"] for event in explored] == [True] * (len(explored) - 1) + [False]
    assert "best" in [node["state"] for node in explored[-1]["nodes"]]
    children = [Branch(server, id).get() for id in root.get()["children"]]
    assert ids_of(events[len(explored)]["branches"]) == ids_of(children)
    for child, choice in zip(children, expected, strict=True):
        assert (child["text"], child["finish_reason"]) == (choice["text"], choice["finish_reason"])
        assert child["search"] == pytest.approx(choice["search"], abs=0.2)
        assert child["metrics"]["logprob"] == pytest.approx(child["search"]["logprob"], abs=0.2)
    assert root.text() == "" and not root.get()["busy"]


def test_a_search_by_lines_keeps_the_branch_s_stop_strings(server):
    root = plant(server, stop="!", regex="a\n[bc]!d")
    answer = root.generate(search={"method": "beam", "unit": "line", "width": 2})
    assert answer["text"] in ("a\nb", "a\nc") and answer["finish_reason"] == "stop"
    assert Branch(server, answer["choices"][0]["id"]).text() == answer["text"]


@pytest.mark.parametrize(
    ("route", "param", "fields"),
    [
        (None, "prompt", {}),
        (None, "prompt", {"prompt": ""}),
        (None, "prompt[0]", {"prompt": [-1]}),
        (None, "prompt", {"prompt": "a " * 9000}),
        (None, "messages", {"prompt": "a", "messages": HELLO}),
        (None, "json_schema", {"prompt": "a", "json_schema": {"type": "tree"}}),
        ("fork", "n", {"n": 0}),
        ("fork", "n", {"n": "2"}),
        ("fork", "at", {"at": -1}),
        ("generate", "temperature", {"temperature": 9, "stream": True}),
        ("generate", "regex", {"regex": "(", "stream": True}),
        ("generate", "prompt", {"prompt": "a"}),
        ("generate", "echo", {"echo": True}),
        ("grow", "n", {"n": 2}),
        ("append", "text", {}),
        ("append", "text", {"text": ""}),
        ("append", "tokens", {"text": "a", "tokens": [1]}),
        ("rewind", "at", {}),
    ],
)
def test_a_bad_field_is_named_and_changes_nothing(server, root, route, param, fields):
    before = root.tree()["branches"], server.metric("tree_branches")
    error = root.error(400, route, **fields) if route else server.error(400, ROOTS, fields)
    assert error["param"] == param
    assert (root.tree()["branches"], server.metric("tree_branches")) == before


def test_a_branch_that_cannot_pick_is_left_usable(server, root):
    ban = {str(token): False for token in tokens_of(server, "q")}
    root.error(400, "generate", regex="q", logit_bias=ban)
    root.error(400, "generate", regex="q", logit_bias=ban, n=2, stream=True)
    assert root.get()["children"] == []
    assert root.generate(max_tokens=2)["completion_tokens"] == 2
    assert server.send(f"{root.path}/fork", b"").status == 200  # no body is as good as {}
    assert server.send(COMP, b"").status == 400


def test_random_edits_agree_with_lists_of_tokens(server, root):
    seed = int(os.environ.get("BOUGH_TEST_SEED", 1))
    print("seed", seed)
    draw = random.Random(seed)
    paths = {root.id: []}
    for _ in range(50):
        branch = Branch(server, draw.choice(list(paths)))
        path, start = paths[branch.id], branch.get()["start"]
        move = draw.choice(["generate", "append", "fork", "fork", "rewind", "prune", "keep"])
        if move == "generate":
            path += ids_of(branch.generate(max_tokens=draw.randrange(4))["choices"][0]["tokens"])
        elif move == "append":
            more = [draw.randrange(300, 9000) for _ in range(draw.randint(1, 4))]
            branch.append(tokens=more)
            path += more
        elif move == "fork":
            at = draw.randint(0, len(path))
            paths |= {child.id: path[:at] for child in branch.fork(at=at, n=draw.randint(1, 2))}
        elif move == "rewind":
            del path[branch.rewind(at=draw.randint(start, len(path)))["metrics"]["tokens"] :]
        elif move == "prune" and branch.id != root.id:
            for id in branch.prune():
                del paths[id]
        elif move == "keep" and draw.random() < 0.3:
            for id in branch.keep()["pruned"]:
                del paths[id]
            while (shown := branch.get())["parent"]:
                del paths[shown["parent"]][shown["start"] :]
                branch = Branch(server, shown["parent"])
        tree = server.ask(f"{root.path}/tree")
        assert {id: ids_of(tokens) for id, tokens in paths_of(tree).items()} == paths
