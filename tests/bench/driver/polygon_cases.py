"""Counts and listings in real polygons: land from Natural Earth, as Debian's libmagics++-data has it."""

import json
import re
import time
from functools import partial
from typing import Any, Callable, Iterator

import numpy as np

from datasets import Array, Dataset
from python_cases import znear
from report import Context, Row
from servers import Postgis, Znear, on_load_core, output_of

LAND = "/usr/share/magics/10m/ne_10m_land.shp"
VERTICES = 100, 3_000, 16_000
POINTS = 1_000_000
ROUNDS = 3

# Cut into small pieces, a polygon lets the index do more. No random point lies on a cut, so none is counted twice.
MATCHES = [
    "places, shape WHERE ST_Intersects(outline, place)",
    "places, (SELECT ST_Subdivide(outline, 64) AS piece FROM shape) AS pieces WHERE ST_Intersects(piece, place)",
]


def islands() -> list[Any]:
    """The rings of the land whose vertices are nearest in number to each of VERTICES."""
    features = json.loads(output_of(["ogr2ogr", "-f", "GeoJSON", "-explodecollections", "/vsistdout/", LAND]))
    every = [feature["geometry"]["coordinates"] for feature in features["features"] if feature["geometry"]]
    chosen = [min(every, key=lambda rings: abs(sum(map(len, rings)) - wanted)) for wanted in VERTICES]
    return [[np.asarray(ring).tolist() for ring in rings] for rings in chosen]


def scattered_over(shore: Array) -> tuple[Array, Array]:
    points = np.random.default_rng(7).uniform(shore.min(axis=0), shore.max(axis=0), (POINTS, 2))[:, ::-1]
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
    script = "\\o /dev/null\n\\timing on\n" + "".join(statement.format(each) + ";\n" for each in MATCHES * ROUNDS)
    return 1e3 * min(map(float, re.findall(r"Time: ([\d.]+) ms", output_of(postgis.psql(), script.encode()))))


def our_microseconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * min(times)


def polygon(context: Context) -> Iterator[Row]:
    for rings in islands():
        shape, vertices = {"type": "Polygon", "coordinates": rings}, sum(map(len, rings))
        data = Dataset(f"land-{vertices}", True, partial(scattered_over, np.array(rings[0])))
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
