"""The fleet's moves of records while watches of it are read, beside the same server with none."""

import json
import math
import statistics
import subprocess
from typing import Iterator

import numpy as np

from fleet import Fleet
from fleet_cases import ROUNDS, towns
from fleet_servers import INDEX, FleetServer, FleetServers, Run
from report import Context, Row
from servers import Znear

ZONES = "zones"
ZONE_COUNT = 100_000
ZONE_VERTICES = 16
ZONE_RADII = (100, 1000)  # metres; spread evenly over their logarithms
NEAREST_WATCHES = 10_000
NEAREST = 5
DEGREE = 111_195  # metres


def zone_features(fleet: Fleet) -> Iterator[dict[str, object]]:
    """Irregular polygons around places where vehicles start, so they are densest where the fleet is."""
    random = np.random.default_rng(10)
    centres = random.choice(fleet.vehicles, ZONE_COUNT)
    radii = np.exp(random.uniform(math.log(ZONE_RADII[0]), math.log(ZONE_RADII[1]), (ZONE_COUNT, 1))) / DEGREE
    reaches = radii * random.uniform(0.6, 1, (ZONE_COUNT, ZONE_VERTICES))
    angles = np.linspace(0, 2 * np.pi, ZONE_VERTICES, endpoint=False)
    lats = centres["lat"][:, None] + reaches * np.sin(angles)
    lons = np.clip(centres["lon"][:, None] + reaches * np.cos(angles) / np.cos(np.radians(lats)), -180, 180)
    for number, ring in enumerate(np.stack([lons, lats], axis=2).tolist()):
        geometry = {"type": "Polygon", "coordinates": [ring + ring[:1]]}
        yield {"type": "Feature", "properties": {"name": f"zone-{number}"}, "geometry": geometry}


def command(ours: FleetServer, *words: str) -> str:
    assert isinstance(ours.server, Znear)
    return subprocess.run(ours.server.client(*words), check=True, capture_output=True, text=True).stdout


def load_zones(ours: FleetServer) -> None:
    path = ours.server.folder / "zones.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": list(zone_features(ours.fleet))}))
    command(ours, "zones", "load", ZONES, str(path), "--id", "name")


def count_in_zones(ours: FleetServer) -> int:
    lines = command(ours, "range", INDEX, "--zones", ZONES, "--count").splitlines()[1:]
    return sum(int(line.rpartition(",")[2]) for line in lines)


def check_members(run: Run, members: int) -> None:
    assert run["events"] > 0 and run["members"] == members, f"the events leave {run['members']} members, not {members}"


def rate_row(ours: FleetServer, work: str, runs: list[tuple[Run, Run]]) -> Row:
    unwatched, watched = (max(run["moves"] for run in each) for each in zip(*runs))
    return Row(ours.fleet.label(True), work, "unwatched", watched, unwatched, "moves/s")


def zones(context: Context) -> Iterator[Row]:
    with FleetServers(context.folder) as servers:
        ours = servers.znear(towns(context), records=True)
        load_zones(ours)
        runs = [(ours.run(movers=4), ours.run(movers=4, watch="zones", zones=ZONES)) for _ in range(ROUNDS)]
        check_members(runs[-1][1], count_in_zones(ours))
        yield rate_row(ours, f"{ZONE_COUNT:,} zones", runs)


def nearest(context: Context) -> Iterator[Row]:
    with FleetServers(context.folder) as servers:
        ours = servers.znear(towns(context), records=True)
        runs = [
            (ours.run(movers=4), ours.run(movers=4, watch="nearest", watches=NEAREST_WATCHES)) for _ in range(ROUNDS)
        ]
        check_members(runs[-1][1], NEAREST * NEAREST_WATCHES)
        yield rate_row(ours, f"{NEAREST_WATCHES:,} of the nearest {NEAREST}", runs)


def delay(context: Context) -> Iterator[Row]:
    """Every move is an event of the watch."""
    for synced in False, True:
        with FleetServers(context.folder, synced) as servers:
            ours = servers.znear(towns(context), records=True)
            runs = [ours.run(movers=2, move_rate=50_000, seconds=2, watch="all", watch_moves=1) for _ in range(ROUNDS)]
            check_members(runs[-1], len(ours.fleet.vehicles))
            event, write = (statistics.median(run[name] for run in runs) for name in ("delay_p99_us", "move_p99_us"))
            work = f"reply to event, p99, {'synced' if synced else 'in memory'}"
            yield Row(ours.fleet.label(True), work, "the write's p99", event, write, "us")
