"""Cases that time the `znear` command, from its start to its exit. Every command shares the one core of its server."""

import subprocess
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Callable, Iterator, Optional

import numpy as np

from datasets import GEO_1M, UNIFORM_1M, Array, Dataset
from library_cases import TUNED, TUNED_NANOFLANN
from redis_family import SYNCED, start_peers
from report import Context, Row
from servers import BIN, SERVER_CORE, Postgis, Redis, Znear, output_of, pinned

ROUNDS = 3
K = 10
REDIS_LATITUDE = 85  # It refuses any beyond.

Trial = Callable[[], float]


def best_of(*trials: Trial) -> list[float]:
    """The trials take turns, and each keeps its shortest time."""
    return [min(times) for times in zip(*([trial() for trial in trials] for _ in range(ROUNDS)))]


def milliseconds(command: list[str], given: Optional[Path] = None, result: Optional[Path] = None) -> float:
    with open(given or "/dev/null", "rb") as stdin, open(result or "/dev/null", "wb") as stdout:
        start = time.monotonic()
        done = subprocess.run(pinned(SERVER_CORE, *command), stdin=stdin, stdout=stdout, stderr=subprocess.PIPE)
        elapsed = time.monotonic() - start
    if done.returncode != 0:
        raise RuntimeError(done.stderr.decode())
    return elapsed * 1000


def write_redis_commands(path: Path, data: Dataset) -> None:
    """In its own protocol and 1,000 points to a command, which is its fastest way in. This is not timed."""
    rows = [
        "".join(f"${len(word)}\r\n{word}\r\n" for word in (repr(lon), repr(lat), str(i)))
        for i, (lat, lon) in enumerate(np.clip(data.points, [-REDIS_LATITUDE, -180], [REDIS_LATITUDE, 180]).tolist())
    ]
    with path.open("w", newline="") as file:
        for at in range(0, len(rows), 1000):
            part = rows[at : at + 1000]
            file.write(f"*{2 + 3 * len(part)}\r\n$6\r\nGEOADD\r\n$6\r\nplaces\r\n{''.join(part)}")


def require_same_places(data: Dataset, znear: Znear, family: list[Redis], postgis: Postgis) -> None:
    ours = np.loadtxt(output_of(znear.client("export", "places")).splitlines()[1:], delimiter=",", ndmin=2)
    if not np.array_equal(ours[np.argsort(ours[:, 0]), 1:], data.points):
        raise AssertionError("znear does not hold the points that it was given")
    ids = list(range(0, len(ours), len(ours) // 100 + 1))
    query = f"SELECT ST_Y(place), ST_X(place) FROM places WHERE id IN ({str(ids)[1:-1]}) ORDER BY id"
    in_postgis = np.array(output_of(postgis.psql("-AtF ", "-c", query)).split(), dtype=float).reshape(-1, 2)
    count = output_of(postgis.psql("-Atc", "SELECT count(*) FROM places"))
    if int(count) != len(ours) or (in_postgis != data.points[ids]).any():
        raise AssertionError("znear and PostGIS hold different points")
    for redis in family:
        held = np.array(output_of(redis.client("GEOPOS", "places", *ids)).split(), dtype=float).reshape(-1, 2)[:, ::-1]
        apart = np.abs(held - data.points[ids])[np.abs(data.points[ids, 0]) <= REDIS_LATITUDE]
        if int(output_of(redis.client("ZCARD", "places"))) != len(ours) or apart.max() > 1e-5:
            raise AssertionError("znear and Redis hold different points")


def load(context: Context) -> Iterator[Row]:
    """From a file to points that are on disk and can be searched. The peers read files made for them."""
    data = context.given or GEO_1M
    table, commands, copy = (context.folder / f"{data.name}.{kind}" for kind in ("csv", "resp", "copy"))
    points = list(enumerate(data.points.tolist()))
    table.write_text("id,lat,lon\n" + "".join(f"{i},{lat!r},{lon!r}\n" for i, (lat, lon) in points))
    copy.write_text("".join(f"{i}\tPOINT({lon!r} {lat!r})\n" for i, (lat, lon) in points))
    write_redis_commands(commands, data)
    # Geometry's index is built by sorting, several times faster than geography's; and a new table needs no log.
    steps = [
        "CREATE TABLE places (id bigint, place geometry(Point))",
        "COPY places FROM STDIN (FREEZE)",
        "CREATE INDEX ON places USING gist (place)",
    ]
    durable = "fsync=on", "wal_level=minimal", "max_wal_senders=0", "max_parallel_maintenance_workers=0"

    with ExitStack() as stack:
        znear = stack.enter_context(Znear(context.folder, data))
        family = start_peers(stack, context.folder, data, *SYNCED)
        postgis = stack.enter_context(Postgis(context.folder, data, *durable))
        output_of(postgis.psql("-c", "CREATE EXTENSION postgis"))

        def load_znear() -> float:
            subprocess.run(znear.client("drop", "places"), capture_output=True)
            return milliseconds(znear.client("load", "places", table))

        def load_redis(redis: Redis) -> float:
            output_of(redis.client("DEL", "places"))
            return milliseconds(redis.client("--pipe"), given=commands)

        def load_postgis() -> float:
            output_of(postgis.psql("-c", "SET client_min_messages = error; DROP TABLE IF EXISTS places"))
            return milliseconds(postgis.psql("-1", *(word for step in steps for word in ("-c", step))), given=copy)

        ours, *peers = best_of(load_znear, load_postgis, *(partial(load_redis, redis) for redis in family.values()))
        require_same_places(data, znear, list(family.values()), postgis)
        theirs, peer = min(zip(peers, ("PostGIS, COPY", *(f"{title}, --pipe" for title in family))))
        yield Row(data.name, "CSV, durable", peer, ours, theirs, "ms")


def require_same_answers(points: Array, queries: Array, ours: Path, theirs: Path) -> None:
    """Points at equal distances may come in either order, so an id is checked by how far its point is."""
    mine, other = (np.loadtxt(path, delimiter=",", skiprows=1) for path in (ours, theirs))
    actual = np.linalg.norm(points[mine[:, 1].astype(int)] - queries[mine[:, 0].astype(int)], axis=1)
    agree = mine.shape == other.shape and np.allclose(mine[:, ::2], other[:, ::2], rtol=1e-12, atol=0)
    if not agree or not np.allclose(actual, mine[:, 2], rtol=1e-12, atol=0):
        raise AssertionError("znear and nanoflann disagree")


def cli_queries(context: Context) -> Iterator[Row]:
    """From a CSV of queries to a CSV of answers. The peer is a C++ program, whose start and tree are not timed."""
    given = context.given or UNIFORM_1M
    data = Dataset(f"{given.name}-flat", False, given.make) if given.geo else given
    points, asked, ours, theirs = (context.folder / name for name in ("points.npy", "q.csv", "ours.csv", "theirs.csv"))
    np.save(points, data.points)
    np.savetxt(asked, data.queries, "%.17g", ",")
    program = [*TUNED, str(BIN / "bench-library"), "csv-queries", *data.write(context.folder), str(asked), str(theirs)]

    with Znear(context.folder, data, "--memory-only", "--threads", "1") as znear, subprocess.Popen(
        program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        def ask_peer() -> float:
            assert peer.stdout is not None
            print(file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        milliseconds(znear.client("load", "points", points))
        command = znear.client("nearest", "points", "--queries", asked, "-k", K)
        their_time, our_time = best_of(ask_peer, lambda: milliseconds(command, result=ours))
    require_same_answers(data.points, data.queries, ours, theirs)
    yield Row(data.name, f"k={K}, CSV to CSV", TUNED_NANOFLANN, our_time, their_time, "ms")
