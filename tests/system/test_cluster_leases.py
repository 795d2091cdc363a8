"""Reads under a lease need no log, and are never stale: not on a node that is cut off, frozen or suspended."""

import itertools
import json
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

import znear
from cluster_support import Cable, StoppableClocks, await_ready, long_form, needs_nats, not_sanitized
from cluster_support import running_cluster, running_nats
from conftest import wait_for

pytestmark = [needs_nats, not_sanitized]

QUERY = {"index": "a", "nearest": {"points": {"coordinates": [0]}}}


@pytest.fixture(scope="module")
def shard(tmp_path_factory):
    """Two replicas. The far one's cable can be cut, and its clocks stopped."""
    folder = tmp_path_factory.mktemp("shard")
    with running_nats(folder, 1) as nats, Cable(nats.servers[0].port) as cable, ExitStack() as stack:
        cluster, clocks = stack.enter_context(running_cluster(folder, nats, 1)), StoppableClocks(folder)
        with clocks.preloaded():
            far = cluster.add(0, through=[cable.port])
        near = cluster.add(0)
        cluster.wait_until_ready()
        index, places = stack.enter_context(znear.connect(near.address)).index("a").create(1), itertools.count(1)

        def move():
            index.put([1], [[place := next(places)]])
            return place

        move()
        yield SimpleNamespace(nats=nats, cable=cable, clocks=clocks, far=far, near=near, move=move)


def log_state(nats):
    return nats.ask("$JS.API.STREAM.INFO.znear-log-0")["state"]


def await_lease(shard, wire):
    """Each read without one would add a message to the log."""

    def reads_without_the_log():
        before = log_state(shard.nats)["last_seq"]
        return all(wire.try_to(**QUERY) == "OK" for _ in range(200)) and log_state(shard.nats)["last_seq"] < before + 20

    await_ready(shard.far)
    wait_for(reads_without_the_log)


def test_every_replica_shows_a_write_once_any_has(shard, connect):
    wires, seen = [connect(shard.far), connect(shard.near)], 0
    for wire in wires:
        await_lease(shard, wire)
    for _ in range(100):
        place = shard.move()
        assert wires[0].ask(**QUERY).rows.distances == [place]
    mover = threading.Thread(target=lambda: [shard.move() for _ in range(300)])
    mover.start()
    for wire in itertools.takewhile(lambda _: mover.is_alive(), itertools.cycle(wires)):
        [place] = wire.ask(**QUERY).rows.distances
        assert place >= seen
        seen = place


def test_queries_that_arrive_together_are_all_current(shard, connect):
    wires = [connect(shard.far) for _ in range(8)]
    for _ in range(30):
        place = shard.move()
        for number, wire in enumerate(wires):
            wire.socket.sendall(wire.frame(**QUERY) * (1 if number else 50))
        replies = [wires[0].receive() for _ in range(49)] + [wire.receive() for wire in wires]
        assert all(reply.rows.distances == [place] for reply in replies)


@pytest.mark.parametrize(
    "stopped",
    [
        pytest.param(None, id="partitioned"),
        pytest.param([], id="frozen"),
        pytest.param(["monotonic", "boot"], id="paused-and-then-told-the-time"),
        pytest.param(["monotonic", "day"], id="suspended-and-then-set-back"),
    ],
)
def test_a_write_outwaits_the_lease_of_a_node_that_is_away(shard, connect, stopped):
    wire = connect(shard.far)
    await_lease(shard, wire)
    with ExitStack() as away:
        if stopped is not None:
            away.enter_context(shard.clocks.frozen(shard.far, stopped))
        shard.cable.cut = True
        place = shard.move()
    try:
        assert wire.try_to(timeout_ms=200, **QUERY) in ("TIMEOUT", "UNAVAILABLE")
    finally:
        shard.cable.cut = False
    await_ready(shard.far)
    assert wire.ask(**QUERY).rows.distances == [place]


def test_a_node_that_hears_nothing_holds_up_writes_only_for_its_lease(shard, connect):
    await_lease(shard, connect(shard.far))
    shard.cable.deaf = True
    try:
        shard.move()
        start = time.monotonic()
        for _ in range(30):
            shard.move()
        assert time.monotonic() - start < 30, "each write waited for a whole lease"
    finally:
        shard.cable.deaf = False


@pytest.mark.parametrize("servers", [1, pytest.param(3, marks=long_form)])
def test_reads_go_on_while_the_log_refuses_every_message(tmp_path, servers):
    def limit_log(size):
        config = nats.ask("$JS.API.STREAM.INFO.znear-log-0")["config"]
        assert "error" not in nats.ask(
            "$JS.API.STREAM.UPDATE.znear-log-0", json.dumps({**config, "max_bytes": size}).encode()
        )

    with running_nats(tmp_path, servers) as nats, running_cluster(tmp_path, nats, 1) as cluster, ExitStack() as stack:
        indexes = [stack.enter_context(znear.connect(node.address)).index("a") for node in cluster.fill(2).nodes]
        indexes[0].create(1).put([1], [[1]])
        limit_log(log_state(nats)["bytes"] + 1)
        wait_for(lambda: all("store is full" in node.messages() for node in cluster.nodes))
        last = log_state(nats)["last_seq"]
        until = time.monotonic() + 4  # Longer than a lease or readiness lasts.
        while time.monotonic() < until:
            assert [index.nearest([0]).distances[0] for index in indexes] == [1, 1]
            time.sleep(0.05)
        assert log_state(nats)["last_seq"] == last
        limit_log(-1)
        assert indexes[1].delete([1]).applied == 1 and indexes[0].count() == 0
