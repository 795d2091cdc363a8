"""Runs znear and its peers in turn on the same points. A ratio above 1 favours znear."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Callable, Iterator

import asyncio_cases
import claim_cases
import cluster_cases
import command_cases
import fleet_cases
import grpc_cases
import headline
import http_cases
import isolation_cases
import kind_cases
import library_cases
import plots
import polygon_cases
import polytope_cases
import python_cases
import saved_results
import survey
import vector_cases
import watch_cases
import wire_cases
from datasets import ROOT, from_file
from report import Context, Row
from saved_results import Result

Case = Callable[[Context], Iterator[Result]]

ANY_SPACE_CASES: dict[str, Case] = {
    "knn": library_cases.knn,
    "knn-best": library_cases.knn_best,
    "knn-avx2": library_cases.knn_avx2,
    "knn-batch": library_cases.knn_batch,
    "threads": library_cases.threads,
    "insert": library_cases.insert,
    "batches": library_cases.batches,
    "enumerate": library_cases.enumerate_nearest,
    "churn": library_cases.churn,
    "cli-queries": command_cases.cli_queries,
    "python": python_cases.python,
    "array": kind_cases.array,
    "kdtree": kind_cases.kdtree,
    "voronoi": kind_cases.voronoi,
    "kinds": kind_cases.kinds,
    "curves": kind_cases.curves,
    "vectors": vector_cases.vectors,
    "vectors-recall": vector_cases.vectors_recall,
    "vectors-exact": vector_cases.vectors_exact,
    "vectors-build": vector_cases.vectors_build,
    "forest": vector_cases.forest,
    "polytope": polytope_cases.polytope,
    "polytope-facets": polytope_cases.polytope_facets,
    "cluster": cluster_cases.cluster,
}

GEO_CASES: dict[str, Case] = {
    "wire-floor": wire_cases.wire_floor,
    "wire-stream": wire_cases.wire_stream,
    "filter": wire_cases.filters,
    "range": wire_cases.ranges,
    "claim": claim_cases.claim,
    "restart": wire_cases.restart,
    "crowd": wire_cases.crowd,
    "bystander": isolation_cases.bystander,
    "load": command_cases.load,
    "http": http_cases.json_api,
    "asyncio": asyncio_cases.service,
    "fleet-moves": fleet_cases.moves,
    "fleet-synced": fleet_cases.synced_moves,
    "fleet-queries": fleet_cases.queries,
    "fleet-mixed": fleet_cases.mixed,
    "fleet-dense": fleet_cases.dense,
    "fleet-memory": fleet_cases.memory,
    "grpc": grpc_cases.grpc,
    "resp": fleet_cases.resp,
    "watch-zones": watch_cases.zones,
    "watch-nearest": watch_cases.nearest,
    "watch-delay": watch_cases.delay,
}

POLYGON_CASES: dict[str, Case] = {"polygon": polygon_cases.polygon, "locate": polygon_cases.locate}

CASES = ANY_SPACE_CASES | GEO_CASES | POLYGON_CASES | {"survey": survey.survey}
GROUPS = {"fleet": [case for case in CASES if case.startswith("fleet-")], "headline": headline.CASES}
LINE = "{:<13} {:<14} {:<20} {:<20} {:>11} {:>11} {:<10} {:>8}"
ENVIRONMENT = """ZNEAR_BIN names a folder with another zneard and znear to measure. ZNEAR_PEER holds the Redis rows to
one peer, redis or valkey, or with none leaves both out, and the peers of vectors. ZNEAR_SETS names some of the sets of
vectors, as in sift,words. ZNEAR_SWEEP=1 searches again for their peers' best settings. ZNEAR_CACHE names the folder
that keeps those sets and the peers' indexes (~/.cache/znear-bench). ZNEAR_SURVEY is a regular expression that
chooses parts of the survey, and ZNEAR_SURVEY_SIZE is its usual size."""


def show(case: str, result: Result, as_json: bool) -> None:
    if as_json:
        print(saved_results.to_json(case, result), flush=True)
    elif isinstance(result, Row):
        figures = f"{result.ours:,.0f}", f"{result.theirs:,.0f}", result.unit, f"{result.ratio:.2f}"
        print(LINE.format(case, result.data, result.work, result.peer, *figures), flush=True)


def rows_of(results: list[Result]) -> list[Row]:
    return [result for result in results if isinstance(result, Row)]


def draw_plots(folder: Path, results: list[Result]) -> None:
    for result in results:
        if isinstance(result, plots.Plot):
            plots.draw(folder, result)


def draw_headline(folder: Path, results: dict[str, list[Result]]) -> list[str]:
    """Returns the cases that it lacks, and draws only if there are none."""
    rows = {case: rows_of(each) for case, each in results.items()}
    if not (missing := headline.missing_cases(rows)):
        headline.draw(folder, rows)
    return missing


def redraw(folder: Path, paths: list[Path]) -> None:
    results = saved_results.read(paths)
    for each in results.values():
        draw_plots(folder, each)
    if missing := draw_headline(folder, results):
        print(f"The headline plot was not drawn: it also needs {', '.join(missing)}.", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__, epilog=ENVIRONMENT)
    names = [*CASES, *GROUPS]
    parser.add_argument("--only", choices=names, action="append", metavar="CASE", help=f"one of: {', '.join(names)}")
    parser.add_argument(
        "--data", type=Path, metavar="FILE", help="a CSV with lat,lon columns, or a .npy, in place of the usual sets"
    )
    parser.add_argument(
        "--plots", type=Path, default=ROOT / "build" / "plots", metavar="DIR", help="where plots go (build/plots)"
    )
    parser.add_argument("--json", action="store_true", help="print each row and plot as a JSON object")
    parser.add_argument(
        "--redraw", type=Path, nargs="+", metavar="FILE", help="measure nothing, and draw from saved output of --json"
    )
    options = parser.parse_args()
    if options.redraw:
        return redraw(options.plots, options.redraw)
    given = from_file(options.data) if options.data else None
    possible = CASES if given is None else ANY_SPACE_CASES | (GEO_CASES if given.geo else {})
    chosen = [case for name in options.only or [] for case in GROUPS.get(name, [name])]
    if any(case not in possible for case in chosen):
        parser.error("that case cannot take this data; those over TCP need a CSV with lat,lon columns")

    if not options.json:
        print(LINE.format("case", "data", "work", "peer", "ours", "theirs", "unit", "ratio"))
    results: dict[str, list[Result]] = {}
    # /var/tmp, since /tmp is often memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(prefix="znear-bench-", dir="/var/tmp") as folder:
        for case in chosen or possible:
            results[case] = []
            for result in CASES[case](Context(Path(folder), given)):
                show(case, result, options.json)
                results[case].append(result)
            draw_plots(options.plots, results[case])
            if case.startswith("knn") and not options.json:
                mean = statistics.geometric_mean(row.ratio for row in rows_of(results[case]))
                print(LINE.format(case, "", "geometric mean", "", "", "", "", f"{mean:.2f}"))
    if given is None:
        draw_headline(options.plots, results)


if __name__ == "__main__":
    main()
