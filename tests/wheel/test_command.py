"""The `bough` command of an installed package, where the libraries it was built with are gone."""

import json
import os
import pty
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from program import REAL_MODEL, bough, real_model, reference_cases

NO_CERTIFICATES = dict.fromkeys(["CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"])


@pytest.mark.parametrize("start", [["bough"], ["python", "-m", "bough"]], ids=" ".join)
def test_it_votes_as_the_program_that_make_builds(install, start):
    job = ["run", "-m", REAL_MODEL, "-t", 2, "-n", 8, "--max-tokens", 16, "--seed", 1, "--json"]
    job += ["--pick", "vote", "--answer", r"is (\w+)", "What is the capital of Japan?"]
    expected = json.loads(bough(*job).stdout)
    result = json.loads(install.run(*start, *job).stdout)
    assert "Tokyo" in result["branches"][result["picked"]]["text"]
    assert [b["tokens"] for b in result["branches"]] == [b["tokens"] for b in expected["branches"]]


def test_ggml_multiplies_without_blas(wheel):
    """With bough's kernels off, a batch of 32 tokens or more is what BLAS would take."""
    case = reference_cases("chat")[0]
    flags = ["-m", real_model(), "-t", 1, "--kernels", "off", "--temp", 0, "--max-tokens", 2]
    result = json.loads(wheel.run("bough", "run", *flags, "--json", case["user"]).stdout)
    assert result["prompt_tokens"] >= 32
    assert result["branches"][0]["tokens"] == case["greedy_tokens"][:2]


def test_arguments_and_the_exit_code_pass_through(wheel):
    assert "'é $x'" in wheel.run("bough", "é $x", code=2).stderr


def test_the_line_editor_finds_the_terminal(wheel):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        wheel.command("bough", "explore", "-m", real_model(), "-t", 1),
        env=wheel.environment({"TERM": "xterm", "TERMINFO": None, "TERMINFO_DIRS": None}),
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    ) as process:
        os.close(theirs)
        shown = b""
        while b"0> " not in shown:
            shown += os.read(ours, 1 << 16)
        process.kill()
    os.close(ours)
    assert b"dumb terminal" not in shown


class NotFound(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_error(404)


@pytest.fixture
def hub(tmp_path):
    """An empty hub on the loopback, with a certificate of its own making."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    making = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*making.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), NotFound) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.certificate, server.paths = certificate, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_downloads_trust_the_certificates_of_the_machine(wheel, hub, tmp_path):
    env = NO_CERTIFICATES | {"BOUGH_CACHE": str(tmp_path / "cache"), "HF_TOKEN": None}
    env |= {"HF_TOKEN_PATH": str(tmp_path / "no-token")}
    env["HF_ENDPOINT"] = f"https://127.0.0.1:{hub.server_port}"
    assert "certificate" in wheel.run("bough", "pull", "o/r", env=env, code=2).stderr
    assert not hub.paths

    store = tmp_path / "store"
    store.mkdir()
    hub.certificate.rename(store / "ca-certificates.crt")
    wheel.run("bough", "pull", "o/r", env=env, mounts={"/etc/ssl/certs": store}, code=2)
    assert hub.paths
