"""The fleet's vehicles: where they start, what they hold, and how they move."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datasets import QUERIES, Array, Dataset

Vehicles = NDArray[Any]

# wire/fleet/vehicles.hpp has the same layout and constants.
VEHICLE = np.dtype(
    [("lat", "<f8"), ("lon", "<f8"), ("odometer", "<u4"), ("heading", "<u2"), ("state", "u1"), ("seats", "u1")]
)
STATES = ("free", "paused", "delivering")
ID_PREFIX = "courier-"
TTL_MS = 3_600_000

CITY_BOUNDS = (48.77, 2.21, 48.95, 2.484)  # south, west, north and east; 20 km each way


@dataclass
class Fleet:
    data: Dataset
    walk: dict[str, object] = field(default_factory=dict)  # for bench-wire; by default a step goes in any direction

    @cached_property
    def vehicles(self) -> Vehicles:
        count = len(self.data.points)
        random = np.random.default_rng(8)
        vehicles = np.zeros(count, VEHICLE)
        vehicles["lat"] = np.clip(self.data.points[:, 0], -85, 85)  # Redis takes no more.
        vehicles["lon"] = self.data.points[:, 1]
        vehicles["odometer"] = random.integers(100_000_000, size=count)
        vehicles["heading"] = random.integers(360, size=count)
        vehicles["state"] = random.integers(len(STATES), size=count)
        vehicles["seats"] = random.integers(1, 9, size=count)
        return vehicles

    def label(self, records: bool) -> str:
        return f"{'records' if records else 'bare'}-{self.data.name.removeprefix('geo-')}"

    def csv(self, records: bool) -> bytes:
        """Records expire as if each had last moved within the past minute."""
        if not records:
            positions = enumerate(zip(self.vehicles["lat"].tolist(), self.vehicles["lon"].tolist()))
            return ("id,lat,lon\n" + "".join(f"{i},{lat!r},{lon!r}\n" for i, (lat, lon) in positions)).encode()
        latest = int(time.time() * 1000) + TTL_MS
        rows = (
            f"{ID_PREFIX}{i},{lat!r},{lon!r},{STATES[state]},{seats},{odometer},{latest - odometer % 60_000}\n"
            for i, (lat, lon, odometer, _, state, seats) in enumerate(self.vehicles.tolist())
        )
        return ("id,lat,lon,state,seats,odometer,expires_at\n" + "".join(rows)).encode()


def city() -> tuple[Array, Array]:
    drawn = np.random.default_rng(9).uniform(CITY_BOUNDS[:2], CITY_BOUNDS[2:], (50_000 + QUERIES, 2))
    return drawn[QUERIES:], drawn[:QUERIES]


# Its vehicles mostly keep their heading, so they cross the city and do not just circle their first place.
DENSE = Fleet(Dataset("city", True, city), {"turn": 15, "bounds": ",".join(map(str, CITY_BOUNDS))})


def read_vehicles(path: Path) -> Vehicles:
    return np.fromfile(path, VEHICLE)
