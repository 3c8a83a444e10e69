import json
import os
import resource
import subprocess
from pathlib import Path

import pytest

from .mock_hub import MockHub

# Set before numpy is loaded. On a busy machine its threads take far longer than the tiny matrices.
os.environ["OPENBLAS_NUM_THREADS"] = "1"


class Bough:
    """The program, with a cache, a working folder and a hub of its own."""

    def __init__(self, folder, hub):
        self.folder, self.cache = folder, folder / "cache"
        self.env = {name: value for name, value in os.environ.items() if "HF_" not in name}
        self.env |= {"BOUGH_CACHE": str(self.cache), "HF_ENDPOINT": hub.url, "no_proxy": "*"}
        self.env["HF_HOME"] = str(folder / "hf")  # away from the developer's own token

    def start(self, *args, program=None, max_file_bytes=None, stderr=subprocess.PIPE, **env):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

        return subprocess.Popen(
            [program or os.environ["BOUGH"], *args],
            cwd=self.folder,
            env=self.env | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            preexec_fn=limit if max_file_bytes else None,
        )

    def run(self, *args, code=0, input=None, **options):
        process = self.start(*args, **options)
        out, self.stderr = process.communicate(input, timeout=120)
        assert process.returncode == code, self.stderr
        return out

    def pull(self, *args, **options):
        return self.folder / self.run("pull", *args, **options).removesuffix("\n")

    def refusal(self, *args, **options):
        """The last line that a failing pull prints."""
        assert self.run("pull", *args, code=2, **options) == ""
        return self.stderr.splitlines()[-1]

    def tokenize(self, model, text):
        return json.loads(self.run("tokenize", "-m", model, input=text))

    def helper(self, name, *args, **options):
        """Runs one of the programs that are built from this folder."""
        return self.run(
            *args, program=Path(os.environ["BOUGH"]).parent / "tests/hub" / name, **options
        )

    def stock(self, *args, **options):
        return [json.loads(line) for line in self.helper("stock", *args, **options).splitlines()]

    def projector(self, name, **options):
        path = self.helper("find_projector", name, **options)
        return self.folder / path if path else None

    def save(self, files, name="model"):
        for file, data in files.items():
            Path(self.folder, name, file).parent.mkdir(parents=True, exist_ok=True)
            Path(self.folder, name, file).write_bytes(data)
        return name

    def cached(self, pattern="*"):
        """The names of the cache's files, less its locks and markers."""
        paths = self.cache.rglob(pattern)
        names = [path.name for path in paths if path.is_file()]
        return sorted(name for name in names if name not in ("lock", "text-only"))


@pytest.fixture
def hub():
    with MockHub() as server:
        yield server


@pytest.fixture
def bough(tmp_path, hub):
    return Bough(tmp_path, hub)
