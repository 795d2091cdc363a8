"""A shard's nodes take turns to save snapshots. If two still overlap, NATS may store the manifests of both."""

import base64
import itertools
import json
import struct
import time

import numpy as np
import pytest

import znear
from cluster_support import Cable, needs_nats, not_sanitized, running_cluster, running_nats
from conftest import wait_for
from test_cluster_care import count_snapshots, export

pytestmark = [needs_nats, not_sanitized]

MANIFEST = struct.Struct("<7Q")


@pytest.fixture
def cluster(tmp_path):
    with running_nats(tmp_path, 1) as nats, running_cluster(tmp_path, nats, 1) as running:
        yield running


def write_until_saved(node, snapshots):
    random = np.random.default_rng(snapshots)
    with znear.connect(node.address) as client:
        wait_for(
            lambda: client.index("a").put(range(999), random.random((999, 2))) and count_snapshots(node) >= snapshots
        )


@pytest.mark.parametrize("ending", ["finishes", "dies"])
def test_a_node_waits_for_the_snapshot_that_another_is_saving(cluster, ending):
    misdirected, stalls = [], True

    def misdirect_pieces(data):
        """The save keeps trying, and the node's heartbeats still pass."""
        if not stalls or b"snapshots.0.piece" not in data:
            return data
        misdirected.append(data)
        return data.replace(b"snapshots.0.piece", b"snapshots.9.piece")

    def write(index, rows):
        return index.put(range(rows), np.zeros((rows, 2)))

    with Cable(cluster.nats.servers[0].port, misdirect_pieces) as cable:
        slow = cluster.add(0, "--snapshot-after", "64K", through=[cable.port])
        other = cluster.add(0, "--snapshot-after", "512K")
        cluster.wait_until_ready()
        with znear.connect(other.address) as client:
            index = client.index("a").create(2)
            write(index, 10_000)
            wait_for(lambda: misdirected)
            for _ in range(8):  # This outlasts a claim that is not kept.
                write(index, 10_000)
                time.sleep(0.5)
            assert count_snapshots(other) == 0
            if ending == "dies":
                slow.kill()
                wait_for(lambda: count_snapshots(other) > 0)
            else:
                stalls = False
                wait_for(lambda: count_snapshots(slow) > 0 and count_snapshots(slow) + count_snapshots(other) > 1)


def add_rivals(nats, messages, lead):
    """Stores what saves that raced with the last one would have, had it then trimmed their earlier pieces."""
    prefix = nats.ask("$JS.API.STREAM.INFO.znear-snapshots-0")["config"]["subjects"][0].rpartition(".")[0]
    last = nats.ask(
        "$JS.API.STREAM.MSG.GET.znear-snapshots-0", json.dumps({"last_by_subj": f"{prefix}.manifest"}).encode()
    )
    format, _, position, first_piece, *sizes = MANIFEST.unpack(base64.b64decode(last["message"]["data"]))
    rivals = itertools.count(1)
    for message in messages:
        if message == "piece":  # of a save that has not got as far
            body = struct.pack("<2Q", 99, 0) + b"state"
        else:
            body = MANIFEST.pack(format, next(rivals), position + lead, first_piece - 1, *sizes)
        assert "error" not in nats.ask(f"{prefix}.{message}", body)


@pytest.mark.parametrize("lead", [-1, 1000])
@pytest.mark.parametrize("messages", [["manifest"], ["piece", "manifest", "piece", "manifest", "piece"]])
def test_the_first_of_racing_manifests_counts(cluster, messages, lead):
    [old] = cluster.fill(1, "--snapshot-after", "64K").nodes
    with znear.connect(old.address) as client:
        client.index("a").create(2)
    write_until_saved(old, 2)
    assert cluster.nats.ask("$JS.API.STREAM.INFO.znear-log-0")["state"]["first_seq"] > 1
    points = export(old)
    assert old.stop() == 0

    add_rivals(cluster.nats, messages, lead)
    (new := cluster.add(0, "--snapshot-after", "64K")).wait_until_ready()
    assert export(new) == points

    write_until_saved(new, 1)
    (late := cluster.add(0)).wait_until_ready()
    assert export(late) == export(new) and "a snapshot failed" not in new.messages()
