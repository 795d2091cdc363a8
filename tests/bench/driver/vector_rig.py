"""Drives bench-vectors on one set: times a method at a setting, and scores its answers."""

import subprocess
import zlib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

import numpy as np
from numpy.typing import NDArray

from servers import BIN, SERVER_CORE, pinned
from vector_sets import CACHE, Floats, VectorSet

K = 10
ENVIRONMENT = ["GLIBC_TUNABLES=glibc.malloc.hugetlb=1", "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1"]
if "avx512vl" in Path("/proc/cpuinfo").read_text():
    ENVIRONMENT.append("OPENBLAS_CORETYPE=SkylakeX")  # It falls back to older kernels on a processor it does not know.


@dataclass
class Pass:
    recalls: NDArray[np.float64]  # of each query
    nanoseconds: float  # a query

    @property
    def recall(self) -> float:
        return float(self.recalls.mean())


@dataclass
class Truth:
    ids: NDArray[np.int64]  # Each query's K nearest and any that tie with the last, and -2 for the rest of the row.
    reach: NDArray[np.float64]  # the squared distance to the K-th


def solve(points: Floats, queries: Floats) -> Truth:
    """Single precision picks candidates, and double precision ranks them."""
    halves = np.einsum("ij,ij->i", points, points) / 2
    ids, reach = [], []
    for some in np.array_split(queries, len(queries) // 100 + 1):
        near = np.argpartition(halves - some @ points.T, 4 * K)[:, : 4 * K]
        squares = np.square(points[near].astype(np.float64) - some[:, None]).sum(axis=2)
        reach.append(np.sort(squares)[:, K - 1])
        ids.append(np.where(squares <= reach[-1][:, None] * (1 + 1e-6), near, -2))
    return Truth(np.vstack(ids), np.concatenate(reach))


def digest(array: Floats) -> str:
    return f"{zlib.crc32(array.tobytes()):08x}"


class Rig:
    def __init__(self, data: VectorSet, process: "subprocess.Popen[str]", folder: Path, cache: Path) -> None:
        assert process.stdin and process.stdout
        self.data = data
        self.folder = folder
        self.cache = cache
        self.requests = process.stdin
        self.replies = process.stdout
        self.versions = {library: self.replies.readline().strip() for library in ("faiss", "BLAS")}
        self.builds: dict[str, float] = {}  # seconds
        self.truths: dict[str, Truth] = {}
        self.passes: dict[tuple[str, str, str], Pass] = {}

    def ask(self, request: str) -> list[str]:
        print(request, file=self.requests, flush=True)
        reply = self.replies.readline()
        if not reply:
            raise RuntimeError(f"bench-vectors failed at: {request}")
        return reply.split()

    def build(self, method: str) -> float:
        if method not in self.builds:
            self.builds[method] = float(self.ask(f"build {method}")[0])
        return self.builds[method]

    def truth(self, group: str) -> Truth:
        if group not in self.truths:
            queries = self.data.parts[group]
            queries.astype("<f8").tofile(self.folder / f"vector-{group}")
            path = self.cache / f"truth-{digest(queries)}.npz"
            if not path.exists():
                np.savez(path, **vars(solve(self.data.parts["points"], queries)))
            self.truths[group] = Truth(**np.load(path))
        return self.truths[group]

    def run(self, method: str, settings: str, group: str = "queries") -> Pass:
        """Searches for every query of the group."""
        self.build(method)
        truth = self.truth(group).ids
        seconds, *ids = self.ask(f'search {method} "{self.folder}/vector-{group}" {settings}')
        found = np.array(ids, np.int64).reshape(-1, 1, K)
        hits = (truth[:, :, None] == found).any(axis=2).sum(axis=1)
        return Pass(hits / K, float(seconds) * 1e9 / len(truth))

    def first_run(self, method: str, settings: str, group: str = "queries") -> Pass:
        """The recall does not vary between runs, so the search for a setting need not repeat one."""
        if (method, settings, group) not in self.passes:
            self.passes[method, settings, group] = self.run(method, settings, group)
        return self.passes[method, settings, group]


@contextmanager
def rig_for(data: VectorSet, folder: Path, cached_indexes: bool = True) -> Iterator[Rig]:
    points = data.parts["points"]
    cache = CACHE / f"{data.name}-{digest(points)}"
    cache.mkdir(parents=True, exist_ok=True)
    points.astype("<f8").tofile(folder / "vector-points")
    arguments = [data.metric, points.shape[1], folder / "vector-points", cache if cached_indexes else ""]
    command = ["env", *ENVIRONMENT, *pinned(SERVER_CORE, BIN / "bench-vectors", *arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Rig(data, process, folder, cache)
