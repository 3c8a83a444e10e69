"""The OpenAPI file against the table of routes, and schemathesis against the server.

$BOUGH_API_EXAMPLES sets how many cases each route gets, and $BOUGH_TEST_SEED the seed."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from branching import SPEC
from program import ROOT
from serving import EMBEDDER, RERANKER, serve

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "use_after_free",
]
OPERATIONS = {
    (method.upper(), re.sub(r"\{\w+\}", "*", path))
    for path, methods in SPEC["paths"].items()
    for method in methods.keys() - {"parameters"}
}


def test_the_served_file_has_every_route(server):
    assert server.ask("/openapi.json") == SPEC
    table = (ROOT / "server" / "routes.c").read_text("utf-8")
    assert set(re.findall(r'\{"([A-Z]+)", "(/[^"]*)"', table)) == OPERATIONS


def test_schemathesis_finds_no_failure_and_no_reply_outside_the_file(quick_model, tmp_path):
    n_examples = int(os.environ.get("BOUGH_API_EXAMPLES", 0))
    phases = "examples,fuzzing,stateful" + (",coverage" if n_examples else "")
    # A small context and few choices bound the work that any drawn request can ask for.
    flags = ["-c", 256, "--max-n", 4, "--max-tree-tokens", 600, "--max-trees", 100000]
    flags += ["--embed-model", EMBEDDER, "--rerank-model", RERANKER]
    with serve(quick_model, *flags) as server:
        command = [Path(sys.executable).with_name("schemathesis"), "run", "--max-redirects", 0]
        command += [f"http://127.0.0.1:{server.port}/openapi.json", "--phases", phases]
        command += ["--checks", ",".join(CHECKS), "--max-examples", n_examples or 2]
        command += ["--seed", os.environ.get("BOUGH_TEST_SEED", 1), "--no-shrink"]
        command += ["--suppress-health-check", "all", "--generation-database", "none"]
        command += ["--request-timeout", 120]
        env = os.environ | {"no_proxy": "127.0.0.1"}
        result = subprocess.run(
            list(map(str, command)), cwd=tmp_path, env=env, capture_output=True, text=True
        )
        print(result.stdout, result.stderr)
        assert result.returncode == 0
        answers = Counter(re.findall(r"^(\w+) (/\S*) (\d+) ", server.log(), re.MULTILINE))
    for key, count in sorted(answers.items()):
        print(*key, count)
    reached = {(method, path) for method, path, status in answers if status == "200"}
    missed = {route for route in OPERATIONS if "/branches" in route[1]} - reached
    assert len(missed) <= (0 if n_examples else 4), "it has to get to real branches"
