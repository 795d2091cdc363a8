"""The low-dimensional kinds in the library: beside their peers, beside `morton`, and as eps and t vary.

The program checks each guarantee, and that the kind's own structure answers at least 99% of the queries.
"""

from typing import Iterator

from datasets import PLANE_1M, UNIFORM_1M, Dataset, lidar, middle_dimensions
from library_cases import TUNED, TUNED_NANOFLANN, run, table
from plots import Panel, Plot, Point
from report import Context, Row
from saved_results import Result


def suited(context: Context, usual: list[Dataset], most_dimensions: int) -> list[Dataset]:
    chosen = [context.given] if context.given else usual
    return [data for data in chosen if not data.geo and data.points.shape[1] <= most_dimensions]


def beside_peers(context: Context, kind: str, usual: list[Dataset], most_dimensions: int) -> Iterator[Row]:
    for data in suited(context, usual, most_dimensions):
        for work, ours, *peers in table(context, kind, data, under=TUNED):
            for peer, theirs in zip(("ANN, tuned", TUNED_NANOFLANN), peers):
                yield Row(data.name, work, peer, float(ours), float(theirs), "ns/query")


def array(context: Context) -> Iterator[Row]:
    return beside_peers(context, "array", [PLANE_1M, UNIFORM_1M], 16)


def kdtree(context: Context) -> Iterator[Row]:
    return beside_peers(context, "kdtree", middle_dimensions(), 64)


def voronoi(context: Context) -> Iterator[Row]:
    return beside_peers(context, "voronoi", [PLANE_1M, UNIFORM_1M], 4)


def kinds(context: Context) -> Iterator[Row]:
    for data in suited(context, [*lidar()[:1], *middle_dimensions()], 16):
        yield from run(context, "kinds", "morton", [data], "ns/query")


def curves(context: Context) -> Iterator[Result]:
    for data in suited(context, lidar()[1:] or [UNIFORM_1M], 3):
        name = data.name
        plots: dict[str, dict[str, list[Point]]] = {}
        for plot, series, x, y in table(context, "curves", data):
            plots.setdefault(plot, {}).setdefault(series, []).append(
                (float(x), float(y) * (100 if plot == "error" else 1))
            )
        panels = [
            Panel(f"Error of the nearest, {name}", "eps", "mean, in per cent", plots["error"], x_scale="log"),
            Panel("Its time", "eps", "ns a query", plots["time"], x_scale="log", y_scale="log"),
        ]
        yield Plot("eps", panels)
        reading = Panel(
            f"A kd-tree's stream, {name}", "eps", "c: results read for 100, over 100", plots["c"], {}, "log"
        )
        yield Plot("enumerator", [reading])
        points = {facets: point for facets, (point,) in plots["facets"].items()}
        yield Plot("voronoi-facets", [Panel(f"voronoi, {name}, eps=0.1", "bytes a point", "ns a query", {}, points)])
        for kind, times in plots["time"].items():
            for (eps, ours), (_, theirs) in zip(times, plots["time"]["morton"]):
                if kind != "morton" and eps in (0.1, 1):
                    yield Row(name, f"{kind} eps={eps:g}", "morton", ours, theirs, "ns/query")
