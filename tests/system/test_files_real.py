"""Files as their makers saved them. Each test is skipped unless ZNEAR_DATA holds its files."""

import json
import re

import numpy as np
import pytest

from conftest import REAL_DATA, SANITIZED


def real(name):
    if not (REAL_DATA / name).exists():
        pytest.skip("set ZNEAR_DATA to a folder with this file")
    return REAL_DATA / name


@pytest.mark.parametrize(
    "name, points, space",
    [
        ("geo/cities.csv", 135233, "geo"),
        ("3d/lonestar_lidar.npy", 518862, "3-D l2"),
        ("3d/autzen_lidar_f64.npy", 110000, "3-D l2"),
        ("mid/shuttle.npy", 58000, "9-D l2"),
        ("mid/letter.npy", 20000, "16-D l2"),
        ("sift/base.bvecs", 200000, "128-D l2"),
        ("sift/query.bvecs", 1000, "128-D l2"),
        ("small/hippo1.ply", 6104, "3-D l2"),
        ("small/b9_training.ply", 22300, "3-D l2"),
        ("small/kitten.xyz", 5210, "3-D l2"),
        ("small/autzen_5k.xyz", 5000, "3-D l2"),
        ("small/earthquakes.geojson", 1707, "geo"),
        ("small/airports.csv", 3376, "geo"),
        ("small/airports.tsv", 3376, "geo"),
        ("small/sift_query.fvecs", 1000, "128-D l2"),
        ("small/sift_query_u8.npy", 1000, "128-D l2"),
        ("small/ann/data.pts", 20, "2-D l2"),
        ("small/ann/query.pts", 10, "2-D l2"),
        ("small/ann/test1-data.pts", 20, "2-D l2"),
        ("small/ann/test1-query.pts", 10, "2-D l2"),
        ("small/ann/test2-data.pts", 5000, "8-D l2"),
        ("small/ann/test2-query.pts", 100, "8-D l2"),
    ],
)
def test_a_file_loads_with_no_options(server, name, points, space):
    server.run("load", "a", real(name))
    [index] = server.rows("info", "a")
    assert (int(index["points"]), index["space"]) == (points, space)


def test_earthquakes_keep_their_ids_and_empty_fields(server):
    path = real("small/earthquakes.geojson")
    server.run("load", "a", path)
    rows = map(json.loads, server.run("export", "a", "--format", "json").stdout.splitlines())
    assert {row.pop("id"): row for row in rows} == {
        quake["id"]: {**dict(zip(("lon", "lat", "altitude"), quake["geometry"]["coordinates"])), **quake["properties"]}
        for quake in json.loads(path.read_text())["features"]
    }


def test_the_answers_are_those_of_ann(server):
    server.run("load", "a", real("small/ann/data.pts"))
    rows = server.rows("nearest", "a", "--queries", real("small/ann/query.pts"), "-k", "1")
    saved = re.findall(r"^\t0\t(\d+)\t(\S+)$", real("small/ann/sample.save").read_text(), re.MULTILINE)
    assert len(saved) == 10 and [(row["id"], f"{float(row['distance']):.6g}") for row in rows] == saved


def test_three_forms_of_the_same_vectors_agree(server):
    wanted = np.load(real("small/sift_query_u8.npy"))
    for number, name in enumerate(["sift/query.bvecs", "small/sift_query.fvecs", "small/sift_query_u8.npy"]):
        server.run("load", number, real(name))
        rows = np.loadtxt(server.run("export", number).stdout.splitlines()[1:], delimiter=",")
        assert np.array_equal(rows[np.argsort(rows[:, 0]), 1:], wanted)


@pytest.mark.skipif(SANITIZED, reason="too slow")
def test_sift_queries_find_their_true_neighbours(server, tmp_path):
    server.run("load", "a", real("sift/base.bvecs"))
    truth = np.fromfile(real("sift/groundtruth.ivecs"), "<i4").reshape(-1, 101)[:50, 1:11]
    queries = tmp_path / "q.bvecs"
    queries.write_bytes(real("sift/query.bvecs").read_bytes()[: 50 * 132])
    assert list(map(int, server.ids("nearest", "a", "--queries", queries))) == truth.ravel().tolist()
