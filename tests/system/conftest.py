"""Real daemons on free loopback ports, the command, and a client made from nothing but znear.proto."""

import csv
import importlib
import io
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ZNEAR_BUILD", ROOT / "build")).resolve()
BIN = BUILD / "bin"
SANITIZED = bool(re.search(r"ZNEAR_SANITIZE:STRING=\w", (BUILD / "CMakeCache.txt").read_text()))
REAL_DATA = Path(os.environ.get("ZNEAR_DATA", ROOT.parent / "shared" / "data"))
PYTHON_CLIENT = ROOT / "client" / "python"

sys.path.insert(0, str(PYTHON_CLIENT))


def wait_for(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def http_port_in(messages):
    found = re.search(r" at https?://\S+:(\d+)/", messages)
    return int(found[1]) if found else None


class Daemon:
    def __init__(self, folder, options, **popen):
        self.log = folder / f"messages-{time.monotonic_ns()}"
        listen = [] if "--listen" in options else ["--listen", "127.0.0.1:0"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [BIN / "zneard", *listen, *map(str, options)], cwd=folder, stderr=log, **popen
            )
        wait_for(lambda: "is listening on" in self.messages() or self.process.poll() is not None)
        found = re.search(r"is listening on \S+:(\d+) ", self.messages())
        assert found, self.messages()
        self.port = int(found[1])
        self.address = f"127.0.0.1:{self.port}"
        self.http_port = http_port_in(self.messages())

    def messages(self):
        return self.log.read_text()

    def resident_bytes(self, peak=False):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", status)[1]) << 10

    def is_idle(self):
        before = self.cpu_ticks()
        time.sleep(0.2)
        return self.cpu_ticks() - before <= 1

    def cpu_ticks(self):
        return sum(map(int, Path(f"/proc/{self.process.pid}/stat").read_text().split()[13:15]))

    def stop(self):
        if self.process.returncode is None:
            self.process.send_signal(signal.SIGTERM)
            assert self.process.wait(30) == 0, self.messages()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def run(self, *words, status=0, **options):
        done = run_program("znear", "--server", self.address, *words, **options)
        assert done.returncode == status, done.stderr
        return done

    def rows(self, *words):
        return list(csv.DictReader(io.StringIO(self.run(*words).stdout)))

    def ids(self, *words):
        return [row["id"] for row in self.rows(*words)]

    def refusal(self, *words, status=1):
        return self.run(*words, status=status).stderr


def run_program(name, *words, **options):
    return subprocess.run([BIN / name, *map(str, words)], capture_output=True, text=True, timeout=120, **options)


@pytest.fixture
def start(tmp_path):
    """Starts daemons in a scratch folder, and requires that each ends cleanly."""
    started = []

    def start_one(*options, **popen):
        started.append(Daemon(tmp_path, options, **popen))
        return started[-1]

    yield start_one
    for daemon in started:
        daemon.stop()


@pytest.fixture
def server(start):
    return start("--memory-only")


@pytest.fixture
def load(server, tmp_path):
    """Loads text or bytes as a file, and returns what the command said."""

    def load_file(content, *options, name="in", index="a", status=0):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return server.run("load", index, tmp_path / name, *options, status=status).stderr

    return load_file


@pytest.fixture
def web_server(start):
    return start("--memory-only", "--http", "127.0.0.1:0")


@pytest.fixture
def visit():
    """Opens clients of a daemon's HTTP port."""
    opened = []

    def visit_one(daemon, **options):
        opened.append(importlib.import_module("web").Web(daemon.http_port, **options))
        return opened[-1]

    yield visit_one
    for each in opened:
        each.close()


@pytest.fixture
def web(web_server, visit):
    return visit(web_server)


@pytest.fixture
def client(server):
    """The Python client."""
    with importlib.import_module("znear").connect(server.address) as connected:
        yield connected


@pytest.fixture(scope="session")
def pb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("protocol")
    subprocess.run(["protoc", f"--python_out={folder}", f"-I{ROOT / 'proto'}", "znear.proto"], check=True)
    sys.path.insert(0, str(folder))
    return importlib.import_module("znear_pb2")


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def framed(body):
    return varint(len(body)) + body


class Wire:
    def __init__(self, pb, daemon, wrap=lambda plain: plain):
        self.pb = pb
        self.socket = wrap(socket.create_connection(("127.0.0.1", daemon.port), timeout=30))
        self.input = self.socket.makefile("rb")

    def frame(self, id=1, **fields):
        return framed(self.pb.Request(id=id, **fields).SerializeToString())

    def send(self, **fields):
        self.socket.sendall(self.frame(**fields))

    def receive(self):
        """None once the server has closed the connection."""
        size = shift = 0
        while byte := self.input.read(1):
            size |= (byte[0] & 127) << shift
            shift += 7
            if byte[0] < 128:
                return self.pb.Reply.FromString(self.input.read(size))
        return None

    def ask(self, **fields):
        self.send(**fields)
        return self.receive()

    def code(self, reply):
        return self.pb.Error.Code.Name(reply.error.code) if reply.HasField("error") else "OK"

    def try_to(self, **fields):
        return self.code(self.ask(**fields))

    def close(self):
        self.input.close()
        self.socket.close()


@pytest.fixture
def connect(pb):
    opened = []

    def connect_one(daemon, **options):
        opened.append(Wire(pb, daemon, **options))
        return opened[-1]

    yield connect_one
    for wire in opened:
        wire.close()


@pytest.fixture(scope="session")
def node_environment(tmp_path_factory):
    """The environment in which Node finds the packages of tests/node."""
    folder = tmp_path_factory.mktemp("node")
    for name in "package.json", "package-lock.json":
        shutil.copy(ROOT / "tests" / "node" / name, folder)
    options = ["--omit=dev", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-update-notifier"]
    subprocess.run(["npm", "ci", *options], cwd=folder, check=True, timeout=300)
    return {**os.environ, "NODE_PATH": str(folder / "node_modules")}
