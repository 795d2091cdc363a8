"""Polytope membership in the library, beside a vectorised scan. The program checks that the answers agree."""

from typing import Iterator

from plots import Panel, Plot
from report import Context, Row
from saved_results import Result
from servers import BIN, SERVER_CORE, output_of, pinned

DATA, SCAN = "ball-20k", "vectorised scan"


def table(mode: str) -> list[list[str]]:
    return [line.split("\t") for line in output_of(pinned(SERVER_CORE, BIN / "bench-polytope", mode)).splitlines()]


def polytope(_: Context) -> Iterator[Row]:
    for work, ours, theirs in table("race"):
        yield Row(DATA, work, SCAN, float(ours), float(theirs), "ns/query")


def polytope_facets(_: Context) -> Iterator[Result]:
    """The size of the tree and the time of a query, as the facet budget t varies."""
    lines = table("facets")
    points = {f"t={line[0]}": (float(line[1]) / 1000, float(line[2])) for line in lines}
    panel = Panel("A polytope of 20,000 halfspaces in 3-D, eps=0.001", "kilobytes", "ns a query", labelled=points)
    yield Plot("polytope-facets", [panel])
    for facets, size, time, scan_size, scan_time, *_rest in lines:
        yield Row(DATA, f"t={facets}", SCAN, float(size), float(scan_size), "bytes")
        yield Row(DATA, f"t={facets}", SCAN, float(time), float(scan_time), "ns/query")
