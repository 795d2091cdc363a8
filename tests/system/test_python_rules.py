"""The Python client's rules that need no server: what it may repeat, and how it encodes, splits and joins."""

import inspect
from datetime import datetime, timedelta, timezone
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest

import znear
from znear import Filter, Select, Timeout, blocking, frames
from znear.calls import batches, one_point, one_row, plain
from znear.changes import encode_claimed_values
from znear.join import Joiner
from znear.points import Space
from znear.queries import NOTHING, Origin, as_select, encode_search
from znear.schema import Reply, Request
from znear.transport import connection

READS = set("nearest get stream range credit cancel ping hello info list backup contains shoot".split())
READS |= {"within", "graph", "pairs", "locate", "watch"}


def test_every_operation_is_classified_as_a_read_or_a_write():
    """A new operation counts as a read until _WRITES names it, and would be sent twice after a lost connection."""
    operations = {field.name for field in Request.DESCRIPTOR.oneofs_by_name["op"].fields}
    assert operations == READS | connection._WRITES
    assert READS.isdisjoint(connection._WRITES)


@pytest.mark.parametrize("name", ["Client", "Index", "ZoneSet", "Polytope", "Watch", "Watcher"])
def test_both_clients_have_every_call_with_its_signature_and_docstring(name):
    def calls(owner):
        found = inspect.getmembers(getattr(owner, name), inspect.isfunction)
        return {call: function for call, function in found if call[0] != "_" and call not in ("aclose", "encode")}

    ours, awaited = calls(znear), calls(znear.aio)
    assert list(ours) == list(awaited) != []
    for call, function in ours.items():
        assert inspect.signature(function).parameters == inspect.signature(awaited[call]).parameters
        assert function.__doc__ and awaited[call].__doc__ and not inspect.iscoroutinefunction(function)


def random_row(random):
    """The arguments of one_row.encode() from the action on; some are not plain, and some are wrong."""
    texts = ["", "é😀", "x" * 127, "x" * 20000]
    values = [0, -(2**63), True, 0.5, -0.0, float("nan"), None, np.int32(7), np.float32(0.1), np.uint64(9), *texts]
    odd = [2**63, "\ud800", datetime(2000, 1, 1), [1], np.uint64(2**63), 1j]

    def pick(usual, rare=()):
        return random.choice(rare if rare and random.random() < 0.03 else usual)

    action = pick(["PUT", "UPDATE", "UPSERT", "DELETE"])
    id = pick([0, 2**64 - 1, np.int64(3), *texts], [-1, 2**64])
    point = pick([(1, 2.5), [0.1, np.float32(2)], np.float32([1, 2]), np.ones(40), [7]], [None, [np.inf, 0], [True, 0]])
    fields = {pick("abcé", ["", 5]): pick(values, odd) for _ in range(random.randrange(4))}
    ttl = pick([None, 1, 0.5, timedelta(days=900)], [0, True])
    expires_at = pick([None, None, datetime(2200, 1, 1, tzinfo=timezone.utc)], [5])
    where = pick([None, "a = 1", Filter("a in $1", *(pick(values, odd) for _ in range(3)))], [""])
    if_absent, if_newer = action == "PUT" and pick([False, True], [1]), pick([None, "a"], [""])
    if action == "DELETE":
        return action, id, None, None, None, None, where, False, None
    return (
        action,
        id,
        pick([point, None]) if action == "UPDATE" else point,
        fields,
        ttl,
        expires_at,
        where,
        if_absent,
        if_newer,
    )


def as_any_change(action, id, point, fields, ttl, expires_at, where, if_absent, if_newer):
    options = {"ttl": ttl, "expires_at": expires_at, "where": where, "if_newer": if_newer}
    if action == "PUT":
        return znear.Put(id, point, fields, if_absent=if_absent, **options)
    if action == "DELETE":
        return znear.Delete(id, where=where)
    return znear.Update(id, point, fields, upsert=action == "UPSERT", **options)


def test_one_row_is_encoded_as_any_change_is_or_is_refused_alike(pb):
    random, taken = Random(1), 0
    for turn in range(1500):
        row, geo = random_row(random), turn % 2 == 0
        try:
            general = frames.pack({"index": "a", "write": {"changes": [as_any_change(*row).encode(Space(geo))]}})
        except (znear.Invalid, UnicodeError):
            general = None
        try:
            quick = one_row.encode(b"", "a", geo, *row)
        except (znear.Invalid, UnicodeError):
            assert general is None, row
            continue
        if quick is not None:
            assert general is not None, row
            frame = memoryview(b"".join(general))
            wanted = pb.Request.FromString(frame[slice(*frames.body_span(frame, 0, len(frame)))])
            if wanted.write.changes[0].points.dimension:  # One point needs none.
                wanted.write.changes[0].points.dimension = 0
            assert pb.Request.FromString(quick).SerializeToString() == wanted.SerializeToString(), row
            taken += 1
    assert 1000 < taken < 1400


SELECTIONS = [NOTHING, znear.EVERYTHING, ["a", "é"], (), True, Select(points=True, stats=True)]


def as_request(pb, **operation):
    frame = memoryview(b"".join(frames.pack({"index": "a", **operation})))
    return pb.Request.FromString(frame[slice(*frames.body_span(frame, 0, len(frame)))])


def test_one_get_is_encoded_as_any_is(pb):
    for select in SELECTIONS:
        for id in 0, 2**64 - 1, np.int32(7), "", "é😀", "x" * 200:
            ids = {"text_ids": [id]} if isinstance(id, str) else {"ids": np.uint64(id).tobytes()}
            quick, chosen = one_row.encode_get(b"", "a", id, select)
            assert pb.Request.FromString(quick) == as_request(pb, get={**ids, "select": as_select(select).encode()})
            assert chosen == as_select(select)
    assert [one_row.encode_get(b"", "a", id, True) for id in (-1, 2**64, "\ud800")] == [None] * 3


def test_one_claim_is_encoded_as_any_is_or_is_refused_alike(pb):
    random, taken = Random(2), 0
    for turn in range(500):
        _, _, point, fields, ttl, _, where, _, _ = random_row(random)
        geo, select, within = turn % 2 == 0, random.choice(SELECTIONS), random.choice([None, 0.0, 2.5])
        if not (numbers := plain.coordinates_of(point)):
            continue
        try:
            query = encode_search(within, where, as_select(select), None, {}) | Origin(point, None).encode(Space(geo))
            wanted = as_request(pb, claim={"query": {"k": 3, **query}, **encode_claimed_values(fields, ttl, None)})
            wanted.claim.query.points.dimension = 0  # One point needs none.
        except (znear.Invalid, UnicodeError):
            wanted = None
        lead = plain.lead_of(b"", "a", "claim")
        try:
            quick = one_point.encode_claim(lead, geo, point, numbers, 3, within, where, select, fields, ttl)
        except (znear.Invalid, UnicodeError):
            assert wanted is None
            continue
        if quick is not None:
            assert pb.Request.FromString(quick[0]).SerializeToString() == wanted.SerializeToString()
            taken += 1
    assert taken > 200


@pytest.mark.parametrize(
    "count, dimension, seconds_each, seconds_a_part, most_parts",
    [
        (1_000_000, 3, 1e-6, 0, 50),
        (20_000, 384, 0.005, 0, 120),
        (300, 2048, 1, 0, 300),
        (16, 384, 0.005, 0, 1),
        (1000, 384, 1e-4, 0.05, 3),
    ],
)
def test_parts_are_sized_by_their_cost(monkeypatch, count, dimension, seconds_each, seconds_a_part, most_parts):
    """The server takes one part at a time, and gives each 60 seconds from its arrival."""
    now = 0

    async def answer(call, _):
        nonlocal now
        now += seconds_a_part + (call.part.stop - call.part.start) * seconds_each
        if now - call.arrived > 60:
            raise Timeout("too slow")
        return call.part

    monkeypatch.setattr(batches, "time", SimpleNamespace(perf_counter=lambda: now))
    server = SimpleNamespace(
        settings=SimpleNamespace(timeout=60),
        prepare=lambda part: SimpleNamespace(part=part),
        start_early=lambda call: setattr(call, "arrived", now),
        answer=answer,
    )
    parts, first = [], batches.first_searches(dimension)
    blocking.run(batches.read(server, count, 10, lambda part: part, lambda part, _: parts.append(part), first=first))
    assert [0] + [part.stop for part in parts] == [part.start for part in parts] + [count]
    assert len(parts) <= most_parts


@pytest.mark.parametrize(
    "stronger, weaker",
    [
        (("EXACT", 0), ("RECALL", 0.9)),
        (("FACTOR", 1.1), ("FACTOR", 1.5)),
        (("FACTOR", 1.5), ("RECALL", 0.9)),
        (("RECALL", 0.99), ("RECALL", 0.9)),
        (("BUDGET", 100), ("BUDGET", 100)),
    ],
)
def test_joined_rows_have_the_weakest_guarantee_of_their_parts(stronger, weaker):
    parts = [Reply(rows={"guarantee": kind, "bound": bound}).rows for kind, bound in (stronger, weaker)]
    for ordered in parts, parts[::-1]:
        joiner = Joiner(SimpleNamespace(text_ids=False, geo=False), Select(), searched=True)
        for part in ordered:
            joiner.add(part)
        joined = joiner.finish()
        assert (joined.guarantee.upper(), joined.bound) == weaker
