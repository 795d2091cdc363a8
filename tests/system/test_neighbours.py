"""Radius searches, graphs and pairs through the Python client, the command and HTTP, judged by brute force."""

import ssl

import numpy as np
import pandas as pd
import pytest

import znear
from conftest import REAL_DATA, SANITIZED, wait_for
from test_security import make_certificate
from znear import Filter, Select
from znear.packed import varints


def crowded_points(count):
    """On a grid, so that duplicates and ties are everywhere."""
    return np.random.default_rng(count).integers(0, 25, (count, 2)).astype(float)


def all_distances(queries, points):
    return np.sqrt(((queries[:, None] - points) ** 2).sum(axis=2))


@pytest.fixture(params=[False, True], ids=["int ids", "text ids"])
def grid(request, client):
    """An index, its points, and their ids, which rise with the rows."""
    points = crowded_points(1500)
    ids = np.array([f"place-{row:05}" for row in range(1500)], object) if request.param else np.arange(1500) * 3
    index = client.index("grid").create(2, text_ids=request.param)
    index.load(points, ids=ids, fields={"n": np.arange(1500) % 3})
    return index, points, ids


@pytest.mark.parametrize("radius", [0, 1.5, 30])
def test_within_lists_each_querys_neighbours_nearest_first(grid, radius):
    index, points, ids = grid
    queries = np.vstack([[99, 99], crowded_points(700), [99, 99]])
    found = index.within(queries, radius, where=Filter("n != $1", 1), select=["n"])
    assert len(found.offsets) == len(queries) + 1 and found.offsets[-1] == len(found.ids)
    for row, apart in enumerate(all_distances(queries, points)):
        near = np.flatnonzero((apart <= radius) & (np.arange(len(points)) % 3 != 1))
        near = near[np.argsort(apart[near], kind="stable")]
        own = slice(found.offsets[row], found.offsets[row + 1])
        assert np.array_equal(found.ids[own], ids[near]) and np.array_equal(found.distances[own], apart[near])
        assert np.array_equal(found.fields["n"][own], near % 3)


@pytest.mark.parametrize("k", [1, 7, 100])
def test_a_graph_leaves_each_point_out_even_among_duplicates(grid, k):
    index, points, ids = grid
    apart = all_distances(points, points)
    np.fill_diagonal(apart, np.inf)
    nearest = np.argsort(apart, axis=1, kind="stable")[:, :k]
    told = []
    found = index.graph(k, progress=told.append)
    order = np.argsort(found.sources)
    assert np.array_equal(found.sources[order], ids) and told[-1] == len(ids)
    assert np.array_equal(found.ids[order], ids[nearest])
    assert np.array_equal(found.distances[order], np.take_along_axis(apart, nearest, 1))


@pytest.mark.parametrize("radius", [0, 2, 6])
def test_pairs_come_once_with_the_lesser_id_first(grid, radius):
    index, points, ids = grid
    apart = all_distances(points, points)
    lesser, greater = np.nonzero(np.triu(apart <= radius, 1))
    wanted = pd.DataFrame({"a": ids[lesser], "b": ids[greater], "distance": apart[lesser, greater]})
    batches = pd.concat(batch.to_pandas() for batch in index.pairs_batches(radius))
    for found in index.pairs(radius).to_pandas(), batches:
        pd.testing.assert_frame_equal(found.sort_values(["a", "b"], ignore_index=True), wanted)


def test_few_points_and_none(client):
    index = client.index("a").create(1)
    assert (index.graph(3).ids.shape, len(index.pairs(1)), index.within([[0], [1]], 1).offsets.tolist()) == (
        (0, 3),
        0,
        [0, 0, 0],
    )
    index.put([5, 6, 7], [[0], [1], [10]], {"n": [1, 1, 2]})
    assert len(index.within(np.empty((0, 1)), 1).offsets) == 1
    assert index.within([0.75], 1).ids.tolist() == [6, 5] and index.within(near_id=6, r=1).ids.tolist() == [5]
    found = index.graph(3, within=2, select=Select(points=True))
    order = np.argsort(found.sources)
    assert found.ids[order].tolist() == [[6, None, None], [5, None, None], [None] * 3]
    frame = found.to_pandas().sort_values("source")
    assert frame.values.tolist() == [[5, 6, 1, 1], [6, 5, 1, 0]] and list(frame) == ["source", "id", "distance", "x0"]
    assert sorted(index.graph(1, where="n = 1").sources) == [5, 6] and len(index.pairs(99, where="n = 2")) == 0
    for wrong in lambda: index.within([0]), lambda: index.pairs(-1), lambda: index.graph(0):
        with pytest.raises(znear.Invalid):
            wrong()


def test_no_queries_give_the_same_columns_as_some(grid):
    index, points, _ = grid
    for select in ["n"], znear.EVERYTHING:
        for ask in index.nearest, index.within:
            none, some = (ask(points[:count], 1, select=select).to_pandas() for count in (0, 2))
            assert list(none) == list(some) and none["n"].dtype == some["n"].dtype
        assert list(index.get([], select=select).fields) == ["n"]


def test_numbers_beyond_reason_are_refused_at_once(grid):
    index, _, _ = grid
    for k in 10**6, 10**9, 2**63:
        with pytest.raises(znear.Limit, match="k columns"):
            index.graph(k, within=1)
    for point in [10**400, 0], [10**400, -(10**400)], [np.inf, -np.inf], [np.float32(1), np.nan]:
        with pytest.raises(znear.Invalid):
            index.nearest(point)


def test_more_queries_than_one_stream_takes(client):
    index = client.index("a").create(16)
    index.load(np.eye(16))
    queries, told = np.eye(16)[np.arange(70_000) % 16], []
    queries[::7] = 9
    found = index.within(queries, 0.5, select=Select(stats=True), progress=told.append)
    assert np.array_equal(found.ids, (np.arange(70_000) % 16)[np.arange(70_000) % 7 > 0])
    assert np.array_equal(found.counts, np.arange(70_000) % 7 > 0)
    assert told == sorted(told) and told[-1] == 70_000 and len(found) <= found.points_examined <= 16 * 70_000


def test_counts_of_every_size_are_decoded(pb):
    counts = np.random.default_rng(1).integers(0, 1 << 32, 500) >> np.random.default_rng(2).integers(0, 32, 500)
    for some in counts, counts[:1], np.array([1 << 20, 1 << 28, 0]):
        packed = znear.schema.Reply.FromString(pb.Reply(rows={"counts": some}).SerializeToString()).rows.counts
        assert np.array_equal(varints(packed), some)


@pytest.mark.skipif(SANITIZED, reason="sanitizers keep freed memory")
def test_endless_pairs_take_little_memory_and_stop_when_closed(client, server):
    index = client.index("a").create(2)
    index.load(np.zeros((200_000, 2)))
    before, pairs = server.resident_bytes(peak=True), index.pairs_batches(0)
    index.delete_where(where="id >= 0")
    assert sum(len(next(pairs)) for _ in range(200)) > 1_000_000
    assert server.resident_bytes(peak=True) - before < 100 << 20
    pairs.close()
    wait_for(server.is_idle)


def load_costly_vectors(client):
    """Each search among them is a scan, and no two are close."""
    points = np.random.default_rng(1).random((5_000 if SANITIZED else 50_000, 128))
    index = client.index("costly").create(128)
    index.load(points)
    return index, points


@pytest.mark.parametrize("op", ["within", "graph", "pairs"])
@pytest.mark.parametrize("secure", [False, True], ids=["plain", "TLS"])
def test_a_stream_with_credit_to_spare_lets_requests_and_its_cancel_in(start, connect, tmp_path, op, secure):
    certificate, key = make_certificate(tmp_path, "a")
    server = start("--memory-only", *(["--tls-cert", certificate, "--tls-key", key] if secure else []))
    with znear.connect(server.address, tls_ca=certificate if secure else None) as client:
        _, points = load_costly_vectors(client)
    context = ssl.create_default_context(cafile=certificate)
    wire = connect(
        server, wrap=lambda plain: context.wrap_socket(plain, server_hostname="127.0.0.1") if secure else plain
    )
    queries = {"points": {"coordinates": points[:5000].ravel(), "dimension": 128}} if op == "within" else {}
    wire.send(id=1, index="costly", **{op: {"within": 3, "credit": 1 << 40, **queries}})
    assert wire.receive().more
    wire.send(id=2, ping={})
    while (reply := wire.receive()).id == 1:
        assert reply.more
    wire.send(id=1, cancel={})
    while (reply := wire.receive()).more:
        pass
    assert wire.code(reply) == "CANCELLED"


def test_replies_stay_timely_when_cheap_searches_give_way_to_costly_ones(start):
    server = start("--memory-only", "--request-timeout", 2)
    points = np.random.default_rng(1).random((10_000 if SANITIZED else 100_000, 16))
    queries = np.vstack([np.full((10_000, 16), 9.0), points[:10_000]])

    def stop_among_costly(done):
        if done > 10_100:
            raise StopIteration(done)

    with znear.connect(server.address) as client:
        index = client.index("a").create(16)
        index.load(points)
        with pytest.raises(StopIteration):
            index.within(queries, 0.8, progress=stop_among_costly)


def test_streams_fit_in_little_client_memory(start):
    server = start("--memory-only", "--client-memory", "4M")
    points = np.arange(200_000.0)[:, None]
    with znear.connect(server.address) as client:
        index = client.index("a").create(1)
        index.load(points)
        assert index.graph(4).ids.shape == (200_000, 4)
        assert len(index.pairs(4)) == 4 * 200_000 - 10
        assert len(index.within(points, 2)) == 5 * 200_000 - 6


@pytest.mark.skipif(not REAL_DATA.exists(), reason="there is no real data")
def test_a_real_scan_gives_scipys_answers(client):
    from scipy.spatial import cKDTree

    points = np.load(REAL_DATA / "3d" / "autzen_lidar_f64.npy")
    index, tree, radius = client.index("scan").create(3), cKDTree(points), 2.345
    index.load(points)
    graph, pairs, found = index.graph(5), index.pairs(radius), index.within(points[::9] + 0.1, radius)
    assert np.allclose(graph.distances, tree.query(points[graph.sources], 6)[0][:, 1:], rtol=1e-12, atol=0)
    true_pairs = tree.query_pairs(radius)
    assert set(zip(pairs.sources.tolist(), pairs.ids.tolist())) == true_pairs and len(pairs) == len(true_pairs)
    balls = [sorted(ball) for ball in np.split(found.ids, found.offsets[1:-1])]
    assert balls == list(tree.query_ball_point(points[::9] + 0.1, radius))


def test_the_command(server, client, tmp_path):
    client.index("a").create(1, text_ids=True).put(["p", "q", "=r"], [[0], [1], [3]], {"n": [7, 8, 9]})
    assert server.ids("nearest", "a", "0.75", "-k", "all", "--within", "2.25") == ["q", "p", "'=r"]
    pairs = server.run("pairs", "a", "--within", "2").stdout.split()
    assert pairs[0] == "a,b,distance" and sorted(pairs[1:]) == ["'=r,q,2", "p,q,1"]
    assert server.run("pairs", "a", "--within", "0.5").stdout == "a,b,distance\n"
    graph = server.run("graph", "a", "-k", "1", "--full", "--where", "n < 9").stdout.split()
    assert graph[0] == "source,id,distance,x0,n" and sorted(graph[1:]) == ["p,q,1,1,8", "q,p,1,0,7"]
    (tmp_path / "from.csv").write_text("x,name\n-9,first\n0,second\n-9,third\n3,fourth\n-9,last\n")
    joined = server.rows("nearest", "a", "--queries", tmp_path / "from.csv", "-k", "all", "--within", "1", "--join")
    assert [(row["query.name"], row["id"]) for row in joined] == [
        *[("first", ""), ("second", "p"), ("second", "q")],
        *[("third", ""), ("fourth", "'=r"), ("last", "")],
    ]
    assert "--within" in server.refusal("nearest", "a", "0", "-k", "all", status=2)
    assert "--within" in server.refusal("pairs", "a", status=2)


def test_a_join_has_one_row_for_each_query_without_a_match(server, client, tmp_path):
    """The answers span many replies, and the queries several batches."""
    client.index("a").create(1).load(np.zeros((70_000, 1)))
    (tmp_path / "from.csv").write_text("x\n0\n" + "5\n" * 40_000 + "0\n5\n")
    rows = server.rows("nearest", "a", "--queries", tmp_path / "from.csv", "-k", "all", "--within", "1", "--join")
    assert [int(row["query"]) for row in rows if row["id"] == ""] == [*range(1, 40_001), 40_002]
    assert len(rows) == 40_001 + 2 * 70_000


def test_http(web):
    web.ask("PUT", "indexes/a", {"dimension": 1})
    web.ask("POST", "indexes/a/points", {"rows": [{"point": [x]} for x in (0, 1, 3)]})
    *rows, end = web.ask("POST", "indexes/a/within", {"points": [[9], [0.75], [3]], "within": 1})
    assert [(row["query"], row["id"], row["distance"]) for row in rows] == [(1, "1", 0.25), (1, "0", 0.75), (2, "2", 0)]
    assert (end["end"], end["count"]) == (True, 3)
    assert web.ask("GET", "indexes/a/within", point="3", within=1)[0] == {"id": "2", "distance": 0}
    graph = web.ask("GET", "indexes/a/graph", k=1)[:-1]
    assert sorted((row["source"], row["id"]) for row in graph) == [("0", "1"), ("1", "0"), ("2", "1")]
    assert web.ask("POST", "indexes/a/pairs", {"within": 1})[:-1] == [{"source": "0", "id": "1", "distance": 1}]
    for target, cause in ("pairs", "`within`"), ("pairs?within=1&k=2", "no k"), ("graph?near_id=1", "takes none"):
        status, message = web.refusal("GET", f"indexes/a/{target}")
        assert status == 400 and cause in message
