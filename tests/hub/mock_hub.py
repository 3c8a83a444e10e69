"""A hub on the loopback with one repository, o/r, and ways to misbehave."""

import contextlib
import hashlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


@dataclass
class Request:
    path: str
    range: str | None
    authorization: str | None


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=None, n_sent=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body[:n_sent])

    def do_GET(self):
        hub, url = self.server, urlsplit(self.path)
        path = unquote(url.path)
        hub.requests.append(Request(path, self.headers["Range"], self.headers["Authorization"]))
        parts = path.split("/", 5)
        if "/o/old/" in path:  # the repository's earlier name
            self.answer(307, b"", {"Location": self.path.replace("/o/old/", "/o/r/")})
        elif path == "/api/models/o/r/tree/main":
            self.send_listing(int(parse_qs(url.query).get("cursor", [0])[0]))
        elif path.startswith("/o/r/resolve/") and parts[4] in hub.revisions:
            commit = {"X-Repo-Commit": hub.commit} if hub.commit else {}
            if hub.redirect:
                self.answer(302, b"moved", {"Location": f"{hub.redirect}/{parts[5]}"} | commit)
            else:
                self.send_file(parts[5], commit)
        elif path.startswith("/cdn/"):
            self.send_file(path.removeprefix("/cdn/"), {})
        else:
            self.answer(404, b"not found")

    def send_listing(self, start):
        hub = self.server
        if hub.listing_answer:
            return self.answer(*hub.listing_answer)
        entries = [{"type": "directory", "path": "folder.gguf", "size": 0}]
        for name, data in (hub.listed or hub.files).items():
            entry = {"type": "file", "path": name}
            if hub.detailed:
                entry |= {"size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            if hub.detailed and name.endswith((".gguf", ".safetensors")):
                entry["lfs"] = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data)}
            entries.append(entry)
        end = start + hub.page_size
        link = f'<{hub.url}/api/models/o/r/tree/main?cursor={end}>; rel="next"'
        headers = {"Link": link} if end < len(entries) else {}
        return self.answer(200, json.dumps(entries[start:end]).encode(), headers)

    def send_file(self, name, headers):
        hub = self.server
        fault, amount = hub.faults[name].pop(0) if hub.faults.get(name) else (None, None)
        if fault == "answer":
            return self.answer(*amount)
        if fault == "status" or name not in hub.files:
            return self.answer(amount or 404, b"no")
        data, status = hub.files[name], 200
        if self.headers["Range"] and hub.ranges:
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            if start >= len(data):
                return self.answer(416)
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
            data, status = data[start:], 206
        self.answer(status, data, headers, amount)
        if fault == "hold":
            hub.holding.set()
            hub.release.wait(60)
            with contextlib.suppress(ConnectionError):
                self.wfile.write(data[amount:])
        return None


class MockHub(ThreadingHTTPServer):
    def __init__(self, host="127.0.0.1", port=0):
        super().__init__((host, port), Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.files = {}
        self.listed = None  # what the listing describes, if not the files
        self.listing_answer = None  # (status, body) in place of the listing
        self.detailed = True  # whether the listing has sizes and hashes
        self.page_size = 1000
        self.ranges = True
        self.commit = None
        self.revisions = ["main"]
        self.redirect = None
        # For each file, what its next requests meet: ("cut", n_bytes), ("hold", n_bytes) until
        # `release` is set, ("status", code) or ("answer", (code, body, headers)).
        self.faults = {}
        self.holding, self.release = threading.Event(), threading.Event()
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def ranges_asked(self, name):
        return [request.range for request in self.requests if request.path.endswith("/" + name)]

    def __exit__(self, *_):
        self.release.set()
        self.shutdown()
        self.server_close()
