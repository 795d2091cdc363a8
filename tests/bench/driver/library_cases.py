"""Cases that time the library in one process beside its peer. The program checks that the answers agree."""

from typing import Iterator

from datasets import CLUSTERED_1M, UNIFORM_1M, UNIFORM_10K, UNIFORM_10M, Dataset, lidar
from report import Context, Row
from servers import BIN, SERVER_CORE, output_of, pinned


def table(context: Context, case: str, data: Dataset) -> list[list[str]]:
    printed = output_of(pinned(SERVER_CORE, BIN / "bench-library", case, *data.write(context.folder)))
    return [line.split("\t") for line in printed.splitlines()]


def run(context: Context, case: str, peer: str, usual: list[Dataset], unit: str) -> Iterator[Row]:
    for data in [context.given] if context.given else usual:
        if "R-tree" in peer and data.points.shape[1] not in (2, 3):
            continue
        for work, ours, theirs, *own_unit in table(context, case, data):
            yield Row(data.name, work, peer, float(ours), float(theirs), *own_unit or [unit])


KNN_SETS = [UNIFORM_10K, UNIFORM_1M, UNIFORM_10M, CLUSTERED_1M, *lidar()]


def knn(context: Context) -> Iterator[Row]:
    return run(context, "knn", "nanoflann", KNN_SETS, "ns/query")


def knn_batch(context: Context) -> Iterator[Row]:
    return run(context, "knn-batch", "nanoflann", KNN_SETS, "ns/query")


def insert(context: Context) -> Iterator[Row]:
    return run(context, "insert", "Boost R-tree", [UNIFORM_1M, CLUSTERED_1M], "ns/point")


def enumerate_nearest(context: Context) -> Iterator[Row]:
    return run(context, "enumerate", "Boost R-tree", [UNIFORM_1M], "ns/point")


def churn(context: Context) -> Iterator[Row]:
    return run(context, "churn", "znear, fresh", [UNIFORM_1M, CLUSTERED_1M], "ns/query")
