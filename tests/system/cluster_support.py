"""What the tests of clusters share. ZNEAR_CLUSTER_ROUNDS asks for their long form, with so many rounds."""

import os
import select
import signal
import socket
import struct
import sys
import threading
import time
from contextlib import contextmanager

import pytest

import znear
from conftest import BIN, BUILD, ROOT, SANITIZED

sys.path.insert(0, str(ROOT / "deploy" / "cluster"))
from local_cluster import Cluster, Nats, free_ports  # noqa: E402,F401

ROUNDS = int(os.environ.get("ZNEAR_CLUSTER_ROUNDS", 0))

needs_nats = pytest.mark.skipif(
    "ZNEAR_CLUSTER:BOOL=ON" not in (BUILD / "CMakeCache.txt").read_text(), reason="built without NATS"
)
not_sanitized = pytest.mark.skipif(SANITIZED and not ROUNDS, reason="too slow; set ZNEAR_CLUSTER_ROUNDS")
long_form = pytest.mark.skipif(not ROUNDS, reason="set ZNEAR_CLUSTER_ROUNDS")


@contextmanager
def running_nats(folder, count, settings="", jetstream=""):
    nats = Nats(folder, count, settings, jetstream)
    try:
        yield nats
    finally:
        nats.close()


@contextmanager
def running_cluster(folder, nats, shards, name="znear"):
    """Requires that the nodes still running at the end stop cleanly."""
    cluster = Cluster(folder, BIN / "zneard", nats, shards, name)
    try:
        yield cluster
        live = [node for node in cluster.nodes if node.process.returncode is None]
        for node in live:
            node.process.terminate()
        for node in live:
            assert node.process.wait(60) == 0, node.messages()
    finally:
        cluster.close()


def refusal_at_start(node):
    assert node.process.wait(30) == 1, node.messages()
    return node.messages()


def why_not_ready(node, **options):
    """Empty if it is ready."""
    try:
        znear.connect(node.address, wait=0, **options).close()
        return ""
    except znear.Unavailable as error:
        return str(error)


def await_ready(*nodes, **options):
    for node in nodes:
        node.wait_until(lambda: not why_not_ready(node, **options), 60)


@contextmanager
def frozen(node):
    node.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, node.process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        node.process.send_signal(signal.SIGCONT)


class StoppableClocks:
    """The clocks of the nodes that are started within preloaded()."""

    def __init__(self, folder):
        self._path, self._lags = folder / "clock-lags", {"monotonic": 0, "boot": 0, "day": 0}
        self._path.write_bytes(bytes(24))

    @contextmanager
    def preloaded(self):
        if SANITIZED:
            pytest.skip("a sanitizer must be the first library")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("LD_PRELOAD", str(BUILD / "tests" / "liblagging-clocks.so"))
            patch.setenv("ZNEAR_CLOCK_LAGS", str(self._path))
            yield

    @contextmanager
    def frozen(self, node, stopped):
        """The clocks that are named miss the time for which the node is frozen."""
        with frozen(node):
            start = time.monotonic()
            yield
            for clock in stopped:
                self._lags[clock] += int(1e6 * (time.monotonic() - start))
            with self._path.open("r+b") as file:
                file.write(struct.pack("=3q", *self._lags.values()))


class Cable:
    """A port that leads to another. While it is cut, nothing passes and nothing is closed. While it is deaf,
    that holds only on the way back."""

    def __init__(self, target, edit=lambda data: data):
        self._edit, self.deaf = edit, False
        self.cut, self._closed, self._target = False, False, target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._carry, daemon=True)
        self._thread.start()

    def _carry(self):
        other_end, far_ends = {}, set()

        def is_open(end):
            return not self.cut and not (self.deaf and end in far_ends)

        while not self._closed:
            for end in select.select([end for end in (self._listener, *other_end) if is_open(end)], [], [], 0.02)[0]:
                try:
                    if not is_open(end):
                        continue
                    if end is self._listener:
                        near = end.accept()[0]
                        far = socket.create_connection(("127.0.0.1", self._target))
                        other_end[near], other_end[far] = far, near
                        far_ends.add(far)
                        for each in near, far:
                            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    elif end in other_end:
                        data = end.recv(1 << 16)
                        if not data:
                            raise ConnectionError
                        other_end[end].sendall(self._edit(data))
                except OSError:
                    for each in (end, other_end[end]) if end in other_end else ():
                        other_end.pop(each).close()
        for end in self._listener, *other_end:
            end.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closed = True
        self._thread.join()
