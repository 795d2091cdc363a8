"""A write or a get of one row, with little Python: what rows of one shape share is checked and encoded once.

Such rows differ only in their values, so the server joins those that follow each other into a batch.
"""

import functools
import struct
from types import NoneType
from typing import Any, Callable

from .. import values
from ..changes import Duration, encode_settings
from ..frames import field_header, tag, varint
from ..queries import Filter, Select, Where
from ..schema import Request, descriptor_of, message_class
from . import plain

ID_TYPES = plain.INTS | {str}

_WRITE, _CHANGE, _COLUMN, _GET = map(descriptor_of, ["Write", "Change", "Column", "Get"])
_GET_ID, _GET_TEXT_ID = field_header(_GET, "ids", 8), tag(_GET, "text_ids")
_TEXT_ID, _WHERE, _COLUMNS = (tag(_CHANGE, name) for name in ("text_ids", "where", "columns"))
_ID, _EXPIRY = field_header(_CHANGE, "ids", 8), field_header(_CHANGE, "expires_at", 8)
_TEXTS = tag(_COLUMN, "texts")
_pack_id = struct.Struct("<Q").pack

Encoder = Callable[[Any], bytes]


def encode_get(envelope: bytes, name: str, id: Any, select: Any) -> tuple[bytes, Select] | None:
    """A get of one id, which is of ID_TYPES, and what it selects. None if an argument is not plain."""
    try:
        lead, options, chosen = _get_template(envelope, name, plain.key_of(select))
        if type(id) is str:
            id = id.encode()
            get = _GET_TEXT_ID + varint(len(id)) + id + options
        else:
            get = _GET_ID + _pack_id(id) + options
    except plain.NOT_PLAIN:
        return None
    return lead + varint(len(get)) + get, chosen


@functools.lru_cache(256, typed=True)
def _get_template(envelope: bytes, name: str, select: Any) -> tuple[bytes, bytes, Select]:
    chosen = plain.select_of(select)
    lead = plain.lead_of(envelope, name, "get")
    return lead, message_class(_GET)(select=chosen.encode()).SerializeToString(), chosen


def encode(
    envelope: bytes,
    name: str,
    geo: bool,
    action: str,
    id: Any,
    point: Any,
    fields: Any,
    ttl: Duration | None,
    expires_at: Any,
    where: Where,
    if_absent: bool,
    if_newer: str | None,
) -> bytes | None:
    """The request but for its id. The row's id is of ID_TYPES. None if another argument is not plain."""
    numbers = () if point is None and action in ("UPDATE", "DELETE") else plain.coordinates_of(point)
    if numbers is None or (fields is not None and type(fields) is not dict):
        return None
    bound, text = (where, None) if isinstance(where, Filter) else (None, where)
    try:
        lead, change, encode_point = _template(
            envelope, name, geo, action, len(numbers), plain.has_floats(point), ttl, text, if_absent, if_newer
        )
        if type(id) is str:
            id = id.encode()
            change += _TEXT_ID + varint(len(id)) + id
        else:
            change += _ID + _pack_id(id)
        if numbers:
            change += encode_point(numbers)
        if fields:
            for field, value in fields.items():
                kind: Any = type(value)
                change += column_encoder(_COLUMNS, field, kind)(value)
    except plain.NOT_PLAIN:
        return None
    if expires_at is not None:
        change += _EXPIRY + values.moments(expires_at, 1, "expires_at").tobytes()
    if bound:
        change += plain.bound_filter(_WHERE, bound)
    return lead + _write_header(len(change)) + change


@functools.lru_cache(256, typed=True)  # Typed, since True equals 1, but is refused in its place.
def _template(
    envelope: bytes,
    name: str,
    geo: bool,
    action: str,
    dimension: int,
    floats: bool,
    ttl: Duration | None,
    where: str | None,
    if_absent: bool,
    if_newer: str | None,
) -> tuple[bytes, bytes, Encoder]:
    return (
        Request(index=name).SerializeToString() + envelope,
        message_class(_CHANGE)(**encode_settings(action, ttl, where, if_absent, if_newer)).SerializeToString(),
        plain.point_encoder(_CHANGE, geo, dimension, floats),
    )


@functools.lru_cache(1024)
def _write_header(change_bytes: int) -> bytes:
    inner = field_header(_WRITE, "changes", change_bytes)
    return field_header(Request.DESCRIPTOR, "write", len(inner) + change_bytes) + inner


@functools.lru_cache(1024)
def column_encoder(columns_tag: bytes, field: str, kind: type) -> Encoder:
    """From a value of this type to a column of one row, as the field that has this tag."""
    name = values.text(field, "a field's name").encode()
    named = field_header(_COLUMN, "name", len(name)) + name
    absent = columns_tag + varint(len(named)) + named

    def lead_of_number(member: str) -> bytes:
        inner = named + field_header(_COLUMN, member, 8)
        return columns_tag + varint(len(inner) + 8) + inner

    def encode_text(value: str) -> bytes:
        text = value.encode()
        inner = named + _TEXTS + varint(len(text)) + text
        return columns_tag + varint(len(inner)) + inner

    if kind in plain.INTS or kind is bool:
        lead = lead_of_number("ints")
        return lambda value: lead + plain.pack_int(value)
    if kind in plain.REALS:
        lead = lead_of_number("doubles")
        return lambda value: lead + plain.pack_real(value) if value == value else absent
    if kind is NoneType:
        return lambda _: absent
    if kind is str:
        return encode_text
    return _refuse


def _refuse(value: object) -> bytes:
    raise TypeError(f"a {type(value).__name__} is not plain")
