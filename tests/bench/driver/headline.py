"""The README's plot."""

import statistics
from pathlib import Path

from plots import draw_bars
from report import Row

# Each bar is the geometric mean of a case's rows, or of those whose data and work have these words.
BARS = {
    "k nearest in the library · nanoflann": ("knn", ""),
    "the same in batches · nanoflann": ("knn-batch", ""),
    "10 nearest over TCP · Redis": ("wire-knn", ""),
    "with a filter that passes 1% · PostGIS": ("filter", " 1% "),
    "a stream of 100,000 · PostGIS": ("wire-stream", ""),
    "SIFT descriptors · hnswlib": ("vectors", "sift hnswlib"),
    "loading a CSV · PostGIS": ("load", ""),
    "moves in memory · Redis": ("moves", ""),
    "moves on disk · Redis": ("moves-durable", ""),
}


def draw_if_complete(folder: Path, results: dict[str, list[Row]]) -> None:
    ratios = {
        label: [row.ratio for row in results.get(case, []) if words in f"{row.data} {row.peer} {row.work}"]
        for label, (case, words) in BARS.items()
    }
    if all(ratios.values()):
        means = {label: statistics.geometric_mean(each) for label, each in ratios.items()}
        draw_bars(folder / "headline.svg", "times as fast as the peer, on one core", means)
