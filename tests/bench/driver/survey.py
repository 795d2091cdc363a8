"""Times every operation in many settings, on data that nothing was tuned to, and lists the worst last.

Each part runs at the usual size and at ten times that. A work has a row beside its floor, the least that the same job
could cost, and a row beside itself on a tenth of the points. ZNEAR_SURVEY is a regular expression that chooses parts by
their titles, and ZNEAR_SURVEY_SIZE is the usual size (100,000), of which vectors get a fifth."""

import os
import re
from functools import partial
from typing import Callable, Iterator

import survey_interfaces
from report import Context, Row
from survey_library import Figure, Setting, library_figures

KINDS = ["morton", "array", "shifted", "kdtree", "voronoi"]
VECTOR_KINDS = ["forest", "kmeans", "auto"]
VECTOR_DIMENSION = 48

Part = Callable[[Context, int], list[Figure]]


def settings() -> list[Setting]:
    listed = [Setting("points", kind) for kind in KINDS]
    listed += [Setting("points", metric=metric) for metric in ("l1", "linf", "p3", "cosine")]
    listed += [Setting("points", kind, "p3") for kind in ("array", "kdtree")]
    listed += [Setting("points", dimension=dimension) for dimension in (2, 8, 16)]
    listed += [Setting("points", "kdtree", dimension=16)]
    listed += [Setting("points", arrival="sorted")]
    listed += [Setting("points", kind, arrival="equal") for kind in ("morton", "kdtree", "array")]
    listed += [Setting("points", kind, dimension=VECTOR_DIMENSION) for kind in VECTOR_KINDS]
    listed += [Setting("points", "auto", "cosine", VECTOR_DIMENSION)]
    listed += [Setting("points", "auto", dimension=VECTOR_DIMENSION, arrival="equal")]
    for part in "points", "records", "radius", "polygons":
        listed += [Setting(part, kind, "geo") for kind in ("morton", "kdtree", "array")]
    listed += [Setting(part, "auto", dimension=VECTOR_DIMENSION) for part in ("records", "radius")]
    return listed + [Setting("radius"), Setting("zones", metric="geo"), Setting("watches", metric="geo")]


def parts() -> dict[str, Part]:
    in_library: dict[str, Part] = {str(setting): partial(library_figures, setting) for setting in settings()}
    return in_library | {f"interface {name}": part for name, part in survey_interfaces.PARTS.items()}


def rows_of(context: Context, title: str, part: Part, usual_size: int) -> Iterator[Row]:
    smaller: dict[str, float] = {}
    for size in usual_size, 10 * usual_size:
        figures = part(context, size)
        for figure in figures:
            for peer, theirs in (figure.floor, figure.floor_value), ("a tenth", smaller.get(figure.work, 0)):
                if theirs > 0 and figure.value > 0:
                    yield Row(f"{title} {size:,}", figure.work, peer, figure.value, theirs, figure.unit)
        smaller = {figure.work: figure.value for figure in figures}


def survey(context: Context) -> Iterator[Row]:
    wanted = os.environ.get("ZNEAR_SURVEY", "")
    usual_size = int(os.environ.get("ZNEAR_SURVEY_SIZE", 100_000))
    chosen = {title: part for title, part in parts().items() if re.search(wanted, title)}
    if not chosen:
        raise SystemExit("\n".join(["ZNEAR_SURVEY matches none of the parts:", *parts()]))
    rows: list[Row] = []
    for title, part in chosen.items():
        rows += rows_of(context, title, part, usual_size // 5 if f" {VECTOR_DIMENSION}-D" in title else usual_size)
    return iter(sorted(rows, key=lambda row: -row.ratio))
