"""A search from one point, with as little Python as it can take: its options are checked and encoded once."""

import functools
from typing import Any, Callable

from .. import values
from ..frames import tag, varint
from ..queries import NOTHING, Filter, Select, Where, as_select, encode_accuracy, encode_search
from ..schema import Request, descriptor_of, message_class
from . import plain

_NEAREST = descriptor_of("Nearest")
_WHERE = tag(_NEAREST, "where")


def encode(
    envelope: bytes,
    name: str,
    geo: bool,
    point: Any,
    numbers: Any,
    k: int,
    within: float | None,
    where: Where,
    select: Any,
    eps: float | None,
    recall: float | None,
    checks: int | None,
) -> tuple[bytes, Select] | None:
    """The request but for its id, and what it selects. None if an argument is not plain."""
    bound, text = (where, None) if isinstance(where, Filter) else (None, where)
    select = () if select is NOTHING else tuple(select) if type(select) is list else select
    try:
        lead, encode_point, options, chosen = _template(
            envelope, name, geo, len(numbers), plain.has_floats(point), k, within, text, select, eps, recall, checks
        )
    except TypeError:  # An argument cannot be a key.
        return None
    query = encode_point(numbers) + options
    if bound:
        query += plain.bound_filter(_WHERE, bound)
    return lead + varint(len(query)) + query, chosen


@functools.lru_cache(256, typed=True)  # Typed, since True and 1.0 equal 1, but are refused in its place.
def _template(
    envelope: bytes,
    name: str,
    geo: bool,
    dimension: int,
    floats: bool,
    k: int,
    within: float | None,
    where: str | None,
    select: Any,
    eps: float | None,
    recall: float | None,
    checks: int | None,
) -> tuple[bytes, Callable[[Any], bytes], bytes, Select]:
    """All but the point and a filter that has parameters. `select` is () for NOTHING, which is slow to hash."""
    chosen = NOTHING if select == () else as_select(select)
    options = encode_search(within, where, chosen, None, encode_accuracy(eps, recall, checks))
    return (
        Request(index=name).SerializeToString() + envelope + tag(Request.DESCRIPTOR, "nearest"),
        plain.point_encoder(_NEAREST, geo, dimension, floats),
        message_class(_NEAREST)(k=values.positive(k, "k"), **options).SerializeToString(),
        chosen,
    )
