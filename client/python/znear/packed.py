"""Packed lists of varints, which the message classes leave as bytes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_OCTET, _INT = np.dtype(np.uint8), np.dtype(np.int64)
_ONE_NUMBER = {bytes([number]): np.array([number], _INT) for number in range(128)}


def varints(packed: bytes) -> NDArray[Any]:
    if len(packed) == 1 and packed in _ONE_NUMBER:  # the count of a single search; copying is the fastest way
        return _ONE_NUMBER[packed].copy()
    octets = np.frombuffer(packed, _OCTET).astype(_INT)
    if packed.isascii():
        return octets
    # Most numbers have one byte, so each starts as its last, and the few earlier bytes are worked in from there back.
    continued = octets >= 128
    numbers: NDArray[Any] = octets[~continued]
    places = np.flatnonzero(continued)
    owners = places - np.arange(len(places))
    pending = np.flatnonzero(~continued[places + 1])
    while len(pending):
        numbers[owners[pending]] = numbers[owners[pending]] << 7 | octets[places[pending]] & 127
        pending = pending[(pending > 0) & (owners[pending - 1] == owners[pending])] - 1
    return numbers
