"""Times every operation in many settings, on data that nothing was tuned to, and lists the worst last.

The yardstick of a row is nanoflann where that does the same job. Otherwise it is the same operation in the plain
setting (`morton`, l2, 3-D, as many points); for growth, a hundredth of the points; and for an interface, the library's
time plus a bare round trip."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Iterator

import library_cases
import survey_interfaces
from datasets import tracks
from report import Context, Row

SIZES = [1000, 100_000, 10_000_000]
VECTOR_SIZES = [1000, 100_000, 1_000_000]
KINDS = ["morton", "array", "shifted", "kdtree", "voronoi"]
VECTOR_KINDS = ["forest", "kmeans", "auto"]
METRICS = ["l2", "l1", "linf", "p3", "cosine", "geo"]


@dataclass(frozen=True)
class Setting:
    size: int
    kind: str = "morton"
    metric: str = "l2"
    dimension: int = 3
    arrival: str = "shuffled"

    def __str__(self) -> str:
        space = "geo" if self.metric == "geo" else f"{self.metric} {self.dimension}-D"
        return f"{self.kind} {space} {self.size:,}" + ("" if self.arrival == "shuffled" else f" {self.arrival}")


def settings() -> list[Setting]:
    """Those that others are measured against come first."""
    listed = [Setting(1_000_000), Setting(1_000_000, "kdtree"), Setting(1_000_000, "voronoi")]
    listed += [Setting(size, kind) for kind in KINDS for size in SIZES if kind != "voronoi" or size < SIZES[-1]]
    listed += [Setting(size, metric=metric) for metric in METRICS for size in SIZES]
    listed += [Setting(100_000, kind, metric) for kind in KINDS for metric in METRICS]
    listed += [Setting(size, dimension=dimension) for dimension in (2, 4, 8) for size in SIZES]
    listed += [Setting(size, kind, dimension=16) for kind in ("morton", "kdtree") for size in VECTOR_SIZES]
    listed += [Setting(1_000_000, kind, arrival=how) for how in ("sorted", "equal") for kind in ("morton", "kdtree")]
    listed += [Setting(size, kind, dimension=48) for kind in VECTOR_KINDS for size in VECTOR_SIZES]
    listed += [Setting(100_000, kind, "cosine", 48) for kind in VECTOR_KINDS]
    return list(dict.fromkeys(listed))


Figures = dict[str, float]
kept_tracks = lru_cache(maxsize=6)(tracks)


def survey_library(context: Context, setting: Setting, seen: dict[Setting, Figures]) -> Iterator[Row]:
    data = kept_tracks(setting.size, setting.dimension, setting.metric == "geo", setting.arrival)
    plain = Setting(setting.size) if setting.arrival == "shuffled" else replace(setting, arrival="shuffled")
    smaller = replace(setting, size=setting.size // 100)
    seen[setting] = {}
    for work, figure, peer, unit in library_cases.table(context, "survey", data, setting.kind, setting.metric):
        ours = seen[setting][work] = float(figure)
        if float(peer) > 0:
            yield Row(str(setting), work, "nanoflann", ours, float(peer), unit)
        elif plain != setting and work in seen.get(plain, {}):
            yield Row(str(setting), work, str(plain), ours, seen[plain][work], unit)
        if work in seen.get(smaller, {}) and (smaller.size > 10_000 or not work.endswith("0000")):
            yield Row(str(setting), work, "a hundredth", ours, seen[smaller][work], unit)


def survey(context: Context) -> Iterator[Row]:
    seen: dict[Setting, Figures] = {}
    rows = [row for setting in settings() for row in survey_library(context, setting, seen)]
    for size in SIZES:
        rows += survey_interfaces.survey(context, tracks(size, 2, geo=True), seen[Setting(size, metric="geo")])
    return iter(sorted(rows, key=lambda row: -row.ratio))
