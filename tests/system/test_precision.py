"""Coordinates come back bit for bit, and floats take four bytes on the wire, on disk and in memory."""

import shutil

import numpy as np
import pytest

import znear
from cluster_support import await_ready, needs_nats, running_cluster, running_nats
from conftest import ROOT, wait_for
from znear import frames
from znear.points import Points, Space

FORMATS = ROOT / "tests" / "formats"


def floats(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


def stored(index):
    rows = index.range(select=znear.Select(points=True))
    assert rows.points.dtype == np.float64
    return rows.points[np.argsort(rows.ids)]


def storage(client):
    return {info.name: (info.precision, info.coordinate_bytes) for info in client.list()}


def assert_exact(index, points, queries):
    squares = ((queries[:, None].astype(float) - points[None]) ** 2).sum(axis=2)
    found = index.nearest(queries, k=5)
    assert (found.ids == np.argsort(squares)[:, :5]).all()
    assert np.allclose(found.distances, np.sqrt(np.sort(squares)[:, :5]), rtol=1e-14, atol=0)


FAR = 1e7 + np.random.default_rng(1).random((40, 20))
STORAGE = {"far": ("double", 8), "floats": ("double", 4), "once": ("double", 8), "rounded": ("single", 4)}


def write_every_sort(client):
    far = client.index("far").create(20)
    far.load(floats(40, 20))
    far.put(range(40), FAR)
    client.index("rounded").create(20, precision="single").load(FAR)
    narrow, once = client.index("floats").create(21), client.index("once").create(21)
    narrow.load(floats(40, 21))
    assert narrow.put([0], [[0.1] * 21], if_absent=True).applied == 0
    once.load(floats(40, 21))
    once.put([40], [[0.1] * 21])
    once.delete([40])


def assert_every_sort(daemon):
    with znear.connect(daemon.address) as client:
        assert storage(client) == STORAGE
        assert (stored(client.index("far")) == FAR).all()
        assert (stored(client.index("rounded")) == FAR.astype(np.float32)).all()
        assert_exact(client.index("far"), FAR, FAR[:9] + 0.25)
        for name in "floats", "once":
            assert (stored(client.index(name)) == floats(40, 21)).all()
            assert_exact(client.index(name), floats(40, 21), floats(9, 21))
            assert_exact(client.index(name), floats(40, 21), floats(9, 21) + np.full((9, 21), 1e-9))
    assert [float(row["x20"]) for row in daemon.rows("get", "floats", *"0123")] == floats(40, 21)[:4, 20].tolist()


def test_storage_is_the_same_after_a_replay_and_in_a_backup(start, tmp_path):
    server = start()
    with znear.connect(server.address) as client:
        write_every_sort(client)
    assert_every_sort(server)
    server.run("backup", tmp_path / "backup")
    assert (tmp_path / "backup").stat().st_size < 40 * (20 * 8 + 3 * 21 * 4 + 4 * 8) + 2000
    server.kill()
    assert_every_sort(start())
    start("--data", "restored", "--restore", tmp_path / "backup").stop()
    assert_every_sort(start("--data", "restored"))


@pytest.mark.parametrize("source", ["data", "all.backup"])
def test_every_storage_of_format_2_opens_whole(start, tmp_path, source):
    """tests/formats/2/precision has what write_every_sort() wrote in release 2.0.0. It must never be made again."""
    if source == "data":
        shutil.copytree(FORMATS / "2" / "precision" / source, tmp_path / "znear-data")
    assert_every_sort(start() if source == "data" else start("--restore", FORMATS / "2" / "precision" / source))


def test_the_vectors_of_format_1_are_of_single_precision(start):
    with znear.connect(start("--restore", FORMATS / "1" / "kinds.backup").address) as client:
        indexes = [info for info in client.list() if not info.polytope]
        vectors = [info for info in indexes if info.kind in ("kmeans", "forest") or info.dimension > 16]
        assert vectors and len(vectors) < len(indexes)
        for info in indexes:
            assert (info.precision, info.coordinate_bytes) == (("single", 4) if info in vectors else ("double", 8))


@needs_nats
def test_storage_is_the_same_on_every_replica(start, tmp_path):
    with running_nats(tmp_path, 1) as nats, running_cluster(tmp_path, nats, 2) as cluster:
        first, second = cluster.add(0), cluster.add(1, "--snapshot-after", "2K", "--max-memory", "40M")
        with znear.connect(cluster.wait_until_ready().addresses) as client:
            write_every_sort(client)
            wait_for(lambda: "stored a snapshot" in second.messages())
            large = client.index("large").create(256)
            for part in np.split(floats(24_000, 256), 12):
                large.put(None, part)
            with pytest.raises(znear.Error, match="single precision"):
                large.put(range(20), np.full((20, 256), 0.1))
            large.drop()
            client.backup(tmp_path / "backup")
        await_ready(cluster.add(0), cluster.add(1))
        assert first.stop() == 0 and second.stop() == 0
        options = *nats.options(), "--allow-unsynced-log", "--cluster-name", cluster.name, "--shard", "1/2"
        node = start(*options, "--memory-only")
        assert_every_sort(node)
        node.stop()
    assert_every_sort(start("--restore", tmp_path / "backup"))


def test_a_widening_that_does_not_fit_is_refused_and_changes_nothing(start):
    server, points = start("--max-memory", "40M"), floats(12_000, 256)
    with znear.connect(server.address) as client:
        index = client.index("a").create(256)
        for part in np.split(points, 6):
            index.put(None, part)
        with pytest.raises(znear.NoMemory, match="not floats.*single precision"):
            index.put([0, 1], [[0.5] * 256, [0.1] * 256])
        assert index.info().coordinate_bytes == 4 and (stored(index) == points).all()
        index.delete(range(1000, 12_000))
        index.settle()
        index.put([1], [[0.1] * 256])
        assert index.info().coordinate_bytes == 8


def test_the_longest_vectors_pass_through_files_and_the_protocol(server, client, tmp_path):
    points = floats(40, 4096) + np.full((40, 4096), 1e7)
    client.index("a").create(4096).load(points, fields={"n": range(40)})
    (tmp_path / "a.csv").write_text(server.run("export", "a").stdout)
    server.run("load", "b", tmp_path / "a.csv")
    assert (stored(client.index("b")) == points).all() and client.index("b").info().fields == {"n": int}
    assert_exact(client.index("b"), points, points[:3] + 1)
    assert client.index("b").nearest(near_id=0, k=1).ids == client.index("b").nearest(points[0], k=2).ids[1]


def test_python_sends_floats_as_floats(client, monkeypatch):
    assert sum(map(len, frames.pack({"contains": Points(floats(100, 32)).encode(Space(False))}))) < 100 * 32 * 4 + 20
    index = client.index("a").create(32)
    index.load(floats(50, 32).astype(">f4"))
    sent, with_id = [], frames.with_id
    monkeypatch.setattr(frames, "with_id", lambda number, request: sent.append(request) or with_id(number, request))
    for query in floats(50, 32)[7], floats(50, 32)[7].astype(float):
        found = index.nearest(query, k=1)
        assert (found.ids[0], found.distances[0]) == (7, 0)
    assert len(sent[1]) - len(sent[0]) == 32 * 4
    places = client.index("places").create(metric="geo")
    places.load(floats(9, 2))
    assert (stored(places) == floats(9, 2)).all() and places.nearest(floats(9, 2)[3], k=1).ids[0] == 3
    line = client.polytope("line").create(np.float32([[1, 1], [-1, 1]]), eps=0.01)
    assert line.shoot(np.float32([0.5]), np.float32([1])).distances == pytest.approx(0.5, abs=0.01)
    with pytest.raises(znear.Exists, match="its precision is double"):
        index.create(32, precision="single", exist_ok=True)
    with pytest.raises(znear.Invalid, match="double or single"):
        client.index("b").create(32, precision="half")


def test_replies_have_floats_only_if_asked_and_exact(server, connect):
    wire = connect(server)
    assert wire.try_to(index="a", create={"dimension": 2}) == "OK"
    wire.socket.sendall(
        b"".join(
            wire.frame(index="a", write={"changes": [{"ids": [i], "points": {"floats": [i, 0.5]}}]}) for i in range(9)
        )
        + b"".join(wire.frame(index="a", nearest={"points": {"floats": [i, 0]}, "k": 1}) for i in range(9))
    )
    assert [wire.receive().written.applied for _ in range(9)] == [1] * 9
    found = [wire.receive().rows for _ in range(9)]
    assert [(*rows.ids, *rows.distances) for rows in found] == [(i, 0.5) for i in range(9)]
    assert wire.try_to(index="a", write={"changes": [{"ids": [9], "points": {"coordinates": [0.1, 0]}}]}) == "OK"

    def points_of(ids, **select):
        points = wire.ask(index="a", get={"ids": ids, "select": {"points": True, **select}}).rows.points
        return list(points.coordinates), list(points.floats)

    assert points_of([3]) == ([3, 0.5], [])
    assert points_of([3], floats=True) == ([], [3, 0.5])
    assert points_of([3, 9], floats=True) == ([3, 0.5, 0.1, 0], [])
    for wrong in {"floats": [1], "coordinates": [2]}, {"floats": [1, 2, 3], "dimension": 2}, {"floats": [np.nan, 0]}:
        assert wire.try_to(index="a", nearest={"points": wrong}) == "INVALID"


def test_load_says_how_it_stores_decimals(server, client, load, tmp_path):
    def storage_of(name):
        return [(row["precision"], row["coordinate_bytes"]) for row in server.rows("info", name)]

    text = "".join(",".join(f"{value:.8g}" for value in row) + "\n" for row in floats(9, 20))
    assert "--precision single" in load(text) and storage_of("a") == [("double", "8")]
    assert "--precision" not in load(text, "--append")
    assert "not as the options describe" in load(text, "--append", "--precision", "single", status=1)
    assert "rounded to floats" in load(text, "--precision", "single", index="b")
    assert storage_of("b") == [("single", "4")] and "--precision single" in server.run("export", "b").stderr
    assert "Precision: single; coordinates are stored as floats." in server.run("info", "b", "--format", "table").stdout
    np.save(tmp_path / "c.npy", floats(9, 20))
    assert "kept as floats" in server.run("load", "c", tmp_path / "c.npy").stderr
    assert storage_of("c") == [("double", "4")] and (stored(client.index("c")) == floats(9, 20)).all()
    assert server.ids("nearest", "c", "--queries", tmp_path / "c.npy", "-k", "1") == list("012345678")
    assert "--precision single" in load(text, "--append", index="c") and storage_of("c") == [("double", "8")]
    assert "single or double" in server.refusal("create", "d", "--dim", "20", "--precision", "half", status=2)


def test_json_has_the_setting(web):
    for name, kept, size in ("single", float(np.float32(0.1)), 4), ("double", 0.1, 8):
        web.ask("PUT", f"indexes/{name}", {"dimension": 17, "precision": name})
        web.ask("PUT", f"indexes/{name}/points/1", {"point": [0.1] * 17})
        info = web.ask("GET", f"indexes/{name}")
        assert (info["precision"], info["coordinate_bytes"]) == (name, size)
        assert web.ask("GET", f"indexes/{name}/points/1")["point"] == [kept] * 17


def test_format_1_deletes_by_ball_take_the_same_points_at_the_edge(start, tmp_path):
    """The first release wrote this log, which must never be made again. Each point was the target of one delete, by the
    inside or the outside of a ball. The radius was its distance as that release reported it, or the next double below,
    so that the even ids went and the odd ones stayed. Some of the angles are tiny."""
    shutil.copytree(FORMATS / "1" / "edges", tmp_path / "znear-data")
    with znear.connect(start().address) as client:
        for name in "l2", "cosine":
            assert sorted(client.index(name).range().ids) == list(range(1, 48, 2))
