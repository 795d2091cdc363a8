"""A confined token learns nothing of other indexes, and changes nothing in them.

Each port is asked the same things on two servers, of which only one has the other team's indexes. The answers must not
differ."""

import json
import re
import signal

import pytest

from cluster_support import await_ready, running_cluster, running_nats
from conftest import run_program, wait_for
from web import DESCRIPTION

import znear

ADMIN, TEAM, READER = "a" * 32, "t" * 32, "r" * 32
TOKENS = f"{ADMIN} name=ops\n{TEAM} indexes=mine,my-* name=team\n{READER} read-only indexes=mine\n"
SECRETS = "secret", "secret-zones", "mine2", "my", "Mine"
POINT = {"coordinates": [1, 2]}

# Requests about the index that Request.index names.
ON_AN_INDEX = {
    "nearest": {"points": POINT},
    "write": {"changes": [{"action": "DELETE_WHERE"}]},
    "get": {"ids": [1]},
    "stream": {"points": POINT},
    "range": {},
    "create": {"dimension": 2},
    "drop": {},
    "rename": {"to": "mine", "replace": True},
    "alter": {"drop_fields": ["code"]},
    "info": {},
    "claim": {},
    "watch": {},
    "locate": {"points": POINT},
    "within": {"points": POINT, "within": 1},
    "graph": {"k": 1},
    "pairs": {"within": 1},
    "create_polytope": {},
    "contains": POINT,
    "shoot": {},
}
# Requests on the token's own index, with the field that names a second one.
ON_A_SECOND_INDEX = {"range": "zones", "watch": "zones", "rename": "to"}
ON_NO_INDEX = {"credit", "cancel", "ping", "hello", "list", "backup"}


def fill(address, with_secrets):
    with znear.connect(address, token=ADMIN) as admin:
        for name in ["mine", "my-other", *(["secret", "mine2", "my", "Mine"] if with_secrets else [])]:
            admin.index(name).create(2).put([1], [[1, 2]], fields={"code": [name]})
        if with_secrets:
            admin.zones("secret-zones").create(2).put([1], [znear.Ball([1, 2], 5)])


@pytest.fixture
def token_file(tmp_path):
    (tmp_path / "tokens").write_text(TOKENS)
    return tmp_path / "tokens"


@pytest.fixture
def guarded(start, token_file):
    server = start("--memory-only", "--token-file", token_file, "--http", "127.0.0.1:0")
    fill(server.address, True)
    return server


@pytest.fixture
def twins(start, token_file, guarded):
    """Afterwards, requires that the other team's indexes are as they were."""
    bare = start("--memory-only", "--token-file", token_file, "--http", "127.0.0.1:0")
    fill(bare.address, False)
    yield guarded, bare
    with znear.connect(guarded.address, token=ADMIN) as admin:
        assert [admin.index(name).info().points for name in SECRETS] == [1] * len(SECRETS)


def signed_in(connect, server, token=TEAM):
    wire = connect(server)
    assert wire.try_to(hello={"token": token}) == "OK"
    return wire


def forbidden_requests():
    for name in SECRETS:
        yield from ({"index": name, op: body} for op, body in ON_AN_INDEX.items())
        yield from ({"index": "mine", op: {field: name}} for op, field in ON_A_SECOND_INDEX.items())


def check_the_catalog(wire):
    assert [index.name for index in wire.ask(list={}).indexes.indexes] == ["mine", "my-other"]
    replies = [wire.ask(backup={})]
    while replies[-1].more:
        replies.append(wire.receive())
    backup = b"".join(reply.data for reply in replies)
    assert b"my-other" in backup and not re.search(b"secret|mine2|Mine", backup)
    return backup


def test_every_request_is_tried(pb):
    assert {field.name for field in pb.Request.DESCRIPTOR.oneofs_by_name["op"].fields} == {*ON_AN_INDEX, *ON_NO_INDEX}


def test_frames(twins, connect):
    wires = [signed_in(connect, server) for server in twins]
    for request in forbidden_requests():
        first, second = (wire.ask(**request) for wire in wires)
        assert wires[0].code(first) == "FORBIDDEN" and first == second, request
    check_the_catalog(wires[0])
    assert wires[0].try_to(index="my-new", create={"dimension": 2}) == "OK"
    assert wires[0].ask(index="mine", nearest={"points": POINT}).rows.ids == [1]


def test_requests_that_are_joined_into_batches(guarded, connect):
    wire = signed_in(connect, guarded)
    for request in {"nearest": {"points": POINT}}, {"write": {"changes": [{"ids": [1], "points": POINT}]}}:
        wire.socket.sendall(wire.frame(index="secret", **request) * 20)
        assert {wire.code(wire.receive()) for _ in range(20)} == {"FORBIDDEN"}


def test_queries_that_are_joined_across_connections(start, token_file, connect):
    server = start("--memory-only", "--token-file", token_file, "--threads", 1)
    fill(server.address, True)
    tokens = [ADMIN, TEAM] * 4
    wires = [signed_in(connect, server, token) for token in tokens]
    server.process.send_signal(signal.SIGSTOP)  # So that they all arrive in one turn of the loop.
    for wire in wires:
        wire.send(index="secret", nearest={"points": POINT})
    server.process.send_signal(signal.SIGCONT)
    assert [wire.code(wire.receive()) for wire in wires] == ["OK", "FORBIDDEN"] * 4


def http_requests():
    for path, item in DESCRIPTION["paths"].items():
        for method in {"get", "put", "post", "patch", "delete"} & set(item) if "{name}" in path else ():
            for name in "secret", "secret-zones", "s%65cret":
                target = path.replace("{name}", name).replace("{id}", "x")
                for body in [None] if method in ("get", "delete") else [{}, {"point": [1, 2, 3]}, {"dimension": 2}]:
                    yield method.upper(), target, body
    for target in "range", "total", "watch":
        yield "GET", f"/v1/indexes/mine/{target}?zones=secret-zones", None
    yield "POST", "/v1/indexes/mine/range", {"zones": "secret", "zones_where": "id = $1", "zones_parameters": ["x"]}


def test_http(twins, visit):
    webs = [visit(server, headers={"Authorization": f"Bearer {TEAM}"}) for server in twins]
    statuses = set()
    for request in http_requests():
        first, second = (web.fetch(*request) for web in webs)
        assert (first.status, first.text) == (second.status, second.text), request
        statuses.add(first.status)
    assert 403 in statuses and statuses <= {400, 403}
    assert [index["name"] for index in webs[0].ask("GET", "indexes")["indexes"]] == ["mine", "my-other"]
    assert webs[0].metrics() == webs[1].metrics() and 'znear_index_points{index="mine"}' in webs[0].metrics()


def test_a_cluster(tmp_path, token_file, connect):
    with running_nats(tmp_path, 1) as nats, running_cluster(tmp_path, nats, 2) as cluster:
        nodes = [cluster.add(shard, "--token-file", token_file) for shard in range(2)]
        await_ready(*nodes, token=ADMIN)
        fill(nodes[0].address, True)
        wire = signed_in(connect, nodes[1])
        assert {wire.try_to(**request) for request in forbidden_requests()} == {"FORBIDDEN"}
        check_the_catalog(wire)
        admin = signed_in(connect, nodes[1], ADMIN)
        assert len(admin.ask(index="mine", list={}).indexes.indexes) == 2 + len(SECRETS)


def test_its_backup_restores(guarded, connect, start, tmp_path):
    (tmp_path / "backup").write_bytes(check_the_catalog(signed_in(connect, guarded)))
    restored = start("--restore", tmp_path / "backup")
    assert [row["name"] for row in restored.rows("list")] == ["mine", "my-other"]
    assert restored.rows("get", "mine", 1)[0]["code"] == "mine"


def test_a_watch_ends_when_a_reload_takes_its_index_away(guarded, connect, token_file):
    watching, idle = signed_in(connect, guarded), signed_in(connect, guarded)
    watching.send(index="mine", watch={})
    while not watching.receive().events.synced:
        pass
    token_file.write_text(f"{TEAM} indexes=my-*\n")
    guarded.process.send_signal(signal.SIGHUP)
    assert "other indexes" in watching.receive().error.message and watching.receive() is None
    wait_for(lambda: idle.try_to(index="mine", info={}) == "FORBIDDEN")
    assert idle.try_to(index="my-other", info={}) == "OK"


def test_the_log_says_who_changed_the_catalog(start, token_file, connect, visit):
    server = start("--token-file", token_file, "--log-format", "json", "--http", "127.0.0.1:0")
    team, admin = signed_in(connect, server), signed_in(connect, server, ADMIN)
    for _ in range(2):
        team.ask(index="mine", create={"dimension": 2})
    team.ask(index='x"\ny', drop={})
    assert visit(server, headers={"Authorization": f"Bearer {READER}"}).status("DELETE", "/v1/indexes/mine") == 403
    admin.ask(index="mine", drop={})
    admin.ask(backup={})
    lines = [line for line in map(json.loads, server.messages().splitlines()) if line["message"] == "audit"]
    assert [(line["operation"], line.get("index"), line["token"], line["outcome"]) for line in lines] == [
        ("create", "mine", "team", "done"),
        ("drop", 'x"?y', "team", "forbidden"),
        ("drop", "mine", "line 3", "forbidden"),
        ("drop", "mine", "ops", "done"),
        ("backup", None, "ops", "done"),
    ]


@pytest.mark.parametrize(
    "text, cause",
    [
        (f"{TEAM} indexes=", "commas and no spaces"),
        (f"{TEAM} indexes=a,,b", "commas and no spaces"),
        (f"{TEAM} indexes=a*b", "may end in *"),
        (f"{TEAM} indexes=a, b", "no spaces inside"),
        (f"{TEAM} indexes=a indexes=b", "each once"),
        (f"{TEAM} index=a", "may follow a token"),
        (f"{TEAM} name=", "a name is"),
        (f"{TEAM}\nindexes=mine,my-other", "line 2: the token must come first"),
        (f"{TEAM} indexes=a\n{ADMIN}\n{TEAM}", "lines 1 and 3"),
    ],
)
def test_a_doubtful_token_file_is_refused(tmp_path, text, cause):
    (tmp_path / "tokens").write_text(text)
    done = run_program("zneard", "--memory-only", "--token-file", tmp_path / "tokens")
    assert done.returncode == 2 and cause in done.stderr and TEAM not in done.stderr
