"""Polytopes over the wire, and through the clients."""

import itertools
import math
import random

import numpy as np
import pytest

import znear
from conftest import wait_for

SQUARE = dict(dimension=2, halfspaces=[1, 0, 1, -1, 0, 1, 0, 1, 1, 0, -1, 1], eps=1e-3)
CUBE_ROWS = [x for axis in range(8) for sign in (1, -1) for x in [*(sign * (k == axis) for k in range(8)), 1]]
ENDLESS = dict(dimension=8, halfspaces=CUBE_ROWS, eps=1e-9, facets=1)  # only a limit ends its build
POINT = dict(coordinates=[0, 0])
PUT = dict(changes=[dict(ids=[1], points=POINT)])


def units(count, seed):
    draw = random.Random(seed)
    vectors = [[draw.gauss(0, 1) for _ in range(3)] for _ in range(count)]
    return [[x / math.hypot(*vector) for x in vector] for vector in vectors]


def packed(vectors):
    return dict(coordinates=itertools.chain(*vectors), dimension=3)


NORMALS, DIRECTIONS = units(500, 1), units(300, 2)
BALL = dict(dimension=3, halfspaces=[x for normal in NORMALS for x in [*normal, 1]], eps=0.01, facets=8)


def scaled(vector, factor):
    return [x * factor for x in vector]


def dot(a, b):
    return sum(x * y for x, y in zip(a, b))


def state(wire):
    """The listing, and answers within the band of eps, where only the same tree gives the same ones."""
    band = packed(scaled(direction, 1.012) for direction in DIRECTIONS)
    inside = wire.ask(index="ball", contains=band).membership.inside
    assert set(inside) == {0, 1}
    exits = wire.ask(index="ball", shoot=dict(origin=[0, 0, 0], directions=packed(DIRECTIONS))).exits
    return [(index.name, index.points, index.polytope) for index in wire.ask(list={}).indexes.indexes], inside, exits


def fill(wire):
    assert wire.try_to(index="ball", create_polytope=BALL) == "OK"
    assert wire.try_to(index="dropped", create_polytope=SQUARE) == "OK"
    assert wire.try_to(index="reused", create_polytope=SQUARE) == "OK"
    assert wire.try_to(index="reused", write=PUT) == "INVALID"
    assert wire.try_to(index="refused", create_polytope={**SQUARE, "eps": 0}) == "INVALID"
    for name in "dropped", "reused":
        assert wire.try_to(index=name, drop={}) == "OK"
    assert wire.try_to(index="reused", create=dict(dimension=2)) == "OK"
    assert wire.try_to(index="reused", write=PUT) == "OK"
    assert wire.try_to(index="square", create_polytope=SQUARE) == "OK"
    return state(wire)


def test_answers_agree_with_a_scan(server, connect):
    wire = connect(server)
    assert "polytopes" in wire.ask(hello=dict(protocol=1)).welcome.features
    assert wire.try_to(index="ball", create_polytope=BALL) == "OK"
    truths = [1 / max(dot(normal, direction) for normal in NORMALS) for direction in DIRECTIONS]
    exits = wire.ask(index="ball", shoot=dict(origin=[0, 0, 0], directions=packed(DIRECTIONS))).exits
    for direction, truth, distance, row in zip(DIRECTIONS, truths, exits.distances, exits.halfspaces, strict=True):
        assert truth - 1e-12 <= distance <= truth * 1.01
        assert distance * dot(NORMALS[row], direction) == pytest.approx(1, abs=1e-12)

    points = [
        scaled(direction, truth * factor) for direction, truth in zip(DIRECTIONS, truths) for factor in (1, 1.011)
    ]
    assert wire.ask(index="ball", contains=packed(points * 20)).membership.inside == b"\1\0" * 20 * len(DIRECTIONS)
    assert wire.ask(index="ball", contains=dict(coordinates=points[0])).membership.inside == b"\1"
    assert wire.ask(index="ball", contains={}).WhichOneof("result") == "membership"

    [info] = wire.ask(index="ball", info={}).indexes.indexes
    assert (info.config.kind, info.config.dimension) == ("polytope", 3) and info.bytes > 8 * len(BALL["halfspaces"])
    assert (info.polytope.halfspaces, info.polytope.eps, info.polytope.facets) == (500, 0.01, 8)
    assert 1 < info.polytope.leaves <= 2**info.polytope.depth


def test_each_mistake_gets_its_own_error(server, connect):
    wire = connect(server)
    assert wire.try_to(index="square", create_polytope=SQUARE) == "OK"
    assert wire.try_to(index="points", create=dict(dimension=2)) == "OK"
    rows = SQUARE["halfspaces"]
    creations = [
        (dict(halfspaces=rows[:9]), "INVALID", "unbounded: nothing limits x1 from below"),
        (dict(halfspaces=[*rows, 1, 0, -2]), "INVALID", "empty"),
        (dict(halfspaces=[*rows, 1, 0, -1]), "INVALID", "flat"),
        (dict(halfspaces=[*rows, 1, math.nan, 1]), "INVALID", "row 4"),
        (dict(halfspaces=rows[:-1]), "INVALID", "has 3 numbers"),
        (dict(dimension=0), "INVALID", "dimensions"),
        (dict(dimension=11), "LIMIT", "dimensions"),
        (dict(eps=0), "INVALID", "eps"),
        (dict(eps=1e-20), "LIMIT", "eps"),
        (dict(facets=2**32 - 1), "LIMIT", "facets"),
    ]
    mistakes = [("new", dict(create_polytope={**SQUARE, **change}), code, words) for change, code, words in creations]
    mistakes += [
        ("no good", dict(create_polytope=ENDLESS), "INVALID", "name"),
        ("points", dict(create_polytope=ENDLESS), "EXISTS", "an index 'points'"),
        ("square", dict(create=dict(dimension=2)), "EXISTS", "a polytope 'square'"),
        ("new", dict(contains=POINT), "NOT_FOUND", "new"),
        ("points", dict(contains=POINT), "INVALID", "not a polytope"),
        ("points", dict(shoot=dict(origin=[0, 0])), "INVALID", "not a polytope"),
        ("square", dict(contains=dict(coordinates=[0, 0, 0])), "INVALID", "3 coordinates"),
        ("square", dict(contains=dict(lat=[0], lon=[0])), "INVALID", "not lat and lon"),
        ("square", dict(contains=dict(coordinates=[0, 0, math.inf, 0], dimension=2)), "INVALID", "row 1"),
        ("square", dict(shoot=dict(origin=[0])), "INVALID", "the origin has 1"),
        ("square", dict(shoot=dict(origin=[2, 0])), "INVALID", "inside"),
        ("square", dict(shoot=dict(origin=[0, 0], directions=POINT)), "INVALID", "row 0"),
    ]
    of_indexes = dict(nearest=dict(points=POINT), stream=dict(points=POINT), range={}, get=dict(ids=[1]), write=PUT)
    mistakes += [("square", {name: body}, "INVALID", "is a polytope") for name, body in of_indexes.items()]
    for name, request, code, words in mistakes:
        reply = wire.ask(index=name, **request)
        assert wire.code(reply) == code and words in reply.error.message, request
    assert [index.name for index in wire.ask(list={}).indexes.indexes] == ["points", "square"]


def test_pipelined_requests_take_effect_in_order(start, connect):
    wire = connect(start())
    steps = [
        (dict(create=dict(dimension=2)), "OK"),
        (dict(create_polytope=SQUARE), "EXISTS"),
        (dict(drop={}), "OK"),
        (dict(create_polytope=SQUARE), "OK"),
        *[(dict(write=PUT), "INVALID")] * 3,
        *[(dict(nearest=dict(points=POINT)), "INVALID")] * 3,
        (dict(contains=POINT), "OK"),
        (dict(drop={}), "OK"),
        (dict(contains=POINT), "NOT_FOUND"),
    ] * 5
    wire.socket.sendall(b"".join(wire.frame(id, index="a", **step) for id, (step, _) in enumerate(steps, 1)))
    replies = [wire.receive() for _ in steps]
    assert [(reply.id, wire.code(reply)) for reply in replies] == [(id, code) for id, (_, code) in enumerate(steps, 1)]


def test_of_racing_creations_one_wins_and_stays(start, connect):
    server = start()
    wires = [connect(server) for _ in range(4)]
    for facets, wire in enumerate(wires, 2):
        wire.send(index="ball", create_polytope={**BALL, "facets": facets})
    codes = [wire.code(wire.receive()) for wire in wires]
    assert sorted(codes) == ["EXISTS"] * 3 + ["OK"]
    server.kill()
    assert connect(start()).ask(index="ball", info={}).indexes.indexes[0].polytope.facets == 2 + codes.index("OK")


def test_a_build_holds_up_no_one_and_ends_with_the_server(start, connect):
    server = start("--threads", 1)
    builder, other = connect(server), connect(server)
    assert builder.try_to(index="a", create_polytope=ENDLESS, timeout_ms=20) == "TIMEOUT"
    before = server.cpu_ticks()
    builder.send(index="a", create_polytope=ENDLESS)
    wait_for(lambda: server.cpu_ticks() > before + 3)
    assert other.try_to(index="b", create=dict(dimension=2)) == other.try_to(index="b", write=PUT) == "OK"
    assert other.try_to(index="c", create_polytope=SQUARE) == other.try_to(index="c", contains=POINT) == "OK"
    server.stop()
    assert builder.code(builder.receive()) == "UNAVAILABLE"


def test_polytopes_count_against_max_memory(start, connect):
    wire = connect(start("--memory-only", "--max-memory", "1M"))
    reply = wire.ask(index="a", create_polytope=ENDLESS)
    assert wire.code(reply) == "NO_MEMORY" and "--max-memory" in reply.error.message
    heavy = {**SQUARE, "halfspaces": SQUARE["halfspaces"] * 7000}
    assert [wire.try_to(index=name, create_polytope=heavy) for name in "ab"] == ["OK", "NO_MEMORY"]
    assert wire.try_to(index="a", drop={}) == wire.try_to(index="b", create_polytope=heavy) == "OK"


def test_a_read_only_token_may_ask_but_not_create(start, connect, tmp_path):
    tokens = tmp_path / "tokens"
    tokens.write_text(f"{'w' * 32}\n{'r' * 32} read-only\n")
    tokens.chmod(0o600)
    server = start("--memory-only", "--token-file", tokens)
    writer, reader = connect(server), connect(server)
    assert writer.try_to(hello=dict(token="w" * 32)) == reader.try_to(hello=dict(token="r" * 32)) == "OK"
    assert reader.try_to(index="a", create_polytope=SQUARE) == "FORBIDDEN"
    assert writer.try_to(index="a", create_polytope=SQUARE) == reader.try_to(index="a", contains=POINT) == "OK"


@pytest.mark.parametrize("ending", ["stop", "kill"])
@pytest.mark.parametrize("snapshots", [False, True])
def test_a_restart_builds_the_same_trees(start, connect, tmp_path, ending, snapshots):
    server = start("--snapshot-after", "1K" if snapshots else "1G")
    before = fill(connect(server))
    assert [name for name, _, _ in before[0]] == ["ball", "reused", "square"]
    if snapshots:
        wait_for(lambda: not list(tmp_path.glob("znear-data/log-*01")))
    getattr(server, ending)()
    assert state(connect(start("--max-memory", "1K"))) == before


def test_a_backup_holds_polytopes(start, server, connect, tmp_path):
    before = fill(connect(server))
    server.run("backup", tmp_path / "copy")
    assert state(connect(start("--restore", "copy"))) == before


def test_the_python_client_splits_and_joins_batches(client, monkeypatch):
    monkeypatch.setattr(znear.calls.batches, "READ_ROWS", 70)
    normals, directions = np.array(NORMALS), np.array(DIRECTIONS)
    ball = client.polytope("ball").create(np.c_[normals, np.ones(len(normals))], 1e-9, facets=20)
    approaches = directions @ normals.T
    distances, halfspaces = ball.shoot([0, 0, 0], 5 * directions)
    assert np.array_equal(halfspaces, approaches.argmax(axis=1)) and np.allclose(distances, 1 / approaches.max(axis=1))
    factors = np.resize([1, 1.001, 0.5], len(directions))
    assert np.array_equal(ball.contains(directions * (distances * factors)[:, None]), factors <= 1)
    assert ball.contains([0, 0, 0]) is True and ball.contains(np.empty((0, 3))).shape == (0,)
    assert ball.shoot([0, 0, 0], directions[0]) == (pytest.approx(distances[0]), halfspaces[0])

    info = ball.info()
    assert client.list() == [info] and (info.kind, info.polytope.halfspaces, info.polytope.facets) == (
        "polytope",
        500,
        20,
    )
    with pytest.raises(znear.Invalid, match="is a polytope"):
        client.index("ball").nearest([0, 0, 0])
    with pytest.raises(znear.Invalid, match="counting from row 280, row 19"):
        ball.shoot([0, 0, 0], [*DIRECTIONS[:-1], [0, 0, 0]])
    with pytest.raises(znear.Invalid, match="one origin"):
        ball.shoot(directions, directions)
    ball.drop()
    with pytest.raises(znear.Invalid, match="unbounded"):
        ball.create([[1, 0, 1]], 0.1)


def test_the_command_reads_files_and_prints_a_row_per_query(server, tmp_path):
    rows = np.c_[NORMALS, np.ones(len(NORMALS))]
    np.savetxt(tmp_path / "named.csv", rows, delimiter=",", header="a1,a2,a3,b", comments="")
    np.savetxt(tmp_path / "bare.xyz", rows)
    np.save(tmp_path / "array.npy", rows)
    np.savetxt(tmp_path / "directions.csv", DIRECTIONS, delimiter=",", header="x,y,z", comments="")
    approaches = np.array(DIRECTIONS) @ rows[:, :3].T
    for name in "named.csv", "bare.xyz", "array.npy":
        server.run("polytope", "create", name, tmp_path / name, "--eps", "1e-9", "--facets", 20)
        exits = server.rows("polytope", "shoot", name, "0,0,0", "--queries", tmp_path / "directions.csv")
        assert [(int(row["query"]), int(row["halfspace"])) for row in exits] == [*enumerate(approaches.argmax(axis=1))]
        assert [float(row["distance"]) for row in exits] == pytest.approx(1 / approaches.max(axis=1))

    np.save(tmp_path / "points.npy", np.resize([[0, 0, 1], [0, 0, 2], [-1, 0, 0]], (200000, 3)).astype(float))
    printed = server.run("polytope", "contains", "array.npy", "--queries", tmp_path / "points.npy").stdout
    assert printed.split() == ["query,inside", *(f"{i},{int(i % 3 != 1)}" for i in range(200000))]
    assert server.run("polytope", "contains", "array.npy", "-2,0,0").stdout == "query,inside\n0,0\n"

    server.run("create", "points", "--dim", 3)
    *_, polytope, index = server.rows("list")
    assert server.rows("info", "named.csv") == [polytope] and "eps" not in server.rows("info", "points")[0]
    assert [polytope[key] for key in ("kind", "points", "halfspaces", "facets")] == ["polytope", "", "500", "20"]
    assert (float(polytope["eps"]), index["points"], index["eps"]) == (1e-9, "0", "")


def test_the_command_names_each_mistake(server, tmp_path):
    files = dict(square="1,0,1\n-1,0,1\n0,1,1\n0,-1,1\n", strip="1,0,1\n-1,0,1\n", bad="1,0,1\n1,x,1\n", one="1\n2\n")
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    server.run("polytope", "create", "a", tmp_path / "square", "--eps", 0.1)
    server.run("create", "points", "--geo")
    for name, words in ("strip", "unbounded"), ("bad", "line 2"), ("one", "a1 ... ad b"):
        assert words in server.refusal("polytope", "create", "b", tmp_path / name, "--eps", 0.1)
    assert "not a polytope" in server.refusal("polytope", "contains", "points", "0,0,0")
    assert "is a polytope" in server.refusal("nearest", "a", "0,0")
    assert "is a polytope" in server.refusal("put", "a", "1", "0,0")
    assert "inside" in server.refusal("polytope", "shoot", "a", "2,2", "1,0")
    assert "--eps" in server.refusal("polytope", "create", "b", tmp_path / "square", status=2)
    assert "POINT or --queries" in server.refusal("polytope", "contains", "a", status=2)
    assert "no option --facets" in server.refusal("polytope", "contains", "a", "0,0", "--facets", 1, status=2)
    assert "help polytope" in server.refusal("polytope", "a", status=2)
    assert "--facets" in server.run("help", "polytope").stdout
    assert "--facets" not in server.run("polytope", "shoot", "--help").stdout
