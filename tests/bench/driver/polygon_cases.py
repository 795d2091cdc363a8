"""Counts, listings and lookups in real polygons: Natural Earth's land and sea, from Debian's libmagics++-data."""

import json
import re
import time
from functools import partial
from typing import Any, Callable, Iterator

import numpy as np

from datasets import GEO_1M, Array, Dataset
from python_cases import znear
from report import Context, Row
from servers import BIN, SERVER_CORE, Postgis, Znear, on_load_core, output_of, pinned

LAND = "/usr/share/magics/10m/ne_10m_land.shp"
OCEAN = "/usr/share/magics/50m/ne_50m_ocean.shp"
VERTICES = 100, 3_000, 16_000
POINTS = 1_000_000
ROUNDS = 10  # Each side's best counts. The first few calls can be mostly the faults of fresh memory.

Rings = list[list[list[float]]]

# Cut into small pieces, a polygon lets the index do more. No random point lies on a cut, so none is counted twice.
MATCHES = [
    "places, shape WHERE ST_Intersects(outline, place)",
    "places, (SELECT ST_Subdivide(outline, 64) AS piece FROM shape) AS pieces WHERE ST_Intersects(piece, place)",
]


def polygons_in(path: str) -> list[Rings]:
    features = json.loads(output_of(["ogr2ogr", "-f", "GeoJSON", "-explodecollections", "/vsistdout/", path]))
    return [feature["geometry"]["coordinates"] for feature in features["features"] if feature["geometry"]]


def vertex_count(rings: Rings) -> int:
    return sum(map(len, rings))


def outlines() -> Iterator[tuple[str, Rings]]:
    """The land whose vertices are nearest in number to each of VERTICES, and the ocean, with its islands as holes."""
    land = polygons_in(LAND)
    for wanted in VERTICES:
        yield "land", min(land, key=lambda rings: abs(vertex_count(rings) - wanted))
    yield "ocean", max(polygons_in(OCEAN), key=vertex_count)


def scattered_over(shore: Array) -> tuple[Array, Array]:
    low, high = np.maximum(shore.min(axis=0), (-180, -90)), np.minimum(shore.max(axis=0), (180, 90))
    points = np.random.default_rng(7).uniform(low, high, (POINTS, 2))[:, ::-1]
    return points, points[:1]


def load_postgis(postgis: Postgis, shape: Any) -> None:
    """As geometry, whose edges are straight as ours are, and in spatial order. The polygon is stored beforehand."""
    rows = "".join(f"{i}\t{lon!r}\t{lat!r}\n" for i, (lat, lon) in enumerate(postgis.data.points.tolist()))
    script = f"""CREATE EXTENSION postgis;
CREATE TEMPORARY TABLE given (id bigint, lon float8, lat float8);
COPY given FROM STDIN;
{rows}\\.
CREATE TABLE places AS SELECT id, ST_Point(lon, lat, 4326) AS place FROM given ORDER BY 2;
CREATE INDEX ON places USING gist (place);
CREATE TABLE shape AS SELECT ST_GeomFromGeoJSON('{json.dumps(shape)}') AS outline;
VACUUM ANALYZE;
"""
    output_of(postgis.psql(), script.encode())


def their_microseconds(postgis: Postgis, statement: str) -> float:
    """The worse plan can be very slow, so it is tried only twice."""

    def times(matches: list[str]) -> list[float]:
        script = "\\o /dev/null\n\\timing on\n" + "".join(statement.format(each) + ";\n" for each in matches)
        return list(map(float, re.findall(r"Time: ([\d.]+) ms", output_of(postgis.psql(), script.encode()))))

    _, better = min(zip(times(MATCHES * 2), MATCHES * 2))
    return 1e3 * min(times([better] * ROUNDS))


def our_microseconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * min(times)


def polygon(context: Context) -> Iterator[Row]:
    for name, rings in outlines():
        shape = {"type": "Polygon", "coordinates": rings}
        data = Dataset(f"{name}-{vertex_count(rings)}", True, partial(scattered_over, np.array(rings[0])))
        with Znear(context.folder, data, "--memory-only") as server, Postgis(context.folder, data) as postgis:
            load_postgis(postgis, shape)
            with znear.connect(f"127.0.0.1:{server.port}") as client, on_load_core():
                index, region = client.index("places").create(2, metric="geo"), znear.Polygon(shape)
                index.put(np.arange(POINTS), data.points)
                index.settle()
                ids = output_of(postgis.psql("-At", "-c", f"SELECT id FROM {MATCHES[1]} ORDER BY id")).split()
                assert np.sort(index.range(region).ids).tolist() == list(map(int, ids)), "the listings differ"
                assert index.count(region) == len(ids), "the counts differ"
                for work, call, statement in (
                    ("count", partial(index.count, region), "SELECT count(*) FROM {}"),
                    ("list", partial(index.range, region), "COPY (SELECT id FROM {}) TO STDOUT (FORMAT binary)"),
                ):
                    ours, theirs = our_microseconds(call), their_microseconds(postgis, statement)
                    yield Row(data.name, f"{work} {len(ids):,}", "PostGIS", ours, theirs, "µs")


def locate(context: Context) -> Iterator[Row]:
    """Which land each place is on, for places around towns and for places anywhere."""
    land = polygons_in(LAND)
    rings = [ring for polygon in land for ring in polygon]
    outlines = np.concatenate(rings)[:, ::-1], np.cumsum(list(map(len, rings))), np.cumsum(list(map(len, land)))
    anywhere = np.random.default_rng(7).uniform((-90, -180), (90, 180), (POINTS, 2))
    paths = [str(context.folder / f"locate.{part}") for part in ("vertices", "rings", "polygons", "places")]
    for name, places in ("land-towns", GEO_1M.points), ("land-anywhere", anywhere):
        for array, path in zip((*outlines, places), paths):
            np.ascontiguousarray(array, dtype="<f8").tofile(path)
        peer, *lines = output_of([*pinned(SERVER_CORE), str(BIN / "bench-locate"), *paths]).splitlines()
        for work, ours, theirs in (line.split("\t") for line in lines):
            yield Row(name, work, peer, float(ours), float(theirs), "ns/point")
