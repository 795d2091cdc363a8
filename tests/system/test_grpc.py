"""The gRPC port, through stock clients."""

import queue
import signal
import subprocess
from pathlib import Path

import grpc
import numpy as np
import pytest

import znear
from cluster_support import await_ready, needs_nats, running_cluster, running_nats
from conftest import run_program, wait_for
from grpc_support import Stock, grpc_port, outcome
from test_isolation import ONE_ROW, SLOW, SLOW_DELETE
from test_security import make_certificate

GRPC = "--grpc", "127.0.0.1:0"
WRITER, READER, CONFINED = "w" * 32, "r" * 32, "c" * 32
POINTS = np.random.default_rng(3).random((30000, 2))
ORIGIN = {"coordinates": [0, 0]}
SLOW_SEARCH = {"points": {"coordinates": [0.5] * 40000, "dimension": 2}, "where": {"expression": SLOW}}
SERVING, NOT_SERVING, SERVICE_UNKNOWN = b"\x08\x01", b"\x08\x02", b"\x08\x03"


@pytest.fixture
def dial(pb):
    opened = []

    def dial_one(daemon, **options):
        opened.append(Stock(pb, daemon, **options))
        return opened[-1]

    yield dial_one
    for each in opened:
        each.close()


def fill(daemon):
    values = np.arange(len(POINTS)) * 7 % 500
    with znear.connect(daemon.address) as client:
        client.index("a").create(2).load(POINTS, ids=np.arange(len(POINTS)), fields={"a": values, "b": values})
    return daemon


@pytest.fixture
def server(start):
    return fill(start("--memory-only", "--threads", "1", "--http", "127.0.0.1:0", *GRPC))


@pytest.fixture
def stock(server, dial):
    return dial(server)


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "tokens").write_text(f"{WRITER}\n{READER} read-only\n{CONFINED} indexes=own-*\n")
    return tmp_path / "tokens"


def by_distance(point):
    return np.argsort(np.linalg.norm(POINTS - point, axis=1), kind="stable").tolist()


def ids_in(replies):
    return [each for reply in replies for each in reply.rows.ids]


def synced(watch):
    while not next(watch).events.synced:
        pass
    return watch


def check_searches_and_streams(stock):
    queries = np.random.default_rng(4).random((60, 2))
    calls = [stock.begin(index="a", nearest={"points": {"coordinates": query}, "k": 3}) for query in queries]
    assert [list(call.result().rows.ids) for call in calls] == [by_distance(query)[:3] for query in queries]
    assert ids_in(stock.stream(index="a", stream={"points": ORIGIN, "credit": 1})) == by_distance([0, 0])
    everything = {"regions": {"centres": ORIGIN, "radii": [2]}}
    assert sorted(ids_in(stock.stream(index="a", range=everything))) == list(range(len(POINTS)))
    assert stock.call(index="a", range={**everything, "aggregate": "COUNT"}).rows.counts == [len(POINTS)]
    assert sum(len(reply.data) for reply in stock.stream(backup={"credit": 1})) > POINTS.nbytes
    assert stock.try_to(index="a", range=everything) == "INVALID_ARGUMENT"


def check_a_session(stock):
    def requests():
        for number in range(1, 600, 3):
            put = {"ids": [10**6], "points": {"coordinates": [number + 9, 0]}}
            yield {"id": number, "index": "a", "write": {"changes": [put]}}
            yield {"id": number + 1, "index": "absent", "info": {}}
            yield {"id": number + 2, "index": "a", "nearest": {"points": {"coordinates": [1000, 0]}, "k": 1}}

    session = stock.session(requests())
    replies = list(session)
    assert [reply.id for reply in replies] == list(range(1, 601)) and session.code().name == "OK"
    assert {reply.error.code for reply in replies[1::3]} == {stock.pb.Error.NOT_FOUND}
    assert [reply.rows.distances[0] for reply in replies[2::3]] == list(range(990, 390, -3))


def test_answers_are_those_of_a_scan(stock):
    check_searches_and_streams(stock)
    check_a_session(stock)


@needs_nats
def test_a_cluster_answers_at_any_node_and_says_when_it_cannot(tmp_path, dial):
    with running_nats(tmp_path, 1) as nats, running_cluster(tmp_path, nats, 2) as cluster:
        first, second = cluster.fill(1, *GRPC).nodes
        await_ready(first, second)
        fill(first)
        stock = dial(second)
        check_searches_and_streams(stock)
        check_a_session(stock)
        watch = synced(stock.stream(index="a", watch={"region": {"centres": ORIGIN, "radii": [1e-6]}}))
        assert stock.call(index="a", write=ONE_ROW).written.applied == 1
        assert next(watch).events.rows.ids == [1]
        assert dial(first).call(index="a", get={"ids": [1]}).rows.points.coordinates == [0, 0]
        health = stock.Watch(b"", timeout=60)
        assert next(health) == SERVING
        nats.close()
        assert next(health) == NOT_SERVING
        for node in first, second:
            node.kill()


def test_every_request_ends_its_call(stock, pb):
    for field in pb.Request.DESCRIPTOR.oneofs_by_name["op"].fields:
        assert stock.try_to(index="absent", **{field.name: {}}) in ("OK", "INVALID_ARGUMENT", "NOT_FOUND"), field.name
        assert outcome(stock.stream(index="other", **{field.name: {}})) in ("OK", "INVALID_ARGUMENT", "NOT_FOUND")
    assert stock.try_to() == "INVALID_ARGUMENT"
    assert "send it with Stream" in stock.begin(index="a", watch={}).details()


def test_an_error_is_the_status_with_the_same_words(stock, server, connect, pb):
    wire = connect(server)
    for status, request in [
        ("NOT_FOUND", {"index": "absent", "info": {}}),
        ("ALREADY_EXISTS", {"index": "a", "create": {"dimension": 2}}),
        ("INVALID_ARGUMENT", {"index": "a", "nearest": {"points": ORIGIN, "where": {"expression": '"é%41 " = 1 )'}}}),
        ("INVALID_ARGUMENT", {"index": "100%41 é", "create": {"dimension": 2}}),
        ("RESOURCE_EXHAUSTED", {"index": "a", "write": {"changes": [{}] * 70000}}),
        ("UNIMPLEMENTED", {"index": "a", "range": {"aggregate": 99}}),
    ]:
        call, expected = stock.begin(**request), wire.ask(**request).error
        assert (call.code().name, call.details()) == (status, expected.message)
        assert pb.Error.FromString(dict(call.trailing_metadata())["znear-error-bin"]) == expected
    assert stock.channel.unary_unary("/znear.Znear/Other").future(b"").code().name == "UNIMPLEMENTED"
    assert stock.channel.unary_unary("/znear.Znear/Call").future(b"\xff").code().name == "INVALID_ARGUMENT"
    squeezed = stock.Call.future(pb.Request(index="a" * 999, info={}), compression=grpc.Compression.Gzip)
    assert squeezed.code().name == "UNIMPLEMENTED" and "compressed" in squeezed.details()
    assert stock.try_to(ping={}) == "OK"


def test_large_messages_pass_both_ways(server, dial):
    stock = dial(server, options=[("grpc.max_receive_message_length", 64 << 20)])
    texts = [f"{i:01000}" for i in range(6000)]
    put = {"ids": range(6000), "points": {"coordinates": range(12000), "dimension": 2}}
    write = {"changes": [{**put, "columns": [{"name": "note", "texts": texts}]}]}
    get = {"ids": range(6000), "select": {"fields": ["note"]}}
    assert stock.call(index="a", write=write).written.applied == 6000
    assert stock.call(index="a", get=get).rows.columns[0].texts == texts
    replies = list(stock.session([{"id": 1, "index": "a", "write": write}, {"id": 2, "index": "a", "get": get}] * 2))
    assert [reply.id for reply in replies] == [1, 2, 1, 2] and replies[3].rows.columns[0].texts == texts
    assert stock.try_to(index="a" * (64 << 20), info={}) == "RESOURCE_EXHAUSTED"


def test_a_request_too_large_for_the_memory_fails_alone(start, dial):
    stock = dial(start("--memory-only", "--client-memory", "4M", *GRPC))
    stock.call(index="a", create={"dimension": 2})
    watch = synced(stock.stream(index="a", watch={}))
    assert "--client-memory" in stock.begin(index="a" * (3 << 20), info={}).details()
    stock.call(index="a", write=ONE_ROW)
    assert next(watch).events.rows.ids == [1]


def test_watches_last_until_they_are_cancelled_or_their_index_goes(stock, server, visit):
    web = visit(server)
    far = {"region": {"centres": {"coordinates": [9, 9]}, "radii": [1]}}
    cancelled, kept = (synced(stock.stream(index="a", watch=far)) for _ in range(2))
    stock.call(index="a", write={"changes": [{"ids": [5], "points": {"coordinates": [9, 9]}}]})
    assert [next(watch).events.rows.ids for watch in (cancelled, kept)] == [[5], [5]]
    cancelled.cancel()
    wait_for(lambda: web.metrics()["znear_watches"] == 1)
    stock.call(index="a", drop={})
    assert outcome(kept) == "NOT_FOUND"
    assert web.metrics()['znear_request_duration_seconds_count{operation="drop"}'] == 1


def test_a_session_has_credit_and_cancels(stock, pb):
    requests = queue.Queue()
    session = stock.session(iter(requests.get, None))
    requests.put({"id": 7, "index": "a", "stream": {"points": ORIGIN, "credit": 2}})
    assert next(session).rows.ids == by_distance([0, 0])[:2]
    requests.put({"id": 7, "credit": {"rows": 1}})
    assert next(session).rows.ids == by_distance([0, 0])[2:3]
    requests.put({"id": 7, "cancel": {}})
    assert next(session).error.code == pb.Error.CANCELLED
    requests.put(None)
    assert outcome(session) == "OK"


def test_a_staged_index_belongs_to_its_session(stock, pb):
    create = {"id": 1, "index": "a", "staged": True, "create": {"dimension": 3}}
    rename = {"id": 2, "index": "a", "staged": True, "rename": {"to": "a", "replace": True}}
    assert "in a Session" in stock.begin(**create).details()
    assert [reply.WhichOneof("result") for reply in stock.session([create])] == ["done"]
    assert [reply.error.code for reply in stock.session([rename])] == [pb.Error.NOT_FOUND]
    assert [reply.WhichOneof("result") for reply in stock.session([create, rename])] == ["done", "done"]
    assert stock.call(index="a", info={}).indexes.indexes[0].config.dimension == 3


def test_slow_and_unread_calls_hold_up_no_other_and_stop_when_cancelled(stock, server, visit):
    web = visit(server)
    unread = stock.stream(index="a", graph={"k": 500})
    next(unread)
    slow = stock.begin(index="a", nearest=SLOW_SEARCH)
    for _ in range(20):
        assert stock.call(index="a", write=ONE_ROW).written.applied == 1
        assert stock.call(index="a", nearest={"points": ORIGIN, "k": 1}).rows.ids == [1]
    assert not slow.done() and web.metrics()["znear_streams"] == 1
    slow.cancel()
    unread.cancel()
    wait_for(lambda: web.metrics()["znear_streams"] == 0)
    wait_for(server.is_idle)


def test_a_write_that_passes_its_deadline_is_not_applied(stock, server):
    erasing = {"changes": [{"action": "DELETE", "ids": [5]}, *SLOW_DELETE["changes"][1:]]}
    assert stock.try_to(timeout=0.15, index="a", write=erasing) == "DEADLINE_EXCEEDED"
    wait_for(server.is_idle)
    assert stock.call(index="a", get={"ids": [5]}).rows.counts == [1]


def test_each_call_has_the_rights_of_its_own_token(start, dial, tokens):
    stock = dial(start("--memory-only", "--token-file", tokens, *GRPC))

    def begin(token, **fields):
        stock.metadata = [("authorization", f"Bearer {token}")] if token else []
        return stock.begin(**fields)

    for name in "a", "own-1":
        begin(WRITER, index=name, create={"dimension": 2}).result()
    search = {"index": "a", "nearest": {"points": ORIGIN}}
    cases = [
        (WRITER, {"index": "a", "write": ONE_ROW}, "OK"),
        (None, search, "UNAUTHENTICATED"),
        (READER, {"index": "a", "write": ONE_ROW}, "PERMISSION_DENIED"),
        (READER, search, "OK"),
        (CONFINED, search, "PERMISSION_DENIED"),
        (CONFINED, {"index": "own-1", "write": ONE_ROW}, "OK"),
        (WRITER[1:], search, "UNAUTHENTICATED"),
        (READER, {"hello": {"token": WRITER}}, "OK"),
        (READER, {"index": "a", "drop": {}}, "PERMISSION_DENIED"),
    ]
    expected = [status for _, _, status in cases]
    assert [begin(token, **request).code().name for token, request, _ in cases] == expected
    together = [begin(token, **request) for token, request, _ in cases * 20]
    assert [call.code().name for call in together] == expected * 20
    assert "read-only" in begin(READER, hello={}).result().welcome.features
    assert [index.name for index in begin(CONFINED, list={}).result().indexes.indexes] == ["own-1"]
    assert outcome(stock.stream(index="a", watch={})) == "PERMISSION_DENIED"
    stock.metadata = []
    assert outcome(stock.session([{"id": 1, "list": {}}])) == "UNAUTHENTICATED"
    assert stock.Check(b"") == SERVING


def test_a_withdrawn_token_ends_only_its_own_calls(start, dial, tokens):
    server = start("--memory-only", "--token-file", tokens, *GRPC)
    stock = dial(server, token=WRITER)
    stock.call(index="a", create={"dimension": 2})
    kept = synced(stock.stream(index="a", watch={}))
    writer, stock.metadata = stock.metadata, [("authorization", f"Bearer {READER}")]
    requests = queue.Queue()
    ended = synced(stock.stream(index="a", watch={})), stock.session(iter(requests.get, None))
    assert stock.try_to(ping={}) == "OK"
    tokens.write_text(WRITER)
    server.process.send_signal(signal.SIGHUP)
    assert [*map(outcome, ended), stock.try_to(ping={})] == ["UNAUTHENTICATED"] * 3
    requests.put(None)
    stock.metadata = writer
    stock.call(index="a", write=ONE_ROW)
    assert next(kept).events.rows.ids == [1]


def test_node_and_python_speak_tls(start, dial, tokens, tmp_path, node_environment):
    certificate, key = make_certificate(tmp_path, "server", "DNS:localhost,IP:127.0.0.1")
    server = start("--memory-only", "--token-file", tokens, "--tls-cert", certificate, "--tls-key", key, *GRPC)
    command = [
        "node",
        Path(__file__).with_name("grpc_client.js"),
        f"localhost:{grpc_port(server)}",
        certificate,
        WRITER,
    ]
    done = subprocess.run(command, env=node_environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
    assert dial(server, token=READER, certificate=certificate).call(index="line", get={"ids": [7]}).rows.counts == [1]
    assert dial(server, token=READER).try_to(ping={}) == "UNAVAILABLE"


def test_the_port_is_off_by_default_and_needs_guards_beyond_loopback(start):
    assert "gRPC" not in start("--memory-only").messages()
    for address, complaint in ("0.0.0.0:0", "beyond loopback"), ("7413", "grpc takes HOST:PORT"):
        done = run_program("zneard", "--memory-only", "--listen", "127.0.0.1:0", "--grpc", address)
        assert done.returncode == 2 and complaint in done.stderr


def test_health_and_a_graceful_stop(stock, server):
    assert stock.Check(b"") == stock.Check(b"\x0a\x0bznear.Znear") == SERVING
    assert stock.Check.future(b"\x0a\x05other").code().name == "NOT_FOUND"
    health, unknown = stock.Watch(b"", timeout=60), stock.Watch(b"\x0a\x05other", timeout=60)
    assert (next(health), next(unknown)) == (SERVING, SERVICE_UNKNOWN)
    search = stock.begin(index="a", nearest=SLOW_SEARCH)
    watch = synced(stock.stream(index="a", watch={"point": ORIGIN}))
    server.stop()
    assert next(health) == NOT_SERVING
    for call in health, unknown, watch:
        assert (outcome(call), call.details()) == ("UNAVAILABLE", "the server is stopping")
    assert search.code().name == "UNAVAILABLE"


def test_at_a_stop_a_write_is_applied_just_if_its_call_succeeds(start, dial):
    server = start(*GRPC)
    stock = dial(server)
    stock.call(index="a", create={"dimension": 2})
    calls = []
    for number in range(300):
        calls.append(stock.begin(index="a", write={"changes": [{"ids": [number], "points": ORIGIN}]}))
        if number == 150:
            calls[0].result()
            server.process.terminate()
    applied = [int(call.code().name == "OK") for call in calls]
    assert server.process.wait(30) == 0
    assert dial(start(*GRPC)).call(index="a", get={"ids": range(300)}).rows.counts == applied


def test_a_client_too_many_is_refused(start, dial):
    server = start("--memory-only", "--max-connections", "1", *GRPC)
    first = dial(server)
    assert first.try_to(ping={}) == "OK"
    assert dial(server).try_to(ping={}) == "UNAVAILABLE"
    assert {call.code().name for call in [first.begin(ping={}) for _ in range(20)]} == {"OK"}
