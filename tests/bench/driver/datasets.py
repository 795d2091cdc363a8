"""The points and queries that benchmarks run on."""

import csv
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

ROOT = Path(__file__).resolve().parents[3]
REAL_DATA = Path(os.environ.get("ZNEAR_DATA", ROOT.parent / "shared" / "data"))
QUERIES = 100_000
LONESTAR_ORIGIN = (515368, 4918340, 2322)


@dataclass
class Dataset:
    name: str
    geo: bool
    make: Callable[[], tuple[Array, Array]]

    @cached_property
    def arrays(self) -> tuple[Array, Array]:
        return self.make()

    @property
    def points(self) -> Array:
        return self.arrays[0]

    @property
    def queries(self) -> Array:
        return self.arrays[1]

    def write(self, folder: Path) -> list[str]:
        """Saves raw doubles, and returns the arguments that name them to a benchmark program."""
        paths = [folder / f"{self.name}.points", folder / f"{self.name}.queries"]
        for array, path in zip(self.arrays, paths):
            if not path.exists():
                np.ascontiguousarray(array, dtype="<f8").tofile(path)
        return ["geo" if self.geo else str(self.points.shape[1]), *map(str, paths)]


def uniform(count: int, dimension: int = 3) -> tuple[Array, Array]:
    random = np.random.default_rng(count)
    return random.random((count, dimension)), random.random((QUERIES, dimension))


def clustered() -> tuple[Array, Array]:
    """1,000 Gaussian clusters of unequal size and spread; queries come from the same mixture."""
    random = np.random.default_rng(2)
    centres, spreads = random.random((1000, 2)), 10 ** random.uniform(-3.5, -2, 1000)
    weights = random.pareto(1.5, 1000) + 1
    chosen = random.choice(1000, 1_000_000 + QUERIES, p=weights / weights.sum())
    drawn = centres[chosen] + random.normal(size=(len(chosen), 2)) * spreads[chosen, None]
    return drawn[QUERIES:], drawn[:QUERIES]


def with_nearby_queries(points: Array) -> tuple[Array, Array]:
    """Each query is a random point, displaced by about a thousandth of the data's spread."""
    random = np.random.default_rng(3)
    spread = np.subtract(*np.percentile(points, [95, 5], axis=0))
    return (
        points,
        points[random.integers(len(points), size=QUERIES)] + random.normal(size=(QUERIES, len(spread))) * spread / 1000,
    )


def read_npy(path: Path) -> Array:
    return np.asarray(np.load(path), dtype=np.float64)


def read_places(path: Path) -> Array:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return np.array([(float(row["lat"]), float(row["lon"])) for row in csv.DictReader(file)])


def scatter(places: Array, count: int, seed: int) -> Array:
    """Random places, each displaced by up to 3 km north or south and east or west."""
    random = np.random.default_rng(seed)
    chosen = places[random.integers(len(places), size=count)]
    degrees = random.uniform(-1, 1, (count, 2)) * 3000 / 111_195
    lat = np.clip(chosen[:, 0] + degrees[:, 0], -85, 85)  # Redis takes no more.
    lon = (chosen[:, 1] + degrees[:, 1] / np.cos(np.radians(lat)) + 180) % 360 - 180
    return np.column_stack([lat, lon])


def scattered_cities(count: int = 1_000_000) -> tuple[Array, Array]:
    real = REAL_DATA / "geo" / "cities.csv"
    places = read_places(real if real.exists() else ROOT / "client" / "examples" / "cities.csv")
    return scatter(places, count, 4), scatter(places, QUERIES, 5)


def from_file(path: Path) -> Dataset:
    if path.suffix == ".npy":
        return Dataset(path.stem, False, lambda: with_nearby_queries(read_npy(path)))
    places = read_places(path)
    return Dataset(path.stem, True, lambda: (places, scatter(places, QUERIES, 5)))


def lidar() -> list[Dataset]:
    lonestar, autzen = REAL_DATA / "3d" / "lonestar_lidar.npy", REAL_DATA / "3d" / "autzen_lidar_f64.npy"
    if not (lonestar.exists() and autzen.exists()):
        return []
    return [
        Dataset("lonestar-utm", False, lambda: with_nearby_queries(read_npy(lonestar) + LONESTAR_ORIGIN)),
        Dataset("autzen", False, lambda: with_nearby_queries(read_npy(autzen))),
    ]


def flat_places() -> list[Dataset]:
    """Real places, with their degrees taken as plain coordinates."""
    path = REAL_DATA / "geo" / "cities.csv"
    return [Dataset("places-2d", False, lambda: with_nearby_queries(read_places(path)))] if path.exists() else []


def held_out(points: Array, count: int) -> tuple[Array, Array]:
    """Some of the points are taken out to be the queries."""
    shuffled = np.random.default_rng(6).permutation(points)
    return shuffled[count:], shuffled[:count]


def middle_dimensions() -> list[Dataset]:
    def read(path: Path) -> Dataset:
        return Dataset(path.stem, False, lambda: held_out(read_npy(path), 2000))

    return [read(path) for name in ("shuttle", "letter") if (path := REAL_DATA / "mid" / f"{name}.npy").exists()]


def tracks(count: int, dimension: int, geo: bool = False, arrival: str = "shuffled") -> Dataset:
    """Random walks of 500 steps, each at a pace of its own. They arrive shuffled, sorted, or all equal to the first."""

    def make() -> tuple[Array, Array]:
        random = np.random.default_rng([count, dimension])
        shape = (count // 500, 500, 2 if geo else dimension)
        walks = random.standard_normal(shape)
        walks *= 10 ** random.uniform(-4.5, -2.5, (shape[0], 1, 1))
        walks[:, 0] = random.uniform(-1, 1, (shape[0], shape[2]))
        points = walks.cumsum(axis=1).reshape(count, -1)[random.permutation(count)]
        queries = points[random.integers(count, size=10_000)] + random.normal(0, 1e-3, (10_000, shape[2]))
        if arrival != "shuffled":
            points = points[np.argsort(points[:, 0]) if arrival == "sorted" else np.zeros(count, int)]
        return (points * (60, 120), queries * (60, 120)) if geo else (points, queries)

    return Dataset(f"tracks-{count}-{'geo' if geo else dimension}-{arrival}", geo, make)


PLANE_1M = Dataset("plane-1m", False, lambda: uniform(1_000_000, 2))
UNIFORM_10K = Dataset("uniform-10k", False, lambda: uniform(10_000))
UNIFORM_1M = Dataset("uniform-1m", False, lambda: uniform(1_000_000))
UNIFORM_10M = Dataset("uniform-10m", False, lambda: uniform(10_000_000))
CLUSTERED_1M = Dataset("clustered-1m", False, clustered)
GEO_1M = Dataset("geo-1m", True, scattered_cities)
GEO_4M = Dataset("geo-4m", True, lambda: scattered_cities(4_000_000))
