"""Stand-ins for what a NATS server does seldom, or what the installed one is too old to do."""

import json
import select
import socket
import threading
from contextlib import suppress


def report(name="n0", version="2.10.23", syncs=True, of=1):
    """A server's answer to $SYS.REQ.SERVER.PING.JSZ, in a cluster `of` so many."""
    data = {"config": {"sync_always": True} if syncs else {"sync_interval": 120_000_000_000}}
    if of > 1:
        data["meta_cluster"] = {"cluster_size": of}
    return {"server": {"name": name, "ver": version}, "data": data}


class SyncReports:
    """Answers that question in the ordinary account, as servers do whose system account exports it."""

    def __init__(self, port, reports):
        self.reports = reports
        self._line = socket.create_connection(("127.0.0.1", port))
        self._input = self._line.makefile("rb")
        self._line.sendall(b'CONNECT {"verbose":false}\r\nSUB $SYS.REQ.SERVER.PING.JSZ 1\r\nPING\r\n')
        assert b"PONG\r\n" in self._input
        self._thread = threading.Thread(target=self._answer, daemon=True)
        self._thread.start()

    def _answer(self):
        with suppress(OSError):
            for heading in self._input:
                if heading.startswith(b"PING"):
                    self._line.sendall(b"PONG\r\n")
                for each in self.reports if heading.startswith(b"MSG") else ():
                    body = each if isinstance(each, bytes) else json.dumps(each).encode()
                    self._line.sendall(b"PUB %s %d\r\n%s\r\n" % (heading.split()[3], len(body), body))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._line.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._input.close()
        self._line.close()


class Gate:
    """A port that leads to a NATS server. While `stand_in` is set, new connections get that function instead."""

    def __init__(self, target, stand_in=None):
        self.stand_in, self.turned_away, self.lines = stand_in, 0, []
        self._target, self._lock = target, threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, near):
        with near, suppress(OSError):
            near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.lines.append(near)
            if stand_in := self.stand_in:
                self.turned_away += 1
                stand_in(near)
                while near.recv(4096):
                    pass
                return
            with socket.create_connection(("127.0.0.1", self._target)) as far:
                far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while data := (end := select.select([near, far], [], [])[0][0]).recv(1 << 16):
                    with self._lock:
                        (far if end is near else near).sendall(data)

    def hang_up(self, last_words=b"", first=0):
        """On the connections so far, from the `first` on. Those that replace them meanwhile are left alone."""
        with self._lock:
            for line in self.lines[first:]:
                with suppress(OSError):
                    line.sendall(last_words)
                    line.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
        self.hang_up()


def greet(line, **more):
    info = {"server_id": "stand-in", "version": "2.10.23", "max_payload": 1 << 20, "headers": True, **more}
    line.sendall(b"INFO %s\r\n" % json.dumps(info).encode())
