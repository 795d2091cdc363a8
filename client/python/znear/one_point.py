"""A search from one point, with as little Python as it can take: its options are checked and encoded once."""

import functools
import math
import struct
from typing import Any

import numpy as np

from . import frames, values
from .connection import PREPARED_ID, Envelope
from .queries import NOTHING, Filter, Select, as_select, encode_accuracy, encode_filter, encode_search
from .schema import Request, message_class

_NEAREST = Request.DESCRIPTOR.fields_by_name["nearest"].message_type
_POINTS = _NEAREST.fields_by_name["points"].message_type
_Nearest = message_class(_NEAREST)
_NUMBERS = frozenset([float, int, np.float64, np.float32])
_COORDINATE_BYTES = 8


def coordinates_of(given: Any) -> Any:
    """The numbers of one plain point. None for anything else, which the general path then takes, or refuses."""
    kind = type(given)
    if kind is np.ndarray and given.ndim == 1 and given.dtype.kind == "f":
        given = given.tolist()
    elif (kind is not tuple and kind is not list) or not given or not _NUMBERS.issuperset(map(type, given)):
        return None
    try:
        return given if given and math.isfinite(math.hypot(*given)) else None
    except OverflowError:
        return None


def has_floats(given: Any) -> bool:
    """Whether a point that coordinates_of() took is sent as float32."""
    return type(given) is np.ndarray and values.is_float(given)


class Template:
    """A request but for its point and its filter's parameters."""

    def __init__(self, request: bytes, options: bytes, select: Select, geo: bool, dimension: int, floats: bool) -> None:
        self.select = select
        self._request, self._options = request, options
        self._geo = geo and dimension == 2
        if self._geo:
            self._lead = frames.field_header(_POINTS, "lat", _COORDINATE_BYTES)
            self._between = frames.field_header(_POINTS, "lon", _COORDINATE_BYTES)
            self._point = struct.Struct(f"<d{len(self._between)}sd")
        else:
            self._point = struct.Struct(f"<{dimension}{'f' if floats else 'd'}")
            self._lead = frames.field_header(_POINTS, "floats" if floats else "coordinates", self._point.size)
        self._lead = frames.field_header(_NEAREST, "points", len(self._lead) + self._point.size) + self._lead
        self._head = functools.lru_cache(64)(self._make_head)

    def _make_head(self, filter_bytes: int) -> bytes:
        """All that precedes the first coordinate."""
        after_lead = self._point.size + len(self._options) + filter_bytes
        head = self._request + frames.field_header(Request.DESCRIPTOR, "nearest", len(self._lead) + after_lead)
        return frames.frame_header(len(head) + len(self._lead) + after_lead) + head + self._lead

    def frame(self, numbers: Any, bound: Filter | None) -> bytes:
        point = self._point.pack(numbers[0], self._between, numbers[1]) if self._geo else self._point.pack(*numbers)
        where: bytes = b"" if bound is None else _Nearest(where=encode_filter(bound)).SerializeToString()
        return self._head(len(where)) + point + self._options + where


@functools.lru_cache(256, typed=True)  # Typed, since True and 1.0 equal 1, but are refused in its place.
def template(
    envelope: Envelope,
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
) -> Template:
    """`select` is () for NOTHING, which is slow to hash."""
    chosen = NOTHING if select == () else as_select(select)
    options = encode_search(within, where, chosen, None, encode_accuracy(eps, recall, checks))
    request = Request(id=PREPARED_ID, index=name, **envelope._asdict()).SerializeToString()
    return Template(
        request, _Nearest(k=values.positive(k, "k"), **options).SerializeToString(), chosen, geo, dimension, floats
    )
