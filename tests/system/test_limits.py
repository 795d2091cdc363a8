"""No client can hurt another, or make the server hold more than its limits."""

import resource
import socket
import struct
import time

import numpy as np
import pytest

from conftest import SANITIZED, framed, varint, wait_for


def fill(wire, count, dimension=2, index="a"):
    wire.ask(index=index, create={"dimension": dimension})
    values = np.random.default_rng(1).random(count * dimension).tolist()
    return wire.try_to(index=index, write={"changes": [{"points": {"coordinates": values, "dimension": dimension}}]})


def move_all(wire, count, seed):
    values = np.random.default_rng(seed).random(2 * count).tolist()
    change = {"ids": range(count), "points": {"coordinates": values, "dimension": 2}}
    assert wire.try_to(index="a", write={"changes": [change]}) == "OK"


ORIGIN = {"coordinates": [0, 0]}


def test_a_full_server_refuses_growth_and_serves_reads_and_deletes(start, connect):
    wire = connect(start("--max-memory", "16M"))
    codes = [fill(wire, 20000) for _ in range(40)]
    assert codes[0] == "OK" and codes.count("NO_MEMORY") > 15
    index = wire.ask(index="a", info={}).indexes.indexes[0]
    assert index.points == 20000 * codes.count("OK") and index.bytes < 24 << 20
    assert len(wire.ask(index="a", nearest={"points": ORIGIN}).rows.ids) == 10
    assert wire.ask(index="a", write={"changes": [{"action": "DELETE_WHERE"}]}).written.applied == index.points
    wait_for(lambda: fill(wire, 20000) == "OK", 5)


def test_an_idle_stream_gets_an_error_and_a_stalled_frame_its_notice(start, connect):
    server = start("--memory-only", "--idle-timeout", "1")
    wire, trickler = connect(server), connect(server)
    fill(wire, 100)
    trickler.socket.sendall(varint(1000) + b"\x08")
    assert wire.ask(index="a", stream={"points": ORIGIN, "credit": 1}).more
    assert wire.code(wire.receive()) == "TIMEOUT" and wire.try_to(ping={}) == "OK"
    assert trickler.code(trickler.receive()) == "TIMEOUT" and trickler.receive() is None


def test_a_stream_that_pins_too_much_gets_an_error(start, connect):
    server = start("--memory-only", "--pinned-memory", "1M")
    reader, writer = connect(server), connect(server)
    fill(writer, 50000)
    assert reader.ask(index="a", stream={"points": ORIGIN, "credit": 1}).more
    move_all(writer, 50000, 2)
    reply = reader.receive()
    assert reader.code(reply) == "LIMIT" and "fallen behind" in reply.error.message


def test_streams_connections_and_rows_are_counted(start, connect):
    server = start("--memory-only", "--max-connections", "2")
    wire, second, third = connect(server), connect(server), connect(server)
    assert third.code(third.receive()) == "LIMIT"
    fill(wire, 2000)
    codes = [wire.try_to(id=id, index="a", range={"credit": 1}) for id in range(1, 258)]
    assert codes == ["OK"] * 256 + ["LIMIT"]
    assert (
        second.try_to(index="a", nearest={"points": {"coordinates": [0] * 2000, "dimension": 2}, "k": 2000}) == "LIMIT"
    )


def test_a_long_query_meets_its_deadline_and_holds_up_no_one(start, connect):
    server = start("--memory-only", "--threads", "1")
    slow, other = connect(server), connect(server)
    fill(slow, 40000, dimension=16)
    queries = {"coordinates": np.random.default_rng(2).random(16 * 800).tolist(), "dimension": 16}
    assert slow.try_to(index="a", timeout_ms=1, nearest={"points": queries}) == "TIMEOUT"

    many = {"coordinates": queries["coordinates"] * 100, "dimension": 16}
    slow.send(index="a", timeout_ms=1500, nearest={"points": many, "k": 13})
    for _ in range(20):
        assert other.try_to(index="a", get={"ids": [1]}) == "OK"
    slow.socket.setblocking(False)
    with pytest.raises(BlockingIOError):  # Those were all answered while it was still running.
        slow.socket.recv(1, socket.MSG_PEEK)
    slow.socket.settimeout(30)
    assert slow.code(slow.receive()) == "TIMEOUT"


def start_long_query(wire):
    fill(wire, 40000, dimension=16)
    wire.send(index="a", nearest={"points": {"coordinates": [0.5] * 16 * 80000, "dimension": 16}, "k": 13})
    time.sleep(0.5)


def test_a_long_query_ends_with_its_connection(server, connect):
    wire = connect(server)
    start_long_query(wire)
    wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    wire.close()
    wait_for(server.is_idle, 3)


def test_a_long_query_cut_off_by_a_stop_may_be_tried_elsewhere(server, connect):
    wire = connect(server)
    start_long_query(wire)
    server.stop()
    farewell = wire.receive()
    assert (farewell.id, wire.code(farewell)) == (0, "UNAVAILABLE")


def test_one_write_cannot_scan_without_end(server, connect):
    wire = connect(server)
    fill(wire, 10)
    scan = {"action": "DELETE_WHERE", "where": {"expression": "id = 99"}}
    balls = {"centres": {"coordinates": [0] * 130, "dimension": 2}, "radii": [9]}
    assert wire.try_to(index="a", write={"changes": [scan] * 64}) == "OK"
    assert wire.try_to(index="a", write={"changes": [scan] * 65}) == "LIMIT"
    assert wire.try_to(index="a", write={"changes": [{**scan, "regions": balls}]}) == "LIMIT"


def test_unpacking_counts_as_client_memory(start, connect):
    server = start("--memory-only", "--client-memory", "16M")
    wire = connect(server)
    wire.socket.sendall(framed(b"\x08\x01\x2a" + framed(b"\x0a\x00" * 2000000)))
    assert wire.code(wire.receive()) == "LIMIT" and fill(wire, 50000) == "OK"
    assert SANITIZED or server.resident_bytes(peak=True) < 100 << 20


def test_clients_that_hoard_memory_are_shed(start, connect):
    server = start("--memory-only", "--client-memory", "8M")
    modest = connect(server)
    fill(modest, 1000)
    for hoarder in [connect(server) for _ in range(3)]:
        try:
            hoarder.socket.sendall(varint(60 << 20) + bytes(20 << 20))
            assert hoarder.code(hoarder.receive()) == "NO_MEMORY"
        except ConnectionError:
            pass
    assert modest.try_to(index="a", nearest={"points": ORIGIN}) == "OK"
    assert SANITIZED or server.resident_bytes() < 60 << 20


def test_a_normal_client_is_served_beside_a_hostile_crowd(start, connect):
    """The benchmark case `crowd` measures the same scene's throughput."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))
    server = start("--memory-only")
    normal = connect(server)
    fill(normal, 100000)
    idle = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(min(5000, hard - 300))]
    for _ in range(100):
        connect(server).send(index="a", stream={"points": ORIGIN, "credit": 1 << 40})
    deaf = connect(server)
    deaf.socket.settimeout(0.5)
    with pytest.raises(TimeoutError):  # The server stops reading from a client that does not read.
        for _ in range(10000):
            deaf.socket.sendall(deaf.frame(index="a", nearest={"points": ORIGIN, "k": 1000}) * 1000)
    trickler = connect(server)
    trickler.socket.send(varint(1 << 20))

    sizes = []
    for seed in range(8):
        trickler.socket.send(b"\0")
        move_all(normal, 100000, seed)
        assert len(normal.ask(index="a", nearest={"points": ORIGIN}).rows.ids) == 10
        time.sleep(0.1)
        sizes.append(server.resident_bytes())
    assert SANITIZED or (sizes[-1] < 300 << 20 and sizes[-1] < sizes[3] + (16 << 20))
    for each in idle:
        each.close()


def test_expired_points_give_their_memory_back(server, connect):
    wire = connect(server)
    wire.ask(index="a", create={"dimension": 1})
    wire.ask(index="a", write={"changes": [{"points": {"coordinates": range(900000), "dimension": 1}, "ttl_ms": 1}]})
    wait_for(lambda: wire.ask(index="a", info={}).indexes.indexes[0].bytes < 1 << 20, 60)
