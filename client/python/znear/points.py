"""Points as they are given. Which columns of a frame are coordinates depends on the index, so that choice waits."""

from typing import Any, NamedTuple

import numpy as np

from . import column_names, series, values
from .column_names import Labels
from .errors import Invalid
from .frames import packed
from .schema import Fields
from .values import Array

ALL_ROWS = slice(None)


class Space(NamedTuple):
    """What is known of the index that points are for."""

    geo: bool | None  # None if it is yet to be made
    loaded_from: Labels = ()  # the named columns that this client last loaded it from


def encode_points(points: Array, geo: bool | None) -> Fields:
    if geo and points.shape[1] == 2:
        degrees = points.astype(values.DOUBLE, copy=False)
        return {"lat": packed(degrees[:, 0]), "lon": packed(degrees[:, 1])}
    return {"floats" if values.is_float(points) else "coordinates": packed(points), "dimension": points.shape[1]}


def coordinate_columns(labels: Labels, space: Space) -> Labels:
    """Chosen by name. Empty if the names do not tell, and the order of the columns may be taken instead."""
    if space.loaded_from and set(space.loaded_from) <= set(labels):
        return space.loaded_from
    found = column_names.coordinates(labels, space.geo)
    if not found and space.geo is not False and any(isinstance(label, str) for label in labels):
        wanted = "lat and lon" if space.geo else "lat and lon, or x, y, z, or x0, x1, ..."
        raise Invalid(
            f"the frame has no columns named {wanted} (it has {column_names.listed(labels)}); "
            "name the coordinates with coords= in load(), and elsewhere give an array"
        )
    return found


def _holds_vectors(column: Any) -> bool:
    return column.dtype.kind == "O" and len(column) > 0 and values.is_collection(column.iloc[0])


def table_of(frame: Any, labels: Labels, what: str) -> Array:
    """An (n, d) array of those columns. One that holds a vector in each row stands for as many."""
    columns = []
    for label in labels:
        column, name = series.column(frame, label), f"column {label!r} of the {what}"
        if _holds_vectors(column):
            columns.append(values.vectors(column.to_numpy(dtype=object), name))
        else:
            columns.append(values.coordinates(column, name))
    return values.points(np.column_stack(columns) if columns else [], what)[0]


class Points:
    """An array or a list; a frame; one row of a frame; or a Series with a vector in each row."""

    def __init__(self, given: Any, what: str = "points") -> None:
        self._what = what
        self._frame: Any = None
        self._space: Space | None = None  # that a frame's table was made for
        self.labels: Any = None  # of the rows, if pandas gave them any
        if series.is_frame(given):
            self._frame, self.single, self.labels = given, False, given.index
        elif series.is_series(given) and _holds_vectors(given):
            self._table, self.single, self.labels = table_of(given.to_frame(0), [0], what), False, given.index
        elif series.is_series(given):
            self._frame, self.single = given.to_frame().T, True
        else:
            self._table, self.single = values.points(given, what)
        self.count = len(self._table if self._frame is None else self._frame)

    def table(self, space: Space) -> Array:
        if self._frame is not None and space != self._space:
            labels = list(self._frame.columns)
            self._table = table_of(self._frame, coordinate_columns(labels, space) or labels, self._what)
            self._space = space
        return self._table

    def encode(self, space: Space, part: slice = ALL_ROWS) -> Fields:
        return encode_points(self.table(space)[part], space.geo)
