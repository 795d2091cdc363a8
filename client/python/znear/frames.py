"""A frame is a varint length and then one message."""

import functools
from typing import Any

import numpy as np

from .errors import Limit, Unsupported
from .schema import DecodeError, Fields, Message, Reply, Request, message_class
from .values import Array

MAX_FRAME_BYTES = 64 << 20
_MAX_HEADER_BYTES = 4
_LARGE_BYTES = 32 << 10
_LENGTH_PREFIXED = 2  # a wire type
_NOT_ZNEARD = "the server's reply is no frame; is it a zneard?"

_MAY_HAVE_VIEW = frozenset([dict, list, memoryview])

Pieces = list[bytes | memoryview]  # to be sent one after another


# From here on an id's first byte is never its last, so its other bytes are the same for 128 ids in a row.
FIRST_ID = 128
_ID_STARTS: list[bytes] = [Request(id=FIRST_ID + low).SerializeToString()[:-1] for low in range(128)]


@functools.lru_cache(4096)
def varint(number: int) -> bytes:
    octets = bytearray()
    while number >= 128:
        octets.append(number & 127 | 128)
        number >>= 7
    octets.append(number)
    return bytes(octets)


def tag(descriptor: Any, name: str, wire_type: int = _LENGTH_PREFIXED) -> bytes:
    return varint(descriptor.fields_by_name[name].number << 3 | wire_type)


def field_header(descriptor: Any, name: str, size: int) -> bytes:
    """What precedes a field of so many bytes."""
    return tag(descriptor, name) + varint(size)


def packed(array: Array) -> bytes | memoryview:
    """A list of numbers, as the value of a field. A large one is a view, which pack() passes on without a copy."""
    return array.tobytes() if array.nbytes < _LARGE_BYTES else np.ascontiguousarray(array).data.cast("B")


def _has_view(value: Any) -> bool:
    if type(value) is dict:
        value = value.values()
    elif type(value) is not list or not value or type(value[0]) is not dict:
        return type(value) is memoryview
    for member in value:
        if type(member) in _MAY_HAVE_VIEW and _has_view(member):
            return True
    return False


def _serialize(descriptor: Any, fields: Fields) -> Pieces:
    """Fields may come in any order, so those that hold views follow all the rest."""
    apart = [name for name, value in fields.items() if type(value) in _MAY_HAVE_VIEW and _has_view(value)]
    rest = {name: value for name, value in fields.items() if name not in apart} if apart else fields
    pieces: Pieces = [message_class(descriptor)(**rest).SerializeToString()]
    for name in apart:
        inner = descriptor.fields_by_name[name].message_type
        for value in fields[name] if type(fields[name]) is list else [fields[name]]:
            body = [value] if inner is None else _serialize(inner, value)
            pieces += [field_header(descriptor, name, sum(map(len, body))), *body]
    return pieces


@functools.lru_cache(4096)
def frame_header(size: int) -> bytes:
    if size > MAX_FRAME_BYTES:
        raise Limit(f"the request is over {MAX_FRAME_BYTES} bytes; send less at a time")
    return varint(size)


def pack(request: Fields, encoded: bytes = b"") -> Pieces:
    """`encoded` has further fields of the request."""
    pieces = _serialize(Request.DESCRIPTOR, request)
    pieces[0] = frame_header(len(encoded) + sum(map(len, pieces))) + pieces[0] + encoded
    return pieces


def with_id(number: int, request: bytes) -> bytes:
    """The frame of a request that is encoded but for its id."""
    body = _ID_STARTS[number & 127] + varint(number >> 7) + request
    return frame_header(len(body)) + body


def body_span(received: memoryview, start: int, end: int) -> tuple[int, int]:
    """Where the message of the frame at `start` lies. That is beyond `end` while the frame is not all there."""
    size = received[start]
    if size < 128:
        return start + 1, start + 1 + size
    size &= 127
    for place in range(1, _MAX_HEADER_BYTES):
        if start + place == end:
            return end + 1, end + 1
        byte = received[start + place]
        size |= (byte & 127) << 7 * place
        if byte < 128 and size <= MAX_FRAME_BYTES:
            return start + place + 1, start + place + 1 + size
    raise Unsupported(_NOT_ZNEARD)


def parse(body: memoryview) -> Message:
    try:
        return Reply.FromString(body)
    except DecodeError:
        raise Unsupported(_NOT_ZNEARD) from None
