"""A brute-force oracle for watches, and readers that turn every client's events into the Python client's."""

import json
import math
import os
import select
import subprocess
import time
from dataclasses import dataclass, field

from conftest import BIN

from znear import Ball, Box, Event


def in_shape(shape, point):
    """A shape is ("ball", centre, radius) or ("box", low, high)."""
    kind, first, second = shape
    if kind == "ball":
        return math.dist(first, point) <= second
    return all(low <= x <= high for low, x, high in zip(first, point, second))


def region_of(shape):
    return {"ball": Ball, "box": Box}[shape[0]](*shape[1:])


def commas(point):
    return ",".join(map(repr, point))


@dataclass
class Query:
    shape: tuple = None
    zones: str = None
    point: tuple = None
    near_id: object = None
    k: int = None
    within: float = None
    least_level: int = None
    moves: bool = False

    @property
    def is_nearest(self):
        return self.point is not None or self.near_id is not None

    @property
    def where(self):
        return None if self.least_level is None else f"level >= {self.least_level}"

    def answer(self, points, zones):
        """From {id: (point, level)} and {zone: shape}, the rows by (id, zone), with ids as texts."""
        rows = {id: row for id, row in points.items() if self.least_level is None or row[1] >= self.least_level}
        if self.zones:
            pairs = [(id, str(zone)) for id in rows for zone, shape in zones.items() if in_shape(shape, rows[id][0])]
        elif self.is_nearest:
            pairs = [(id, None) for id in self._nearest(points, rows)]
        else:
            pairs = [(id, None) for id in rows if self.shape is None or in_shape(self.shape, rows[id][0])]
        return {(str(id), zone): rows[id] if self.moves else None for id, zone in pairs}

    def _nearest(self, points, rows):
        if self.point is None and self.near_id not in points:
            return []
        origin = self.point or points[self.near_id][0]
        ranked = sorted((math.dist(origin, row[0]), id) for id, row in rows.items() if id != self.near_id)
        return [id for distance, id in ranked if self.within is None or distance <= self.within][: self.k]

    def keywords(self):
        names = "zones", "point", "near_id", "k", "within", "where", "moves"
        return {"region": self.shape and region_of(self.shape), **{name: getattr(self, name) for name in names}}

    def words(self):
        words = [commas(self.point)] if self.point else []
        if self.shape and self.shape[0] == "ball":
            words += ["--ball", commas(self.shape[1]), "--radius", self.shape[2]]
        if self.shape and self.shape[0] == "box":
            words += ["--box", commas(self.shape[1]), commas(self.shape[2])]
        options = {"--zones": self.zones, "--near-id": self.near_id, "-k": self.k, "--within": self.within}
        for option, value in {**options, "--where": self.where}.items():
            words += [] if value is None else [option, value]
        return words + ["--moves"] * self.moves


@dataclass
class Replay:
    """What a reader believes. No event may be doubled, or be about a member that it was never told of."""

    query: Query
    members: dict = field(default_factory=dict)
    events: list = field(default_factory=list)
    syncs: int = 0

    def take(self, event):
        if event.kind == "synced":
            self.syncs += 1
            return
        key = str(event.id), None if event.zone is None else str(event.zone)
        assert (key in self.members) == (event.kind != "enter"), (self.query, event)
        assert event.kind != "move" or self.query.moves
        assert event.cause is None or event.kind == "exit"
        self.events.append(event)
        if event.kind == "exit":
            del self.members[key]
        else:
            self.members[key] = (event.point, event.fields.get("level")) if self.query.moves else None


class Command:
    """`znear watch`, whose output is read only when asked for."""

    def __init__(self, servers, *words):
        command = [BIN / "znear", "--server", servers, "watch", *map(str, words)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self._unfinished = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.__exit__(None, None, None)

    def available_lines(self, seconds=0):
        if select.select([self.process.stdout], [], [], seconds)[0]:
            text = os.read(self.process.stdout.fileno(), 1 << 20)
            assert text, self.process.stderr.read()
            self._unfinished += text
        *lines, self._unfinished = self._unfinished.split(b"\n")
        return [line.decode() for line in lines]

    def lines(self, count):
        lines, deadline = [], time.monotonic() + 20
        while len(lines) < count:
            assert time.monotonic() < deadline, lines
            lines += self.available_lines(0.1)
        return lines

    def available_events(self):
        """With --format json, of a 2-D index."""
        rows = map(json.loads, self.available_lines())
        return [
            Event(row["event"], row["id"], row["zone"], row["cause"], row["distance"], (row["x0"], row["x1"]), row)
            for row in rows
        ]
