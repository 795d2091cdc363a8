"""The rings of a GeoJSON object. The rules for rings are the server's to check."""

from typing import Any, Iterator, Mapping, Protocol

import numpy as np

from . import values
from .errors import Invalid
from .values import Array


class HasGeoInterface(Protocol):
    @property
    def __geo_interface__(self) -> Any:
        """As in Shapely and GeoPandas."""


GeoJson = Mapping[str, Any] | HasGeoInterface
Part = list[Array]  # the rings of one Polygon or MultiPolygon, each an (n, 2) array of x and y


def is_geojson(given: Any) -> bool:
    return isinstance(given, Mapping) or "__geo_interface__" in dir(given)  # hasattr() would compute it


def _items(given: Any, name: str) -> Any:
    if not isinstance(given, list | tuple) and not (isinstance(given, np.ndarray) and given.ndim > 0):
        raise Invalid(f"`{name}` must be a list in GeoJSON")
    return given


def _ring(given: Any) -> Array:
    """A height or a measure may follow x and y."""
    if not isinstance(given, np.ndarray):
        given = [_items(position, "a position")[:2] for position in _items(given, "a ring")]
    ring = values.reals(given, "a ring")
    if ring.ndim != 2 or ring.shape[1] < 2 or len(ring) == 0:
        raise Invalid("a ring must be a list of positions, each of two numbers")
    return np.array(ring[:, :2])


def _parts(given: Any) -> Iterator[Part]:
    given = getattr(given, "__geo_interface__", given)
    match given.get("type") if isinstance(given, Mapping) else None:
        case "Polygon":
            yield [_ring(ring) for ring in _items(given.get("coordinates"), "coordinates")]
        case "MultiPolygon":
            polygons = _items(given.get("coordinates"), "coordinates")
            yield [_ring(ring) for polygon in polygons for ring in _items(polygon, "coordinates")]
        case "FeatureCollection" | "GeometryCollection" as kind:
            name = "features" if kind == "FeatureCollection" else "geometries"
            for member in _items(given.get(name), name):
                yield from _parts(member)
        case "Feature":
            if "geometry" not in given:
                raise Invalid("a Feature needs a `geometry`")
            if given["geometry"] is not None:
                yield from _parts(given["geometry"])
        case None:
            raise Invalid("a GeoJSON object with a `type` is needed")
        case other:
            raise Invalid(f"a region is made of Polygons and MultiPolygons, not of type {other!r}")


def parts_of(given: Any) -> list[Part]:
    """Those whose union a geometry, a feature or a collection is. Empty and null geometries are passed over."""
    parts = [part for part in _parts(given) if part]
    if not parts:
        raise Invalid("the GeoJSON has no polygon")
    return parts


def _encloses(ring: Array, point: Array) -> bool:
    starts, ends = ring[:-1], ring[1:]
    spans = (starts[:, 1] > point[1]) != (ends[:, 1] > point[1])
    starts, steps = starts[spans], ends[spans] - starts[spans]
    return bool(np.count_nonzero(point[0] < starts[:, 0] + (point[1] - starts[:, 1]) / steps[:, 1] * steps[:, 0]) % 2)


def _group_rings(part: Part) -> list[list[Any]]:
    """A ring is a hole of the polygon before it if that holds the middle of its first edge."""
    polygons: list[Part] = []
    for ring in part:
        middle = (ring[0] + ring[1]) / 2
        if polygons and sum(_encloses(each, middle) for each in polygons[-1]) % 2:
            polygons[-1].append(ring)
        else:
            polygons.append([ring])
    return [[ring.tolist() for ring in polygon] for polygon in polygons]


def geometry_of(parts: list[Part]) -> dict[str, Any]:
    """The reverse of parts_of()."""
    if len(parts) > 1:
        return {"type": "GeometryCollection", "geometries": [geometry_of([part]) for part in parts]}
    polygons = _group_rings(parts[0])
    if len(polygons) > 1:
        return {"type": "MultiPolygon", "coordinates": polygons}
    return {"type": "Polygon", "coordinates": polygons[0]}
