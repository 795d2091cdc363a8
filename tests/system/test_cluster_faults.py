"""Clients write, read, claim and watch while nodes and NATS servers are killed, frozen and cut off. Their history is
checked afterwards.

Each writer raises the version of its own points, whose positions follow from that version. It also adds a tagged row
without an id, which would show twice if a write were ever applied twice. Each claim writes a ticket of its own."""

import bisect
import itertools
import random
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack

import numpy as np
import pytest

import znear
from cluster_support import ROUNDS, Cable, StoppableClocks, await_ready, frozen, long_form, needs_nats, not_sanitized
from cluster_support import running_cluster, running_nats, why_not_ready
from conftest import BIN, wait_for

pytestmark = [needs_nats, not_sanitized]

WRITERS, POINTS_EACH, SEATS = 2, 12, 50_000
IDS = np.arange(WRITERS * POINTS_EACH)
EVERYTHING = znear.Select(points=True, fields=True)


def position(ids, versions):
    return ((ids * 7 + versions * 13) % 31)[:, None].astype(float)


class Load:
    """Writers, readers, claimers and watchers on threads, each preferring another node."""

    def __init__(self, cluster, threaded=True):
        self.writes = [[] for _ in range(WRITERS)]  # (start, end, outcome) of versions 1, 2, ...
        self.tags, self.reads, self.failures = {}, [], []
        self.tickets, self.claims, self.won = itertools.count(1), {}, {}  # by ticket: the outcome, and the seat
        self.sightings, self.watched = [], [{}, {}]  # (end, rows) of the watches' parts, and each one's members
        self.successes, self.stopping, self.writing = Counter(), False, True
        with znear.connect(cluster.addresses) as client:
            client.index("points").create(1).put(IDS, position(IDS, 0), {"version": 0 * IDS})
            client.index("tags").create(1)
            client.index("seats").create(1).load(np.arange(SEATS)[:, None], fields={"ticket": np.zeros(SEATS, int)})
        addresses = [node.address for node in cluster.nodes]
        roles = [(self.write, number) for number in range(WRITERS)] + [(self.read, number) for number in range(4)]
        roles += [(step, number) for step in (self.claim, self.watch) for number in (1, 2)]
        self.threads = [
            threading.Thread(target=self.run, args=(step, number, ",".join(addresses[number:] + addresses[:number])))
            for step, number in roles * threaded
        ]
        for thread in self.threads:
            thread.start()

    def run(self, step, number, addresses):
        while not self.stopping:
            try:
                with znear.connect(addresses, timeout=30) as client:  # Afresh, to return to the preferred node.
                    for _ in range(5):
                        step(client, number)
                        self.successes[threading.current_thread()] += 1
                        time.sleep(0.005)
            except (znear.Unavailable, znear.OutcomeUnknown, znear.Timeout):
                time.sleep(0.05)
            except Exception as error:
                return self.failures.append(error)

    @staticmethod
    def attempt(write, note):
        start, outcome = time.monotonic(), "refused"
        try:
            write()
            outcome = "done"
        except znear.OutcomeUnknown:
            outcome = "unknown"
            raise
        finally:
            note((start, time.monotonic(), outcome))

    def write(self, client, number):
        if not self.writing:
            return
        ids, versions = IDS[number::WRITERS], np.full(POINTS_EACH, len(self.writes[number]) + 1)
        self.attempt(
            lambda: client.index("points").put(ids, position(ids, versions), {"version": versions}, if_newer="version"),
            self.writes[number].append,
        )
        tag = int(versions[0]) * WRITERS + number
        self.attempt(lambda: client.index("tags").put(None, [[tag]]), lambda noted: self.tags.update({tag: noted[2]}))

    def read(self, client, _):
        index, start, way = client.index("points"), time.monotonic(), random.randrange(3)
        if way == 0:
            parts = [index.get(IDS, select=EVERYTHING)]
        elif way == 1:
            parts = [index.nearest([0], len(IDS) + 1, select=EVERYTHING)]
        else:
            parts = list(index.stream_batches([0], select=EVERYTHING))
        rows = [
            row for part in parts for row in zip(part.points[:, 0], part.ids.tolist(), part.fields["version"].tolist())
        ]
        self.reads.append((start, time.monotonic(), way > 0, rows))

    def claim(self, client, _):
        ticket = next(self.tickets)

        def claim_one():
            [self.won[ticket]] = client.index("seats").claim([0], {"ticket": ticket}, where="ticket = 0").ids.tolist()

        self.attempt(claim_one, lambda noted: self.claims.update({ticket: noted[2]}))

    def watch(self, client, number):
        """One watch for good, which the client opens again after each fault."""
        members = self.watched[number - 1]
        with client.watcher() as watcher:
            watcher.add(0, client.index("points"), select=EVERYTHING, moves=True)
            while not self.stopping:
                if (part := watcher.next(0.1)) is None:
                    continue
                rows = [(event.point[0], event.id, event.fields["version"]) for event in part.events]
                self.sightings.append((time.monotonic(), rows))
                for event in part.events:
                    assert event.kind == ("move" if event.id in members else "enter")
                    assert event.fields["version"] >= members.get(event.id, 0), "a watch went back"
                    members[event.id] = event.fields["version"]
                self.successes[threading.current_thread()] += 1

    def await_watches(self, client):
        """Once the writes have stopped, each watch must come to the stored state."""
        self.writing = False

        def have_caught_up():
            stored = client.index("points").get(IDS, select=EVERYTHING).fields["version"].tolist()
            return self.failures or all(members == dict(enumerate(stored)) for members in self.watched)

        wait_for(have_caught_up, 60)

    def await_progress(self):
        before = self.successes.copy()
        wait_for(lambda: self.failures or all(self.successes[each] > before[each] + 8 for each in self.threads), 120)
        assert not self.failures

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stopping = True
        for thread in self.threads:
            thread.join()

    def check(self):
        assert not self.failures
        acknowledged = [
            [(0, 0)] + [(end, version) for version, (_, end, outcome) in enumerate(writes, 1) if outcome == "done"]
            for writes in self.writes
        ]
        for start, end, is_sorted, rows in self.reads:
            assert sorted(id for _, id, _ in rows) == list(IDS) and (not is_sorted or rows == sorted(rows))
            for _, id, version in rows:
                done = acknowledged[id % WRITERS]
                assert version >= done[bisect.bisect(done, (start,)) - 1][1], "an acknowledged write does not show"
        for end, rows in [(end, rows) for _, end, _, rows in self.reads] + self.sightings:
            for place, id, version in rows:
                assert place == position(np.array([id]), version)[0, 0]
                if version > 0:
                    began, _, outcome = self.writes[id % WRITERS][version - 1]
                    assert began < end and outcome != "refused", "a write shows that should not"
        self.check_reads_never_go_back()

    def check_reads_never_go_back(self):
        """What a watch has shown counts too, though its events may be late."""
        reads = self.reads + [(None, end, False, rows) for end, rows in self.sightings]
        events = [(read[which], which, at) for at, read in enumerate(reads) for which in (0, 1) if read[which]]
        seen, floors = Counter(), {}
        for _, is_end, number in sorted(events):
            if not is_end:
                floors[number] = seen.copy()
                continue
            for _, id, version in reads[number][3]:
                assert number not in floors or version >= floors[number][id], "a later read saw an earlier version"
                seen[id] = max(seen[id], version)

    def check_claims(self, client):
        rows = client.index("seats").range(where="ticket > 0", select=EVERYTHING)
        tickets = rows.fields["ticket"].tolist()
        seats = dict(zip(tickets, rows.ids.tolist()))
        assert len(seats) == len(tickets), "a claim took two seats"
        assert self.won and self.won.items() <= seats.items(), "a seat was given twice, or was lost"
        assert all(self.claims[ticket] != "refused" for ticket in tickets), "a refused claim took a seat"

    def check_tags(self, client):
        stored = Counter(client.index("tags").range(select=EVERYTHING).points[:, 0].astype(int).tolist())
        allowed = {"done": [1], "refused": [0], "unknown": [0, 1]}
        assert set(stored) <= set(self.tags)
        assert [tag for tag, outcome in self.tags.items() if stored[tag] not in allowed[outcome]] == []


def kill_and_start(load, programs, meanwhile=True):
    for program in programs:
        program.process.kill()
    for program in programs:
        program.process.wait()
    if meanwhile:
        load.await_progress()
    for program in programs:
        program.start()


def cut_off(load, node, cables):
    for cable in cables:
        cable.cut = True
    wait_for(lambda: "not ready" in why_not_ready(node))
    if ROUNDS:  # The writer on that node waits until its write is given up.
        load.await_progress()
    for cable in cables:
        cable.cut = False


def freeze(load, node):
    with frozen(node):
        load.await_progress() if ROUNDS else time.sleep(1.5)  # That is longer than its lease.


@pytest.mark.parametrize("shard_count", [2, pytest.param(1, marks=long_form)])
def test_faults_lose_nothing_and_give_no_wrong_answer(tmp_path, shard_count):
    with running_nats(tmp_path, 3) as nats, ExitStack() as stack:
        cables = [stack.enter_context(Cable(server.port)) for server in nats.servers]
        cluster = stack.enter_context(running_cluster(tmp_path, nats, shard_count))
        for number in range(4):
            through = [cable.port for cable in cables] if number == 1 else []
            cluster.add(number % shard_count, "--snapshot-after", "100K", "--threads", 1, through=through)
        nodes = cluster.wait_until_ready().nodes
        victims, shards = itertools.cycle(nodes), itertools.cycle(range(shard_count))
        faults = [
            lambda: kill_and_start(load, [next(victims)]),
            lambda: freeze(load, next(victims)),
            lambda: cut_off(load, nodes[1], cables),
            lambda: kill_and_start(load, [nats.leader_of(f"znear-log-{next(shards)}")]),
            lambda: kill_and_start(load, [*nats.servers, *nodes], meanwhile=False),
        ]
        with Load(cluster) as load:
            load.await_progress()
            for fault in faults * max(ROUNDS, 1):
                fault()
                await_ready(*nodes)
                load.await_progress()
            with znear.connect(cluster.addresses) as client:
                load.await_watches(client)
        exports = set()
        for node in nodes:  # Each answers for its own shard from its own copy.
            with znear.connect(node.address) as client:
                load.read(client, 0)
                load.check_tags(client)
                load.check_claims(client)
            for name in "points", "tags", "seats":
                listed = subprocess.run([BIN / "znear", "--server", node.address, "export", name], capture_output=True)
                assert listed.returncode == 0, listed.stderr
                exports.add((name, *sorted(listed.stdout.splitlines())))
        assert len(exports) == 3
        load.check()
        outcomes = Counter(outcome for writes in load.writes for *_, outcome in writes)
        print(f"{len(load.reads)} reads; {len(load.won)} claims; {len(load.sightings)} parts; writes: {dict(outcomes)}")


def test_the_history_shows_a_stale_read_if_every_clock_of_a_node_stops(tmp_path):
    """That breaks the one assumption of leases, and so proves that the checks above can fail."""
    with running_nats(tmp_path, 1) as nats, Cable(nats.servers[0].port) as cable, ExitStack() as stack:
        cluster, clocks = stack.enter_context(running_cluster(tmp_path, nats, 1)), StoppableClocks(tmp_path)
        near = cluster.add(0)
        with clocks.preloaded():
            far = cluster.add(0, through=[cable.port])
        load = Load(cluster.wait_until_ready(), threaded=False)

        def reads_after_a_pause():
            await_ready(far)
            with znear.connect(near.address) as writer, znear.connect(far.address, wait=0) as reader:
                load.write(writer, 0)
                load.read(reader, 0)
                load.check()
                with clocks.frozen(far, ["monotonic", "boot", "day"]):
                    cable.cut = True
                    load.write(writer, 0)
                try:
                    return load.read(reader, 0) or True
                except znear.Unavailable:  # What was left of its lease ran out first.
                    return False
                finally:
                    cable.cut = False

        wait_for(reads_after_a_pause, 120)
        with pytest.raises(AssertionError, match="an acknowledged write does not show"):
            load.check()


def test_a_node_that_is_cut_off_gives_stale_data_only_when_asked(tmp_path, connect):
    with running_nats(tmp_path, 1) as nats, Cable(nats.servers[0].port) as cable:
        with running_cluster(tmp_path, nats, 1) as cluster:
            far, near = cluster.add(0, through=[cable.port]), cluster.add(0)
            with znear.connect(cluster.wait_until_ready().addresses) as roaming, znear.connect(near.address) as writer:
                wire, query = connect(far), {"index": "a", "nearest": {"points": {"coordinates": [0]}}}
                writer.index("a").create(1).put([1], [[1]])
                assert wire.ask(**query).rows.distances == [1]
                command = [BIN / "znear", "--server", cluster.addresses, "nearest", "a", "--queries", "-"]
                with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as asking:
                    cable.cut = True
                    writer.index("a").put([1], [[2]])
                    error = wire.ask(**query).error
                    assert error.not_ready and "not ready" in error.message
                    assert asking.communicate("0\n", timeout=60)[0].splitlines()[1:] == ["0,1,2"]
                assert wire.ask(index="a", drop={}).error.not_ready
                assert wire.ask(stale=True, **query).rows.distances == [1]
                assert roaming.index("a").nearest([0]).distances == pytest.approx([2])
                cable.cut = False
                await_ready(far)
                assert wire.ask(**query).rows.distances == [2]
