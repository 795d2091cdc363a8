"""A cluster's backups are consistent cuts, and its restores are all or nothing."""

import itertools
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import znear
from cluster_support import ROUNDS, long_form, needs_nats, not_sanitized, refusal_at_start, running_cluster
from cluster_support import running_nats
from conftest import ROOT, wait_for

pytestmark = needs_nats

NAMES = (f"c{number}" for number in itertools.count())
IN_SHARD = [1, 4]  # An id in each of two shards.


@pytest.fixture(scope="module")
def nats(tmp_path_factory):
    with running_nats(tmp_path_factory.mktemp("nats"), 1) as running:
        yield running


@pytest.fixture
def new_cluster(nats, tmp_path):
    return lambda shards: running_cluster(tmp_path, nats, shards, next(NAMES))


@contextmanager
def repeating(*steps):
    """Calls each step with 1, 2, 3, ... in a thread of its own. None may fail."""
    stop = threading.Event()

    def repeat(step):
        for turn in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(1)):
            step(turn)

    with ThreadPoolExecutor(len(steps)) as pool:
        running = [pool.submit(repeat, step) for step in steps]
        try:
            yield
        finally:
            stop.set()
        for each in running:
            each.result()


def put_turn(client, name, ids, turn):
    client.index(name).put(ids, np.full((len(ids), 1), turn))


def turns_in(start, backup, *names):
    """For each index, the coordinates of its points in order of id."""
    server = start("--data", f"{backup.name}-data", "--restore", backup)
    with znear.connect(server.address) as client:
        rows = [client.index(name).range(select=znear.Select(points=True)) for name in names]
    server.stop()
    return [each.points[np.argsort(each.ids), 0].tolist() for each in rows]


# ---- Backups ----


def test_a_backup_has_no_half_batch_and_no_write_without_those_before_it(new_cluster, start, tmp_path):
    with new_cluster(2) as cluster:
        clients = [znear.connect(node.address) for node in cluster.fill(2).nodes for _ in range(2)]
        for name in "abc":
            clients[0].index(name).create(1)
            put_turn(clients[0], name, range(6), 0)

        def put_in_turn(turn):
            for id in range(6):  # These are in both shards, and each goes through another node than the last.
                put_turn(clients[2 + id % 2 * 2], "c", [id], turn)

        def back_up(number):
            with znear.connect(cluster.nodes[number % 4].address) as client:
                client.backup(tmp_path / f"backup-{number}")
            return tmp_path / f"backup-{number}"

        batches = [lambda turn, at=at: put_turn(clients[at], "ab"[at > 0], range(6), turn) for at in (0, 6)]
        with repeating(put_in_turn, *batches), ThreadPoolExecutor(2) as pool:
            backups = list(pool.map(back_up, range(12 + 40 * ROUNDS)))
        for client in clients:
            client.close()
    cuts = [turns_in(start, backup, *"abc") for backup in backups]
    for a, b, c in cuts:
        assert len(set(a)) == len(set(b)) == 1
        assert c == sorted(c, reverse=True) and c[0] - c[-1] <= 1
    assert len({a[0] for a, _, _ in cuts}) > 1


class LostNode:
    """Adds to the shards' logs, as docs/storage.md lays them out, what a node would have sent before it fell silent."""

    ID = 77

    def __init__(self, cluster):
        self.cluster, self.batches = cluster, itertools.count(1)

    def log(self, shard, *entries):
        batch = b"".join(struct.pack("<II4Q", len(data), type, 1, 1, rows, 0) + data for type, rows, data in entries)
        head = struct.pack("<IIQQqQQ", 2, 0, self.ID, next(self.batches), int(time.time() * 1000), 0, len(batch))
        [subjects] = self.cluster.nats.ask(f"$JS.API.STREAM.INFO.{self.cluster.name}-log-{shard}")["config"]["subjects"]
        assert "seq" in self.cluster.nats.ask(subjects.replace("*", "batch"), head + batch)

    def put(self, shard, group, shards=0b11):
        """The shard's part of a group, which moves its point in `a`, the first index made, to the group's number."""
        write = struct.pack("<IHH8sIHHIHBBQd", 48, 3, 1, b"a", 1, 1, 0, 1, 0b101, 0, 0, IN_SHARD[shard], group)
        self.log(shard, (7, 1, struct.pack("<4Q", self.ID, group, shards, 0)), (2, 1, write))

    def hold(self, shard):
        self.log(shard, (8, 0, struct.pack("<II", 1, 1000)))


@pytest.mark.parametrize("has_moved_on", [False, True])
def test_a_batch_that_a_backup_found_abandoned_is_never_finished(new_cluster, start, tmp_path, has_moved_on):
    with new_cluster(2) as cluster, znear.connect(cluster.fill(1, "--snapshot-after", "4K").addresses) as client:
        index, lost = client.index("a").create(1), LostNode(cluster)
        lost.put(0, group=1)
        lost.put(1, group=1)
        lost.put(0, group=2)
        if has_moved_on:
            lost.put(0, group=3, shards=0b01)
        client.backup(tmp_path / "backup")
        [saved] = turns_in(start, tmp_path / "backup", "a")
        assert saved == [2 + has_moved_on, 1]

        old, filler = cluster.nodes[1], client.index("filler").create(1)
        wait_for(lambda: filler.put(range(999), np.zeros((999, 1))) and "stored a snapshot" in old.messages())
        (new := cluster.add(1)).wait_until_ready()
        assert "loaded the snapshot" in new.messages()
        lost.put(1, group=2)
        lost.put(1, group=4, shards=0)  # Only the old group is shut out.
        lost.put(1, group=2)
        for node in old, new:
            with znear.connect(node.address) as reader:
                assert reader.index("a").get([IN_SHARD[1]]).points.tolist() == [[4]]
        assert index.count() == 2


def test_writes_outlast_the_hold_of_a_node_that_died(new_cluster, tmp_path):
    with new_cluster(2) as cluster, znear.connect(cluster.fill(1).addresses) as client:
        index, lost = client.index("a").create(1), LostNode(cluster)
        for held in [0, 1], [1]:
            for shard in held:
                lost.hold(shard)
            assert index.put(IN_SHARD, [[0], [0]]).applied == 2
        assert client.backup(tmp_path / "backup") > 0


@long_form
def test_a_backup_waits_for_a_large_batch(new_cluster, start, tmp_path):
    with new_cluster(2) as cluster:
        first, second = cluster.fill(1).nodes
        with znear.connect(first.address) as writer, znear.connect(second.address) as client:
            writer.index("a").create(1)
            with repeating(lambda turn: put_turn(writer, "a", np.arange(1_000_000), turn)):
                for number in range(4):
                    time.sleep(0.3)
                    client.backup(tmp_path / f"backup-{number}")
    for number in range(4):
        [turns] = turns_in(start, tmp_path / f"backup-{number}", "a")
        assert len(turns) in (0, 1_000_000) and len(set(turns)) <= 1


@long_form
def test_nodes_may_die_as_they_take_backups(new_cluster, start, tmp_path):
    with new_cluster(2) as cluster, znear.connect(cluster.fill(1).addresses) as client:
        client.index("a").create(1)

        def back_up_until_killed(node):
            with pytest.raises(znear.Error), znear.connect(node.address, timeout=2) as doomed:
                while True:
                    doomed.backup(tmp_path / "doomed")

        def write(turn):
            try:
                put_turn(client, "a", range(6), turn)
            except znear.OutcomeUnknown:  # The killed node may have been taking a part.
                put_turn(client, "a", range(6), turn)

        for round in range(ROUNDS):
            (node := cluster.add(round % 2)).wait_until_ready()
            with repeating(write), ThreadPoolExecutor(1) as pool:
                taking = pool.submit(back_up_until_killed, node)
                time.sleep(0.5)
                node.kill()
                taking.result()
            client.backup(tmp_path / f"backup-{round}")
            assert len(set(*turns_in(start, tmp_path / f"backup-{round}", "a"))) == 1


# ---- Restores ----


def catalog_of(node):
    with znear.connect(node.address) as client:
        return {info.name: info.points for info in client.list()}


@not_sanitized
@pytest.mark.parametrize("shards", [1, 2])
def test_a_restore_fits_where_a_full_source_did(new_cluster, tmp_path, shards):
    random, limit = np.random.default_rng(1), ("--max-memory", "60M" if ROUNDS else "6M")
    with new_cluster(shards) as source, znear.connect(source.fill(1, *limit).addresses) as client:
        client.index("empty").create(2)
        index, rows = client.index("a").create(3), 1 << 14
        while rows > 100:
            try:
                index.put(random.integers(0, 1 << 40, rows), random.random((rows, 3)), {"n": np.arange(rows)})
            except (znear.NoMemory, znear.OutcomeUnknown):
                rows //= 2

        def backs_up():
            with suppress(znear.NoMemory):  # A node that is full has none to spare while it saves a snapshot.
                return client.backup(tmp_path / "backup")

        wait_for(backs_up)
        held = catalog_of(source.nodes[0])
    with new_cluster(shards) as target:
        for shard in range(shards):
            target.add(shard, *limit, *["--restore", tmp_path / "backup"] * (shard == shards - 1))
        assert catalog_of(target.wait_until_ready().nodes[0]) == held


@pytest.fixture
def large_backup(server, client, tmp_path):
    """A small index, a polytope, and then 28 MB."""
    client.index("a").create(1).put(range(10), np.zeros((10, 1)))
    client.polytope("b").create([[1, 1], [-1, 1]], eps=0.1)
    texts = [f"{number:04}" * 1000 for number in range(7000)]
    client.index("c").create(1).load(np.zeros((len(texts), 1)), fields={"text": texts})
    client.backup(tmp_path / "backup")
    return tmp_path / "backup", catalog_of(server)


@not_sanitized
def test_a_restore_that_fails_leaves_nothing_and_can_be_repeated(new_cluster, large_backup):
    backup, held = large_backup
    with new_cluster(1) as cluster:
        [other] = cluster.fill(1).nodes
        refusal = refusal_at_start(cluster.add(0, "--max-memory", "1M", "--restore", backup))
        assert catalog_of(other) == {} and "nothing was restored" in refusal and "--max-memory" in refusal
        cluster.add(0, "--restore", backup).wait_until_ready()
        assert catalog_of(other) == held


@not_sanitized
def test_no_node_shows_a_part_of_a_restore_and_a_killed_one_can_be_repeated(nats, new_cluster, large_backup):
    backup, held = large_backup
    limit = "--max-memory", "1M"  # With what a restore may add, there is no room for what the first one leaves.
    with new_cluster(2) as cluster:
        other = cluster.fill(1, *limit).nodes[0]
        killed = cluster.add(1, *limit, "--restore", backup)

        def look(_):
            assert catalog_of(other) in ({}, held)

        def logged_bytes():
            return nats.ask(f"$JS.API.STREAM.INFO.{cluster.name}-log-0")["state"]["bytes"]

        with repeating(look):
            wait_for(lambda: logged_bytes() > 10e6)
            killed.kill()
            if catalog_of(other) == {}:  # Else the kill came too late.
                cluster.add(1, *limit, "--restore", backup).wait_until_ready()
        assert [catalog_of(node) for node in cluster.nodes[:2]] == [held, held]


def test_a_restore_never_mixes_with_what_a_client_made(new_cluster):
    with new_cluster(2) as cluster:
        first = cluster.fill(1).nodes[0]
        with znear.connect(first.address) as client:
            client.polytope("mine").create([[1, 1], [-1, 1]], eps=0.1)  # A node of shard 1 cannot see this.
        backup = ROOT / "tests" / "formats" / "2" / "all.backup"
        assert "already holds data" in refusal_at_start(cluster.add(1, "--restore", backup))
        assert list(catalog_of(first)) == ["mine"]
