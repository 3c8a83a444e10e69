"""deploy/nginx.conf in a real nginx, before two servers that call their model "a" and "b"."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from program import ROOT
from serving import CHAT, COMP, HELLO, Server, forced, serve, wait_for

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
KEY = "sesame"
MIB = 1 << 20
N = 24  # keys; the chance that they all hash to one replica is about one in a million

# Token 3 is a control token, which has no text. So no buffer fills up after the first event.
SILENT_STREAM = {"messages": HELLO, "stream": True, "logit_bias": {"3": 100}, "max_tokens": 8000}

# What a distribution's own file has, with every path in the test's folder.
MAIN = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    include bough.conf;
}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def nginx(a, b):
    text, port = (ROOT / "deploy" / "nginx.conf").read_text(), free_port()
    for old, new in [(8000, port), (8081, a.port), (8082, b.port)]:
        assert text.count(f"127.0.0.1:{old};") == 1
        text = text.replace(f"127.0.0.1:{old};", f"127.0.0.1:{new} ;")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "bough.conf").write_text(text)
        (folder / "main.conf").write_text(MAIN)
        log = folder / "log"
        with log.open("w") as file:
            command = [NGINX, "-p", folder, "-c", "main.conf", "-e", "stderr"]
            process = subprocess.Popen(command, stderr=file)
        try:
            wait_for(lambda: process.poll() is not None or (folder / "nginx.pid").exists())
            assert process.poll() is None, log.read_text()
            proxy = Server(process, log, KEY, port)
            with proxy.client:
                yield proxy
        finally:
            process.kill()
            process.wait()


def replica(model, name):
    return serve(model, "--alias", name, "--sequences", 4, key=KEY)


@pytest.fixture(scope="module", autouse=True)
def needs_nginx():
    if not NGINX:
        if os.environ.get("BOUGH_REQUIRE_NGINX"):
            pytest.fail("BOUGH_REQUIRE_NGINX is set, and there is no nginx on PATH")
        pytest.skip("the test of replicas needs nginx: apt-get install nginx")


@pytest.fixture(scope="module")
def replicas(quick_model):
    with replica(quick_model, "a") as a, replica(quick_model, "b") as b:
        yield {"a": a, "b": b}


@pytest.fixture
def proxy(replicas):
    with nginx(*replicas.values()) as proxy:
        yield proxy


def chat(proxy, messages, **options):
    create = proxy.client.chat.completions.create
    return create(model="any", messages=messages, max_tokens=1, **options)


def user(content):
    return {"role": "user", "content": content}


def reversed_user(content):
    return {"content": content, "role": "user"}


def user_in_parts(content):
    return user([{"type": "text", "text": content}])


def reversed_user_in_parts(content):
    return reversed_user([{"type": "text", "text": content}])


@pytest.mark.parametrize("form", [user, reversed_user, user_in_parts, reversed_user_in_parts])
def test_a_plain_clients_conversations_stay_where_they_are_cached(proxy, form):
    homes = set()
    for i in range(N):
        messages = [{"role": "system", "content": 'Say "role": "user", "content": "no".'}]
        messages.append(form(f'A "fern"\\\n{form.__name__} {i}'))
        last = chat(proxy, messages)
        for turn in range(2):
            messages += [{"role": "assistant", "content": "Yes."}, form(f"And {turn}?")]
            answer = chat(proxy, messages)
            assert answer.model == last.model
            assert answer.usage.prompt_tokens_details.cached_tokens >= last.usage.prompt_tokens
            last = answer
        homes.add(last.model)
    assert homes == {"a", "b"}


@pytest.mark.parametrize(
    "key",
    [
        lambda i: {"prompt_cache_key": f"k{i}"},
        lambda i: {"extra_headers": {"X-Conversation": f"{i}"}},
    ],
    ids=["field", "header"],
)
def test_a_key_counts_for_more_than_the_messages(proxy, key):
    homes = [{chat(proxy, [user(text)], **key(i)).model for text in "xyz"} for i in range(N)]
    assert {frozenset(home) for home in homes} == {frozenset("a"), frozenset("b")}


def test_requests_without_a_key_take_turns(proxy):
    assert sorted(proxy.complete(max_tokens=1)["model"] for _ in range(4)) == list("aabb")


def test_the_largest_body_keeps_its_key_and_a_larger_one_is_refused(proxy):
    body = json.dumps({"messages": HELLO, "max_tokens": 1}).encode()
    home = proxy.ask(CHAT, body)["model"]
    assert [proxy.ask(CHAT, body.rjust(16 * MIB))["model"] for _ in range(2)] == [home, home]
    assert proxy.error(413, CHAT, body.rjust(16 * MIB + 1))["code"] == "body_too_large"


@pytest.mark.parametrize("path", [CHAT, "/v1/snapshots"])
def test_a_refusal_of_a_large_body_gets_through_and_fails_no_replica(proxy, path):
    for _ in range(3):
        error = proxy.error(401, path, bytes(16 * MIB), headers={"Authorization": "Bearer no"})
        assert error["code"] == "invalid_api_key"
    assert {proxy.complete(max_tokens=1)["model"] for _ in range(2)} == {"a", "b"}


def test_a_stream_comes_as_it_is_made_and_ends_with_its_client(proxy, replicas):
    with contextlib.closing(proxy.begin(CHAT, SILENT_STREAM)) as connection:
        first = json.loads(connection.getresponse().readline().removeprefix(b"data: "))
        home = replicas[first["model"]]
        assert home.metric("tasks_running") == 1
        cancelled = home.metric("tasks_cancelled_total")
    home.wait_until_idle()
    assert home.metric("tasks_cancelled_total") == cancelled + 1

    chunks = proxy.stream(COMP, **forced("One fern, two ferns."))
    pieces = [chunk["choices"][0]["text"] for chunk in chunks]
    assert "".join(pieces) == "One fern, two ferns." and len(pieces) > 4


def test_a_tree_is_found_on_whichever_replica_has_it(proxy, replicas):
    for home in replicas.values():  # the client's address hashes to just one of them
        root = "/v1/branches/" + home.ask("/v1/branches", {"prompt": "Hi"})["id"]
        ids = proxy.ask(f"{root}/fork", {"n": 2})["ids"]
        events = proxy.send(f"{root}/grow", forced("fern") | {"stream": True}).body
        assert events.endswith(b"data: [DONE]\n\n")
        assert home.ask(root)["children"] == ids
        assert [proxy.ask(f"/v1/branches/{each}")["text"] for each in ids] == ["fern", "fern"]
        assert proxy.send(root, method="DELETE").status == 200
        assert proxy.error(404, root)["code"] == "branch_not_found"


def test_a_snapshot_may_be_larger_than_another_body(proxy):
    root = proxy.ask("/v1/branches", {"prompt": "Hi"})["id"]
    proxy.ask(f"/v1/branches/{root}/generate", forced("fern"))
    copy = proxy.ask("/v1/snapshots", proxy.send(f"/v1/branches/{root}/snapshot").body)["id"]
    assert proxy.ask(f"/v1/branches/{copy}")["text"] == "fern"
    assert "not a snapshot" in proxy.error(400, "/v1/snapshots", bytes(17 * MIB))["message"]


def test_the_page_may_call_through_the_proxy_and_no_other(proxy):
    assert proxy.send("/").body == (ROOT / "server/page/files/index.html").read_bytes()
    origin = f"http://127.0.0.1:{proxy.port}"
    assert proxy.send("/v1/branches", {"prompt": "Hi"}, headers={"Origin": origin}).status == 200
    proxy.error(403, "/v1/branches", {"prompt": "Hi"}, headers={"Origin": "http://localhost:1"})


@pytest.mark.parametrize("is_draining", [False, True], ids=["dead", "draining"])
def test_a_replica_that_has_gone_is_passed_over(quick_model, replicas, is_draining):
    def homes():
        return {chat(proxy, [user(f"Fern {i}")]).model for i in range(N)}

    with replica(quick_model, "c") as c, nginx(replicas["a"], c) as proxy:
        assert homes() == {"a", "c"}
        tree = replicas["a"].ask("/v1/branches", {"prompt": "Hi"})["id"]
        with contextlib.ExitStack() as stack:
            if is_draining:
                stack.enter_context(contextlib.closing(c.begin(CHAT, SILENT_STREAM)))
                wait_for(lambda: c.metric("tasks_running"))
            c.process.terminate()
            if is_draining:
                wait_for(lambda: c.send("/health").status == 503)
            else:
                c.process.wait()
            assert homes() == {"a"}
            assert proxy.ask(f"/v1/branches/{tree}")["id"] == tree
        c.process.wait()
