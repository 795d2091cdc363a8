"""The gRPC port, with clients that break the rules, stall or leave."""

import random
import socket
import struct

import pytest

from conftest import SANITIZED, wait_for
from grpc_support import ACK, DATA, END_STREAM, PING, RST_STREAM, SETTINGS, WINDOW_UPDATE
from grpc_support import Bare, frame, grpc_port, headers_frame, message
from test_grpc import GRPC, ORIGIN, SLOW_SEARCH, WRITER, by_distance, fill
from test_isolation import ONE_ROW, SLOW

CANCEL = struct.pack(">I", 8)
CALL_WINDOW, MAX_CALLS = 256 << 10, 1024


@pytest.fixture
def server(start):
    return fill(start("--memory-only", "--http", "127.0.0.1:0", *GRPC))


@pytest.fixture
def bare():
    opened = []

    def open_one(daemon, **options):
        opened.append(Bare(daemon, **options))
        return opened[-1]

    yield open_one
    for each in opened:
        each.close()


@pytest.fixture
def encode(pb):
    return lambda **fields: message(pb.Request(**fields).SerializeToString())


def test_messages_may_be_cut_anywhere_both_ways(server, bare, encode, pb):
    draw = random.Random(1)
    peer = bare(server, window=0)
    stream = peer.open("Session")
    rest = b"".join(encode(id=k, index="a", nearest={"points": ORIGIN, "k": k}) for k in range(1, 25)) + message(b"")
    while rest:
        size = draw.randint(1, 9)
        peer.send(DATA, END_STREAM * (size >= len(rest)), stream, rest[:size])
        rest = rest[size:]
    allowed = 0
    while stream not in peer.ended:
        size = draw.randint(1, 9)
        allowed += size
        peer.send(WINDOW_UPDATE, 0, stream, struct.pack(">I", size))
        peer.until(lambda: len(peer.data[stream]) >= allowed or stream in peer.ended)
        assert len(peer.data[stream]) <= allowed
    *answers, empty = map(pb.Reply.FromString, peer.messages(stream))
    order = by_distance([0, 0])
    assert [list(reply.rows.ids) for reply in answers] == [order[:k] for k in range(1, 25)]
    assert empty.error.code == pb.Error.INVALID and peer.status(stream) == "OK"


def test_a_faulty_call_changes_nothing_and_the_connection_goes_on(server, bare, encode, pb):
    peer = bare(server)
    drop = encode(index="a", drop={})
    for status, data, headers in [
        ("UNIMPLEMENTED", b"", {}),
        ("UNIMPLEMENTED", drop + drop, {}),
        ("UNIMPLEMENTED", b"\1" + drop[1:], {"grpc-encoding": "gzip"}),
        ("INVALID_ARGUMENT", drop[:-1], {}),
        ("INVALID_ARGUMENT", drop + b"\0", {}),
        ("RESOURCE_EXHAUSTED", b"\0\xff\xff\xff\xff", {}),
        ("DEADLINE_EXCEEDED", drop, {"grpc-timeout": "1n"}),
        *(
            ("INVALID_ARGUMENT", drop, {"grpc-timeout": text})
            for text in ("5", "S", "-1S", "1s", "1SS", "9" * 20 + "H")
        ),
    ]:
        for method in "Call", "Stream":
            assert peer.status(peer.begin(method, data, headers)) == status, (data, headers)
    for status, headers in [
        ("405", {":method": "PUT"}),
        *(("415", {"content-type": kind}) for kind in ("text/plain", "application/grpc-web", "application/grpc+json")),
    ]:
        stream = peer.begin("Call", drop, headers)
        peer.until(lambda: stream in peer.ended)
        assert peer.headers[stream][":status"] == status
    assert peer.status(peer.open("Call", flags=END_STREAM)) == "UNIMPLEMENTED"
    assert peer.status(peer.begin("/grpc.health.v1.Health/Check", message(bytes(2000)))) == "RESOURCE_EXHAUSTED"
    usual = {"grpc-timeout": "99999999H", "grpc-encoding": "gzip", "content-type": "application/grpc+proto"}
    assert peer.status(peer.begin("Call", encode(index="a", info={}), usual)) == "OK"

    for status, fault in ("UNIMPLEMENTED", message(b"x", 1)), ("INVALID_ARGUMENT", drop[:-1]):
        stream = peer.begin("Session", encode(id=1, index="a", write=ONE_ROW) + fault)
        assert peer.status(stream) == status
        assert [pb.Reply.FromString(body).written.applied for body in peer.messages(stream)] == [1]
    stream = peer.open("Session")
    peer.send(DATA, 0, stream, message(b"\xff") + drop)
    assert peer.status(stream) == "INVALID_ARGUMENT"
    peer.until(lambda: peer.resets.get(stream) == 0)
    assert peer.status(peer.begin("Call", encode(index="a", info={}))) == "OK"


def test_the_server_keeps_a_deadline_that_the_client_does_not(server, bare, encode):
    peer = bare(server)
    slow = {
        "points": {"coordinates": [0.5] * 400, "dimension": 2},
        "where": {"expression": " or ".join(SLOW.split(" or ")[:300])},
    }
    soon = {"grpc-timeout": "30m"}
    streams = [
        peer.begin("Call", encode(index="a", nearest=slow), soon),
        peer.begin("Stream", encode(index="a", watch={"point": ORIGIN}), soon),
        peer.begin("Stream", encode(index="a", stream={"points": ORIGIN}), soon),
        peer.open("Session", soon),
    ]
    for stream in streams:
        assert (peer.status(stream), peer.reason(stream)) == ("DEADLINE_EXCEEDED", "the call's deadline passed")


def test_calls_that_stall_end_alone_and_a_silent_client_is_dropped(start, bare, encode):
    peer = bare(fill(start("--memory-only", "--idle-timeout", "1", *GRPC)), window=1000)
    watch = peer.begin("Stream", encode(index="a", watch={"point": ORIGIN}))
    unread, half_sent = peer.begin("Stream", encode(index="a", stream={"points": ORIGIN})), peer.open("Call")
    peer.send(DATA, 0, half_sent, b"\0\0")
    peer.until(lambda: peer.pings > 0)
    peer.send(PING, ACK, 0, bytes(8))
    assert peer.status(unread) == peer.status(half_sent) == "DEADLINE_EXCEEDED"
    assert "unread" in peer.reason(unread) and "half sent" in peer.reason(half_sent)
    assert len(peer.data[unread]) == 1000
    peer.until_closed()
    assert watch not in peer.ended and peer.pings == 2 and "ping went unanswered" in peer.goaway[1]


def test_a_session_that_is_not_read_is_held_back_by_its_window(server, bare, encode, visit):
    peer = bare(server, window=0)
    peer.send(SETTINGS, ACK, 0)
    stream = peer.open("Session")
    requests = encode(id=1, index="a", nearest={"points": ORIGIN, "k": 100}) * 400
    sent = 0
    while sent + len(requests) <= CALL_WINDOW + peer.granted[stream]:
        peer.send(DATA, 0, stream, requests)
        sent += len(requests)
        peer.catch_up()
        assert sent < 4 * CALL_WINDOW
    assert visit(server).metrics()["znear_client_memory_bytes"] < 4 << 20
    other = peer.begin("Call", encode(ping={}))
    peer.send(WINDOW_UPDATE, 0, other, struct.pack(">I", 100))
    assert peer.status(other) == "OK" and stream not in peer.ended


def test_the_calls_of_a_connection_share_its_memory(start, bare, encode, visit):
    daemon = fill(start("--memory-only", "--client-memory", "4M", "--http", "127.0.0.1:0", *GRPC))
    peer = bare(daemon, window=0)
    streams = [peer.begin("Stream", encode(index="a", stream={"points": ORIGIN})) for _ in range(100)]
    peer.until(lambda: len(peer.ended) >= 50)
    assert {peer.status(stream) for stream in streams if stream in peer.ended} == {"RESOURCE_EXHAUSTED"}
    web = visit(daemon)
    wait_for(lambda: web.metrics()["znear_client_memory_bytes"] < 5 << 20)
    peer.close()
    wait_for(lambda: web.metrics()["znear_streams"] == 0 and web.metrics()["znear_connections"] == 1)


def test_calls_are_limited_and_cancelling_frees_them(start, bare, encode):
    daemon = start(*GRPC)
    peer = bare(daemon)
    assert peer.status(peer.begin("Call", encode(index="a", create={"dimension": 2}))) == "OK"
    streams = [peer.open("Session") for _ in range(MAX_CALLS + 1)]
    peer.until(lambda: peer.resets)
    assert peer.resets == {streams[-1]: 7}  # REFUSED_STREAM
    write = encode(index="a", write=ONE_ROW)
    burst = [frame(RST_STREAM, 0, stream, CANCEL) for stream in streams]
    for stream in range(streams[-1] + 2, 8000, 2):
        burst += headers_frame(stream, "/znear.Znear/Call"), frame(DATA, END_STREAM, stream, write)
        burst.append(frame(RST_STREAM, 0, stream, CANCEL))
    peer.last_stream = 8001
    peer.socket.sendall(b"".join(burst))
    wait_for(lambda: peer.status(peer.begin("Call", write)) == "OK")
    assert SANITIZED or daemon.resident_bytes(peak=True) < 64 << 20


def test_a_client_that_leaves_takes_its_work_along(server, bare, encode):
    peer = bare(server)
    stream = peer.open("Call")
    request = encode(index="a", nearest={**SLOW_SEARCH, "points": {"coordinates": [0.5] * 4000, "dimension": 2}})
    for at in range(0, len(request), 16000):
        peer.send(DATA, END_STREAM * (at + 16000 >= len(request)), stream, request[at : at + 16000])
    wait_for(lambda: not server.is_idle())
    peer.close()
    wait_for(server.is_idle)


def test_a_stop_says_which_calls_were_taken(server, bare, encode):
    peer = bare(server)
    stream = peer.open("Session")
    peer.catch_up()
    server.stop()
    peer.until_closed()
    assert peer.goaway[0] == stream and peer.status(stream) == "UNAVAILABLE"


def test_another_protocol_is_told_what_the_port_speaks(server):
    with socket.create_connection(("127.0.0.1", grpc_port(server)), timeout=30) as plain:
        plain.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert b"this port speaks gRPC" in plain.makefile("rb").read()


def test_only_a_connection_with_a_token_may_stay_idle(start, bare, encode, tmp_path):
    (tmp_path / "tokens").write_text(WRITER)
    daemon = start("--memory-only", "--token-file", tmp_path / "tokens", *GRPC)
    known, stranger = bare(daemon), bare(daemon)
    bearer = {"authorization": f"bearer {WRITER}"}
    assert known.status(known.begin("Call", encode(ping={}), bearer)) == "OK"
    stranger.open("/grpc.health.v1.Health/Check")
    stranger.until_closed()
    assert "token" in stranger.goaway[1]
    assert known.status(known.begin("Call", encode(ping={}), bearer)) == "OK"
