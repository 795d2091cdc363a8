"""A write or a claim that took effect never ends with an error that says it did not, and so invites a second try.

A cluster can hold a write up for as long as a test needs."""

import itertools
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import quote

import numpy as np
import pytest

import znear
from cluster_support import Cable, await_ready, free_ports, needs_nats, running_cluster, running_nats
from conftest import Wire, http_port_in, wait_for
from grpc_support import Stock, outcome
from resp_support import Resp, resp_port

pytestmark = needs_nats

NAMES = (f"c{number}" for number in itertools.count())
SEATS, OWNER = 16, "the owner of the seats"
CLAIM = {
    "index": "seats",
    "claim": {"query": {"points": {"coordinates": [0]}, "k": SEATS}, "columns": [{"name": "owner", "texts": [OWNER]}]},
}
WRITE = {"index": "vans", "write": {"changes": [{"text_ids": [OWNER], "points": {"lat": [1], "lon": [2]}}]}}
TOKEN = "t" * 32
LITTLE_MEMORY = "--client-memory", "128K"


@pytest.fixture(scope="module")
def nats(tmp_path_factory):
    with running_nats(tmp_path_factory.mktemp("nats"), 1) as running:
        yield running


def cut_by_the_owner(nats):
    """A cable to NATS that is cut once, just after the first write that holds OWNER has passed."""
    sightings = itertools.count()

    def watch_for_the_owner(data):
        if OWNER.encode() in data and next(sightings) == 0:
            cable.cut = True
        return data

    cable = Cable(nats.servers[0].port, watch_for_the_owner)
    return cable


@pytest.fixture
def stalling(nats, tmp_path):
    """A node, and the cable of the other shard's node."""
    with cut_by_the_owner(nats) as cable, running_cluster(tmp_path, nats, 2, next(NAMES)) as cluster:
        http, grpc = free_ports(2)
        asked = cluster.add(0, "--http", f"127.0.0.1:{http}", "--grpc", f"127.0.0.1:{grpc}", *LITTLE_MEMORY)
        silent = cluster.add(1, through=[cable.port])
        with znear.connect(cluster.wait_until_ready().addresses) as client:
            client.index("seats").create(1, fields={"owner": str}).put(None, np.arange(SEATS)[:, None])
        yield asked, cable
        silent.kill()


def claim_with_python(node, _):
    with znear.connect(node.address, timeout=10) as client, pytest.raises(znear.Error) as caught:
        client.index("seats").claim([0], {"owner": OWNER}, k=SEATS)
    return isinstance(caught.value, znear.OutcomeUnknown)


def claim_with_json(node, _):
    body = json.dumps({"point": [0], "k": SEATS, "set": {"owner": OWNER}})
    with closing(HTTPConnection("127.0.0.1", http_port_in(node.messages()), timeout=30)) as line:
        line.request("POST", "/v1/indexes/seats/claim", body, {"Content-Type": "application/json"})
        return json.load(line.getresponse())["error"]["code"] == "outcome_unknown"


def claim_with_grpc(node, pb):
    with closing(Stock(pb, node)) as stock:
        call = stock.begin(**CLAIM)
        lost_connection = "znear-error-bin" not in dict(call.trailing_metadata())
        return call.code().name == ("UNAVAILABLE" if lost_connection else "UNKNOWN")


# The node gives a silent shard up after 3 s, and its connections 2 s after SIGTERM. Either may come first.
@pytest.mark.parametrize("seconds", [0, 2])
@pytest.mark.parametrize("ends_in_doubt", [claim_with_python, claim_with_json, claim_with_grpc])
def test_a_node_that_stops_during_a_claim_leaves_its_outcome_unknown(stalling, pb, ends_in_doubt, seconds):
    node, cable = stalling
    with ThreadPoolExecutor() as pool:
        in_doubt = pool.submit(ends_in_doubt, node, pb)
        wait_for(lambda: cable.cut or in_doubt.done())
        time.sleep(seconds)
        assert node.stop() == 0 and in_doubt.result()


def test_a_session_that_is_ended_during_a_claim_leaves_its_outcome_unknown(stalling, pb):
    node, cable = stalling

    def requests():
        yield {"id": 1, **CLAIM}
        wait_for(lambda: cable.cut)
        yield {"id": 2, "index": "seats", "get": {"text_ids": ["x" * 1_000_000]}}

    with closing(Stock(pb, node)) as stock:
        session = stock.session(requests())
        assert outcome(session) == "UNKNOWN", session.details()


def test_a_claim_whose_answer_finds_no_memory_does_not_say_that_it_took_nothing(nats, tmp_path):
    with running_cluster(tmp_path, nats, 1, next(NAMES)) as cluster:
        await_ready(cluster.add(0, *LITTLE_MEMORY))
        with znear.connect(cluster.addresses) as client:
            seats = client.index("seats").create(1, fields={"owner": str, "note": str})
            for seat in range(100):
                seats.put([seat], [[seat]], {"note": "x" * 20_000})
            with pytest.raises(znear.OutcomeUnknown):
                seats.claim([0], {"owner": OWNER}, k=100, select=znear.Select(fields=True))
        with znear.connect(cluster.addresses) as client:
            assert client.index("seats").count(where="owner is not null") == 100


def write_with_frames(node, pb):
    with closing(Wire(pb, node)) as wire:
        wire.ask(hello={"protocol": 1, "token": TOKEN})
        wire.send(id=1, index="vans", watch={"point": {"lat": [50], "lon": [50]}, "within": 1})
        while not wire.receive().events.synced:
            pass
        reply = wire.ask(id=2, **WRITE)
        assert reply.written.applied == 1, reply
        last = wire.receive()
        assert last.id == 0 and "token" in last.error.message and wire.receive() is None


def write_with_json(node, _):
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {TOKEN}"}
    with closing(HTTPConnection("127.0.0.1", http_port_in(node.messages()), timeout=30)) as line:
        line.request("PUT", f"/v1/indexes/vans/points/{quote(OWNER)}", json.dumps({"point": [1, 2]}), headers)
        assert json.load(line.getresponse()).get("applied") == 1


def write_with_grpc(node, pb):
    with closing(Stock(pb, node, TOKEN)) as stock:
        assert stock.call(**WRITE).written.applied == 1


def write_with_resp(node, _):
    with closing(Resp(resp_port(node))) as connection:
        assert connection.pipeline(["AUTH", TOKEN], ["GEOADD", "vans", 1, 2, OWNER]) == ["OK", 1]
        assert connection.rest() == []


@pytest.mark.parametrize(
    "write, tokens",
    [(write, "o" * 32) for write in (write_with_frames, write_with_json, write_with_grpc, write_with_resp)]
    + [(write_with_frames, f"{TOKEN} indexes=vans")],
    ids=["frames", "json", "grpc", "resp", "narrowed"],
)
def test_a_write_is_acknowledged_although_its_token_is_reloaded_meanwhile(nats, tmp_path, pb, write, tokens):
    (token_file := tmp_path / "tokens").write_text(TOKEN)
    ports = [word for port in ("http", "grpc", "resp") for word in (f"--{port}", f"127.0.0.1:{free_ports(1)[0]}")]
    with cut_by_the_owner(nats) as cable, running_cluster(tmp_path, nats, 1, next(NAMES)) as cluster:
        node = cluster.add(0, "--token-file", token_file, *ports, through=[cable.port])
        with znear.connect(cluster.wait_until_ready().addresses, token=TOKEN) as client:
            client.index("vans").create(metric="geo", text_ids=True)
        with ThreadPoolExecutor() as pool:
            written = pool.submit(write, node, pb)
            wait_for(lambda: cable.cut or written.done())
            token_file.write_text(tokens)
            node.process.send_signal(signal.SIGHUP)
            wait_for(lambda: "reloaded" in node.messages())
            time.sleep(0.6)  # Connections look at their tokens four times a second.
            cable.cut = False
            written.result()
