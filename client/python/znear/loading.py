"""Gives each column of a data frame its role in a load: a coordinate, the id, the expiry or a field."""

import inspect
import warnings
from dataclasses import dataclass
from typing import Any, Hashable, Mapping

import numpy as np

from . import column_names, series, values
from .changes import Put
from .column_names import Labels
from .errors import Invalid
from .info import Info, Tuning, encode_config
from .points import Space, coordinate_columns, table_of
from .schema import Fields
from .values import Array

_EXPIRY = "expires_at"


@dataclass(frozen=True)
class Load:
    put: Put
    coordinates: Labels
    config: Fields  # of a new index that suits it
    row_numbers: tuple[int, int] | None  # the least and the greatest id, if the ids are no more than those


def _with_named_levels(frame: Any) -> Any:
    """What set_index() took out of the columns can be chosen like the rest."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    table = frame.copy(deep=False)
    for name in named:
        table[name] = frame.index.get_level_values(name)
    return table


def _given_coordinates(labels: Labels, coords: Any, geo: bool | None) -> Labels:
    chosen = [column_names.require(labels, name) for name in (coords if values.is_collection(coords) else [coords])]
    if len(set(chosen)) < len(chosen):
        raise Invalid(f"coords names a column twice: {column_names.listed(chosen)}")
    may_be_geo = geo is not False and len(chosen) == 2
    if may_be_geo and (column_names.is_longitude(chosen[0]) or column_names.is_latitude(chosen[1])):
        raise Invalid("coords takes the latitude first, then the longitude")
    return chosen


def _ids_of_column(column: Any) -> Array:
    what = f"the ids in column {column.name!r}"
    ids = values.ids(column, what)[0]
    if not column.is_unique:
        raise Invalid(f"{what} repeat {column[column.duplicated()].tolist()[0]!r}; choose others with id=")
    return ids


def _ids_of_index(index: Any) -> Array | None:
    """None unless the labels are distinct, and all ints from 0 up or all str."""
    if index.nlevels > 1 or not index.is_unique:
        return None
    try:
        return values.ids(index)[0]
    except Invalid:
        return None


def _levels_to_caller() -> int:
    """For a warning to name the user's line."""
    frame, levels = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame, levels = frame.f_back, levels + 1
    return levels


def _choose_ids(table: Any, labels: Labels, id: Hashable | None) -> tuple[Array | None, Hashable | None]:
    """The ids, and the column that they come from."""
    if id is False:
        return None, None
    column = column_names.find(labels, "id") if id is None else column_names.require(labels, id)
    if column is not None:
        return _ids_of_column(series.column(table, column)), column
    ids = _ids_of_index(table.index)
    if ids is not None:
        return ids, table.index.name
    warnings.warn(
        "the frame's labels are not distinct ints from 0 up or str, so the ids are the rows' positions, as for iloc",
        stacklevel=_levels_to_caller(),
    )
    return np.arange(len(table), dtype=values.ID), None


def _span_of_numbers(ids: Array | None) -> tuple[int, int] | None:
    return None if ids is None or ids.dtype == object or len(ids) == 0 else (int(ids.min()), int(ids.max()))


def _expiry(column: Any) -> Any:
    """Numbers are milliseconds since 1970, as in an export."""
    if column.dtype.kind not in "iuf":
        return column
    stamps, absent = values.column(column, len(column), f"column {column.name!r}")
    if stamps is None:
        return None
    if ((stamps < values.EARLIEST_EXPIRY) & ~absent).any():
        raise Invalid(f"column {column.name!r} has a time before 1973; it takes milliseconds since 1970, not seconds")
    return np.where(absent, np.datetime64("NaT", "ms"), stamps.astype(values.INT).view(values.MOMENT))


def _fields(table: Any, chosen: Labels) -> dict[str, Any]:
    fields, labels = {}, list(table.columns)
    for label in chosen:
        name = column_names.field_of_column(label, labels)
        if name in fields:
            raise Invalid(f"the frame has two columns for the field {name!r}")
        fields[name] = series.column(table, label)
    return fields


def plan(frame: Any, info: Info | None, space: Space, coords: Any, id: Hashable | None, ids: Any, fields: Any) -> Load:
    """Checks the whole frame, and sends nothing. `info` is None if there is no such index yet."""
    if id is not None and ids is not None:
        raise Invalid("give either id, which names a column, or ids")
    if isinstance(ids, str) and ids in frame.columns:
        raise Invalid(f"ids takes the ids themselves; name their column with id={ids!r}")
    table = _with_named_levels(frame)
    labels = list(table.columns)
    ids_were_chosen = ids is not None or id is not None
    ids, id_column = _choose_ids(table, labels, id) if ids is None else (values.ids(ids)[0], None)
    row_numbers = None if ids_were_chosen or id_column is not None else _span_of_numbers(ids)

    axes = coordinate_columns(labels, space) if coords is None else _given_coordinates(labels, coords, space.geo)
    axes = axes or [label for label in frame.columns if label != id_column]
    points = table_of(table, axes, "frame")
    if info is not None and points.shape[1] != info.dimension:
        raise Invalid(
            f"the columns {column_names.listed(axes)} make {points.shape[1]} coordinates, "
            f"but the index has {info.dimension}; choose with coords="
        )

    expires_at = None
    if fields is None:
        taken = {id_column, *axes}
        others = [label for label in labels if label not in taken]
        expiry = column_names.find(others, _EXPIRY)
        if expiry is not None and not (info and expiry in info.fields):
            others.remove(expiry)
            expires_at = _expiry(table[expiry])
        fields = _fields(table, others)
    elif not isinstance(fields, Mapping) and not series.is_frame(fields) and not series.is_series(fields):
        fields = _fields(table, [column_names.require(labels, name) for name in values.names(fields, "fields")])

    put = Put(ids, points, fields, expires_at=expires_at)
    geo = len(axes) == 2 and column_names.is_latitude(axes[0]) and column_names.is_longitude(axes[1])
    text_ids = ids is not None and ids.dtype == object
    config = encode_config(points.shape[1], "geo" if geo else "l2", None, text_ids, put.field_types, (), Tuning(), None)
    return Load(put, axes, config, row_numbers)
