"""How long to wait before trying again."""

import random
from typing import Iterator

_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 1.0
_jitter = random.SystemRandom()  # leaves the program's own seeded sequence alone


def pauses() -> Iterator[float]:
    """Seconds between attempts: longer and longer, and uneven so that clients do not return in step."""
    pause = _FIRST_PAUSE
    while True:
        yield _jitter.uniform(pause / 2, pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
