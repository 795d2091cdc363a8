"""Polygons as regions, through each interface, against GEOS and against an exact scan in rational numbers."""

import json
from fractions import Fraction

import numpy as np
import pytest
from shapely import geometry, prepared

import znear
from cluster_support import needs_nats, running_cluster, running_nats

KINDS = ["morton", "kdtree", "array", "voronoi", "shifted", "auto", "kmeans", "forest"]
LATTICE = np.array([(x, y) for x in range(-20, 21) for y in range(-20, 21)], float)


def square(x0, y0, x1, y1):
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]]


def polygon(*rings):
    return {"type": "Polygon", "coordinates": list(rings)}


def collection(*shapes):
    features = [{"type": "Feature", "properties": {}, "geometry": shape} for shape in shapes]
    return {"type": "FeatureCollection", "features": features}


def closed(vertices):
    return np.vstack([vertices, vertices[:1]]).tolist()


def coast(count, centre, radius):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    radii = radius * (1 + sum(np.sin(3**i * angles + i) / 3 / 2**i for i in range(1, 8)))
    return closed(np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]) + centre)


FRAME = polygon(square(-10, -10, 10, 10), square(-3, -3, 3, 3))
IN_FRAME = 21 * 21 - 5 * 5


def scan(rings, points):
    """Which points the rings hold. It is exact for small integers and for Fractions."""
    x, y = points.T
    odd, on_edge = np.zeros((2, len(points)), bool)
    for ring in rings:
        for (ax, ay), (bx, by) in zip(ring, ring[1:]):
            cross = (bx - ax) * (y - ay) - (by - ay) * (x - ax)
            on_edge |= (cross == 0) & ((x - ax) * (x - bx) <= 0) & ((y - ay) * (y - by) <= 0)
            odd ^= ((ay > y) != (by > y)) & ((cross > 0) == (by > ay))
    return odd | on_edge


def geos(shape, points):
    ready = prepared.prep(geometry.shape(shape))
    return np.array([ready.intersects(geometry.Point(point)) for point in points])


def fill(client, points, name="a", **options):
    """The points are x and y, which is longitude first."""
    index = client.index(name).create(2, **options)
    index.put(np.arange(len(points)), points[:, ::-1] if options.get("metric") == "geo" else points)
    return index


def assert_holds(index, shape, inside):
    for outside in False, True:
        region, wanted = znear.Polygon(shape, outside=outside), np.flatnonzero(inside != outside)
        assert np.array_equal(np.sort(index.range(region).ids), wanted)
        assert index.count(region) == len(wanted)


@pytest.mark.parametrize(
    "options", [*({"kind": kind} for kind in KINDS), *({"metric": name} for name in ("geo", "cosine", "dot"))], ids=str
)
def test_unions_of_tangled_rings_match_a_scan(client, options):
    random = np.random.default_rng(1)
    points = LATTICE[LATTICE.any(axis=1)]
    index = fill(client, points, **options)
    index.settle()
    for _ in range(40):
        parts = [
            [closed(random.integers(-9, 10, (random.integers(3, 30), 2)) + random.integers(-9, 10, 2)) for _ in rings]
            for rings in map(range, random.integers(1, 4, random.integers(1, 4)))
        ]
        inside = np.any([scan(rings, points) for rings in parts], axis=0)
        assert_holds(index, collection(*(polygon(*rings) for rings in parts)), inside)


@pytest.mark.parametrize("scale", [1, 1e149, 1e-160, 1e-308])
def test_points_within_rounding_of_an_edge_are_judged_exactly(client, scale):
    random = np.random.default_rng(2)
    ring = np.array(closed(random.uniform(-1, 1, (12, 2)) * scale))
    points = np.vstack([ring, *(ring[:-1] + share * (ring[1:] - ring[:-1]) for share in random.random(30))])
    exactly = np.vectorize(Fraction, otypes=[object])
    assert_holds(fill(client, points), polygon(ring), scan([exactly(ring)], exactly(points)))


@pytest.mark.parametrize("metric", ["l2", "geo"])
@pytest.mark.parametrize("centre", [(0, 0), (90, 60), (-90, -60), (160, 5), (-160, 70)])
def test_a_coast_with_a_lake_and_an_island_matches_geos(client, metric, centre):
    shore, lake, island = coast(3000, centre, 12), coast(200, centre, 5), coast(50, centre, 2)
    shape = {"type": "MultiPolygon", "coordinates": [[shore, lake], [island[::-1]]]}
    scattered = np.random.default_rng(3).uniform(-18, 18, (8000, 2)) + centre
    points = np.vstack([scattered, shore[::9], lake, (np.array(lake[1:]) + lake[:-1]) / 2])
    assert_holds(fill(client, points, metric=metric), geometry.shape(shape), geos(shape, points))


@pytest.mark.parametrize(
    "ring",
    [
        square(-180, 70, 180, 90),
        square(-180, -90, 180, 90),
        square(170, -20, 180, 20),
        square(-180, -90, -150, 0),
        [[-170, -90], [170, -90], [100, -60], [0, -70], [-100, -60], [-170, -90]],
        [[0, 80], [20, 80], [10, 90], [0, 80]],
    ],
)
def test_a_pole_has_every_longitude_and_the_180th_meridian_two(client, ring):
    points = np.array([(x, y) for x in range(-180, 181, 2) for y in range(-90, 91, 5)], float)
    inside = geos(polygon(ring), points)
    seam = np.abs(points[:, 0]) == 180
    inside[seam] |= geos(polygon(ring), points[seam] * [-1, 1])
    inside |= np.isin(points[:, 1], [y for _, y in ring if abs(y) == 90])
    assert_holds(fill(client, points, metric="geo"), polygon(ring), inside)


def test_a_collection_is_a_union_and_a_multipolygon_is_even_odd(client):
    index = fill(client, LATTICE)
    left, right, across = square(0, 0, 4, 4), square(4, 0, 8, 4), square(2, 0, 6, 4)
    assert index.count(collection(polygon(left), polygon(right), None, polygon(across))) == 45
    assert index.count({"type": "MultiPolygon", "coordinates": [[left], [right]]}) == 45
    assert index.count({"type": "MultiPolygon", "coordinates": [[left], [across]]}) == 35 - 3


def test_a_long_slanted_zigzag_stays_exact(client):
    teeth = [[i + i % 2 * 3000, i % 2 * 3000] for i in range(3001)]
    ring = closed(np.array([*teeth, [3000, -1], [0, -1]]))
    points = np.random.default_rng(4).integers(0, [6000, 3000], (20000, 2)).astype(float)
    assert_holds(fill(client, points), polygon(ring), scan([ring], points))


def test_the_limit_on_vertices(client):
    index, limit = fill(client, LATTICE), 1 << 20
    angles = np.linspace(0, 2 * np.pi, limit)
    ring = 10.5 * np.column_stack([np.cos(angles), np.sin(angles)])
    ring[-1] = ring[0]
    assert index.count(polygon(ring)) == (np.hypot(*LATTICE.T) < 10.5).sum()
    with pytest.raises(znear.Limit, match=f"the limit is {limit}"):
        index.count(polygon(np.vstack([ring, ring[:1]])))


MALFORMED = [
    (polygon(square(0, 0, 1, 1)[:-1]), "not closed"),
    (polygon([[0, 0], [1, 1], [0, 0]]), "at least 4"),
    (polygon(square(170, 0, -170, 1)), "cut the polygon"),
    (polygon(square(0, 0, 1, 91)), "latitude 91"),
    (polygon([[0, 0], [1], [1, 1], [0, 0]]), "ring"),
    (polygon([]), "ring"),
    (polygon(), "no polygon"),
    (collection(), "no polygon"),
    ({"type": "Point", "coordinates": [0, 0]}, "'Point'"),
    ({"type": "Polygon"}, "must be a list"),
    ({}, "`type`"),
]


def test_malformed_polygons_are_refused_by_every_interface(web_server, web, tmp_path):
    with znear.connect(web_server.address) as client:
        index = fill(client, LATTICE, metric="geo")
        for shape, words in MALFORMED:
            with pytest.raises(znear.Invalid, match=words):
                index.delete_where(shape)
            status, message = web.refusal("POST", "indexes/a/delete", {"polygon": shape})
            assert status == 400 and words in message
            (tmp_path / "shape").write_text(json.dumps(shape))
            assert words in web_server.refusal("range", "a", "--polygon", tmp_path / "shape", "--delete")
        assert index.count() == len(LATTICE)
        with pytest.raises(znear.Invalid):
            client.index("solid").create(3).count(FRAME)


def test_ends_that_do_not_fit_are_refused(server, client, connect):
    fill(client, LATTICE)
    wire, vertices = connect(server), {"coordinates": np.ravel(FRAME["coordinates"]), "dimension": 2}

    def attempt(**ends):
        regions = {"polygons": {"vertices": vertices, "ring_ends": [5, 10], **ends}}
        return wire.try_to(index="a", range={"regions": regions, "aggregate": "COUNT"})

    assert attempt() == attempt(part_ends=[1, 2], region_ends=[1, 2]) == "OK"
    for name in "ring_ends", "part_ends", "region_ends":
        for ends in [0], [11], [1 << 63, 2], [2, 1], [1, 1]:
            assert attempt(**{name: ends}) == "INVALID"


def test_the_command_and_the_json_api(web_server, web, tmp_path):
    with znear.connect(web_server.address) as client:
        fill(client, LATTICE, metric="geo")
    strip, file = polygon(square(15, 0, 30, 1)), tmp_path / "shape.geojson"
    file.write_text(json.dumps(collection(FRAME, strip)), encoding="utf-8-sig")
    assert web_server.run("range", "a", "--polygon", file, "--count").stdout == f"{IN_FRAME + 12}\n"
    assert len(web_server.ids("range", "a", "--polygon", file, "--outside")) == len(LATTICE) - IN_FRAME - 12
    rows = web.ask("POST", "indexes/a/range", {"polygon": strip})
    assert sorted(int(row["id"]) for row in rows if "id" in row) == np.flatnonzero(geos(strip, LATTICE)).tolist()
    totals = web.ask("POST", "indexes/a/total", {"polygons": [FRAME, strip]})
    assert [each["count"] for each in totals["totals"]] == [IN_FRAME, 12]
    assert web.ask("POST", "indexes/a/delete", {"polygon": strip})["applied"] == 12
    assert web_server.run("range", "a", "--polygon", file, "--delete").stdout == f"{IN_FRAME}\n"


def total_and_delete(client):
    index = client.index("a").create(2, metric="geo")
    index.put(np.arange(len(LATTICE)), LATTICE[:, ::-1], fields={"x": LATTICE[:, 0]})
    assert_holds(index, FRAME, geos(FRAME, LATTICE))
    both = znear.Polygon([FRAME, collection(polygon(square(1, 0, 2, 5)), polygon(square(7, 7, 8, 8)))])
    assert index.sum("x", both).tolist() == [0, 48]
    assert index.range(both).counts.tolist() == [IN_FRAME, 16]
    assert index.delete_where(both).applied == IN_FRAME + 6
    assert index.count() == len(LATTICE) - IN_FRAME - 6


def test_a_delete_survives_a_crash(start, tmp_path):
    daemon = start("--data", tmp_path / "data")
    with znear.connect(daemon.address) as client:
        total_and_delete(client)
    daemon.kill()
    with znear.connect(start("--data", tmp_path / "data").address) as client:
        assert client.index("a").count() == len(LATTICE) - IN_FRAME - 6


@needs_nats
def test_a_cluster_lists_totals_and_deletes(tmp_path):
    with running_nats(tmp_path, 1) as nats, running_cluster(tmp_path, nats, 2) as cluster:
        cluster.add(0)
        cluster.add(1)
        with znear.connect(cluster.wait_until_ready().addresses) as client:
            total_and_delete(client)


@pytest.mark.parametrize("beyond", [1e-13, 1e-10])
def test_a_map_may_pass_the_edge_of_the_globe_by_a_rounding_error(client, beyond):
    points = np.array([(0, -90), (180, -80), (-180, -80), (0, -80), (0, 0)], float)
    cap = square(-180 - beyond, -90 - beyond, 180 + beyond, -70)
    assert_holds(fill(client, points, metric="geo"), polygon(cap), points[:, 1] < -70)
