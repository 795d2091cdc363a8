"""A shard's nodes take turns to save snapshots. If two still overlap, NATS may store the manifests of both."""

import base64
import itertools
import json
import re
import socket
import struct
import time

import numpy as np
import pytest

import znear
from cluster_support import Cable, needs_nats, not_sanitized, running_cluster, running_nats
from conftest import wait_for
from test_cluster_care import count_snapshots, export

pytestmark = [needs_nats, not_sanitized]

MANIFEST, PIECE_HEAD = struct.Struct("<7Q"), struct.Struct("<2Q")
RIVAL = 99  # a snapshot's id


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


def read_stream(nats):
    """The subjects' common prefix, and the bodies of the stored messages by sequence."""
    info = nats.ask("$JS.API.STREAM.INFO.znear-snapshots-0")
    sequences = range(max(info["state"]["first_seq"], 1), info["state"]["last_seq"] + 1)
    found = {at: nats.ask("$JS.API.STREAM.MSG.GET.znear-snapshots-0", b'{"seq": %d}' % at) for at in sequences}
    bodies = {at: base64.b64decode(reply["message"]["data"]) for at, reply in found.items() if "message" in reply}
    return info["config"]["subjects"][0].rpartition(".")[0], bodies


def pieces_of(snapshot, bodies):
    return [body for body in bodies.values() if PIECE_HEAD.unpack_from(body)[0] == snapshot]


def read_last_manifest(nats):
    question = json.dumps({"last_by_subj": f"{read_stream(nats)[0]}.manifest"}).encode()
    return base64.b64decode(nats.ask("$JS.API.STREAM.MSG.GET.znear-snapshots-0", question)["message"]["data"])


def copy_pieces(nats, manifest):
    """Stores a snapshot's pieces again as a rival's, and returns the manifest that it would have."""
    format, snapshot, position, _, *sizes = MANIFEST.unpack(manifest)
    prefix, bodies = read_stream(nats)
    stored = [nats.ask(f"{prefix}.piece", struct.pack("<Q", RIVAL) + body[8:]) for body in pieces_of(snapshot, bodies)]
    return MANIFEST.pack(format, RIVAL, position, stored[0]["seq"], *sizes)


def add_trimmed_rivals(nats, messages, lead):
    """Stores what saves that raced with the last one would have, had it then trimmed their earlier pieces."""
    prefix = read_stream(nats)[0]
    format, _, position, first_piece, *sizes = MANIFEST.unpack(read_last_manifest(nats))
    rivals = itertools.count(1)
    for message in messages:
        if message == "piece":  # of a save that has not got as far
            body = PIECE_HEAD.pack(RIVAL, 0) + b"state"
        else:
            body = MANIFEST.pack(format, next(rivals), position + lead, first_piece - 1, *sizes)
        assert "error" not in nats.ask(f"{prefix}.{message}", body)


def add_trimming_rival(nats):
    """In release 1 every racer trimmed, so the one that began last took a piece from the one that ended first."""
    first = read_last_manifest(nats)
    second, prefix = copy_pieces(nats, first), read_stream(nats)[0]
    for manifest in first, second:
        assert "error" not in nats.ask(f"{prefix}.manifest", manifest)
    trim = json.dumps({"seq": MANIFEST.unpack(second)[3]}).encode()
    assert nats.ask("$JS.API.STREAM.PURGE.znear-snapshots-0", trim)["purged"] > 0


@pytest.mark.parametrize(
    "add_rivals",
    [
        lambda nats: add_trimmed_rivals(nats, ["manifest"], lead=-1),
        lambda nats: add_trimmed_rivals(nats, ["piece", "manifest", "piece", "manifest", "piece"], lead=1000),
        add_trimming_rival,
    ],
    ids=["one", "two", "release 1"],
)
def test_the_first_whole_snapshot_of_a_race_counts(cluster, add_rivals):
    [old] = cluster.fill(1, "--snapshot-after", "64K").nodes
    with znear.connect(old.address) as client:
        client.index("a").create(2)
    write_until_saved(old, 2)
    assert cluster.nats.ask("$JS.API.STREAM.INFO.znear-log-0")["state"]["first_seq"] > 1
    points = export(old)
    assert old.stop() == 0

    add_rivals(cluster.nats)
    (new := cluster.add(0, "--snapshot-after", "64K")).wait_until_ready()
    assert export(new) == points

    write_until_saved(new, 1)
    (late := cluster.add(0)).wait_until_ready()
    assert export(late) == export(new) and "a snapshot failed" not in new.messages()


@pytest.mark.parametrize("fate", ["refused for a rival", "void", "refused for room"])
def test_a_save_that_does_not_count_removes_its_own_pieces_and_no_others(cluster, fate):
    nats, lost = cluster.nats, []

    def meet_fate(data):
        sent = re.search(rb"HPUB (\S+\.manifest) (\S+) (\d+) (\d+)\r\n", data)
        if lost:  # No later save may succeed, since its trimming would remove the pieces too.
            return data.replace(b"snapshots.0.piece", b"snapshots.9.piece")
        if not sent:
            return data
        end = sent.end() + int(sent[4])
        manifest = data[end - MANIFEST.size : end]
        if fate == "refused for room":
            refusal = b'{"error": {"code": 503, "err_code": 10023, "description": "insufficient resources"}}'
            with socket.create_connection(("127.0.0.1", nats.servers[0].port)) as line, line.makefile("rb") as answers:
                line.sendall(b"CONNECT {}\r\nPUB %s %d\r\n%s\r\nPING\r\n" % (sent[2], len(refusal), refusal))
                assert b"PONG\r\n" in answers
            data = data[: sent.start()] + data[end + 2 :]
        else:
            assert "error" not in nats.ask(sent[1].decode(), copy_pieces(nats, manifest))
        lost.append(MANIFEST.unpack(manifest)[1])
        return data.replace(b"Nats-Expected", b"Nats-Unheeded") if fate == "void" else data

    with Cable(nats.servers[0].port, meet_fate) as cable:
        (node := cluster.add(0, "--snapshot-after", "64K", through=[cable.port])).wait_until_ready()
        with znear.connect(node.address) as client:
            client.index("a").create(2).put(range(5000), np.random.default_rng(0).random((5000, 2)))
        wait_for(lambda: lost and not pieces_of(lost[0], read_stream(nats)[1]))
        assert count_snapshots(node) == 0
        (late := cluster.add(0)).wait_until_ready()
        assert export(late) == export(node)
        assert fate == "refused for room" or "loaded the snapshot" in late.messages()
