"""Calls between nodes that cannot read each other. The test stands in for the node of another release."""

import socket
import struct
import threading
from contextlib import contextmanager

import pytest

from cluster_support import needs_nats, running_cluster, running_nats
from conftest import wait_for

pytestmark = needs_nats

HEADER_BYTES = 56
VERSION_1, VERSION_2 = b"\x08\x01", b"\x08\x02"  # Field 1 of Discover and of Discovered, in rpc.proto.


class Peer:
    """A plain connection to NATS that speaks under a cluster's subjects."""

    def __init__(self, line, prefix):
        self.line, self.messages, self.prefix = line, line.makefile("rb"), prefix
        line.sendall(b'CONNECT {"verbose":false}\r\n')

    def subscribe(self, subject):
        self.line.sendall(f"SUB {self.prefix}.{subject} {subject}\r\nPING\r\n".encode())
        next(each for each in self.messages if each.startswith(b"PONG"))

    def publish(self, subjects, body):
        self.line.sendall(f"PUB {subjects} {len(body)}\r\n".encode() + body + b"\r\n")

    def receive(self):
        """The next message's last subject and its body, or None once the connection is shut."""
        words = next((each.decode().split() for each in self.messages if each.startswith(b"MSG")), None)
        return words and (words[-2], self.messages.read(int(words[-1])))

    def ask(self, subject, body):
        self.publish(f"{self.prefix}.{subject} {self.prefix}.answer.0000000000000007.1", body)
        return self.receive()[1]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two shards, of which only the first has a node."""
    with running_nats(tmp_path_factory.mktemp("nats"), 1) as nats:
        with running_cluster(tmp_path_factory.mktemp("nodes"), nats, 2) as running:
            running.add(0)
            yield running.wait_until_ready()


@contextmanager
def peer_of(cluster, subject):
    [log] = cluster.nats.ask(f"$JS.API.STREAM.INFO.{cluster.name}-log-0")["config"]["subjects"]
    with socket.create_connection(("127.0.0.1", cluster.nats.servers[0].port), timeout=30) as line:
        peer = Peer(line, log.removesuffix(".log.0.*"))
        with peer.messages:
            peer.subscribe(subject)
            yield peer


def header(packed):
    return (bytes([len(packed)]) + packed).ljust(HEADER_BYTES, b"\0")


def test_a_node_is_not_offered_to_a_caller_of_another_release(cluster):
    with peer_of(cluster, "answer.*.*") as peer:
        assert len(peer.ask("any.0", VERSION_1)) == 11
        for request in b"", b"s", VERSION_2:  # The first two are release 1's.
            assert peer.ask("any.0", request) == VERSION_1


def test_a_call_that_cannot_be_read_is_refused(cluster):
    with peer_of(cluster, "answer.*.*") as peer:
        [node] = struct.unpack("<Q", peer.ask("any.0", VERSION_1)[3:])
        subject = f"node.{node:016x}"
        assert peer.ask(subject, b"\xff" * 100) == b""

        def call(request):
            fragment = header(b"\x09" + struct.pack("<Q", 7) + b"\x10\x01\x20" + bytes([HEADER_BYTES]))
            response = peer.ask(subject, fragment + header(request))
            while len(response) == HEADER_BYTES:  # A keepalive.
                response = peer.receive()[1]
            return response[2 * HEADER_BYTES :]

        keep_cursor, unknown_field, unknown_method = b"\x08\x03", b"\x78\x01", b"\x08\x63"
        assert call(keep_cursor) == b""
        assert b"cannot read the call" in call(keep_cursor + unknown_field)
        assert b"cannot read the call" in call(unknown_method)


@pytest.mark.parametrize(
    "discovered, complaint",
    [
        (struct.pack("<Q", 2**64 - 2), "runs a release that"),
        (VERSION_2 + b"\x11" + struct.pack("<Q", 9), "runs a release that"),
        (VERSION_1 + b"\x11" + struct.pack("<Q", 9), "cannot read each other's messages"),
    ],
    ids=["release 1", "a later version", "a garbled response"],
)
def test_a_response_that_cannot_be_read_is_refused(cluster, connect, discovered, complaint):
    def respond():
        while message := peer.receive():
            peer.publish(message[0], b"\xff" * 100 if ".answer." in message[0] else discovered)

    with peer_of(cluster, "any.1") as peer:
        peer.subscribe("all.1")
        peer.subscribe("node.0000000000000009")
        responder = threading.Thread(target=respond)
        responder.start()
        try:
            wire = connect(cluster.nodes[0])
            wait_for(lambda: complaint in wire.ask(list={}).error.message)
        finally:
            peer.line.shutdown(socket.SHUT_RD)
            responder.join()
