"""Packed lists of varints, which the message classes leave as bytes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def varints(packed: bytes) -> NDArray[Any]:
    octets = np.frombuffer(packed, np.uint8).astype(np.int64)
    if packed.isascii():
        return octets
    ends = np.flatnonzero(octets < 128) + 1
    starts = np.concatenate([[0], ends[:-1]])
    places = np.arange(len(octets)) - np.repeat(starts, ends - starts)
    return np.asarray(np.add.reduceat((octets & 127) << 7 * places, starts))
