"""Checks a server's answers against a scan of the vehicles that it should hold."""

import csv
import json
import time
from collections import defaultdict
from typing import Any

import numpy as np

from datasets import Array
from fleet import ID_PREFIX, STATES, TTL_MS, Vehicles
from servers import Redis, Znear, output_of

K = 10
EARTH_RADIUS = 6371008.8
PEER_EARTH_RADIUS = 6372797.560856
PEER_SEARCH_METRES = 5000
PEER_ERROR_METRES = 1  # It rounds positions.

Sample = dict[str, Any]  # a query and its reply, as bench-wire prints them


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


def take_varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for size, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * size
        if byte < 0x80:
            return value, at + size + 1
    raise AssertionError("a reply is cut short")


def fields_of(message: bytes) -> dict[int, list[bytes]]:
    """The length-delimited fields of a protobuf message, by number."""
    fields = defaultdict(list)
    at = 0
    while at < len(message):
        tag, at = take_varint(message, at)
        if tag & 7 == 1:
            at += 8
            continue
        value, at = take_varint(message, at)
        if tag & 7 == 2:
            fields[tag >> 3].append(message[at : at + value])
            at += value
    return fields


def decode_rows(frame: bytes) -> dict[str, list[Any]]:
    """The columns of a Reply with Rows. The numbers are those of proto/znear.proto."""

    def unpack(parts: list[bytes], dtype: str) -> list[Any]:
        return list(np.frombuffer(b"".join(parts), dtype).tolist())

    rows = fields_of(fields_of(frame[take_varint(frame, 0)[1] :])[4][0])
    table = {"id": unpack(rows[3], "<u8") or [text.decode() for text in rows[4]], "distance": unpack(rows[5], "<f8")}
    for points in map(fields_of, rows[6]):
        table["lat"] = unpack(points[3], "<f8")
        table["lon"] = unpack(points[4], "<f8")
    for column in map(fields_of, rows[7]):
        table[column[1][0].decode()] = unpack(column[2], "<i8") or [text.decode() for text in column[4]]
    return table


def expected_rows(vehicles: Vehicles, ids: list[int], records: bool) -> dict[str, list[Any]]:
    chosen = vehicles[ids]
    table: dict[str, list[Any]] = {"id": ids, "lat": chosen["lat"].tolist(), "lon": chosen["lon"].tolist()}
    if records:
        table["id"] = [f"{ID_PREFIX}{i}" for i in ids]
        table["state"] = [STATES[state] for state in chosen["state"]]
        table["seats"] = chosen["seats"].tolist()
        table["odometer"] = chosen["odometer"].tolist()
    return table


def unit_vectors(lat: Any, lon: Any) -> Array:
    lat, lon = np.radians(lat), np.radians(lon)
    return np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def nearest(positions: Array, sample: Sample, allowed: Any = True) -> tuple[list[int], Array]:
    """The ids of the K nearest that are allowed, and their angles from the query."""
    centre = unit_vectors(sample["lat"], sample["lon"])
    squares = np.where(allowed, sum((axis - value) ** 2 for axis, value in zip(positions, centre)), np.inf)
    near = np.flatnonzero(squares <= np.partition(squares, K - 1)[K - 1])
    ids = near[np.argsort(squares[near], kind="stable")][:K]
    return ids.tolist(), 2 * np.arcsin(np.sqrt(squares[ids]) / 2)


def check_znear_answers(vehicles: Vehicles, samples: list[Sample], records: bool) -> None:
    """Distances must be the scan's, and each row must be its vehicle's. Vehicles at one distance may stand in."""
    require(samples, "no query was answered")
    positions = unit_vectors(vehicles["lat"], vehicles["lon"])
    for sample in samples:
        allowed = (vehicles["state"] == sample["state"]) & (vehicles["seats"] >= sample["seats"]) | (not records)
        rows = decode_rows(bytes.fromhex(sample["reply"]))
        ids = [int(str(name).removeprefix(ID_PREFIX)) for name in rows["id"]]
        complaint = f"znear and the scan disagree near {sample['lat']},{sample['lon']}: {rows}"
        require(len(set(ids)) == K and allowed[ids].all(), complaint)
        distances = rows.pop("distance")
        for _, angles in nearest(positions, sample, allowed), nearest(positions[:, ids], sample):
            require(np.allclose(distances, angles * EARTH_RADIUS, rtol=1e-7, atol=1e-4), complaint)
        require(rows == (expected_rows(vehicles, ids, True) if records else {"id": ids}), complaint)


def check_peer_answers(vehicles: Vehicles, samples: list[Sample]) -> None:
    """A vehicle at the very edge of the search may go either way."""
    require(samples, "no query was answered")
    positions = unit_vectors(vehicles["lat"], vehicles["lon"])
    for sample in samples:
        lines = bytes.fromhex(sample["reply"]).decode().split("\r\n")
        found = [1000 * float(lines[at + 2]) for at, line in enumerate(lines) if line.startswith(ID_PREFIX)]
        expected = nearest(positions, sample)[1] * PEER_EARTH_RADIUS
        complaint = f"the peer and the scan disagree near {sample['lat']},{sample['lon']}: {lines}"
        require(len(found) >= np.sum(expected < PEER_SEARCH_METRES - PEER_ERROR_METRES), complaint)
        require(np.allclose(found, expected[: len(found)], rtol=0, atol=PEER_ERROR_METRES), complaint)


def some_ids(vehicles: Vehicles) -> list[int]:
    return list(np.random.default_rng(10).choice(len(vehicles), min(1000, len(vehicles)), replace=False).tolist())


def check_znear_holds(server: Znear, index: str, vehicles: Vehicles, records: bool) -> None:
    info = json.loads(output_of(server.client("info", index, "--format", "json")))
    require(int(info["points"]) == len(vehicles), "znear has the wrong number of points")
    expected = expected_rows(vehicles, some_ids(vehicles), records)
    rows = list(csv.DictReader(output_of(server.client("get", index, *expected["id"])).splitlines()))
    for name, values in expected.items():
        require([type(values[0])(row[name]) for row in rows] == values, f"znear holds the wrong {name}")
    for row in rows if records else []:
        require(0 < int(row["expires_at"]) - time.time() * 1000 <= TTL_MS, "znear holds the wrong expiry")


def check_peer_holds(server: Redis, index: str, vehicles: Vehicles) -> None:
    require(int(output_of(server.client("ZCARD", index))) == len(vehicles), "the peer has the wrong number of points")
    expected = expected_rows(vehicles, some_ids(vehicles), True)
    held = np.array(output_of(server.client("GEOPOS", index, *expected["id"])).split(), dtype=float).reshape(-1, 2)
    wanted = np.column_stack([expected["lon"], expected["lat"]])
    require(np.allclose(held, wanted, rtol=0, atol=1e-5), "the peer holds the wrong positions")
