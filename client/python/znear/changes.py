"""What a write is made of. A change is checked whole when it is made, and any run of its rows can be sent."""

from datetime import datetime, timedelta
from typing import Any, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from . import series, values
from .errors import Invalid
from .frames import packed
from .points import ALL_ROWS, Points, Space
from .queries import Area, Ids, Where, as_region, encode_filter, encode_ids
from .schema import Fields
from .values import Array

# By field: one value for all rows, or one for each; None, NaN or masked where absent. A data frame is one too.
Columns = Mapping[str, object]
Duration = float | timedelta  # a number is seconds
Moments = datetime | np.datetime64 | Sequence[datetime | np.datetime64 | None] | Array

_LIST_FOR = {"i": "ints", "f": "doubles"}
_TYPE_OF: dict[str, type] = {"i": int, "f": float, "O": str}


def _encode_column(name: str, cells: Array | None, absent: Array, part: slice) -> Fields:
    if cells is None:
        return {"name": name}
    column = {"name": name, "absent": absent[part].tobytes() if absent[part].any() else b""}
    if cells.dtype == object:
        return {**column, "texts": cells[part].tolist()}
    return {**column, _LIST_FOR[cells.dtype.kind]: packed(cells[part])}


def _named_columns(fields: Any) -> Iterable[tuple[object, object]]:
    """A Series is one column, under its own name."""
    if series.is_series(fields):
        return [(fields.name, fields)]
    if series.is_frame(fields):
        return [(label, series.column(fields, label)) for label in fields.columns]
    if not isinstance(fields, Mapping):
        raise Invalid(f"fields must map names to values, not be a {type(fields).__name__}")
    return fields.items()


def encode_settings(action: str, ttl: Duration | None, where: Where, if_absent: bool, if_newer: str | None) -> Fields:
    """What all the rows of a change share."""
    return {
        "action": action,
        "ttl_ms": None if ttl is None else values.milliseconds(ttl, 1 << 62, "ttl"),
        "where": encode_filter(where),
        "if_absent": values.flag(if_absent, "if_absent"),
        "if_newer": None if if_newer is None else values.text(if_newer, "if_newer"),
    }


class Change:
    """The same action on `count` rows."""

    def __init__(
        self,
        action: str,
        ids: Ids | None = None,
        points: ArrayLike | None = None,
        fields: Columns | None = None,
        ttl: Duration | None = None,
        expires_at: Moments | None = None,
        where: Where = None,
        if_absent: bool = False,
        if_newer: str | None = None,
    ) -> None:
        self._ids = None if ids is None else values.ids(ids)[0]
        self._points = None if points is None else Points(points)
        lengths = [] if self._ids is None else [len(self._ids)]
        lengths += [] if self._points is None else [self._points.count]
        if len(set(lengths)) > 1:
            raise Invalid(f"a change has {lengths[0]} ids, but {lengths[1]} points")
        self.count = max(lengths, default=0)
        self.takes_new_ids = ids is None and self.count > 0
        self._columns = [
            (values.text(name, "a field's name"), *values.column(cells, self.count, f"field {name!r}"))
            for name, cells in _named_columns({} if fields is None else fields)
        ]
        self._expires_at = None if expires_at is None else values.moments(expires_at, self.count, "expires_at")
        self._settings = encode_settings(action, ttl, where, if_absent, if_newer)

    @property
    def column_count(self) -> int:
        return len(self._columns)

    @property
    def field_types(self) -> dict[str, type]:
        """Of the fields that have a value in some row."""
        return {name: _TYPE_OF[cells.dtype.kind] for name, cells, _ in self._columns if cells is not None}

    def encode(self, space: Space, part: slice = ALL_ROWS) -> Fields:
        return {
            **self._settings,
            **({} if self._ids is None else encode_ids(self._ids[part])),
            "points": None if self._points is None else self._points.encode(space, part),
            "columns": [_encode_column(*column, part) for column in self._columns],
            "expires_at": None if self._expires_at is None else packed(self._expires_at[part]),
        }


def _require(value: object, what: str) -> None:
    if value is None:
        raise Invalid(f"{what} cannot be None")


class Put(Change):
    """Inserts each point, or replaces it whole. With None for ids, the rows take new ones."""

    def __init__(
        self,
        ids: Ids | None,
        points: ArrayLike,
        fields: Columns | None = None,
        *,
        ttl: Duration | None = None,
        expires_at: Moments | None = None,
        where: Where = None,
        if_absent: bool = False,
        if_newer: str | None = None,
    ) -> None:
        _require(points, "the points of a put")
        super().__init__("PUT", ids, points, fields, ttl, expires_at, where, if_absent, if_newer)


class Update(Change):
    """Sets what is given and keeps the rest. An absent value unsets its field. `upsert` inserts a missing point."""

    def __init__(
        self,
        ids: Ids,
        points: ArrayLike | None = None,
        fields: Columns | None = None,
        *,
        ttl: Duration | None = None,
        expires_at: Moments | None = None,
        where: Where = None,
        if_newer: str | None = None,
        if_at: ArrayLike | None = None,
        upsert: bool = False,
    ) -> None:
        _require(ids, "the ids of an update")
        action = "UPSERT" if values.flag(upsert, "upsert") else "UPDATE"
        if upsert:
            _require(points, "the points of an upsert")
        super().__init__(action, ids, points, fields, ttl, expires_at, where, if_newer=if_newer)
        self._if_at = None if if_at is None else Points(if_at)
        if self._if_at is not None and self._if_at.count != self.count:
            raise Invalid(f"a change has {self.count} ids, but {self._if_at.count} positions in if_at")

    def encode(self, space: Space, part: slice = ALL_ROWS) -> Fields:
        return {
            **super().encode(space, part),
            "if_at": None if self._if_at is None else self._if_at.encode(space, part),
        }


class Delete(Change):
    """Removes points by id."""

    def __init__(self, ids: Ids, *, where: Where = None) -> None:
        _require(ids, "the ids of a delete")
        super().__init__("DELETE", ids, where=where)


class DeleteWhere(Change):
    """Removes whatever is in the region and passes the filter. One of them must be given."""

    def __init__(self, region: Area = None, *, where: Where = None) -> None:
        if region is None and where is None:
            raise Invalid("give a region or a filter to delete by")
        super().__init__("DELETE_WHERE", where=where)
        self._region = as_region(region)

    def encode(self, space: Space, part: slice = ALL_ROWS) -> Fields:
        return {**self._settings, "regions": self._region.encode(space)}


def encode_claimed_values(fields: Columns | None, ttl: Duration | None, expires_at: Moments | None) -> Fields:
    """What a claim sets, which is checked and encoded as one row of an update is."""
    row = Update(0, fields=fields, ttl=ttl, expires_at=expires_at).encode(Space(geo=None))
    return {part: row[part] for part in ("columns", "ttl_ms", "expires_at")}
