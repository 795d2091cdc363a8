"""Cases on a fleet that moves: bare points, and records with text ids, fields and an expiry.

The peers hold the text ids alone. Each row names the one that did better."""

import math
import statistics
import time
from typing import Iterator

from datasets import GEO_1M, GEO_4M
from fleet import DENSE, Fleet
from fleet_servers import LONG_RUN_SECONDS, FleetServer, FleetServers, Run
from report import Context, Row

ROUNDS = 3
SETTLE_SECONDS = 12  # for an allocator to give back what is no longer used
STEADY_LOAD = {"searchers": 2, "query_rate": 10_000, "movers": 2, "move_rate": 50_000, "seconds": 2}

Figures = dict[FleetServer, float]


def towns(context: Context) -> Fleet:
    return Fleet(context.given or GEO_1M)


def take_turns(servers: list[FleetServer], **settings: object) -> dict[FleetServer, list[Run]]:
    """So that a noisy moment cannot favour one."""
    runs: dict[FleetServer, list[Run]] = {server: [] for server in servers}
    for _ in range(ROUNDS):
        for server in servers:
            runs[server].append(server.run(**settings))
    return runs


def best_rates(servers: list[FleetServer], what: str, **settings: object) -> Figures:
    return {server: max(run[what] for run in runs) for server, runs in take_turns(servers, **settings).items()}


def row(ours: FleetServer, peers: list[FleetServer], figures: Figures, work: str, unit: str) -> Row:
    data = ours.fleet.label(ours.records)
    if not peers:
        return Row(data, work, "none", figures[ours], math.nan, unit)
    ranked = sorted(peers, key=figures.__getitem__, reverse=unit.endswith("/s"))
    return Row(data, work, ranked[0].title, figures[ours], figures[ranked[0]], unit)


def check(servers: list[FleetServer]) -> None:
    for server in servers:
        server.check_contents()
        server.check_answers()


def move_rows(ours: list[FleetServer], peers: list[FleetServer], work: str, connections: int, depth: int) -> list[Row]:
    rates = best_rates(ours + peers, "moves", movers=connections, depth=depth)
    return [row(server, peers, rates, f"{work}, {connections} x {depth}", "moves/s") for server in ours]


def query_row(ours: FleetServer, peers: list[FleetServer]) -> Row:
    rates = best_rates([ours, *peers], "queries", searchers=4, records=int(ours.records))
    return row(ours, peers, rates, "k=10, 4 x 64", "queries/s")


def start(servers: FleetServers, fleet: Fleet) -> tuple[FleetServer, FleetServer, list[FleetServer]]:
    """znear with bare points, znear with records, and the peers."""
    return servers.znear(fleet, records=False), servers.znear(fleet, records=True), servers.peers(fleet)


def moves(context: Context) -> Iterator[Row]:
    with FleetServers(context.folder) as servers:
        bare, records, peers = start(servers, towns(context))
        yield from move_rows([bare, records], peers, "moves", 4, 64)
        yield from move_rows([records], peers, "moves", 64, 1)
        check([bare, records, *peers])


def synced_moves(context: Context) -> Iterator[Row]:
    with FleetServers(context.folder, synced=True) as servers:
        bare, records, peers = start(servers, towns(context))
        yield from move_rows([bare, records], peers, "synced", 4, 64)
        check([bare, records, *peers])


def queries(context: Context) -> Iterator[Row]:
    with FleetServers(context.folder) as servers:
        bare, records, peers = start(servers, towns(context))
        yield query_row(bare, peers)
        yield query_row(records, peers)
        check([bare, records, *peers])


def resp(context: Context) -> Iterator[Row]:
    """Every server holds the text ids alone. The searches ask for distances, and then for positions too."""
    fleet = towns(context)
    with FleetServers(context.folder) as servers:
        ours, peers = servers.znear_as_redis(fleet), servers.peers(fleet)
        for positions, work in enumerate(["GEOSEARCH, 4 x 64", "WITHCOORD, 4 x 64"]):
            rates = best_rates([ours, *peers], "queries", searchers=4, records=positions)
            yield row(ours, peers, rates, work, "queries/s")
        yield from move_rows([ours], peers, "GEOADD", 4, 64)
        check([ours, *peers])


def flat_out_rows(ours: FleetServer, peers: list[FleetServer]) -> Iterator[Row]:
    """Both rates come from one run, and from one peer: the best by their product, which starving either lowers."""

    def product(run: Run) -> float:
        return float(run["moves"] * run["queries"])

    runs = take_turns([ours, *peers], movers=4, searchers=4)
    best = {server: max(its_runs, key=product) for server, its_runs in runs.items()}
    winner = sorted(peers, key=lambda peer: product(best[peer]))[-1:]
    for what, work in ("moves", "moves beside k=10"), ("queries", "k=10 beside moves"):
        yield row(ours, winner, {server: run[what] for server, run in best.items()}, work, f"{what}/s")


def tail_row(ours: FleetServer, peers: list[FleetServer]) -> Row:
    runs = take_turns([ours, *peers], **STEADY_LOAD)
    tails = {server: statistics.median(run["p99_us"] for run in its_runs) for server, its_runs in runs.items()}
    return row(ours, peers, tails, "k=10 p99, steady", "us")


def mixed(context: Context) -> Iterator[Row]:
    fleet = towns(context)
    with FleetServers(context.folder) as servers:
        records = servers.znear(fleet, records=True)
        peers = servers.peers(fleet)
        yield from flat_out_rows(records, peers)
        yield tail_row(records, peers)
        check([records, *peers])


def dense(context: Context) -> Iterator[Row]:
    """The queries come second, so they search what the moves have left."""
    if context.given:
        return
    with FleetServers(context.folder) as servers:
        bare, records, peers = start(servers, DENSE)
        yield from move_rows([bare, records], peers, "moves", 4, 64)
        yield query_row(bare, peers)
        yield query_row(records, peers)
        check([bare, records, *peers])


def settled_bytes(servers: list[FleetServer]) -> Figures:
    time.sleep(SETTLE_SECONDS)
    return {each: each.server.resident_bytes() / len(each.fleet.vehicles) for each in servers}


def memory(context: Context) -> Iterator[Row]:
    """The whole process counts. Churn is three moves a point, a fifth of them to anywhere in the fleet."""
    fleets = {False: Fleet(context.given or GEO_4M), True: towns(context)}
    with FleetServers(context.folder) as servers:
        loaded = [servers.znear(fleet, records) for records, fleet in fleets.items()]
        put = [servers.znear(fleet, records, singly=True) for records, fleet in fleets.items()]
        peers = {records: servers.peers(fleet, lean=True) for records, fleet in fleets.items()}
        churned = loaded + peers[False] + peers[True]

        sizes = settled_bytes(churned + put)
        yield from (row(ours, peers[ours.records], sizes, "after load", "B/point") for ours in loaded)
        yield from (row(ours, peers[ours.records], sizes, "after single puts", "B/point") for ours in put)

        for server in churned:
            server.run(movers=4, moves=3 * len(server.fleet.vehicles), jump_share=0.2, seconds=LONG_RUN_SECONDS)
        sizes = settled_bytes(churned)
        yield from (row(ours, peers[ours.records], sizes, "after churn", "B/point") for ours in loaded)
        for server in churned + put:
            server.check_contents()
