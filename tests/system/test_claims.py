"""Upserts and claims, on a server with and without a log, and in a cluster of two shards."""

import csv
import io
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import znear
from cluster_support import needs_nats, running_cluster, running_nats

FREE = "job is null"


@pytest.fixture(params=["memory", "log", pytest.param("cluster", marks=needs_nats)])
def addresses(request, start, tmp_path):
    if request.param != "cluster":
        yield [(start("--memory-only") if request.param == "memory" else start("--data", tmp_path / "data")).address]
        return
    with running_nats(tmp_path, 1) as nats, running_cluster(tmp_path, nats, 2) as cluster:
        nodes = [cluster.add(0), cluster.add(1)]
        cluster.wait_until_ready()
        yield [node.address for node in nodes]


@pytest.fixture
def vans(addresses):
    with znear.connect(addresses[0]) as client:
        yield create_vans(client)


def create_vans(client, kind=None):
    return client.index("vans").create(2, kind=kind, fields={"job": int, "seen": int})


def jobs_in(index, count):
    return index.get(list(range(count))).fields["job"].tolist()


def test_an_upsert_inserts_or_keeps_the_rest(vans):
    assert vans.update(0, [1, 1], {"seen": 5, "job": 7}, upsert=True, if_newer="seen").applied == 1
    assert vans.update([0, 1], [[2, 2], [3, 3]], {"seen": 4}, upsert=True, if_newer="seen").applied == 1
    assert vans.update([0, 2], [[2, 2], [3, 3]], upsert=True, where="job = 7").applied == 1
    assert jobs_in(vans, 2) == [7, None] and vans.count() == 2
    vans.update(0, [2, 2], upsert=True, ttl=0.01)
    time.sleep(0.05)
    vans.update(0, [2, 2], upsert=True)
    assert jobs_in(vans, 1) == [None] and vans.count() == 2


def test_a_claim_that_selects_too_much_takes_nothing(vans):
    vans.put(None, np.zeros((150, 2)), {"note": [f"{van:060000}" for van in range(150)]})
    with pytest.raises(znear.Limit):
        vans.claim([0, 0], {"job": 1}, k=150, select=["note"])
    assert vans.count(where=FREE) == 150


def test_pipelined_upserts_are_judged_in_order(start, connect, tmp_path):
    server = start("--data", tmp_path / "data")
    server.run("create", "vans", "--dim", 2, "--field", "seen:int")
    wire, seen, frames, wanted = connect(server), {}, [], []
    for number, (van, moment) in enumerate(np.random.default_rng(4).integers(1, 40, (500, 2)).tolist(), 1):
        row = {"ids": [van], "points": {"coordinates": [van, moment]}, "columns": [{"name": "seen", "ints": [moment]}]}
        frames.append(
            wire.frame(number, index="vans", write={"changes": [{"action": "UPSERT", "if_newer": "seen", **row}]})
        )
        wanted.append(int(moment > seen.get(van, 0)))
        seen[van] = max(moment, seen.get(van, 0))
    wire.socket.sendall(b"".join(frames))
    assert [wire.receive().written.applied for _ in frames] == wanted


def test_claims_agree_with_a_scan(vans):
    random = np.random.default_rng(1)
    points, jobs = random.random((200, 2)), [None] * 200
    vans.put(range(200), points)
    for job in range(60):
        at, k, within = random.random(2), int(random.integers(1, 8)), random.random() / 2
        distances = np.linalg.norm(points - at, axis=1)
        wanted = [i for i in np.argsort(distances) if jobs[i] is None and distances[i] <= within][:k]
        claimed = vans.claim(at, {"job": job}, k=k, within=within, where=FREE, select=["job"])
        assert claimed.ids.tolist() == wanted and np.allclose(claimed.distances, distances[wanted])
        assert claimed.fields["job"].tolist() == [job] * len(wanted)
        jobs = [job if i in wanted else old for i, old in enumerate(jobs)]
    assert jobs_in(vans, 200) == jobs


def claim_at_one_spot(addresses, count):
    """Eight dispatchers take every van, while each also reports for one. Returns the job of each van."""

    def dispatch(job):
        with znear.connect(addresses[job % len(addresses)]) as client:
            vans, taken = client.index("vans"), []
            while ids := vans.claim([0, 0], {"job": job}, k=1 + job % 3, where=FREE).ids.tolist():
                taken += [(van, job) for van in ids]
                vans.update(job, [job, len(taken)], upsert=True)
            return taken

    with ThreadPoolExecutor(8) as pool:
        taken = sorted(sum(pool.map(dispatch, range(8)), []))
    assert [van for van, _ in taken] == list(range(count))
    return [job for _, job in taken]


def test_no_two_claims_get_one_point(vans, addresses):
    vans.put(range(300), np.random.default_rng(2).random((300, 2)))
    assert claim_at_one_spot(addresses, 300) == jobs_in(vans, 300)


def test_a_claim_may_add_a_field_set_an_expiry_or_be_large(vans):
    vans.put(range(6000), [[i, 0] for i in range(6000)])
    claimed = vans.claim([0, 0], {"driver": "anna", "seen": 0.5}, k=2, ttl=60, select=znear.EVERYTHING)
    stored = vans.get([0, 1])
    assert {name: cells.tolist() for name, cells in claimed.fields.items()} == {
        name: cells.tolist() for name, cells in stored.fields.items()
    }
    assert vans.claim([0, 0], {"job": 1}, k=5000, where=FREE).ids.tolist() == list(range(5000))
    assert vans.count(where=FREE) == 1000


def test_a_wrong_claim_changes_nothing(vans):
    vans.put(0, [0, 0])
    for point, fields, where in ([0, 0], {}, None), ([0, 0], {"job": "a"}, None), ([0, 0], {"job": 1}, "job >"):
        with pytest.raises(znear.Invalid):
            vans.claim(point, fields, where=where)
    with pytest.raises(znear.Invalid):
        vans.claim([0, 0, 0], {"job": 1})
    with pytest.raises(znear.Limit):
        vans.claim([0, 0], {"job": 1}, k=16385)
    assert jobs_in(vans, 1) == [None]


@pytest.mark.parametrize("kind", ["morton", "kdtree", "shifted", "kmeans"])
def test_claims_and_upserts_outlast_a_crash(start, tmp_path, kind):
    server = start("--data", tmp_path / "data")
    with znear.connect(server.address) as client:
        vans = create_vans(client, kind)
        vans.put(range(300), np.random.default_rng(3).random((300, 2)))
        jobs = claim_at_one_spot([server.address], 300)
        vans.put(300, [0, 0], {"job": 9}, ttl=0.01)
        time.sleep(0.02)
        vans.update(300, [0, 0], upsert=True)
    server.kill()
    with znear.connect(start("--data", tmp_path / "data").address) as client:
        vans = client.index("vans")
        assert jobs_in(vans, 301) == jobs + [None] and vans.count() == 301


def test_the_command(server):
    server.run("create", "vans", "--geo", "--ids", "text", "--field", "job:text")
    server.run("update", "vans", "anna", "52,13", "--upsert")
    server.run("update", "vans", "anna", "job=a", "--upsert", status=2)
    claim = "claim", "vans", "52,13", "job=piano", "--where", FREE, "--within", "1km"
    [row] = csv.DictReader(io.StringIO(server.run(*claim).stdout))
    assert [row] == server.rows("nearest", "vans", "52,13") and row["job"] == "piano"
    server.run(*claim, status=1)


def test_json(web):
    web.ask("PUT", "indexes/vans", {"dimension": 2, "fields": [{"name": "job", "type": "int"}]})
    assert web.ask("PATCH", "indexes/vans/points/4", {"point": [3, 4], "upsert": True})["applied"] == 1
    claim = {"point": [0, 0], "where": FREE, "set": {"job": 1}, "fields": ["job"]}
    assert web.ask("POST", "indexes/vans/claim", claim)["results"] == [{"id": "4", "distance": 5, "fields": {"job": 1}}]
    assert web.ask("POST", "indexes/vans/claim", claim)["results"] == []


def test_a_read_only_token_refuses_both(start, connect, tmp_path):
    (tmp_path / "tokens").write_text("r" * 32 + " read-only\n")
    wire = connect(start("--memory-only", "--token-file", tmp_path / "tokens"))
    assert wire.try_to(hello={"token": "r" * 32}) == "OK"
    assert wire.try_to(index="vans", claim={}) == "FORBIDDEN"
    assert wire.try_to(index="vans", write={"changes": [{"action": "UPSERT"}]}) == "FORBIDDEN"
