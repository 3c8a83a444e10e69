from pathlib import Path

import pytest
from program import real_model


@pytest.fixture
def patched_model(tmp_path):
    """Makes a copy of the real model in which some bytes of the header are replaced."""
    path = tmp_path / "patched.gguf"

    def patch(old, new):
        content = Path(real_model()).read_bytes()
        assert old in content and len(old) == len(new)
        path.write_bytes(content.replace(old, new, 1))
        return path

    yield patch
    path.unlink(missing_ok=True)
