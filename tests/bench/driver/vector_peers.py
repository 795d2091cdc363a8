"""The peers' settings: a shortlist for each set, and the sweep that finds them."""

import os
import sys
from dataclasses import dataclass, replace
from typing import Any, Optional, TypeVar

from vector_curves import CLOSE, SLOWEST, Curve, Mix, contenders, race, reach
from vector_rig import Rig

REFINEMENTS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128]


def beside(value: int, values: list[int]) -> list[int]:
    at = values.index(value)
    return [*values[at + 1 : at + 2], *values[:at][-1:]]


@dataclass(frozen=True)
class Hnsw:
    links: int = 16  # M

    def curve(self, rig: Rig) -> Curve:
        return Curve(f"hnswlib {self.links}", "ef")

    def changes(self, rig: Rig) -> dict[str, list[Any]]:
        return {"links": beside(self.links, [8, 16, 32, 64])}

    def retuned(self) -> list["Hnsw"]:
        return [self]


@dataclass(frozen=True)
class FastScan:
    lists: int = 512
    span: int = 2  # dimensions to a 4-bit code
    refine: int = 8  # times k candidates are measured exactly
    coding: str = "l2"  # or by inner product, "ip"; "-residual" codes each point's offset from its list's centre
    kept: int = 0  # principal components, which are then rotated at random; 0 leaves the vectors as they are
    loop: int = 11  # faiss's `implem`: 10 selects with a heap and 11 with a reservoir; 0 is its own choice

    def curve(self, rig: Rig) -> Curve:
        codes = (self.kept or rig.data.dimension) // self.span
        metric, _, residual = self.coding.partition("-")
        transform = f"PCAR{self.kept}," if self.kept else ""
        description = f"{transform}IVF{self.lists},PQ{codes}x4fs{'r' if residual else ''},RFlat"
        return Curve(f"faiss {metric}:{description}", "nprobe", f"k_factor {self.refine} implem {self.loop}")

    def changes(self, rig: Rig) -> dict[str, list[Any]]:
        dimension = rig.data.dimension
        metrics = ["l2", "ip"] if rig.data.metric == "cosine" else ["l2"]
        kept = [count for count in (32, 64, 128, 256) if count < dimension] + [dimension]
        return {
            "loop": [0, 10, 11],
            "refine": beside(self.refine, REFINEMENTS),
            "lists": beside(self.lists, [64, 128, 256, 512, 1024, 2048, 4096]),
            "span": [span for span in beside(self.span, [1, 2, 4]) if (self.kept or dimension) % span == 0],
            "coding": [metric + residual for metric in metrics for residual in ("", "-residual")],
            "kept": [0, *beside(self.kept, kept)] if self.kept else kept[-2:],
        }

    def retuned(self) -> list["FastScan"]:
        """Other codes need another amount of refinement."""
        factors = [self.refine, self.refine // 2, self.refine * 2, self.refine * 4]
        return [replace(self, refine=factor) for factor in factors if factor in REFINEMENTS]


Choice = TypeVar("Choice", Hnsw, FastScan)


def climb(rig: Rig, starts: list[Choice], recall: float) -> Choice:
    """Takes the fastest start, and changes one setting at a time until no change is faster."""
    best = starts[0]
    best_mix: Optional[Mix] = None
    tried: set[Choice] = set()

    def attempt(choice: Choice) -> None:
        nonlocal best, best_mix
        if choice in tried:
            return
        tried.add(choice)
        limit = CLOSE * best_mix.nanoseconds if best_mix else SLOWEST
        mix = reach(rig, choice.curve(rig), recall, limit)
        if mix is None or mix.nanoseconds > limit:
            return
        if best_mix is None or race(rig, {"both": [best_mix, mix]})["both"] is mix:
            best, best_mix = choice, mix

    for start in starts:
        for choice in start.retuned():
            attempt(choice)
    before = None
    while best != before:
        before = best
        for name in best.changes(rig):
            for changed in [replace(best, **{name: value}) for value in best.changes(rig)[name]]:
                same_index = changed.curve(rig).method == best.curve(rig).method
                for choice in [changed] if same_index else changed.retuned():
                    attempt(choice)
    return best


# The settings that may win at either recall. A run takes the fastest of them, and sweeps a set that is not listed.
HNSW_SHORTLIST = {
    "sift": [Hnsw(16), Hnsw(32)],
    "pictures": [Hnsw(16), Hnsw(8)],
    "words": [Hnsw(32), Hnsw(16)],
    "whitened": [Hnsw(32), Hnsw(16)],
}
FAISS_SHORTLIST = {
    "sift": [FastScan(256, 1, 6, kept=64), FastScan(128, 1, 6, kept=64), FastScan(256, 1, 2, kept=64)],
    "pictures": [FastScan(128, 1, 4, kept=128), FastScan(128, 1, 2, kept=128), FastScan(128, 1, 4, kept=64)],
    "words": [FastScan(128, 2, 8), FastScan(128, 2, 12), FastScan(128, 2, 4)],
    "whitened": [FastScan(128, 2, 8, "ip"), FastScan(128, 2, 6), FastScan(512, 2, 4, "ip-residual")],
}


def tuned(rig: Rig, recall: float, shortlists: dict[str, list[Choice]], usual: Choice) -> list[Mix]:
    choices = shortlists.get(rig.data.name, [])
    if not choices or os.environ.get("ZNEAR_SWEEP"):
        choices = [climb(rig, choices or [usual], recall)]
        print(f"{rig.data.name} at {recall}: {choices[0]}", file=sys.stderr)
    return contenders(rig, [choice.curve(rig) for choice in choices], recall)


def peers_at(rig: Rig, recall: float) -> dict[str, list[Mix]]:
    """Each peer's contenders, by its name."""
    usual = FastScan(lists=64, span=2 - rig.data.dimension % 2)
    return {
        "hnswlib": tuned(rig, recall, HNSW_SHORTLIST, Hnsw()),
        rig.versions["faiss"]: tuned(rig, recall, FAISS_SHORTLIST, usual),
    }
