"""Starts `bough serve` on a free port of the loopback, and talks to it."""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import openai
from program import BOUGH, strict_json
from prometheus_client.parser import text_string_to_metric_families

COMP, CHAT = "/v1/completions", "/v1/chat/completions"
EMBED, RERANK = "/v1/embeddings", "/v1/rerank"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2:f16"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2:f16"
PATIENCE = 600  # seconds; a first start downloads its model
HELLO = [{"role": "user", "content": "Say hello"}]


def tool(name, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    schema["additionalProperties"] = False
    return {"type": "function", "function": {"name": name, "parameters": schema}}


def named(name):
    return {"type": "function", "function": {"name": name}}


TOOLS = [
    tool("water_bed", bed={"type": "integer", "minimum": 1, "maximum": 9}),
    tool("open_vent", wide={"type": "boolean"}),
]


def forced(text):
    """The fields that make any model say `text`."""
    return {"grammar": f"root ::= {json.dumps(text, ensure_ascii=False)}", "max_tokens": 100}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.005)
    return result


def parse_events(body):
    """The chunks of a whole stream, which has to end with its one [DONE]."""
    *events, done, rest = body.decode().split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    events = [event for event in events if event != ":"]  # a comment, sent while it waits
    assert all(event.startswith("data: {") for event in events)
    return [strict_json(event.removeprefix("data: ")) for event in events]


class Server:
    def __init__(self, process, log_path, key, port=None):
        self.process, self.log_path = process, log_path
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}

        def find_port():
            assert process.poll() is None, self.log()
            return re.search(r"listening on http://127\.0\.0\.1:(\d+)\n", self.log())

        self.port = port or int(wait_for(find_port, PATIENCE)[1])
        self.client = openai.OpenAI(
            base_url=f"http://127.0.0.1:{self.port}/v1",
            api_key=key or "none",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False),  # no proxy
        )

    def log(self):
        return self.log_path.read_text("utf-8")

    def begin(self, path, body=None, method=None, headers=None):
        """Sends a request, and gives its connection. A header of None is left out."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        headers = {k: v for k, v in (self.headers | (headers or {})).items() if v is not None}
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers)
        return connection

    def send(self, *args, **options):
        with contextlib.closing(self.begin(*args, **options)) as connection:
            reply = connection.getresponse()
            return SimpleNamespace(status=reply.status, headers=reply.headers, body=reply.read())

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def ask(self, path, body=None):
        reply = self.send(path, body)
        assert reply.status == 200, reply.body
        assert reply.headers["Content-Type"] == "application/json"
        return strict_json(reply.body.decode())

    def complete(self, **fields):
        return self.ask(COMP, {"prompt": "Hi"} | fields)

    def chat(self, **fields):
        return self.ask(CHAT, {"messages": HELLO} | fields)

    def stream(self, path, **fields):
        start = {"prompt": "Hi"} if path == COMP else {"messages": HELLO}
        reply = self.send(path, start | fields | {"stream": True})
        assert reply.status == 200, reply.body
        assert reply.headers["Content-Type"] == "text/event-stream"
        return parse_events(reply.body)

    def error(self, status, *args, **options):
        reply = self.send(*args, **options)
        assert reply.status == status, reply.body
        assert reply.headers["Content-Type"] == "application/json"
        error = strict_json(reply.body.decode())["error"]
        assert set(error) == {"message", "type", "param", "code"} and error["message"]
        return error

    def refusal(self, path, param, **fields):
        """The message of a 400 for `param`, which a stream has to get too."""
        body = {COMP: {"prompt": "Hi"}, CHAT: {"messages": HELLO}}.get(path, {}) | fields
        error = self.error(400, path, body)
        assert error["param"] == param and error["message"].startswith(f"{param}: "), error
        assert error["type"] == "invalid_request_error"
        if path in (COMP, CHAT):
            assert self.error(400, path, {"stream": True} | body) == error
        return error["message"]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.send("/metrics").body.decode())
        samples = [sample for family in families for sample in family.samples]
        return sum(
            sample.value
            for sample in samples
            if sample.name == f"bough_{name}" and labels.items() <= sample.labels.items()
        )

    def wait_until_idle(self):
        wait_for(lambda: self.metric("tasks_running") + self.metric("tasks_queued") == 0)


@contextlib.contextmanager
def serve(model, *flags, key=None):
    """At the end the server has to exit with 0, which under the sanitizers means no leak."""
    env = {name: value for name, value in os.environ.items() if name != "BOUGH_API_KEY"}
    env |= {"BOUGH_API_KEY": key} if key else {}
    command = [BOUGH, "serve", "-m", model, "--port", 0, "-t", 1, *flags]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(list(map(str, command)), stderr=log, env=env)
        try:
            server = Server(process, Path(log.name), key)
            with server.client:
                yield server
            process.terminate()
            assert process.wait(PATIENCE) == 0, server.log()[-8000:]
            assert not re.search(r"^\S+ \S+ 500 ", server.log(), re.MULTILINE), server.log()
        finally:
            process.kill()
            process.wait()
