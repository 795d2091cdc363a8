"""The parts of a question: points, ids, filters, regions and what to return, and their form on the wire."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike

from . import geojson, values
from .errors import Invalid, Limit
from .frames import packed
from .geojson import GeoJson
from .points import ALL_ROWS, Points, Space, encode_points
from .schema import Fields
from .values import Array

Id = int | str | np.integer[Any]
Ids = Id | Sequence[Id] | ArrayLike
Scalar = int | float | str | date | timedelta | np.generic


def encode_ids(ids: Array) -> Fields:
    return {"text_ids": ids.tolist()} if ids.dtype == object else {"ids": packed(ids)}


class Filter:
    """An expression with the values of its $1, $2, ...: Filter("state = $1 and seats >= $2", "free", 4).

    A list, tuple, set, array or Series is one parameter, for `in`: Filter("id in $1", [7, 9]).
    """

    def __init__(self, expression: str, *parameters: Scalar | Collection[Scalar] | Array | None) -> None:
        self.expression = values.text(expression, "a filter")
        self.parameters = parameters


Where = str | Filter | None


def _encode_list(members: Array) -> Fields:
    if members.dtype == object:
        return {"texts": members.tolist()}
    name = {values.INT: "ints", values.ID: "uints", values.DOUBLE: "doubles"}[members.dtype]
    return {name: members.tobytes()}


def _encode_parameter(given: Any) -> Fields:
    value = values.scalar(given)
    match values.kind_of(type(value)):
        case "None":
            return {}
        case "int" if -(1 << 63) <= int(value) < 1 << 63:
            return {"integer": int(value)}
        case "int" if 0 <= int(value) < 1 << 64:
            return {"unsigned_integer": int(value)}
        case "float":
            return {"real": float(value)}
        case "str":
            return {"text": value}
    if values.is_collection(value):
        return {"list": _encode_list(values.members(value, "a list parameter"))}
    raise Invalid(
        f"a filter's parameter must be an int of 64 bits, a float, a str, a time, a list or None, not {value!r}"
    )


def encode_filter(where: Where) -> Fields | None:
    if where is None:
        return None
    given = where if isinstance(where, Filter) else Filter(where)
    return {"expression": given.expression, "parameters": [_encode_parameter(value) for value in given.parameters]}


@dataclass(frozen=True, kw_only=True)
class Select:
    """What comes back beside ids and distances."""

    points: bool = False
    fields: bool | Sequence[str] = False  # all, none, or those named
    expiry: bool = False
    stats: bool = False
    regions: bool = False  # of zones

    def __post_init__(self) -> None:
        """Names become a tuple, so that it can be a key."""
        for name in ("points", "expiry", "stats", "regions"):
            object.__setattr__(self, name, values.flag(getattr(self, name), name))
        if not isinstance(self.fields, bool):
            object.__setattr__(self, "fields", tuple(values.names(self.fields, "the fields to select")))

    def encode(self) -> Fields:
        flags = {"points": self.points, "expiry": self.expiry, "stats": self.stats, "regions": self.regions}
        return (
            {**flags, "all_fields": self.fields} if isinstance(self.fields, bool) else {**flags, "fields": self.fields}
        )


NOTHING = Select()
EVERYTHING = Select(points=True, fields=True, expiry=True)
Selection = Select | Sequence[str]


def as_select(select: Selection) -> Select:
    return select if isinstance(select, Select) else Select(fields=select)


def encode_accuracy(eps: float | None, recall: float | None, checks: int | None) -> Fields:
    """The options that trade exactness for speed."""
    if recall is not None and not 0 < values.real(recall, "recall") <= 1:
        raise Invalid(f"recall must be above 0 and at most 1, not {recall!r}")
    return {
        "eps": None if eps is None else values.real(eps, "eps"),
        "recall": None if recall is None else float(recall),
        "checks": None if checks is None else values.positive(checks, "checks"),
    }


def encode_search(within: float | None, where: Where, select: Select, after: str | None, accuracy: Fields) -> Fields:
    return {
        "within": None if within is None else values.signed_real(within, "within"),
        "where": encode_filter(where),
        "select": None if select is NOTHING else select.encode(),
        "after": None if after is None else values.text(after, "after"),
        **accuracy,
    }


class Origin:
    """Where searches start: from points, or from one stored point."""

    def __init__(self, points: ArrayLike | None, near_id: Id | None) -> None:
        if (points is None) == (near_id is None):
            raise Invalid("give either points or near_id")
        self._points = None if points is None else Points(points)
        if self._points is not None:
            self.count, self.single, self.labels = self._points.count, self._points.single, self._points.labels
            return
        self._id, single = values.ids(near_id, "near_id")
        if not single:
            raise Invalid("near_id must be one id")
        self.count, self.single, self.labels = 1, True, None

    def encode(self, space: Space, part: slice = ALL_ROWS) -> Fields:
        if self._points is None:
            return {"near_text_id" if self._id.dtype == object else "near_id": self._id.item()}
        return {"points": self._points.encode(space, part)}


class Region:
    """All of space, or what a subclass describes: one shape, or `count` of them. Edges belong to the inside."""

    count, single = 1, True
    labels: Any = None  # of the shapes, if they come from a frame
    _edge: Fields = {}

    @property
    def is_plain(self) -> bool:
        """It has no `outside` and no eps."""
        return not any(self._edge.values())

    def encode(self, space: Space, part: slice = ALL_ROWS) -> Fields | None:
        return None


class Zones(Region):
    """The zones of a set that pass a filter. Ranges and totals take it, and watches if it has no filter."""

    def __init__(self, name: str, where: Where = None) -> None:
        if not name:
            raise Invalid("the name of the zone set is empty")
        self.name = name
        self.in_range = {"zones": name, "zones_where": encode_filter(where)}

    def encode(self, space: Space, part: slice = ALL_ROWS) -> Fields:
        raise Invalid("a zone set is no region for this call")


Area = Region | GeoJson | None


def as_region(region: Area) -> Region:
    if region is None or isinstance(region, Region):
        return region or Region()
    if not geojson.is_geojson(region):
        raise Invalid(f"a region must be a Polygon, GeoJSON, a Ball or a Box, not {region!r}")
    return Polygon(region)


def encode_confine(region: Area, space: Space) -> Fields:
    """The region of a search by distance."""
    return {"region": as_region(region).encode(space)}


Grid = tuple[int, int] | None


def encode_grid(grid: tuple[int, int]) -> Fields:
    if not isinstance(grid, tuple | list) or len(grid) != 2:
        raise Invalid(f"a grid is (rows, columns), not {grid!r}")
    rows, columns = (values.positive(count, "a grid's rows and columns") for count in grid)
    if max(rows, columns) >= 1 << 32:
        raise Limit(f"a grid of {rows} by {columns} has too many cells")
    return {"grid_rows": rows, "grid_columns": columns}


def _encode_edge(outside: bool, eps: float) -> Fields:
    return {"outside": values.flag(outside, "outside"), "eps": values.real(eps, "eps")}


def _as_given(points: Points) -> Array:
    table = points.table(Space(geo=None))
    first: Array = table[0] if points.single else table
    return first


class Ball(Region):
    """One centre or (n, d) of them, with one radius or n. Geo radii are metres."""

    def __init__(self, centre: ArrayLike, radius: ArrayLike, *, outside: bool = False, eps: float = 0) -> None:
        self._centres = Points(centre, "centres")
        self.count, self.single, self.labels = self._centres.count, self._centres.single, self._centres.labels
        self._radii = values.per_row(values.reals(radius, "radii"), self.count, "radii")
        self._edge = _encode_edge(outside, eps)

    @property
    def centre(self) -> Array:
        return _as_given(self._centres)

    @property
    def radius(self) -> Any:
        return float(self._radii[0]) if self.single else self._radii

    def __repr__(self) -> str:
        return f"Ball({self.centre.tolist()}, {self.radius})" if self.single else f"<{self.count} balls>"

    def encode(self, space: Space, part: slice = ALL_ROWS) -> Fields:
        return {"centres": self._centres.encode(space, part), "radii": self._radii[part].tobytes(), **self._edge}


class Box(Region):
    """One pair of corners, or (n, d) of each. Geo corners are south-west and north-east."""

    def __init__(self, low: ArrayLike, high: ArrayLike, *, outside: bool = False, eps: float = 0) -> None:
        self._lows, self._highs = Points(low, "lows"), Points(high, "highs")
        if self._lows.count != self._highs.count:
            raise Invalid(f"lows and highs must have one shape, not {self._lows.count} and {self._highs.count} rows")
        self.count, self.labels = self._lows.count, self._lows.labels
        self.single = self._lows.single and self._highs.single
        self._edge = _encode_edge(outside, eps)

    @property
    def low(self) -> Array:
        return _as_given(self._lows)

    @property
    def high(self) -> Array:
        return _as_given(self._highs)

    def __repr__(self) -> str:
        return f"Box({self.low.tolist()}, {self.high.tolist()})" if self.single else f"<{self.count} boxes>"

    def encode(self, space: Space, part: slice = ALL_ROWS) -> Fields:
        lows, highs = self._lows.table(space), self._highs.table(space)
        if lows.shape != highs.shape:
            raise Invalid(f"lows and highs must have one shape, not {lows.shape} and {highs.shape}")
        return {"lows": self._lows.encode(space, part), "highs": self._highs.encode(space, part), **self._edge}


def _encode_ends(lists: Sequence[Collection[Any]]) -> bytes:
    return np.cumsum([len(members) for members in lists]).astype("<u8").tobytes()


class Polygon(Region):
    """GeoJSON, as a dict or as anything with `__geo_interface__`, or a list of such regions.

    A collection is one region: the union of its members. Positions are x and y, so longitude comes first.
    """

    def __init__(self, shape: GeoJson | Sequence[GeoJson], *, outside: bool = False) -> None:
        shapes = shape if isinstance(shape, list | tuple) else [shape]
        if not shapes:
            raise Invalid("the list of polygons is empty")
        self.regions = [geojson.parts_of(each) for each in shapes]
        self.count, self.single = len(shapes), shapes is not shape
        self._edge = _encode_edge(outside, 0)

    @classmethod
    def of_parts(cls, regions: list[list[geojson.Part]], single: bool = False) -> "Polygon":
        made = cls.__new__(cls)
        made.regions, made.count, made.single = regions, len(regions), single
        return made

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        """As GeoJSON, which shapely.geometry.shape() takes. Several regions are one collection."""
        return geojson.geometry_of([part for region in self.regions for part in region])

    def __repr__(self) -> str:
        vertices = sum(len(ring) for region in self.regions for part in region for ring in part)
        return f"<{'a polygon' if self.single else f'{self.count} polygons'} of {vertices} vertices>"

    def encode(self, space: Space, part: slice = ALL_ROWS) -> Fields:
        regions = self.regions[part]
        parts = [rings for region in regions for rings in region]
        rings = [ring for rings in parts for ring in rings]
        vertices = np.concatenate(rings)
        polygons = {
            "vertices": encode_points(vertices[:, ::-1] if space.geo else vertices, space.geo),
            "ring_ends": _encode_ends(rings),
            "part_ends": _encode_ends(parts),
            "region_ends": _encode_ends(regions),
        }
        return {"polygons": polygons, **self._edge}
