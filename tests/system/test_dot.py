"""The metric dot through each interface. Coordinates are small integers, so distances are exact and often tie."""

import numpy as np
import pytest

import znear
from cluster_support import needs_nats, running_cluster, running_nats

POINTS = np.random.default_rng(1).integers(-6, 7, (300, 3)).astype(float)
POINTS[7] = 0
IDS = np.arange(len(POINTS))
DISTANCES = -(POINTS @ POINTS.T)
CSV = "id,x,y\n1,1,0\n2,3,1\n3,0,0\n4,-2,5\n"


def ranked(source, cap=np.inf, leaves_out=False):
    order = np.lexsort((IDS, DISTANCES[source]))
    return [id for id in order.tolist() if DISTANCES[source, id] <= cap and not (leaves_out and id == source)]


def fill(client):
    index = client.index("a").create(3, metric="dot")
    index.put(IDS, POINTS)
    return index


def assert_every_search(index):
    assert (index.info().metric, index.info().kind) == ("dot", "auto")
    for source in 0, 7, 9:
        found = index.nearest(POINTS[source], k=300)
        assert found.ids.tolist() == ranked(source)
        assert (found.distances == DISTANCES[source, found.ids]).all()
        assert not np.signbit(found.distances[found.distances == 0]).any()
        assert index.nearest(near_id=source, k=40).ids.tolist() == ranked(source, leaves_out=True)[:40]
        for cap in -20, -1, 0, 5:
            wanted = ranked(source, cap)
            assert index.nearest(POINTS[source], k=300, within=cap).ids.tolist() == wanted
            assert [row.id for row in index.stream(POINTS[source], within=cap)] == wanted
            assert index.within(POINTS[source], cap).ids.tolist() == wanted
            assert index.count(znear.Ball(POINTS[source], cap)) == len(wanted)
            assert index.count(znear.Ball(POINTS[source], cap, outside=True)) == len(POINTS) - len(wanted)

    page = index.nearest(POINTS[0], k=70, paged=True)
    paged = page.ids.tolist()
    while page.after:
        page = index.nearest(POINTS[0], k=70, paged=True, after=page.after)
        paged += page.ids.tolist()
    assert paged == ranked(0)

    padded = index.nearest(POINTS[[0, 7]], k=2, within=-1)
    assert padded.distances.tolist() == [DISTANCES[0, ranked(0)[:2]].tolist(), [np.inf, np.inf]]
    with pytest.raises(znear.Invalid, match="no meaning"):
        index.nearest(POINTS[0], eps=0.5)


def test_python(client):
    index = fill(client)
    assert_every_search(index)
    graph = index.graph(4)
    assert graph.ids.tolist() == [ranked(source, leaves_out=True)[:4] for source in graph.sources]
    pairs = index.pairs(-60)
    assert sorted(zip(pairs.sources, pairs.ids)) == list(zip(*np.nonzero(np.triu(DISTANCES <= -60, 1))))
    with pytest.raises(znear.Invalid, match="cannot take the metric dot"):
        client.index("b").create(3, metric="dot", kind="morton")


def test_the_definition_and_a_delete_by_a_negative_radius_are_stored(start, tmp_path):
    server = start()
    with znear.connect(server.address) as client:
        index = fill(client)
        index.put([1000], [[100, 0, 0]])
        index.delete_where(znear.Ball([1, 0, 0], -50))
    server.run("backup", tmp_path / "backup")
    server.kill()
    for options in [], ["--data", "restored", "--restore", tmp_path / "backup"]:
        with znear.connect(start(*options).address) as client:
            assert_every_search(client.index("a"))


def test_the_command(server, load):
    load(CSV, "--metric", "dot")
    rows = server.rows("nearest", "a", "1,0")
    assert [(row["id"], row["distance"]) for row in rows] == [("2", "-3"), ("1", "-1"), ("3", "0"), ("4", "2")]
    assert server.ids("nearest", "a", "1,0", "--within", "-1") == ["2", "1"]
    assert server.ids("stream", "a", "1,0", "--within", "0") == ["2", "1", "3"]
    assert sorted(server.ids("range", "a", "--ball", "1,0", "--radius", "-1")) == ["1", "2"]
    assert server.rows("pairs", "a", "--within", "-2") == [{"a": "1", "b": "2", "distance": "-3"}]
    assert "no meaning" in server.refusal("nearest", "a", "1,0", "--eps", "0.1")
    advice = server.run("export", "a").stderr
    assert "--metric dot" in advice and "--kind" not in advice
    load(CSV, index="plain")
    assert "from 0 up" in server.refusal("nearest", "plain", "1,0", "--within", "-1", status=2)


def test_json(web):
    web.ask("PUT", "indexes/a", {"dimension": 1, "metric": "dot"})
    assert web.ask("GET", "indexes/a")["metric"] == "dot"
    web.ask("POST", "indexes/a/points", {"rows": [{"id": id, "point": [x]} for id, x in enumerate([-2, 0, 3])]})
    *rows, _ = web.ask("POST", "indexes/a/within", {"point": [1], "within": 0})
    assert [(row["id"], row["distance"]) for row in rows] == [("2", -3), ("1", 0)]
    text = web.fetch("GET", "/v1/indexes/a/nearest?point=1&within=-1").text
    assert text.count('"distance"') == 1 and '"distance":-3' in text


@needs_nats
def test_a_cluster_merges_negative_distances(tmp_path):
    with running_nats(tmp_path, 1) as nats, running_cluster(tmp_path, nats, 2) as cluster:
        cluster.add(0)
        cluster.add(1)
        with znear.connect(cluster.wait_until_ready().addresses) as client:
            assert_every_search(fill(client))
