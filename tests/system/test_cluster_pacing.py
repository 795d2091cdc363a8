"""Large transfers between nodes must not pile up in NATS, which drops a connection that is `max_pending` behind.

One node is on a slow cable. Each test sends it several times what NATS and the sockets will hold for it."""

import time

import numpy as np
import pytest

import znear
from cluster_support import Cable, needs_nats, running_cluster, running_nats

pytestmark = needs_nats

POINTS, NOTE_BYTES, CABLE_BYTES_PER_SECOND = 600, 1000, 40e6
ORIGIN, NOTES = {"coordinates": [0]}, {"fields": ["note"]}


def slowly(data):
    time.sleep(len(data) / CABLE_BYTES_PER_SECOND)
    return data


def note_of(id):
    return f"{id:08}" * (NOTE_BYTES // 8)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The first of its three nodes is the slow one. It has a NATS server to itself, since a server slows down its own
    clients when they outrun another, but not other servers. Point i is at i."""
    with running_nats(tmp_path_factory.mktemp("nats"), 2, "max_pending: 4MB") as nats:
        with Cable(nats.servers[0].port, slowly) as cable:
            with running_cluster(tmp_path_factory.mktemp("nodes"), nats, 3) as running:
                for shard in range(3):
                    running.add(shard, through=[cable.port if shard == 0 else nats.servers[1].port])
                with znear.connect(running.wait_until_ready().nodes[1].address) as client:
                    ids = np.arange(POINTS)
                    client.index("a").create(1).put(ids, ids[:, None] * 1.0, {"note": list(map(note_of, ids))})
                yield running


@pytest.fixture
def slow_node(cluster):
    server = cluster.nats.servers[0]
    before = len(server.messages())
    yield cluster.nodes[0]
    assert "Slow Consumer" not in server.messages()[before:]


def assert_has_notes(rows, ids):
    assert list(rows.ids) == list(ids)
    assert list(rows.columns[0].texts) == list(map(note_of, ids))


def test_a_large_answer(slow_node, connect):
    points = {"coordinates": [0] * 40, "dimension": 1}
    reply = connect(slow_node).ask(index="a", nearest={"points": points, "k": POINTS, "select": NOTES})
    assert_has_notes(reply.rows, list(range(POINTS)) * 40)


def test_a_large_request(cluster, slow_node, connect):
    notes = [note_of(id) for id in range(POINTS - 3, POINTS + 16_000)]
    where = {"expression": "note in $1", "parameters": [{"list": {"texts": notes}}]}
    reply = connect(cluster.nodes[1]).ask(index="a", nearest={"points": ORIGIN, "where": where, "select": NOTES})
    assert_has_notes(reply.rows, range(POINTS - 3, POINTS))


def test_many_answers_at_once(slow_node, connect):
    wires = [connect(slow_node) for _ in range(48)]
    for wire in wires:
        wire.send(index="a", nearest={"points": ORIGIN, "k": POINTS, "select": NOTES})
    for wire in wires:
        assert_has_notes(wire.receive().rows, range(POINTS))


def test_the_first_answers_of_many_watches(slow_node, connect):
    wires = [connect(slow_node) for _ in range(48)]
    for wire in wires:
        wire.send(index="a", watch={"point": ORIGIN, "within": POINTS, "select": NOTES})
    for wire in wires:
        entered, synced = [], False
        while not synced:
            reply = wire.receive()
            assert reply.more, reply
            entered += reply.events.rows.ids
            synced = reply.events.synced
        assert sorted(entered) == list(range(POINTS))
