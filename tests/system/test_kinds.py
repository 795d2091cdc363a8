"""Every kind as it is served: its guarantee through writes and restarts, its description, and recall on real data."""

import numpy as np
import pytest

import znear
from conftest import REAL_DATA, ROOT, SANITIZED, wait_for
from znear import Ball, Select, Tuning

KINDS = {
    "morton": (3, Tuning()),
    "array": (3, Tuning()),
    "shifted": (2, Tuning()),
    "kdtree": (24, Tuning()),
    "voronoi": (2, Tuning(eps=0.5, facets=4)),
    "forest": (24, Tuning(trees=3, variant="axis")),
    "kmeans": (24, Tuning()),
    "auto": (24, Tuning(recall=0.9)),
}


def connect_to(daemon):
    return znear.connect(daemon.address)


class Model:
    """What an index should hold, by id."""

    def __init__(self, dimension):
        self.random = np.random.default_rng(dimension)
        self.points, self.lots = np.zeros((3000, dimension)), np.zeros(3000, int)
        self.live = np.zeros(3000, bool)

    def draw(self, count):
        return self.random.normal(size=(count, self.points.shape[1])).astype(np.float32).astype(float)

    def churn(self, index, puts, deletes):
        ids, gone = self.random.permutation(3000)[:puts], self.random.permutation(3000)[:deletes]
        self.points[ids], self.lots[ids], self.live[ids] = self.draw(puts), self.random.integers(4, size=puts), True
        index.put(ids, self.points[ids], {"lot": self.lots[ids]})
        index.delete(gone)
        self.live[gone] = False

    def distances(self, query):
        return np.linalg.norm(self.points - query, axis=1)

    def check(self, index):
        queries, factor = self.draw(20), index.info().factor
        for k, where, keep in (1, None, self.live), (10, "lot = 1", self.live & (self.lots == 1)):
            found = index.nearest(queries, k, where=where)
            bound = 1 if found.guarantee == "exact" else found.bound
            assert bound <= (factor if k == 1 else 2 * factor)
            for query, ids, distances in zip(queries, found.ids, found.distances):
                truth = self.distances(query)
                assert keep[ids].all() and distances == pytest.approx(truth[ids], rel=1e-12)
                assert (distances <= np.sort(truth[keep])[:k] * bound * (1 + 1e-12)).all()
        radius = np.median(self.distances(queries[0])[self.live]) * 0.999
        assert index.count(Ball(queries[0], radius)) == (self.distances(queries[0])[self.live] <= radius).sum()


def test_every_kind_keeps_its_guarantee_through_writes_and_restarts(start):
    daemon = start("--data", "data", "--snapshot-after", "1M")
    models = {kind: Model(dimension) for kind, (dimension, _) in KINDS.items()}
    with connect_to(daemon) as client:
        for kind, (dimension, tuning) in KINDS.items():
            models[kind].churn(client.index(kind).create(dimension, kind=kind, tuning=tuning), 2900, 50)
    for stop in "kill", "stop":
        with connect_to(daemon) as client:
            for kind, model in models.items():
                index = client.index(kind)
                model.check(index)
                assert index.settle().kind == kind and index.info().tuning == KINDS[kind][1]
                query = model.draw(1)[0]
                stream, before = index.stream(query), np.sort(model.distances(query)[model.live])
                first = next(stream)
                model.churn(index, 400, 100)
                model.check(index)
                assert [row.distance for row in (first, *stream)] == pytest.approx(before, rel=1e-12)
        getattr(daemon, stop)()
        daemon = start("--data", "data")
    with connect_to(daemon) as client:
        for kind, model in models.items():
            model.check(client.index(kind))


@pytest.mark.parametrize("way", ["log", "backup"])
def test_a_restart_does_not_repeat_the_training(start, tmp_path, way):
    daemon, points = start("--data", "data"), np.random.default_rng(1).normal(size=(7000, 20))
    with connect_to(daemon) as client:
        index = client.index("a").create(20)
        for trainings, part in enumerate((points[:2000], points[2000:]), 1):
            index.load(part)
            assert index.settle().trainings == trainings
        index.put(0, points[0])  # The log is in order, so it now has the training too.
        method = index.info().method.split(";")[0]
    daemon.run("backup", tmp_path / "saved")
    daemon.kill()
    daemon = start("--data", "data") if way == "log" else start("--data", "other", "--restore", tmp_path / "saved")
    with connect_to(daemon) as client:
        index = client.index("a")
        assert index.info().trainings == 2
        info = index.settle()
        assert info.trainings == 2 and info.method.startswith(method) and (info.recall, info.audited) == (0, 0)
        assert index.nearest(points[5], 1, recall=0.9, select=Select(stats=True)).exact_path == 0
        wait_for(lambda: index.info().audited == 1)
        assert 0.95 <= index.info().recall <= 1


def test_format_1_keeps_kinds_tuning_training_and_polytopes(start):
    """The backup was written by the first release. It must never be made again."""
    with connect_to(start("--restore", ROOT / "tests" / "formats" / "1" / "kinds.backup")) as client:
        tunings = {
            "voronoi": Tuning(eps=0.25, facets=12),
            "forest": Tuning(trees=3, variant="reflection"),
            "auto": Tuning(recall=0.9),
        }
        for kind in "array", "shifted", "kdtree", "voronoi", "forest", "kmeans", "auto":
            index, count = client.index(kind), 2000 if kind == "kmeans" else 5
            assert (index.info().kind, index.info().tuning) == (kind, tunings.get(kind, Tuning()))
            assert index.get(range(count)).points.tolist() == [[i % 50, i // 50] for i in range(count)]
        assert client.index("kmeans").info().trainings == 1
        assert client.polytope("triangle").contains([[4, 0], [3, 3]]).tolist() == [True, False]


def test_the_command_builds_describes_and_reports(server, tmp_path):
    np.save(tmp_path / "plane.npy", np.random.default_rng(1).random((3000, 2)))
    np.save(tmp_path / "vectors.npy", np.random.default_rng(1).random((3000, 32)))
    assert "Built the voronoi" in server.run("load", "v", tmp_path / "plane.npy", "--kind=voronoi", "--eps=0.25").stderr
    [info] = server.rows("info", "v")
    assert (info["factor"], info["pending"]) == ("1.25", "0") and "exact path answers k > 1" in info["method"]
    for options, guarantee, exact in (
        ("-k 1", "within a factor of 1.25", 0),
        ("-k 2", "exact", 1),
        ("-k 1 --recall 1", "exact", 1),
    ):
        notes = server.run("nearest", "v", "0.5,0.5", "--stats", *options.split()).stderr
        assert f"guarantee: {guarantee}\n" in notes and f"exact path: {exact} of 1" in notes
    assert "--kind voronoi --eps 0.25 --facets 8" in server.run("export", "v").stderr
    assert "not as the options" in server.refusal("load", "v", tmp_path / "plane.npy", "--eps", "0.5")

    assert "--recall 0.99" in server.run("load", "a", tmp_path / "vectors.npy").stderr
    notes = server.run("nearest", "a", "--queries", tmp_path / "vectors.npy", "--recall", "0.9", "--stats").stderr
    assert "expected recall of 0.9" in notes and "exact path: 0 of 3000" in notes
    assert "no setting `trees`" in server.refusal("create", "b", "--dim", "3", "--trees", "4")
    for wrong in "--recall 0", "--recall 1.5", "--recall 0.9 --checks 10", "--checks 0":
        server.run("nearest", "v", "0,0", *wrong.split(), status=2)


def test_expired_points_leave_a_layered_index(client):
    index = client.index("a").create(2, kind="kdtree")
    index.put(None, np.random.default_rng(1).random((50_000, 2)), ttl=0.6)
    size = index.settle().bytes
    wait_for(lambda: index.info().bytes < size / 4)


def read_real(name):
    path = REAL_DATA / name
    if not path.exists():
        pytest.skip("set ZNEAR_DATA to a folder with this file")
    return np.fromfile(path, np.uint8).reshape(-1, 132)[:, 4:] if path.suffix == ".bvecs" else np.load(path)


def tenth_distances(points, queries):
    """The values are integers that the arrays' precision multiplies exactly. Small parts stay in the cache."""
    least = np.empty((len(queries), 0), points.dtype)
    for part in np.array_split(points, len(points) // 2000 + 1):
        squares = (part**2).sum(axis=1) - 2 * queries @ part.T
        least = np.partition(np.hstack([least, squares]), 9)[:, :10]
    return np.sqrt(least[:, 9] + (queries**2).sum(axis=1), dtype=float)


class RealData:
    """Points, queries and true distances, before and after `spare` replaces the first points."""

    def __init__(self, name):
        random = np.random.default_rng(1)
        every = random.permutation(read_real(name)).astype(np.float32 if "sift" in name else float)
        self.queries, self.spare, self.points = np.split(every, [150, 150 + len(every) // 3])
        if "sift" in name:
            self.queries = np.vstack([self.queries, read_real("sift/query.bvecs")[:150]])
        self.lots = random.integers(100, size=len(self.points))
        self.tenth = tenth_distances(self.points, self.queries)
        self.tenth_in_lot = tenth_distances(self.points[self.lots == 0], self.queries)
        self.tenth_after = tenth_distances(np.vstack([self.spare, self.points[len(self.spare) :]]), self.queries)


@pytest.fixture(scope="module", params=["sift/base.bvecs", "mid/shuttle.npy", "mid/letter.npy"])
def real(request):
    return RealData(request.param)


def check_recalls(index, queries, tenth, keep, where=None):
    for recall in 0.9, 0.99, 1:
        found = index.nearest(queries, recall=recall, where=where)
        assert keep[found.ids].all()
        assert (found.distances <= tenth[:, None] * (1 + 1e-9)).mean() >= (recall - 0.02 if recall < 1 else 1)


@pytest.mark.skipif(SANITIZED, reason="too slow")
@pytest.mark.parametrize("kind", ["auto", "kmeans", "forest"])
def test_recall_on_real_data(client, real, kind):
    everything = np.ones(len(real.points), bool)
    index = client.index("a").create(real.points.shape[1], kind=kind)
    index.load(real.points, fields={"lot": real.lots})
    index.settle()
    check_recalls(index, real.queries, real.tenth, everything)
    check_recalls(index, real.queries, real.tenth_in_lot, real.lots == 0, "lot = 0")
    index.load(real.spare, ids=np.arange(len(real.spare)))
    index.settle()
    check_recalls(index, real.queries, real.tenth_after, everything)
