import pytest
from loopback_cluster import add_node, loopback_cluster
from variants import write_variant


class Nodes:
    """The cluster, whose second node comes and goes."""

    def __init__(self, cluster):
        self.cluster, self.second = cluster, None

    def resize(self, n_nodes):
        if n_nodes == 2:
            self.second = self.second or add_node(self.cluster)
        elif self.second:
            self.cluster.remove_node(self.second, allow_graceful=False)
            self.second = None
            self.cluster.wait_for_nodes()


@pytest.fixture(scope="session")
def nodes():
    with loopback_cluster() as cluster:
        yield Nodes(cluster)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The real model's first two layers: quick, and rounding as the real kernels do."""
    path = write_variant(tmp_path_factory.mktemp("ray") / "model.gguf", n_layers=2, n_context=512)
    yield path
    path.unlink()
