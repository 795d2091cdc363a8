"""Clients with several addresses leave a frozen server, and stay with one that is merely slow. The C client's calls are
tried in tests/client/failover_test.c.

Each client would wait ten minutes for a reply, so a test that ends has not relied on a time-out."""

import asyncio
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import znear
import znear.aio
from conftest import BIN, run_program, wait_for

PATIENT = {"timeout": 600}
SOON = 30  # seconds


@pytest.fixture
def two(start):
    """Two servers, whose index `a` has the one point with id 1 in the first and with id 2 in the second."""
    servers = [start("--memory-only") for _ in range(2)]
    for number, server in enumerate(servers, 1):
        with znear.connect(server.address) as client:
            client.index("a").create(1).put([number], [[0]])
    return servers


@contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    threads = Path(f"/proc/{server.process.pid}/task")
    wait_for(lambda: all(") T " in (each / "stat").read_text() for each in threads.iterdir()))
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def ids_in(index):
    return sorted(index.nearest([0], k=9).ids)


def await_event(watch, wanted):
    while watch.next(SOON).id != wanted:
        pass


def test_every_client_leaves_a_frozen_server(two):
    both, connected, has_frozen = ",".join(each.address for each in two), threading.Barrier(5), threading.Event()

    def await_freeze():
        connected.wait(SOON)
        assert has_frozen.wait(SOON)

    def read():
        with znear.connect(both, **PATIENT) as client:
            assert ids_in(client.index("a")) == [1]
            await_freeze()
            assert ids_in(client.index("a")) == [2]

    def write():
        with znear.connect(both, **PATIENT) as client:
            assert ids_in(client.index("a")) == [1]
            await_freeze()
            with pytest.raises(znear.OutcomeUnknown, match="stopped answering"):
                client.index("a").put([7], [[0]])
            assert ids_in(client.index("a")) == [2]

    def watch():
        with znear.connect(both, **PATIENT) as client, client.index("a").watch(point=[0], within=1) as events:
            await_event(events, 1)
            await_freeze()
            await_event(events, 2)

    async def in_a_loop():
        async with znear.aio.connect(both, **PATIENT) as client:
            index = client.index("a")
            async with index.watch(point=[0], within=1) as events:
                assert (await events.next()).id == 1
                await asyncio.to_thread(await_freeze)
                calls = index.nearest([0], k=9), index.put([8], [[0]])
                found, written = await asyncio.gather(*calls, return_exceptions=True)
                assert list(found.ids) == [2] and isinstance(written, znear.OutcomeUnknown)
                while (await events.next(SOON)).id != 2:
                    pass

    def start_afresh():
        with znear.connect(both, **PATIENT) as client:
            assert ids_in(client.index("a")) == [2]

    def follow(command, wanted):
        assert any(wanted in line.split(",") for line in command.stdout)

    words = "--server", both, "--timeout", "600s"
    with subprocess.Popen([BIN / "znear", *words, "watch", "a", "0"], stdout=subprocess.PIPE, text=True) as command:
        with ThreadPoolExecutor(8) as pool:
            try:
                follow(command, "1")
                running = [pool.submit(each) for each in (read, write, watch, lambda: asyncio.run(in_a_loop()))]
                connected.wait(SOON)
                with frozen(two[0]):
                    has_frozen.set()
                    running += [pool.submit(start_afresh), pool.submit(follow, command, "2")]
                    assert run_program("znear", *words, "get", "a", "2").returncode == 0
                    for each in running:
                        each.result(SOON)
            finally:
                command.terminate()
                two[0].kill()  # This ends the clients that failed to leave it.
    with znear.connect(two[1].address) as client:
        assert ids_in(client.index("a")) == [2]


class SlowServer:
    """A port that leads to a server, and holds back its replies while `flowing` is clear. Like the server, it closes a
    connection whose client has ended its own side."""

    def __init__(self, server):
        self.flowing, self.probes, self._port = threading.Event(), 0, server.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                threading.Thread(target=self._carry_requests, args=(near, far), daemon=True).start()
                threading.Thread(target=self._carry_replies, args=(near, far), daemon=True).start()

    def _carry_requests(self, near, far):
        with suppress(OSError):
            self.probes += not near.recv(1, socket.MSG_PEEK)
            while data := near.recv(1 << 16):
                far.sendall(data)
        with suppress(OSError):
            far.shutdown(socket.SHUT_WR)

    def _carry_replies(self, near, far):
        with near, far, suppress(OSError):
            while data := far.recv(1 << 16):
                self.flowing.wait()
                near.sendall(data)

    def close(self):
        self.flowing.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def test_no_client_leaves_a_server_that_is_merely_slow(two):
    slow, connected = SlowServer(two[0]), threading.Barrier(4)
    both = f"{slow.address},{two[1].address}"

    def await_delay():
        connected.wait(SOON)
        wait_for(lambda: not slow.flowing.is_set())

    def write():
        with znear.connect(both, **PATIENT) as client:
            client.index("a").info()
            await_delay()
            assert client.index("a").put([7], [[0]]).applied == 1

    def watch():
        with znear.connect(both, **PATIENT) as client, client.index("a").watch(point=[0], within=1) as events:
            await_delay()
            await_event(events, 7)

    async def in_a_loop():
        async with znear.aio.connect(both, **PATIENT) as client:
            await client.index("a").info()
            await asyncio.to_thread(await_delay)
            assert (await client.index("a").put([8], [[0]])).applied == 1

    words = "--server", both, "--timeout", "600s", "watch", "a", "0"
    with subprocess.Popen([BIN / "znear", *words], stdout=subprocess.PIPE, text=True) as command:
        with ThreadPoolExecutor(4) as pool:
            try:
                assert any("1" in line.split(",") for line in command.stdout)
                running = [pool.submit(each) for each in (write, watch, lambda: asyncio.run(in_a_loop()))]
                connected.wait(SOON)
                slow.flowing.clear()
                time.sleep(5)  # longer than it takes to leave a frozen server
                wait_for(lambda: slow.probes >= 4)
                slow.flowing.set()
                for each in running:
                    each.result(SOON)
                assert pool.submit(any, ("8" in line.split(",") for line in command.stdout)).result(SOON)
            finally:
                command.terminate()
                slow.close()
    with znear.connect(two[0].address) as client:
        assert ids_in(client.index("a")) == [1, 7, 8]
