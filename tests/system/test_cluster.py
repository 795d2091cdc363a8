"""A cluster answers as one server does. Both are sent the same requests, and their replies are compared."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import znear
from cluster_support import ROUNDS, needs_nats, not_sanitized, running_cluster, running_nats
from test_kinds import KINDS, Model
from test_lists import check_a_million, check_cases, fill
from test_neighbours import load_costly_vectors

pytestmark = needs_nats


@pytest.fixture(scope="module")
def nats(tmp_path_factory):
    with running_nats(tmp_path_factory.mktemp("nats"), 3 if ROUNDS else 1) as running:
        yield running


@pytest.fixture(scope="module")
def sharded(nats, tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("sharded"), nats, 3, "sharded") as cluster:
        yield cluster.fill(2)


@pytest.fixture(scope="module")
def replicated(nats, tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("replicated"), nats, 1, "replicated") as cluster:
        yield cluster.fill(2)


def rows_of(rows):
    """Each row as a tuple that starts with its query."""
    queries = [rows.first_query + slot for slot, count in enumerate(rows.counts) for _ in range(count)]
    points = rows.points
    coordinates = list(zip(points.lat, points.lon)) or list(zip(*[iter(points.coordinates)] * points.dimension))
    parts = [rows.ids, rows.text_ids, rows.distances, coordinates, rows.expires_at]
    for column in rows.columns:
        values = column.ints or column.doubles or column.texts
        absent = column.absent or bytes(len(values))
        parts.append([(column.name, None if gone else repr(value)) for value, gone in zip(values, absent)])
    return list(zip(queries, *filter(len, parts), strict=True)) if queries else []


class Twins:
    """One server, and a connection to each node. Each request goes to the next node."""

    def __init__(self, alone, nodes):
        self.alone, self.nodes = alone, itertools.cycle(nodes)

    def agree(self, **request):
        ours, theirs = next(self.nodes).ask(**request), self.alone.ask(**request)
        if ours.HasField("indexes"):  # Identities and versions mean nothing outside one cluster.
            others = next(self.nodes).ask(**request).indexes.indexes
            assert [index.identity for index in ours.indexes.indexes] == [index.identity for index in others]
        for reply in ours, theirs:
            for index in reply.indexes.indexes:
                index.bytes, index.method, index.identity, index.version = 0, "", 0, 0
        if "get" in request or "nearest" in request:  # Flags that are all clear may be left out.
            for column in *ours.rows.columns, *theirs.rows.columns:
                column.absent = column.absent if any(column.absent) else b""
        assert ours == theirs, request
        return ours

    def agree_on_stream(self, order, **request):
        def drain(wire):
            rows, reply = [], wire.ask(**request)
            while not reply.HasField("error"):
                rows += rows_of(reply.rows)
                assert sum(reply.rows.counts) <= 7, "more rows than credit"
                if not reply.more:
                    assert [row[0] for row in rows] == sorted(row[0] for row in rows)
                    return order(rows)
                wire.send(credit={"rows": sum(reply.rows.counts)})
                reply = wire.receive()
            return reply.error

        assert drain(next(self.nodes)) == drain(self.alone), request


class Requests:
    """Points lie on a coarse grid, so that ties are everywhere, and some requests are wrong."""

    def __init__(self, seed, geo, text_ids):
        self.random, self.geo, self.text_ids = random.Random(seed), geo, text_ids

    def maybe(self, chance, **fields):
        return fields if self.random.random() < chance else {}

    def points(self, count):
        values = [float(self.random.randint(-4, 4)) for _ in range(2 * count)]
        if count and self.random.random() < 0.02:
            values[-1] = float("nan")
        return {"lat": values[:count], "lon": values[count:]} if self.geo else {"coordinates": values, "dimension": 2}

    def ids(self, count):
        numbers = [self.random.randrange(200) for _ in range(count)]
        return {"text_ids": [f"é{number}" for number in numbers]} if self.text_ids else {"ids": numbers}

    def columns(self, count):
        def column(name):
            kind = {"a": "ints", "t": "texts"}.get(name) or self.random.choice(["ints"] * 8 + ["doubles", "texts"])
            make = {"ints": int, "doubles": lambda number: number / 2, "texts": str}[kind]
            absent = bytes(self.random.random() < 0.2 for _ in range(count))
            return {"name": name, kind: [make(self.random.randrange(9)) for _ in range(count)], "absent": absent}

        return [column(name) for name in self.random.sample("atbcd", self.random.randrange(4))]

    def where(self):
        expression = self.random.choice(["a < 5", "t = '3' or a is null", "a >= 2", "b > 1", "nothing = 1"])
        return self.maybe(0.3, where={"expression": expression})

    def regions(self):
        count = self.random.randint(1, 3)
        radius = self.random.choice([0, 1, 3]) * (111_200 if self.geo else 1)
        return {"centres": self.points(count), "radii": [radius], "outside": self.random.random() < 0.1}

    def select(self):
        return self.random.choice([{}, {"points": True}, {"all_fields": True, "expiry": True}, {"fields": ["t", "a"]}])

    def change(self, may_lack_ids):
        action, count = self.random.choice([0] * 6 + [1, 1, 2, 3]), self.random.choice([1, 2, 30])
        if action == 3:
            return {"action": action, "regions": {**self.regions(), "outside": False}, **self.where()}
        change = {"action": action, **self.ids(count)}
        if action == 2:
            return change | self.where()
        if action == 0 and may_lack_ids and self.random.random() < 0.2:
            change = {}
        expiry = [self.random.choice([0, 1 << 40, 1 << 50]) for _ in range(count)]
        change |= {"points": self.points(count), "columns": self.columns(count), **self.maybe(0.1, expires_at=expiry)}
        if action == 1 and self.random.random() < 0.3:
            change["if_at"] = self.points(count)
        return change | self.random.choice([{}, {}, {}, {"if_absent": True}, {"if_newer": "a"}, self.where()])

    def write(self):
        count = self.random.choice([0, 1, 1, 1, 3])
        return {"changes": [self.change(may_lack_ids=count == 1) for _ in range(count)]}

    def query(self, count):
        query = {"k": self.random.choice([0, 1, 7, 500]), "select": self.select(), **self.where()}
        query |= self.maybe(0.2, within=300_000 if self.geo else 3)
        if self.random.random() < 0.8:
            return query | {"points": self.points(count)}
        [(kind, [origin])] = self.ids(1).items()
        return query | {"near_id" if kind == "ids" else "near_text_id": origin}


def compare_write(twins, name, write):
    """Shards reserve an id for each row that has none, but one server does not use up those of skipped last rows. So
    both are then made to hold the last of those ids for a moment, which must bring their next ids level."""
    written = twins.agree(index=name, write=write).written
    last_row = written.applied + len(written.skipped_rows) - 1
    if last_row in written.skipped_rows and "action" not in (change := write["changes"][0]):
        ids = [written.first_id + last_row]
        origin = {"lat": [0], "lon": [0]} if "lat" in change["points"] else {"coordinates": [0, 0]}
        twins.agree(index=name, write={"changes": [{"ids": ids, "points": origin}, {"action": "DELETE", "ids": ids}]})


def compare_histories(twins, name, seed, steps):
    geo, text_ids = bool(seed % 2), bool(seed // 2 % 2)
    make = Requests(seed, geo, text_ids)
    config = {"metric": "GEO"} if geo else {"dimension": 2, "metric": "L1"}
    config |= {"text_ids": text_ids, "fields": [{"name": "a", "type": "INT"}, {"name": "t", "type": "TEXT"}]}
    twins.agree(index=name, write=make.write())
    twins.agree(index=name, create=config)
    twins.agree(index=name, create=config)
    rows = 0
    for step in range(steps):
        compare_write(twins, name, make.write())
        twins.agree(index=name, get={**make.ids(make.random.choice([0, 1, 20])), "select": make.select()})
        rows += sum(twins.agree(index=name, nearest=make.query(make.random.choice([1, 5]))).rows.counts)
        page = make.query(1) | {"paged": True, "k": 9}
        for _ in range(2):
            page["after"] = twins.agree(index=name, nearest=page).rows.after
        aggregate = make.random.randint(1, 5)
        totals = {"aggregate": aggregate, "field": make.random.choice("aab") if aggregate > 2 else ""}
        twins.agree(index=name, range={"regions": make.regions(), **totals, **make.where()})
        twins.agree(index=name, info={})
        if step % 5 == 0:
            twins.agree_on_stream(list, index=name, stream=make.query(1) | {"credit": 7})
            reach = {"k": 0, "within": 300_000 if geo else make.random.choice([0, 3]), "credit": 7}
            twins.agree_on_stream(list, index=name, within=make.query(6) | reach)
            listing = {"regions": make.regions(), "select": make.select(), "credit": 7, **make.where()}
            twins.agree_on_stream(lambda found: sorted(found, key=repr), index=name, range=listing)
    assert rows > steps
    twins.agree(list={})
    for request in {"drop": {}}, {"drop": {}}, {"get": make.ids(1)}, {"info": {}}, {"list": {}}:
        twins.agree(index=name, **request)


def twins_of(cluster, server, connect):
    return Twins(connect(server), [connect(node) for node in cluster.nodes])


def test_a_graph_and_pairs_need_all_the_points_in_one_shard(sharded, replicated):
    with znear.connect(replicated.nodes[0].address) as whole, znear.connect(sharded.nodes[0].address) as parted:
        for client in whole, parted:
            client.index("line").create(1).load(np.arange(50)[:, None])
        assert (len(whole.index("line").pairs(1)), len(whole.index("line").graph(1))) == (49, 50)
        for search in parted.index("line").pairs, parted.index("line").graph:
            with pytest.raises(znear.Unsupported, match="several shards"):
                search(1)
        for client in whole, parted:
            client.index("line").drop()


def test_a_radius_search_that_finds_nothing_may_outlast_the_timeout(sharded):
    queries, address = np.random.default_rng(2).random((4000, 128)), sharded.nodes[0].address

    def stop_after_the_timeout(done):
        if time.monotonic() > until or done == len(queries):
            raise StopIteration

    with znear.connect(address) as patient, znear.connect(address, timeout=2) as hasty:
        index, _ = load_costly_vectors(patient)
        until = time.monotonic() + 3
        with pytest.raises(StopIteration):
            hasty.index(index.name).within(queries, 2.5, progress=stop_after_the_timeout)
        index.drop()


def test_shards_answer_as_one_server(sharded, server, connect):
    twins = twins_of(sharded, server, connect)
    for seed in range(4 * (1 + ROUNDS)):
        compare_histories(twins, "a", seed, 40)


@not_sanitized
def test_replicas_answer_as_one_server(replicated, server, connect):
    twins = twins_of(replicated, server, connect)
    for seed in range(2 * (1 + ROUNDS)):
        compare_histories(twins, "a", seed, 30)


@not_sanitized
def test_polytopes_are_served_by_any_node(sharded, server, connect):
    twins = twins_of(sharded, server, connect)
    square = {"dimension": 2, "halfspaces": [1, 0, 1, -1, 0, 1, 0, 1, 1, 0, -1, 1], "eps": 0.01}
    points = {"coordinates": [0, 0.5, 2, 2], "dimension": 2}
    assert twins.agree(index="p", create_polytope=square).HasField("done")
    for _ in sharded.nodes:
        assert twins.agree(index="p", contains=points).membership.inside == b"\1\0"
        twins.agree(index="p", shoot={"origin": [0, 0], "directions": points})
        for request in {"info": {}}, {"list": {}}, {"create": {"dimension": 1}}, {"get": {"ids": [1]}}, {"write": {}}:
            twins.agree(index="p", **request)
    twins.agree(index="p", drop={})
    twins.agree(index="p", contains=points)


@not_sanitized
@pytest.mark.parametrize("kind", KINDS if ROUNDS else ["voronoi", "auto"])
def test_every_kind_keeps_its_guarantee(sharded, kind):
    with znear.connect(sharded.addresses) as client:
        dimension, tuning = KINDS[kind]
        index, model = client.index(kind).create(dimension, kind=kind, tuning=tuning), Model(dimension)
        model.churn(index, 2900, 50)
        index.settle()
        query = model.draw(1)[0]
        stream, before = index.stream(query), np.sort(model.distances(query)[model.live])
        first = next(stream)
        model.churn(index, 400, 100)
        model.check(index)
        assert [row.distance for row in (first, *stream)] == pytest.approx(before, rel=1e-12)
        index.drop()


@not_sanitized
@pytest.mark.parametrize("layout", ["sharded", "replicated"])
def test_pipelined_requests_take_effect_in_order(request, layout, connect):
    wire, frames = connect(request.getfixturevalue(layout).nodes[-1]), []
    for step in range(60):
        if step % 20 == 0:
            frames += [wire.frame(index="a", drop={}), wire.frame(index="a", create={"dimension": 1})]
        for value in -1, step:
            put = {"ids": range(9), "points": {"coordinates": [value] * 9, "dimension": 1}}
            frames.append(wire.frame(index="a", write={"changes": [put]}))
        frames.append(wire.frame(index="a", nearest={"points": {"coordinates": [0]}}))
    wire.socket.sendall(b"".join(frames))
    found = [reply.rows.distances for reply in (wire.receive() for _ in frames) if reply.HasField("rows")]
    assert found == [[step] * 9 for step in range(60)]
    assert wire.try_to(index="a", drop={}) == "OK"


@not_sanitized
def test_writes_and_answers_may_pass_the_limit_on_a_message(sharded):
    points = np.random.default_rng(1).random((120_000, 8))
    with znear.connect(sharded.nodes[0].address) as writer, znear.connect(sharded.nodes[4].address) as reader:
        assert writer.index("big").create(8).put(None, points).applied == len(points)
        assert (reader.index("big").get(np.arange(len(points))).points == points).all()
        writer.index("big").drop()


@not_sanitized
def test_what_shards_cannot_do_alike_is_refused(sharded, connect):
    with znear.connect(sharded.addresses) as client:
        index = client.index("wide").create(1)
        index.put([1], [[0]], {"n": [(1 << 53) + 1]})
        with pytest.raises(znear.Invalid, match="cannot become double"):
            index.put(range(2, 20), np.zeros((18, 1)), {"n": np.full(18, 0.5)})
        assert index.count() == 1 and index.sum("n") == (1 << 53) + 1
        blocks = {"points": {"coordinates": [0]}, "select": {"blocks": True}}
        rows = connect(sharded.nodes[0]).ask(index="wide", nearest=blocks).rows
        assert rows.ids and not rows.block_lows.coordinates
        index.drop()


@not_sanitized
def test_racing_nodes_agree_on_creation_fields_and_ids(sharded):
    def race(number):
        with znear.connect(sharded.nodes[number].address) as client:
            index, won, ids = client.index("raced"), [], []
            with suppress(znear.Exists):
                index.create(1)
                won.append("create")
            for turn in range(10):
                ids += index.put(None, np.zeros((5, 1)), {f"own{number}": [turn] * 5}).new_ids.tolist()
                with suppress(znear.Invalid):  # The first type to arrive wins, in every shard.
                    value = "text" if number % 2 else 1
                    index.put(None, np.ones((5, 1)), {f"shared{turn}": [value] * 5})
                    won.append((turn, value))
            return won, ids

    with ThreadPoolExecutor(len(sharded.nodes)) as pool:
        wins, ids = (sum(lists, []) for lists in zip(*pool.map(race, range(len(sharded.nodes)))))
    assert wins.count("create") == 1 and len(set(wins)) == 11 and len(wins) == 31 and len(set(ids)) == 300
    schemas = []
    for node in sharded.nodes:
        with znear.connect(node.address) as client:
            schemas.append(list(client.index("raced").info().fields.items()))
            assert client.index("raced").count() == 450
    assert len(schemas[0]) == 16 and schemas == schemas[:1] * len(schemas)
    with znear.connect(sharded.addresses) as client:
        client.index("raced").drop()


@pytest.mark.parametrize("shards", [1, 2])
def test_lists_reach_every_shard_and_a_new_node_replays_them(nats, tmp_path, shards):
    with running_cluster(tmp_path, nats, shards, f"lists-{shards}") as cluster:
        with znear.connect(cluster.fill(1, "--snapshot-after", "1G").addresses) as client:
            index = fill(client)
            check_cases(index)
            where = znear.Filter("id in $1", [0, 1, 2**63])
            after = index.nearest([0], 2, where=where, paged=True).after
            assert index.nearest([0], 2, where=where, after=after).ids.tolist() == [2**63]
            left = check_a_million(client, text_ids=False)
        (new := cluster.add(0)).wait_until_ready()
        with znear.connect(new.address) as client:
            assert sorted(client.index("many").range().ids.tolist()) == left
