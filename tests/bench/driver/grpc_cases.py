"""The gRPC port beside the binary port of the same server, with the same requests."""

import re
from typing import Iterator

import fleet_checks
from fleet import read_vehicles
from fleet_cases import ROUNDS, towns
from fleet_servers import FleetServer, FleetServers
from report import Context, Row

SHAPES = {"Call": (32, 1), "Session": (4, 64)}  # connections, and requests in flight on each


def method_row(ours: FleetServer, method: str) -> Row:
    found = re.search(r"gRPC is at \S+:(\d+)", (ours.server.folder / "messages").read_text())
    assert found is not None
    connections, depth = SHAPES[method]
    load = {"searchers": connections, "depth": depth}
    runs = [(ours.run(**load, port=found[1], grpc=method, samples=1), ours.run(**load)) for _ in range(ROUNDS)]
    fleet_checks.check_znear_answers(read_vehicles(ours.vehicles), runs[0][0]["samples"], ours.records)
    by_grpc, by_frames = (max(run["queries"] for run in side) for side in zip(*runs))
    work = f"{method}, {connections} x {depth}"
    return Row(ours.fleet.label(ours.records), work, "znear's frames", by_grpc, by_frames, "queries/s")


def grpc(context: Context) -> Iterator[Row]:
    for records in False, True:
        with FleetServers(context.folder) as servers:
            ours = servers.znear(towns(context), records, options=("--grpc", "127.0.0.1:0"))
            yield from (method_row(ours, method) for method in SHAPES)
