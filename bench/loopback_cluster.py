"""A Ray cluster of one-CPU nodes that talks to nothing but the loopback, for tests and benchmarks.

Import this before Ray, which reads its variables when it is imported.
"""

import contextlib
import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest import mock

assert "ray" not in sys.modules
# Without this, Ray finds its address by connecting a socket to a public name server.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex()  # else Ray writes one to the home folder

import ray  # noqa: E402
from ray._private.node import Node  # noqa: E402
from ray.cluster_utils import Cluster  # noqa: E402

NODE: dict[str, Any] = {
    "num_cpus": 1,
    "node_ip_address": "127.0.0.1",
    "include_log_monitor": False,
    "resources": {"TPU": 0},  # of a TPU, Ray would ask the cloud's metadata server
}
HEAD: dict[str, Any] = {
    "include_dashboard": False,
    "no_monitor": True,
    "_system_config": {"enable_metrics_collection": False},
}


def add_node(cluster: Cluster) -> Node:
    node: Node = cluster.add_node(**NODE)
    return node


@contextlib.contextmanager
def loopback_cluster() -> Iterator[Cluster]:
    """Starts the first node, and connects this process and its children to it."""
    with tempfile.TemporaryDirectory(prefix="ray") as folder, mock.patch.dict(os.environ):
        os.environ["RAY_TMPDIR"] = folder
        cluster = Cluster()
        try:
            # Even with the dashboard and the usage statistics off, this server probes for clouds'
            # metadata servers and reports that the statistics are off. Nothing here needs it.
            with mock.patch.object(Node, "start_api_server"):
                cluster.add_node(**NODE, **HEAD)
            os.environ["RAY_ADDRESS"] = cluster.address
            ray.init(log_to_driver=False, logging_level=logging.WARNING)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()
