"""The page's files as the server sends them. This needs no browser."""

import pytest
from program import ROOT
from serving import serve

FILES = ROOT / "server" / "page" / "files"
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
NO_KEY = {"Authorization": None}


@pytest.fixture(scope="module")
def server(quick_model):
    with serve(quick_model, key="sesame") as server:
        yield server


def test_each_file_comes_whole_without_a_key_and_under_the_policy(server):
    paths = {"/": FILES / "index.html"} | {f"/page/{f.name}": f for f in FILES.glob("[a-z]*")}
    assert "/page/main.js" in paths
    for path, file in paths.items():
        reply = server.send(path, headers=NO_KEY)
        assert (reply.status, reply.body) == (200, file.read_bytes()), path
        assert reply.headers.get_content_type() == TYPES.get(file.suffix, "image/svg+xml")
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        policy = dict(r.split(" ", 1) for r in reply.headers["Content-Security-Policy"].split("; "))
        assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
        assert policy["script-src"] == policy["connect-src"] == "'self'"


@pytest.mark.parametrize("name", ["none.js", "../page.c", "%2e%2e/page.c", "main.js/"])
def test_no_other_file_is_served(server, name):
    assert server.error(404, f"/page/{name}", headers=NO_KEY)["code"] == "unknown_url"
