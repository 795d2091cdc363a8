"""tests/formats/1/cluster has the streams of two shards, each with a snapshot and a log after it, and what the first
release exported from them. It must never be made again.

In `early` and `late`, an int beyond 2^53 got into shard 1 as the field `n` widened: before the snapshots, and after."""

import base64
import gzip
import itertools
import json

import pytest

import znear
from cluster_support import needs_nats, running_cluster, running_nats
from conftest import ROOT, run_program

pytestmark = needs_nats

WRITTEN = ROOT / "tests" / "formats" / "1" / "cluster"
WIDE_ID, WIDE = 10, (1 << 53) + 1
VALUES = {"early": [*range(1, 9), 2.5], "late": [*range(1, 9)]}  # of the other points, whose ids start at 1


def refill(nats, stream):
    name = stream["config"]["name"]
    assert "error" not in nats.ask(f"$JS.API.STREAM.CREATE.{name}", json.dumps(stream["config"]).encode())
    trimmed = itertools.repeat((stream["messages"][0][0], ""), stream["first"] - 1)
    for sequence, (subject, data) in enumerate([*trimmed, *stream["messages"]], 1):
        assert nats.ask(subject, base64.b64decode(data))["seq"] == sequence
    if stream["first"] > 1:
        assert nats.ask(f"$JS.API.STREAM.PURGE.{name}", json.dumps({"seq": stream["first"]}).encode())["success"]


@pytest.fixture
def cluster(tmp_path):
    with running_nats(tmp_path, 1) as nats, running_cluster(tmp_path, nats, 2, "released") as running:
        nats.servers[0].wait_until_ready()
        for stream in json.loads(gzip.decompress((WRITTEN / "streams.json.gz").read_bytes())):
            refill(nats, stream)
        yield running.fill(1)


def command(server, *words):
    done = run_program("znear", "--server", server.address, *words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def check_whole(server):
    for name in "scan", "vans", "vectors":
        assert sorted(command(server, "export", name).splitlines()) == (WRITTEN / name).read_text().splitlines()
    with znear.connect(server.address) as client:
        assert [info.name for info in client.list()] == ["early", "late", "scan", "vans", "vectors", "wedge"]
        assert list(client.polytope("wedge").contains([[0], [2]])) == [True, False]
        for name, values in VALUES.items():
            index = client.index(name)
            assert len(index.nearest([0], k=20).ids) == len(values) + 1
            assert index.get(range(1, len(values) + 1)).fields["n"].tolist() == values
            wide = index.get([WIDE_ID]).fields
            assert (wide["n"].tolist(), wide["n_exact_int"].tolist()) == ([2.0**53], [WIDE])
            assert index.count(where="n_exact_int IS NOT NULL") == 1


@pytest.mark.parametrize("first", ["search", "backup"])
def test_a_cluster_of_the_first_release_opens_whole(cluster, start, tmp_path, first):
    assert all("loaded the snapshot" in node.messages() for node in cluster.nodes)
    if first == "search":
        check_whole(cluster.nodes[1])
    command(cluster.nodes[0], "backup", tmp_path / "backup")
    check_whole(start("--restore", tmp_path / "backup"))
    assert "kept in 'n_exact_int'" in cluster.nodes[1].messages()

    assert cluster.nodes[1].stop() == 0
    cluster.add(1).wait_until_ready()  # It replays a log that has both formats.
    check_whole(cluster.nodes[2])
    with znear.connect(cluster.nodes[2].address) as client:
        assert list(client.index("scan").put(None, [[0, 0, 0]]).new_ids) == [5007]
    command(cluster.nodes[2], "alter", "late", "--drop-field", "n_exact_int")
    assert command(cluster.nodes[0], "export", "late").startswith("id,x0,n\n")


def test_a_blocked_widening_is_mended_by_deleting_the_point(cluster):
    command(cluster.nodes[0], "delete", "early", WIDE_ID)
    with znear.connect(cluster.nodes[1].address) as client:
        assert client.index("late").get([WIDE_ID]).fields["n"].tolist() == [WIDE]
        assert client.index("late").delete([WIDE_ID]).applied == 1
        for name, values in VALUES.items():
            index = client.index(name)
            assert index.sum("n") == sum(values) and list(index.get([1, 4]).fields) == ["n"]
            assert index.put([WIDE_ID], [[0]], {"n": [0.5]}).applied == 1
