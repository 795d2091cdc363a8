"""Watches in clusters. The tests of a single server's that need no server of their own are run here as well."""

import random
import signal
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import test_http_watches
import test_watches
from cluster_support import ROUNDS, needs_nats, not_sanitized, running_cluster, running_nats
from conftest import http_port_in, wait_for
from watch_history import SEED, STEPS, History, Readers
from watch_support import Query, Replay

import znear
from znear import Box

pytestmark = needs_nats

vans = test_watches.vans
for name in (
    "an_event_carries_what_was_selected",
    "a_wrong_query_is_refused_at_the_call",
    "a_watch_of_zones_follows_them_until_their_set_is_dropped",
    "an_error_ends_only_its_own_watch",
):
    globals()[f"test_{name}"] = getattr(test_watches, f"test_{name}")


@pytest.fixture(scope="module")
def nats(tmp_path_factory):
    """It closes a connection for which more than a few messages wait."""
    with running_nats(tmp_path_factory.mktemp("nats"), 1, "max_pending: 4MB") as running:
        yield running


@pytest.fixture(scope="module")
def three_shards(nats, tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("nodes"), nats, 3) as cluster:
        yield cluster.fill(1, "--http", "127.0.0.1:0")


@pytest.fixture
def server(three_shards):
    node = three_shards.nodes[1]
    node.http_port = http_port_in(node.messages())
    yield node
    with znear.connect(node.address) as client:
        for info in client.list():
            client.index(info.name).drop()


@pytest.fixture
def new_cluster(nats, tmp_path):
    with ExitStack() as stack:
        yield lambda shards: stack.enter_context(running_cluster(tmp_path, nats, shards, f"c{abs(hash(tmp_path))}"))


def await_synced(wire, count=1):
    """Returns the ids that entered."""
    entered = []
    while count > 0:
        reply = wire.receive()
        assert reply.more, reply
        entered += reply.events.rows.ids
        count -= reply.events.synced
    return entered


def await_ending(wire):
    while (reply := wire.receive()).more:
        pass
    return reply


# ---- Histories ----


class ClusterHistory(History):
    def change_zone(self):
        """A zone's change reaches the other shards a moment later. Once a new watch is synced, it has."""
        super().change_zone()
        self.index.watch(self.zone_set).close()

    def write_expiring(self, id, point, level):
        """In two steps, since the log may take longer than the point lives."""
        self.index.put(id, point, {"level": level})
        self.index.update(id, ttl=0.02)


@pytest.mark.parametrize("text_ids", [False, True])
def test_every_crossing_is_reported_once_and_with_its_cause(server, client, text_ids):
    history = ClusterHistory(client, SEED + text_ids, text_ids)
    with ExitStack() as stack:
        readers = Readers(history, client, server.address, stack, in_step=False)
        readers.catch_up(1)
        for _ in range(STEPS):
            history.step()
            if history.random.random() < 0.2:
                readers.catch_up(1)
        readers.check_every_crossing()


def test_replaying_gives_the_answer_when_nodes_are_killed(new_cluster):
    """First the node that serves the other shard, and then the readers' own. Zones change with no pause."""
    cluster = new_cluster(2).fill(1)
    first_nodes = cluster.nodes[::-1]
    with ExitStack() as stack:
        spare = cluster.add(0)
        spare.wait_until_ready()
        addresses = f"{cluster.nodes[0].address},{spare.address}"
        history = ClusterHistory(stack.enter_context(znear.connect(spare.address)), SEED + 2, text_ids=True)
        history.change_zone = super(ClusterHistory, history).change_zone
        for _ in range(30):
            history.step()
        readers = Readers(history, stack.enter_context(znear.connect(addresses)), addresses, stack, in_step=False)
        readers.catch_up(1)
        cluster.add(1).wait_until_ready()
        for kills, node in enumerate(first_nodes, 1):
            for turn in range(STEPS // 2):
                if turn == STEPS // 4:
                    node.kill()
                    history.index.count()  # So NATS knows, and no write is left in doubt.
                history.step()
                readers.read()
            readers.catch_up(kills + 1)
    assert any(event.kind == "exit" and event.cause is None for replay in readers.of_python for event in replay.events)


@pytest.mark.parametrize("limit", [{"k": 7}, {"within": 0.3}], ids=["k", "within"])
def test_each_part_of_a_watch_that_follows_an_id_is_the_answer_at_one_of_its_places(client, limit):
    chance, query = random.Random(SEED), Query(near_id=0, **limit)
    points = {id: ((chance.random(), chance.random()), 0) for id in range(200)}
    index = client.index("a").create(2)
    index.put(list(points), [row[0] for row in points.values()])
    replay, answers, parts = Replay(query), [query.answer(points, {})], 0
    with client.watcher() as watcher:
        watcher.add("only", index, **query.keywords())
        for _ in range(20):
            while replay.members != answers[-1]:
                for event in watcher.next(20).events:
                    assert event.cause in (None, "displaced")
                    replay.take(event)
                answers, parts = answers[answers.index(replay.members) :], parts + 1
            for _ in range(chance.choice([1, 4])):
                if chance.random() < 0.15:
                    points.pop(0, None)
                    index.delete(0)
                else:
                    points[0] = (chance.random(), chance.random()), 0
                    index.put(0, points[0][0])
                answers.append(query.answer(points, {}))
    assert parts > 10


def test_the_nearest_leave_for_the_causes_that_one_server_gives(client):
    """With each id in turn as the member, so that its rival is both in its shard and in others."""
    index = client.index("a").create(1, fields={"free": int})
    index.put(100, [5], {"free": 1})
    with index.watch(point=[0], k=1, where="free = 1") as events:
        assert test_watches.brief(events, 2)[0] == ("enter", 100, None, None)
        for id in range(6):
            for cause, leave in [
                ("moved", lambda: index.update(id, [9])),
                ("changed", lambda: index.update(id, fields={"free": 0})),
                ("expired", lambda: index.update(id, ttl=0.01)),
                ("deleted", lambda: index.delete(id)),
            ]:
                index.put(id, [1], {"free": 1})
                assert test_watches.brief(events, 2) == [("exit", 100, None, "displaced"), ("enter", id, None, None)]
                leave()
                assert test_watches.brief(events, 2) == [("exit", id, None, cause), ("enter", 100, None, None)]


def test_a_first_answer_has_every_write_acknowledged_before_it_and_follows_an_empty_reply(
    three_shards, client, connect
):
    index, zones = client.index("a").create(1), client.zones("z").create(1)
    wire, ids = connect(three_shards.nodes[2]), list(range(8))
    for turn in range(1, 9):
        index.put(ids, [[turn]] * len(ids))
        zones.put(turn % 3, Box([turn], [turn]))
        near = {"within": 0, "point": {"coordinates": [turn]}}
        for watch, wanted in ({"zones": b"z"}, ids), (near, ids), ({"near_id": 0, "k": 20}, ids[1:]):
            first = wire.ask(id=turn, index="a", watch=watch)
            assert first.more and first.HasField("events") and not first.events.kinds and not first.events.synced
            assert sorted(await_synced(wire)) == wanted
            assert wire.try_to(id=turn, cancel={}) == "CANCELLED"


def test_a_zone_set_that_does_not_suit_is_refused_before_the_watch_is_acknowledged(server, client, connect):
    client.index("a").create(2)
    client.zones("z").create(metric="geo")
    assert connect(server).try_to(index="a", watch={"zones": b"z"}) == "INVALID"


def test_over_http(server, visit):
    test_http_watches.test_a_watch_of_the_nearest_follows_an_id(server, visit(server), visit)


# ---- Size ----


@not_sanitized
def test_a_large_first_answer_waits_for_its_reader_and_later_writes_follow_it(server, client, connect):
    index, count = client.index("a").create(2), 200_000
    for ids in np.array_split(np.arange(count), 10):
        index.put(ids, np.zeros((len(ids), 2)), {"name": ["x" * 100] * len(ids)})
    wire = connect(server)
    wire.ask(index="a", watch={"select": {"all_fields": True}})
    entered, exits = [], []
    while len(entered) < 100:
        entered += wire.receive().events.rows.ids
    index.delete(entered[:100])
    assert sorted(entered + await_synced(wire)) == list(range(count))
    while len(exits) < 100:
        exits += wire.receive().events.rows.ids
    assert sorted(exits) == sorted(entered[:100])


@not_sanitized
def test_a_connection_holds_many_watches_with_no_thread_for_each(three_shards, server, client, connect):
    def threads():
        return sum(len(list(Path(f"/proc/{node.process.pid}/task").iterdir())) for node in three_shards.nodes)

    index, count = client.index("a").create(1), 100_000 if ROUNDS else 10_000
    wire, before = connect(server), threads()
    for first in range(0, count, 1000):
        balls = {id: {"centres": {"coordinates": [id]}, "radii": [0.25]} for id in range(first + 1, first + 1001)}
        wire.socket.sendall(b"".join(wire.frame(id, index="a", watch={"region": ball}) for id, ball in balls.items()))
        await_synced(wire, 1000)
    assert threads() < before + count // 20
    index.put([1, 2], [[7], [count]])
    replies = wire.receive(), wire.receive()
    assert {(reply.id, *reply.events.rows.ids) for reply in replies} == {(7, 1), (count, 2)}


@not_sanitized
def test_a_slow_reader_gets_its_error_and_delays_no_one(new_cluster, connect):
    cluster = new_cluster(2).fill(1, "--client-memory", "16M")
    with znear.connect(cluster.addresses) as client:
        index, ids, slow = client.index("a").create(1), range(16), connect(cluster.nodes[0])
        index.put(ids, [[0]] * len(ids))
        slow.ask(index="a", watch={"moves": True, "select": {"all_fields": True}})
        await_synced(slow)
        with index.watch(moves=True) as quick:
            test_watches.brief(quick, len(ids) + 1)
            for turn in range(30):
                index.update(ids, fields={"ballast": str(turn).ljust(60_000, ".")})
                assert sorted(event[:2] for event in test_watches.brief(quick, 16)) == [("move", id) for id in ids]
        assert slow.code(await_ending(slow)) == "LIMIT"


@not_sanitized
def test_a_shard_releases_the_watches_of_a_client_or_a_node_that_has_gone(new_cluster, connect):
    """Shard 0 has room for few watches, so it takes one client's only once it has let go of the last one's."""
    cluster = new_cluster(2)
    cluster.add(0, "--client-memory", "16M")
    nodes = [cluster.add(1), cluster.add(1)]
    cluster.wait_until_ready()
    with znear.connect(cluster.addresses) as client:
        client.index("a").create(1)
    large = {"point": {"coordinates": [0]}, "k": 1000}

    def count_opened(wire):
        outcomes = []
        wire.socket.sendall(b"".join(wire.frame(id, index="a", watch=large) for id in range(1, 301)))
        while len(outcomes) < 300:
            reply = wire.receive()
            outcomes += [wire.code(reply)] * (reply.events.synced or not reply.more)
        assert set(outcomes) <= {"OK", "NO_MEMORY"}
        return outcomes.count("OK")

    def take_all_the_room(node):
        wires, counts = [], []

        def is_taken():
            wires.append(connect(node))
            counts.append(count_opened(wires[-1]))
            if counts[-1] == 0:
                wires.pop().close()
            return sum(counts) > 300 and counts[-1] == 0

        wait_for(is_taken)
        return wires

    for wire in take_all_the_room(nodes[0]):
        wire.close()
    take_all_the_room(nodes[0])
    nodes[0].kill()
    take_all_the_room(nodes[1])


# ---- Faults ----


def test_no_watch_goes_silently_stale_and_a_quiet_one_lives_on(nats, tmp_path, server, client, connect):
    """The faults overlap, since each takes seconds to be noticed."""

    def freeze(cluster, stack):
        cluster.nodes[1].process.send_signal(signal.SIGSTOP)
        stack.callback(cluster.nodes[1].kill)

    def delete_log(shard):
        return lambda cluster, _: nats.ask(f"$JS.API.STREAM.DELETE.{cluster.name}-log-{shard}")["success"]

    faults = {"frozen": (2, freeze), "other": (2, delete_log(1)), "own": (2, delete_log(0)), "only": (1, delete_log(0))}
    watches = [{}, {"zones": b"z"}, {"near_id": 1}]
    index = client.index("a").create(1)
    with ExitStack() as stack, index.watch() as quiet:
        wires = []
        for name, (shards, fault) in faults.items():
            cluster = stack.enter_context(running_cluster(tmp_path, nats, shards, name)).fill(1)
            with znear.connect(cluster.addresses) as own:
                own.index("a").create(1)
                own.zones("z").create(1)
            wires.append(connect(cluster.nodes[0]))
            for id, watch in enumerate(watches, 1):
                wires[-1].send(id=id, index="a", watch=watch)
            await_synced(wires[-1], len(watches))
            fault(cluster, stack)
        for name, wire in zip(faults, wires):
            endings = [wire.receive() for _ in watches]
            assert {(each.id, wire.code(each), each.error.not_ready) for each in endings} == {
                (id, "UNAVAILABLE", True) for id in (1, 2, 3)
            }, name
        index.put(1, [0])
        assert [event[0] for event in test_watches.brief(quiet, 2)] == ["synced", "enter"]
