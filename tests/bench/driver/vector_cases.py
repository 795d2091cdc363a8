"""The vector kinds in the library, beside hnswlib and FLANN: k=10, one query a call, at equal measured recall."""

from dataclasses import dataclass, field
from typing import Iterator

import numpy as np

from datasets import EMBEDDINGS, sift
from plots import Panel, Point, draw
from report import Context, Row
from servers import BIN, SERVER_CORE, output_of, pinned

METHODS = ["auto", "kmeans", "forest-rotation", "forest-reflection", "forest-axis", "hnswlib", "FLANN"]
RECALLS = 0.9, 0.99


@dataclass
class Traces:
    data: str
    builds: dict[str, float] = field(default_factory=dict)  # seconds
    curves: dict[str, list[Point]] = field(default_factory=dict)  # recall and nanoseconds, by rising effort

    def speed(self, method: str, recall: float) -> float:
        """Between the two settings around the recall. A method that does not reach it is credited with its best."""
        recalls, times = np.array(self.curves[method]).T
        return float(1e9 / np.exp(np.interp(recall, np.maximum.accumulate(recalls), np.log(times))))

    def beside(self, ours: str, theirs: str) -> Iterator[Row]:
        for recall in RECALLS:
            yield Row(
                self.data, f"recall {recall}", theirs, self.speed(ours, recall), self.speed(theirs, recall), "queries/s"
            )


traced: list[Traces] = []  # The three cases share one run.


def trace(context: Context) -> list[Traces]:
    usual = [*((data, "l2") for data in sift()), (EMBEDDINGS, "cosine")]
    for data, metric in [] if traced else [(context.given, "l2")] if context.given else usual:
        if data.geo:
            continue
        traces = Traces(data.name)
        command = pinned(SERVER_CORE, BIN / "bench-vectors", metric, *data.write(context.folder), *METHODS)
        for sort, method, *numbers in (line.split("\t") for line in output_of(command).splitlines()):
            if sort == "build":
                traces.builds[method] = float(numbers[0])
            elif sort == "trace":
                traces.curves.setdefault(method, []).append((float(numbers[1]), float(numbers[2])))
        traced.append(traces)
        draw(context.plots / "recall.svg", [panel_of(traces) for traces in traced])
    return traced


def panel_of(traces: Traces) -> Panel:
    lines = {
        method: [(recall, 1e9 / time) for recall, time in curve if recall >= 0.8]
        for method, curve in traces.curves.items()
    }
    lines = {method: points for method, points in lines.items() if points}
    return Panel(traces.data, "recall of 10 neighbours", "queries a second", lines, y_scale="log")


def vectors(context: Context) -> Iterator[Row]:
    for traces in trace(context):
        yield from traces.beside("auto", "hnswlib")


def vectors_build(context: Context) -> Iterator[Row]:
    for traces in trace(context):
        yield Row(traces.data, "auto", "hnswlib", 1e3 * traces.builds["auto"], 1e3 * traces.builds["hnswlib"], "ms")


def forest(context: Context) -> Iterator[Row]:
    for traces in trace(context):
        yield from traces.beside("forest-rotation", "FLANN")
