"""Servers that hold a fleet, each with a file of what it should hold after its own moves."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Union

import fleet_checks
from fleet import Fleet, read_vehicles
from redis_family import SYNCED, Peer, ZnearAsRedis, peer_programs
from servers import BIN, LOAD_CORE, Redis, Znear, output_of, pinned

INDEX = "fleet"
LONG_RUN_SECONDS = 300  # bounds the runs that end by count

Run = dict[str, Any]  # what bench-wire prints


class FleetServer:
    def __init__(self, title: str, server: Union[Znear, Redis], fleet: Fleet, records: bool) -> None:
        self.title = title
        self.server = server
        self.fleet = fleet
        self.records = records
        self.vehicles = server.folder / "vehicles"
        fleet.vehicles.tofile(self.vehicles)

    def run(self, **settings: object) -> Run:
        all_settings = {
            "workload": "fleet",
            "server": self.server.name,
            "port": self.server.port,
            "index": INDEX,
            "records": int(self.records),
            "vehicles": self.vehicles,
            "queries": self.server.queries,
            "seconds": 1,
            **self.fleet.walk,
            **settings,
        }
        words = (f"{key}={value}" for key, value in all_settings.items())
        run: Run = json.loads(output_of(pinned(LOAD_CORE, BIN / "bench-wire", *words)))
        if run["busy"] > 0.9:
            print(f"The load generator may have held {self.title} back: {settings}", file=sys.stderr)
        return run

    def put_singly(self) -> None:
        if isinstance(self.server, Znear):
            create = self.server.client("create", INDEX, "--geo", "--ids", "text" if self.records else "int")
            subprocess.run(create, check=True, capture_output=True)
        self.run(putters=4, seconds=LONG_RUN_SECONDS)

    def check_contents(self) -> None:
        if isinstance(self.server, Znear):
            fleet_checks.check_znear_holds(self.server, INDEX, read_vehicles(self.vehicles), self.records)
        else:
            fleet_checks.check_peer_holds(self.server, INDEX, read_vehicles(self.vehicles))

    def check_answers(self) -> None:
        samples = self.run(searchers=1, seconds=0.01, samples=1)["samples"]
        if isinstance(self.server, Znear):
            fleet_checks.check_znear_answers(read_vehicles(self.vehicles), samples, self.records)
        else:
            fleet_checks.check_peer_answers(read_vehicles(self.vehicles), samples)


class FleetServers(ExitStack):
    """Starts servers and fills them. They stop when it is left."""

    def __init__(self, folder: Path, synced: bool = False) -> None:
        super().__init__()
        self.folder = folder
        self.synced = synced

    def znear(self, fleet: Fleet, records: bool, singly: bool = False, options: tuple[str, ...] = ()) -> FleetServer:
        server = Znear(self.folder, fleet.data, *([] if self.synced else ["--memory-only"]), *options)
        ours = FleetServer("znear", self.enter_context(server), fleet, records)
        if singly:
            ours.put_singly()
        else:
            subprocess.run(server.client("load", INDEX, "-"), input=fleet.csv(records), check=True, capture_output=True)
        return ours

    def znear_as_redis(self, fleet: Fleet) -> FleetServer:
        """It gets the very commands that the peers get, and the same checks."""
        server = ZnearAsRedis(self.folder, fleet.data, *([] if self.synced else ["--memory-only"]))
        ours = FleetServer("znear", self.enter_context(server), fleet, True)
        ours.put_singly()
        return ours

    def peers(self, fleet: Fleet, lean: bool = False) -> list[FleetServer]:
        peers = []
        for title, program in peer_programs().items():
            server = Peer(self.folder, fleet.data, program, *(SYNCED if self.synced else ()), lean=lean)
            self.enter_context(server)
            peers.append(FleetServer(title, server, fleet, True))
            peers[-1].put_singly()
        return peers
