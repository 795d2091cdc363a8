"""Looking after a cluster: snapshots, backups, lost streams, full or missing shards, and the way to NATS."""

import itertools
import json
import shutil
import struct
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import pytest

import znear
from cluster_support import Cable, await_ready, long_form, needs_nats, not_sanitized, refusal_at_start
from cluster_support import running_cluster, running_nats, why_not_ready
from conftest import BIN, ROOT, run_program, wait_for
from local_cluster import free_ports
from nats_support import SyncReports, report

pytestmark = [needs_nats, not_sanitized]

NAMES = (f"c{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def nats(tmp_path_factory):
    with running_nats(tmp_path_factory.mktemp("nats"), 1) as running:
        yield running


@pytest.fixture
def pair(nats, tmp_path):
    """Two shards, as yet without nodes."""
    with running_cluster(tmp_path, nats, 2, next(NAMES)) as cluster:
        yield cluster


def export(node, name="a", *options):
    done = run_program("znear", "--server", node.address, "export", name, *options)
    assert done.returncode == 0, done.stderr
    return sorted(done.stdout.splitlines())


def count_snapshots(node):
    return node.messages().count("stored a snapshot")


def test_new_and_absent_nodes_start_from_a_snapshot(nats, pair):
    random = np.random.default_rng(1)
    with Cable(nats.servers[0].port) as cable:
        absent = pair.add(1, "--snapshot-after", "64K", through=[cable.port])
        first, second = pair.fill(1, "--snapshot-after", "64K").nodes[1:]
        with znear.connect(second.address) as client:
            client.index("gone").create(1)
            index = client.index("a").create(2)
            index.put([1 << 40], [[0, 0]])
            assert export(absent) == export(first)
            cable.deaf = True  # So its own last batch is logged, and ends up inside the snapshot.
            wait_for(lambda: "lost the connection" in absent.messages())
            client.index("gone").drop()
            index.delete([1 << 40])
            for turn in range(200):
                index.put(random.permutation(5000)[:2000], random.random((2000, 2)), {"turn": np.full(2000, turn)})
                if count_snapshots(second) >= 3:
                    break
            assert nats.ask(f"$JS.API.STREAM.INFO.{pair.name}-log-1")["state"]["first_seq"] > 1
            cable.deaf = False
            new = pair.add(1)
            await_ready(absent, new)
            assert all("loaded the snapshot" in node.messages() for node in (absent, new))
        with znear.connect(absent.address) as client:
            assert [info.name for info in client.list()] == ["a"]
            client.index("a").put([7], [[0.5, 0.5]], {"late": [1]})
            assert list(client.index("a").put(None, [[0, 0]]).new_ids) == [(1 << 40) + 1]
        assert export(absent) == export(new) == export(second) == export(first)
        assert absent.stop() == 0


@pytest.mark.parametrize("options", [[], ["--allow-unsynced-log"]], ids=["purged", "message by message"])
def test_the_streams_are_trimmed_behind_snapshots(nats, pair, options):
    with SyncReports(nats.servers[0].port, [report()]):
        pair.add(0)
        node = pair.add(1, "--snapshot-after", "16K", *options, unsynced=False)
        with znear.connect(pair.wait_until_ready().addresses) as client:
            index, turns = client.index("a").create(1), itertools.count()
            wait_for(lambda: index.put(range(999), np.full((999, 1), next(turns))) and count_snapshots(node) >= 3)
        for stream in "log", "snapshots":
            assert nats.ask(f"$JS.API.STREAM.INFO.{pair.name}-{stream}-1")["state"]["first_seq"] > 1
        (new := pair.add(1)).wait_until_ready()
        assert export(new) == export(node) and node.stop() == 0


def test_backups_move_between_one_server_and_any_number_of_shards(nats, pair, start, tmp_path):
    alone, points = start("--memory-only"), np.random.default_rng(1).random((60_000, 3))
    with znear.connect(alone.address) as client:
        client.index("a").create(3).load(points, fields={"n": np.arange(len(points))})
        client.index("b").create(metric="geo", text_ids=True).put(["x", "y"], [[1, 2], [3, 4]], ttl=3600)
        client.polytope("p").create([[1, 1], [-1, 1]], eps=0.1)
    alone.run("backup", tmp_path / "one")
    (tmp_path / "torn").write_bytes((tmp_path / "one").read_bytes()[:-40])
    pair.add(1)
    assert "cut short" in refusal_at_start(pair.add(0, "--restore", tmp_path / "torn"))
    (node := pair.add(0, "--restore", tmp_path / "one")).wait_until_ready()
    assert "already holds data" in refusal_at_start(pair.add(0, "--restore", tmp_path / "one"))
    with znear.connect(node.address) as client:
        for number in range(1 << 30, (1 << 30) + 8):  # Whichever shard has the last, the backup has the counter.
            client.index("a").put([number], [[0, 0, 0]])
            client.index("a").delete([number])
        client.backup(tmp_path / "two")
    with running_cluster(tmp_path, nats, 3, next(NAMES)) as three:
        three.add(0), three.add(1), three.add(2, "--restore", tmp_path / "two")
        with znear.connect(three.wait_until_ready().addresses) as client:
            client.backup(tmp_path / "three")
    again = start("--data", "again", "--restore", tmp_path / "three")
    assert all(export(again, name) == export(alone, name) for name in "ab")
    with znear.connect(again.address) as client:
        assert list(client.index("a").put(None, [[0, 0, 0]]).new_ids) == [(1 << 30) + 8]
        assert list(client.polytope("p").contains([[0], [2]])) == [True, False]


def test_a_node_never_follows_an_empty_log_at_the_same_address(tmp_path):
    with running_nats(tmp_path, 1) as nats, running_cluster(tmp_path, nats, 1) as cluster:
        [old], [server] = cluster.fill(1).nodes, nats.servers
        with znear.connect(old.address) as client:
            client.index("a").create(2, text_ids=True).put(["a"], [[1, 0]])
        server.kill()
        shutil.rmtree(server.folder / "store")
        server.start()
        (new := cluster.add(0)).wait_until_ready()
        with znear.connect(new.address) as client:
            client.index("a").create(2, text_ids=True).put(["b"], [[2, 0]])
        wait_for(lambda: "belongs to" in why_not_ready(old))
        assert export(new) == ["b,2,0", "id,x0,x1"] and export(old, "a", "--stale") == ["a,1,0", "id,x0,x1"]
        assert old.stop() == 0
        old.start()
        assert "belongs to" in refusal_at_start(old)


def test_a_node_stops_following_a_log_that_went_back(tmp_path):
    with running_nats(tmp_path, 1) as nats, running_cluster(tmp_path, nats, 1) as cluster:
        [node], [server] = cluster.fill(1).nodes, nats.servers
        server.stop()
        shutil.copytree(server.folder / "store", tmp_path / "earlier")
        server.start()
        await_ready(node)
        with znear.connect(node.address) as client:
            index = client.index("a").create(1)
            for number in range(20):
                index.put([number], [[0]])
        server.kill()
        shutil.rmtree(server.folder / "store")
        (tmp_path / "earlier").rename(server.folder / "store")
        server.start()
        wait_for(lambda: "has gone back" in why_not_ready(node))


def test_a_node_whose_clock_runs_ahead_expires_nothing_early_for_the_others(nats, tmp_path):
    era = int(time.time() * 1000) >> 32  # the high half of a time in milliseconds; the next is 50 days on
    now, later = struct.pack("<I", era), struct.pack("<I", era + 1)
    with running_cluster(tmp_path, nats, 1, next(NAMES)) as cluster:
        [node] = cluster.fill(1).nodes
        with Cable(nats.servers[0].port, lambda data: data.replace(now, later)) as cable:
            with znear.connect(node.address) as client:
                index = client.index("a").create(1)
                index.put([1], [[0]], ttl=3600)
                hasty = cluster.add(0, through=[cable.port])
                hasty.wait_until(lambda: "s ahead of NATS's" in hasty.messages())
                assert why_not_ready(hasty) and index.count() == 1
            hasty.kill()


def test_a_node_refuses_what_is_not_its_own(nats, pair, tmp_path):
    first, _ = pair.fill(1).nodes
    with znear.connect(first.address) as client:
        client.index("a").create(1)
    assert "with 2 shards" in refusal_at_start(pair.add(0, "--shard", "0/3"))
    first.stop()
    folder = first.folder / "znear-data"
    assert "not to" in refusal_at_start(pair.add(1, "--data", folder))
    assert "needs --cluster" in run_program("zneard", "--listen", "127.0.0.1:0", "--data", folder).stderr
    assert nats.ask(f"$JS.API.STREAM.DELETE.{pair.name}-log-1")["success"]
    assert "is missing" in refusal_at_start(pair.add(1))
    for wrong in "--shard 0/2", "--cluster x --shard 2/2", "--cluster x --shard 0/65", "--cluster x --cluster-name a.b":
        assert run_program("zneard", *wrong.split()).returncode == 2
    if not nats.syncs:
        unsynced = run_program("zneard", "--listen", "127.0.0.1:0", "--memory-only", *nats.options())
        assert unsynced.returncode == 1 and "--allow-unsynced-log" in unsynced.stderr


def test_nodes_follow_the_last_of_racing_creations_of_the_first_stream(nats, tmp_path):
    name, creations = next(NAMES), itertools.count(1)

    def let_a_rival_land(data):
        """As clustered NATS may do with a creation that it took before it had applied the node's own."""
        if b"$JS.API.STREAM.CREATE" in data and next(creations) == 2:
            config = nats.ask(f"$JS.API.STREAM.INFO.{name}-log-0")["config"]
            rival = json.dumps(config).replace(config["description"].split()[2], "00000000000000ff")
            assert "error" not in nats.ask(f"$JS.API.STREAM.UPDATE.{name}-log-0", rival.encode())
        return data

    with Cable(nats.servers[0].port, let_a_rival_land) as cable, running_cluster(tmp_path, nats, 1, name) as cluster:
        cluster.add(0, through=[cable.port]).wait_until_ready()
        await_ready(*cluster.fill(1).nodes)
        assert "00000000000000ff" in nats.ask(f"$JS.API.STREAM.INFO.{name}-snapshots-0")["config"]["description"]


def call(port, method, path, body=None):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as line:
        line.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"} if body else {})
        answer = line.getresponse()
        return answer.status, answer.read().decode()


def test_a_full_or_missing_shard_gives_errors_and_no_partial_answers(pair, connect):
    [http] = free_ports(1)
    roomy, full, replica = pair.add(0, "--http", f"127.0.0.1:{http}"), pair.add(1, "--max-memory", "1K"), pair.add(0)
    pair.wait_until_ready()
    with znear.connect(roomy.address) as client:
        index, ids = client.index("a").create(1), np.arange(1000, 101_000)
        with pytest.raises(znear.OutcomeUnknown, match="rows were not applied .*max-memory") as caught:
            index.put(ids, ids[:, None])
        refused = ids[list(caught.value.unapplied_rows)]
        taken = np.setdiff1d(ids, refused)
        assert 45_000 < len(refused) < 55_000 and caught.value.unknown_rows == ()
        assert (np.sort(index.range().ids) == taken).all() and export(replica) == export(full)
        rows = [{"id": id, "point": [id]} for id in ids[:20_000].tolist()]
        status, text = call(http, "POST", "/v1/indexes/a/points", {"rows": rows})
        assert (
            status == 500 and json.loads(text)["error"]["unapplied_rows"] == (refused[refused < 21_000] - 1000).tolist()
        )

        full.stop()
        for request in index.count, client.list, index.drop, lambda: index.nearest([0]), lambda: index.get(ids):
            with pytest.raises(znear.Unavailable, match="shard 1 has no live node"):
                request()
    wire = connect(roomy)
    assert wire.try_to(index="a", write={"changes": [{"action": "DELETE", "ids": ids.tolist()}]}) == "UNAVAILABLE"
    deleted = wire.ask(index="a", write={"changes": [{"action": "DELETE", "ids": taken.tolist()}]})
    assert deleted.written.applied == len(taken)


def test_a_drop_that_reached_only_the_first_shard_is_finished_and_not_repeated(nats, pair):
    first, second = pair.fill(1).nodes
    number = (first.folder / "znear-data" / "cluster").read_text().split()[0]
    entry = struct.pack("<II4Q", 16, 1, 0, 0, 0, 0) + struct.pack("<IHH8s", 16, 2, 1, b"a")
    message = struct.pack("<IIQQqQQ", 1, 0, 77, 1, int(time.time() * 1000), 0, len(entry)) + entry
    with znear.connect(second.address) as client:
        index = client.index("a").create(1)
        index.put(range(50), np.zeros((50, 1)))
        assert "seq" in nats.ask(f"{pair.name}.{number}.log.0.batch", message)  # as by a node that then died
        wait_for(lambda: run_program("znear", "--server", first.address, "info", "a").returncode != 0)
        with pytest.raises(znear.NotFound):
            index.count()
        with pytest.raises(znear.NotFound):
            index.put(range(50), np.zeros((50, 1)))
        index.create(2).put([1], [[0, 0]])
        assert "seq" in nats.ask(f"{pair.name}.{number}.log.0.batch", message)  # as by a retry that was held up
        assert index.count() == 1


def make_certificate(folder, name, hosts):
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
    command += f" -addext subjectAltName={hosts} -keyout {name}.key -out {name}.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.pem"


def test_nats_is_reached_with_credentials_and_tls(tmp_path):
    good, other = make_certificate(tmp_path, "good", "DNS:localhost"), make_certificate(tmp_path, "other", "DNS:other")
    (tmp_path / "right").write_text("node:open sesame\n")
    (tmp_path / "wrong").write_text("node:shut\n")
    settings = f'tls {{cert_file: "{good}", key_file: "{tmp_path}/good.key"}}\n'
    settings += 'authorization {users: [{user: node, password: "open sesame"}]}'
    with running_nats(tmp_path, 1, settings) as nats, running_cluster(tmp_path, nats, 1) as cluster:

        def add(host, credentials, ca):
            url = f"nats://{host}:{nats.servers[0].port}"
            return cluster.add(0, "--cluster", url, "--cluster-credentials", tmp_path / credentials, "--cluster-ca", ca)

        add("localhost", "right", good).wait_until_ready()
        assert "uthoriz" in refusal_at_start(add("localhost", "wrong", good))
        assert "SSL" in refusal_at_start(add("localhost", "right", other))
        assert "SSL" in refusal_at_start(add("127.0.0.1", "right", good))
        assert "not in a URL" in refusal_at_start(add("node:secret@localhost", "right", good))
        exposed = cluster.add(
            0, "--cluster", f"nats://0.0.0.0:{nats.servers[0].port}"
        )  # This machine, but no loopback.
        assert "beyond loopback" in refusal_at_start(exposed)


@long_form
def test_the_local_cluster_starts_and_stops():
    command = [sys.executable, "-B", ROOT / "deploy/cluster/local_cluster.py", "--port=0", "--zneard", BIN / "zneard"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
        try:
            addresses = next(line for line in script.stdout if "ZNEAR_SERVER" in line).split("=")[1].strip()
            with znear.connect(addresses) as client:
                assert client.index("a").create(1).put([1, 2, 3], [[1], [2], [3]]).applied == 3
        finally:
            script.terminate()
    assert script.returncode == 0
    with pytest.raises(znear.Unavailable):
        znear.connect(addresses, wait=0)


def test_a_stream_is_lazy_and_fails_when_a_node_that_holds_it_dies(pair, connect):
    first, second = pair.fill(1).nodes
    with znear.connect(first.address) as client:
        client.index("a").create(2).load(np.random.default_rng(1).random((50_000, 2)))
    wire = connect(first)
    reply = wire.ask(index="a", stream={"points": {"coordinates": [0, 0]}, "credit": 5, "select": {"stats": True}})
    assert reply.more and 0 < reply.rows.points_examined < 5000
    second.kill()
    while reply.more:
        reply = wire.ask(credit={"rows": len(reply.rows.ids)})
    assert wire.code(reply) == "UNAVAILABLE" and "held the stream" in reply.error.message


@long_form
def test_http_is_served_by_any_node_and_says_when_one_is_not_ready(nats, pair):
    near, far = free_ports(2)
    with Cable(nats.servers[0].port) as cable:
        pair.add(0, "--http", f"127.0.0.1:{near}")
        node = pair.add(1, "--http", f"127.0.0.1:{far}", through=[cable.port])
        pair.wait_until_ready()
        assert call(near, "PUT", "/v1/indexes/a", {"dimension": 1})[0] == 200
        for number in range(8):
            assert call(far, "PUT", f"/v1/indexes/a/points/{number}", {"point": [number]})[0] == 200
        assert call(near, "GET", "/v1/indexes/a/nearest?point=0") == call(far, "GET", "/v1/indexes/a/nearest?point=0")
        assert len({json.loads(call(node, "GET", "/v1/indexes/a")[1])["identity"] for node in (near, far)}) == 1
        assert call(near, "GET", "/v1/indexes/a/stream?point=0")[1].count("distance") == 8
        assert call(far, "GET", "/readyz")[0] == 200
        cable.cut = True
        assert call(far, "GET", "/v1/indexes/a/nearest?point=0")[0] == 503
        assert (call(far, "GET", "/readyz")[0], call(far, "GET", "/healthz")[0]) == (503, 200)
        node.kill()


def test_a_log_may_hold_format_1_but_no_format_from_a_later_release(nats, tmp_path):
    def log_a_create(format, sender):
        """Of the 1-D index `a`, laid out as docs/storage.md says."""
        record = struct.pack("<IHH8sIIIHHdQ", 48, 1, 1, b"a", 1, 0, 0, 0, 0, 0, 0)
        entry = struct.pack("<IIQQQQ", len(record), 1, 0, 0, 0, 0) + record
        head = struct.pack("<IIQQqQQ", format, 0, sender, 1, 0, 0, len(entry))
        [subjects] = nats.ask(f"$JS.API.STREAM.INFO.{cluster.name}-log-0")["config"]["subjects"]
        assert "seq" in nats.ask(subjects.replace("*", "batch"), head + entry)

    with running_cluster(tmp_path, nats, 1, next(NAMES)) as cluster:
        [node] = cluster.fill(1).nodes
        log_a_create(format=1, sender=1)
        wait_for(lambda: run_program("znear", "--server", node.address, "info", "a").returncode == 0)
        assert export(node) == ["id,x0"]
        log_a_create(format=3, sender=2)
        wait_for(lambda: "the log has format 3" in why_not_ready(node))
