import pytest
from serving import EMBEDDER, RERANKER, serve
from variants import write_variant


@pytest.fixture(scope="session")
def quick_model(tmp_path_factory):
    """The real model's first layer. It talks nonsense, so most tests say what it has to say."""
    path = write_variant(tmp_path_factory.mktemp("model") / "quick.gguf")
    yield path
    path.unlink()


@pytest.fixture(scope="session")
def server(quick_model):
    with serve(quick_model, "--embed-model", EMBEDDER, "--rerank-model", RERANKER) as server:
        yield server
