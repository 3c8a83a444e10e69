"""Pulling, from a hub of the test's own on the loopback."""

import signal
import sys
import threading

import pytest
from program import ROOT

import bough

sys.path.append(str(ROOT / "tests" / "hub"))
from mock_hub import MockHub

FILE = "toy-Q8_0.gguf"


@pytest.fixture
def server(toy_path, tmp_path, monkeypatch):
    for name in ("HF_TOKEN", "HF_HUB_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_TOKEN_PATH", str(tmp_path / "no-token"))
    monkeypatch.setenv("no_proxy", "*")
    with MockHub() as server:
        server.files = {FILE: toy_path.read_bytes()}
        yield server


@pytest.fixture
def hub(server, tmp_path):
    return lambda **options: bough.Hub(endpoint=server.url, cache_dir=tmp_path, **options)


def test_a_model_by_name(server, hub, tmp_path):
    seen = []
    options = hub(progress=seen.append, token="made-up")
    model = bough.Model("o/r", hub=options)
    assert model.path.is_relative_to(tmp_path) and model.path.read_bytes() == server.files[FILE]
    n_bytes = len(server.files[FILE])
    assert ("download", n_bytes, n_bytes) in [(each.stage, each.done, each.total) for each in seen]
    assert server.requests[0].authorization == "Bearer made-up" and "made-up" not in repr(options)
    assert bough.pull_projector("o/r", options) is None
    with pytest.raises(bough.NotFoundError, match="no projector"):
        bough.Projector(model)
    with pytest.raises(bough.NotFoundError, match="o/absent"):
        bough.pull("o/absent", options)


def test_an_exception_in_progress_stops_the_pull(hub):
    with pytest.raises(ZeroDivisionError):
        bough.pull("o/r", hub(progress=lambda _: 1 / 0))
    assert bough.pull("o/r", hub()).exists()


def test_ctrl_c_stops_a_download_that_has_stalled(server, hub):
    def interrupt():
        server.holding.wait()
        signal.raise_signal(signal.SIGINT)

    server.faults = {FILE: [("hold", 1000)]}
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        bough.pull("o/r", hub())
    assert bough.pull("o/r", hub()).read_bytes() == server.files[FILE]
    assert len(server.ranges_asked(FILE)) == 2  # so the first had not waited for its end
