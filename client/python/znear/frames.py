"""A frame is a varint length and then one message."""

from .errors import Limit, Unsupported
from .schema import DecodeError, Fields, Message, Reply, Request

MAX_FRAME_BYTES = 64 << 20
_MAX_HEADER_BYTES = 4
_NOT_ZNEARD = "the server's reply is no frame; is it a zneard?"


def pack(request: Fields) -> bytes:
    body: bytes = Request(**request).SerializeToString()
    size = len(body)
    if size > MAX_FRAME_BYTES:
        raise Limit(f"the request is over {MAX_FRAME_BYTES} bytes; send less at a time")
    header = bytearray()
    while size >= 128:
        header.append(size & 127 | 128)
        size >>= 7
    return bytes([*header, size]) + body


def take(received: bytearray) -> Message | None:
    """Removes the first reply, if all of it is there."""
    size = 0
    for at, byte in enumerate(received[:_MAX_HEADER_BYTES]):
        size |= (byte & 127) << 7 * at
        if byte < 128:
            break
    else:
        if len(received) < _MAX_HEADER_BYTES:
            return None
        raise Unsupported(_NOT_ZNEARD)
    if size > MAX_FRAME_BYTES:
        raise Unsupported(_NOT_ZNEARD)
    start, end = at + 1, at + 1 + size
    if len(received) < end:
        return None
    with memoryview(received)[start:end] as body:
        try:
            reply = Reply.FromString(body)
        except DecodeError:
            raise Unsupported(_NOT_ZNEARD) from None
    del received[:end]
    return reply
