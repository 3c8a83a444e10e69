"""Starts a server on loopback and talks to it, for compare_serve.py and soak_serve.py."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from harness import Json

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    port: int

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(HOST, self.port, timeout=600)

    def get(self, path: str) -> str:
        with contextlib.closing(self.connect()) as connection:
            connection.request("GET", path)
            return connection.getresponse().read().decode()

    def metrics(self) -> dict[str, float]:
        lines = [line for line in self.get("/metrics").splitlines() if line.startswith("bough_")]
        pairs = (line.removeprefix("bough_").rsplit(" ", 1) for line in lines)
        return {name: float(value) for name, value in pairs}


def post(connection: http.client.HTTPConnection, path: str, body: Json) -> None:
    connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})


def event_of(line: bytes) -> Json | None:
    """None for a line of a stream that carries no JSON."""
    return json.loads(line[6:]) if line.startswith(b"data: {") else None


def text_of(choice: Json) -> str:
    """Of a whole reply or a chunk, of either route."""
    message = choice.get("delta") or choice.get("message") or {}
    return choice.get("text") or message.get("content") or ""


def await_start(server: Server) -> None:
    deadline = time.monotonic() + 120
    while server.process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError):
            server.get("/v1/models")
            return
        time.sleep(0.1)
    sys.exit(f"did not start: {server.process.args!r}")


@contextlib.contextmanager
def serve(command: Iterable[object], env: dict[str, str] | None = None) -> Iterator[Server]:
    """Runs a command that takes --host and --port, and ends it with SIGTERM."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    words = [*map(str, command), "--host", HOST, "--port", str(port)]
    with subprocess.Popen(words, env=os.environ | (env or {}), stdout=subprocess.DEVNULL) as child:
        try:
            server = Server(child, port)
            await_start(server)
            yield server
        finally:
            child.terminate()
