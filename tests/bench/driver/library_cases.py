"""Cases that time the library in one process beside its peer. The program checks that the answers agree."""

from typing import Iterator, Sequence

from datasets import CLUSTERED_1M, GEO_1M, UNIFORM_1M, UNIFORM_10K, UNIFORM_10M, Dataset, flat_places, lidar
from report import Context, Row
from servers import BIN, SERVER_CORE, output_of, pinned

ONE_CORE = pinned(SERVER_CORE)
TUNED = ["env", "GLIBC_TUNABLES=glibc.malloc.hugetlb=1", *ONE_CORE]  # The peers get huge pages, as znear does.
TUNED_NANOFLANN = "nanoflann, tuned"


def table(context: Context, case: str, data: Dataset, *more: str, under: Sequence[str] = ONE_CORE) -> list[list[str]]:
    printed = output_of([*under, str(BIN / "bench-library"), case, *data.write(context.folder), *more])
    return [line.split("\t") for line in printed.splitlines()]


def run(
    context: Context, case: str, peer: str, usual: list[Dataset], unit: str, under: Sequence[str] = ONE_CORE
) -> Iterator[Row]:
    for data in [context.given] if context.given else usual:
        if "R-tree" in peer and data.points.shape[1] not in (2, 3):
            continue
        for work, ours, theirs, *own_unit in table(context, case, data, under=under):
            yield Row(data.name, work, peer, float(ours), float(theirs), *own_unit or [unit])


KNN_SETS = [UNIFORM_10K, UNIFORM_1M, UNIFORM_10M, CLUSTERED_1M, *lidar()]
TUNED_SETS = KNN_SETS + flat_places()


def knn(context: Context) -> Iterator[Row]:
    return run(context, "knn", "nanoflann", KNN_SETS, "ns/query")


def knn_best(context: Context) -> Iterator[Row]:
    return run(context, "knn-best", TUNED_NANOFLANN, TUNED_SETS, "ns/query", TUNED)


def knn_avx2(context: Context) -> Iterator[Row]:
    return run(context, "knn-best", TUNED_NANOFLANN, TUNED_SETS, "ns/query", ["env", "ZNEAR_KERNEL=avx2", *TUNED])


def threads(context: Context) -> Iterator[Row]:
    return run(context, "threads", "znear, 1 thread", [GEO_1M], "ns/query", [])


def knn_batch(context: Context) -> Iterator[Row]:
    return run(context, "knn-batch", TUNED_NANOFLANN, TUNED_SETS, "ns/query", TUNED)


def insert(context: Context) -> Iterator[Row]:
    return run(context, "insert", "Boost R-tree", [UNIFORM_1M, CLUSTERED_1M], "ns/point")


def batches(context: Context) -> Iterator[Row]:
    sets = [UNIFORM_1M, CLUSTERED_1M, GEO_1M, *lidar(), *flat_places()]
    yield from run(context, "bulk-build", TUNED_NANOFLANN, sets, "ns/point", TUNED)
    yield from run(context, "batches", "Boost R-tree, tuned", sets, "ns/point", TUNED)


def enumerate_nearest(context: Context) -> Iterator[Row]:
    return run(context, "enumerate", TUNED_NANOFLANN, [UNIFORM_1M], "ns/point", TUNED)


def churn(context: Context) -> Iterator[Row]:
    return run(context, "churn", "znear, fresh", [UNIFORM_1M, CLUSTERED_1M], "ns/query")
