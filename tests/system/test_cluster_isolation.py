"""In a cluster too, a slow write holds up only its own index, and one that is too slow or too large leaves no mark."""

import time

import numpy as np
import pytest

import znear
from cluster_support import long_form, needs_nats, not_sanitized, running_cluster, running_nats, why_not_ready
from conftest import SANITIZED, wait_for
from test_isolation import ONE_ROW, SLOW, SLOW_DELETE, is_answered

pytestmark = [needs_nats, not_sanitized]

COUNT = 200_000
ENDLESS = {"changes": [{"action": "DELETE", "ids": list(range(2, 12))}, *SLOW_DELETE["changes"]]}


@pytest.fixture(scope="module")
def nats(tmp_path_factory):
    with running_nats(tmp_path_factory.mktemp("nats"), 1) as running:
        yield running


@pytest.fixture(scope="module", params=[1, 2], ids=["one-shard", "two-shards"])
def busy(request, nats, tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("nodes"), nats, request.param, f"busy{request.param}") as cluster:
        random = np.random.default_rng(1)
        values = random.integers(0, 500, COUNT)
        with znear.connect(cluster.fill(3 - request.param, "--threads", 1).addresses) as client:
            client.index("slow").create(2).load(random.random((COUNT, 2)), fields={"a": values, "b": values})
            client.index("other").create(2)
        yield cluster


def count(wire, index="slow"):
    reply = wire.ask(index=index, range={"aggregate": "COUNT"})
    assert wire.code(reply) == "OK", reply
    return reply.rows.counts[0]


def start_endless(cluster, wire, timeout_ms):
    """Returns once it is in the log of every shard."""

    def sizes():
        streams = (f"$JS.API.STREAM.INFO.{cluster.name}-log-{shard}" for shard in range(cluster.shards))
        return np.array([cluster.nats.ask(stream)["state"]["bytes"] for stream in streams])

    before = sizes()
    wire.send(index="slow", timeout_ms=timeout_ms, write=ENDLESS)
    wait_for(lambda: (sizes() > before + 64 * len(SLOW)).all())
    time.sleep(0.1)


def test_a_slow_write_holds_up_no_other_index_and_stops_at_its_deadline(busy, connect):
    slow, bystanders = connect(busy.nodes[0]), [connect(node) for node in busy.nodes]
    before = count(slow)
    start_endless(busy, slow, 4000 if busy.shards == 1 else 2000)  # The first is longer than readiness lasts.
    assert bystanders[1].try_to(index="slow", timeout_ms=50, write=ONE_ROW) == "TIMEOUT"
    turns = 0
    while not is_answered(slow):
        for node, wire in zip(busy.nodes, bystanders):
            assert wire.try_to(index="other", timeout_ms=10_000, write=ONE_ROW) == "OK"
            assert wire.try_to(index=f"new-{node.port}-{turns}", create={"dimension": 1}) == "OK"
            assert count(wire, "other") == 1 and count(wire) == before and not why_not_ready(node)
        turns += not is_answered(slow)
        time.sleep(0.05)
    assert turns > 0
    assert slow.code(slow.receive()) == "TIMEOUT"
    (new := busy.add(0, "--threads", 1)).wait_until_ready()
    for wire in connect(new), *bystanders:
        assert wire.ask(index="slow", get={"ids": [2, 11]}).rows.counts == [1, 1] and count(wire) == before
    assert new.stop() == 0
    busy.nodes.remove(new)


def test_a_slow_write_shows_on_all_nodes_at_once_and_those_behind_it_keep_their_order(busy, connect):
    writer, readers = connect(busy.nodes[0]), [connect(node) for node in busy.nodes]
    before = count(writer)
    erasing = {"changes": [{"action": "DELETE", "ids": [20]}, *SLOW_DELETE["changes"][:2]]}
    moving = {"changes": [{"action": "UPDATE", "ids": [20], "points": {"coordinates": [0, 0]}}]}
    writer.socket.sendall(writer.frame(index="slow", write=erasing) + writer.frame(id=2, index="slow", write=moving))
    counts = []
    while not is_answered(writer):
        counts += map(count, readers)
    assert [writer.receive().written.applied for _ in range(2)] == [1, 0]
    counts += map(count, readers)
    assert counts == sorted(counts, reverse=True) and counts[-2:] == [before - 1] * 2 and counts[0] == before


def test_a_slow_write_is_decided_although_its_node_dies(nats, tmp_path, connect):
    with running_cluster(tmp_path, nats, 1, "orphan") as cluster:
        doomed, heir = cluster.fill(2, "--threads", 1).nodes
        with znear.connect(heir.address) as client:
            index, values = client.index("slow").create(2), np.arange(COUNT) % 500
            index.load(np.random.default_rng(1).random((COUNT, 2)), fields={"a": values, "b": values})
            start_endless(cluster, connect(doomed), 1000)
            doomed.kill()
            assert index.update([2], [[0, 0]]).applied == 1 and index.count() == COUNT


def peak_bytes(node):
    with open(f"/proc/{node.process.pid}/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


@pytest.mark.parametrize("pipelined", [False, pytest.param(True, marks=long_form)], ids=["one-batch", "one-row-each"])
def test_wide_rows_take_no_replica_past_its_size(nats, tmp_path, connect, pipelined):
    """Each row widens a leaf of its own by every field, which takes many times the row's size."""
    limit, wide_ids = ("--max-memory", "32M"), range(0, COUNT, 50)
    with running_cluster(tmp_path, nats, 1, f"wide{pipelined}") as cluster:
        wire = connect(cluster.fill(2, *limit).nodes[0])
        with znear.connect(cluster.addresses) as client:
            client.index("a").create(1).load(np.arange(COUNT, dtype=float)[:, None])

        def widening(ids):
            columns = [{"name": f"f{number}", "doubles": [0.1] * len(ids)} for number in range(128)]
            return wire.frame(index="a", write={"changes": [{"action": "UPDATE", "ids": ids, "columns": columns}]})

        frames = [widening([id]) for id in wide_ids[:2000]] if pipelined else [widening(wide_ids)]
        wire.socket.sendall(b"".join(frames))
        codes = [wire.code(wire.receive()) for _ in frames]
        assert codes[-1] == "NO_MEMORY" and set(codes) <= {"OK", "NO_MEMORY"}
        cluster.add(0, *limit).wait_until_ready()
        for node in cluster.nodes:
            with znear.connect(node.address) as client:
                index = client.index("a")
                assert index.count() == COUNT and (not pipelined or index.count(where="f0 > 0") == codes.count("OK"))
                assert pipelined or not index.info().fields
            assert SANITIZED or peak_bytes(node) < (32 + 64) << 20  # A sanitizer changes the size of the process.
