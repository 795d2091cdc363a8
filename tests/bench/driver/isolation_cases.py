# mypy: disable-error-code="import"
"""How long a write to one index waits for long work on another."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any, Iterator

import numpy as np

from datasets import ROOT
from report import Context, Row
from servers import Znear
from wire_cases import places

sys.path.insert(0, str(ROOT / "client" / "python"))
import znear  # noqa: E402

# No summary can rule out a block for these tests, and no point passes one.
SLOW_FILTER = " or ".join(f"(a = {i} and b = {i + 1})" for i in range(500))


def longest_put_ms(address: str, stop: Any) -> float:
    longest = 0.0
    with znear.connect(address) as client:
        index = client.index("other")
        while not stop.is_set():
            start = time.perf_counter()
            index.put(1, [0, 0])
            longest = max(longest, time.perf_counter() - start)
            time.sleep(0.001)
    return 1000 * longest


def bystander(context: Context) -> Iterator[Row]:
    data = places(context)
    ids = np.arange(len(data.points))
    values = np.random.default_rng(1).integers(0, 500, len(ids))
    processes = get_context("fork")
    with processes.Pool(1) as pool, processes.Manager() as manager, Znear(context.folder, data) as server:
        address = f"127.0.0.1:{server.port}"

        def longest_put_during(*works: Any) -> float:
            stop = manager.Event()
            measured = pool.apply_async(longest_put_ms, (address, stop))
            time.sleep(0.2)
            with ThreadPoolExecutor(len(works)) as threads:
                for done in [threads.submit(work) for work in works]:
                    done.result()
            stop.set()
            return measured.get()

        indexes = [znear.connect(address).index("places") for _ in range(4)]
        index = indexes[0].create(metric="geo")
        index.load(data.points, fields={"a": values, "b": values})
        znear.connect(address).index("other").create(2)
        works: dict[str, list[Any]] = {
            "a move of all": [partial(index.update, ids, data.points[::-1])],
            "a get of all": [partial(index.get, ids, select=znear.Select(points=True))],
            "4 slow filters": [partial(each.delete_where, where=SLOW_FILTER) for each in indexes],
            "a delete of all": [partial(index.delete_where, where="a >= 0")],
        }
        alone = longest_put_during(partial(time.sleep, 2))
        for name, work in works.items():
            yield Row(data.name, name, "znear, idle", longest_put_during(*work), alone, "ms")
