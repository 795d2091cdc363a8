"""Zone sets through every client, on one server and in a cluster, against a scan in exact integer arithmetic."""

import json
import shutil
import time

import numpy as np
import pytest

import znear
from cluster_support import needs_nats, running_cluster, running_nats
from conftest import ROOT
from znear import Ball, Box, Select

SIDE = 200


@pytest.fixture(params=["one", pytest.param("cluster", marks=needs_nats)])
def anywhere(request, start, tmp_path):
    """A client of a server with a log, or of a cluster of three shards."""
    if request.param == "one":
        with znear.connect(start("--data", tmp_path / "data").address) as client:
            yield client
        return
    with running_nats(tmp_path, 1) as nats, running_cluster(tmp_path, nats, 3) as cluster:
        nodes = [cluster.add(shard) for shard in range(3)]
        cluster.wait_until_ready()
        with znear.connect(nodes[1].address) as client:
            yield client


def square(x, y, side):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]


def draw(random):
    """A ball, a box, or a square with a square hole and another square beside it."""
    shape, x, y, size = random.integers([0, 0, 0, 3], [3, SIDE, SIDE, 25]).tolist()
    if shape < 2:
        return Ball([x, y], size) if shape == 0 else Box([x, y], [x + size, y + 2 * size])
    polygons = [[square(x, y, size), square(x + 1, y + 1, size - 2)], [square(x - 5, y, 3)]]
    return {"type": "MultiPolygon", "coordinates": polygons}


def holds(region, points):
    if isinstance(region, Ball):
        return ((points - region.centre) ** 2).sum(1) <= region.radius**2
    if isinstance(region, Box):
        return ((points >= region.low) & (points <= region.high)).all(1)
    (outer, hole), (other,) = region["coordinates"]
    in_hole = ((points > hole[0]) & (points < hole[2])).all(1)
    return holds(Box(outer[0], outer[2]), points) & ~in_hole | holds(Box(other[0], other[2]), points)


def plain(region):
    return getattr(region, "__geo_interface__", region if isinstance(region, dict) else repr(region))


class Model:
    def __init__(self, client, text_ids, count=300):
        self.random = np.random.default_rng(count + text_ids)
        self.name = (lambda number: f"zone number {number}") if text_ids else int
        self.zones = {}
        self.set = client.zones("zones").create(2, text_ids=text_ids)
        self.points = self.random.integers(0, SIDE, (1500, 2))
        client.index("points").create(2).load(self.points, fields={"weight": np.arange(len(self.points))})
        self.put(range(count))

    def put(self, numbers, **options):
        ids, regions = [self.name(number) for number in numbers], [draw(self.random) for _ in numbers]
        ranks = self.random.integers(0, 5, len(ids)).tolist()
        self.set.put(ids, regions, {"rank": ranks}, **options)
        self.zones |= zip(ids, zip(regions, ranks))

    def churn(self):
        self.put(range(250, 350))
        self.set.update(self.name(5), fields={"rank": 9})
        self.zones[self.name(5)] = self.zones[self.name(5)][0], 9
        moved = [self.name(6), self.name(9999), self.name(7)]
        assert self.set.update(moved, [Ball([9, 9], 9)] * 3).missing.tolist() == [1]
        self.zones |= {id: (Ball([9, 9], 9), self.zones[id][1]) for id in moved[::2]}
        self.set.delete([self.name(number) for number in range(20, 60)])
        self.set.delete_where("rank = 0")
        self.put(range(20, 60), ttl=0.001)
        gone = {self.name(number) for number in range(20, 60)}
        self.zones = {id: zone for id, zone in self.zones.items() if id not in gone and zone[1] != 0}
        time.sleep(0.01)

    def check(self, client):
        zones, index = client.zones("zones"), client.index("points")
        ids = np.array(sorted(self.zones), object)
        ranks = np.array([self.zones[id][1] for id in ids])
        inside = np.array([holds(self.zones[id][0], self.points) for id in ids])
        listed = {row.id: (plain(row.region), row.fields["rank"]) for row in zones.all().each()}
        assert listed == {id: (plain(region), rank) for id, (region, rank) in self.zones.items()}
        assert [plain(each) for each in zones.get(ids[:9]).regions] == [listed[id][0] for id in ids[:9]]
        assert zones.info().points == len(ids) and zones.info().zones

        found = zones.locate(self.points)
        assert found.ids.tolist() == ids[inside.T.nonzero()[1]].tolist()
        assert found.counts.tolist() == inside.sum(0).tolist()
        found = zones.locate(self.points[:100], where="rank > 2", select=Select(fields=True, regions=True))
        wanted = (inside.T[:100] & (ranks > 2)).nonzero()[1]
        assert found.fields["rank"].tolist() == ranks[wanted].tolist()
        assert [plain(each) for each in found.regions] == [listed[id][0] for id in ids[wanted]]

        weights = [each.nonzero()[0].tolist() for each in inside]
        assert index.count(zones).zones.tolist() == ids.tolist()
        assert index.count(zones).values.tolist() == [len(each) for each in weights]
        assert index.any(zones, where="weight < 99").values.tolist() == inside[:, :99].any(1).tolist()
        assert index.sum("weight", zones).values.tolist() == [sum(each) if each else None for each in weights]
        greatest = {id: max(each, default=None) for id, each, rank in zip(ids, weights, ranks) if rank == 1}
        assert index.max("weight", zones.where("rank = 1")).to_dict() == greatest
        pairs = index.range(zones)
        members = np.split(pairs.ids, pairs.offsets[1:-1])
        assert {id: sorted(each.tolist()) for id, each in zip(pairs.sources.tolist(), members)} == dict(
            zip(ids, weights)
        )


@pytest.mark.parametrize("text_ids", [False, True])
def test_zones_match_a_scan_as_they_change(anywhere, text_ids):
    model = Model(anywhere, text_ids)
    model.check(anywhere)
    model.churn()
    model.check(anywhere)


def test_many_zones_and_long_listings_come_whole(anywhere):
    count = 15000
    zones, index = anywhere.zones("zones").create(2), anywhere.index("points").create(2)
    assert len(index.count(zones)) == 0 and len(index.range(zones)) == 0 and len(zones.locate([0, 0])) == 0
    centres = np.column_stack([np.arange(count), np.zeros(count)])
    zones.load(np.arange(count), Ball(centres, 1))
    zones.put(count, Box([0, 0], [count, 0]))
    index.load(centres)
    wanted = [2, *[3] * (count - 2), 2, count]
    assert index.count(zones).values.tolist() == wanted
    listed = index.range(zones)
    assert listed.counts[np.argsort(listed.sources)].tolist() == wanted
    assert listed.ids.sum() == zones.locate(centres).to_pandas()["query"].sum()


def test_what_makes_no_sense_is_refused(anywhere):
    zones, index = anywhere.zones("zones").create(2), anywhere.index("points").create(2)
    as_index, places = anywhere.index("zones"), anywhere.index("places").create(metric="geo")
    for words, call in [
        ("regions and not points", lambda: as_index.put(1, [0, 0])),
        ("no search by distance", lambda: as_index.nearest([0, 0])),
        ("no search by distance", lambda: as_index.claim([0, 0], {"a": 1})),
        ("no search by region", lambda: as_index.count(Ball([0, 0], 1))),
        ("not by region", lambda: as_index.delete_where(Ball([0, 0], 1))),
        ("not a zone set", lambda: anywhere.zones("points").put(1, Ball([0, 0], 1))),
        ("needs a zone set", lambda: anywhere.zones("points").locate([0, 0])),
        ("must be a zone set", lambda: index.count(anywhere.zones("points"))),
        ("same metric", lambda: places.count(zones)),
        ("no field 'size'", lambda: index.count(zones.where("size = 1"))),
        ("row 1: .*radius", lambda: zones.put([1, 2], Ball([[0, 0], [1, 1]], [1, -1]))),
        ("3 coordinates", lambda: zones.put(1, Ball([0, 0, 0], 1))),
        ("2 ids, but 1 regions", lambda: zones.put([1, 2], Ball([0, 0], 1))),
        ("outside", lambda: zones.put(1, Ball([0, 0], 1, outside=True))),
        ("no region for this call", lambda: index.delete_where(zones)),
    ]:
        with pytest.raises(znear.Invalid, match=words):
            call()
    with pytest.raises(znear.NotFound, match="nowhere"):
        index.count(anywhere.zones("nowhere"))
    with pytest.raises(znear.Exists, match="it is a zone set"):
        as_index.create(2, exist_ok=True)
    assert zones.info().points == 0


@pytest.mark.parametrize("snapshots", [[], ["--snapshot-after", "1K"]])
def test_zones_outlive_a_crash_and_a_restore(start, tmp_path, snapshots):
    server = start("--data", "data", *snapshots)
    with znear.connect(server.address) as client:
        model = Model(client, text_ids=bool(snapshots))
        model.churn()
        client.backup(tmp_path / "backup")
    server.kill()
    for options in ["--data", "data"], ["--data", "other", "--restore", "backup"]:
        with znear.connect(start(*options).address) as client:
            model.check(client)


def test_zones_in_format_2_open_whole(start, tmp_path):
    """tests/formats/2/zones was written by release 2.0.0. It must never be made again."""
    written = ROOT / "tests" / "formats" / "2" / "zones"
    shutil.copytree(written / "data", tmp_path / "data")
    frame = {"type": "Polygon", "coordinates": [square(0, 0, 9), square(2, 2, 5)]}
    wanted = {
        "ball": ("Ball([1.0, 2.0], 3000.0)", 1),
        "box": ("Box([0.0, 170.0], [9.0, -170.0])", 2),
        "frame": (frame, 3),
    }
    for options in ["--data", "data"], ["--data", "other", "--restore", written / "all.backup"]:
        with znear.connect(start(*options).address) as client:
            assert {row.id: (plain(row.region), row.fields["n"]) for row in client.zones("z").all().each()} == wanted
            assert client.zones("z").locate([1, 2]).ids.tolist() == ["ball", "frame"]


@needs_nats
def test_a_backup_carries_zones_out_of_a_cluster_and_into_one(start, tmp_path):
    with running_nats(tmp_path, 1) as nats:
        with running_cluster(tmp_path, nats, 2) as cluster:
            nodes = [cluster.add(0), cluster.add(1)]
            cluster.wait_until_ready()
            with znear.connect(nodes[0].address) as client:
                model = Model(client, text_ids=True)
                client.backup(tmp_path / "backup")
        with running_cluster(tmp_path, nats, 2, "again") as cluster:
            nodes = [cluster.add(0), cluster.add(1, "--restore", tmp_path / "backup")]
            cluster.wait_until_ready()
            with znear.connect(nodes[1].address) as client:
                model.check(client)


def test_a_full_server_refuses_zones_and_keeps_those_it_has(start):
    ring = [[np.cos(angle), np.sin(angle)] for angle in np.linspace(0, 6, 20000)]
    circle = znear.Polygon({"type": "Polygon", "coordinates": [[*ring, ring[0]]]})
    with znear.connect(start("--data", "data", "--max-memory", "16M").address) as client:
        zones = client.zones("zones").create(2)
        with pytest.raises(znear.NoMemory):
            for count in range(200):
                zones.put(count, circle)
        assert 8 << 20 < zones.info().bytes < 20 << 20
        assert zones.locate([0, 0]).ids.tolist() == list(range(count))
        zones.delete(list(range(count)))
        assert zones.put(0, circle).applied == 1


@pytest.mark.parametrize(
    "regions",
    [
        dict(
            centres=dict(coordinates=[0, 0]), radii=[1], lows=dict(coordinates=[0, 0]), highs=dict(coordinates=[1, 1])
        ),
        dict(centres=dict(coordinates=[0, 0, 1, 1], dimension=2), radii=[1], shapes=b"\1\2"),
        dict(centres=dict(coordinates=[0, 0, 1, 1], dimension=2), radii=[1], shapes=b"\1\0"),
        dict(centres=dict(coordinates=[0, 0, 1, 1], dimension=2), radii=[1], shapes=b"\1\4"),
        dict(centres=dict(coordinates=[0, 0, 1, 1], dimension=2), radii=[1], shapes=b"\1"),
        dict(centres=dict(coordinates=[0, 0, 1, 1], dimension=2)),
        dict(lows=dict(coordinates=[0, 0, 1, 1], dimension=2), highs=dict(coordinates=[1, 1])),
        dict(polygons=dict(vertices=dict(coordinates=[0] * 16, dimension=2), ring_ends=[9, 8], part_ends=[1, 2])),
        dict(polygons=dict(vertices=dict(coordinates=[0] * 16, dimension=2), ring_ends=[4, 8], region_ends=[1, 2])),
        dict(polygons=dict(ring_ends=[4, 8], part_ends=[1, 2], region_ends=[1, 2])),
    ],
)
def test_regions_that_do_not_add_up_are_refused(server, connect, regions):
    wire = connect(server)
    assert wire.try_to(index="z", create=dict(dimension=2, zones=True)) == "OK"
    assert wire.try_to(index="z", write=dict(changes=[dict(ids=[1, 2], regions=regions)])) == "INVALID"


def test_the_json_api_writes_reads_and_totals_zones(web):
    frame = {"type": "Polygon", "coordinates": [square(10, 40, 6), square(11, 41, 2)]}
    regions = {
        "a": {"centre": [45, 15], "radius": 1000},
        "b": {"low": [0, 170], "high": [9, -170]},
        "c": {"polygon": frame},
    }
    web.ask("PUT", "indexes/z", {"metric": "geo", "ids": "text", "zones": True})
    web.ask("POST", "indexes/z/points", {"rows": [{"id": id, "region": each} for id, each in regions.items()]})
    web.ask("PATCH", "indexes/z/points/c", {"fields": {"fee": 2}})
    assert web.ask("GET", "indexes/z")["zones"] is True
    assert {id: web.ask("GET", f"indexes/z/points/{id}")["region"] for id in regions} == regions
    assert {line["id"]: line["region"] for line in web.ask("GET", "indexes/z/range", select="region")[:-1]} == regions
    points = [[45, 15], [42, 12], [5, 180]]
    found = web.ask("POST", "indexes/z/locate", {"points": points})["queries"]
    assert [[row["id"] for row in each["results"]] for each in found] == [["a", "c"], [], ["b"]]
    found = web.ask("GET", "indexes/z/locate", point="45,15", where="fee = 2", fields="fee")
    assert found["results"] == [{"id": "c", "fields": {"fee": 2}}]

    web.ask("PUT", "indexes/p", {"metric": "geo"})
    web.ask("POST", "indexes/p/points", {"rows": [{"point": point, "fields": {"n": 7}} for point in points[:2]]})
    *totals, end = web.ask("GET", "indexes/p/total", zones="z", aggregate="sum", field="n")
    assert {line["zone"]: (line["count"], line["value"]) for line in totals} == dict(a=(1, 7), b=(0, None), c=(1, 7))
    assert end["count"] == 3
    assert web.ask("POST", "indexes/p/range", {"zones": "z", "zones_where": "fee = 2"})[:-1] == [
        {"zone": "c", "id": "0"}
    ]
    assert web.refusal("PUT", "indexes/z/points/d", {"point": [0, 0]}) == (400, "row 0: `region` is missing")
    assert web.refusal("PUT", "indexes/z/points/d", {"region": {"radius": 1}})[0] == 400
    assert web.refusal("GET", "indexes/p/total?zones=nowhere")[0] == 404


@pytest.mark.parametrize("text_ids", [False, True])
def test_a_filter_on_zones_takes_parameters_in_every_interface(web_server, web, tmp_path, text_ids):
    """The points have the other type of id, and a filter with parameters of its own."""
    zone_id, point_id = (str, int) if text_ids else (int, str)
    with znear.connect(web_server.address) as client:
        zones, index = client.zones("z").create(1, text_ids=text_ids), client.index("p").create(
            1, text_ids=not text_ids
        )
        zones.put([zone_id(each) for each in (1, 2, 3)], Ball([[0]] * 3, 9), {"fee": [1, 2, 3]})
        index.put([point_id(each) for each in (1, 2, 3)], [[0]] * 3, {"n": [4, 5, 6]})
        chosen = zones.where(znear.Filter("id in $1 and fee > $2", [zone_id(1), zone_id(2)], 1))
        assert index.count(chosen, where=znear.Filter("n > $1", 4)).to_dict() == {zone_id(2): 2}
    arguments = {"zones": "z", "zones_where": "id in $1 and fee > $2", "where": "n > $1"}
    parameters = {"zones_parameters": [["1", "2"], 1], "parameters": [4]}
    in_url = {name: json.dumps(values) for name, values in parameters.items()}
    assert web.ask("POST", "indexes/p/total", arguments | parameters)[:-1] == [{"zone": "2", "count": 2}]
    assert [line["zone"] for line in web.ask("GET", "indexes/p/range", **arguments, **in_url)[:-1]] == ["2", "2"]

    (tmp_path / "ids").write_text("1\n2\n")
    listed = "--param-text-list" if text_ids else "--param-list"
    of_zones = ["--zones-where", arguments["zones_where"], listed, tmp_path / "ids", "--param", 1]
    of_points = ["--where", "n > $1", "--param", 4]
    for words, count in (of_zones + of_points, 2), (of_points + of_zones, 2), (of_zones[2:] + of_zones[:2], 3):
        assert web_server.run("range", "p", "--zones", "z", "--count", *words).stdout == f"zone,count\n2,{count}\n"


def test_the_command_loads_puts_locates_and_totals(server, tmp_path):
    islands = {"type": "MultiPolygon", "coordinates": [[square(0, 0, 9), square(2, 2, 5)], [square(4, 4, 1)]]}
    features = [
        {"type": "Feature", "properties": {"name": "atoll", "x": 1}, "geometry": islands},
        {"type": "Feature", "properties": {"name": "buoy"}, "geometry": {"type": "Point", "coordinates": [0, 0]}},
        {
            "type": "Feature",
            "properties": {"name": "bank", "x": 2},
            "geometry": {"type": "Polygon", "coordinates": [square(8, 0, 9)]},
        },
    ]
    zones, boats = tmp_path / "zones.geojson", tmp_path / "boats.csv"
    zones.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    boats.write_text("id,lat,lon,crew\n1,1,8.5,3\n2,3,3,4\n3,4.5,4.5,5\n")
    assert "--radius" in server.refusal("zones", "load", "z", zones, "--id", "name")
    assert "--radius" in server.refusal("zones", "load", "z", boats)
    server.run("zones", "load", "z", zones, "--id", "name", "--skip-bad")
    server.run("zones", "put", "z", "harbour", "--ball", "50,50", "--radius", "2km", "x=3")
    server.run("load", "boats", boats)
    assert server.run("zones", "locate", "z", "1,8.5").stdout == "query,id\n0,atoll\n0,bank\n"
    joined = server.rows("zones", "locate", "z", "--queries", boats, "--join", "--where", "x = 1")
    assert [(row["id"], row["x"], row["query.crew"]) for row in joined] == [
        ("atoll", "1", "3"),
        ("", "", "4"),
        ("atoll", "1", "5"),
    ]
    assert server.run("range", "boats", "--zones", "z", "--count").stdout == "zone,count\natoll,2\nbank,1\nharbour,0\n"
    assert (
        server.run("range", "boats", "--zones", "z", "--max", "crew").stdout == "zone,max\natoll,5\nbank,3\nharbour,\n"
    )
    listed = server.run("range", "boats", "--zones", "z", "--zones-where", "x = 2").stdout
    assert listed == "zone,id,lat,lon,crew\nbank,1,1,8.5,3\n"
    regions = [json.loads(row["region"]) for row in server.rows("get", "z", "atoll", "harbour")]
    assert regions == [{"polygon": islands}, {"centre": [50, 50], "radius": 2000}]
    server.run("zones", "delete", "z", "bank")
    assert sorted(server.ids("export", "z")) == ["atoll", "harbour"]

    server.run("zones", "load", "near", boats, "--radius", "300km")
    assert server.ids("zones", "locate", "near", "4,4") == ["2", "3"]
    server.run("zones", "put", "flat", "7", "--dim", "3", "--box", "0,0,0", "1,1,1", "--ttl", "1h")
    assert server.ids("zones", "locate", "flat", "1,1,1") == ["7"]
    assert [row["kind"] for row in server.rows("list")] == ["morton", "zones", "zones", "zones"]
    assert "not a zone set" in server.refusal("zones", "delete", "boats", "1")
    assert "is a zone set" in server.refusal("load", "z", boats)
    assert "do not go together" in server.refusal("range", "boats", "--zones", "z", "--delete", status=2)
