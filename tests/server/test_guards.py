"""Who gets in, the limits, clients that leave, and stopping."""

import contextlib
import json
import re
import signal
import time

import openai
import pytest
from program import ROOT, bough, real_model, refusal
from prometheus_client.parser import text_string_to_metric_families
from serving import CHAT, COMP, EMBED, HELLO, RERANK, forced, parse_events, serve, wait_for

KEY, FRIEND = "sk-fern", "https://garden.example"
SHORT = {"prompt": "Hi", "max_tokens": 2}
ENDLESS = {"prompt": "Hi", "max_tokens": 100000, "ignore_eos": True}


@pytest.fixture(scope="module")
def tight(quick_model):
    """One seat, and low limits."""
    limits = ["--sequences", 1, "--max-queue", 2, "--max-body", 1, "--max-n", 4, "--strict"]
    limits += ["--idle-seconds", 1, "--max-connections", 12]
    access = ["--allow-origin", FRIEND, "--allow-host", "shed.example"]
    with serve(quick_model, *limits, *access, key=KEY) as server:
        yield server


@contextlib.contextmanager
def running(server, body):
    with contextlib.closing(server.begin(COMP, body)) as connection:
        wait_for(lambda: server.metric("tasks_running") == 1)
        yield connection


def test_the_key_guards_the_routes_but_not_health(tight):
    posts = [(path, {}) for path in (COMP, CHAT, EMBED, RERANK)]
    for path, body in [*posts, ("/v1/models", None), ("/metrics", None), ("/nowhere", None)]:
        for value in None, "Bearer", f"Bearer {KEY}x", f"Bearer {KEY[:-1]}", f"Basic {KEY}", KEY:
            error = tight.error(401, path, body, headers={"Authorization": value})
            assert error["code"] == "invalid_api_key"
    assert tight.send("/health", headers={"Authorization": None}).body == b'{"status":"ok"}'
    assert tight.send("/v1/models", headers={"Authorization": f"bearer {KEY}"}).status == 200
    with pytest.raises(openai.AuthenticationError):
        tight.client.with_options(api_key="other").models.list()


def test_paths_and_methods(server):
    for path in "/chat/completions", "/v1" + CHAT:
        assert "base URL" in server.error(404, path, {})["message"]
    assert CHAT in server.error(404, "/v1/responses", {})["message"]
    assert "/openapi.json" in server.error(404, "/v1/files")["message"]
    assert server.send(CHAT).headers["Allow"] == "POST"
    server.error(405, "/health", {})
    head = server.send("/health?probe=1", method="HEAD")
    assert (head.status, head.body) == (200, b"")


def test_pages_of_other_origins_are_refused(server):
    n_done = server.metric("tasks_done_total")
    for origin in FRIEND, "null", f"http://127.0.0.1:{server.port + 1}":
        headers = {"Origin": origin, "Content-Type": "text/plain"}  # needs no preflight
        assert server.error(403, COMP, SHORT, headers=headers)["code"] == "origin_not_allowed"
        preflight = server.send(COMP, method="OPTIONS", headers=headers)
        assert preflight.status == 403 and "Access-Control-Allow-Origin" not in preflight.headers
    assert server.metric("tasks_done_total") == n_done
    assert (
        server.send(COMP, SHORT, headers={"Origin": f"http://127.0.0.1:{server.port}"}).status
        == 200
    )


def test_an_allowed_origin_gets_its_preflight_and_can_read_errors(tight):
    asking = {"Origin": FRIEND, "Authorization": None}
    names = "authorization,content-type"
    reply = tight.send(
        COMP, method="OPTIONS", headers=asking | {"Access-Control-Request-Headers": names}
    )
    assert (reply.status, reply.headers["Access-Control-Allow-Methods"]) == (204, "POST")
    assert reply.headers["Access-Control-Allow-Headers"] == names
    for headers, status in (asking, 401), ({"Origin": FRIEND}, 200):
        reply = tight.send(COMP, SHORT, headers=headers)
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (status, FRIEND)
    tight.error(403, COMP, SHORT, headers={"Origin": FRIEND + ".test"})


def test_a_foreign_host_header_is_refused(server, tight):
    for host in "shed.example", "localhost.example:80", "127.0.0.1.example", "a" * 300:
        headers = {"Host": host, "Origin": f"http://{host}"}
        assert server.error(403, COMP, SHORT, headers=headers)["code"] == "host_not_allowed"
    for host in "localhost:1", "app.LOCALHOST", "[::1]:80", "127.0.0.1":
        assert server.send("/health", headers={"Host": host}).status == 200
    assert tight.send("/health", headers={"Host": "shed.example:443"}).status == 200


def test_the_limits_of_a_body(server, tight):
    at_limit = json.dumps(SHORT).encode().ljust(1 << 20)
    tight.ask(COMP, at_limit)
    for body in at_limit + b" ", at_limit * 20, iter([at_limit, b" "]):  # the last is chunked
        assert "--max-body" in tight.error(413, COMP, body)["message"]
    tight.error(413, COMP, b"", headers={"Content-Length": str(1 << 40)})
    assert "values" in server.error(413, COMP, b"[" + b"0," * (1 << 21) + b"0]")["message"]
    assert "4" in tight.refusal(COMP, "n", n=5)
    assert len(tight.complete(n=4, max_tokens=1)["choices"]) == 4


def test_strict_refuses_unknown_fields(tight):
    tight.refusal(COMP, "temprature", temprature=0)
    tight.complete(max_tokens=1, user="u", made_up=None)


@pytest.mark.parametrize("stream", [False, True])
def test_b38_a_closed_connection_frees_its_branches(tight, stream):
    n_cancelled = tight.metric("tasks_cancelled_total")
    with running(tight, ENDLESS | {"stream": stream}):
        pass
    tight.ask(COMP, SHORT)
    tight.wait_until_idle()
    assert tight.metric("task_branches") == 0
    assert tight.metric("tasks_cancelled_total") == n_cancelled + 1
    assert tight.metric("http_requests_total", status="499") > 0


def test_b39_a_queued_request_that_leaves_is_never_decoded(tight):
    first = {"prompt": "A", "max_tokens": 250, "ignore_eos": True, "temperature": 0}
    alone = tight.complete(**first)["choices"][0]["text"]
    tight.wait_until_idle()
    n_read = tight.metric("prompt_tokens_total")
    with running(tight, first | {"stream": True}) as connection:
        with contextlib.closing(tight.begin(COMP, SHORT | {"prompt": "B, who leaves"})):
            wait_for(lambda: tight.metric("tasks_queued") == 1)
        chunks = parse_events(connection.getresponse().read())
    assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == alone
    tight.wait_until_idle()
    assert tight.metric("prompt_tokens_total") == n_read + 1


def test_a_full_queue_is_429(tight):
    with running(tight, ENDLESS), contextlib.ExitStack() as waiting:
        for _ in range(2):
            waiting.enter_context(contextlib.closing(tight.begin(COMP, ENDLESS)))
        wait_for(lambda: tight.metric("tasks_queued") == 2)
        reply = tight.send(COMP, SHORT | {"stream": True})
        assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
    tight.wait_until_idle()
    tight.ask(COMP, SHORT)


def test_idle_connections_are_bounded_and_dropped_but_busy_ones_stay(tight):
    with running(tight, ENDLESS) as busy, contextlib.ExitStack() as stack:
        waiting = stack.enter_context(contextlib.closing(tight.begin(COMP, SHORT)))
        idle = [stack.enter_context(tight.socket()) for _ in range(12)]
        head = f"POST {COMP} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {KEY}\r\n"
        idle[0].sendall(f"{head}Content-Length: 9\r\n\r\n{{".encode())
        assert tight.error(429, "/v1/models")["code"] == "too_many_connections"
        assert tight.send("/health").status == 200
        assert [each.recv(1) for each in idle] == [b""] * 12
        busy.sock.settimeout(0.2)
        with pytest.raises(TimeoutError):
            busy.sock.recv(1)
        busy.close()
        assert waiting.getresponse().status == 200
    tight.wait_until_idle()


def test_a_stream_that_has_to_wait_for_cells_is_not_taken_for_idle():
    """The real model, which is slow enough. The two replies do not fit the cache together."""
    fields = {"max_tokens": 200, "ignore_eos": True, "stream": True}
    with serve(real_model(), "-c", 256, "--idle-seconds", 1) as server:
        both = [server.begin(COMP, fields | {"prompt": word * 50}) for word in (" a", " b")]
        bodies = [connection.getresponse().read() for connection in both]
    assert any(b"\n\n:\n\n" in body for body in bodies)
    assert [parse_events(body)[-1]["choices"][0]["finish_reason"] for body in bodies] == [
        "length"
    ] * 2


def test_metrics_count_what_was_served(server):
    names = ["prompt_tokens_total", "generated_tokens_total", "first_token_seconds_count"]

    def read():
        server.wait_until_idle()
        return [*map(server.metric, names), server.metric("http_requests_total", route=CHAT)]

    before = read()
    usage = server.chat(**forced("123"))["usage"]
    gains = [usage["prompt_tokens"], 3, 1, 1]
    wait_for(lambda: read() == [sum(pair) for pair in zip(before, gains, strict=True)], 5)
    families = list(text_string_to_metric_families(server.send("/metrics").body.decode()))
    assert {family.type for family in families} == {"counter", "gauge", "histogram"}
    manual = (ROOT / "docs" / "server.md").read_text("utf-8")
    for family in families:
        assert family.documentation and family.name.removeprefix("bough_") in manual


def test_the_log_has_a_line_a_request_and_no_text_of_the_users(tight):
    tight.send("/secret")
    tight.send(COMP, {"secret": "secret"})
    tight.chat(messages=[HELLO[0] | {"content": "secret"}], **forced("secret"))
    line = r"POST /v1/chat/completions 200 \d+ ms, \d+ prompt tokens \(\d+ cached\), \d+ generated"
    wait_for(lambda: re.search(line, tight.log()))
    assert "secret" not in tight.log() and KEY not in tight.log()


def test_sigterm_lets_running_requests_finish(quick_model):
    with serve(quick_model, "-c", 256) as server:
        with running(server, ENDLESS) as connection:
            server.process.terminate()
            wait_for(lambda: server.send("/health").status == 503)
            assert server.error(503, COMP, SHORT)["code"] == "shutting_down"
            assert json.load(connection.getresponse())["usage"]["total_tokens"] >= 256
        assert server.process.wait(60) == 0


@pytest.mark.parametrize("seconds", [0.1, 600])
def test_draining_ends_at_its_bound_or_a_second_signal(quick_model, seconds):
    with serve(quick_model, "--drain-seconds", seconds) as server:
        with running(server, ENDLESS | {"stream": True}) as connection:
            reply = connection.getresponse()
            server.process.terminate()
            if seconds > 1:
                wait_for(lambda: "stopping" in server.log())
                time.sleep(0.1)
                server.process.send_signal(signal.SIGINT)
            assert parse_events(reply.read())[-1]["error"]["code"] == "shutting_down"
        assert server.process.wait(60) == 0


def test_mistakes_show_before_the_model_is_loaded(server, tmp_path):
    def message(*flags, **options):
        return refusal("serve", "-m", tmp_path / "none.gguf", "--port", 0, *flags, **options)

    assert "in use" in message("--port", server.port)
    assert "--allow-origin" in message("--allow-origin", "http://localhost:3000/")
    assert "--allow-host" in message("--allow-host", "shed:80")
    assert "BOUGH_API_KEY" in message(env={"BOUGH_API_KEY": ""})
    (tmp_path / "broken").write_text("{% if %}")
    assert "line 1" in message("--chat-template", tmp_path / "broken")
    assert "none.gguf" in message()


def test_each_flag_is_in_the_manual():
    names = "server.md", "cli.md", "limits.md"
    manuals = "".join((ROOT / "docs" / name).read_text("utf-8") for name in names)
    flags = re.findall(r"^ +(?:-\w, )?(--[\w-]+)", bough("serve", "--help").stdout, re.MULTILINE)
    assert len(flags) > 20 and [flag for flag in flags if flag not in manuals] == []
