"""The wire, as a client in any language sees it."""

import signal
import socket
from random import Random

import pytest

from conftest import framed, varint


def put(*values, dimension=1, **more):
    return {"changes": [{"points": {"coordinates": values, "dimension": dimension}, **more}]}


@pytest.fixture
def wire(server, connect):
    wire = connect(server)
    assert wire.try_to(index="a", create={"dimension": 1}) == "OK"
    assert wire.ask(index="a", write=put(*range(100))).written.applied == 100
    return wire


def test_hello_is_optional_and_describes_the_server(wire):
    welcome = wire.ask(hello={"protocol": 7}).welcome
    assert welcome.protocol == 1 and "memory-only" in welcome.features and welcome.max_rows == 1 << 20


def test_geo_points_are_two_named_columns(wire):
    wire.ask(index="g", create={"metric": "GEO"})
    assert wire.try_to(index="g", write=put(1, 2, dimension=2)) == "INVALID"
    wire.ask(index="g", write={"changes": [{"points": {"lat": [70, 71], "lon": [2, 0]}}]})
    rows = wire.ask(index="g", nearest={"points": {"lat": [70], "lon": [0]}, "select": {"points": True}}).rows
    assert list(rows.points.lon) == [2, 0] and rows.distances[0] == pytest.approx(76058.5, abs=0.05)


def test_a_batch_has_a_count_per_query_and_a_zero_cap_is_a_cap(wire):
    rows = wire.ask(index="a", nearest={"points": {"coordinates": [3, 3.5, 7], "dimension": 1}, "within": 0}).rows
    assert list(rows.counts) == [1, 0, 1] and list(rows.ids) == [3, 7]


def test_pipelined_queries_are_answered_as_if_alone(wire):
    """The server runs neighbouring queries together when only their points differ."""
    wire.ask(
        index="a",
        write=put(*range(50), columns=[{"name": "t", "texts": map(str, range(50)), "absent": bytes(range(50))}]),
    )
    wire.ask(index="b", create={"dimension": 1, "text_ids": True})
    wire.ask(index="b", write=put(1, 2, text_ids=["x", "y"]))
    options = [
        {},
        {"k": 2},
        {"within": 0},
        {"within": 1.5},
        {"eps": 0.0001, "k": 1},
        {"select": {"points": True, "expiry": True}},
        {"select": {"all_fields": True}},
        {"select": {"fields": ["t"]}},
        {"paged": True},
        *({"where": {"expression": "id > $1", "parameters": [{"integer": n}]}} for n in (5, 60)),
    ]
    random = Random(1)
    requests = []
    for _ in range(150):
        index, shared = random.choice("aaab"), random.choice(options)
        for _ in range(random.choice([1, 2, 40])):
            point = random.choices([[random.randrange(200) / 2], [float("nan")], [1, 2]], [400, 1, 1])[0]
            requests.append(
                {"id": len(requests) + 1, "index": index, "nearest": {"points": {"coordinates": point}, **shared}}
            )
    alone = [wire.ask(**request) for request in requests]
    for first in range(0, len(requests), 200):
        wire.socket.sendall(b"".join(wire.frame(**request) for request in requests[first : first + 200]))
        assert [wire.receive() for _ in alone[first : first + 200]] == alone[first : first + 200]


@pytest.mark.parametrize("config", [{"dimension": 2}, {"dimension": 2, "metric": "COSINE", "kind": "kmeans"}])
@pytest.mark.parametrize("text_ids", [False, True])
def test_pipelined_puts_fare_as_if_alone_and_survive_a_restart(start, connect, config, text_ids):
    """The server logs neighbouring puts together, yet a bad one must fail by itself."""
    server, random, changes = start(), Random(2), []
    wire = connect(server)
    for name in "ab":
        wire.ask(index=name, create={**config, "text_ids": text_ids})
    for _ in range(40):
        shared = random.choice(
            [{}, {}, {"ttl_ms": 10**7}, {"ttl_ms": 2**60}, {"if_absent": True}, {"action": "UPDATE"}]
        )
        for _ in range(random.choice([1, 2, 80])):
            number = random.randrange(200)
            name = random.choices([str(number), "", "é", "x" * 300], [100, 1, 1, 1])[0]
            id = {"text_ids": [name]} if text_ids != (random.random() < 0.02) else {"ids": [number]}
            point = random.choices(
                [[1, random.random()], [0, 0], [1e60, 1], [float("nan"), 1], [1]], [100, 1, 1, 1, 1]
            )[0]
            changes.append(put(*point, dimension=0, **id, **shared))
    alone = [wire.ask(id=number, index="a", write=change) for number, change in enumerate(changes, 1)]
    wire.socket.sendall(b"".join(wire.frame(id=n, index="b", write=change) for n, change in enumerate(changes, 1)))
    assert [wire.receive() for _ in alone] == alone
    server.kill()
    server = start()
    points = [sorted((row["id"], row["x0"], row["x1"]) for row in server.rows("export", name)) for name in "ab"]
    assert points[0] == points[1] and len(points[0]) > 100


def test_queries_that_arrive_together_are_answered_as_if_alone(start, connect, tmp_path):
    """The server also batches the queries of different connections, but only of those that have shown a token."""
    (tmp_path / "token").write_text("t" * 32)
    server, random = start("--memory-only", "--threads", 1, "--token-file", "token"), Random(3)
    wires = [connect(server) for _ in range(20)]
    for wire in wires:
        wire.ask(hello={"token": "t" * 32})
    wires[0].ask(index="a", create={"dimension": 1})
    wires[0].ask(index="a", write=put(*range(100)))
    for turn in range(40):
        points = [[random.randrange(100) if random.random() < 0.98 else float("inf")] for _ in wires]
        requests = [
            {"id": 1 + n, "index": "a", "nearest": {"points": {"coordinates": point}, "k": 2 + (n == turn)}}
            for n, point in enumerate(points)
        ]
        alone, stranger = [wires[0].ask(**request) for request in requests], connect(server)
        server.process.send_signal(signal.SIGSTOP)
        for wire, request in zip([*wires, stranger], [*requests, requests[0]]):
            wire.send(**request)
        server.process.send_signal(signal.SIGCONT)
        assert [wire.receive() for wire in wires] == alone
        assert stranger.code(stranger.receive()) == "UNAUTHENTICATED"


def test_a_stream_sends_just_its_credit_and_can_be_cancelled(wire):
    first = wire.ask(id=9, index="a", stream={"points": {"coordinates": [0]}, "credit": 2})
    assert first.more and list(first.rows.ids) == [0, 1]
    assert wire.ask(id=10, ping={}).id == 10
    assert wire.try_to(id=9, index="a", range={}) == "INVALID"
    assert list(wire.ask(id=9, credit={"rows": 3}).rows.ids) == [2, 3, 4]
    assert wire.try_to(id=9, cancel={}) == "CANCELLED"
    wire.send(id=9, credit={"rows": 3})
    assert wire.ask(id=11, ping={}).id == 11


@pytest.mark.parametrize("where", ["request", "change", "enum"])
def test_what_the_server_does_not_know_is_refused_whole(wire, pb, where):
    request = pb.Request(id=5, index="a", write=put(500))
    unknown = varint(900 << 3) + b"\1"
    if where == "enum":
        request.write.changes[0].action = 9
    else:
        (request if where == "request" else request.write.changes[0]).MergeFromString(unknown)
    wire.socket.sendall(framed(request.SerializeToString()))
    reply = wire.receive()
    assert (reply.id, wire.code(reply)) == (5, "UNSUPPORTED")
    assert wire.ask(index="a", info={}).indexes.indexes[0].points == 100


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"index": "a\0b", "info": {}},
        {"index": "é" * 100, "create": {"dimension": 1}},
        {"index": "a", "nearest": {}},
        {"index": "a", "nearest": {"points": {"coordinates": [1, 2]}}},
        {"index": "a", "nearest": {"points": {"coordinates": [1], "lat": [1], "lon": [1]}}},
        {"index": "a", "nearest": {"points": {"coordinates": [1]}, "eps": -1}},
        {"index": "a", "nearest": {"points": {"coordinates": [1]}, "where": {"expression": '"' + "é" * 99 + '" = 1'}}},
        {"index": "a", "write": put(1, 2, ids=[1])},
        {"index": "a", "write": put(1, 2, columns=[{"name": "n", "ints": [1]}])},
        {"index": "a", "write": put(1, 2, expires_at=[1])},
        {"index": "a", "write": {"changes": [{"action": "DELETE_WHERE", "regions": {"radii": [1]}, "ids": [1]}]}},
        {"index": "a", "write": {"changes": [{"action": "DELETE_WHERE", "regions": {"radii": [1]}}]}},
        {"index": "a", "range": {"regions": {"centres": {"coordinates": [1]}}}},
    ],
)
def test_a_wrong_request_gets_an_error_and_the_connection_lives(wire, fields):
    reply = wire.ask(id=3, **fields)
    assert (reply.id, wire.code(reply)) == (3, "INVALID") and reply.error.message
    assert wire.ask(index="a", info={}).indexes.indexes[0].points == 100


@pytest.mark.parametrize(
    "junk, code", [(framed(b"\xff\xff"), "INVALID"), (varint(1 << 30), "LIMIT"), (b"\xff" * 9, "LIMIT")]
)
def test_a_broken_frame_ends_the_connection_after_earlier_replies(wire, junk, code):
    wire.socket.sendall(wire.frame(index="a", write=put(1)) + junk + wire.frame(ping={}))
    assert wire.receive().written.applied == 1
    farewell = wire.receive()
    assert (farewell.id, wire.code(farewell)) == (0, code)
    assert wire.receive() is None


@pytest.mark.parametrize(
    "filler", [b"\x2a\x02\x0a\x00", varint(900 << 3) + b"\1", b"\x32\x0b\x09" + b"\0" * 8 + b"\x12\x00"]
)
def test_a_frame_built_to_be_costly_is_refused(wire, filler):
    """Repeats of a sub-message that holds a list are merged in quadratic time, unless memory is capped."""
    wire.socket.sendall(framed(b"\x08\x04" + filler * ((1 << 20) // len(filler))))
    reply = wire.receive()
    assert reply.id == 4 and wire.code(reply) in ("LIMIT", "UNSUPPORTED", "INVALID")
    assert wire.try_to(ping={}) == "OK"


def test_an_http_request_does_nothing(wire, server, connect):
    browser = connect(server)
    browser.socket.sendall(b"POST / HTTP/1.1\r\n".ljust(81, b"a") + wire.frame(index="a", drop={}))
    assert "not HTTP" in browser.receive().error.message and browser.receive() is None
    assert wire.try_to(index="a", info={}) == "OK"


def test_frames_may_arrive_in_any_pieces_and_input_may_end_first(wire):
    wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in wire.frame(index="a", write=put(*range(30))) + wire.frame(index="a", range={"aggregate": "COUNT"}):
        wire.socket.send(bytes([byte]))
    wire.socket.shutdown(socket.SHUT_WR)
    assert wire.receive().written.first_id == 100
    assert wire.receive().rows.counts[0] == 130
    assert wire.receive() is None


def test_stopping_tells_clients_so(wire, server):
    server.process.send_signal(signal.SIGTERM)
    assert wire.code(wire.receive()) == "UNAVAILABLE" and wire.receive() is None
    assert server.process.wait(30) == 0
