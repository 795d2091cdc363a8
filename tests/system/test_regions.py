"""Regions that confine searches by distance, and grids over boxes, through every interface."""

import json

import numpy as np
import pytest

import znear
from cluster_support import needs_nats, running_cluster, running_nats
from test_polygons import KINDS, LATTICE, polygon, scan, square

RINGS = [[[-15, -12], [18, -3], [2, 19], [-15, -12]], square(-2, -2, 4, 3)]
IN_POLYGON = scan(RINGS, LATTICE)
REGIONS = [
    (polygon(*RINGS), IN_POLYGON),
    (znear.Polygon(polygon(*RINGS), outside=True), ~IN_POLYGON),
    (znear.Ball([10, 10], 5), ((LATTICE - 10) ** 2).sum(axis=1) <= 25),
    (znear.Box([-20, 17], [-18, 30]), (LATTICE[:, 0] <= -18) & (LATTICE[:, 1] >= 17)),
]
SEATS = np.arange(len(LATTICE)) % 5


def fill(client, kind=None):
    index = client.index("a").create(2, kind=kind, fields={"seats": int, "job": int}, indexed=["job"])
    index.load(LATTICE, fields={"seats": SEATS})
    return index


def ranked(point, matches):
    order = np.argsort(((LATTICE - point) ** 2).sum(axis=1), kind="stable")
    return order[matches[order]].tolist()


def check_searches(index):
    queries = np.random.default_rng(1).integers(-30, 30, (20, 2)).astype(float)
    for region, inside in REGIONS:
        assert index.nearest(queries, 7, region=region, eps=0).ids.tolist() == [ranked(q, inside)[:7] for q in queries]
        wanted = ranked([1, 1], inside & (SEATS > 1))
        assert [row.id for row in index.stream([1, 1], region=region, where="seats > 1", eps=0)] == wanted
        first = index.nearest([1, 1], 3, region=region, where="seats > 1", paged=True)
        second = index.nearest([1, 1], 3, region=region, where="seats > 1", after=first.after)
        assert [*first.ids, *second.ids] == wanted[:6]
        others = [id for id in ranked(LATTICE[900], inside) if id != 900]
        assert index.nearest(near_id=900, k=5, region=region, eps=0).ids.tolist() == others[:5]
        close = inside & (((LATTICE - 5) ** 2).sum(axis=1) <= 81)
        assert index.within([5, 5], 9, region=region).ids.tolist() == ranked([5, 5], close)
        few = np.arange(len(LATTICE)) % 200 == 0
        named = znear.Filter("id in $1", np.flatnonzero(few))
        assert index.nearest([0, 0], region=region, where=named, eps=0).ids.tolist() == ranked([0, 0], inside & few)
    wanted = ranked([0, 0], IN_POLYGON)
    for job in range(2):
        claimed = index.claim([0, 0], {"job": job}, k=3, region=polygon(*RINGS), where="job is null")
        assert claimed.ids.tolist() == wanted[3 * job :][:3]


def check_grids(index):
    box, bounds = znear.Box([-20, -10], [20, 14]), [[-20, 20], [-10, 14]]
    for grid in (1, 1), (2, 1), (8, 6), (80, 3):
        assert (index.count(box, grid=grid) == np.histogram2d(*LATTICE.T, grid, bounds)[0]).all()
        sums = np.histogram2d(*LATTICE.T, grid, bounds, weights=SEATS * (SEATS > 1))[0]
        assert (np.ma.filled(index.sum("seats", box, where="seats > 1", grid=grid), 0) == sums).all()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_confines_searches_and_counts_grids(client, kind):
    index = fill(client, kind)
    index.settle()
    check_searches(index)
    check_grids(index)
    pairs = index.pairs(1, region=polygon(*RINGS))
    table = IN_POLYGON.reshape(41, 41)
    assert len(pairs) == (table[1:] & table[:-1]).sum() + (table[:, 1:] & table[:, :-1]).sum()
    graph = index.graph(2, region=polygon(*RINGS))
    assert sorted(graph.sources) == np.flatnonzero(IN_POLYGON).tolist() and IN_POLYGON[graph.ids].all()


@needs_nats
def test_a_cluster_does_too(tmp_path):
    with running_nats(tmp_path, 1) as nats, running_cluster(tmp_path, nats, 2) as cluster:
        cluster.add(0)
        cluster.add(1)
        with znear.connect(cluster.wait_until_ready().addresses) as client:
            index = fill(client)
            check_searches(index)
            check_grids(index)


def test_a_token_is_bound_to_its_region(client):
    index = fill(client)
    regions = [None, znear.Ball([10, 10], 6), polygon(RINGS[0]), *(region for region, _ in REGIONS)]
    for made in regions:
        token = index.nearest([0, 0], 2, region=made, paged=True).after
        for other in regions:
            if other is not made:
                with pytest.raises(znear.Invalid, match="region"):
                    index.nearest([0, 0], 2, region=other, after=token)


@pytest.mark.parametrize("kind", ["morton", "kdtree", "array", "shifted"])
@pytest.mark.parametrize("metric", ["l2", "geo"])
def test_whole_blocks_are_judged_at_once(client, kind, metric):
    index = client.index("a").create(2, kind=kind, metric=metric)
    index.load(np.random.default_rng(2).uniform(0, 40, (100_000, 2)))
    index.settle()
    stats, radius = znear.Select(stats=True), 50_000 if metric == "geo" else 0.5
    for far in znear.Box([38, 38], [39, 39]), znear.Ball([38, 38], radius), polygon(square(38, 38, 39, 39)):
        for k in 5, 100:
            found = index.nearest([1, 1], k, region=far, select=stats)
            assert len(found) == min(k, index.count(far)) and found.points_examined < 4000


def test_a_large_batch_shares_one_intricate_polygon(client):
    """The server would spread it over its threads, and the polygon is refined as it is asked."""
    teeth = [[x, 15 * (-1) ** x] for x in range(-20, 21)]
    rings = [[*teeth, [20, 20], [-20, 20], teeth[0]]]
    inside, index = scan(rings, LATTICE), fill(client)
    wanted = np.array([ranked(point, inside)[:3] for point in LATTICE])
    assert (index.nearest(np.tile(LATTICE, (20, 1)), 3, region=polygon(*rings)).ids == np.tile(wanted, (20, 1))).all()


def test_pipelined_queries_keep_their_own_regions(server, client, connect):
    fill(client)
    wire, frames, wanted = connect(server), [], []
    for number in range(1, 61):
        point, low, seats = [number % 7, -number % 11], number // 20 * 5, number % 3 * (number > 30)
        query = {
            "points": {"coordinates": point},
            "k": 3,
            "region": {"centres": {"floats": [low, 9]}, "radii": [4]},
            "where": {"expression": "seats >= $1", "parameters": [{"integer": seats}]},
        }
        frames.append(wire.frame(number, index="a", nearest=query))
        wanted.append(ranked(point, (((LATTICE - [low, 9]) ** 2).sum(axis=1) <= 16) & (SEATS >= seats))[:3])
    wire.socket.sendall(b"".join(frames))
    assert [list(wire.receive().rows.ids) for _ in frames] == wanted


def test_a_grid_on_the_globe_adds_up_at_the_poles_and_the_180th_meridian(client):
    index = client.index("a").create(metric="geo")
    index.load([(90, 0), (-90, 175), (0, 180), (0, -180), (10, 170), (10, -170), (10, 0)])
    assert index.count(znear.Box([-90, 170], [90, -170]), grid=(2, 2)).tolist() == [[1, 0], [2, 3]]
    assert index.count(znear.Box([-90, -180], [90, 180]), grid=(1, 3)).tolist() == [[2, 2, 3]]
    assert index.count(znear.Box([0, -180], [10, -170]), grid=(1, 2)).tolist() == [[2, 1]]
    assert index.count(znear.Box([0, 170], [10, 180]), grid=(1, 2)).tolist() == [[1, 2]]
    assert index.count(znear.Box([10, 0], [10, 0]), grid=(2, 2)).tolist() == [[0, 0], [0, 1]]


@pytest.mark.parametrize("kind", ["morton", "kdtree", "array"])
def test_a_coarse_grid_takes_whole_blocks(web_server, web, kind):
    points = np.random.default_rng(3).uniform([-90, -180], [90, 180], (200_000, 2))
    with znear.connect(web_server.address) as client:
        index = client.index("a").create(metric="geo", kind=kind)
        index.load(points)
        index.settle()
    answer = web.ask("GET", "indexes/a/total", low="-80,100", high="90,-20", grid="2,3", select="stats")
    wanted = np.histogram2d(points[:, 0], points[:, 1] % 360, (2, 3), [[-80, 90], [100, 340]])[0]
    assert answer["counts"] == wanted.tolist() and answer["stats"]["points_examined"] < wanted.sum() / 2


def test_wrong_regions_and_grids_are_refused(client):
    index, box = fill(client), znear.Box([0, 0], [1, 1])
    for region, words in [
        (znear.Ball([[0, 0], [1, 1]], 1), "one region"),
        (znear.Ball([0, 0], 1, eps=0.1), "no eps"),
        (znear.Ball([0, 0, 0], 1), "dimension"),
        (znear.Box([1, 1], [0, 0]), "interval"),
    ]:
        for search in index.nearest, index.stream, lambda *at, **rest: index.claim(*at, {"job": 1}, **rest):
            with pytest.raises(znear.Invalid, match=words):
                list(search([0, 0], region=region))
    for region in None, znear.Ball([0, 0], 1), znear.Box([0, 0], [1, 1], outside=True), znear.Box([0, 0], [1e200, 1]):
        with pytest.raises(znear.Invalid, match="grid"):
            index.count(region, grid=(2, 2))
    with pytest.raises(znear.Limit, match="1048576"):
        index.count(box, grid=(1025, 1024))
    assert index.count(box, grid=(1024, 1024)).sum() == 4


def test_the_command_and_json_take_them(web_server, web, tmp_path):
    with znear.connect(web_server.address) as client:
        fill(client)
    shape, queries, wanted = tmp_path / "shape.json", tmp_path / "queries.csv", ranked([0, 0], IN_POLYGON)
    shape.write_text(json.dumps(polygon(*RINGS)))
    queries.write_text("x,y\n0,0\n")
    options = [
        ["--polygon", shape],
        ["--polygon", shape, "--outside"],
        ["--ball", "10,10", "--radius", 5],
        ["--box", "-20,17", "-18,30"],
    ]
    searches = [
        ["nearest", "a", "0,0", "-k", 3],
        ["nearest", "a", "--queries", queries, "-k", 3],
        ["nearest", "a", "0,0", "-k", "all", "--within", 99],
        ["stream", "a", "0,0", "--limit", 3],
        ["claim", "a", "0,0", "job=1", "-k", 3],
    ]
    for region, (_, inside) in zip(options, REGIONS):
        for search in searches:
            assert list(map(int, web_server.ids(*search, *region)))[:3] == ranked([0, 0], inside)[:3]
    assert "--radius" in web_server.refusal("nearest", "a", "0,0", "--ball", "1,1", status=2)
    grid = ["range", "a", "--box", "19,19", "23,20", "--grid"]
    assert web_server.run(*grid, "4,1").stdout == "row,column,count\n0,0,2\n1,0,2\n"
    assert web_server.run(*grid, "1,1", "--max", "seats").stdout == "row,column,count,max\n0,0,4,4\n"
    assert "--grid" in web_server.refusal(*grid, "4", status=2)

    found = web.ask("POST", "indexes/a/nearest", {"point": [0, 0], "k": 3, "eps": 0, "polygon": polygon(*RINGS)})
    assert [int(row["id"]) for row in found["results"]] == wanted[:3]
    assert web.ask("GET", "indexes/a/stream", point="0,0", centre="20,20", radius=1)[-1]["count"] == 3
    body = {"low": [19, 19], "high": [23, 20], "grid": [2, 1], "aggregate": "max", "field": "seats"}
    answer = web.ask("POST", "indexes/a/total", body)
    assert (answer["counts"], answer["values"]) == ([[4], [0]], [[4], [None]])
