# mypy: disable-error-code="import"
"""The parts of the survey that go through a server: one request at a time, against one server core.

The floor of a work is the library's time for it plus a bare round trip."""

import asyncio
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Callable, Iterator, Optional

import numpy as np
from numpy.typing import NDArray

from datasets import ROOT, Dataset
from fleet import Fleet
from fleet_servers import FleetServers
from http_cases import http_port
from report import Context
from servers import Echo, Server, Znear, on_load_core
from survey_library import Figure, Setting, kept_tracks, library_figures

sys.path.insert(0, str(ROOT / "client" / "python"))
import znear  # noqa: E402
import znear.aio  # noqa: E402

# By the library's name for the work: the load generator's operation, and its k.
WORKS = {
    "k=10": ("nearest", 10),
    "k=100": ("nearest", 100),
    "k=10000": ("nearest", 10_000),
    "stream 100000": ("stream", 100_000),
    "list 1000": ("report", 0),
    "count 1000": ("count", 0),
    "get": ("get", 0),
    "move": ("move", 0),
}
SECONDS = 0.1
ONE_AT_A_TIME = {"connections": 1, "depth": 1, "seconds": SECONDS}
TURNS = 1000  # queries that have a radius


def nanoseconds(work: Callable[[int], object]) -> float:
    start, turns = time.perf_counter(), 0
    while turns == 0 or time.perf_counter() < start + SECONDS:
        work(turns % TURNS)
        turns += 1
    return (time.perf_counter() - start) * 1e9 / turns


def places(size: int) -> Dataset:
    return kept_tracks(size, 3, True, "shuffled")


def port_of(server: Server, protocol: str) -> int:
    found = re.search(rf"{protocol} is at \S+:(\d+)", (server.folder / "messages").read_text())
    assert found is not None
    return int(found[1])


class Floors:
    def __init__(self, context: Context, size: int) -> None:
        figures = library_figures(Setting("points", metric="geo"), context, size)
        self.library = {figure.work: figure.value for figure in figures}
        with Echo(context.folder, places(size)) as echo:
            self.overhead = 1e9 / echo.measure("nearest", **ONE_AT_A_TIME)["per_second"]

    def figure(self, work: str, value: float, like: Optional[str] = None) -> Figure:
        return Figure(work, value, "ns", "library + echo", self.library[like or work] + self.overhead)


class Rig:
    """A server with the places, as bare points or as records, and the radius that holds 1,000 for each query."""

    def __init__(self, server: Znear, client: znear.Client, records: bool) -> None:
        self.server = server
        count = len(server.data.points)
        self.ids: list[Any] = [str(row) if records else row for row in range(count)]
        self.index = client.index("places").create(metric="geo", text_ids=records)
        fields = {"state": np.arange(count) % 4, "job": np.zeros(count, int)} if records else None
        self.index.load(server.data.points, ids=self.ids if records else None, fields=fields)
        self.radii: NDArray[Any] = self.index.nearest(server.data.queries[:TURNS], 1000).distances[:, -1]
        self.radii_file = server.folder / "radii"
        np.ascontiguousarray(self.radii).tofile(self.radii_file)

    def generate_load(self, floors: Floors, works: list[str], **settings: object) -> list[Figure]:
        def time_of(work: str) -> float:
            operation, k = WORKS[work]
            run = self.server.measure(operation, k=k, radii=self.radii_file, **ONE_AT_A_TIME, **settings)
            return 1e9 / float(run["per_second"])

        return [floors.figure(work, time_of(work)) for work in works]


@contextmanager
def rig(context: Context, size: int, *options: str, records: bool = False, **connection: Any) -> Iterator[Rig]:
    with Znear(context.folder, places(size), "--memory-only", *options) as server, on_load_core():
        with znear.connect(f"127.0.0.1:{server.port}", **connection) as client:
            yield Rig(server, client, records)


def binary(context: Context, size: int) -> list[Figure]:
    with rig(context, size) as ours:
        return ours.generate_load(Floors(context, size), ["k=10", "k=100", "k=10000"], server="frames")


def c_client(context: Context, size: int) -> list[Figure]:
    with rig(context, size) as ours:
        return ours.generate_load(Floors(context, size), list(WORKS))


def http(context: Context, size: int) -> list[Figure]:
    with rig(context, size, "--http", "127.0.0.1:0") as ours:
        return ours.generate_load(Floors(context, size), list(WORKS), server="http", port=http_port(ours.server))


def make_certificate(folder: Path) -> tuple[str, str]:
    certificate, key = str(folder / "certificate.pem"), str(folder / "key.pem")
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=bench -addext subjectAltName=IP:127.0.0.1".split()
    subprocess.run(["openssl", *request, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


def tls(context: Context, size: int) -> list[Figure]:
    certificate, key = make_certificate(context.folder)
    with rig(context, size, "--tls-cert", certificate, "--tls-key", key, tls_ca=certificate) as ours:
        return ours.generate_load(Floors(context, size), list(WORKS), tls_ca=certificate)


def command(context: Context, size: int) -> list[Figure]:
    """The floors include the start of a process."""
    floors = Floors(context, size)
    with rig(context, size) as ours:

        def time_of(*words: object) -> float:
            line = ours.server.client(*words)
            return nanoseconds(lambda _: subprocess.run(line, check=True, stdout=subprocess.DEVNULL))

        place = ",".join(map(str, ours.server.data.queries[0]))
        ball: list[object] = ["range", "places", "--ball", place, "--radius", ours.radii[0]]
        commands: dict[str, list[object]] = {
            **{f"k={k}": ["nearest", "places", place, "-k", k] for k in (10, 100, 10_000)},
            "stream 100000": ["stream", "places", place, "--limit", 100_000],
            "list 1000": ball,
            "count 1000": [*ball, "--count"],
            "get": ["get", "places", 1],
            "move": ["put", "places", 1, place],
        }
        floors.overhead += time_of("version")
        return [floors.figure(work, time_of(*words)) for work, words in commands.items()]


def grpc(context: Context, size: int) -> list[Figure]:
    """The fleet's requests, on records. Its load generator never sleeps, so the floor is the binary port's time."""
    with FleetServers(context.folder) as servers:
        ours = servers.znear(Fleet(places(size)), records=True, options=("--grpc", "127.0.0.1:0"))
        port = port_of(ours.server, "gRPC")
        figures = []
        for work, role, rate in ("k=10", "searchers", "queries"), ("move", "movers", "moves"):
            load = {role: 1, "depth": 1, "seconds": SECONDS}
            floor = 1e9 / ours.run(**load)[rate]
            for method in "Call", "Session":
                value = 1e9 / ours.run(**load, port=port, grpc=method)[rate]
                figures.append(Figure(f"{work}, {method}", value, "ns", "the binary port", floor))
    return figures


def ask_redis(connection: socket.socket, line: str) -> bytes:
    """The start of the reply, which is not parsed. A PING marks its end."""
    connection.sendall(line.encode() + b"\r\nPING\r\n")
    start = tail = connection.recv(1 << 20)
    while not tail.endswith(b"+PONG\r\n"):
        tail = tail[-8:] + connection.recv(1 << 20)
    assert not start.startswith(b"-"), start
    return start


def redis(context: Context, size: int) -> list[Figure]:
    floors = Floors(context, size)
    with rig(context, size, "--resp", "127.0.0.1:0", records=True) as ours:
        port = port_of(ours.server, "Redis protocol")
        figures = ours.generate_load(floors, ["list 1000"], server="redis", port=port)
        with socket.create_connection(("127.0.0.1", port)) as connection:

            def scan(_: int) -> None:
                cursor = 0
                while cursor := int(ask_redis(connection, f"ZSCAN places {cursor} COUNT 1000").split(b"\r\n", 3)[2]):
                    pass

            for work, line, like in (
                ("GEOSEARCH, k=10", "GEOSEARCH places FROMLONLAT {2} {1} COUNT 10 WITHDIST", "k=10"),
                ("GEOADD", "GEOADD places {2} {1} {0}", "move"),
                ("GEOPOS", "GEOPOS places {0}", "get"),
                ("ZCARD", "ZCARD places", "get"),
                ("ZRANGE, first 100", "ZRANGE places 0 99", "k=100"),
                ("ZRANGE, 100 midway", f"ZRANGE places {size // 2} {size // 2 + 99}", "k=100"),
                ("ZRANGE, one cell", "ZRANGE places 3377699720527872 (3377700794269696 BYSCORE", "k=100"),
            ):
                lines = [line.format(turn, *query) for turn, query in enumerate(places(size).queries[:TURNS].tolist())]
                figures.append(floors.figure(work, nanoseconds(lambda turn: ask_redis(connection, lines[turn])), like))
            row = floors.library["list 1000"] / 1000
            for work, walk in ("ZSCAN", scan), ("ZRANGE", lambda _: ask_redis(connection, "ZRANGE places 0 -1")):
                figures.append(Figure(f"{work}, all", nanoseconds(walk) / size, "ns/point", "library", row))
        return figures


def python_calls(ours: Rig, index: Any) -> list[tuple[str, str, Callable[[int], Any]]]:
    """Each work, the library's work that it is like, and its call."""
    at = [tuple(query) for query in ours.server.data.queries[:TURNS].tolist()]
    free = znear.Filter("state = $1 and job = 0", 1)

    def nearest(k: int) -> Callable[[int], Any]:
        return lambda turn: index.nearest(at[turn], k)

    return [
        *((f"k={k}", f"k={k}", nearest(k)) for k in (10, 100, 10_000)),
        ("k=10, filtered", "k=10", lambda turn: index.nearest(at[turn], 10, where=free, select=["state"])),
        ("k=10, near an id", "k=10", lambda turn: index.nearest(k=10, near_id=ours.ids[turn])),
        ("list 1000", "list 1000", lambda turn: index.range(znear.Ball(at[turn], ours.radii[turn]))),
        ("count 1000", "count 1000", lambda turn: index.count(znear.Ball(at[turn], ours.radii[turn]))),
        ("get", "get", lambda turn: index.get(ours.ids[turn])),
        ("move", "move", lambda turn: index.update(ours.ids[turn], at[turn], {"job": 0})),
        ("claim", "k=10", lambda turn: index.claim(at[turn], {"job": 1}, where=free)),
    ]


def python(context: Context, size: int) -> list[Figure]:
    floors = Floors(context, size)
    with rig(context, size, records=True) as ours:
        calls = python_calls(ours, ours.index)
        at = ours.server.data.queries
        calls.append(
            (
                "stream 100000",
                "stream 100000",
                lambda turn: sum(map(len, ours.index.stream_batches(at[turn], limit=100_000))),
            )
        )
        return [floors.figure(work, nanoseconds(call), like) for work, like, call in calls]


def python_asyncio(context: Context, size: int) -> list[Figure]:
    floors = Floors(context, size)

    async def time_of(call: Callable[[int], Any]) -> float:
        start, turns = time.perf_counter(), 0
        while turns == 0 or time.perf_counter() < start + SECONDS:
            await call(turns % TURNS)
            turns += 1
        return (time.perf_counter() - start) * 1e9 / turns

    async def run(ours: Rig) -> list[Figure]:
        async with znear.aio.connect(f"127.0.0.1:{ours.server.port}") as client:
            calls = python_calls(ours, client.index("places"))
            return [floors.figure(work, await time_of(call), like) for work, like, call in calls]

    with rig(context, size, records=True) as ours:
        return asyncio.run(run(ours))


PARTS = {
    "binary": binary,
    "C client": c_client,
    "command": command,
    "TLS": tls,
    "HTTP": http,
    "gRPC": grpc,
    "Redis": redis,
    "Python": python,
    "asyncio": python_asyncio,
}
