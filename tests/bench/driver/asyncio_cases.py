# mypy: disable-error-code="import"
"""A service in asyncio: a thousand tasks, each of which waits for one answer at a time. Both servers sync first.

znear's moves also set a field and the time to live, and its queries filter and return a field, as the fleet's do. The
peers keep positions alone. They get the fastest of several ways to connect, and hiredis to parse replies.
"""

import asyncio
import itertools
import math
import resource
import sys
import time
from contextlib import AsyncExitStack
from typing import Any, Awaitable, Callable, Iterator, Optional

import numpy as np

from datasets import ROOT
from fleet import ID_PREFIX, STATES, TTL_MS, Fleet
from fleet_servers import INDEX, FleetServers
from redis_family import SYNCED, Peer, peer_programs
from report import Context, Row
from servers import on_load_core, output_of
from wire_cases import places

sys.path.insert(0, str(ROOT / "client" / "python"))
import znear  # noqa: E402
import znear.aio  # noqa: E402

TASKS = 1000
K = 10
REACH = 5000  # metres; the peers cannot search without one
STEP = 0.0003  # degrees, about 40 m
SECONDS, ROUNDS = 1.0, 3
VEHICLES_A_TASK = 250
POOL_SIZES = (None, 16, 128)  # None gives each task a connection of its own, with no pool

Move = tuple[str, tuple[float, float]]


def start_of(fleet: Fleet, number: int) -> Move:
    return f"{ID_PREFIX}{number}", fleet.vehicles[number].item()[:2]


def route_of(fleet: Fleet, numbers: list[int]) -> list[Move]:
    """Each vehicle takes a step, and then each steps back, so the route can be repeated."""
    back = [start_of(fleet, number) for number in numbers]
    return [(id, (lat - math.copysign(STEP, lat), lon - math.copysign(STEP, lon))) for id, (lat, lon) in back] + back


class Tasks:
    """The arguments of each task's steps, made ahead so that only the client is timed."""

    def __init__(self, arguments: list[list[Any]]) -> None:
        self.arguments = arguments
        self.steps = [0] * TASKS

    async def rate(self, step: Callable[[int, Any], Awaitable[Any]]) -> float:
        """Steps a second, in the best of some rounds."""

        async def repeat(task: int, end: float) -> None:
            arguments, steps = self.arguments[task], self.steps[task]
            while time.perf_counter() < end:
                await step(task, arguments[steps % len(arguments)])
                steps += 1
            self.steps[task] = steps

        rates = []
        for _ in range(ROUNDS):
            before, start = sum(self.steps), time.perf_counter()
            await asyncio.gather(*(repeat(task, start + SECONDS) for task in range(TASKS)))
            rates.append((sum(self.steps) - before) / (time.perf_counter() - start))
        return max(rates)


class Vehicles:
    """What one server is asked. Each vehicle belongs to one task, so its last move is known."""

    def __init__(self, fleet: Fleet) -> None:
        order = np.random.default_rng(10).permutation(len(fleet.vehicles))[: TASKS * VEHICLES_A_TASK]
        self.moves = Tasks([route_of(fleet, order[task::TASKS].tolist()) for task in range(TASKS)])
        queries = np.clip(np.resize(fleet.data.queries, (100 * TASKS, 2)), [-85, -180], [85, 180])
        self.searches = Tasks([queries[task::TASKS].tolist() for task in range(TASKS)])

    async def check(self, positions: Callable[[list[str]], Awaitable[Any]], degrees: float) -> None:
        last = dict(route[(steps - 1) % len(route)] for route, steps in zip(self.moves.arguments, self.moves.steps))
        if not np.allclose(await positions(list(last)), list(last.values()), rtol=0, atol=degrees):
            raise AssertionError("a server does not hold the moves that it acknowledged")


async def in_znear(port: int, vehicles: Vehicles) -> tuple[float, float]:
    """Moves and queries a second."""
    async with znear.aio.connect(f"127.0.0.1:{port}") as client:
        index, odometer = client.index(INDEX), itertools.count()

        def move(task: int, moved: Move) -> Awaitable[znear.Written]:
            return index.update(moved[0], moved[1], {"odometer": next(odometer)}, ttl=TTL_MS / 1000)

        def search(task: int, point: list[float]) -> Awaitable[znear.Rows]:
            wanted = znear.Filter("state = $1 and seats >= $2", STATES[task % len(STATES)], 1 + task % 4)
            return index.nearest(point, K, within=REACH, where=wanted, select=["seats"])

        async def positions(ids: list[str]) -> Any:
            return (await index.get(ids)).points

        moves = await vehicles.moves.rate(move)
        await vehicles.check(positions, 0)
        return moves, await vehicles.searches.rate(search)


async def in_peer(port: int, vehicles: Vehicles, pool_size: Optional[int]) -> tuple[float, float]:
    import redis.asyncio as redis

    async with AsyncExitStack() as stack:
        where: dict[str, Any] = {"host": "127.0.0.1", "port": port}
        if pool_size is None:
            clients = [redis.Redis(**where, single_connection_client=True) for _ in range(TASKS)]
        else:
            pool = redis.BlockingConnectionPool(**where, max_connections=pool_size, timeout=None)
            stack.push_async_callback(pool.disconnect)
            clients = [redis.Redis(connection_pool=pool)] * TASKS
        for client in set(clients):
            await stack.enter_async_context(client)

        def move(task: int, moved: Move) -> Any:
            return clients[task].execute_command("GEOADD", INDEX, moved[1][1], moved[1][0], moved[0])

        def search(task: int, point: list[float]) -> Any:
            return clients[task].geosearch(
                INDEX, None, point[1], point[0], "m", REACH, sort="ASC", count=K, withdist=True
            )

        async def positions(ids: list[str]) -> Any:
            return np.array(await clients[0].geopos(INDEX, *ids))[:, ::-1]

        moves = await vehicles.moves.rate(move)
        await vehicles.check(positions, 1e-5)
        queries = await vehicles.searches.rate(search)
    return moves, queries


def fill(peer: Peer, fleet: Fleet) -> None:
    rows = [f" {lon!r} {lat!r} {id}" for id, (lat, lon) in (start_of(fleet, at) for at in range(len(fleet.vehicles)))]
    commands = "".join(f"GEOADD {INDEX}{''.join(rows[at:at + 500])}\r\n" for at in range(0, len(rows), 500))
    output_of(peer.client("--pipe"), commands.encode())


def on_each_loop(measure: Callable[[], Awaitable[tuple[float, float]]]) -> dict[str, tuple[float, float]]:
    import uvloop

    rates = {}
    for name, new_loop in ("asyncio", asyncio.new_event_loop), ("uvloop", uvloop.new_event_loop):
        loop = new_loop()
        with on_load_core():
            rates[name] = loop.run_until_complete(measure())
        loop.close()
    return rates


def service(context: Context) -> Iterator[Row]:
    import hiredis  # noqa: F401  Without it, redis-py would quietly parse in Python.

    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    fleet = Fleet(places(context))
    if len(fleet.vehicles) < TASKS:
        raise SystemExit(f"the case asyncio needs at least {TASKS} points")
    with FleetServers(context.folder, synced=True) as servers:
        port, vehicles = servers.znear(fleet, records=True).server.port, Vehicles(fleet)
        ours = on_each_loop(lambda: in_znear(port, vehicles))
    for title, program in peer_programs().items():
        with Peer(context.folder, fleet.data, program, *SYNCED) as peer:
            assert isinstance(peer, Peer)
            vehicles = Vehicles(fleet)
            fill(peer, fleet)
            tries = [on_each_loop(lambda: in_peer(peer.port, vehicles, size)) for size in POOL_SIZES]
        for (at, work), loop in itertools.product(enumerate(("moves", "queries")), ours):
            theirs = max(rates[loop][at] for rates in tries)
            yield Row(fleet.label(True), f"{work}, {loop}", f"{title}, redis-py", ours[loop][at], theirs, f"{work}/s")
