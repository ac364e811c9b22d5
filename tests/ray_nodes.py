"""Two real Ray nodes on loopback, for the tests that need a cluster."""

import contextlib
import os
from unittest import mock

from datapipe.cluster.loopback import private_folder, private_settings


@contextlib.contextmanager
def two_nodes():
    """Give the address of a cluster whose nodes have the resources "first" and "second"."""
    with private_folder() as folder, mock.patch.dict(os.environ), contextlib.ExitStack() as cleanup:
        os.environ.setdefault("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))  # Keep the compiled kernels.
        os.environ["RAY_AUTH_MODE"] = "disabled"  # Commands under test join from other processes.
        with private_settings(folder):
            from ray.cluster_utils import Cluster

            cluster = Cluster(enable_token_auth=False)
            cleanup.callback(cluster.shutdown)
            cluster.add_node(resources={"first": 1}, include_dashboard=False)
            cluster.add_node(resources={"second": 1})
        yield cluster.address
