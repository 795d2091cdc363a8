# mypy: disable-error-code="import"
"""Three nats-servers and 1 or 2 shards of 2 nodes, beside one durable server. Servers may use every core."""

import json
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, Callable, Iterator

import numpy as np

from datasets import GEO_1M, ROOT, Array, Dataset
from report import Context, Row
from servers import BIN, LOAD_CORE, PROGRAMS, output_of, pinned

sys.path += [str(ROOT / "client" / "python"), str(ROOT / "deploy" / "cluster")]
import znear  # noqa: E402
from local_cluster import Cluster, Nats, Program, free_ports  # noqa: E402

K, BATCHES, CONNECTIONS, SECONDS, ROUNDS = 10, (1000, 10_000), 4, 1.5, 3
DEPTH = 64  # of pipelined queries
PEER = "one durable node"
FREE = "state = 'free' and seats >= 2"  # 3 of 8 records pass

Work = Callable[[znear.Client, Array], Any]


def cpu_seconds(programs: list[Program]) -> float:
    fields = (Path(f"/proc/{program.process.pid}/stat").read_text().split()[13:15] for program in programs)
    return sum(int(ticks) for pair in fields for ticks in pair) / os.sysconf("SC_CLK_TCK")


class Contender:
    def __init__(self, name: str, nodes: list[Program], helpers: list[Program]) -> None:
        self.name, self.nodes, self.helpers = name, nodes, helpers

    def connect(self, first: int = 0) -> znear.Client:
        addresses = [node.address for node in self.nodes * CONNECTIONS]
        return znear.connect(",".join(addresses[first : first + len(self.nodes)]))

    def timed(self, what: str, run: Callable[[], float]) -> float:
        """Passes on the rate that `run` gives. The CPU time of each row goes to standard error, since docs/cluster.md
        projects from it."""
        before, start = [cpu_seconds(self.nodes), cpu_seconds(self.helpers)], time.perf_counter()
        rate = run()
        done = rate * (time.perf_counter() - start)
        own, nats = (1e6 * (cpu_seconds(each) - was) / done for each, was in zip((self.nodes, self.helpers), before))
        print(f"{self.name}, {what}: {own:.2f} us of CPU each in zneard, and {nats:.2f} in NATS", file=sys.stderr)
        return rate

    def batch_rate(self, work: Work, source: Array, rows: int) -> float:
        def drive(number: int) -> int:
            random, calls = np.random.default_rng(), 0
            with self.connect(number) as client:
                while time.perf_counter() < start + SECONDS:
                    first = random.integers(len(source) - rows + 1)
                    work(client, source[first : first + rows])
                    calls += 1
            return calls * rows

        start = time.perf_counter()
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            return sum(pool.map(drive, range(CONNECTIONS))) / (time.perf_counter() - start)

    def latency_us(self, work: Work, queries: Array) -> float:
        with self.connect() as client:
            return 1e6 * statistics.median(seconds_for(work, client, query) for query in queries[:1000])

    def pipelined_rate(self, data: Dataset, folder: Path, **changes: object) -> float:
        """Single queries a second at one node, by default from a client that only counts the replies."""
        _, points, queries = data.write(folder)
        settings = {"server": "frames", "port": self.nodes[0].port, "index": "points", "operation": "nearest", "k": K}
        settings |= {"points": points, "queries": queries, "connections": CONNECTIONS, "depth": DEPTH}
        chosen: dict[str, object] = {**settings, "seconds": SECONDS, **changes}
        words = (f"{key}={value}" for key, value in chosen.items())
        before = cpu_seconds(self.nodes), sum(os.times()[2:4])
        run = json.loads(output_of(pinned(LOAD_CORE, BIN / "bench-wire", *words)))
        own, load = (cpu_seconds(self.nodes) - before[0]) / SECONDS, (sum(os.times()[2:4]) - before[1]) / SECONDS
        print(f"{self.name}, pipelined: zneard used {own:.2f} cores, and the load {load:.2f}", file=sys.stderr)
        return float(run["per_second"])

    def pause_ms(self, data: Dataset, fault: Callable[[], None]) -> float:
        """From a fault until a client that was connected has had a write and a read answered."""
        with self.connect() as client:
            index = client.index("points")
            index.nearest(data.queries[0], K)

            def recover() -> None:
                fault()
                while True:
                    try:
                        index.put(np.arange(16), data.points[:16])
                        index.nearest(data.queries[0], K)
                        return
                    except (znear.OutcomeUnknown, znear.Unavailable):
                        time.sleep(0.01)

            return 1000 * seconds_for(recover)


def seconds_for(work: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def ask(client: znear.Client, places: Array) -> Any:
    return client.index("points").nearest(places, K)


def ask_for_records(client: znear.Client, places: Array) -> Any:
    return client.index("records").nearest(places, K, where=FREE, select=("seats", "state"))


def load_and_compare(data: Dataset, contenders: tuple[Contender, Contender]) -> None:
    """The records are the same points, with text ids and two fields."""
    random, count = np.random.default_rng(2), len(data.points)
    ids = [f"van-{number}" for number in range(count)]
    fields = {"seats": random.integers(1, 5, count), "state": random.choice(["free", "busy"], count).tolist()}
    answers = []
    for contender in contenders:
        with contender.connect() as client:
            if not client.list():
                dimension, metric = data.points.shape[1], "geo" if data.geo else "l2"
                client.index("points").create(dimension, metric=metric).load(data.points)
                records = client.index("records").create(dimension, metric=metric, text_ids=True)
                records.load(data.points, ids=ids, fields=fields)
            answers.append([work(client, data.queries[:1000]) for work in (ask, ask_for_records)])
    for ours, theirs in zip(*answers):
        if not (np.array_equal(ours.ids, theirs.ids) and np.array_equal(ours.distances, theirs.distances)):
            raise AssertionError("the cluster and the single server disagree")


def compare(data: Dataset, folder: Path, ours: Contender, theirs: Contender) -> Iterator[Row]:
    random = np.random.default_rng(1)

    def move(client: znear.Client, places: Array) -> Any:
        return client.index("points").put(random.integers(len(data.points), size=len(places)), places)

    def best_rates(what: str, unit: str, run: Callable[[Contender], float]) -> Row:
        rates = [[each.timed(what, partial(run, each)) for each in (ours, theirs)] for _ in range(ROUNDS)]
        best = np.max(rates, axis=0)
        return Row(data.name, what, PEER, best[0], best[1], unit)

    def in_batches(name: str, unit: str, work: Work, source: Array) -> Iterator[Row]:
        for rows in sorted({min(batch, len(source)) for batch in BATCHES}):
            yield best_rates(f"{name}, {CONNECTIONS} x {rows}", unit, lambda each: each.batch_rate(work, source, rows))

    load_and_compare(data, (ours, theirs))
    cases: list[tuple[str, Work, dict[str, object]]] = [
        (f"k={K}", ask, {}),
        (f"records, k={K}", ask_for_records, {"index": "records", "server": "znear", "where": FREE}),
    ]
    for name, work, settings in cases:
        medians = [[each.latency_us(work, data.queries) for each in (ours, theirs)] for _ in range(ROUNDS)]
        middle = np.median(medians, axis=0)
        yield Row(data.name, f"{name}, median", PEER, middle[0], middle[1], "us")
        if data.geo:
            pipelined = partial(Contender.pipelined_rate, data=data, folder=folder, **settings)
            yield best_rates(f"{name}, {CONNECTIONS} x {DEPTH} pipelined", "queries/s", pipelined)
        yield from in_batches(name, "queries/s", work, data.queries)
    yield from in_batches("moves", "moves/s", move, data.points)


def compare_one_shard(data: Dataset, folder: Path, nats: Nats, theirs: Contender) -> Iterator[Row]:
    with closing(Cluster(folder, PROGRAMS / "zneard", nats, shards=1, name="one")) as nodes:
        both = Contender("one shard", nodes.fill(2).nodes, nats.servers), theirs
        load_and_compare(data, both)
        best = np.median([[each.latency_us(ask, data.queries) for each in both] for _ in range(8 * ROUNDS)], axis=0)
        yield Row(data.name, f"1 shard, k={K}, median", PEER, best[0], best[1], "us")
        if data.geo:
            best = np.max([[each.pipelined_rate(data, folder) for each in both] for _ in range(ROUNDS)], axis=0)
            yield Row(data.name, f"1 shard, k={K}, {CONNECTIONS} x {DEPTH}", PEER, best[0], best[1], "queries/s")


def cluster(context: Context) -> Iterator[Row]:
    data, folder = context.given or GEO_1M, context.folder / f"cluster-{time.monotonic_ns()}"
    with closing(Nats(folder)) as nats, closing(Cluster(folder, PROGRAMS / "zneard", nats, shards=2)) as nodes:
        [port] = free_ports(1)
        alone = Program(
            folder / "alone", [PROGRAMS / "zneard", "--listen", f"127.0.0.1:{port}"], port, "is listening on"
        )
        try:
            alone.wait_until_ready()
            if not nats.syncs:
                print("This nats-server does not sync its log, which favours the cluster.", file=sys.stderr)
            theirs = Contender(PEER, [alone], [])
            yield from compare_one_shard(data, folder, nats, theirs)
            ours = Contender("cluster", nodes.fill(2).nodes, nats.servers)
            yield from compare(data, context.folder, ours, theirs)

            def restart() -> None:
                alone.kill()
                alone.start()

            restarting = theirs.pause_ms(data, restart)
            for what, victim in ("node killed", ours.nodes[0]), ("log leader killed", nats.leader_of("znear-log-0")):
                yield Row(data.name, what, "one node, restarted", ours.pause_ms(data, victim.kill), restarting, "ms")
        finally:
            alone.kill()
