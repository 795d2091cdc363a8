"""A full JetStream store: reads go on, the nodes say so, and they recover when there is room."""

import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

import znear
from cluster_support import await_ready, long_form, needs_nats, not_sanitized, running_cluster, running_nats
from conftest import http_port_in, wait_for
from local_cluster import nats_can_sync
from test_cluster_care import call

pytestmark = [needs_nats, not_sanitized]
needs_current_nats = pytest.mark.skipif(not nats_can_sync(), reason="2.9 leaves a gap in a stream at this limit")

ROWS, DIMENSION = 500, 64  # A batch is 256 KB.
SERVER_LIMIT = {"jetstream": "max_file_store: 12MB"}
MONITOR = "$SYS {users: [{user: monitor, password: monitor}]}"
ACCOUNT = "A {jetstream {max_file: 12MB}, users: [{user: a, password: a}]}"
ACCOUNT_LIMIT = {"settings": f"accounts {{{MONITOR}, {ACCOUNT}}}\nno_auth_user: a"}
WATCHED_LIMIT = {"settings": f"accounts {{{MONITOR}}}", "jetstream": "max_file_store: 16MB"}


def points_of(batch):
    return np.random.default_rng(batch).random((ROWS, DIMENSION))


def ids_of(batch):
    return np.arange(batch * ROWS, (batch + 1) * ROWS)


def is_full(node):
    lines = call(http_port_in(node.messages()), "GET", "/metrics")[1].splitlines()
    return {"znear_log_full 1": True, "znear_log_full 0": False}[
        next(x for x in lines if x.startswith("znear_log_full"))
    ]


def try_put(index, ids, points):
    """False if it was refused for lack of room, in some shard or in all."""
    try:
        return index.put(ids, points)
    except (znear.Unavailable, znear.OutcomeUnknown) as error:
        assert "store is full" in str(error)
        return False


@contextmanager
def filled_cluster(folder, servers, shards, limit):
    """Gives the cluster, an index through each node, and the number of batches that are certainly in it."""
    with running_nats(folder, servers, **limit) as nats, running_cluster(folder, nats, shards) as cluster:
        with ExitStack() as stack:
            asking = ["--cluster-system-credentials", nats.system_credentials] * (limit is WATCHED_LIMIT)
            nodes = cluster.fill(2, "--http", "127.0.0.1:0", *asking).nodes
            indexes = [stack.enter_context(znear.connect(node.address)).index("a") for node in nodes]
            indexes[0].create(DIMENSION)
            batches = 0
            while batches < 200:
                if try_put(indexes[batches % len(nodes)], ids_of(batches), points_of(batches)):
                    batches += 1
                    if asking or nats.syncs:  # A tenth of so small a store is gone between two questions.
                        time.sleep(0.15)
                elif stays_full(nodes, indexes[0], batches):
                    break
            assert 4 < batches < 200
            yield cluster, indexes, batches


def stays_full(nodes, index, batch):
    """The first snapshot may free enough. Once a later one has not, the data itself is too large."""

    def count_snapshots():
        return sum(node.messages().count(words) for node in nodes for words in ("stored a snap", "a snapshot failed"))

    for _ in range(2):
        before = count_snapshots()
        index.delete(ids_of(batch))
        wait_for(lambda: count_snapshots() > before or not is_full(nodes[0]), 60)
    return all(map(is_full, nodes))


def check_reads(indexes, batches):
    for index in indexes:
        assert index.count() == len(batches) * ROWS
        for batch in batches[0], batches[-1]:
            assert list(index.nearest(points_of(batch)[7], k=1).ids) == [ids_of(batch)[7]]


def await_room(cluster, indexes):
    wait_for(lambda: not any(map(is_full, cluster.nodes)), 90)
    assert all("has room again" in node.messages() for node in cluster.nodes)
    for index in indexes:
        wait_for(lambda: try_put(index, ids_of(0), points_of(0)))


@pytest.mark.parametrize(
    "servers, shards, limit",
    [
        (1, 2, SERVER_LIMIT),
        pytest.param(1, 1, ACCOUNT_LIMIT, marks=needs_current_nats),
        (1, 1, WATCHED_LIMIT),
        pytest.param(3, 2, WATCHED_LIMIT, marks=long_form),
    ],
)
def test_reads_go_on_and_deletes_make_room(tmp_path, servers, shards, limit):
    with filled_cluster(tmp_path, servers, shards, limit) as (cluster, indexes, batches):
        assert all("error: JetStream's store is full" in node.messages() for node in cluster.nodes)
        check_reads(indexes, range(batches))
        for batch in range(batches - 1, 1, -1):  # Each shows at once through another node.
            assert indexes[batch % len(indexes)].delete(ids_of(batch)).applied == ROWS
            assert indexes[(batch + 1) % len(indexes)].count() == batch * ROWS
        await_room(cluster, indexes)
        check_reads(indexes, range(2))
        if limit is WATCHED_LIMIT:
            assert not any("limits exceeded" in server.messages() for server in cluster.nats.servers)
        (late := cluster.add(0)).wait_until_ready()
        with znear.connect(late.address) as client:
            check_reads([client.index("a")], range(2))


def test_a_drop_makes_room(tmp_path):
    with filled_cluster(tmp_path, 1, 1, SERVER_LIMIT) as (cluster, indexes, _):
        indexes[0].drop()
        wait_for(lambda: not any(map(is_full, cluster.nodes)), 90)
        indexes[1].create(DIMENSION)
        await_room(cluster, indexes)
        check_reads(indexes, range(1))


def test_a_larger_store_is_noticed_and_nodes_start_in_a_full_one(tmp_path):
    with filled_cluster(tmp_path, 1, 1, SERVER_LIMIT) as (cluster, indexes, batches):
        assert cluster.nodes[1].stop() == 0
        cluster.nodes[1].start()
        await_ready(*cluster.nodes)
        wait_for(lambda: is_full(cluster.nodes[1]))
        check_reads(indexes, range(batches))

        server = cluster.nats.servers[0]
        server.stop()
        (server.folder / "nats.conf").write_text((server.folder / "nats.conf").read_text().replace("12MB", "99MB"))
        server.start()
        await_room(cluster, indexes)
        assert indexes[0].put(ids_of(batches), points_of(batches)).applied == ROWS
        check_reads(indexes, range(batches + 1))
