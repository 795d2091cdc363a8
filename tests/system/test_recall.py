"""The audited recall, and pages with a recall, through every interface."""

import numpy as np
import pytest

import znear
from cluster_support import needs_nats, running_cluster, running_nats
from conftest import wait_for

POINTS = np.random.default_rng(1).random((6000, 20), np.float32)
QUERIES = np.random.default_rng(2).random((8, 20), np.float32)


def fill(client):
    index = client.index("v").create(20)
    index.load(POINTS)
    info = index.settle()
    assert (info.recall, info.recall_asked, info.audited) == (0, 0, 0)
    return index


def check_audit(index, shards):
    """The first eight queries of a shard are all audited, and they are its only ones."""
    truth = index.nearest(QUERIES).ids
    found = index.nearest(QUERIES, recall=0.6).ids
    wait_for(lambda: index.info().audited == shards * len(QUERIES))
    info = index.info()
    assert info.recall_asked == pytest.approx(0.6) and 0 < info.recall <= 1
    if shards == 1:
        assert info.recall == pytest.approx(np.mean([np.isin(a, b) for a, b in zip(truth, found)]))
    return info


def check_pages(index, guarantee, **accuracy):
    pages = [index.nearest(QUERIES[0], 250, paged=True, **accuracy)]
    while pages[-1].after is not None:
        assert len(pages[-1].ids) == 250
        pages.append(index.nearest(QUERIES[0], 250, after=pages[-1].after, **accuracy))
    rows = [row for page in pages for row in zip(page.distances.tolist(), page.ids.tolist())]
    assert rows == sorted(set(rows)) and {page.guarantee for page in pages} == {guarantee}
    assert rows[-1][1] == np.linalg.norm(POINTS - QUERIES[0], axis=1).argmax()
    return len(rows)


def test_every_interface_shows_the_audit(web_server, web):
    with znear.connect(web_server.address) as client:
        index = fill(client)
        assert not [name for name in web.metrics() if "recall" in name]
        [row] = web_server.rows("info", "v")
        assert (row["recall"], row["recall_asked"], row["audited"]) == ("", "", "0")
        info = check_audit(index, 1)
    figures = [info.recall, info.recall_asked, info.audited]
    names = "recall", "recall_asked", "audited"
    assert [web.ask("GET", "indexes/v")[name] for name in names] == figures
    [row] = web_server.rows("info", "v")
    assert [float(row[name]) for name in names] == pytest.approx(figures, abs=0.001)
    assert "0.600 asked for, over 8 recent queries" in web_server.run("info", "v", "--format", "table").stdout
    gauges = "recall", "recall_asked", "audited_queries"
    assert [web.metrics()[f'znear_index_{name}{{index="v"}}'] for name in gauges] == figures


def test_every_interface_pages_with_a_recall(web_server, web):
    with znear.connect(web_server.address) as client:
        index = fill(client)
        assert check_pages(index, "recall", recall=0.9) >= 0.85 * len(POINTS)
        check_pages(index, "budget", checks=1000)
    query = {"point": [0.5] * 20, "k": 3, "recall": 0.9, "paged": True}
    first = web.ask("POST", "indexes/v/nearest", query)
    assert web.ask("POST", "indexes/v/nearest", query | {"after": first["after"]})["after"] != first["after"]
    words = "nearest", "v", ",".join(["0.5"] * 20), "-k", "3", "--recall", "0.9"
    assert not set(web_server.ids(*words, "--paged")) & set(web_server.ids(*words, "--after", first["after"]))


@needs_nats
def test_a_cluster_merges_audits_and_pages(tmp_path_factory):
    with running_nats(tmp_path_factory.mktemp("nats"), 1) as nats:
        with running_cluster(tmp_path_factory.mktemp("nodes"), nats, 2) as cluster:
            with znear.connect(cluster.fill(1).addresses) as client:
                index = fill(client)
                check_audit(index, 2)
                assert check_pages(index, "recall", recall=0.9) >= 0.85 * len(POINTS)
                check_pages(index, "budget", checks=1000)


@pytest.mark.parametrize("kind", ["kmeans", "forest"])
@pytest.mark.parametrize("scale", [1e4, 1e8])
def test_queries_among_outliers_get_their_recall(server, kind, scale):
    random = np.random.default_rng(3)
    points = random.normal(size=(6000, 10)) @ random.normal(size=(10, 32))
    points[:20] *= scale
    queries = points[:20].repeat(5, axis=0) + random.normal(size=(100, 32)) * scale / 10
    with znear.connect(server.address) as client:
        index = client.index("v").create(32, kind=kind)
        index.load(points)
        index.settle()
        found = index.nearest(queries, recall=0.95).distances
    kth = np.array([np.sort(np.linalg.norm(points - query, axis=1))[9] for query in queries])
    assert np.mean(found <= kth[:, None] * (1 + 1e-13)) >= 0.93


def test_the_command_answers_every_query_as_its_batches_grow(server, tmp_path):
    random = np.random.default_rng(4)
    points, queries = random.random((50, 384), np.float32), random.random((5000, 384), np.float32)
    np.save(tmp_path / "queries.npy", queries)
    with znear.connect(server.address) as client:
        client.index("v").create(384).load(points, ids=np.arange(50))
    rows = server.rows("nearest", "v", "--queries", tmp_path / "queries.npy", "-k", "1")
    nearest = [np.linalg.norm(points - query.astype(float), axis=1).argmin() for query in queries]
    assert [int(row["id"]) for row in rows] == nearest
