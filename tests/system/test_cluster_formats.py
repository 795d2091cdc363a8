"""tests/formats/1/cluster has the streams of two shards, each with a snapshot and a log after it, and what the first
release exported from them. It must never be made again.

In `early` and `late`, an int beyond 2^53 got into shard 1 as the field `n` widened: before the snapshots, and after.

reordered.json.gz is another cluster, where that happened in `fewer` and `mixed`, which then got more fields before the
snapshots. Shard 0 has n, a, b and n, a, b, t. Shard 1 has n, b and n, t, b, a."""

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
REORDERED = {  # the values of points 9, 12 and 13, of which the first is in shard 0
    "fewer": {"a": [1, None, None], "b": [2, 3, None]},
    "mixed": {"a": [1, None, 4], "b": [2, 3, 5], "t": ["zero", "one", "a text too long to lie in its cell"]},
}


def refill(nats, stream):
    name = stream["config"]["name"]
    assert "error" not in nats.ask(f"$JS.API.STREAM.CREATE.{name}", json.dumps(stream["config"]).encode())
    trimmed = itertools.repeat((stream["messages"][0][0], ""), stream["first"] - 1)
    for sequence, (subject, data) in enumerate([*trimmed, *stream["messages"]], 1):
        assert nats.ask(subject, base64.b64decode(data))["seq"] == sequence
    if stream["first"] > 1:
        assert nats.ask(f"$JS.API.STREAM.PURGE.{name}", json.dumps({"seq": stream["first"]}).encode())["success"]


@pytest.fixture
def cluster(tmp_path, request):
    streams = WRITTEN / getattr(request, "param", "streams.json.gz")
    with running_nats(tmp_path, 1) as nats, running_cluster(tmp_path, nats, 2, "released") as running:
        nats.servers[0].wait_until_ready()
        for stream in json.loads(gzip.decompress(streams.read_bytes())):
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


def check_reordered(server, renames):
    """Each key of `renames` is now called by its value."""
    with znear.connect(server.address) as client:
        for name, columns in REORDERED.items():
            index = client.index(name)
            fields = index.get([9, 12, 13]).fields
            assert {field: fields[renames.get(field, field)].tolist() for field in columns} == columns
            assert list(index.nearest([0], k=20, where=f"{renames.get('b', 'b')} = 3").ids) == [12]
            assert index.get([WIDE_ID]).fields["n_exact_int"].tolist() == [WIDE]


def rename_fields(server, renames):
    for name in REORDERED:
        command(server, "alter", name, *(f"--rename-field={old}={new}" for old, new in renames.items()))


@pytest.mark.parametrize("cluster", ["reordered.json.gz"], indirect=True)
@pytest.mark.parametrize("first", ["search", "swap", "snapshot"])
def test_fields_that_a_shard_had_in_another_order_keep_their_values(cluster, start, tmp_path, first):
    swap = {"a": "b", "b": "a"}
    if first == "search":
        check_reordered(cluster.nodes[1], {})
    if first == "snapshot":
        node = cluster.nodes[1]
        assert node.stop() == 0
        node.command += ["--snapshot-after", "8K"]
        node.start()
        node.wait_until_ready()
        with znear.connect(node.address) as client:
            scan = client.index("scan")
            node.wait_until(lambda: scan.put(range(999), [[0] * 3] * 999) and "stored a snapshot" in node.messages())
        assert node.stop() == 0
        node.start()
        node.wait_until_ready()
    rename_fields(cluster.nodes[0], swap)
    check_reordered(cluster.nodes[1], swap)

    assert cluster.nodes[1].stop() == 0
    cluster.add(1).wait_until_ready()
    rename_fields(cluster.nodes[2], {"a": "c"})
    command(cluster.nodes[2], "backup", tmp_path / "backup")
    for server in cluster.nodes[2], start("--restore", tmp_path / "backup"):
        check_reordered(server, {"a": "b", "b": "c"})
