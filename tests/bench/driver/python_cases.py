# mypy: disable-error-code="import"
"""The Python client, over loopback, beside SciPy in the same process."""

import os
import sys
import time
from contextlib import contextmanager
from functools import partial
from typing import Any, Callable, Iterator

import numpy as np
from scipy.spatial import cKDTree

from datasets import ROOT, UNIFORM_1M, Array, Dataset
from report import Context, Row
from servers import CORES, LOAD_CORE, Znear

sys.path.insert(0, str(ROOT / "client" / "python"))
import znear  # noqa: E402

K = 10
ROUNDS = 5
EARTH_RADIUS = 6_371_008.8
TREE_SETTINGS = [{"leafsize": size, "balanced_tree": balanced} for size in (8, 16, 32) for balanced in (True, False)]


@contextmanager
def on_load_core() -> Iterator[None]:
    os.sched_setaffinity(0, [LOAD_CORE])
    try:
        yield
    finally:
        os.sched_setaffinity(0, CORES)


def seconds_for(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def for_scipy(data: Dataset, points: Array) -> Array:
    """Places become points on the globe, where chords rank as arcs do."""
    if not data.geo:
        return points
    lat, lon = np.radians(points).T
    return EARTH_RADIUS * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def fastest_tree(points: Array, queries: Array) -> Any:
    trees = (cKDTree(points, **settings) for settings in TREE_SETTINGS)
    return min(trees, key=lambda tree: min(seconds_for(partial(tree.query, queries, K, workers=1)) for _ in range(2)))


def require_agreement(data: Dataset, ours: znear.Rows, theirs: Array, points: Array, queries: Array) -> None:
    """Ties may be broken either way, so our ids are checked by how far their points are."""
    reported = 2 * EARTH_RADIUS * np.sin(ours.distances / (2 * EARTH_RADIUS)) if data.geo else ours.distances
    measured = np.linalg.norm(points[ours.ids] - queries[:, None], axis=2)
    distinct = np.diff(np.sort(ours.ids)).all()
    if not (distinct and np.allclose([reported, measured], theirs, rtol=1e-12, atol=1e-6 if data.geo else 0)):
        raise AssertionError("znear and SciPy disagree")


def python(context: Context) -> Iterator[Row]:
    data = context.given or UNIFORM_1M
    points, queries = for_scipy(data, data.points), for_scipy(data, data.queries)
    with Znear(context.folder, data, "--memory-only", "--threads", "1") as server, on_load_core():
        with znear.connect(f"127.0.0.1:{server.port}") as client:
            index = client.index("points").create(data.points.shape[1], metric="geo" if data.geo else "l2")
            index.load(data.points)
            ours = partial(index.nearest, data.queries, K)
            theirs = partial(fastest_tree(points, queries).query, queries, K, workers=1)
            require_agreement(data, ours(), theirs()[0], points, queries)
            best = np.min([(seconds_for(ours), seconds_for(theirs)) for _ in range(ROUNDS)], axis=0)
    yield Row(data.name, f"k={K}", "SciPy cKDTree", len(queries) / best[0], len(queries) / best[1], "queries/s")
