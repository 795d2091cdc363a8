"""Finds the time at which a method reaches a recall, between the two efforts that lie around it."""

import math
from dataclasses import dataclass
from typing import Iterable, Optional

from vector_rig import Pass, Rig

ROUNDS = 3
STRIDE = 4  # steps of a ladder in which the effort doubles
SLOWEST = 4e6  # nanoseconds a query, beyond which no more effort is tried
CLOSE = 1.25  # A curve whose first timing is within this factor of the best is timed again.


def doubling(first: int, last: int) -> list[float]:
    steps = int(STRIDE * math.log2(last / first)) + 1
    return sorted({round(first * 2 ** (step / STRIDE)) for step in range(steps)})


LADDERS = {
    "recall": [*(round(1 - 0.8 / 2 ** (step / STRIDE), 5) for step in range(45)), 1],
    "checks": doubling(16, 2**20),
    "ef": doubling(10, 10_240),
    "nprobe": doubling(1, 4096),
}


@dataclass(frozen=True)
class Curve:
    """A built index with all of its settings fixed but the effort."""

    method: str
    effort: str  # names a ladder
    fixed: str = ""

    def settings(self, step: int) -> str:
        return f"{self.effort} {LADDERS[self.effort][step]} {self.fixed}".strip()


@dataclass
class Mix:
    """One setting, or two whose times are interpolated."""

    method: str
    weights: dict[str, float]  # by settings
    nanoseconds: float = math.inf

    def take_times(self, passes: Iterable[Pass]) -> "Mix":
        """Keeps the best time so far."""
        parts = (each.nanoseconds**weight for each, weight in zip(passes, self.weights.values()))
        self.nanoseconds = min(self.nanoseconds, math.prod(parts))
        return self

    @property
    def speed(self) -> float:
        return 1e9 / self.nanoseconds


def reach(rig: Rig, curve: Curve, recall: float, limit: float = SLOWEST) -> Optional[Mix]:
    """None if the curve still falls short of the recall at `limit` nanoseconds."""

    def at(step: int) -> Pass:
        return rig.first_run(curve.method, curve.settings(step))

    last = len(LADDERS[curve.effort]) - 1
    low = high = 0
    while at(high).recall < recall:
        if high == last or at(high).nanoseconds > limit:
            return None
        low, high = high, min(high + STRIDE, last)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if at(middle).recall < recall else (low, middle)

    weights = {high: 1.0}
    if low < high:  # The logarithm of the time is close to linear in that of the misses.
        below, wanted, above = (math.log(1.0001 - each) for each in (at(low).recall, recall, at(high).recall))
        share = (wanted - below) / (above - below)
        weights = {low: 1 - share, high: share}
    mix = Mix(curve.method, {curve.settings(step): weight for step, weight in weights.items()})
    return mix.take_times(map(at, weights))


def contenders(rig: Rig, curves: Iterable[Curve], recall: float) -> list[Mix]:
    """Those of the curves that may be the fastest at the recall."""
    found: list[Mix] = []
    limit = SLOWEST
    for curve in curves:
        if mix := reach(rig, curve, recall, limit):
            found.append(mix)
            limit = min(limit, CLOSE * mix.nanoseconds)
    return [mix for mix in found if mix.nanoseconds <= limit] or found


def race(rig: Rig, sides: dict[str, list[Mix]]) -> dict[str, Mix]:
    """Each side's fastest. They take turns, so that a noisy moment cannot favour one, and each keeps its best time."""
    mixes = [mix for side in sides.values() for mix in side]
    for mix in mixes:
        mix.nanoseconds = math.inf  # The sides' earlier times were taken far apart.
    for _ in range(ROUNDS):
        for mix in mixes:
            mix.take_times(rig.run(mix.method, settings) for settings in mix.weights)
    return {name: min(side, key=lambda mix: mix.nanoseconds) for name, side in sides.items() if side}
