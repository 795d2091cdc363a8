"""The README's plot. Every peer in it is tuned."""

import statistics
from pathlib import Path
from typing import NamedTuple

from plots import draw_bars
from report import Row


class Bar(NamedTuple):
    """The geometric mean of those rows of a case whose data and work hold these words."""

    label: str
    case: str
    data: str = ""
    work: str = ""


def fleet_bars(data: str) -> list[Bar]:
    return [
        Bar("10 nearest with a filter" if data == "records" else "10 nearest", "fleet-queries", data),
        Bar("pipelined moves, in memory", "fleet-moves", data, "4 x 64"),
        Bar("pipelined moves, synced to disk", "fleet-synced", data),
    ]


GROUPS = {
    "Records over TCP: text ids, fields and expiry": fleet_bars("records"),
    "Bare points over TCP": [
        *fleet_bars("bare"),
        Bar("the first 100,000 of a stream", "wire-stream"),
        Bar("loading a CSV", "load"),
    ],
    "The library": [Bar("k nearest, one a call", "knn-best"), Bar("k nearest, in batches", "knn-batch")],
}
CASES = sorted({bar.case for bars in GROUPS.values() for bar in bars})


def summary(bar: Bar, rows: list[Row]) -> tuple[str, float]:
    """The label, with the peer, and the ratio."""
    chosen = [row for row in rows if bar.data in row.data and bar.work in row.work]
    peer = chosen[0].peer.partition(",")[0]
    return f"{bar.label} · {peer}", statistics.geometric_mean(row.ratio for row in chosen)


def missing_cases(results: dict[str, list[Row]]) -> list[str]:
    """A run with no peer does not count."""
    return [case for case in CASES if not any(row.ratio > 0 for row in results.get(case, []))]


def draw(folder: Path, results: dict[str, list[Row]]) -> None:
    groups = {title: dict(summary(bar, results[bar.case]) for bar in bars) for title, bars in GROUPS.items()}
    draw_bars(folder / "headline.svg", "times as fast as the tuned peer, on one core", groups)
