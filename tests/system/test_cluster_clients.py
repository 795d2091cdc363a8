"""The tests of the command and of the Python client, with a node of a cluster in the place of their server."""

import pytest

import test_command
import test_python
from cluster_support import long_form, needs_nats, running_cluster, running_nats

pytestmark = [needs_nats, long_form]

for module in test_command, test_python:
    globals().update({name: value for name, value in vars(module).items() if not name.startswith(("_", "pytestmark"))})


@pytest.fixture(scope="module")
def nats(tmp_path_factory):
    with running_nats(tmp_path_factory.mktemp("nats"), 1) as running:
        yield running


@pytest.fixture
def server(nats, start, tmp_path):
    name = f"c{abs(hash(tmp_path))}"
    with running_cluster(tmp_path, nats, 2, name) as cluster:
        cluster.add(0)
        node = start(*nats.options(), "--allow-unsynced-log", "--cluster-name", name, "--shard", "1/2", "--memory-only")
        cluster.wait_until_ready()
        yield node
        node.stop()
