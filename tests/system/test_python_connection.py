"""The Python client when connections are secured, lost or interrupted. 0.0.0.0 names this machine beyond loopback."""

import itertools
import os
import re
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, TimeoutError
from contextlib import contextmanager

import numpy as np
import pytest

import znear
from conftest import framed
from test_security import make_certificate

WRITER, READER = "w" * 32, "r" * 32


def make_line(client):
    index = client.index("line").create(1)
    index.load(np.arange(100)[:, None])
    return index


def nearest_id(index, position):
    return index.nearest([position], 1).ids.item()


@contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


@contextmanager
def interrupted_soon():
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.15)
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_an_interrupted_call_leaves_nothing_for_the_next(client, server):
    line = make_line(client)
    stream = line.stream([0])
    for queries in [1], [[1]], np.ones((1_000_000, 1)):
        with frozen(server), interrupted_soon():
            line.nearest(queries, 1)
        assert nearest_id(line, 42) == 42
    with pytest.raises(znear.Unavailable, match="interrupted"):
        list(stream)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_search_from_one_point_may_be_interrupted_at_any_line(client):
    """Whatever is left behind, half sent or unread, must not pass for the next one's reply."""
    line, lines_left = make_line(client), 0

    def count_down(frame, event, _):
        nonlocal lines_left
        lines_left -= 1
        if lines_left == 0:
            raise KeyboardInterrupt
        return count_down if "znear" in frame.f_globals["__name__"] else None

    for turn in itertools.count(1):
        lines_left = turn
        try:
            sys.settrace(count_down)
            nearest_id(line, 7)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        assert nearest_id(line, 42) == 42
    assert turn > 50


def test_a_failed_search_spares_the_streams_of_the_next_connection(client, server):
    make_line(client)
    with znear.connect(server.address, timeout=0.5) as hasty:
        for each, failing in (client, interrupted_soon()), (hasty, pytest.raises(znear.Timeout)):
            line = each.index("line")
            assert nearest_id(line, 42) == 42
            with frozen(server), failing:
                line.nearest([1])
            assert [nearest_id(line, row.id) for row in line.stream([0])] == list(range(100))


def test_a_time_out_leaves_nothing_for_the_next_call(client, server):
    make_line(client)
    with znear.connect(server.address, timeout=0.5) as hasty:
        line = hasty.index("line")
        for error, call in (znear.Timeout, lambda: line.nearest([1])), (znear.OutcomeUnknown, lambda: line.delete(1)):
            assert nearest_id(line, 42) == 42
            with frozen(server), pytest.raises(error):
                call()
        assert nearest_id(line, 43) == 43


def test_a_refused_part_leaves_nothing_for_the_next_call(client):
    line, queries = make_line(client), np.ones((9000, 1))
    queries[3000] = 1e200
    with pytest.raises(znear.Invalid, match="counting from row") as refusal:
        line.nearest(queries, 100)
    assert sum(map(int, re.search(r"row (\d+), query (\d+)", str(refusal.value)).groups())) == 3000
    assert nearest_id(line, 42) == 42


def test_calls_outlive_a_restart_and_streams_do_not(start):
    server = start()
    with znear.connect(server.address) as reader, znear.connect(server.address) as writer:
        written, read = make_line(writer), reader.index("line")
        stream = read.stream([0])
        server.kill()
        start("--listen", server.address)
        assert written.put(None, [500]).new_ids.tolist() == [100]
        assert (read.nearest(np.full((9000, 1), 499), 100).ids[:, 0] == 100).all()
        with pytest.raises(znear.Unavailable):
            list(stream)


def test_a_replacement_that_loses_its_connection_replaces_nothing(start, monkeypatch):
    monkeypatch.setattr(znear.calls.batches, "first_rows", lambda _: 10)
    servers = [start()]

    def restart(_):
        servers[0].kill()
        servers[0] = start("--listen", servers[0].address)

    with znear.connect(servers[0].address) as client:
        line = make_line(client)
        with pytest.raises(znear.Unavailable, match="staged"):
            line.load(np.ones((20, 1)), replace=True, progress=restart)
        assert [(info.name, info.points) for info in client.list()] == [("line", 100)]


def test_the_first_server_that_answers_is_used(server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        absent = f"127.0.0.1:{unused.getsockname()[1]}"
        with znear.connect(f"{absent},{server.address}") as client:
            assert client.list() == []
        with pytest.raises(znear.Unavailable, match=absent):
            znear.connect(absent, wait=0.1)
        with pytest.raises(znear.Invalid, match="HOST:PORT"):
            znear.connect(f"{server.address},{absent}0000")


def test_connect_waits_for_a_server_that_is_starting(start, server):
    server.stop()
    with ThreadPoolExecutor(1) as pool:
        connecting = pool.submit(znear.connect, server.address, wait=30)
        with pytest.raises(TimeoutError):
            connecting.result(0.1)
        start("--memory-only", "--listen", server.address)
        with connecting.result() as client:
            assert client.list() == []


def test_threads_and_forked_children_get_their_own_answers(client):
    line = make_line(client)
    stream = line.stream([0])
    if (child := os.fork()) == 0:
        try:
            stream.close()
            os._exit(0 if all(nearest_id(line, 7) == 7 for _ in range(200)) else 1)
        finally:
            os._exit(2)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda at: nearest_id(line, at), [*range(100)] * 4)) == [*range(100)] * 4
    assert os.waitpid(child, 0)[1] == 0 and len(list(stream)) == 100


@contextmanager
def scripted(pb, *answers):
    """A server that greets each connection, and answers its next request with those bytes, one by one, and hangs up."""
    asked = []

    def serve(listener):
        for answer in answers:
            with listener.accept()[0] as peer, peer.makefile("rb") as wire:
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                hello = pb.Request.FromString(wire.read(wire.read(1)[0]))
                peer.sendall(framed(pb.Reply(id=hello.id, welcome={}).SerializeToString()))
                asked.append(pb.Request.FromString(wire.read(wire.read(1)[0])))
                for byte in answer(asked[-1].id):
                    peer.sendall(bytes([byte]))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(20)
        thread = threading.Thread(target=serve, args=[listener])
        thread.start()
        with znear.connect(f"127.0.0.1:{listener.getsockname()[1]}", timeout=5) as client:
            yield client, asked
        thread.join()


def test_only_what_is_safe_is_repeated(pb):
    def silence(_):
        return b""

    def stopping(_):
        return framed(pb.Reply(error={"code": "UNAVAILABLE", "message": "x" * 200}).SerializeToString())

    def done(request):
        return framed(pb.Reply(id=request, done={}).SerializeToString())

    with scripted(pb, silence, done) as (client, asked):
        client.ping()
    assert [request.WhichOneof("op") for request in asked] == ["ping", "ping"]
    with scripted(pb, stopping, done) as (client, asked):
        client.index("a").drop()
    assert [request.WhichOneof("op") for request in asked] == ["drop", "drop"]
    with scripted(pb, silence) as (client, _), pytest.raises(znear.OutcomeUnknown):
        client.index("a").drop()


@pytest.mark.parametrize("answer", [b"\xff" * 4, b"\xff\xff\xff\x7f", b"\x01\xff", b"\x00"])
def test_nonsense_is_an_error(pb, answer):
    with scripted(pb, lambda _: answer) as (client, _), pytest.raises(znear.Unsupported, match="zneard"):
        client.ping()


def test_tokens_and_tls(start, tmp_path, monkeypatch):
    (certificate, key), (stranger, _) = make_certificate(tmp_path, "a"), make_certificate(tmp_path, "b")
    (tmp_path / "tokens").write_text(f"{WRITER}\n{READER} read-only\n")
    server = start("--memory-only", "--token-file", tmp_path / "tokens", "--tls-cert", certificate, "--tls-key", key)
    points = np.random.default_rng(1).random((60_000, 16))
    with znear.connect(server.address, token=WRITER, tls_ca=certificate) as client:
        client.index("a").create(16).load(points)
    with znear.connect(server.address, token=READER, tls_ca=certificate) as client:
        assert np.array_equal(client.index("a").get(np.arange(len(points))).points, points)
        with pytest.raises(znear.Forbidden):
            client.index("a").drop()

    beyond = f"0.0.0.0:{server.port}"
    for reason, address, options in [
        ("token", server.address, {"token": "x" * 32, "tls_ca": certificate}),
        ("not trusted", server.address, {"token": WRITER, "tls_ca": stranger, "insecure": True}),
        ("mismatch", f"localhost:{server.port}", {"token": WRITER, "tls_ca": certificate}),
        ("not trusted", beyond, {"token": WRITER}),
    ]:
        with pytest.raises(znear.Unauthenticated, match=reason):
            znear.connect(address, **options)
    with pytest.raises(znear.Error, match="only TLS"):
        znear.connect(server.address, token=WRITER)
    with pytest.raises(znear.Invalid, match="certificates"):
        znear.connect(server.address, tls_ca="")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    znear.connect(beyond, token=WRITER).close()


def test_beyond_loopback_it_speaks_plainly_only_if_told_to(server):
    with pytest.raises(znear.Unavailable):
        znear.connect(f"0.0.0.0:{server.port}", timeout=0.3)
    znear.connect(f"0.0.0.0:{server.port}", insecure=True).close()
