"""The parts of the survey that run in the library's own process."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import library_cases
from datasets import tracks
from report import Context


class Figure(NamedTuple):
    work: str
    value: float
    unit: str
    floor: str
    floor_value: float  # 0 if the work has no floor


@dataclass(frozen=True)
class Setting:
    part: str
    kind: str = "morton"
    metric: str = "l2"
    dimension: int = 3
    arrival: str = "shuffled"

    def __str__(self) -> str:
        space = "geo" if self.metric == "geo" else f"{self.metric} {self.dimension}-D"
        return f"{self.part} {self.kind} {space}" + ("" if self.arrival == "shuffled" else f" {self.arrival}")


kept_tracks = lru_cache(maxsize=4)(tracks)
measured: dict[tuple[Setting, int], list[Figure]] = {}


def library_figures(setting: Setting, context: Context, size: int) -> list[Figure]:
    """They are measured once, since the interfaces have them as their floors."""
    if (setting, size) not in measured:
        data = kept_tracks(size, setting.dimension, setting.metric == "geo", setting.arrival)
        lines = library_cases.table(context, "survey", data, setting.part, setting.kind, setting.metric)
        measured[setting, size] = [
            Figure(work, float(value), unit, floor, float(floor_value))
            for work, value, unit, floor, floor_value in lines
        ]
    return measured[setting, size]
