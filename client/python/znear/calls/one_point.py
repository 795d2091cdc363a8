"""A search or a claim from one point, with little Python: its options are checked and encoded once."""

import functools
from typing import Any, Callable

from .. import values
from ..changes import Duration, encode_claimed_values
from ..frames import tag, varint
from ..queries import Filter, Select, Where, encode_accuracy, encode_search
from ..schema import descriptor_of, message_class
from . import one_row, plain

_NEAREST, _CLAIM = descriptor_of("Nearest"), descriptor_of("Claim")
_QUERY, _COLUMNS = tag(_CLAIM, "query"), tag(_CLAIM, "columns")
_WHERE = tag(_NEAREST, "where")


def encode(
    lead: bytes,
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
    """`lead` and then the search, with its length; and what it selects. None if an argument is not plain."""
    bound, text = (where, None) if isinstance(where, Filter) else (None, where)
    select = plain.key_of(select)
    try:
        encode_point, options, chosen = _template(
            geo, len(numbers), plain.has_floats(point), k, within, text, select, eps, recall, checks
        )
    except TypeError:  # An argument cannot be a key.
        return None
    query = encode_point(numbers) + options
    if bound:
        query += plain.bound_filter(_WHERE, bound)
    return lead + varint(len(query)) + query, chosen


def encode_claim(
    lead: bytes,
    geo: bool,
    point: Any,
    numbers: Any,
    k: int,
    within: float | None,
    where: Where,
    select: Any,
    fields: Any,
    ttl: Duration | None,
) -> tuple[bytes, Select] | None:
    """As encode(), for a claim."""
    search = encode(_QUERY, geo, point, numbers, k, within, where, select, None, None, None)
    if search is None or (fields is not None and type(fields) is not dict):
        return None
    claim, chosen = search
    try:
        for field, value in (fields or {}).items():
            kind: Any = type(value)
            claim += one_row.column_encoder(_COLUMNS, field, kind)(value)
        claim += _time_to_live(ttl)
    except plain.NOT_PLAIN:
        return None
    return lead + varint(len(claim)) + claim, chosen


@functools.lru_cache(256, typed=True)
def _time_to_live(ttl: Duration | None) -> bytes:
    encoded: bytes = message_class(_CLAIM)(**encode_claimed_values(None, ttl, None)).SerializeToString()
    return encoded


@functools.lru_cache(256, typed=True)  # Typed, since True and 1.0 equal 1, but are refused in its place.
def _template(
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
) -> tuple[Callable[[Any], bytes], bytes, Select]:
    """All but the point and a filter that has parameters. `select` is from plain.key_of()."""
    chosen = plain.select_of(select)
    options = encode_search(within, where, chosen, None, encode_accuracy(eps, recall, checks))
    return (
        plain.point_encoder(_NEAREST, geo, dimension, floats),
        message_class(_NEAREST)(k=values.positive(k, "k"), **options).SerializeToString(),
        chosen,
    )
