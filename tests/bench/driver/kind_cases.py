"""The low-dimensional kinds in the library: beside their peers, beside `morton`, and as eps and t vary.

The program checks each guarantee, and that the kind's own structure answers at least 99% of the queries.
"""

from collections import defaultdict
from typing import Iterator

from datasets import PLANE_1M, UNIFORM_1M, Dataset, lidar, middle_dimensions
from library_cases import run, table
from plots import Panel, Point, draw
from report import Context, Row


def suited(context: Context, usual: list[Dataset], most_dimensions: int) -> Iterator[Context]:
    for data in [context.given] if context.given else usual:
        if not data.geo and data.points.shape[1] <= most_dimensions:
            yield Context(context.folder, data, context.plots)


def array(context: Context) -> Iterator[Row]:
    for one in suited(context, [PLANE_1M, UNIFORM_1M], 16):
        yield from run(one, "array", "ANN", [], "ns/query")


def kdtree(context: Context) -> Iterator[Row]:
    for one in suited(context, middle_dimensions(), 64):
        yield from run(one, "kdtree", "ANN", [], "ns/query")
        yield from (row for row in run(one, "kdtree-nanoflann", "nanoflann", [], "ns/query") if row.work == "k=10")


def voronoi(context: Context) -> Iterator[Row]:
    for one in suited(context, [PLANE_1M, UNIFORM_1M], 4):
        yield from run(one, "voronoi", "ANN", [], "ns/query")


def kinds(context: Context) -> Iterator[Row]:
    for one in suited(context, [*lidar()[:1], *middle_dimensions()], 16):
        yield from run(one, "kinds", "morton", [], "ns/query")


def curves(context: Context) -> Iterator[Row]:
    for one in suited(context, lidar()[1:] or [UNIFORM_1M], 3):
        assert one.given is not None
        name = one.given.name
        plots: dict[str, dict[str, list[Point]]] = defaultdict(lambda: defaultdict(list))
        for plot, series, x, y in table(one, "curves", one.given):
            plots[plot][series].append((float(x), float(y) * (100 if plot == "error" else 1)))
        panels = [
            Panel(f"Error of the nearest, {name}", "eps", "mean, in per cent", plots["error"], x_scale="log"),
            Panel("Its time", "eps", "ns a query", plots["time"], x_scale="log", y_scale="log"),
        ]
        draw(context.plots / "eps.svg", panels)
        reading = Panel(
            f"A kd-tree's stream, {name}", "eps", "c: results read for 100, over 100", plots["c"], {}, "log"
        )
        draw(context.plots / "enumerator.svg", [reading])
        points = {facets: point for facets, (point,) in plots["facets"].items()}
        draw(
            context.plots / "voronoi-facets.svg",
            [Panel(f"voronoi, {name}, eps=0.1", "bytes a point", "ns a query", {}, points)],
        )
        for kind, times in plots["time"].items():
            for (eps, ours), (_, theirs) in zip(times, plots["time"]["morton"]):
                if kind != "morton" and eps in (0.1, 1):
                    yield Row(name, f"{kind} eps={eps:g}", "morton", ours, theirs, "ns/query")
