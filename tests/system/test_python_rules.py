"""The Python client's rules that need no server: which operations it may repeat, and how it joins guarantees."""

from types import SimpleNamespace

import pytest

from znear import Select, Timeout, blocking
from znear.calls import batches
from znear.join import Joiner
from znear.schema import Reply, Request
from znear.transport import connection

READS = set("nearest get stream range credit cancel ping hello info list backup contains shoot".split())
READS |= {"within", "graph", "pairs", "locate", "watch"}


def test_every_operation_is_classified_as_a_read_or_a_write():
    """A new operation counts as a read until _WRITES names it, and would be sent twice after a lost connection."""
    operations = {field.name for field in Request.DESCRIPTOR.oneofs_by_name["op"].fields}
    assert operations == READS | connection._WRITES
    assert READS.isdisjoint(connection._WRITES)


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
