"""Cases that time servers over loopback, on geo points."""

import json
import resource
import socket
import subprocess
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Callable, Iterator, Union

import numpy as np
from scipy.spatial import cKDTree  # type: ignore[import]

from datasets import GEO_1M, Dataset
from redis_family import start_peers
from report import Context, Row
from servers import Echo, Postgis, Redis, Server, Znear, output_of, wait_for

Trial = Callable[[], Any]


def places(context: Context) -> Dataset:
    return context.given or GEO_1M


def rate(run: Any) -> float:
    return float(run["per_second"])


def race(*trials: Trial) -> list[Any]:
    """The trials take turns, and each keeps its best run of three."""
    rounds = [[trial() for trial in trials] for _ in range(3)]
    return [max(runs, key=rate) for runs in zip(*rounds)]


def require_agreement(ours: Any, theirs: Any, metres: float) -> None:
    """Peers round positions, so a point at the very edge of a range may go either way."""
    pairs = list(zip(ours["answers"], theirs["answers"]))
    wrong = [
        (a, b)
        for a, b in pairs
        if abs(a[0] - b[0]) > (a[1] == 0) * (1 + a[0] / 200) or abs(a[1] - b[1]) > metres + a[1] / 2000
    ]
    if wrong or not pairs:
        raise AssertionError(f"znear and the peer disagree: {wrong[:3]}")


def rate_row(data: Dataset, work: str, peer: str, ours: Any, theirs: Any) -> Row:
    return Row(data.name, work, peer, rate(ours), rate(theirs), "queries/s")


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
        yield Row(data.name, f"first {rows}", "PostGIS, cursor", rate(ours) * rows, rate(theirs) * rows, "results/s")


# Each query binds values of its own.
FILTERS: dict[str, dict[str, object]] = {
    "50%": {"where": "rank >= $1 and rank < $2", "values": 50_000, "span": 50_000},
    "1%": {"where": "rank >= $1 and rank < $2", "values": 99_000, "span": 1000},
    "0.001%": {"where": "rank = $1", "values": 100_000},
}

# A copy of the table whose GiST index has the field too, so that rows which fail the filter are never fetched.
POSTGIS_RANKED = """CREATE EXTENSION btree_gist; CREATE TABLE ranked AS SELECT * FROM places;
CREATE INDEX ON ranked USING gist (place, rank); ANALYZE ranked"""

# PostGIS plans once, and is held to each way in turn: nearest first in either GiST index, or the B-tree and a sort.
POSTGIS_PLANS = [
    {"index": table, "options": f"-c plan_cache_mode=force_generic_plan -c enable_{forbidden}=off"}
    for table, forbidden in (("places", "sort"), ("ranked", "sort"), ("places", "indexscan"))
]


def filters(context: Context) -> Iterator[Row]:
    data = places(context)
    with Znear(context.folder, data, "--memory-only") as znear, Postgis(context.folder, data) as postgis:
        znear.load(with_ranks=True)
        postgis.load()
        output_of(postgis.psql("-c", POSTGIS_RANKED, "-c", "VACUUM ranked"))
        for share, settings in FILTERS.items():
            ask = partial(postgis.measure, "nearest", **settings)
            plan = max(POSTGIS_PLANS, key=lambda plan: rate(ask(**plan, connections=1, depth=1, seconds=0.3)))
            ours, theirs = race(partial(znear.measure, "nearest", **settings), partial(ask, **plan))
            require_agreement(ours, theirs, 0.5)
            yield rate_row(data, f"k=10, {share} pass", "PostGIS", ours, theirs)


def write_radii(folder: Path, data: Dataset, matches: int) -> Path:
    """For the first queries, the radius that holds just so many points."""

    def unit_vectors(degrees: Any) -> Any:
        lat, lon = np.radians(degrees).T
        return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])

    tree = cKDTree(unit_vectors(data.points), balanced_tree=False)
    chords, _ = tree.query(unit_vectors(data.queries[: min(1000, 20_000_000 // matches)]), [matches, matches + 1])
    path = folder / f"{data.name}.radii-{matches}"
    (2 * 6371008.8 * np.arcsin(chords / 2)).mean(axis=1).tofile(path)
    return path


def ranges(context: Context) -> Iterator[Row]:
    data = places(context)
    with ExitStack() as stack:
        znear = stack.enter_context(Znear(context.folder, data, "--memory-only"))
        peers: dict[str, Union[Redis, Postgis]] = {
            **start_peers(stack, context.folder, data),
            "PostGIS": stack.enter_context(Postgis(context.folder, data)),
        }
        znear.load()
        for peer in peers.values():
            peer.load()
        for matches in (count for count in (10, 1000, 100_000) if count < len(data.points)):
            settings = {
                "radii": write_radii(context.folder, data, matches),
                "depth": {10: 64, 1000: 8}.get(matches, 1),
                "seconds": 0.5,
            }
            for operation in "report", "count":
                servers = znear, *peers.values()
                ours, *theirs = race(*(partial(server.measure, operation, **settings) for server in servers))
                for run in theirs:
                    require_agreement(ours, run, 0)
                title, best = max(zip(peers, theirs), key=lambda pair: rate(pair[1]))
                yield rate_row(data, f"{operation} {matches}", title, ours, best)


def time_restart(server: Server) -> float:
    server.stop()
    start = time.monotonic()
    server.start()
    wait_for(lambda: server.answer in server.exchange(server.probe), 0.002)
    return (time.monotonic() - start) * 1000


def restart(context: Context) -> Iterator[Row]:
    data = places(context)
    with Znear(context.folder, data) as znear, ExitStack() as stack:
        znear.load()
        peers = start_peers(stack, context.folder, data, "--rdbcompression", "no")
        for peer in peers.values():
            peer.load()
            output_of(peer.client("SAVE"))
        ours, *theirs = np.min([[time_restart(each) for each in (znear, *peers.values())] for _ in range(5)], axis=0)
        best, title = min(zip(theirs, peers), default=(np.nan, "none"))
        yield Row(data.name, "to the first answer", title, ours, best, "ms")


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
