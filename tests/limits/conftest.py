import os

import pytest
from toy import write_toy

# Set before numpy is loaded: the stacks and buffers of its threads would count against the cap.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
pytest.register_assert_rewrite(f"{__package__}.trial")


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return write_toy(tmp_path_factory.mktemp("toy") / "toy.gguf")


@pytest.fixture(autouse=True)
def own_folder(toy, tmp_path, monkeypatch):
    """A trial works in a folder with toy.gguf and a cache, and reaches no hub."""
    (tmp_path / "toy.gguf").symlink_to(toy)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BOUGH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.delenv("HF_TOKEN", raising=False)
