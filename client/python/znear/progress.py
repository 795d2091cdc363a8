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

    def __init__(self, total: int | None, noun: str) -> None:
        self._total, self._noun = total, noun
        self._started = time.monotonic()
        self._shown = -math.inf

    def __call__(self, done: int) -> None:
        now, finished = time.monotonic(), done == self._total
        if finished or now - self._shown >= _SECONDS_BETWEEN_LINES:
            self._shown = now
            count = f"{done:,}" if self._total is None else f"{done:,} of {self._total:,}"
            line = f"{count} {self._noun} in {now - self._started:.1f} s"
            print(f"\r{line}", end="\n" if finished else "", file=sys.stderr, flush=True)

    def end(self, done: int) -> None:
        if done != self._total:
            self._total = done
            self(done)


def end_report(report: Reporter | None, done: int) -> None:
    """For work whose total was not known for sure."""
    if isinstance(report, _Line):
        report.end(done)


def reporter(progress: Progress, total: int | None, noun: str) -> Reporter | None:
    if progress is None or progress is False:
        return None
    if progress is True:
        return _Line(total, noun)
    if not callable(progress):
        raise Invalid(f"progress must be True or a function, not {progress!r}")
    return progress
