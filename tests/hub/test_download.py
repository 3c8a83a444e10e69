"""Downloads that break, stall or compete, and what they leave in the cache."""

import contextlib
import os
import pty
import random
import signal
import time
from pathlib import Path

import pytest

from .checkpoint import Checkpoint
from .mock_hub import MockHub

FILE = "m-q8_0.gguf"
DATA = b"GGUF" + random.Random(0).randbytes(299_996)
OTHER_DATA = b"GGUF" + random.Random(1).randbytes(299_996)


@pytest.fixture(autouse=True)
def one_gguf(hub):
    hub.files = {FILE: DATA}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def start_held(bough, hub, name=FILE, **options):
    """A pull that has written 100,000 bytes of the file and is waiting for more."""
    hub.faults[name] = [("hold", 100_000)]
    process = bough.start("pull", "o/r", **options)
    assert hub.holding.wait(60)
    wait_for(lambda: [p.stat().st_size for p in bough.cache.rglob("*.part")] == [100_000])
    return process


def stop(process, signal_number=signal.SIGKILL):
    process.send_signal(signal_number)
    process.communicate(timeout=60)
    return process.returncode


def test_a_cached_model_needs_no_hub_and_prints_only_its_path(bough, hub):
    path = bough.pull("o/r")
    assert bough.stderr == f"bough: downloading {FILE} (300 kB)\n"
    assert (path.read_bytes(), bough.cached()) == (DATA, ["q8_0.gguf"])
    hub.requests.clear()
    assert bough.pull("o/r:Q8_0") == path
    assert (bough.stderr, hub.requests) == ("", [])


def test_a_second_quant_is_imported_offline(bough, hub):
    hub.files = Checkpoint().files(n_shards=2) | {"consolidated.safetensors": b"unused"}
    bough.pull("o/r")
    assert hub.ranges_asked("consolidated.safetensors") == []
    hub.requests.clear()
    expected = bough.pull(bough.save(hub.files) + ":f16").read_bytes()
    assert bough.pull("o/r:f16").read_bytes() == expected
    assert hub.requests == []

    next(bough.cache.rglob("model-00001*")).unlink()
    assert bough.pull("o/r:f32").is_file()


@pytest.mark.parametrize("detailed", [True, False])
def test_a_broken_connection_is_resumed(bough, hub, detailed):
    hub.detailed = detailed
    hub.faults[FILE] = [("cut", 1000), ("status", 503), ("cut", 2000)]
    assert bough.pull("o/r").read_bytes() == DATA
    assert hub.ranges_asked(FILE) == [None, "bytes=1000-", "bytes=1000-", "bytes=3000-"]


def test_a_server_that_ignores_ranges(bough, hub):
    hub.ranges, hub.detailed = False, False
    hub.faults[FILE] = [("cut", 1000)]
    assert bough.pull("o/r").read_bytes() == DATA


def test_a_stall_is_a_broken_connection(bough, hub):
    hub.faults[FILE] = [("hold", 0)]
    assert bough.pull("o/r", HF_HUB_DOWNLOAD_TIMEOUT="1").read_bytes() == DATA
    assert len(hub.ranges_asked(FILE)) == 2


def test_a_failed_download_is_resumed_by_the_next_pull(bough, hub):
    hub.faults[FILE] = [("cut", 1000)] + [("status", 500)] * 3
    assert f"cannot download {FILE} from {hub.url}/: HTTP status 500" in bough.refusal("o/r")
    assert bough.cached("*.gguf") == []
    assert bough.pull("o/r").read_bytes() == DATA
    assert hub.ranges_asked(FILE)[4:] == ["bytes=1000-"]
    assert f"resuming {FILE} at 1 kB of 300 kB" in bough.stderr


@pytest.mark.parametrize(("signal_number", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_stopped_half_way(bough, hub, signal_number, code):
    assert stop(start_held(bough, hub), signal_number) == code
    assert bough.cached("*.gguf") == []
    assert bough.pull("o/r").read_bytes() == DATA
    assert hub.ranges_asked(FILE) == [None, "bytes=100000-"]
    assert bough.cached() == ["q8_0.gguf"]


@pytest.mark.parametrize(
    ("data", "detailed"), [(OTHER_DATA, True), (DATA[:500], False)], ids=["hash", "shorter"]
)
def test_a_file_that_changed_meanwhile_starts_again(bough, hub, data, detailed):
    hub.detailed = detailed
    stop(start_held(bough, hub))
    hub.files[FILE] = data
    assert bough.pull("o/r").read_bytes() == data
    assert bough.cached() == ["q8_0.gguf"]


def test_a_damaged_part_starts_again(bough, hub):
    stop(start_held(bough, hub))
    next(bough.cache.rglob("*.part")).write_bytes(bytes(100_000))
    assert bough.pull("o/r").read_bytes() == DATA


@pytest.mark.parametrize(
    ("served", "listed", "words"),
    [
        (OTHER_DATA, DATA, "SHA-256"),
        (DATA + b"x", DATA, "longer than the 300000 bytes"),
        (b"<html>", b"<html>", "not a GGUF file"),
    ],
    ids=["hash", "size", "format"],
)
def test_a_wrong_file_is_not_kept(bough, hub, served, listed, words):
    hub.files, hub.listed = {FILE: served}, {FILE: listed}
    assert words in bough.refusal("o/r")
    assert bough.cached("*.gguf") == []
    hub.files, hub.listed = {FILE: DATA}, None
    assert bough.pull("o/r").read_bytes() == DATA


@pytest.mark.parametrize(("has_hash", "n_downloads"), [(True, 1), (False, 2)])
def test_damaged_weights_are_downloaded_again_if_that_can_help(bough, hub, has_hash, n_downloads):
    hub.files, hub.detailed = Checkpoint().files(), has_hash
    hub.files["model.safetensors"] = hub.files["model.safetensors"][:-1]
    for _ in range(2):
        assert "o/r/model.safetensors is cut short" in bough.refusal("o/r")
    assert len(hub.ranges_asked("model.safetensors")) == n_downloads


def test_two_pulls_at_once_download_once(bough, hub):
    hub.files = Checkpoint().files()
    first = start_held(bough, hub, "model.safetensors")
    second, third = bough.start("pull", "o/r"), bough.start("pull", "o/r:f16")
    for waiting in (second, third):
        assert "waiting for another pull of o/r" in waiting.stderr.readline()
    hub.release.set()
    paths = [Path(process.communicate(timeout=60)[0].strip()) for process in (first, second, third)]
    assert [path.name for path in paths] == ["q8_0.gguf", "q8_0.gguf", "f16.gguf"]
    assert paths[0].read_bytes() == bough.pull(bough.save(hub.files)).read_bytes()
    assert hub.ranges_asked("model.safetensors") == [None]


@pytest.mark.parametrize(
    ("step", "signal_number"),
    [("imported", signal.SIGKILL), ("quantised", signal.SIGKILL), ("quantised", signal.SIGINT)],
)
def test_stopped_during_an_import(bough, step, signal_number):
    folder = bough.save(Checkpoint(hidden_size=512, intermediate_size=1024).files("F16"))
    process = bough.start("pull", folder + ":q4_k_m")
    wait_for(lambda: step in bough.cached() or process.poll() is not None)
    stop(process, signal_number)
    left = [path.read_bytes() for path in bough.cache.rglob("*.gguf")]
    model = bough.pull(folder + ":q4_k_m").read_bytes()
    assert left in ([], [model])
    assert left or bough.cached() == ["q4_k_m.gguf"]


def test_no_room_for_a_download(bough, hub):
    assert "cannot write" in bough.refusal("o/r", max_file_bytes=5000)
    assert bough.cached("*.gguf") == []
    assert bough.pull("o/r").read_bytes() == DATA
    assert hub.ranges_asked(FILE) == [None, "bytes=5000-"]


def test_no_room_for_an_import(bough):
    folder = bough.save(Checkpoint().files())
    message = bough.refusal(folder, max_file_bytes=50_000)
    assert "cannot write" in message
    assert "File too large" in message
    assert bough.cached() == []


def tokens_sent(hub):
    return [request.authorization for request in hub.requests]


@pytest.mark.parametrize("location", ["/cdn", "//127.0.0.1:{}/cdn", "HTTP://127.0.0.1:{}/cdn"])
def test_the_token_follows_redirects_within_the_hub(bough, hub, location):
    hub.redirect = location.format(hub.server_port)
    assert bough.pull("o/old", HF_TOKEN="secret\n").read_bytes() == DATA
    assert tokens_sent(hub) == ["Bearer secret"] * 5


@pytest.mark.parametrize("other", ["port", "host"])
def test_the_token_does_not_follow_a_redirect_elsewhere(bough, hub, other):
    with MockHub() if other == "port" else MockHub("127.0.0.2", hub.server_port) as cdn:
        cdn.files, cdn.requests = hub.files, hub.requests
        hub.redirect = cdn.url + "/cdn"
        hub.faults[FILE] = cdn.faults[FILE] = [("cut", 1000)]
        assert bough.pull("o/r", HF_TOKEN="secret").read_bytes() == DATA
    assert tokens_sent(hub) == ["Bearer secret", "Bearer secret", None, "Bearer secret", None]
    assert hub.requests[-1].range == "bytes=1000-"


def test_the_token_does_not_come_back_from_another_host(bough, hub):
    with MockHub() as cdn:
        hub.redirect, cdn.redirect = f"{cdn.url}/o/r/resolve/main", f"{hub.url}/cdn"
        hub.faults[FILE] = [("status", 401)]
        assert "not sent the token" in bough.refusal("o/r", HF_TOKEN="secret")
    assert tokens_sent(hub) == ["Bearer secret", "Bearer secret", None]
    assert tokens_sent(cdn) == [None]


def test_the_token_does_not_follow_a_link_to_another_host(bough, hub):
    with MockHub() as other:
        other.files, hub.url, hub.page_size = hub.files, other.url, 1
        assert bough.pull("o/r", HF_TOKEN="secret").read_bytes() == DATA
    assert tokens_sent(other) == [None]


def test_where_the_token_comes_from(bough, hub):
    """Each file holds its own path, and each variable in turn is emptied for the next to count."""
    files = ["file", "hf/token", "xdg/huggingface/token", "home/.cache/huggingface/token"]
    bough.save({file: f"{file}\r\n".encode() for file in files}, ".")
    env = {"HF_TOKEN": "set", "HF_TOKEN_PATH": "file", "HF_HOME": "hf"}
    env |= {"XDG_CACHE_HOME": "xdg", "HOME": "home"}
    hub.listing_answer = (401, b"")
    for name, token in zip(list(env), ["set", *files], strict=True):
        source = name if name == "HF_TOKEN" else token
        assert f"the token in {source} is valid" in bough.refusal("o/r", **env)
        assert tokens_sent(hub)[-1] == f"Bearer {token}"
        env[name] = ""
    for change in {}, {"HF_TOKEN_PATH": "none"}, {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}:
        bough.refusal("o/r", **env | change | ({"HF_HOME": "hf"} if change else {}))
    assert tokens_sent(hub)[-3:] == [None] * 3


@pytest.mark.parametrize("saved", [b"secret\nX-Other: 1", b"secret\0"])
def test_a_damaged_token_file_is_a_warning_and_only_on_the_way_to_the_hub(bough, hub, saved):
    bough.save({"token": saved}, "hf")
    bough.pull("o/r")
    assert "hf/token" in bough.stderr and "secret" not in bough.stderr
    assert tokens_sent(hub) == [None, None]
    bough.pull("o/r")
    assert bough.stderr == ""


def test_a_token_cannot_add_a_header(bough, hub):
    message = bough.refusal("o/r", HF_TOKEN="secret\r\nX-Other: 1")
    assert "HF_TOKEN" in message
    assert "secret" not in message
    assert hub.requests == []


@pytest.mark.parametrize("served", [True, False])
def test_files_are_pinned_to_the_commit_that_the_hub_names(bough, hub, served):
    hub.files, hub.commit = Checkpoint().files(), "c0" * 20
    hub.revisions += [hub.commit] * served
    bough.pull("o/r")
    revision = hub.commit if served else "main"
    assert hub.requests[-1].path == f"/o/r/resolve/{revision}/model.safetensors"


@pytest.mark.parametrize(
    ("answer", "token", "words"),
    [
        ((401, b""), "", "gated or private, set HF_TOKEN"),
        ((403, b""), "secret", "accepted the terms"),
        ((404, b""), "", "Check the name"),
        ((200, b"<html>"), "", "not a hub's JSON listing"),
        ((200, b""), "", "not a hub's JSON listing"),
    ],
)
def test_a_refused_listing_gives_advice(bough, hub, answer, token, words):
    hub.listing_answer = answer
    assert words in bough.refusal("o/r", HF_TOKEN=token)
    assert not bough.cache.exists()


def test_the_hubs_reason_is_shown_as_far_as_it_is_plain_text(bough, hub):
    hub.listing_answer = (403, b"", {"X-Error-Message": "Access is disabled.\x1b[2J"})
    assert "HTTP status 403 (Access is disabled.)" in bough.refusal("o/r")


def test_a_wait_that_the_hub_asks_for_is_kept(bough, hub):
    hub.faults[FILE] = [("answer", (429, b"", {"RateLimit": '"resolvers";r=0;t=1'}))]
    start = time.monotonic()
    assert bough.pull("o/r").read_bytes() == DATA
    assert time.monotonic() - start > 1
    assert "HTTP status 429; waiting 1 s" in bough.stderr


def test_a_long_wait_is_left_to_the_user(bough, hub):
    hub.listing_answer = (429, b"", {"RateLimit": '"api";r=20;t=1', "Retry-After": "3600"})
    assert "a wait of 3600 s" in bough.refusal("o/r")
    assert len(hub.requests) == 1


def test_offline_only_the_cache_is_used(bough, hub):
    assert "HF_HUB_OFFLINE" in bough.refusal("o/r", HF_HUB_OFFLINE="True")
    assert hub.requests == []
    path = bough.pull("o/r", HF_HUB_OFFLINE="0")
    assert bough.pull("o/r", HF_HUB_OFFLINE="1") == path


def test_a_name_may_start_with_an_underscore(bough, hub):
    bough.refusal("o/_r")
    assert [request.path for request in hub.requests] == ["/api/models/o/_r/tree/main"]


def test_a_gated_file_gives_advice(bough, hub):
    hub.faults[FILE] = [("status", 401)]
    assert "set HF_TOKEN" in bough.refusal("o/r")


def test_a_hub_that_is_down(bough):
    with MockHub() as gone:
        pass
    assert f"list of files from {gone.url}" in bough.refusal("o/r", HF_ENDPOINT=gone.url)
    for endpoint in "example", "http://127.0.0.1:port":
        assert "not an http or https URL" in bough.refusal("o/r", HF_ENDPOINT=endpoint)


def test_a_terminal_gets_a_bar(bough, hub):
    ours, theirs = pty.openpty()
    process = start_held(bough, hub, stderr=theirs, TERM="xterm")
    os.close(theirs)
    shown = b""
    while b" 33% of 300 kB" not in shown:
        shown += os.read(ours, 4096)
    hub.release.set()
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(4096):
            shown += chunk
    process.communicate(timeout=60)
    assert b"[################] 100% of 300 kB" in shown
    assert shown.endswith(b"B/s\x1b[K\r\n")
    assert shown.count(b"\n") == 1


def test_the_library_through_failed_allocations_and_stops(bough, hub):
    hub.files = Checkpoint(num_hidden_layers=1).files(n_shards=2)
    bough.helper(
        "pull_faults", hub.url, "o/r", "own-cache", HF_ENDPOINT="unused", HF_TOKEN="unused"
    )
    assert set(tokens_sent(hub)) == {"Bearer given"}
    assert not bough.cache.exists()
