"""Renaming, replacing and altering while others read, write and watch, on one server and in clusters."""

import itertools
import json
import random
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import znear
from cluster_support import Cable, await_ready, long_form, needs_nats, not_sanitized, running_cluster, running_nats
from conftest import BIN, ROOT, SANITIZED, Daemon, http_port_in, wait_for
from watch_support import Command
from web import fill

NAMES = (f"n{number}" for number in itertools.count())
IN_CLUSTER = [needs_nats, not_sanitized]
ALL_FIELDS = {"all_fields": True}


class Node:
    """A node of a cluster, with a Daemon's ways to run the command."""

    run, rows, ids, refusal = Daemon.run, Daemon.rows, Daemon.ids, Daemon.refusal

    def __init__(self, program):
        self.address, self.port = program.address, program.port


@pytest.fixture(scope="module")
def nats(tmp_path_factory):
    with running_nats(tmp_path_factory.mktemp("nats"), 1) as running:
        yield running


@pytest.fixture(
    scope="module",
    params=["alone", pytest.param(1, marks=[*IN_CLUSTER, long_form]), pytest.param(3, marks=IN_CLUSTER)],
)
def nodes(request, tmp_path_factory):
    """Ways in to one server, or to a cluster of so many shards."""
    folder = tmp_path_factory.mktemp("live")
    if request.param == "alone":
        daemon = Daemon(folder, [])
        yield [daemon] * 3
        daemon.stop()
    else:
        with running_cluster(folder, request.getfixturevalue("nats"), request.param, next(NAMES)) as cluster:
            yield [Node(node) for node in cluster.fill(3 // request.param).nodes]


def put(ids, **fields):
    """Point i is at (i, 0), and each field has one value for all."""
    ids = list(ids)
    points = {"dimension": 2, "coordinates": [x for id in ids for x in (id, 0)]}
    columns = [{"name": name, "ints": [value] * len(ids)} for name, value in fields.items()]
    return {"changes": [{"ids": ids, "points": points, "columns": columns}]}


def make(wire, name, ids, staged=False, **fields):
    assert wire.try_to(index=name, staged=staged, create={"dimension": 2}) == "OK"
    assert wire.try_to(index=name, staged=staged, write=put(ids, **fields)) == "OK"


def replace(wire, name, ids, **fields):
    make(wire, name, ids, staged=True, **fields)
    assert wire.try_to(index=name, staged=True, rename={"to": name, "replace": True}) == "OK"


def values_of(rows):
    return {
        id: {column.name: column.ints[row] for column in rows.columns if not (column.absent and column.absent[row])}
        for row, id in enumerate(rows.ids)
    }


def contents(wire, name, **options):
    search = {"points": {"coordinates": [0, 0]}, "k": 10000, "select": ALL_FIELDS, **options}
    reply = wire.ask(index=name, nearest=search)
    assert wire.code(reply) == "OK", reply.error.message
    return values_of(reply.rows)


def listed(wire):
    return [index.name for index in wire.ask(list={}).indexes.indexes]


def table(path, ids, **fields):
    rows = [["id", "x", "y", *fields], *([id, id, 0, *fields.values()] for id in ids)]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


@contextmanager
def meanwhile(*steps):
    """Repeats each step on a thread of its own, at least once."""
    done = threading.Event()

    def repeat(step):
        step()
        while not done.wait(0.001):
            step()

    with ThreadPoolExecutor(len(steps)) as pool:
        running = [pool.submit(repeat, step) for step in steps]
        try:
            yield
        finally:
            done.set()
            for each in running:  # A step's failure is the likely cause of one in the body.
                each.result()


# ---- Renaming ----


def test_rename_moves_indexes_zone_sets_and_polytopes(nodes, connect, tmp_path):
    first, second, third = nodes
    points, zones, square, moved = (next(NAMES) for _ in range(4))
    first.run("load", points, table(tmp_path / "a.csv", range(30)))
    first.run("zones", "put", zones, 5, "--ball", "0,0", "--radius", 2, "--dim", 2)
    (tmp_path / "square").write_text("1 0 1\n-1 0 1\n0 1 1\n0 -1 1\n")
    first.run("polytope", "create", square, tmp_path / "square", "--eps", 0.1)

    second.run("rename", points, moved)
    assert len(third.ids("export", moved)) == 30 and "there is no index" in third.refusal("export", points)
    assert "there is no index" in third.refusal("rename", points, "other")
    assert "--replace" in third.refusal("rename", zones, moved) and "--replace" in third.refusal("rename", moved, moved)
    assert "an index's name is" in third.refusal("rename", moved, "~" + "0" * 40)
    third.run("rename", moved, moved, "--replace")
    assert len(first.ids("export", moved)) == 30

    second.run("rename", zones, moved, "--replace")
    assert third.ids("zones", "locate", moved, "1,1") == ["5"]
    second.run("rename", square, moved, "--replace")
    assert third.rows("polytope", "contains", moved, "0,0")[0]["inside"] == "1"
    assert {points, zones, square, moved} & set(listed(connect(first))) == {moved}


def test_pipelined_writes_go_to_one_index_or_the_other_in_order(nodes, connect):
    wire, live, spare, gone = connect(nodes[1]), next(NAMES), next(NAMES), next(NAMES)
    make(wire, live, range(10), old=1)
    make(wire, spare, range(20, 30), new=1)
    requests = [
        {"index": live, "write": put(range(10, 20), old=1)},
        {"index": spare, "write": put(range(30, 40), new=1)},
        {"index": spare, "rename": {"to": live, "replace": True}},
        {"index": live, "write": put(range(40, 50), new=1)},
        {"index": spare, "write": put(range(50, 60), new=1)},
        {"index": live, "rename": {"to": gone}},
        {"index": gone, "write": put(range(60, 70), new=1)},
    ]
    wire.socket.sendall(b"".join(wire.frame(**request) for request in requests))
    assert [wire.code(wire.receive()) for _ in requests] == ["OK"] * 4 + ["NOT_FOUND", "OK", "OK"]
    assert contents(connect(nodes[0]), gone) == {id: {"new": 1} for id in [*range(20, 50), *range(60, 70)]}


def test_readers_and_writers_meet_one_whole_version_at_a_time(nodes, connect):
    name, versions = next(NAMES), 25
    loader, reader, follower, writer, claimer = (connect(nodes[i % 3]) for i in range(5))
    seen = []

    def load(version):
        """Versions differ in their values, and in where point 0 is."""
        make(loader, name, range(60), staged=True, version=version, mark=0)
        moved = {"action": "UPDATE", "ids": [0], "points": {"coordinates": [version, 0]}}
        assert loader.try_to(index=name, staged=True, write={"changes": [moved]}) == "OK"
        assert loader.try_to(index=name, staged=True, rename={"to": name, "replace": True}) == "OK"

    def read():
        found = contents(reader, name)
        (version,) = {fields["version"] for fields in found.values()}
        assert len(found) == 60
        seen.append(version)

    def follow():
        [(id, fields)] = contents(follower, name, points=None, near_id=0, k=1).items()
        assert id == fields["version"]

    def write():
        change = {"action": "UPDATE", "ids": range(60), "columns": [{"name": "mark", "ints": [1] * 60}]}
        reply = writer.ask(index=name, write={"changes": [change]})
        assert reply.written.applied == 60, reply

    def claim():
        query = {"points": {"coordinates": [0, 0]}, "k": 5, "select": ALL_FIELDS}
        reply = claimer.ask(index=name, claim={"query": query, "columns": [{"name": "mark", "ints": [2]}]})
        assert len({fields["version"] for fields in values_of(reply.rows).values()}) == 1, reply

    load(1)
    with meanwhile(read, follow, write, claim):
        for version in range(2, versions + 1):
            load(version)
        wait_for(lambda: versions in seen)
    assert seen == sorted(seen)


def test_a_stream_of_writes_keeps_its_order_across_a_replacement(nodes, connect):
    loader, writer, name = connect(nodes[0]), connect(nodes[1]), next(NAMES)
    make(loader, name, [], level=0)
    written = [0]

    def write():
        ids = range(written[0], written[0] + 200)
        writer.socket.sendall(b"".join(writer.frame(index=name, write=put([id], level=1)) for id in ids))
        assert [writer.receive().written.applied for _ in ids] == [1] * len(ids)
        written[0] = ids.stop

    for _ in range(5):
        with meanwhile(write):
            replace(loader, name, [1 << 30], level=0)
        kept = sorted(contents(loader, name))[:-1]
        assert kept == list(range(written[0] - len(kept), written[0]))


def test_a_write_for_one_identity_never_reaches_its_replacement(nodes, connect):
    loader, writer, name = connect(nodes[0]), connect(nodes[1]), next(NAMES)
    make(loader, name, [], level=0)

    def write(ids, identity):
        """Pipelined, so that the server may join them. Gives the error codes, or None for a write that applied."""
        frames = (writer.frame(index=name, write={**put([id], level=1), "if_identity": identity}) for id in ids)
        writer.socket.sendall(b"".join(frames))
        replies = [writer.receive() for _ in ids]
        return {None if reply.written.applied else reply.error.code for reply in replies}

    def identity():
        return loader.ask(index=name, info={}).indexes.indexes[0].identity

    first = identity()
    assert write(range(50), first) == {None} and len(contents(loader, name)) == 50
    replace(loader, name, [1000], level=0)
    assert write(range(50), first) == write([7], first) == {writer.pb.Error.NOT_FOUND}
    assert write([8], identity()) == {None} and sorted(contents(loader, name)) == [8, 1000]


def test_a_rename_gets_between_the_writes_to_both_its_names(start, connect):
    server = start()
    wire, writers = connect(server), {name: connect(server) for name in "ab"}

    def keep_busy(name):
        writer = writers[name]
        writer.socket.sendall(writer.frame(index=name, write=put(range(300))) * 20)
        assert {writer.code(writer.receive()) for _ in range(20)} <= {"OK", "NOT_FOUND"}

    make(wire, "b", [0])
    with meanwhile(lambda: keep_busy("a"), lambda: keep_busy("b")):
        for version in range(20):
            make(wire, "a", [1000], version=version)
            assert wire.try_to(index="a", rename={"to": "b", "replace": True}) == "OK"
            assert contents(wire, "b")[1000] == {"version": version}


def test_crossing_renames_lose_no_index(nodes, connect):
    names, wires = [next(NAMES) for _ in range(4)], [connect(node) for node in nodes]
    for number, name in enumerate(names[:3]):
        make(wires[0], name, range(20), number=number)

    def shuffle(wire, seed):
        draw = random.Random(seed)
        for _ in range(25):
            old, new = draw.sample(names, 2)
            assert wire.try_to(index=old, rename={"to": new}) in ("OK", "EXISTS", "NOT_FOUND")

    with ThreadPoolExecutor() as pool:
        list(pool.map(shuffle, wires, range(3)))
    found = [contents(wires[0], name) for name in listed(wires[1]) if name in names]
    assert sorted(found, key=str) == [{id: {"number": number} for id in range(20)} for number in range(3)]


@pytest.mark.parametrize("change", ["replace", "alter"])
def test_an_open_stream_finishes_on_what_it_began_with(nodes, connect, change):
    wire, other, name = connect(nodes[0]), connect(nodes[1]), next(NAMES)
    make(wire, name, range(50), level=1)
    reply = wire.ask(index=name, stream={"points": {"coordinates": [0, 0]}, "credit": 5, "select": ALL_FIELDS})
    if change == "replace":
        replace(other, name, range(5), level=2)
    else:
        assert other.try_to(index=name, alter={"drop_fields": ["level"]}) == "OK"
    found = values_of(reply.rows)
    wire.send(credit={"rows": 100})
    while reply.more:
        reply = wire.receive()
        found |= values_of(reply.rows)
    assert found == {id: {"level": 1} for id in range(50)}


# ---- Watches ----


def brief(lines):
    return sorted((row["event"], int(row["id"])) for row in map(json.loads, lines[:-1]))


def test_watches_go_on_with_the_difference(nodes, connect, tmp_path):
    wire, name, zones = connect(nodes[0]), next(NAMES), next(NAMES)
    make(wire, name, [1, 2, 3], level=1, spare=1)
    with Command(nodes[1].address, name, "--where", "level >= 1", "--format", "json") as watch:
        assert brief(watch.lines(4)) == [("enter", 1), ("enter", 2), ("enter", 3)]
        replace(wire, name, [2, 3, 4], level=1, spare=0)
        assert brief(watch.lines(3)) == [("enter", 4), ("exit", 1)]
        nodes[2].run("alter", name, "--rename-field", "level=spare", "--rename-field", "spare=level")
        assert brief(watch.lines(4)) == [("exit", 2), ("exit", 3), ("exit", 4)]
        nodes[2].run("rename", name, next(NAMES))
        assert watch.process.wait(20) == 1 and b"renamed" in watch.process.stderr.read()

    make(wire, name, [1, 5, 9])
    load = "zones", "load", zones, tmp_path / "z.csv", "--radius", 1, "--replace"
    table(tmp_path / "z.csv", [1, 5])
    nodes[0].run(*load)
    with Command(nodes[1].address, name, "--zones", zones, "--format", "json") as watch:
        assert brief(watch.lines(3)) == [("enter", 1), ("enter", 5)]
        table(tmp_path / "z.csv", [5, 9])
        nodes[0].run(*load)
        assert brief(watch.lines(3)) == [("enter", 9), ("exit", 1)]


@pytest.mark.parametrize("query", [{}, {"near_id": 0, "k": 20}])
def test_a_watch_never_syncs_on_some_of_each_version(nodes, connect, query):
    loader, watcher, name = connect(nodes[0]), connect(nodes[1]), next(NAMES)
    make(loader, name, range(30), version=0)
    seen, numbers = [], itertools.count(10)

    def watch_briefly():
        number, members, synced = next(numbers), {}, False
        reply = watcher.ask(id=number, index=name, watch={**query, "select": ALL_FIELDS})
        while reply.more:
            members |= values_of(reply.events.rows)
            if reply.events.synced and not synced:
                synced = True
                (version,) = {fields["version"] for fields in members.values()}
                seen.append(version)
                watcher.send(id=number, cancel={})
            reply = watcher.receive()
        assert watcher.code(reply) in ("CANCELLED", "UNAVAILABLE"), reply

    with meanwhile(watch_briefly):
        for version in range(1, 31):
            replace(loader, name, range(30), version=version)
        wait_for(lambda: 30 in seen)


def test_the_python_client_gives_the_difference_too(server, client, connect):
    wire = connect(server)
    make(wire, "a", [1, 2])
    with client.index("a").watch() as watch:
        events = iter(watch)
        assert [next(events).kind for _ in range(3)] == ["enter", "enter", "synced"]
        replace(wire, "a", [2, 3])
        assert [(e.kind, e.id) for e in itertools.islice(events, 3)] == [("exit", 1), ("enter", 3), ("synced", None)]


# ---- Staging ----


def test_a_staged_index_is_its_connections_alone(nodes, connect, tmp_path):
    owner, other, name = connect(nodes[0]), connect(nodes[0]), next(NAMES)
    make(owner, name, range(5), old=1)
    make(owner, name, range(40), staged=True, staged_field=1)
    [staged] = owner.ask(index=name, staged=True, info={}).indexes.indexes
    assert (staged.name, staged.points) == (name, 40)
    assert owner.try_to(index=name, staged=True, create={"dimension": 2}) == "EXISTS"
    assert owner.try_to(index=name, staged=True, get={"ids": [1]}) == "INVALID"
    assert owner.try_to(index="no name", staged=True, create={"dimension": 2}) == "INVALID"
    for request in {"write": put([1])}, {"info": {}}, {"drop": {}}, {"rename": {"to": name, "replace": True}}:
        error = other.ask(index=name, staged=True, **request).error
        assert f"no staged index '{name}'" in error.message and "~" not in error.message
    assert len(contents(owner, name)) == 5 and "staged_field" not in str(owner.ask(list={}))
    nodes[1].run("backup", tmp_path / "backup")
    assert b"staged_field" not in (tmp_path / "backup").read_bytes()

    assert owner.try_to(index=name, staged=True, alter={"drop_fields": ["staged_field"]}) == "OK"
    assert owner.try_to(index=name, staged=True, rename={"to": name}) == "EXISTS"
    assert owner.try_to(index=name, staged=True, rename={"to": name, "replace": True}) == "OK"
    assert contents(other, name) == {id: {} for id in range(40)}
    assert owner.try_to(index=name, staged=True, drop={}) == "NOT_FOUND"


def test_pipelined_rows_are_not_joined_across_staged_and_live(nodes, connect):
    wire, name = connect(nodes[0]), next(NAMES)
    make(wire, name, [])
    make(wire, name, [], staged=True)
    wire.socket.sendall(b"".join(wire.frame(index=name, staged=id % 10 < 5, write=put([id])) for id in range(1, 41)))
    assert [wire.receive().written.applied for _ in range(40)] == [1] * 40
    assert sorted(contents(wire, name)) == [id for id in range(1, 41) if id % 10 >= 5]
    assert wire.try_to(index=name, staged=True, rename={"to": name, "replace": True}) == "OK"
    assert sorted(contents(wire, name)) == [id for id in range(1, 41) if id % 10 < 5]


def memory(web):
    return web.metrics()["znear_memory_bytes"]


@pytest.mark.parametrize("mishap", ["the client leaves", "the server crashes", "the server stops"])
def test_an_interrupted_load_leaves_the_old_index_and_nothing_else(start, connect, visit, tmp_path, mishap):
    options = "--http", "127.0.0.1:0", "--snapshot-after", "64K"
    server = start(*options)
    wire, web = connect(server), visit(server)
    make(wire, "a", range(5), old=1)
    before = memory(web)
    make(wire, "a", range(30000), staged=True, litter=1)
    wait_for(lambda: "wrote a snapshot" in server.messages())
    assert wire.try_to(index="a", staged=True, write=put([1], litter=2)) == "OK"
    gauges = {name: value for name, value in web.metrics().items() if name.startswith("znear_index_points")}
    assert gauges == {'znear_index_points{index="a"}': 5} and memory(web) > 4 * before

    if mishap == "the client leaves":
        wire.close()
    else:
        server.kill() if mishap == "the server crashes" else server.stop()
        server = start(*options)
        web = visit(server)

    def has_litter():
        try:
            return any(b"litter" in file.read_bytes() for file in (tmp_path / "znear-data").iterdir())
        except FileNotFoundError:
            return True

    wait_for(lambda: memory(web) < 2 * before and not has_litter())
    assert contents(connect(server), "a") == {id: {"old": 1} for id in range(5)}


def test_a_load_that_does_not_fit_leaves_the_old_index(start, tmp_path):
    server = start("--memory-only", "--max-memory", "8M")
    server.run("load", "a", table(tmp_path / "a.csv", range(5)))
    np.save(tmp_path / "large.npy", np.random.default_rng(1).random((300000, 2)))
    assert "so 'a' is as it was" in server.refusal("load", "a", tmp_path / "large.npy", "--replace")
    assert len(server.ids("export", "a")) == 5


def test_a_load_does_not_go_on_over_another_connection(start, tmp_path, connect):
    server, sent = start("--memory-only"), []
    server.run("load", "a", table(tmp_path / "a.csv", range(5)))

    def cut_after_the_rows(data):
        """The connection ends with the reply to the first write, so the rename is sent on a new one."""
        sent.append(data)
        if sum(map(len, sent)) > 1000 and len(data) < 20 and not cut:
            cut.append(data)
            raise ConnectionError
        return data

    cut = []
    with Cable(server.port, cut_after_the_rows) as cable:
        words = "--server", f"127.0.0.1:{cable.port}", "load", "a", table(tmp_path / "b.csv", range(100)), "--replace"
        done = subprocess.run([BIN / "znear", *words], capture_output=True, text=True)
    assert cut and done.returncode == 1 and "'a' is as it was" in done.stderr
    assert len(server.ids("export", "a")) == 5


def test_a_replacement_keeps_the_settings_that_no_option_changes(server, tmp_path):
    def described():
        [info] = server.rows("info", "a")
        return [info[column] for column in ("points", "space", "kind", "ids", "fields")]

    file = table(tmp_path / "a.csv", range(5), size=1, gone=2)
    settings = "--metric", "l1", "--kind", "kdtree", "--ids", "text", "--field", "size:double:indexed"
    assert "Created 'a'" in server.run("load", "a", file, "--replace", *settings).stderr
    table(file, range(3), size=1, more="x")
    assert "Replaced 'a'" in server.run("load", "a", file, "--replace").stderr
    assert described() == ["3", "2-D l1", "kdtree", "text", "size:double:indexed more:text gone:int"]
    server.run(
        "load", "a", file, "--replace", "--metric", "l2", "--kind", "forest", "--trees", 2, "--field", "size:int"
    )
    assert described() == ["3", "2-D l2", "forest", "text", "size:int more:text gone:int"]
    server.run("load", "a", file, "--replace", "--kind", "morton", "--ids", "int")
    np.save(tmp_path / "wide.npy", np.ones((4, 20)))
    assert "20" in server.refusal("load", "a", tmp_path / "wide.npy", "--replace")
    for _ in range(2):
        server.run("load", "a", tmp_path / "wide.npy", "--replace", "--dim", 20)
    assert described()[:4] == ["4", "20-D l2", "auto", "int"] and sorted(server.ids("export", "a")) == list("0123")
    server.refusal("load", "a", file, "--replace", "--append", status=2)


def test_a_confined_token_replaces_its_own_indexes_only(start, tmp_path):
    (tmp_path / "tokens").write_text("0123456789abcdef name=shop indexes=shops,spare\n")
    server = start("--memory-only", "--token-file", tmp_path / "tokens")
    token = "--token-file", tmp_path / "tokens"
    for _ in range(2):
        server.run("load", "shops", table(tmp_path / "a.csv", range(5)), "--replace", *token)
    assert "does not cover 'vans'" in server.refusal("load", "vans", tmp_path / "a.csv", "--replace", *token)
    assert "does not cover 'vans'" in server.refusal("rename", "shops", "vans", "--replace", *token)
    server.run("rename", "shops", "spare", *token)
    server.run("alter", "spare", "--field", "size:int", *token)
    audited = [
        line.partition("audit ")[2].replace('"', "") for line in server.messages().splitlines() if "audit" in line
    ]
    assert audited == [
        *["operation=rename index=shops to=shops token=shop outcome=done"] * 2,
        "operation=rename index=shops to=vans token=shop outcome=forbidden",
        "operation=rename index=shops to=spare token=shop outcome=done",
        "operation=alter index=spare token=shop outcome=done",
    ]


# ---- Altering ----


class Fields:
    """A plain model of one index, and random changes to both."""

    def __init__(self, seed):
        self.draw, self.fields, self.points = random.Random(seed), {}, {}

    def write(self):
        ids = self.draw.sample(range(60), 20)
        values = {name: self.draw.randrange(5) for name in self.draw.sample("abcde", 2)}
        self.points |= {id: dict(values) for id in ids}
        self.fields |= {name: False for name in values if name not in self.fields}
        return {"write": put(ids, **values)}

    def alter(self):
        drops = [name for name in self.fields if self.draw.random() < 0.25]
        kept = [name for name in self.fields if name not in drops]
        names = dict(zip(kept, self.draw.sample("abcde", len(kept)) if self.draw.random() < 0.5 else kept))
        declared = {name: self.draw.random() < 0.5 for name in self.draw.sample("abcde", 2)}
        self.fields = {names[name]: self.fields[name] for name in kept} | declared
        self.points = {id: {names[n]: v for n, v in row.items() if n in names} for id, row in self.points.items()}
        renames = [{"name": old, "to": new} for old, new in names.items() if old != new]
        fields = [{"name": name, "type": "INT", "indexed": indexed} for name, indexed in declared.items()]
        return {"alter": {"drop_fields": drops, "rename_fields": renames, "fields": fields}}

    def change(self, wire, name):
        reply = wire.ask(index=name, **self.draw.choice([self.write, self.alter])())
        assert wire.code(reply) == "OK", reply

    def check(self, wire, name):
        [info] = wire.ask(index=name, info={}).indexes.indexes
        assert [(field.name, field.indexed) for field in info.config.fields] == list(self.fields.items())
        assert contents(wire, name) == self.points
        for field in self.fields:
            matches = {id for id, row in self.points.items() if row.get(field) == 2}
            assert set(contents(wire, name, where={"expression": f"{field} = 2"})) == matches


def test_random_alters_agree_with_a_model(nodes, connect):
    wires, name, model = [connect(node) for node in nodes], next(NAMES), Fields(1)
    assert wires[0].try_to(index=name, create={"dimension": 2}) == "OK"
    for step in range(40):
        model.change(wires[step % 3], name)
        model.check(wires[(step + 1) % 3], name)


def test_alters_outlast_crashes_stops_and_backups(start, connect, tmp_path):
    model, server = Fields(2), start("--snapshot-after", "4K")
    server.run("create", "a", "--dim", 2)
    for life in range(6):
        wire = connect(server)
        for _ in range(12):
            model.change(wire, "a")
        server.kill() if life % 3 else server.stop()
        server = start("--snapshot-after", "4K")
        model.check(connect(server), "a")
    server.run("backup", tmp_path / "backup")
    model.check(connect(start("--data", tmp_path / "restored", "--restore", tmp_path / "backup")), "a")


def test_renames_and_alters_in_format_2_open_whole(start, connect, tmp_path):
    """tests/formats/2/live was written by release 2.0.0, killed during a load. It must never be made again."""
    shutil.copytree(ROOT / "tests" / "formats" / "2" / "live" / "data", tmp_path / "znear-data")
    server = start()
    assert [(row["name"], row["fields"]) for row in server.rows("list")] == [("shops", "rank:int:indexed owner:text")]
    assert contents(connect(server), "shops") == {id: {"rank": 2} for id in (3, 4)}


def test_writes_that_race_with_drops_leave_one_definition(nodes, connect):
    wires, name = [connect(node) for node in nodes], next(NAMES)
    make(wires[0], name, range(30), kept=1, passing=1)

    def write():
        assert wires[1].try_to(index=name, write=put(range(30), kept=1, passing=1)) in ("OK", "OUTCOME_UNKNOWN")

    def read():
        assert all(fields["kept"] == 1 for fields in contents(wires[2], name).values())

    with meanwhile(write, read):
        for _ in range(20):
            wait_for(lambda: wires[0].try_to(index=name, alter={"drop_fields": ["passing"]}) == "OK")
    wires[0].try_to(index=name, alter={"drop_fields": ["passing"]})
    assert contents(wires[2], name) == {id: {"kept": 1} for id in range(30)}


def test_racing_alters_leave_every_point_with_the_same_fields(nodes, connect):
    """A shard may then adopt several alters at once."""
    wires, name = [connect(node) for node in nodes], next(NAMES)
    make(wires[0], name, range(30), **{field: ord(field) for field in "abcdefgh"})

    def alter(wire, seed):
        draw = random.Random(seed)
        for turn in range(15):
            one, other = draw.sample("abcdefgh", 2)
            swap = {"rename_fields": [{"name": one, "to": other}, {"name": other, "to": one}]}
            empty = {"drop_fields": [one], "fields": [{"name": one, "type": "INT"}]}
            assert wire.try_to(index=name, alter=empty if turn % 8 == 3 else swap) == "OK"
            first, *others = contents(wire, name).values()
            assert others == [first] * 29 and len(set(first.values())) == len(first) >= 2

    with ThreadPoolExecutor() as pool:
        list(pool.map(alter, wires, range(3)))


def test_the_command_alters_and_explains_its_refusals(server, tmp_path):
    server.run("load", "a", table(tmp_path / "a.csv", range(3), size=7, **{"a=b": 1}, old=2))
    server.run("alter", "a", "--drop-field", "old", "--rename-field", "a=b=c=d", "--field", "size:int:indexed")
    assert server.rows("info", "a")[0]["fields"] == "size:int:indexed c=d:int"
    assert "no field 'old' (the index has size, c=d)" in server.refusal("alter", "a", "--drop-field", "old")
    assert "drop it as well" in server.refusal("alter", "a", "--field", "size:text")
    assert "OLD=NEW" in server.refusal("alter", "a", "--rename-field", "size", status=2)
    assert "needs --field" in server.refusal("alter", "a", status=2)


@pytest.mark.skipif(SANITIZED, reason="too slow")
def test_readers_go_on_during_a_large_alter(server, client, connect):
    count = 400000
    client.index("a").create(2).put(None, np.random.default_rng(1).random((count, 2)), {"size": np.arange(count)})
    wire, reader = connect(server), connect(server)
    wire.send(index="a", alter={"drop_fields": ["size"]})
    old_answers = 0
    while values_of(reader.ask(index="a", get={"ids": [7]}).rows) == {7: {"size": 7}}:
        old_answers += 1
    assert wire.code(wire.receive()) == "OK" and old_answers > 3


@pytest.mark.skipif(SANITIZED, reason="too slow")
def test_an_alter_with_no_room_for_its_copy_changes_nothing(start):
    server, random = start("--memory-only", "--max-memory", "48M"), np.random.default_rng(1)
    with znear.connect(server.address) as client, pytest.raises(znear.NoMemory):
        index = client.index("a").create(16)
        for _ in range(100):
            index.put(None, random.random((5000, 16)), {"size": np.arange(5000)})
    before = server.rows("range", "a", "--where", "size >= 0", "--count")
    assert "needs a copy of the index" in server.refusal("alter", "a", "--drop-field", "size")
    server.run("alter", "a", "--rename-field", "size=weight")
    assert server.rows("range", "a", "--where", "weight >= 0", "--count") == before


# ---- HTTP ----


def test_the_json_api_renames_and_alters(web_server, web, visit):
    fill(web, "a", 3)
    fill(web, "b", 1)
    web.ask("POST", "indexes/a/alter", {"fields": [{"name": name, "type": "int"} for name in "xy"]})
    change = {"drop_fields": ["x"], "rename_fields": [{"name": "y", "to": "x"}]}
    web.ask("POST", "indexes/a/alter", {**change, "fields": [{"name": "x", "type": "int", "indexed": True}]})
    assert web.refusal("POST", "indexes/a/rename", {"to": "b"})[0] == 409
    assert web.refusal("POST", "indexes/a/rename", {})[0] == 400
    assert web.refusal("POST", "indexes/none/alter", change)[0] == 404
    assert web.refusal("POST", "indexes/a/alter", {"rename_fields": [{"name": "x", "into": "z"}]})[0] == 400

    watch = visit(web_server).open("GET", "/v1/indexes/b/watch")
    assert [json.loads(watch.readline())["event"] for _ in range(2)] == ["enter", "synced"]
    web.ask("POST", "indexes/a/rename", {"to": "b", "replace": True})
    assert json.loads(watch.readline())["error"]["code"] == "unavailable" and watch.read() == b""
    assert web_server.rows("info", "b")[0]["fields"] == "x:int:indexed"


# ---- What only a cluster has ----


@needs_nats
@not_sanitized
def test_a_node_that_starts_from_a_snapshot_follows_later_alters(nats, tmp_path, connect):
    with running_cluster(tmp_path, nats, 2, next(NAMES)) as cluster:
        first, second = cluster.fill(1, "--snapshot-after", "4K").nodes
        wire, loader, model = connect(first), connect(first), Fields(3)
        assert wire.try_to(index="a", create={"dimension": 2}) == "OK"
        make(loader, "b", range(30), staged=True, level=1)
        while second.messages().count("stored a snapshot") < 3:
            model.change(wire, "a")
        second.kill()
        third = cluster.add(1)
        await_ready(third)
        assert "loaded the snapshot" in third.messages()
        wait_for(lambda: wire.try_to(index="a", info={}) == "OK", 60)
        for _ in range(10):
            model.change(wire, "a")
            model.check(wire, "a")
        assert loader.try_to(index="b", staged=True, rename={"to": "b"}) == "OK"
        assert contents(wire, "b") == {id: {"level": 1} for id in range(30)}


@needs_nats
@not_sanitized
@pytest.mark.parametrize("mishap", ["the client leaves", pytest.param("its node is lost", marks=long_form)])
def test_a_cluster_drops_an_abandoned_load_in_every_shard(nats, tmp_path, connect, visit, mishap):
    with running_cluster(tmp_path, nats, 2, next(NAMES)) as cluster:
        *others, own = cluster.fill(2 if mishap == "its node is lost" else 1, "--http", "127.0.0.1:0").nodes
        others[0].http_port = http_port_in(others[0].messages())
        wire, bystander, web = connect(own), connect(others[-1]), visit(others[0])
        make(wire, "a", range(5), old=1)
        make(bystander, "b", range(5), staged=True)
        before = memory(web)
        make(wire, "a", range(5000), staged=True, litter=1)
        wait_for(lambda: memory(web) > before)
        wire.close() if mishap == "the client leaves" else own.kill()
        wait_for(lambda: memory(web) <= before, 60)
        assert bystander.try_to(index="b", staged=True, rename={"to": "b"}) == "OK"
        assert contents(bystander, "a") == {id: {"old": 1} for id in range(5)}
