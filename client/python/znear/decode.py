"""Joins the parts of an answer into arrays. Numbers never become Python objects."""

from dataclasses import replace
from itertools import chain
from typing import Any, Iterable, Sequence

import numpy as np

from .info import Info
from .packed import varints
from .queries import Origin, Region, Select
from .results import Rows, Written
from .schema import Message, enum_name
from .values import DOUBLE, ID, INT, MOMENT, Array, ma

Asked = Origin | Region

# What lies under a mask. As an array index the id fails, where 2**64 - 1 would count from the end.
_GAPS: dict[str, Any] = {"u": 2**63 - 1, "i": 0, "f": np.nan, "O": None, "M": np.datetime64("NaT", "ms")}


def numbers(pieces: Iterable[bytes], dtype: np.dtype[Any]) -> Array:
    return np.concatenate([np.frombuffer(piece, dtype) for piece in pieces] or [np.empty(0, dtype)])


def _texts(pieces: Iterable[Iterable[str]]) -> Array:
    return np.array(list(chain.from_iterable(pieces)), dtype=object)


def _masked(array: Array, gaps: Array) -> Array:
    if not gaps.any():
        return array
    array[gaps] = _GAPS[array.dtype.kind]
    masked: Array = ma.MaskedArray(array, gaps, fill_value=_GAPS[array.dtype.kind])
    return masked


def _field(columns: Sequence[Message | None], sizes: Sequence[int], declared: type | None) -> Array:
    """Each part saw its own moment, so one may lack the field, or have it from before it widened to double."""
    given = [column for column in columns if column is not None]
    dtype: np.dtype[Any] = INT if declared is int else np.dtype(object) if declared is str else DOUBLE
    if any(column.ints for column in given):
        dtype = INT
    if any(column.doubles for column in given):
        dtype = DOUBLE
    if any(column.texts for column in given):
        dtype = np.dtype(object)
    cells, absent, end = np.empty(sum(sizes), dtype), np.ones(sum(sizes), bool), 0
    for column, size in zip(columns, sizes):
        part, end = slice(end, end + size), end + size
        if column is not None and len(found := _cells(column)):
            cells[part] = found
            absent[part] = np.frombuffer(column.absent, np.uint8) if column.absent else False
    return _masked(cells, absent)


def _cells(column: Message) -> Array:
    if column.texts:
        return _texts([column.texts])
    ints = column.ints
    return np.frombuffer(ints, INT) if ints else np.frombuffer(column.doubles, DOUBLE)


def _fields(parts: Sequence[Message], sizes: Sequence[int], info: Info) -> dict[str, Array]:
    by_name = [{column.name: column for column in part.columns} for part in parts]
    names = dict.fromkeys(chain.from_iterable(by_name))
    return {name: _field([named.get(name) for named in by_name], sizes, info.fields.get(name)) for name in names}


def _points(parts: Sequence[Message], count: int, info: Info) -> Array:
    lat = numbers((part.points.lat for part in parts), DOUBLE)
    if len(lat):
        return np.column_stack([lat, numbers((part.points.lon for part in parts), DOUBLE)])
    return numbers((part.points.coordinates for part in parts), DOUBLE).reshape(count, -1 if count else info.dimension)


def _weakness(part: Message) -> tuple[int, float]:
    """Orders guarantees from the strongest: by kind, and then by bound. Only for a recall is a lower bound weaker."""
    return part.guarantee, -part.bound if enum_name(part, "guarantee") == "RECALL" else part.bound


def _query_labels(asked: Asked) -> Any:
    if asked.single:
        return None
    return range(asked.count) if asked.labels is None else asked.labels


def rows(parts: Sequence[Message], info: Info, select: Select, searched: bool, asked: Asked | None = None) -> Rows:
    """Flat columns. `info` only types those that are empty."""
    counts = [varints(part.counts) for part in parts]
    ids = numbers((part.ids for part in parts), ID)
    if not len(ids) and (info.text_ids or any(part.text_ids for part in parts)):
        ids = _texts(part.text_ids for part in parts)
    columns = {}
    if searched:
        columns["distances"] = numbers((part.distances for part in parts), DOUBLE)
    if select.points:
        columns["points"] = _points(parts, len(ids), info)
    if select.expiry:
        stamps = numbers((part.expires_at or bytes(8 * each.sum()) for part, each in zip(parts, counts)), INT)
        columns["expires_at"] = np.where(stamps == 0, _GAPS["M"], stamps.view(MOMENT))
    loosest = max(parts, key=_weakness, default=None)
    return Rows(
        ids=ids,
        counts=np.concatenate(counts or [np.empty(0, np.int64)]),
        columns=columns,
        fields=_fields(parts, [int(each.sum()) for each in counts], info) if select.fields is not False else {},
        after=parts[-1].after or None if parts else None,
        first_query=parts[0].first_query if parts else 0,
        blocks_examined=sum(part.blocks_examined for part in parts),
        points_examined=sum(part.points_examined for part in parts),
        exact_path=sum(part.exact_path for part in parts),
        guarantee=enum_name(loosest, "guarantee").lower() if loosest else "exact",
        bound=loosest.bound if loosest else 0,
        geo=select.points and (any(part.points.lat for part in parts) if len(ids) else info.geo),
        queries=None if asked is None else _query_labels(asked),
    )


def listing(parts: Sequence[Message], info: Info, select: Select, regions: Region) -> Rows:
    """A region's rows may span several parts."""
    counts = np.zeros(regions.count, np.int64)
    for part in parts:
        some = varints(part.counts)
        counts[part.first_query : part.first_query + len(some)] += some
    return replace(rows(parts, info, select, False, regions), counts=counts, first_query=0)


def aligned(flat: Rows, shape: tuple[int, ...]) -> Rows:
    """Gives each query its own place, of shape (k,) or (), and leaves gaps where it has too few rows."""
    shape = (len(flat.counts), *shape)
    width = shape[1] if len(shape) > 1 else 1
    real = None if len(flat) == shape[0] * width else (np.arange(width) < flat.counts[:, None]).reshape(shape)

    def spread(column: Array) -> Array:
        full_shape = shape + column.shape[1:]
        if real is None:
            return column.reshape(full_shape)
        cells, gaps = np.empty(full_shape, column.dtype), np.ones(full_shape, bool)
        cells[real], gaps[real] = column, ma.getmask(column)
        return _masked(cells, gaps)

    columns = {name: spread(column) for name, column in flat.columns.items()}
    if real is not None and "distances" in columns:
        columns["distances"] = np.where(real, columns["distances"], np.inf)
    fields = {name: spread(column) for name, column in flat.fields.items()}
    return replace(flat, ids=spread(flat.ids), columns=columns, fields=fields)


def totals(parts: Sequence[Message], info: Info, field: str | None) -> Array:
    """A value for each region: its count, or else its total of `field`."""
    counts = [varints(part.counts) for part in parts]
    if field is None:
        return np.concatenate(counts or [np.empty(0, np.int64)])
    return _field([part.columns[0] for part in parts], [len(each) for each in counts], info.fields.get(field))


def written(parts: Sequence[tuple[int, int, Message]]) -> Written:
    """Each part comes with the number of its first row, and how many new ids it took."""
    none = [np.empty(0, np.int64)]
    return Written(
        applied=sum(part.applied for _, _, part in parts),
        skipped=np.concatenate([varints(part.skipped_rows) + first for first, _, part in parts] or none),
        missing=np.concatenate([varints(part.missing_rows) + first for first, _, part in parts] or none),
        new_ids=numbers(((np.arange(new, dtype=ID) + ID.type(part.first_id)).tobytes() for _, new, part in parts), ID),
    )
