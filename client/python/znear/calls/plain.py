"""Encodes plain Python values straight to bytes, for the calls on one point that services make by the thousand.

Whatever is not plain raises one of NOT_PLAIN. The general path then takes it, or refuses it with a reason.
"""

import functools
import math
import struct
from typing import Any, Callable

import numpy as np

from .. import values
from ..frames import field_header, tag, varint
from ..queries import EVERYTHING, NOTHING, Filter, Select, as_select, encode_filter
from ..schema import Request, descriptor_of, message_class

NOT_PLAIN = (KeyError, TypeError, UnicodeError, struct.error)
INTS = frozenset([int, np.int64, np.int32, np.uint64, np.uint32])
REALS = frozenset([float, np.float64, np.float32])
_NUMBERS = REALS | {int}
_FIXED64 = 1  # a wire type
_NO_SELECTION, _WHOLE_SELECTION = object(), object()

_POINTS, _FILTER, _VALUE = map(descriptor_of, ["Points", "Filter", "Value"])
_PARAMETERS, _TEXT = tag(_FILTER, "parameters"), tag(_VALUE, "text")

pack_int, pack_real = struct.Struct("<q").pack, struct.Struct("<d").pack


def coordinates_of(given: Any) -> Any:
    """The numbers of one plain point, or None."""
    kind = type(given)
    if kind is np.ndarray and given.ndim == 1 and given.dtype.kind == "f":
        given = given.tolist()
    elif (kind is not tuple and kind is not list) or not _NUMBERS.issuperset(map(type, given)):
        return None
    try:
        return given if given and math.isfinite(math.hypot(*given)) else None
    except OverflowError:
        return None


def has_floats(given: Any) -> bool:
    """Whether a point that coordinates_of() took is sent as float32."""
    return type(given) is np.ndarray and given.itemsize <= values.FLOAT.itemsize


def key_of(select: Any) -> Any:
    """A selection as the key of a cache. A Select is slow to hash, so the two usual ones have stand-ins."""
    if select is NOTHING:
        return _NO_SELECTION
    return _WHOLE_SELECTION if select is EVERYTHING else tuple(select) if type(select) is list else select


def select_of(key: Any) -> Select:
    return NOTHING if key is _NO_SELECTION else EVERYTHING if key is _WHOLE_SELECTION else as_select(key)


@functools.lru_cache(1024)
def lead_of(envelope: bytes, name: str, operation: str) -> bytes:
    """A request but for its id, up to the length of its operation."""
    index: bytes = Request(index=name).SerializeToString()
    return index + envelope + tag(Request.DESCRIPTOR, operation)


def point_encoder(owner: Any, geo: bool, dimension: int, floats: bool) -> Callable[[Any], bytes]:
    """From numbers to the field `points` of a message of the type `owner`."""
    if geo and dimension == 2:
        lat, lon = field_header(_POINTS, "lat", 8), field_header(_POINTS, "lon", 8)
        lead = field_header(owner, "points", len(lat) + len(lon) + 16) + lat
        pack = struct.Struct(f"<{len(lead)}sd{len(lon)}sd").pack
        return lambda numbers: pack(lead, numbers[0], lon, numbers[1])
    layout = struct.Struct(f"<{dimension}{'f' if floats else 'd'}")
    inner = field_header(_POINTS, "floats" if floats else "coordinates", layout.size)
    lead, pack = field_header(owner, "points", len(inner) + layout.size) + inner, layout.pack
    return lambda numbers: lead + pack(*numbers)


def _number_parameter(name: str, pack: Callable[[Any], bytes]) -> Callable[[Any], bytes]:
    inner = tag(_VALUE, name, _FIXED64)
    lead = _PARAMETERS + varint(len(inner) + 8) + inner
    return lambda value: lead + pack(value)


def _text_parameter(value: str) -> bytes:
    text = value.encode()
    inner = _TEXT + varint(len(text)) + text
    return _PARAMETERS + varint(len(inner)) + inner


_PARAMETER_BY_TYPE: dict[type, Callable[[Any], bytes]] = {
    **dict.fromkeys([*INTS, bool], _number_parameter("integer", pack_int)),
    **dict.fromkeys(REALS, _number_parameter("real", pack_real)),
    str: _text_parameter,
}


@functools.lru_cache(256)
def _expression(text: str) -> bytes:
    encoded = text.encode()
    return field_header(_FILTER, "expression", len(encoded)) + encoded


def bound_filter(where_tag: bytes, bound: Filter) -> bytes:
    """Any filter, as the field that has this tag."""
    try:
        body = _expression(bound.expression)
        for value in bound.parameters:
            body += _PARAMETER_BY_TYPE[type(value)](value)
    except NOT_PLAIN:
        body = message_class(_FILTER)(**encode_filter(bound) or {}).SerializeToString()
    return where_tag + varint(len(body)) + body
