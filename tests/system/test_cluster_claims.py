"""A cluster's claim that has taken points never ends with an error that invites the client to send it again."""

import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import pytest

import znear
from cluster_support import Cable, await_ready, free_ports, needs_nats, running_cluster, running_nats
from conftest import http_port_in, wait_for
from grpc_support import Stock, outcome

pytestmark = needs_nats

NAMES = (f"c{number}" for number in itertools.count())
SEATS, OWNER = 16, "the owner of the seats"
CLAIM = {
    "index": "seats",
    "claim": {"query": {"points": {"coordinates": [0]}, "k": SEATS}, "columns": [{"name": "owner", "texts": [OWNER]}]},
}
LITTLE_MEMORY = "--client-memory", "128K"


@pytest.fixture(scope="module")
def nats(tmp_path_factory):
    with running_nats(tmp_path_factory.mktemp("nats"), 1) as running:
        yield running


@pytest.fixture
def stalling(nats, tmp_path):
    """A node, and the cable of the other shard's node, which is cut by a claim's update."""

    def cut_at_the_update(data):
        cable.cut |= OWNER.encode() in data
        return data

    with Cable(nats.servers[0].port, cut_at_the_update) as cable:
        with running_cluster(tmp_path, nats, 2, next(NAMES)) as cluster:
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
        yield {"id": 2, "index": "seats", "get": {"ids": range(200_000)}}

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
