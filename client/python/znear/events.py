"""What a watch asks and what it gives, and their form on the wire. Nothing here does I/O."""

from dataclasses import dataclass
from itertools import repeat
from typing import Any, Hashable, Iterable, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import values
from .errors import Invalid, Unsupported
from .points import Space
from .queries import NOTHING, Area, Id, Origin, Selection, Where, Zones, as_region, as_select, encode_filter
from .schema import Fields, Message

_KINDS = ("enter", "exit", "move")  # both in the protocol's order
_CAUSES = (None, "moved", "changed", "deleted", "expired", "displaced")


class Event(NamedTuple):
    """The point is as the write left it or, if it is gone, as it last was. What does not apply is None."""

    kind: str  # "enter", "exit" or "move"; or "synced", which has nothing else
    id: int | str | None = None
    zone: int | str | None = None
    cause: str | None = None  # of an exit: "moved", "changed", "deleted", "expired" or "displaced"; None if unknown
    distance: float | None = None
    point: tuple[float, ...] | None = None
    fields: dict[str, Any] | None = None
    expires_at: np.datetime64 | None = None


SYNCED = Event("synced")


@dataclass(slots=True)
class Part:
    """Events of one watch, after which its members are the query's answer at one moment."""

    watch: Hashable  # its key
    events: list[Event]
    synced: bool  # these are the first answer, or the difference that opening the watch again has found


def _name_of(given: str | Zones) -> str:
    zones = given if isinstance(given, Zones) else Zones(values.text(given, "a zone set's name"))
    if zones.in_range["zones_where"] is not None:
        raise Invalid("a watch takes a whole zone set, with no filter on its zones")
    return zones.name


@dataclass(frozen=True)
class WatchQuery:
    region: Area
    zones: str | Zones | None
    point: ArrayLike | None
    near_id: Id | None
    k: int | None
    within: float | None
    where: Where
    select: Selection
    moves: bool

    def encode(self, space: Space) -> Fields:
        if sum(place is not None for place in (self.region, self.zones, self.point, self.near_id)) > 1:
            raise Invalid("give a watch at most one of a region, zones, point and near_id")
        request = self._encode_nearest(space)
        zones = self.region if isinstance(self.region, Zones) else self.zones
        if zones is not None:
            request["zones"] = _name_of(zones)
        elif self.region is not None:
            region = as_region(self.region)
            if region.count != 1:
                raise Invalid("a watch has one region; for many, use a zone set or a watcher")
            request["region"] = region.encode(space)
        if self.select is not NOTHING:
            request["select"] = as_select(self.select).encode()
        return {**request, "where": encode_filter(self.where), "moves": values.flag(self.moves, "moves")}

    def _encode_nearest(self, space: Space) -> Fields:
        if self.point is None and self.near_id is None:
            if self.k is not None or self.within is not None:
                raise Invalid("k and within go with point or near_id")
            return {}
        origin = Origin(self.point, self.near_id)
        if origin.count != 1:
            raise Invalid("a watch starts from one point")
        start = origin.encode(space)
        return {
            **(start if self.point is None else {"point": start["points"]}),
            "k": None if self.k is None else values.positive(self.k, "k"),
            "within": None if self.within is None else values.signed_real(self.within, "within"),
        }


def _numbers(packed: bytes, code: Any) -> list[Any]:
    """Most replies have a few events, for which this is many times faster than NumPy."""
    return list(memoryview(packed).cast(code))


def _cells(column: Message, count: int) -> list[Any]:
    cells = _numbers(column.ints, "q") or _numbers(column.doubles, "d") or list(column.texts) or [None] * count
    return [None if absent else cell for cell, absent in zip(cells, column.absent)] if column.absent else cells


def _points(points: Message, count: int) -> list[tuple[float, ...]]:
    if lat := points.lat:
        return list(zip(_numbers(lat, "d"), _numbers(points.lon, "d")))
    coordinates = _numbers(points.coordinates, "d")
    return list(zip(*[iter(coordinates)] * (len(coordinates) // count)))


def _fields(columns: Message, count: int) -> list[dict[str, Any]]:
    names = [column.name for column in columns]
    return [dict(zip(names, cells)) for cells in zip(*(_cells(column, count) for column in columns))]


def _event_columns(message: Message, count: int) -> list[Iterable[Any]]:
    rows = message.rows
    nothing = repeat(None)
    return [
        [_KINDS[kind] for kind in message.kinds],
        _numbers(rows.ids, "Q") or list(rows.text_ids),
        _numbers(message.zones, "Q") or list(message.text_zones) or nothing,
        [_CAUSES[cause] for cause in message.causes] or nothing,
        _numbers(rows.distances, "d") or nothing,
        _points(rows.points, count) or nothing,
        _fields(rows.columns, count) or [{} for _ in range(count)],
        [np.datetime64(at, "ms") if at else None for at in _numbers(rows.expires_at, "q")] or nothing,
    ]


def decode_events(message: Message) -> list[Event]:
    count = len(message.kinds)
    try:
        events = list(map(Event, *_event_columns(message, count))) if count else []
    except (IndexError, TypeError):
        events = []
    if len(events) != count:
        raise Unsupported("the server's events make no sense to this client")
    return events
