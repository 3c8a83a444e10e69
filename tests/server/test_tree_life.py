"""Trees beside other requests: busy branches, limits, expiry, guards and the end of the server."""

import contextlib
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from branching import ENDLESS, ROOTS, SNAPSHOTS, SPEC, Branch, ids_of, paths_of, plant
from serving import COMP, parse_events, serve, wait_for

KEY = "under-the-mat"
LIMITS = ["--max-trees", 3, "--max-branches", 12, "--max-tree-tokens", 400, "--max-upload", 1]


@pytest.fixture(scope="module")
def tight_server(quick_model):
    flags = ["-c", 256, "--sequences", 4, "--cache-seconds", 0, "--prefill-chunk", 8]
    with serve(quick_model, *flags, *LIMITS, key=KEY) as server:
        yield server


def is_empty(server):
    gauges = "branches", "cells_used", "parked_bytes"
    return not any(server.metric(name) for name in gauges)


@pytest.fixture
def tight(tight_server):
    """Each test prunes its trees, and then nothing may be left."""
    yield tight_server
    wait_for(lambda: is_empty(tight_server), 10)


def test_a_busy_branch_refuses_changes_and_a_disconnect_keeps_its_text(server):
    root = plant(server)
    busy, other = root.fork(n=2)
    with busy.growing(regex="[a-z]*") as reply:
        for _ in range(20):
            reply.readline()
        for route in "generate", "settings":
            assert busy.error(409, route)["code"] == "branch_busy"
        busy.error(409, "generate", stream=True)
        busy.error(409, "append", text="a")
        busy.error(409, "rewind", at=0)
        root.error(409, "grow", ids=[other.id, busy.id])
        other.error(409, "keep")
        for branch in busy, root:
            server.error(409, branch.path, method="DELETE")
            server.error(409, f"{branch.path}/snapshot")

        assert other.generate(max_tokens=2, ignore_eos=True)["completion_tokens"] == 2
        seen = busy.get()
        assert seen["busy"] and len(seen["tokens"]) >= 9
        (child,) = busy.fork()
        child.append(text=" 1, with none of the request's format")
        assert len(busy.next(at=3)["tokens"]) == 10
        assert busy.keep()["pruned"] == [other.id]
    after = busy.get()
    assert after["text"].startswith(seen["text"]) and len(after["tokens"]) < 8000
    assert (after["busy"], after["finish_reason"]) == (False, None)
    assert busy.append(text=" 2")["text"] == after["text"] + " 2"
    root.prune()


def test_stop_ends_some_branches_of_a_stream_and_frees_them_at_once(server):
    root = plant(server)
    with root.growing(n=3) as reply:
        a, b, c = (Branch(server, id) for id in root.get()["children"])
        assert b.stop()["stopped"] == [b.id]
        b.prune()
        assert a.get()["busy"]
        assert root.stop()["stopped"] == [a.id, c.id]
        text = c.text()
        root.prune()
        events = parse_events(reply.read())
    ends = [(event["id"], event["finish_reason"]) for event in events if event["type"] == "finish"]
    assert ends == [(b.id, None), (a.id, None), (c.id, None)] and events[-1]["type"] == "done"
    assert "".join(event["text"] for event in events if event.get("id") == c.id) == text


def test_a_search_that_is_stopped_or_left_adds_nothing(server):
    root = plant(server)
    with root.growing(search={"method": "vote", "width": 2}) as reply:
        root.error(409, "generate")
        assert root.stop()["stopped"] == [root.id]
        assert parse_events(reply.read())[-1]["type"] == "done"
    with root.growing(search={"method": "beam", "width": 2}):
        assert root.get()["busy"]
    assert (root.get()["children"], root.get()["busy"]) == ([], False)
    assert server.metric("task_branches") == 0


def test_an_append_is_read_in_chunks_beside_a_completion_and_is_whole_or_nothing(server):
    root = plant(server)
    body = ENDLESS | {"prompt": "Hi"}
    with contextlib.closing(server.begin(COMP, body)):
        wait_for(lambda: server.metric("tasks_running") == 1)
        with contextlib.closing(server.begin(f"{root.path}/append", {"tokens": [300] * 4000})) as c:
            wait_for(lambda: server.ask(root.path)["busy"])
            generated = server.metric("generated_tokens_total")
            wait_for(lambda: server.metric("generated_tokens_total") > generated + 2)
            assert root.stop()["stopped"] == [root.id]
            assert c.getresponse().status == 409
        assert root.text() == ""
        assert len(root.append(tokens=[300] * 200)["tokens"]) == 200
    server.wait_until_idle()
    assert server.metric("task_branches") == 0


def test_branches_and_completions_share_their_passes(server):
    def tokens_beyond_passes():
        return server.metric("generated_tokens_total") - server.metric("passes_total")

    root = plant(server)
    before = tokens_beyond_passes()
    with root.growing():
        server.complete(max_tokens=40, ignore_eos=True)
    assert tokens_beyond_passes() - before >= 39
    root.prune()


def test_more_branches_than_the_cache_holds_grow_at_once_and_do_not_mix(tight):
    def work(letter):
        root = plant(tight, prompt=f"{letter} " * 170, regex=f"{letter}[0-9]*", ignore_eos=True)
        children = root.fork(n=10)
        answer = root.grow(max_tokens=12)
        for child, choice in zip(children, answer["choices"], strict=True):
            assert child.text() == choice["text"] and choice["text"][0] == letter
            assert len(choice["text"]) == 12
        assert root.tree()["cells"]["used"] > 256
        root.prune()

    with ThreadPoolExecutor(4) as pool:
        completion = pool.submit(tight.complete, regex="x[0-9]{40}", max_tokens=50)
        list(pool.map(work, "abc"))
    assert len(completion.result()["choices"][0]["text"]) == 41


def test_one_of_many_requests_for_a_branch_gets_it(server):
    root = plant(server)
    body = ENDLESS | {"stream": True}
    with contextlib.ExitStack() as stack:
        begun = [server.begin(f"{root.path}/generate", body) for _ in range(8)]
        replies = [stack.enter_context(contextlib.closing(c)).getresponse() for c in begun]
        assert sorted(reply.status for reply in replies) == [200] + [409] * 7
        root.stop()
    root.prune()


def test_clients_that_edit_one_tree_at_random_and_disconnect_leave_nothing(tight):
    seed = int(os.environ.get("BOUGH_TEST_SEED", 1))
    print("seed", seed)
    root = plant(tight, ignore_eos=True, stop="e", temperature=2)
    moves = [
        ("/fork", {"n": 2}),
        ("/fork", {"at": 1, "token": 300}),
        ("/generate", {"max_tokens": 9, "n": 2, "regex": "[a-f]+"}),
        ("/generate", {"max_tokens": 9, "stream": True}),
        ("/generate", {"max_tokens": 4, "search": {"method": "beam", "width": 2}, "stream": True}),
        ("/grow", {"max_tokens": 5}),
        ("/append", {"text": " and so on" * 6}),
        ("/rewind", {"at": 1}),
        ("/next", {}),
        ("/stop", {}),
        ("/keep", {}),
        ("/snapshot", None),
        ("", None, "DELETE"),
    ]

    def work(client):
        draw, statuses = random.Random(f"{seed} {client}"), set()
        for _ in range(int(os.environ.get("BOUGH_TREE_MOVES", 15))):
            tree = tight.ask(f"{root.path}/tree")
            id, (route, *rest) = draw.choice(list(paths_of(tree))), draw.choice(moves)
            if route or id != root.id:
                with contextlib.closing(tight.begin(f"{ROOTS}/{id}{route}", *rest)) as connection:
                    if draw.random() < 0.8:
                        statuses.add(connection.getresponse().status)
        return statuses

    with ThreadPoolExecutor(6) as pool:
        assert {200} <= set().union(*pool.map(work, range(6))) <= {200, 400, 404, 409}
    tight.wait_until_idle()
    root.stop()
    root.prune()


def test_limits(tight):
    a, b, c = (plant(tight, ignore_eos=True) for _ in range(3))
    assert tight.error(429, ROOTS, {"prompt": "a"})["code"] == "too_many_trees"
    assert tight.error(429, SNAPSHOTS, a.download())["code"] == "too_many_trees"
    assert "--max-upload" in tight.error(413, SNAPSHOTS, bytes(2**20 + 1))["message"]

    a.fork(n=10)
    for route in "fork", "generate":
        assert "--max-branches" in a.error(400, route, n=2)["message"]
    assert len(a.fork()) == 1

    b.append(tokens=[300] * 245)
    assert b.generate(max_tokens=999)["completion_tokens"] == 256 - 245 - 4  # the context
    for route, fields in ("generate", {}), ("append", {"text": "a"}), ("fork", {"token": 300}):
        assert b.error(400, route, **fields)["code"] == "context_length_exceeded"
    (child,) = b.fork(at=0)
    child.append(tokens=[301] * 140)
    assert child.generate(max_tokens=999)["completion_tokens"] == 400 - 256 - 140  # the tree
    for route, fields in ("generate", {}), ("append", {"text": "a"}), ("fork", {"token": 300}):
        assert "--max-tree-tokens" in child.error(400, route, **fields)["message"]
    for root in a, b, c:
        root.prune()


def test_the_key_and_the_origin_guard_every_tree_route(tight):
    root = plant(tight)
    for path, methods in SPEC["paths"].items():
        for method in {"get", "post", "delete"} & set(methods):
            asked = (
                path.replace("{id}", root.id),
                b"{}" if method == "post" else None,
                method.upper(),
            )
            tight.error(403, *asked, headers={"Origin": "http://stranger.example"})
            if methods[method].get("security") != []:
                tight.error(401, *asked, headers={"Authorization": None})
    root.prune()


def test_a_tree_of_many_branches_comes_in_one_reply(server):
    root = plant(server, ignore_eos=True)
    root.generate(max_tokens=2)
    ids = root.ask("/fork", {"n": 600})["ids"]
    assert len(set(ids)) == 600
    assert root.error(400, "grow")["param"] == "ids"
    assert (
        len(server.ask(f"{root.path}/grow", {"ids": ids[:128], "max_tokens": 1})["choices"]) == 128
    )
    tree = server.ask(f"{ROOTS}/{ids[-1]}/tree")
    assert ids_of(tree["branches"]) == [root.id, *ids]
    assert (tree["cells"]["used"], tree["cells"]["unshared"]) == (6, 3600)
    assert len(root.prune()) == 601


def test_idle_trees_expire_and_the_rest_drain(quick_model):
    with serve(quick_model, "--tree-seconds", 1, "--cache-seconds", 0) as server:
        used, busy = plant(server), plant(server)
        with busy.growing():
            idle = plant(server)
            idle.generate(n=3, max_tokens=3)
            since = time.monotonic()
            wait_for(lambda: server.ask(used.path) and server.metric("tree_branches") == 2)
            assert time.monotonic() - since > 0.5
            server.error(404, idle.path)
            assert busy.tree()["idle_seconds"] == 1
        wait_for(lambda: is_empty(server))
        server.error(404, used.path)

        root = plant(server)
        body = ENDLESS | {"n": 2, "stream": True}
        with contextlib.closing(server.begin(f"{root.path}/generate", body)) as connection:
            reply = connection.getresponse()
            server.process.terminate()
            wait_for(lambda: "stopping" in server.log())
            server.error(503, root.path)
            server.process.terminate()
            assert parse_events(reply.read())[-1]["error"]["code"] == "shutting_down"
        server.process.wait()
