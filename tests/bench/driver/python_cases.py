# mypy: disable-error-code="import"
"""An analyst's work through znear.local(), beside SciPy in the same process. Both may use every core."""

import itertools
import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Callable, Iterator

import numpy as np
from scipy.spatial import cKDTree

from datasets import REAL_DATA, ROOT, UNIFORM_1M, Array, Dataset, lidar, read_places, scatter
from report import Context, Row
from servers import CORES, PROGRAMS

sys.path.insert(0, str(ROOT / "client" / "python"))
import znear as znear  # noqa: E402

K = 10
ROUNDS = 15
SINGLE_CALLS = 3000
PEER = "SciPy cKDTree"
EARTH_RADIUS = 6_371_008.8
PING = b"\x04\x08\x01\x5a\x00"  # a frame with Request(id=1, ping={})
TREE_SETTINGS = [
    {"leafsize": size, "balanced_tree": balanced, "compact_nodes": compact}
    for size, balanced, compact in itertools.product((16, 32), (False, True), (False, True))
]

Work = Callable[[], Any]


def seconds_for(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(ours: Work, theirs: list[Work], before_ours: Work = lambda: None) -> tuple[float, float]:
    """The best times of ours and of the fastest of theirs, taking turns."""
    fastest, times = min(theirs, key=lambda work: min(seconds_for(work), seconds_for(work))), []
    for _ in range(ROUNDS):
        before_ours()
        times.append((seconds_for(ours), seconds_for(fastest)))
    return min(time for time, _ in times), min(time for _, time in times)


class Peer:
    """SciPy at its best. Its queries are sorted by place, and places made points on the globe, before any timing."""

    def __init__(self, data: Dataset) -> None:
        self.geo = data.geo
        self.points = self.flat(data.points)
        self.order = cKDTree(self.flat(data.queries)).indices
        self.queries = self.flat(data.queries)[self.order]
        self.own_order = cKDTree(self.points).indices
        self.sorted_points = self.points[self.own_order]
        self.builders: list[Work] = [partial(cKDTree, self.points, **settings) for settings in TREE_SETTINGS]
        trees = [cKDTree(self.sorted_points, **settings) for settings in TREE_SETTINGS]
        self.trees = sorted(trees, key=lambda tree: min(seconds_for(partial(self.nearest, tree)) for _ in range(2)))[:3]

    def flat(self, points: Array) -> Array:
        if not self.geo:
            return points
        lat, lon = np.radians(points).T
        return EARTH_RADIUS * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])

    def chords(self, distances: Any) -> Any:
        return 2 * EARTH_RADIUS * np.sin(distances / (2 * EARTH_RADIUS)) if self.geo else distances

    def nearest(self, tree: Any) -> Any:
        return tree.query(self.queries, K, workers=len(CORES))

    def graph(self, tree: Any) -> Any:
        return tree.query(self.sorted_points, K + 1, workers=len(CORES))

    def balls(self, tree: Any, radius: float) -> Any:
        """Lists of ids, with no distances and in no order."""
        return tree.query_ball_point(self.queries, radius, workers=len(CORES), return_sorted=False)

    def distance_matrices(self, tree: Any, radius: float) -> Any:
        """Distances in no order, by a tree of the queries for each core."""

        def answer(queries: Array) -> Any:
            own = cKDTree(queries, balanced_tree=False, compact_nodes=False)
            return own.sparse_distance_matrix(tree, radius, output_type="ndarray")

        with ThreadPoolExecutor(len(CORES)) as pool:
            return list(pool.map(answer, np.array_split(self.queries, len(CORES))))

    def pairs(self, tree: Any, radius: float) -> Any:
        """With no distances, and on one core, as it has no workers."""
        return tree.query_pairs(radius, output_type="ndarray")


def require(agreed: object, what: str) -> None:
    if not agreed:
        raise AssertionError(f"znear and SciPy disagree on {what}")


def require_nearest(peer: Peer, ours: znear.Rows, rows: Array, queries: Array, theirs: Array, what: str) -> None:
    """Ties may be broken either way, so our ids are checked by how far their points are."""
    measured = np.linalg.norm(peer.points[ours.ids[rows]] - queries[:, None], axis=2)
    close = np.allclose([peer.chords(ours.distances[rows]), measured], theirs, rtol=1e-9, atol=1e-6 if peer.geo else 0)
    require(close and np.diff(np.sort(ours.ids)).all(), what)


def require_same_pairs(ours: tuple[Any, Any], theirs: tuple[Any, Any], what: str) -> None:
    keys = [np.sort(first.astype(np.int64) << 32 | second.astype(np.int64)) for first, second in (ours, theirs)]
    require(np.array_equal(keys[0], keys[1]), what)


def check_answers(index: znear.Index, data: Dataset, peer: Peer, radius: float) -> None:
    tree, chord = peer.trees[0], peer.chords(radius)
    require_nearest(peer, index.nearest(data.queries, K), peer.order, peer.queries, peer.nearest(tree)[0], "nearest")

    graph: Any = index.graph(K)
    require((graph.ids != graph.sources[:, None]).all(), "leaving the source out")
    rows = np.argsort(graph.sources)[peer.own_order]
    require_nearest(peer, graph, rows, peer.sorted_points, peer.graph(tree)[0][:, 1:], "the graph")

    found, balls = index.within(data.queries, radius), peer.balls(tree, chord)
    theirs = np.repeat(peer.order, [len(ball) for ball in balls]), peer.own_order[np.concatenate(balls).astype(int)]
    require_same_pairs((np.repeat(np.arange(len(data.queries)), found.counts), found.ids), theirs, "within")

    pairs, (lesser, greater) = index.pairs(radius), np.sort(peer.own_order[peer.pairs(tree, chord)]).T
    require_same_pairs((pairs.sources, pairs.ids), (lesser, greater), "pairs")


def single_calls(client: znear.Client, index: znear.Index, data: Dataset) -> Row:
    queries = list(data.queries[:SINGLE_CALLS])
    with socket.socket(socket.AF_UNIX) as bare:
        bare.connect(client._calls._connection.settings.addresses[0].path)

        def round_trips() -> None:
            for _ in queries:
                bare.send(PING)
                bare.recv(64)

        def calls() -> None:
            for query in queries:
                index.nearest(query, K)

        times = np.median([(seconds_for(calls), seconds_for(round_trips)) for _ in range(ROUNDS)], axis=0)
    return Row(
        data.name, "one a call", "a bare round trip", len(queries) / times[0], len(queries) / times[1], "calls/s"
    )


def compare(client: znear.Client, data: Dataset) -> Iterator[Row]:
    def row(work: str, count: int, unit: str, times: tuple[float, float]) -> Row:
        return Row(data.name, work, PEER, count / times[0], count / times[1], unit)

    def each_tree(work: Callable[..., Any], *arguments: float) -> list[Work]:
        return [partial(work, tree, *arguments) for tree in peer.trees]

    peer, index, points, queries = Peer(data), client.index("points"), data.points, data.queries
    make = partial(index.create, points.shape[1], metric="geo" if data.geo else "l2", replace=True)
    yield row("load", len(points), "points/s", race(partial(index.load, points), peer.builders, make))

    radius = float(np.median(index.nearest(points[:: len(points) // 1000 + 1], K + 1).distances[:, -1])) * 1.0001
    check_answers(index, data, peer, radius)
    chord = peer.chords(radius)
    yield row(f"k={K}", len(queries), "queries/s", race(partial(index.nearest, queries, K), each_tree(peer.nearest)))
    for name, way in ("within, as lists", peer.balls), ("within, by two trees", peer.distance_matrices):
        yield row(name, len(queries), "queries/s", race(partial(index.within, queries, radius), each_tree(way, chord)))
    yield row("graph", len(points), "points/s", race(partial(index.graph, K), each_tree(peer.graph)))
    yield row("pairs", len(points), "points/s", race(partial(index.pairs, radius), each_tree(peer.pairs, chord)))
    yield single_calls(client, index, data)


def real_sets() -> list[Dataset]:
    path = REAL_DATA / "geo" / "cities.csv"
    places = Dataset("cities", True, lambda: (read := read_places(path), scatter(read, 100_000, 5)))
    return lidar() + ([places] if path.exists() else [])


def python(context: Context) -> Iterator[Row]:
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
    with znear.local() as client:
        for data in [context.given] if context.given else real_sets() or [UNIFORM_1M]:
            yield from compare(client, data)
