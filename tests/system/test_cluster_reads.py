"""Reads across shards are batched, sent ahead and pruned, and no client can tell.

The oracle is a single server, which gets the same frames one at a time. A tap on NATS shows what travels."""

import signal
import socket
import struct
import time
from contextlib import closing, contextmanager
from random import Random

import pytest

from cluster_support import ROUNDS, needs_nats, running_cluster, running_nats
from conftest import wait_for
from resp_support import RESP, Resp, resp_port
from test_pipelining import EVERYTHING, IDS, Script, assert_same_replies, frames_of, in_one_piece, one_at_a_time

pytestmark = needs_nats

SHARDS, FRAGMENT_HEADER_BYTES = 3, 56
FIELDS = [{"name": "seats", "type": "INT"}, {"name": "fuel", "type": "DOUBLE"}, {"name": "state", "type": "TEXT"}]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_nats(tmp_path_factory.mktemp("nats"), 1) as nats:
        with running_cluster(tmp_path_factory.mktemp("nodes"), nats, SHARDS) as running:
            yield running.fill(1, *RESP)


@pytest.fixture
def wire(cluster, connect):
    yield connect(cluster.nodes[1])
    connect(cluster.nodes[0]).ask(index="a", drop={})


@pytest.fixture
def oracle(server, connect):
    return connect(server)


def assert_alike(wire, oracle, requests):
    frames = frames_of(wire, requests)
    wanted = one_at_a_time(oracle, frames)
    assert_same_replies(requests, in_one_piece(wire, frames), wanted)
    return wanted


def fill(wires, places, **change):
    points = {"coordinates": [axis for place in places for axis in place], "dimension": 2}
    for wire in wires:
        assert wire.try_to(index="a", create={"dimension": 2}) == "OK"
        assert (
            wire.try_to(index="a", write={"changes": [{"ids": range(len(places)), "points": points, **change}]}) == "OK"
        )


def nearest(*place, **options):
    return {"nearest": {"points": {"coordinates": place, "dimension": 2}, **options}}


@contextmanager
def tap(cluster, kind):
    """Gives a list, which afterwards has the size of each request ("node") or response ("answer")."""
    sizes = []
    with socket.create_connection(("127.0.0.1", cluster.nats.servers[0].port), timeout=30) as line:
        with line.makefile("rb") as messages:

            def drain():
                line.sendall(b"PING\r\n")
                while not (heading := messages.readline()).startswith(b"PONG"):
                    if heading.startswith(b"MSG"):
                        sizes.append(len(messages.read(int(heading.split()[-1]))))

            line.sendall(f'CONNECT {{"verbose":false}}\r\nSUB {cluster.name}.*.{kind}.> 1\r\n'.encode())
            drain()
            yield sizes
            drain()


class MixedScript(Script):
    """Runs of like queries, reads that are all unlike, and now and then a write that the next read must see."""

    def put(self):
        columns = [self.column(field["name"], self.random.random() < 0.1) for field in FIELDS]
        return {"write": {"changes": [{**self.id(IDS), "points": self.point(), "columns": columns}]}}

    def unlike(self):
        kind = self.random.randrange(8)
        if kind == 0:
            self.bad_share, before = 0, self.bad_share
            request, self.bad_share = self.put(), before
            return request
        if kind == 1:
            return {"range": {"aggregate": "COUNT", "where": self.filter_maker()()}}
        if kind == 2:
            return {"nearest": {"points": self.point(), "k": 3, "paged": True}}
        return {"get": self.id(2 * IDS)} if kind < 5 else self.query_maker()()

    def piece(self):
        requests = []
        for bad_share in 0, 0, self.random.choice([0, 0.05]):
            self.bad_share = bad_share
            make = self.query_maker()
            requests += [make() for _ in range(self.random.choice([2, 9, 30, 70, 300]))]
            requests += [self.unlike() for _ in range(self.random.choice([0, 3, 40]))]
        return requests


@pytest.mark.parametrize("geo, text_ids", [(True, True), (False, False)], ids=["geo-text-ids", "plane-int-ids"])
def test_a_pipeline_gets_the_replies_of_a_single_server(cluster, wire, oracle, connect, geo, text_ids):
    script = MixedScript(geo, geo, text_ids)
    config = {"dimension": 2, "metric": "GEO" if geo else "L2", "text_ids": text_ids, "fields": FIELDS}
    assert_alike(wire, oracle, [{"create": config}, *(script.put() for _ in range(2 * IDS))])
    replies = []
    for number in range(8 * max(ROUNDS, 1)):
        replies += assert_alike(connect(cluster.nodes[number % SHARDS]), oracle, script.piece())
    assert any(reply.HasField("error") for reply in replies) and any(reply.rows.distances for reply in replies)


def test_ties_at_the_kth_distance_go_to_the_least_ids(wire, oracle):
    random = Random(1)
    places = [(random.randrange(4), random.randrange(4)) for _ in range(200)]
    seats = {"name": "seats", "ints": range(200), "absent": bytes(id % 5 == 0 for id in range(200))}
    fill([wire, oracle], places, columns=[seats])
    grid = [(x / 2, y / 2) for x in range(7) for y in range(7)]
    all_at_once = [axis for place in grid for axis in place]
    for k in 1, 2, 7, 30, 64:
        options = {"k": k, "select": EVERYTHING}
        assert_alike(wire, oracle, [nearest(*place, **options) for place in grid])
        assert_alike(wire, oracle, [nearest(*all_at_once, **options), nearest(*all_at_once * 9, **options)])
        for place in grid[::5]:
            for more in {}, {"within": 1}, {"eps": 0}:
                assert_alike(wire, oracle, [nearest(*place, **options, **more)])
            [page] = assert_alike(wire, oracle, [nearest(*place, k=k, paged=True)])
            assert_alike(wire, oracle, [nearest(*place, k=k, after=page.rows.after)])


def test_a_pipeline_goes_on_past_answers_that_are_too_large_for_the_loop(wire, oracle):
    """Every seventh point is large, so one shard's answer may be far larger than another's."""
    texts = ["x" * (1000 if id % 7 == 0 else 1) for id in range(42)]
    fill([wire, oracle], [(x, 0) for x in range(42)], columns=[{"name": f"f{i}", "texts": texts} for i in range(24)])
    searches = [nearest(x, 0, k=1, select=EVERYTHING) for x in range(42)]
    gets = [{"get": {"ids": [id]}} for id in range(42)]
    assert_alike(wire, oracle, gets + [each for pair in zip(searches, gets) for each in pair] + searches * 8)


def test_pipelined_queries_travel_together(cluster, wire):
    fill([wire], [(x, 0) for x in range(50)])
    with tap(cluster, "node") as requests:
        replies = in_one_piece(wire, frames_of(wire, [nearest(x, 1, k=1) for x in range(50)] * 4))
    assert [reply.rows.ids[0] for reply in replies] == list(range(50)) * 4
    assert 0 < len(requests) < 20


def test_unlike_reads_do_not_wait_for_each_other(cluster, wire):
    """They all reach NATS while a frozen shard keeps the first from being answered."""
    fill([wire], [(x, 0) for x in range(50)])
    frames = [wire.frame(id=k, index="a", stale=True, **nearest(0, 0, k=k)) for k in range(1, 9)]

    def all_were_sent():
        one_at_a_time(wire, frames[:1])  # The node must have chosen its peers lately.
        with frozen(cluster.nodes[0]), tap(cluster, "node") as requests:
            wire.socket.sendall(b"".join(frames))
            time.sleep(0.1)
        assert [len(wire.receive().rows.ids) for _ in frames] == list(range(1, 9))
        return len(requests) >= len(frames) * (SHARDS - 1)

    wait_for(all_were_sent)


def test_pipelined_redis_searches_travel_together(cluster, wire):
    with closing(Resp(resp_port(cluster.nodes[0]))) as redis:
        assert redis(["GEOADD", "a", *(word for x in range(50) for word in (x, 0, f"p{x}"))]) == 50
        with tap(cluster, "node") as requests:
            replies = redis.pipeline(*(f"GEOSEARCH a FROMLONLAT {x} 0 BYRADIUS 900 km ASC COUNT 1" for x in range(50)))
    assert replies == [[f"p{x}"] for x in range(50)]
    assert 0 < len(requests) < 20


@pytest.mark.parametrize("queries", [1, 2000])
def test_other_shards_send_no_row_beyond_the_kth_distance(cluster, wire, queries):
    """At the origin every shard has a tie to send. A far point that the node has itself leaves the others nothing."""
    far = [(x, 9) for x in range(300)]
    fill([wire], [(0, 0)] * 30 + far)

    def bytes_for(place):
        with tap(cluster, "answer") as responses:
            assert wire.ask(index="a", **nearest(*place * queries, k=1)).rows.counts == [1] * queries
        return sum(size - FRAGMENT_HEADER_BYTES for size in responses)  # So keepalives count for nothing.

    spared = 15 * (SHARDS - 1) * queries
    wait_for(lambda: min(map(bytes_for, far[:12])) < bytes_for((0, 0)) - spared)  # A lone query needs the node's lease.


@contextmanager
def frozen(node):
    node.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        node.process.send_signal(signal.SIGCONT)


def test_a_read_that_waits_for_a_shard_keeps_its_timeout_and_may_be_left(cluster, wire, connect):
    fill([wire], [(x, 0) for x in range(50)])
    frames = [wire.frame(id=k, index="a", stale=True, timeout_ms=200, **nearest(0, 0, k=k)) for k in range(1, 6)]
    leaver = connect(cluster.nodes[1])
    assert [len(reply.rows.ids) for reply in in_one_piece(wire, frames)] == [1, 2, 3, 4, 5]
    with frozen(cluster.nodes[2]):
        leaver.socket.sendall(b"".join(frames))
        leaver.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        replies = in_one_piece(wire, frames[:1])
        leaver.close()
    assert wire.code(replies[0]) in ("TIMEOUT", "UNAVAILABLE")  # The latter if it was time to discover a node.
    wait_for(lambda: wire.try_to(index="a", **nearest(0, 0)) == "OK")
