"""No write takes the process past its size, and whatever was acknowledged restarts within it."""

import os
import threading

import numpy as np
import pytest

import znear
from conftest import SANITIZED, wait_for
from test_kinds import KINDS

MEGABYTE = 1 << 20
SEED = int(os.environ.get("ZNEAR_SEED", 0))

not_sanitized = pytest.mark.skipif(SANITIZED, reason="a sanitizer changes the size of the process")


class Bounded:
    """A durable server, which must stay within the size that docs/limits.md gives."""

    def __init__(self, start, megabytes, *options):
        self.size = max(megabytes / 0.65, megabytes + 64) * MEGABYTE
        self.start = lambda: start("--max-memory", f"{megabytes}M", *options)
        self.open()

    def open(self):
        self.daemon = self.start()
        self.client = znear.connect(self.daemon.address)
        self.index = self.client.index("a")

    def check_peak(self):
        assert SANITIZED or self.daemon.resident_bytes(peak=True) <= self.size

    def crash_and_restart(self):
        self.check_peak()
        self.client.close()
        self.daemon.kill()
        self.open()
        self.check_peak()


def points(count, dimension=2, seed=1):
    return np.random.default_rng(seed).random((count, dimension))


def fill(index, step=100000, **options):
    """Puts new points until one is refused."""
    with pytest.raises(znear.NoMemory):
        for seed in range(10000):
            index.load(points(step, seed=seed), **options)
    return index.info().points


@not_sanitized
def test_new_fields_and_the_first_expiry_fit_a_nearly_full_server(start):
    server = Bounded(start, 100)
    server.index.create(2).load(points(1400000))
    server.index.update(1, fields={f"f{i}": i for i in range(10)})
    server.index.update(2, ttl=3600)
    server.crash_and_restart()
    assert server.index.count(where="f9 = 9") == 1


@not_sanitized
def test_fields_that_no_row_sets_cost_nothing(start):
    server = Bounded(start, 100)
    server.index.create(2, fields={f"f{i}": float for i in range(30)}).put(None, points(400000))
    server.crash_and_restart()
    assert server.index.count() == 400000


@not_sanitized
def test_a_write_that_does_not_fit_leaves_no_mark(start):
    server = Bounded(start, 100)
    server.index.create(2).load(points(1000000))
    before = server.index.settle()
    scattered = np.arange(0, 1000000, 50)
    with pytest.raises(znear.NoMemory, match="--max-memory"):  # Each row makes a whole leaf wide.
        server.index.update(scattered, fields={f"f{i}": scattered * 0.1 for i in range(40)})
    with pytest.raises(znear.NoMemory, match="--client-memory"):
        server.index.put(None, points(1000000), {f"f{i}": np.arange(1000000) * 0.1 for i in range(4)})
    after = server.index.info()
    assert (after.points, after.fields) == (before.points, before.fields) and after.bytes <= before.bytes
    server.index.load(points(300000, seed=2))
    server.crash_and_restart()
    assert (server.index.count(), server.index.info().fields) == (1300000, before.fields)


@not_sanitized
def test_a_write_that_cannot_fit_harms_no_one_else(start, connect):
    server = Bounded(start, 200, "--memory-only")
    other = server.client.index("other").create(2)
    fill(server.index.create(2))
    server.index.delete_where(znear.Box([0, 0], [1, 0.05]))
    reader = connect(server.daemon)
    assert reader.ask(index="a", range={"credit": 1}).more
    oversized = znear.Put(None, points(500000) / 100, {"n": np.arange(500000) * 0.1})
    refusals = []

    def write_too_much():
        with znear.connect(server.daemon.address) as client:
            for _ in range(3):
                with pytest.raises(znear.NoMemory):
                    client.index("a").write(oversized)
                refusals.append(True)

    writer = threading.Thread(target=write_too_much)
    writer.start()
    while writer.is_alive():
        other.put(1, [0, 0])
    assert len(refusals) == 3 and reader.ask(credit={"rows": 1}).more


@not_sanitized
def test_the_smallest_points_can_all_be_deleted_from_a_full_server(start):
    server = Bounded(start, 119, "--memory-only")
    server.index.create(1)
    with pytest.raises(znear.NoMemory):
        for seed in range(1000):
            server.index.put(None, points(100000, 1, seed))
    assert server.index.count() == server.index.delete_where(znear.Box([0], [1])).applied
    server.check_peak()


@not_sanitized
def test_a_reader_that_waits_for_a_delete_gives_up_its_streams(start, connect):
    server = Bounded(start, 100, "--request-timeout", "10")
    count = fill(server.index.create(2))
    reader, deleter = connect(server.daemon), connect(server.daemon)
    assert reader.ask(id=1, index="a", range={"credit": 1}).more
    deleter.send(index="a", write={"changes": [{"action": "DELETE_WHERE", "where": {"expression": "id > 0"}}]})
    while (reply := reader.ask(id=2, index="a", get={"ids": [0]})).id == 2:
        pass
    assert reader.code(reply) == "NO_MEMORY" and deleter.receive().written.applied == count - 1


@not_sanitized
@pytest.mark.parametrize("text_ids", [False, True])
def test_deletes_work_on_a_full_server_whoever_is_reading(start, connect, text_ids):
    server = Bounded(start, 100)
    server.index.create(2, text_ids=text_ids)
    count = 0
    with pytest.raises(znear.NoMemory):
        for first in range(0, 1 << 30, 50000):
            numbers = np.arange(first, first + 50000)
            ids = [f"courier-{number}" for number in numbers] if text_ids else numbers
            count += server.index.put(ids, points(50000, seed=first), {"lot": numbers % 10}).applied
    reader = connect(server.daemon)
    assert reader.ask(index="a", range={"credit": 1}).more

    assert server.index.delete_where(where="lot = 0").applied == count // 10
    assert reader.code(reader.receive()) in ("NO_MEMORY", "LIMIT")
    assert server.index.delete_where(where="lot < 9").applied == count // 10 * 8
    server.crash_and_restart()
    assert server.index.count() == server.index.count(where="lot = 9") == count // 10


@not_sanitized
def test_snapshots_take_nothing_from_what_a_server_holds(start):
    plain = Bounded(start, 100, "--memory-only")
    saving = Bounded(start, 100, "--snapshot-after", "1M")
    most, count = fill(plain.index.create(2)), fill(saving.index.create(2))
    assert count >= 0.97 * most > 1400000 and saving.daemon.messages().count("wrote a snapshot") >= 3
    plain.check_peak()

    saving.index.delete(np.arange(count // 20))
    saving.index.delete_where(znear.Box([0, 0], [0.3, 0.3]))
    snapshots = saving.daemon.messages().count("wrote a snapshot")
    for turn in range(10000):  # Short moves all over a nearly full index, through two more snapshots
        moved = np.random.default_rng(turn).integers(0, count, 1000)
        saving.index.update(moved, points(1000, seed=turn))
        if turn % 100 == 0 and saving.daemon.messages().count("wrote a snapshot") >= snapshots + 2:
            break
    left = saving.index.count()
    saving.crash_and_restart()
    assert saving.index.count() == left


def test_a_server_that_holds_more_than_its_limit_takes_only_deletes(start):
    first = start()
    with znear.connect(first.address) as client:
        client.index("a").create(2).load(points(400000))
        client.index("a").delete(np.arange(0, 400000, 3))
    first.stop()
    with znear.connect(start("--max-memory", "2M").address) as client:
        index = client.index("a")
        for write in lambda: index.put(0, [0, 0]), lambda: index.update(1, [0, 0]), lambda: client.index("b").create(2):
            with pytest.raises(znear.NoMemory):
                write()
        assert index.delete_where(where="id >= 1000").applied == 266000

        def takes_a_put():
            try:
                return index.put(0, [0, 0]).applied
            except znear.NoMemory:
                return False

        wait_for(takes_a_put)


@not_sanitized
def test_memory_that_expiry_gave_back_is_given_back_in_a_replay(start):
    server = Bounded(start, 100, "--snapshot-after", "1G")
    for name in "bcd":
        index = server.client.index(name).create(2)
        index.bulk(znear.Put(None, points(1000000), ttl=1))
        wait_for(lambda: index.info().bytes < 8 * MEGABYTE)
    count = fill(server.index.create(2))
    server.crash_and_restart()
    assert server.index.count() == count > 1300000


@not_sanitized
def test_polytopes_that_are_built_together_share_the_limit(start):
    server = Bounded(start, 16)
    normals = np.random.default_rng(1).normal(size=(40000, 4))
    ball = np.column_stack([normals / np.linalg.norm(normals, axis=1)[:, None], np.ones(len(normals))])
    built = []

    def build(name):
        with znear.connect(server.daemon.address) as client:
            try:
                built.append(client.polytope(name).create(ball[:3000], 0.004, facets=2).name)
            except znear.NoMemory:
                pass

    threads = [threading.Thread(target=build, args=[f"p{i}"]) for i in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    server.crash_and_restart()
    held = server.client.list()
    assert sorted(info.name for info in held) == sorted(built) and len(built) < 8
    assert sum(info.bytes for info in held) <= 16 * MEGABYTE


class History:
    """Random writes of every sort, and what they should have left."""

    def __init__(self, server, kind, ids):
        dimension, tuning = KINDS[kind]
        self.server, self.dimension = server, dimension
        self.random = np.random.default_rng([SEED, list(KINDS).index(kind)])
        self.stored = np.zeros(ids, bool)
        self.at = np.zeros((ids, dimension))
        self.lot = np.zeros(ids, np.int64)
        self.extra_fields = set()
        server.index.create(dimension, kind=kind, tuning=tuning, fields={"lot": int})

    def rows(self):
        count = int(len(self.stored) / 8 * self.random.choice([0.0001, 0.003, 0.05, 1, 1])) + 1
        ids = self.random.choice(len(self.stored), count, replace=False)
        at = self.random.random((count, self.dimension)).astype(np.float32).astype(float)
        return ids, at, self.random.integers(0, 100, count)

    def keep(self, ids, at, lot):
        self.stored[ids], self.at[ids], self.lot[ids] = True, at, lot

    def put(self):
        ids, at, lot = self.rows()
        self.server.index.put(ids, at, {"lot": lot}, ttl=self.random.choice([None, None, 3600]))
        self.keep(ids, at, lot)

    def put_if_absent(self):
        ids, at, lot = self.rows()
        new = ~self.stored[ids]
        assert self.server.index.put(ids, at, {"lot": lot}, if_absent=True).applied == new.sum()
        self.keep(ids[new], at[new], lot[new])

    def move_if_newer(self):
        ids, at, lot = self.rows()
        newer = self.stored[ids] & (lot > self.lot[ids])
        assert self.server.index.update(ids, at, {"lot": lot}, if_newer="lot").applied == newer.sum()
        self.keep(ids[newer], at[newer], lot[newer])

    def add_fields(self):
        ids = self.rows()[0][:5000]
        name = f"f{self.random.integers(20)}"
        notes = ["n" * int(size) for size in self.random.integers(0, 600, len(ids))]
        if self.server.index.update(ids, fields={name: ids * 0.5, f"{name}_note": notes}).applied > 0:
            self.extra_fields |= {name, f"{name}_note"}

    def delete(self):
        ids = self.rows()[0][::2]
        assert self.server.index.delete(ids).applied == self.stored[ids].sum()
        self.stored[ids] = False

    def delete_where(self):
        low = int(self.random.integers(100))
        doomed = self.stored & (self.lot >= low) & (self.lot < low + 10)
        assert self.server.index.delete_where(where=f"lot >= {low} and lot < {low + 10}").applied == doomed.sum()
        self.stored[doomed] = False

    def replace_a_lot(self):
        ids, at, lot = self.rows()
        self.server.index.write(znear.DeleteWhere(where="lot = 7"), znear.Put(ids, at, {"lot": lot}))
        self.stored[self.lot == 7] = False
        self.keep(ids, at, lot)

    def step(self):
        """Returns whether the write was refused, which a delete never is."""
        growing = [self.put] * 5 + [self.put_if_absent, self.move_if_newer, self.add_fields, self.replace_a_lot]
        write = self.random.choice(growing + [self.delete, self.delete_where])
        try:
            write()
            return False
        except znear.NoMemory:
            assert write in growing
            return True

    def check(self):
        index, ids = self.server.index, np.flatnonzero(self.stored)
        assert index.count() == len(ids) and set(index.info().fields) == {"lot"} | self.extra_fields
        for part in np.array_split(ids, len(ids) // 20000 + 1):
            found = index.get(part, select=znear.Select(points=True, fields=["lot"]))
            assert (found.counts == 1).all() and (found.points == self.at[part]).all()
            assert (found.fields["lot"] == self.lot[part]).all()


# Megabytes, and several times the ids that fit. The kinds that take long to build are given less.
SIZES = {
    "morton": (90, 2400000),
    "array": (90, 2000000),
    "shifted": (60, 500000),
    "kdtree": (90, 400000),
    "voronoi": (12, 160000),
    "forest": (40, 300000),
    "kmeans": (40, 300000),
    "auto": (40, 300000),
}


@pytest.mark.parametrize("kind", KINDS)
def test_random_writes_near_the_limit(start, connect, kind):
    megabytes, ids = (4, SIZES[kind][1] * 4 // SIZES[kind][0]) if SANITIZED else SIZES[kind]
    server = Bounded(start, megabytes, "--snapshot-after", "8M")
    history, refusals = History(server, kind, ids), 0
    for step in range(1, 1000):
        if step % 15 == 0:
            connect(server.daemon).ask(index="a", range={"credit": 1})  # A stream that is never read on
        refusals += history.step()
        server.check_peak()
        if refusals >= 8 and step >= 60:
            break
    assert refusals >= 8
    server.crash_and_restart()
    history.check()
    server.check_peak()
