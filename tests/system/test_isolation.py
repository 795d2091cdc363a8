"""A slow request holds up only its own index, ends when it should, and leaves no mark if it fails."""

import select
import socket
import time

import numpy as np
import pytest

import znear
from conftest import SANITIZED, wait_for

COUNT = 30000 if SANITIZED else 300000

# No summary can rule out a block for these tests, and no point passes one.
SLOW = " or ".join(f"(a = {i % 500} and b = {i % 500 + 1})" for i in range(500))
SLOW_DELETE = {"changes": [{"action": "DELETE_WHERE", "where": {"expression": SLOW}}] * 64}
ONE_ROW = {"changes": [{"ids": [1], "points": {"coordinates": [0, 0]}}]}


def log_bytes(tmp_path):
    return b"".join(path.read_bytes().rstrip(b"\0") for path in sorted((tmp_path / "znear-data").glob("log-*")))


def is_answered(wire):
    return bool(select.select([wire.socket], [], [], 0)[0])


def fill(daemon):
    random = np.random.default_rng(1)
    values = random.integers(0, 500, COUNT)
    with znear.connect(daemon.address) as client:
        client.index("slow").create(2).load(random.random((COUNT, 2)), fields={"a": values, "b": values})
        client.index("other").create(2)
    return daemon


@pytest.fixture(params=["folder", "memory"])
def busy(request, start):
    return fill(start("--threads", "1", *(["--memory-only"] if request.param == "memory" else [])))


def test_slow_writes_hold_up_no_other_index_and_stop_at_their_deadlines(busy, connect):
    slow, queued, bystander = connect(busy), connect(busy), connect(busy)
    erasing = {"changes": [{"action": "DELETE", "ids": [5]}, *SLOW_DELETE["changes"]]}
    slow.send(index="slow", timeout_ms=1500, write=erasing)
    time.sleep(0.2)
    for turn in range(20):
        assert bystander.try_to(index="other", write=ONE_ROW) == "OK"
        assert bystander.try_to(index=f"new{turn}", create={"dimension": 1}) == "OK"
    assert bystander.ask(index="slow", range={"aggregate": "COUNT"}).rows.counts == [COUNT]
    assert queued.try_to(index="slow", timeout_ms=50, write=ONE_ROW) == "TIMEOUT"
    assert queued.try_to(index="slow", timeout_ms=50, get={"ids": [1]}) == "TIMEOUT"
    assert not is_answered(slow)

    reply = slow.receive()
    assert slow.code(reply) == "TIMEOUT" and "timeout_ms is 1500" in reply.error.message
    found = queued.ask(index="slow", get={"ids": [1, 5]}).rows
    assert found.counts == [1, 1] and found.points.coordinates[:2] != [0, 0]


def test_a_connection_keeps_its_order_across_indexes(busy, connect):
    wire, watcher = connect(busy), connect(busy)
    first = wire.frame(id=1, index="slow", timeout_ms=700, write=SLOW_DELETE)
    wire.socket.sendall(first + wire.frame(id=2, index="other", write=ONE_ROW))
    time.sleep(0.2)
    assert watcher.ask(index="other", get={"ids": [1]}).rows.counts == [0]
    assert [(reply.id, wire.code(reply)) for reply in (wire.receive(), wire.receive())] == [(1, "TIMEOUT"), (2, "OK")]


def test_the_servers_own_limit_stops_a_write_and_is_named(start, connect):
    wire = connect(fill(start("--request-timeout", "1")))
    reply = wire.ask(index="slow", write=SLOW_DELETE)
    assert wire.code(reply) == "TIMEOUT" and "--request-timeout is 1 s" in reply.error.message


def test_a_timeout_counts_from_its_own_request(busy, connect):
    wire = connect(busy)
    wire.send(id=1, index="slow", timeout_ms=1000, write=SLOW_DELETE)
    wire.send(id=2, index="other", timeout_ms=500, info={})
    while not is_answered(wire):
        wire.send(id=3, ping={})
        time.sleep(0.05)
    assert [wire.code(wire.receive()) for _ in range(3)] == ["TIMEOUT", "TIMEOUT", "OK"]


def test_the_log_has_only_what_took_effect(start, connect, tmp_path):
    server = fill(start("--snapshot-after", "1G"))
    with znear.connect(server.address) as client:
        index = client.index("named").create(1, text_ids=True)
        index.put(["kept-id", "doomed-id"], [[1], [2]], {"n": [1, 2]})
        before = log_bytes(tmp_path)
        with pytest.raises(znear.Invalid):
            index.put("refused-id", [1], {"n": "text"})
        with pytest.raises(znear.Exists):
            index.create(2)
        with pytest.raises(znear.NotFound):
            client.index("absent").drop()
        assert connect(server).try_to(index="slow", timeout_ms=100, write=SLOW_DELETE) == "TIMEOUT"
        assert index.update("missing-id", [1]).applied == index.put("kept-id", [5], if_absent=True).applied == 0
        assert index.delete_where(where="n = 404").applied == 0
        assert log_bytes(tmp_path) == before

        assert index.update(["missing-id", "kept-id"], [[7], [7]], where="n < 31337").applied == 1
        assert index.delete_where(where="n = 2 or n = 31338").applied == 1
        added = log_bytes(tmp_path)[len(before) :]
        assert b"kept-id" in added and b"doomed-id" in added and b"missing-id" not in added and b"3133" not in added
    server.kill()
    assert start().run("export", "named").stdout.splitlines()[1:] == ["kept-id,7,1"]


@pytest.mark.parametrize("padding", [0, 10000], ids=["few-rows", "many-rows"])
@pytest.mark.parametrize("options", [[], ["--memory-only"]], ids=["folder", "memory"])
def test_rows_that_do_not_apply_leave_the_fields_alone(start, options, padding):
    server = start(*options)
    stamp = 1800000000123456789
    with znear.connect(server.address) as client:
        index = client.index("a").create(1)
        index.put([1, 2], [[1], [2]], {"stamp": [5, 6]})
        absent = list(range(100, 101 + padding))
        assert index.update(absent, fields={"misspelt": 1}, ttl=60).applied == 0
        assert index.put([1] * len(absent), [[1]] * len(absent), {"stamp": 0.5}, if_absent=True).applied == 0
        index.write(znear.Update(absent, fields={"misspelt": 1, "stamp": 0.5}), znear.Update(2, fields={"meant": "x"}))
        info = index.info()
        assert info.fields == {"stamp": int, "meant": str} and not info.expiring
        index.update(1, fields={"stamp": stamp})
    if not options:
        server.kill()
        with znear.connect(start().address) as client:
            assert client.index("a").info().fields == info.fields and client.index("a").max("stamp") == stamp


def start_long_query(daemon, wire, count):
    with znear.connect(daemon.address) as client:
        client.index("a").create(16).load(np.random.default_rng(1).random((40000, 16)))
    wire.send(index="a", nearest={"points": {"coordinates": [0.5] * 16 * count, "dimension": 16}, "k": 13})


def test_a_long_query_ends_when_its_client_closes(server, connect):
    wire = connect(server)
    start_long_query(server, wire, 80000)
    time.sleep(0.5)
    wire.close()
    wait_for(server.is_idle, 2)


def test_a_client_that_only_stops_sending_gets_its_answers(busy, connect):
    wire = connect(busy)
    regions = {"centres": {"coordinates": [0.5, 0.5] * 5000, "dimension": 2}, "radii": [1]}
    total = {"aggregate": "COUNT", "regions": regions, "where": {"expression": SLOW}}
    wire.send(id=1, index="slow", timeout_ms=600, range=total)
    wire.send(id=2, index="absent", info={})
    wire.socket.shutdown(socket.SHUT_WR)
    assert wire.socket.recv(1, socket.MSG_PEEK) == b"\x80"  # By this the server finds out that it is still there.
    assert [wire.code(wire.receive()), wire.code(wire.receive()), wire.receive()] == ["TIMEOUT", "NOT_FOUND", None]
