"""How a long call says how far it is."""

import math
import sys
import time
from typing import Callable

from .errors import Invalid

Reporter = Callable[[int], object]
Progress = Reporter | bool | None  # True shows a line on standard error

_SECONDS_BETWEEN_LINES = 0.2


class _Line:
    """One line that is written over, which terminals and notebooks both show."""

    def __init__(self, total: int, noun: str) -> None:
        self._total, self._noun = total, noun
        self._started = time.monotonic()
        self._shown = -math.inf

    def __call__(self, done: int) -> None:
        now, finished = time.monotonic(), done == self._total
        if finished or now - self._shown >= _SECONDS_BETWEEN_LINES:
            self._shown = now
            line = f"{done:,} of {self._total:,} {self._noun} in {now - self._started:.1f} s"
            print(f"\r{line}", end="\n" if finished else "", file=sys.stderr, flush=True)


def reporter(progress: Progress, total: int, noun: str) -> Reporter | None:
    if progress is None or progress is False:
        return None
    if progress is True:
        return _Line(total, noun)
    if not callable(progress):
        raise Invalid(f"progress must be True or a function, not {progress!r}")
    return progress
