"""The limits of an import, and of a download from the mock hub."""

import contextlib
import json
import os
import struct
from pathlib import Path

from ..hub.checkpoint import Checkpoint
from ..hub.mock_hub import MockHub
from .trial import TOY, command, section

models = section("models")
SMALL = {"hidden_size": 32, "intermediate_size": 32}
WEIGHTS = "model.safetensors"


def convert(files):
    Path("model").mkdir()
    for name, data in files.items():
        Path("model", name).write_bytes(data)
    command("pull", "model")


@contextlib.contextmanager
def pulling():
    """Gives a hub that has the toy model, and at the end pulls that."""
    with MockHub() as hub:
        hub.files, hub.detailed = {TOY: Path(TOY).read_bytes()}, False
        yield hub
        os.environ.update(HF_ENDPOINT=hub.url, HF_HUB_OFFLINE="0", no_proxy="*")
        command("pull", "o/r")


@models("an import's layers", "512", "above 512")
def test_layers(n):
    convert(Checkpoint(num_hidden_layers=n, **SMALL).files())


@models("its tokens", "2,097,152", "above 2097152", at=False)
def test_tokens(n):
    checkpoint = Checkpoint(**SMALL)
    checkpoint.config["vocab_size"] = n
    convert(checkpoint.files())


@models("each of its JSON files", "128 MiB", "larger than 128 MiB", seconds=20)
def test_json_bytes(n):
    files = Checkpoint(**SMALL).files()
    convert(files | {"config.json": files["config.json"].ljust(n)})


@models("the header of a safetensors file", "100,000,000", "than 100000000 bytes", seconds=20)
def test_header_bytes(n):
    files = Checkpoint(**SMALL).files()
    end = 8 + struct.unpack_from("<Q", files[WEIGHTS])[0]
    header, data = files[WEIGHTS][8:end], files[WEIGHTS][end:]
    convert(files | {WEIGHTS: b"".join([struct.pack("<Q", n), header.ljust(n), data])})


@models("a repository's listing", "100,000 files", "more than 100000 files")
def test_files(n):
    with pulling() as hub:
        hub.files |= {str(i): b"" for i in range(n - 1)}
        hub.page_size = 2 * n


@models("a repository's listing", "1,000 pages", "more than 1000 pages", seconds=20)
def test_pages(n):
    with pulling() as hub:
        hub.files |= {str(i): b"" for i in range(n - 2)}  # it lists a folder too
        hub.page_size = 1


@models("a repository's listing", "32 MiB", "larger than 32 MiB")
def test_page_bytes(n):
    with pulling() as hub:
        hub.listing_answer = 200, json.dumps([{"path": TOY}]).encode().ljust(n)


@models("a download", "10 redirects", "more than 10 redirects")
def test_redirects(n):
    with pulling() as hub:
        hub.faults[TOY] = [("answer", (302, b"", {"Location": f"{hub.url}/cdn/{TOY}"}))] * n


@models("a download", "3 retries", "status 503")
def test_retries(n):
    with pulling() as hub:
        hub.faults[TOY] = [("status", 503)] * n


@models("a wait that the hub asks for", "300 s", "a wait of 301 s", at=False)
def test_wait(n):
    with pulling() as hub:
        hub.listing_answer = 429, b"", {"Retry-After": n}
