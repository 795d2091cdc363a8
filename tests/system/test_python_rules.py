"""The Python client's rules that need no server: which operations it may repeat, and how it joins guarantees."""

from types import SimpleNamespace

import pytest

from znear import Select, connection, decode
from znear.schema import Reply, Request

READS = set("nearest get stream range credit cancel ping hello info list backup contains shoot".split())


def test_every_operation_is_classified_as_a_read_or_a_write():
    """A new operation counts as a read until _WRITES names it, and would be sent twice after a lost connection."""
    operations = {field.name for field in Request.DESCRIPTOR.oneofs_by_name["op"].fields}
    assert operations == READS | connection._WRITES
    assert READS.isdisjoint(connection._WRITES)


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
        joined = decode.rows(ordered, SimpleNamespace(text_ids=False), Select(), searched=True)
        assert (joined.guarantee.upper(), joined.bound) == weaker
