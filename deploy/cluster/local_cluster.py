"""Runs a whole cluster on loopback until it is interrupted: three nats-servers, and 2 shards of 2 nodes."""

import argparse
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Sequence

BUILD = Path(__file__).resolve().parents[2] / "build"
NATS_SERVER = (
    os.environ.get("ZNEAR_NATS_SERVER")
    or shutil.which("nats-server", path=f"{BUILD}/nats/usr/sbin:{os.environ['PATH']}")
    or "/usr/sbin/nats-server"
)
FIRST_TO_SYNC = (2, 10, 23)
SYSTEM_ACCOUNT = "accounts {$SYS {users: [{user: monitor, password: monitor}]}}"  # for asking whether they sync


def nats_can_sync() -> bool:
    version = subprocess.run([NATS_SERVER, "--version"], capture_output=True, text=True, check=True).stdout
    return tuple(map(int, re.findall(r"\d+", version)[:3])) >= FIRST_TO_SYNC


claims: list[socket.socket] = []


def free_ports(count: int) -> list[int]:
    """A port must stay free while its program is down. So these lie below the range that the kernel hands out, and
    a named socket keeps each from other runs of this script."""
    ports: list[int] = []
    while len(ports) < count:
        port, claim = random.randrange(20000, 32000), socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0znear-port-{port}")
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
            continue
        claims.append(claim)
        ports.append(port)
    return ports


class Program:
    """A process that can be started again. Its messages are those of the latest start."""

    def __init__(self, folder: Path, command: Sequence[object], port: int, ready: str) -> None:
        self.folder, self.command, self.port, self._ready = folder, [str(word) for word in command], port, ready
        self.address = f"127.0.0.1:{port}"
        folder.mkdir(parents=True, exist_ok=True)
        self.start()

    def start(self) -> None:
        with (self.folder / "messages").open("w") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stderr=log, start_new_session=True)

    def messages(self) -> str:
        return (self.folder / "messages").read_text()

    def wait_until(self, condition: Callable[[], object], seconds: float = 90) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.command[0]} did not get ready:\n{self.messages()}")
            time.sleep(0.01)

    def wait_until_ready(self) -> None:
        self.wait_until(lambda: self._ready in self.messages())

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(60)


class Nats:
    """JetStream on one server or a cluster of them. `settings` are added to the configuration of each, and
    `jetstream` to its block of that name."""

    def __init__(self, folder: Path, count: int = 3, settings: str = "", jetstream: str = "") -> None:
        ports = free_ports(2 * count)
        routes = ", ".join(f"nats://127.0.0.1:{port}" for port in ports[count:])
        self.syncs = nats_can_sync()
        self.servers: list[Program] = []
        folder.mkdir(parents=True, exist_ok=True)
        self.system_credentials = folder / "nats-system-credentials"
        self.system_credentials.write_text("monitor:monitor\n")
        for number, (port, route) in enumerate(zip(ports, ports[count:])):
            home = folder / f"nats-{number}"
            home.mkdir(parents=True)
            lines = [f"server_name: nats-{number}", f"listen: 127.0.0.1:{port}", settings]
            lines += ["jetstream {", "store_dir: store", jetstream, "sync_interval: always" if self.syncs else "", "}"]
            lines += [SYSTEM_ACCOUNT] * (self.syncs and "$SYS" not in settings)
            lines += [f"cluster {{name: znear, listen: 127.0.0.1:{route}, routes: [{routes}]}}"] * (count > 1)
            (home / "nats.conf").write_text("\n".join(lines) + "\n")
            self.servers.append(Program(home, [NATS_SERVER, "-c", "nats.conf"], port, "Server is ready"))

    def options(self, ports: Sequence[int] = ()) -> list[object]:
        """For zneard; `ports` stand in for the servers' own."""
        urls = ",".join(f"nats://127.0.0.1:{port}" for port in ports or [server.port for server in self.servers])
        asking = ["--cluster-system-credentials", self.system_credentials] * self.syncs
        return ["--cluster", urls, "--log-copies", len(self.servers), *asking]

    def ask(self, subject: str, body: bytes = b"") -> Any:
        """One request to JetStream through a live server, and its answer."""
        port = next(server.port for server in self.servers if server.process.poll() is None)
        with socket.create_connection(("127.0.0.1", port), timeout=5) as line, line.makefile("rb") as answers:
            opening = f'CONNECT {{"verbose":false}}\r\nSUB answer 1\r\nPUB {subject} answer {len(body)}\r\n'
            line.sendall(opening.encode() + body + b"\r\n")
            heading = next(each for each in answers if each.startswith(b"MSG"))
            return json.loads(answers.read(int(heading.split()[-1])))

    def leader_of(self, stream: str) -> Program:
        name = self.ask(f"$JS.API.STREAM.INFO.{stream}")["cluster"]["leader"]
        return self.servers[int(name.removeprefix("nats-"))]

    def close(self) -> None:
        for server in self.servers:
            server.kill()


class Cluster:
    """Nodes that share a name in NATS."""

    def __init__(self, folder: Path, zneard: Path, nats: Nats, shards: int, name: str = "znear") -> None:
        self.folder, self.zneard, self.nats, self.shards, self.name = folder, zneard, nats, shards, name
        self.nodes: list[Program] = []

    def add(
        self, shard: int, *options: object, port: int = 0, through: Sequence[int] = (), unsynced: bool = True
    ) -> Program:
        """Starts a node without waiting for it. Its options override the usual ones. `unsynced` is the
        permission to use a nats-server that cannot sync."""
        port = port or free_ports(1)[0]
        command = [self.zneard, "--listen", f"127.0.0.1:{port}", "--shard", f"{shard}/{self.shards}"]
        command += ["--cluster-name", self.name, *self.nats.options(through), *options]
        command += ["--allow-unsynced-log"] * (unsynced and not self.nats.syncs)
        self.nodes.append(Program(self.folder / f"{self.name}-{len(self.nodes)}", command, port, "is listening on"))
        return self.nodes[-1]

    def fill(self, replicas: int, *options: object) -> "Cluster":
        """Node i holds shard i % shards."""
        for number in range(replicas * self.shards):
            self.add(number % self.shards, *options)
        return self.wait_until_ready()

    def wait_until_ready(self) -> "Cluster":
        for node in self.nodes:
            node.wait_until_ready()
        return self

    @property
    def addresses(self) -> str:
        return ",".join(node.address for node in self.nodes)

    def close(self) -> None:
        for node in self.nodes:
            node.kill()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run cluster", description=__doc__)
    parser.add_argument("--port", type=int, default=7411, help="of the first node, and the others follow; 0 picks them")
    parser.add_argument("--zneard", type=Path, default=BUILD / "bin" / "zneard")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    signal.signal(signal.SIGHUP, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="znear-cluster-") as folder:
        nats = Nats(Path(folder))
        cluster = Cluster(Path(folder), options.zneard.resolve(), nats, shards=2)
        try:
            for number in range(4):
                cluster.add(number % 2, port=options.port and options.port + number)
            cluster.wait_until_ready()
            for number, node in enumerate(cluster.nodes):
                print(f"shard {number % 2} of 2 at {node.address}, process {node.process.pid}")
            if not nats.syncs:
                print("This nats-server is too old to sync its log, so it is good only for trying things.")
            print(f"Ctrl-C stops all of it, and removes {folder}. To use it:")
            print(f"export ZNEAR_SERVER={cluster.addresses}", flush=True)
            while True:
                signal.pause()
        except KeyboardInterrupt:
            pass
        except RuntimeError as error:
            sys.exit(str(error))
        finally:
            cluster.close()
            nats.close()


if __name__ == "__main__":
    main()
