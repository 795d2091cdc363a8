"""Feature vectors in the library, beside hnswlib, faiss, FLANN and BLAS: k=10, on one core."""

import os
from typing import Iterator

import numpy as np

from plots import Panel, Plot, Point
from report import Context, Row
from saved_results import Result
from vector_curves import Curve, Mix, contenders, race
from vector_peers import Hnsw, peers_at
from vector_rig import Rig, rig_for
from vector_sets import ISOTROPIC, QUERIES, REAL_SETS, VectorSet, made_up_queries

RECALLS = 0.9, 0.99
OURS = "znear auto"
WITH_PEERS = os.environ.get("ZNEAR_PEER") != "none"


def chosen_sets(context: Context) -> list[VectorSet]:
    if given := context.given:
        parts = {"points": given.points.astype(np.float32), "queries": given.queries[:QUERIES].astype(np.float32)}
        return [] if given.geo else [VectorSet(given.name, "l2", lambda: parts, cached=False)]
    known = {data.name: data for data in REAL_SETS}
    names = os.environ.get("ZNEAR_SETS", ",".join(known)).split(",")
    if not set(names) <= set(known):
        raise SystemExit(f"ZNEAR_SETS takes some of {','.join(known)}")
    return [known[name] for name in names]


def rigs(context: Context, cached_indexes: bool = True) -> Iterator[Rig]:
    for data in chosen_sets(context):
        with rig_for(data, context.folder, cached_indexes) as rig:
            yield rig


def our_contenders(rig: Rig, method: str, recall: float) -> list[Mix]:
    return contenders(rig, [Curve(method, "recall"), Curve(method, "checks")], recall)


def frontier(rig: Rig, library: str) -> list[Point]:
    """The recall and speed of each setting tried that no other beats in both."""
    tried = [(each.recall, 1e9 / each.nanoseconds) for key, each in rig.passes.items() if key[0].startswith(library)]
    kept: list[Point] = []
    for recall, speed in sorted(tried, reverse=True):
        if recall >= 0.8 and (not kept or speed > kept[-1][1]):
            kept.append((recall, speed))
    return kept


def at_recall(rig: Rig, recall: float) -> Iterator[Row]:
    asking = f"recall {recall}"
    asked = f"asking, gets {rig.first_run(OURS, asking).recall:.3f}"
    sides = peers_at(rig, recall) if WITH_PEERS else {}
    sides |= {asked: [Mix(OURS, {asking: 1})], OURS: our_contenders(rig, OURS, recall)}
    fastest = race(rig, sides)
    ours = fastest.pop(OURS)
    for name, theirs in fastest.items():
        yield Row(rig.data.name, asking, name, ours.speed, theirs.speed, "queries/s")


def vectors(context: Context) -> Iterator[Result]:
    panels = []
    for rig in rigs(context):
        for recall in RECALLS:
            yield from at_recall(rig, recall)
        lines = {library: line for library in ("znear", "hnswlib", "faiss") if (line := frontier(rig, library))}
        panels.append(Panel(rig.data.name, "recall of 10 neighbours", "queries a second", lines, y_scale="log"))
    if panels:
        yield Plot("recall", panels)


def vectors_recall(context: Context) -> Iterator[Row]:
    for rig in rigs(context):
        rig.data.parts.update(made_up_queries(rig.data))
        by_reach = np.argsort(rig.truth("queries").reach)
        tenth = len(by_reach) // 10
        for recall in 0.9, 0.95, 0.99:
            runs = {group: rig.run(OURS, f"recall {recall}", group) for group in rig.data.parts if group != "points"}
            usual = runs.pop("queries").recalls
            groups = {
                "all": usual,
                "densest tenth": usual[by_reach[:tenth]],
                "sparsest tenth": usual[by_reach[-tenth:]],
            }
            groups |= {group: run.recalls for group, run in runs.items()}
            for group, recalls in groups.items():
                yield Row(rig.data.name, group, f"asking {recall}", 1000 * recalls.mean(), 1000 * recall, "‰ found")


def vectors_exact(context: Context) -> Iterator[Row]:
    for data in chosen_sets(context) if context.given else [ISOTROPIC]:
        with rig_for(data, context.folder) as rig:
            blocks = [Mix("BLAS sgemm", {f"block {block}": 1}) for block in (256, 1024, 4096)]
            fastest = race(rig, {OURS: [Mix(OURS, {"recall 1 batch 1": 1})], "BLAS": blocks})
            for mix in fastest.values():
                assert rig.run(mix.method, *mix.weights).recall > 0.999, f"{mix.method} is not exact"
            peer = rig.versions["BLAS"]
            yield Row(data.name, "exact, in a batch", peer, fastest[OURS].speed, fastest["BLAS"].speed, "queries/s")


def vectors_build(context: Context) -> Iterator[Row]:
    for rig in rigs(context, cached_indexes=False):
        theirs = rig.build(Hnsw().curve(rig).method)
        yield Row(rig.data.name, "auto", "hnswlib", 1e3 * rig.build(OURS), 1e3 * theirs, "ms")


def forest(context: Context) -> Iterator[Row]:
    for rig in rigs(context):
        for recall in RECALLS:
            theirs = contenders(rig, [Curve("FLANN 8", "checks")], recall)
            if not theirs:
                continue
            fastest = race(rig, {"znear": our_contenders(rig, "znear forest", recall), "FLANN": theirs})
            speeds = fastest["znear"].speed, fastest["FLANN"].speed
            yield Row(rig.data.name, f"recall {recall}", "FLANN", *speeds, "queries/s")
