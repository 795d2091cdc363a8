"""The znear command."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import numpy as np
import pytest

from conftest import BIN, REAL_DATA, wait_for

CLEAN = "id,name,lat,lon,size\n1,Oslo,59.91,10.75,1.5\n" '2,"Lima, PE",-12.05,-77.04,\n3,Zürich,47.37,8.54,3\n'


@pytest.fixture
def load(server, tmp_path):
    def load_text(name, text, *options, status=0):
        (tmp_path / "in.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return server.run("load", name, tmp_path / "in.csv", *options, status=status).stderr

    return load_text


@pytest.fixture
def places(server, load):
    load("a", CLEAN)
    return server


def exported(server, name):
    return sorted(server.rows("export", name), key=lambda row: row["id"])


def test_nearest_prints_id_distance_coordinates_and_fields(places):
    [lima] = places.rows("nearest", "a", "-12,-77", "-k1")
    assert list(lima.items())[2:] == [("lat", "-12.05"), ("lon", "-77.04"), ("name", "Lima, PE"), ("size", "")]
    assert json.loads(places.run("nearest", "a", "-12,-77", "-k", "1", "--format=json").stdout) == {
        "id": "2",
        "distance": float(lima["distance"]),
        "lat": -12.05,
        "lon": -77.04,
        "name": "Lima, PE",
        "size": None,
    }
    assert places.ids("nearest", "a", "-12,-77", "--within", lima["distance"]) == ["2"]
    assert places.ids("nearest", "a", "0,0", "--within", "5km") == []
    assert places.ids("stream", "a", "--near-id", "1") == ["3", "2"]
    assert places.ids(
        "stream", "a", "0,0", "--where", "name = $1 or size > $2", "--param", "Oslo", "--param", "2", "--limit", "1"
    ) == ["3"]


def test_ranges_list_total_and_delete(places, tmp_path):
    europe = ["range", "a", "--box", "40,0", "60,20"]
    assert sorted(places.ids(*europe)) == ["1", "3"] and places.ids(*europe, "--outside") == ["2"]
    assert [
        places.run(*europe, *total.split()).stdout
        for total in ("--count", "--any", "--sum size", "--min size", "--max size")
    ] == ["2\n", "1\n", "4.5\n", "1.5\n", "3\n"]
    (tmp_path / "q.csv").write_text("Longitude,Latitude\n10,60\n0,0\n")
    assert (
        places.run("range", "a", "--queries", tmp_path / "q.csv", "--radius", "1000mi", "--count").stdout
        == "query,count\n0,2\n1,0\n"
    )
    assert [
        list(row)[:2] + [row["query"], row["id"]]
        for row in places.rows("nearest", "a", "--queries", tmp_path / "q.csv", "-k", "1")
    ] == [["query", "id", "0", "1"], ["query", "id", "1", "3"]]
    assert places.run("range", "a", "--where", "size is null", "--delete").stdout == "1\n"
    assert places.run("range", "a", "--ball", "60,11", "--radius", "50km", "--delete").stdout == "1\n"
    assert places.ids("export", "a") == ["3"]


def test_writes_conditions_and_expiry(places):
    places.run("update", "a", "1", "size=2", "code=007", "seen=10", "--unset", "name")
    assert "does not hold" in places.refusal("update", "a", "1", "0,0", "seen=9", "--if-newer", "seen")
    assert "does not hold" in places.refusal("put", "a", "1", "0,0", "--if-absent")
    assert "does not hold" in places.refusal("delete", "a", "1", "--if", "size = 1")
    assert "no point 9" in places.refusal("update", "a", "9", "size=1")
    assert places.rows("get", "a", "1") == [
        {"id": "1", "lat": "59.91", "lon": "10.75", "name": "", "size": "2", "code": "007", "seen": "10"}
    ]
    places.run("update", "a", "2", "--ttl", "1h")
    places.run("update", "a", "2", "--ttl", "never")
    places.run("update", "a", "1", "--ttl", "20ms")
    wait_for(lambda: places.ids("get", "a", "1") == [])
    assert places.rows("get", "a", "2")[0]["expires_at"] == ""


def test_pages_cover_everything_once(places):
    seen, more = [], ["--paged"]
    while more:
        done = places.run("nearest", "a", "0,0", "-k", "1", *more)
        seen.append(done.stdout.splitlines()[1][0])
        more = ["--after", done.stderr.split()[1]] if done.stderr else []
    assert seen == places.ids("nearest", "a", "0,0")


@pytest.mark.parametrize(
    "words",
    [
        "",
        "frob",
        "nearest a",
        "nearest a 1,x",
        "nearest a 0,0 -k 0",
        "nearest a 0,0 --ttl 1s",
        "create b",
        "create b --geo --dim 2",
        "range a",
        "range a --ball 0,0",
        "put a 1 0,0 --ttl 5",
        "list --format xml",
        "list --format npy",
        "nearest a 0,0 --join",
        "load a - --decimal dot",
    ],
)
def test_wrong_usage_is_status_2(places, words):
    places.run(*words.split(), status=2)


def test_an_empty_filter_deletes_nothing(places):
    places.run("range", "a", "--where", "", "--delete", status=2)
    assert len(places.ids("export", "a")) == 3


def test_text_stays_text_and_an_export_loads_back(server, load):
    server.run("create", "a", "--dim", "1", "--ids", "text", "--field", "note:text")
    notes = ["=1+1", "'=1", "-x", "@a", " padded ", 'say "hi"', "two\nlines", "\x1b[2J\u009b", "a;b"]
    for number, note in enumerate(notes):
        server.run("put", "a", "--ttl", "1h", "--", f"+{number}", repr(number / 3), f"note={note}")
    assert [row["note"] for row in exported(server, "a")][:4] == ["'=1+1", "''=1", "'-x", "'@a"]
    load("b", server.run("export", "a").stdout)
    a, b = (sorted(server.run("export", name, "--format", "json").stdout.splitlines()) for name in "ab")
    assert a == b and [json.loads(line)["note"] for line in a] == notes

    for format in "table", "csv", "json":
        terminal, device = pty.openpty()
        subprocess.run(
            [BIN / "znear", "--server", server.address, "export", "a", "--format", format], stdout=device, check=True
        )
        os.close(device)
        pieces = []
        with suppress(OSError):  # A terminal hands over its text in pieces, and ends with an error.
            while piece := os.read(terminal, 1 << 16):
                pieces.append(piece)
        shown = b"".join(pieces).decode()
        assert "2J" in shown and "\x1b" not in shown and "\u009b" not in shown


def test_bench_reports_percentiles_and_leaves_nothing(server):
    rows = server.rows("bench", "--points", "2000", "--seconds", "0.2")
    assert [row["workload"] for row in rows] == ["nearest", "move"] and server.rows("list") == []
    assert all(0 < float(row["p50_us"]) <= float(row["p99_us"]) for row in rows)


@pytest.mark.parametrize("name", ["geo/cities.csv", "3d/lonestar_lidar.npy", "3d/autzen_lidar_f64.npy"])
def test_real_data_gives_the_brute_force_answers(server, tmp_path, name):
    path = REAL_DATA / name
    if not path.exists():
        pytest.skip("set ZNEAR_DATA to a folder with this file")
    server.run("load", "a", path)
    if path.suffix == ".npy":
        points = np.load(path).astype(float)
        ids = np.arange(len(points))
    else:
        cells = [line.split(",") for line in path.read_text().splitlines()[1:]]
        points, ids = np.array([row[-2:] for row in cells], dtype=float), np.array([int(row[0]) for row in cells])
    assert int(server.rows("info", "a")[0]["points"]) == len(points)

    random = np.random.default_rng(1)
    queries = points[random.integers(len(points), size=60)]
    queries[20:] += random.normal(size=queries[20:].shape) / 10
    np.save(tmp_path / "q.npy", queries)
    answers = server.rows("nearest", "a", "--queries", tmp_path / "q.npy")
    for number, query in enumerate(queries):
        if path.suffix == ".npy":
            distances = np.sqrt(((points - query) ** 2).sum(axis=1))
        else:
            (lat, lon), (from_lat, from_lon) = np.radians(points).T, np.radians(query)
            across = np.hypot(
                np.cos(lat) * np.sin(lon - from_lon),
                np.cos(from_lat) * np.sin(lat) - np.sin(from_lat) * np.cos(lat) * np.cos(lon - from_lon),
            )
            distances = 6371008.8 * np.arctan2(
                across, np.sin(from_lat) * np.sin(lat) + np.cos(from_lat) * np.cos(lat) * np.cos(lon - from_lon)
            )
        near = np.flatnonzero(distances <= np.partition(distances, 9)[9])
        best = near[np.lexsort((ids[near], distances[near]))][:10]
        rows = answers[10 * number : 10 * number + 10]
        assert [int(row["id"]) for row in rows] == ids[best].tolist()
        assert [float(row["distance"]) for row in rows] == pytest.approx(distances[best], abs=1e-6)
