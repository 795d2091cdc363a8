"""Pipelined requests of one shape run as a batch, and no client can tell.

The oracle is a second server, which gets the same frames one at a time."""

import struct
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

NAN = float("nan")
NOT_UTF8 = "~!~"  # Stands for three bytes that the protobuf library would not send.
TTL_STEP = 10**7
FAR_FUTURE = 4 * 10**12
IDS = 60
EVERYTHING = {"points": True, "all_fields": True, "expiry": True}


def frames_of(wire, requests, first_id=1):
    frames = (wire.frame(id=id, index="a", **request) for id, request in enumerate(requests, first_id))
    return [frame.replace(NOT_UTF8.encode(), b"\xff\xfe\xfd") for frame in frames]


def one_at_a_time(wire, frames):
    replies = []
    for frame in frames:
        wire.socket.sendall(frame)
        replies.append(wire.receive())
    return replies


def in_one_piece(wire, frames):
    with ThreadPoolExecutor(1) as sender:
        sent = sender.submit(wire.socket.sendall, b"".join(frames))
        replies = [wire.receive() for _ in frames]
        sent.result()
    return replies


def assert_same_replies(requests, got, wanted):
    for request, reply, alone in zip(requests, got, wanted, strict=True):
        assert reply == alone, request


def state_of(wire):
    """The index's definition, and all about each point."""
    index = wire.ask(index="a", info={}).indexes.indexes[0]
    origin = {"lat": [0], "lon": [0]} if index.config.metric == wire.pb.Config.GEO else {"coordinates": [0, 0]}
    reply = wire.ask(index="a", nearest={"points": origin, "k": 10**5, "select": EVERYTHING})
    assert reply.rows.counts[0] == index.points
    return index.config, index.expiring, reply


def without_clock(reply, began):
    """Two servers stamp a write at different times, so an expiry that came from a time to live is rounded to that."""
    for row, moment in enumerate(reply.rows.expires_at):
        if began < moment < FAR_FUTURE:
            reply.rows.expires_at[row] = (moment - began) // TTL_STEP
    return reply


def write_records_in(folder):
    """Counts those in the log, as docs/storage.md lays it out."""
    count = 0
    for path in folder.glob("log-*"):
        data, at = path.read_bytes(), 32
        while at < len(data) and any(data[at : at + 8]):
            size, section_type = struct.unpack_from("<II", data, at)
            at, end = at + 40, at + 40 + size
            while section_type == 4 and at < end:
                record_size, record_type = struct.unpack_from("<IH", data, at)
                count += record_type == 3
                at += record_size
            at = end
    return count


class Script:
    """Makes runs of requests that have one shape and differ in their values, of which a few are bad."""

    def __init__(self, seed, geo, text_ids):
        self.random = Random(seed)
        self.geo = geo
        self.text_ids = text_ids
        self.bad_share = 0

    def either(self, good, *bad):
        return self.random.choice(bad) if self.random.random() < self.bad_share else good

    def point(self):
        x, y = self.random.uniform(-80, 80), self.random.uniform(-170, 170)
        x = self.either(x, NAN, 91 if self.geo else 1e200)
        return {"lat": [x], "lon": [y]} if self.geo else {"coordinates": [x, y]}

    def id(self, among):
        number = self.random.randrange(among)
        if not self.text_ids:
            return {"ids": [number]}
        return {"text_ids": [self.either(f"{number}" + "é" * (number % 9), "", NOT_UTF8, "x" * 257)]}

    def value(self, field):
        if field == "seats":
            return self.random.randrange(-2, 6)
        if field == "fuel":
            return self.either(self.random.randrange(8) / 4, NAN)
        return self.either(self.random.choice(["", "free", "busy", "on the way to a fare", "z" * 140]), NOT_UTF8)

    def column(self, field, absent):
        if field == "fuel as int":
            return {"name": "fuel", "ints": [self.either(self.random.randrange(3), 2**53 + 1)]}
        kind = {"seats": "ints", "fuel": "doubles"}.get(field, "texts")
        return {"name": field, kind: [self.value(field)], "absent": b"\1" * absent}

    def filter_maker(self):
        """The parameters change with each request, now and then, or never."""
        expression, fields = self.random.choice(
            [
                ("seats >= $1", ["seats"]),
                ("fuel < $1", ["fuel"]),
                ("state = $1", ["state"]),
                ("state != $2 and (seats < $3 or fuel > $1)", ["fuel", "state", "seats"]),
                ("seats in $1 or state > $2", ["list", "state"]),
                ("id > $1", ["state" if self.text_ids else "id"]),
                ("seats = $1", [self.either("seats", "state")]),
            ]
        )
        change_share = self.random.choice([1, 1, 0.2, 0])

        def parameter(field):
            if field == "list":
                return {"list": {"ints": [1, 3]}}
            if field == "id":
                return {"unsigned_integer": self.random.choice([2**63, *range(0, IDS, 7)])}
            kind = {"seats": "integer", "fuel": "real"}.get(field, "text")
            return self.either({kind: self.value(field)}, {"integer": 1} if kind == "text" else {"text": "1"})

        parameters = [parameter(field) for field in fields]

        def make():
            if self.random.random() < change_share:
                parameters[:] = map(parameter, fields)
            return {"expression": expression, "parameters": list(parameters)}

        return make

    def query_maker(self):
        random = self.random
        select = random.choice([None, EVERYTHING, {"fields": ["state", "fuel"]}, {"points": True}, {"expiry": True}])
        shared = {"k": random.choice([0, 1, 3, 20, 64]), "select": select}
        if random.random() < 0.3:
            shared["within"] = 3e6 if self.geo else 30
        where = self.filter_maker() if random.random() < 0.8 else lambda: None
        return lambda: {"nearest": {"points": self.point(), "where": where(), **shared}}

    def write_maker(self):
        random = self.random
        action = random.choice(["PUT"] * 4 + ["UPDATE"] * 3 + ["DELETE"])
        among = random.choice([2, IDS, IDS])
        has_id = action != "PUT" or random.random() < 0.8
        has_point = action == "PUT" or (action == "UPDATE" and random.random() < 0.6)
        names = ["seats", random.choice(["fuel", "fuel", "fuel as int"]), "state", f"new{random.randrange(6)}"]
        fields = {name: random.random() < 0.1 for name in names if action != "DELETE" and random.random() < 0.6}
        expiry = random.choice([None, "one ttl", "ttls", "times"]) if action != "DELETE" else None
        condition = random.choice([None, None, "where", "where", "if_newer", "if_absent" if action == "PUT" else None])
        where = self.filter_maker()
        newer = random.choice(list(fields)).split()[0] if fields else ""

        def make():
            change = {"action": action, "columns": [self.column(*field) for field in fields.items()]}
            if has_id:
                change.update(self.id(among))
            if has_point:
                change["points"] = self.point()
            if expiry == "times":
                change["expires_at"] = [self.either(random.choice([0, 1 << 40, FAR_FUTURE + random.randrange(99)]), -1)]
            elif expiry:
                change["ttl_ms"] = self.either(
                    TTL_STEP * (random.choice([1, 2, 99]) if expiry == "ttls" else 3), 2**63
                )
            if condition:
                change[condition] = where() if condition == "where" else newer if condition == "if_newer" else True
            return {"write": {"changes": [change]}}

        return make

    def piece(self):
        """A bad query stops its connection's batches for a while, so only the last run may have one."""
        requests = []
        for maker, bad_shares in [
            (self.write_maker, [0, 0.1]),
            (self.write_maker, [0, 0.03]),
            (self.query_maker, [0]),
            (self.write_maker, [0, 0.3]),
            (self.query_maker, [0, 0.05]),
        ]:
            self.bad_share = self.random.choice(bad_shares)
            make = maker()
            requests += [make() for _ in range(self.random.choices([1, 2, 9, 30, 70, 270], [4, 6, 16, 16, 4, 1])[0])]
        return requests


def outcome_of(reply):
    if reply.HasField("written"):
        written = reply.written
        return "skipped" if written.skipped_rows else "missing" if written.missing_rows else "applied"
    return "refused" if reply.HasField("error") else "rows" if reply.rows.counts[0] else "no rows"


@pytest.mark.parametrize("durable", [False, True], ids=["memory", "folder"])
@pytest.mark.parametrize("geo, text_ids", [(True, True), (False, False)], ids=["geo-text-ids", "plane-int-ids"])
def test_a_pipeline_gives_the_replies_and_the_state_of_single_requests(
    start, server, connect, tmp_path, durable, geo, text_ids
):
    began = int(time.time() * 1000) - 1000
    tested, oracle = start() if durable else start("--memory-only"), connect(server)
    fields = [{"name": "seats", "type": "INT"}, {"name": "fuel", "type": "DOUBLE"}, {"name": "state", "type": "TEXT"}]
    config = {"dimension": 2, "metric": "GEO" if geo else "L2", "text_ids": text_ids, "fields": fields}
    for wire in oracle, connect(tested):
        assert wire.try_to(index="a", create=config) == "OK"

    script, outcomes, writes, first_id = Script(2 * durable + geo, geo, text_ids), Counter(), 0, 1
    for _ in range(70):
        requests, wire = script.piece(), connect(tested)
        frames = frames_of(wire, requests, first_id)
        wanted = [without_clock(reply, began) for reply in one_at_a_time(oracle, frames)]
        assert_same_replies(requests, [without_clock(reply, began) for reply in in_one_piece(wire, frames)], wanted)
        states = [state_of(each) for each in (wire, oracle)]
        for state in states:
            without_clock(state[-1], began)
        assert states[0] == states[1]
        outcomes.update(map(outcome_of, wanted))
        writes += sum("write" in request for request in requests)
        first_id += len(requests)
    assert min(outcomes[each] for each in ("applied", "skipped", "missing", "refused", "rows", "no rows")) >= 10
    if not durable:
        return

    before = state_of(wire)
    tested.kill()
    assert 0 < write_records_in(tmp_path / "znear-data") < writes / 3, "the writes were not batched"
    again = connect(start())
    assert state_of(again) == before
    if not text_ids:
        put = {"changes": [{"points": {"coordinates": [1, 1]}}]}
        assert again.ask(index="a", write=put) == oracle.ask(index="a", write=put), "the next id differs"


def put(**change):
    return {"write": {"changes": [{"points": {"coordinates": [1, 2]}, **change}]}}


def last_ids():
    """Only some of the puts find an id."""
    bad = {"points": {"coordinates": [NAN, 0]}}
    return [put(ids=[2**64 - 6]), put(), put(**bad), *[put()] * 6, put(**bad), put()]


def refused_widening():
    """Each row is sound by itself, and is refused for a point that is stored."""
    wide = put(ids=[0], columns=[{"name": "n", "ints": [2**60 + 1]}])
    return [wide, *(put(ids=[id], columns=[{"name": "n", "doubles": [NAN if id == 3 else 0.5]}]) for id in range(6))]


def text_that_is_new_in_the_batch():
    """The condition names a text that no point has until a row before it is applied."""
    first = put(ids=[0], columns=[{"name": "state", "texts": ["old"]}])
    where = {"expression": "state != $1", "parameters": [{"text": "new"}]}
    return [first, *[put(ids=[0], columns=[{"name": "state", "texts": ["new"]}], where=where)] * 20]


@pytest.mark.parametrize("make", [last_ids, refused_widening, text_that_is_new_in_the_batch])
def test_rows_that_depend_on_each_other_fare_as_if_alone(start, server, connect, make):
    tested, requests = start(), make()
    wire, oracle = connect(tested), connect(server)
    for each in wire, oracle:
        assert each.try_to(index="a", create={"dimension": 2}) == "OK"
    frames = frames_of(wire, requests)
    assert_same_replies(requests, in_one_piece(wire, frames), one_at_a_time(oracle, frames))
    assert state_of(wire) == state_of(oracle)
    tested.kill()
    assert state_of(connect(start())) == state_of(oracle)
