# mypy: disable-error-code="import"
"""The survey of the interfaces: one request at a time, against one server core."""

import subprocess
import time
from pathlib import Path
from typing import Callable, Iterator

import numpy as np

from datasets import Dataset
from http_cases import http_port
from python_cases import znear
from report import Context, Row
from servers import Echo, Znear, on_load_core

# By the library survey's name for the work: the load generator's operation, and its k.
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
ONE_AT_A_TIME = {"connections": 1, "depth": 1, "seconds": 0.15}

Timings = Iterator[tuple[str, float]]


def nanoseconds(work: Callable[[int], object]) -> float:
    start, turns = time.perf_counter(), 0
    while turns == 0 or time.perf_counter() < start + 0.15:
        work(turns % 1000)
        turns += 1
    return (time.perf_counter() - start) * 1e9 / turns


def time_load_generator(znear_server: Znear, radii: Path, **settings: object) -> Timings:
    for work, (operation, k) in WORKS.items():
        if operation == "nearest" or settings.get("server") != "frames":
            k = min(k, len(znear_server.data.points))
            yield work, 1e9 / znear_server.measure(operation, k=k, radii=radii, **ONE_AT_A_TIME, **settings)[
                "per_second"
            ]


def time_python(index: znear.Index, data: Dataset, radii: list[float]) -> Timings:
    at = data.queries

    def stream(turn: int) -> int:
        return sum(len(batch) for batch in index.stream_batches(at[turn], limit=100_000))

    for k in 10, 100, 10_000:
        yield f"k={k}", nanoseconds(lambda turn: index.nearest(at[turn], k))
    yield "stream 100000", nanoseconds(stream)
    yield "list 1000", nanoseconds(lambda turn: index.range(znear.Ball(at[turn], radii[turn])))
    yield "count 1000", nanoseconds(lambda turn: index.count(znear.Ball(at[turn], radii[turn])))
    yield "get", nanoseconds(index.get)
    yield "move", nanoseconds(lambda turn: index.put(turn, at[turn]))


def time_command(server: Znear, radii: list[float]) -> Timings:
    place = ",".join(map(str, server.data.queries[0]))
    ball: list[object] = ["range", "places", "--ball", place, "--radius", radii[0]]
    commands: dict[str, list[object]] = {
        "start": ["version"],
        **{f"k={k}": ["nearest", "places", place, "-k", k] for k in (10, 100, 10_000)},
        "stream 100000": ["stream", "places", place, "--limit", 100_000],
        "list 1000": ball,
        "count 1000": [*ball, "--count"],
        "get": ["get", "places", 1],
        "move": ["put", "places", 1, place],
    }
    for work, words in commands.items():
        yield work, nanoseconds(lambda _: subprocess.run(server.client(*words), check=True, stdout=subprocess.DEVNULL))


def make_certificate(folder: Path) -> tuple[str, str]:
    certificate, key = str(folder / "certificate.pem"), str(folder / "key.pem")
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=bench -addext subjectAltName=IP:127.0.0.1".split()
    subprocess.run(["openssl", *request, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


def fill(client: znear.Client, data: Dataset) -> znear.Index:
    index = client.index("places").create(metric="geo")
    index.load(data.points)
    return index


def survey(context: Context, data: Dataset, library: dict[str, float]) -> Iterator[Row]:
    with Echo(context.folder, data) as echo:
        round_trip = 1e9 / echo.measure("nearest", **ONE_AT_A_TIME)["per_second"]

    def rows(interface: str, timings: Timings, start: float = 0) -> Iterator[Row]:
        for work, ours in timings:
            yield Row(
                f"{interface} {len(data.points):,}",
                work,
                "library + echo",
                ours,
                library[work] + round_trip + start,
                "ns",
            )

    radii_file = context.folder / "radii"
    with Znear(context.folder, data, "--memory-only", "--http", "127.0.0.1:0") as server, on_load_core():
        with znear.connect(f"127.0.0.1:{server.port}") as client:
            index = fill(client, data)
            radii = list(index.nearest(data.queries[:1000], 1000).distances[:, -1])
            np.array(radii).tofile(radii_file)
            yield from rows("wire", time_load_generator(server, radii_file, server="frames"))
            yield from rows("C client", time_load_generator(server, radii_file))
            yield from rows("HTTP", time_load_generator(server, radii_file, server="http", port=http_port(server)))
            yield from rows("Python", time_python(index, data, radii))
            commands = time_command(server, radii)
            yield from rows("command", commands, start=next(commands)[1])

    certificate, key = make_certificate(context.folder)
    with Znear(context.folder, data, "--memory-only", "--tls-cert", certificate, "--tls-key", key) as server:
        with znear.connect(f"127.0.0.1:{server.port}", tls_ca=certificate) as client:
            fill(client, data)
        yield from rows("TLS", time_load_generator(server, radii_file, tls_ca=certificate))
