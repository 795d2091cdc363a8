"""The regions of zones: one for each row, and of any mix of shapes."""

from typing import Any, Sequence

import numpy as np

from . import series
from .errors import Invalid
from .geojson import GeoJson, Part
from .points import ALL_ROWS, Space
from .queries import Ball, Box, Polygon, Region, as_region
from .schema import Fields, Message
from .values import DOUBLE, ID, Array

Regions = Region | GeoJson | Sequence[Region | GeoJson] | Array

_BALL, _BOX, _POLYGON = 1, 2, 3  # as in Regions.shapes


def _shape_of(region: Region) -> int:
    if not isinstance(region, Ball | Box | Polygon) or not region.is_plain:
        raise Invalid("a zone is a Ball, a Box, a Polygon or GeoJSON, with no `outside` or eps")
    return _BALL if isinstance(region, Ball) else _BOX if isinstance(region, Box) else _POLYGON


def _stack(points: list[Array]) -> Array:
    if len({each.shape for each in points}) > 1:
        raise Invalid("the regions differ in dimension")
    return np.array(points)


class _Mixed(Region):
    def __init__(self, given: Any) -> None:
        self._regions: list[Any] = [as_region(each) for each in given]
        self._shapes = bytes(map(_shape_of, self._regions))
        if not all(each.single for each in self._regions):
            raise Invalid("in a list of zones, each must be one region")
        self.count, self.single = len(self._regions), False

    def encode(self, space: Space, part: slice = ALL_ROWS) -> Fields:
        regions, encoded = self._regions[part], {"shapes": self._shapes[part]}
        if balls := [each for each in regions if isinstance(each, Ball)]:
            encoded |= Ball(_stack([each.centre for each in balls]), [each.radius for each in balls]).encode(space)
        if boxes := [each for each in regions if isinstance(each, Box)]:
            encoded |= Box(_stack([each.low for each in boxes]), _stack([each.high for each in boxes])).encode(space)
        if polygons := [each.regions[0] for each in regions if isinstance(each, Polygon)]:
            encoded |= Polygon.of_parts(polygons).encode(space)
        return encoded


def as_zone_regions(given: Regions) -> Region:
    """A GeoSeries has a zone in each row, while any other GeoJSON is one zone."""
    if isinstance(given, list | tuple | np.ndarray) or series.is_series(given):
        return _Mixed(given)
    if series.is_frame(given):
        raise Invalid("give a frame's column of geometries as the regions, and its other columns as the fields")
    region = as_region(given)  # type: ignore[arg-type]
    _shape_of(region)
    return region


def _points(message: Message) -> Array:
    if lat := message.lat:
        return np.column_stack([np.frombuffer(lat, DOUBLE), np.frombuffer(message.lon, DOUBLE)])
    return np.frombuffer(message.coordinates, DOUBLE).reshape(-1, message.dimension or 1)


def _divide(members: Any, ends: bytes) -> list[Any]:
    stops = np.frombuffer(ends, ID).tolist()
    return [members[start:stop] for start, stop in zip([0, *stops], stops)]


def _polygons(message: Message) -> list[list[Part]]:
    vertices = _points(message.vertices)
    rings = _divide(vertices[:, ::-1] if message.vertices.lat else vertices, message.ring_ends)
    return _divide(_divide(rings, message.part_ends), message.region_ends)


def decode_zone_regions(message: Message, count: int) -> Array:
    """A Ball, a Box or a Polygon for each row; or None, if the rows are not zones."""
    by_shape: dict[int, list[Region]] = {
        _BALL: list(map(Ball, _points(message.centres), np.frombuffer(message.radii, DOUBLE))),
        _BOX: list(map(Box, _points(message.lows), _points(message.highs))),
        _POLYGON: [Polygon.of_parts([parts], single=True) for parts in _polygons(message.polygons)],
    }
    shapes = np.frombuffer(message.shapes, np.uint8)
    regions = np.empty(count, object)
    for shape, found in by_shape.items():
        if found:
            regions[shapes == shape if len(shapes) else ALL_ROWS] = found
    return regions
