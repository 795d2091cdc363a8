"""The servers under test. Each runs on loopback, on one core, while the load comes from another."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Callable, Iterator, Optional, Sequence

import numpy as np

from datasets import ROOT, Dataset

BIN = ROOT / "build" / "bin"
PROGRAMS = Path(os.environ.get("ZNEAR_BIN", BIN)).resolve()  # has the zneard and znear under test
CORES = sorted(os.sched_getaffinity(0))
LOAD_CORE, SERVER_CORE = CORES[0], CORES[-1]


def pinned(core: int, *command: object) -> list[str]:
    return ["taskset", "-c", str(core), *map(str, command)]


@contextmanager
def on_load_core() -> Iterator[None]:
    os.sched_setaffinity(0, [LOAD_CORE])
    try:
        yield
    finally:
        os.sched_setaffinity(0, CORES)


def output_of(command: list[str], text: Optional[bytes] = None) -> str:
    return subprocess.run(command, input=text, check=True, stdout=subprocess.PIPE).stdout.decode()


def wait_for(condition: Callable[[], bool], pause: float = 0.01) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("a server did not become ready")
        time.sleep(pause)


def ranks(count: int) -> list[int]:
    """A field for filters to test: every value below 100,000 equally often, and unrelated to place."""
    return list((np.random.default_rng(6).permutation(count) % 100_000).tolist())


class Server:
    name = ""
    probe = b""  # a query, and ...
    answer = b""  # ... what its reply holds once the data is there

    def __init__(self, folder: Path, data: Dataset) -> None:
        self.folder = folder / f"{self.name}-{time.monotonic_ns()}"
        self.folder.mkdir()
        self.data = data
        _, self.points, self.queries = data.write(folder)
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]

    def command(self) -> list[object]:
        raise NotImplementedError

    def start(self) -> None:
        with (self.folder / "messages").open("a") as log:
            self.process = subprocess.Popen(
                pinned(SERVER_CORE, *self.command()), cwd=self.folder, stdout=log, stderr=log
            )

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def exchange(self, request: bytes) -> bytes:
        """Empty if the server is not there."""
        try:
            with socket.create_connection(("127.0.0.1", self.port)) as connection:
                connection.sendall(request)
                return connection.recv(1 << 16)
        except ConnectionError:
            return b""

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def load_command(self, operation: str, **settings: object) -> list[str]:
        all_settings = {
            "server": self.name,
            "port": self.port,
            "index": "places",
            "points": self.points,
            "queries": self.queries,
            "operation": operation,
            "k": 10,
            "connections": 4,
            "depth": 64,
            "seconds": 1.5,
            **settings,
        }
        return pinned(LOAD_CORE, BIN / "bench-wire", *(f"{key}={value}" for key, value in all_settings.items()))

    def measure(self, operation: str, **settings: object) -> Any:
        return json.loads(output_of(self.load_command(operation, **settings)))


class Znear(Server):
    name = "znear"
    probe = b"\x20\x12\x06places\x22\x16\x0a\x14\x1a\x08" + bytes(8) + b"\x22\x08" + bytes(8)  # nearest to 0,0
    answer = b"\x0a\x01\x0a"  # a count of 10

    def __init__(self, folder: Path, data: Dataset, *options: str) -> None:
        super().__init__(folder, data)
        self.options = options

    def command(self) -> list[object]:
        return [PROGRAMS / "zneard", "--listen", f"127.0.0.1:{self.port}", *self.options]

    def __enter__(self) -> "Znear":
        self.start()
        wait_for(lambda: self.exchange(self.probe) != b"")
        return self

    def client(self, *words: object) -> list[str]:
        return [str(word) for word in (PROGRAMS / "znear", "--server", f"127.0.0.1:{self.port}", *words)]

    def load(self, with_ranks: bool = False) -> None:
        rank = [f",{value}" for value in ranks(len(self.data.points))] if with_ranks else [""] * len(self.data.points)
        rows = (f"{i},{lat!r},{lon!r}{rank[i]}\n" for i, (lat, lon) in enumerate(self.data.points.tolist()))
        subprocess.run(
            self.client("load", "places", "-", *(["--field", "rank:int:indexed"] if with_ranks else [])),
            input=(f"id,lat,lon{',rank' if with_ranks else ''}\n" + "".join(rows)).encode(),
            check=True,
            capture_output=True,
        )


class Echo(Server):
    name = "frames"
    REPLY_BYTES = 174  # as znear's with ten rows

    def command(self) -> list[object]:
        return [BIN / "bench-echo", self.port, self.REPLY_BYTES]

    def __enter__(self) -> "Echo":
        self.start()
        wait_for(lambda: self.exchange(Znear.probe) != b"")
        return self


class Redis(Server):
    name = "redis"
    probe = b"GEOPOS places 0\r\n"
    answer = b"*2"
    launcher: Sequence[object] = ("redis-server",)

    def __init__(self, folder: Path, data: Dataset, *options: str) -> None:
        super().__init__(folder, data)
        self.options = options

    def command(self) -> list[object]:
        return [
            *self.launcher,
            "--bind",
            "127.0.0.1",
            "--port",
            self.port,
            "--save",
            "",
            "--auto-aof-rewrite-percentage",
            0,
            *self.options,
        ]

    def __enter__(self) -> "Redis":
        self.start()
        wait_for(lambda: self.exchange(b"PING\r\n") == b"+PONG\r\n")
        return self

    def client(self, *words: object) -> list[str]:
        return ["redis-cli", "-h", "127.0.0.1", "-p", str(self.port), *map(str, words)]

    def load(self) -> None:
        """Redis refuses latitudes beyond 85 degrees."""
        rows = [f" {lon!r} {max(-85, min(85, lat))!r} {i}" for i, (lat, lon) in enumerate(self.data.points.tolist())]
        commands = "".join(f"GEOADD places{''.join(rows[at:at + 500])}\r\n" for at in range(0, len(rows), 500))
        output_of(self.client("--pipe"), commands.encode())


class Postgis(Server):
    name = "postgis"
    SETTINGS = [
        "listen_addresses=127.0.0.1",
        "unix_socket_directories=",
        "shared_buffers=2GB",
        "work_mem=256MB",
        "jit=off",
        "fsync=off",
        "maintenance_work_mem=1GB",
        "random_page_cost=1",
        "max_parallel_workers_per_gather=0",
        "autovacuum=off",
    ]

    def __init__(self, folder: Path, data: Dataset, *settings: str) -> None:
        super().__init__(folder, data)
        self.settings = [*self.SETTINGS, *settings]

    @staticmethod
    def program(name: str) -> list[str]:
        """PostgreSQL will not run as root."""
        path = max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
        return [
            *(["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"] if os.geteuid() == 0 else []),
            str(path),
        ]

    def command(self) -> list[object]:
        return [
            *self.program("postgres"),
            "-D",
            "data",
            "-p",
            self.port,
            *(f"--{setting}" for setting in self.settings),
        ]

    def psql(self, *arguments: str) -> list[str]:
        return [
            "psql",
            "-qX",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-U",
            "postgres",
            "-v",
            "ON_ERROR_STOP=1",
            *arguments,
        ]

    def __enter__(self) -> "Postgis":
        if os.geteuid() == 0:
            self.folder.parent.chmod(0o711)
            shutil.chown(self.folder, "postgres")
        subprocess.run(
            [*self.program("initdb"), "-U", "postgres", "-A", "trust", "-N", "data"],
            cwd=self.folder,
            check=True,
            capture_output=True,
        )
        self.start()
        wait_for(lambda: subprocess.run(self.psql("-c", ""), capture_output=True).returncode == 0, 0.1)
        return self

    def load(self) -> None:
        """The table is stored in spatial order, which is PostGIS's best case."""
        rank = ranks(len(self.data.points))
        rows = "".join(
            f"{i}\t{rank[i]}\tPOINT({lon!r} {lat!r})\n" for i, (lat, lon) in enumerate(self.data.points.tolist())
        )
        steps = [
            "CREATE EXTENSION postgis",
            "CREATE TEMPORARY TABLE given (id bigint, rank int, place geography(Point))",
            "COPY given FROM STDIN",
            "CREATE TABLE places AS SELECT * FROM given ORDER BY place::geometry",
            "CREATE INDEX ON places USING gist (place)",
            "CREATE INDEX ON places (rank)",
            "VACUUM ANALYZE places",
        ]
        output_of(self.psql(*(word for step in steps for word in ("-c", step))), rows.encode())
