"""Cases that time servers over loopback, on geo points."""

import json
import resource
import socket
import subprocess
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Callable, Iterator

import numpy as np

from datasets import GEO_1M, Dataset
from report import Context, Row
from servers import Echo, Postgis, Redis, Server, Znear, wait_for

Trial = Callable[[], Any]


def places(context: Context) -> Dataset:
    return context.given or GEO_1M


def rate(run: Any) -> float:
    return float(run["per_second"])


def race(*trials: Trial) -> list[Any]:
    """The trials take turns, and each keeps its best run of three."""
    rounds = [[trial() for trial in trials] for _ in range(3)]
    return [max(runs, key=rate) for runs in zip(*rounds)]


def require_agreement(ours: Any, theirs: Any, metres: float, radius: float = np.inf) -> None:
    """Peers round positions, so a point at the very edge of a range may go either way."""
    pairs = [(a, b) for a, b in zip(ours["answers"], theirs["answers"]) if a[1] < radius]
    wrong = [
        (a, b)
        for a, b in pairs
        if abs(a[0] - b[0]) > (a[1] == 0) * (1 + a[0] / 200) or abs(a[1] - b[1]) > metres + a[1] / 2000
    ]
    if wrong or not pairs:
        raise AssertionError(f"znear and the peer disagree: {wrong[:3]}")


def rate_row(data: Dataset, work: str, peer: str, ours: Any, theirs: Any, unit: str = "queries/s") -> Row:
    return Row(data.name, work, peer, rate(ours), rate(theirs), unit)


def wire_knn(context: Context) -> Iterator[Row]:
    data = places(context)
    with Znear(context.folder, data, "--memory-only") as znear, Redis(context.folder, data) as redis:
        znear.load()
        redis.load()
        ours, theirs = race(lambda: znear.measure("nearest"), lambda: redis.measure("nearest"))
        if any(farthest < 4990 for _, farthest in ours["answers"]):
            require_agreement(ours, theirs, 1, radius=4990)
        yield rate_row(data, "k=10, 4 x 64", "Redis, 5 km", ours, theirs)


def wire_floor(context: Context) -> Iterator[Row]:
    """Both get the same bytes from a client that does no more than count them, so that the servers set the pace."""
    data = places(context)
    with Znear(context.folder, data, "--memory-only") as znear, Echo(context.folder, data) as echo:
        znear.load()
        settings = {"server": "frames", "connections": 32, "depth": 1}
        ours, theirs = race(lambda: znear.measure("nearest", **settings), lambda: echo.measure("nearest", **settings))
        require_agreement(ours, znear.measure("nearest", seconds=0.1), 0)
        yield rate_row(data, "k=10, 32 x 1", "libuv echo", ours, theirs)


def wire_stream(context: Context) -> Iterator[Row]:
    data = places(context)
    rows = min(100_000, len(data.points))
    settings = {"k": rows, "connections": 1, "depth": 1}
    with Znear(context.folder, data, "--memory-only") as znear, Postgis(context.folder, data) as postgis:
        znear.load()
        postgis.load()
        ours, theirs = race(lambda: znear.measure("stream", **settings), lambda: postgis.measure("stream", **settings))
        require_agreement(ours, theirs, 0.5)
        yield Row(data.name, f"first {rows}", "PostGIS cursor", rate(ours) * rows, rate(theirs) * rows, "results/s")


FILTERS = {"50%": "rank < 50000", "1%": "rank >= 20000 and rank < 21000", "0.001%": "rank = 31415"}


def filters(context: Context) -> Iterator[Row]:
    data = places(context)
    with Znear(context.folder, data, "--memory-only") as znear, Postgis(context.folder, data) as postgis:
        znear.load(with_ranks=True)
        postgis.load()
        for share, where in FILTERS.items():
            ours, theirs = race(
                lambda: znear.measure("nearest", where=where), lambda: postgis.measure("nearest", where=where)
            )
            require_agreement(ours, theirs, 0.5)
            yield rate_row(data, f"k=10, {share} pass", "PostGIS", ours, theirs)


def filter_cost(context: Context) -> Iterator[Row]:
    data = places(context)
    with Znear(context.folder, data, "--memory-only") as znear:
        znear.load(with_ranks=True)
        ours, theirs = race(lambda: znear.measure("nearest", where=FILTERS["50%"]), lambda: znear.measure("nearest"))
        yield rate_row(data, "k=10, 50% pass", "znear, no filter", ours, theirs)


def write_radii(folder: Path, data: Dataset, matches: int) -> Path:
    """For the first queries, the radius that holds just so many points."""

    def unit_vectors(degrees: Any) -> Any:
        lat, lon = np.radians(degrees).T
        return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])

    points = unit_vectors(data.points)
    cosines = [
        np.partition(-(points @ query), [matches - 1, matches])[matches - 1 : matches + 1]
        for query in unit_vectors(data.queries[:1000])
    ]
    path = folder / f"{data.name}.radii-{matches}"
    (6371008.8 * np.arccos(np.clip(-np.array(cosines), -1, 1)).mean(axis=1)).tofile(path)
    return path


def ranges(context: Context) -> Iterator[Row]:
    data = places(context)
    with Znear(context.folder, data, "--memory-only") as znear, Redis(context.folder, data) as redis, Postgis(
        context.folder, data
    ) as postgis:
        znear.load()
        redis.load()
        postgis.load()
        for matches in (count for count in (10, 1000, 100_000) if count < len(data.points)):
            settings = {
                "radii": write_radii(context.folder, data, matches),
                "depth": {10: 64, 1000: 8}.get(matches, 1),
                "seconds": 1,
            }
            for operation in "report", "count":
                ours, *peers = race(
                    *(partial(server.measure, operation, **settings) for server in (znear, redis, postgis))
                )
                for theirs in peers:
                    require_agreement(ours, theirs, 0)
                peer, best = max(zip(("Redis", "PostGIS"), peers), key=lambda pair: rate(pair[1]))
                yield rate_row(data, f"{operation} {matches}", peer, ours, best)


def text_ids(context: Context) -> Iterator[Row]:
    data = places(context)
    with Znear(context.folder, data, "--memory-only") as znear:
        znear.load()
        znear.load("named", id_prefix="vehicle-")
        for operation, work, unit in ("nearest", "k=10", "queries/s"), ("move", "moves", "moves/s"):
            ours, theirs = race(
                lambda: znear.measure(operation, index="named", text_ids=1), lambda: znear.measure(operation)
            )
            if operation == "nearest":
                require_agreement(ours, theirs, 0)
            yield rate_row(data, work, "znear, int ids", ours, theirs, unit)


def race_moves(context: Context, peer: str, our_options: list[str], their_options: list[str]) -> Iterator[Row]:
    data = places(context)
    with Znear(context.folder, data, *our_options) as znear, Redis(context.folder, data, *their_options) as redis:
        znear.load()
        redis.load()
        ours, theirs = race(lambda: znear.measure("move"), lambda: redis.measure("move"))
        yield rate_row(data, "moves, 4 x 64", peer, ours, theirs, "moves/s")


def moves(context: Context) -> Iterator[Row]:
    return race_moves(context, "Redis", ["--memory-only"], [])


def moves_durable(context: Context) -> Iterator[Row]:
    return race_moves(context, "Redis, fsync always", [], ["--appendonly", "yes", "--appendfsync", "always"])


def memory(context: Context) -> Iterator[Row]:
    """The whole process counts, once it has had some seconds to give back what it no longer uses."""
    data = places(context)
    with Znear(context.folder, data, "--memory-only") as znear, Redis(context.folder, data) as redis:
        znear.load()
        redis.load()
        for work in "fresh", "after churn":
            time.sleep(12)
            ours, theirs = (server.resident_bytes() / len(data.points) for server in (znear, redis))
            yield Row(data.name, work, "Redis", ours, theirs, "B/point")
            for server in (znear, redis) if work == "fresh" else ():
                server.measure("move", moves=3 * len(data.points), jump_share=0.2, seconds=60)


def time_restart(server: Server) -> float:
    server.stop()
    start = time.monotonic()
    server.start()
    wait_for(lambda: server.answer in server.exchange(server.probe), 0.002)
    return (time.monotonic() - start) * 1000


def restart(context: Context) -> Iterator[Row]:
    data = places(context)
    with Znear(context.folder, data) as znear, Redis(context.folder, data) as redis:
        znear.load()
        redis.load()
        redis.exchange(b"SAVE\r\n")
        ours, theirs = np.min([(time_restart(znear), time_restart(redis)) for _ in range(5)], axis=0)
        yield Row(data.name, "to the first answer", "Redis, RDB", ours, theirs, "ms")


def tail(context: Context) -> Iterator[Row]:
    """Each run lasts two seconds, and holds one snapshot."""
    data = places(context)
    settings = {"connections": 2, "rate": 20_000, "move_rate": 50_000, "seconds": 2}

    def znear_run(znear: Znear) -> float:
        while True:  # A snapshot comes when the log has grown enough, so runs without one are not counted.
            before = znear.snapshots()
            p99 = float(znear.measure("nearest", **settings)["p99_us"])
            if znear.snapshots() > before:
                return p99

    def redis_run(redis: Redis) -> float:
        with subprocess.Popen(redis.load_command("nearest", **settings), stdout=subprocess.PIPE) as load:
            time.sleep(0.5)
            redis.exchange(b"BGSAVE\r\n")
            p99 = float(json.loads(load.communicate()[0])["p99_us"])
        wait_for(lambda: b"rdb_bgsave_in_progress:0" in redis.exchange(b"INFO persistence\r\n"))
        return p99

    with Znear(context.folder, data, "--snapshot-after", "1M") as znear, Redis(context.folder, data) as redis:
        znear.load()
        redis.load()
        ours, theirs = np.median([(znear_run(znear), redis_run(redis)) for _ in range(5)], axis=0)
        yield Row(data.name, "k=10 p99", "Redis, BGSAVE", ours, theirs, "us")


def crowd(context: Context) -> Iterator[Row]:
    """Beside 5,000 idle connections, 100 stalled streams, a client that never reads and one that trickles bytes."""
    data = places(context)
    resource.setrlimit(resource.RLIMIT_NOFILE, (6000, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    stream = (
        b"\x28\x08\x01\x12\x06places\x3a\x1c" + Znear.probe[11:] + b"\x58\xff\xff\xff\xff\x0f"
    )  # with all the credit it wants
    with Znear(context.folder, data, "--memory-only") as znear, ExitStack() as sockets:
        znear.load()
        [alone] = race(lambda: znear.measure("nearest"))
        trickler, deaf, *others = (
            sockets.enter_context(socket.create_connection(("127.0.0.1", znear.port))) for _ in range(5102)
        )
        for stalled in others[:100]:
            stalled.sendall(stream)
            if b"\x10\x01\x22" not in stalled.recv(16, socket.MSG_PEEK):
                raise AssertionError("a stream did not open")
        trickler.sendall(b"\xff\xff\x0f")
        deaf.setblocking(False)

        def crowded() -> Any:
            with subprocess.Popen(znear.load_command("nearest"), stdout=subprocess.PIPE) as load:
                unsent = b""
                while load.poll() is None:
                    trickler.sendall(b"\0")
                    unsent = unsent or Znear.probe * 10_000
                    try:
                        unsent = unsent[deaf.send(unsent) :]
                    except BlockingIOError:
                        pass
                    time.sleep(0.005)
                return json.loads(load.communicate()[0])

        yield rate_row(data, "k=10, 4 x 64", "znear, alone", race(crowded)[0], alone)
