"""Turns replies into arrays. Numbers never become Python objects."""

from dataclasses import replace
from itertools import chain
from typing import Any, Iterable, Sequence

import numpy as np

from .info import Info
from .packed import varints
from .queries import Origin, Region, Select, Zones
from .results import Rows, Written, ZoneTotals
from .schema import Message, enum_name
from .values import DOUBLE, ID, INT, MOMENT, Array, ma
from .zone_regions import decode_zone_regions

Asked = Origin | Region

# What lies under a mask. As an array index the id fails, where 2**64 - 1 would count from the end.
_GAPS: dict[str, Any] = {"u": 2**63 - 1, "i": 0, "f": np.nan, "O": None, "M": np.datetime64("NaT", "ms")}


def _end_to_end(arrays: Sequence[Array], dtype: np.dtype[Any]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays or [np.empty(0, dtype)])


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
    if len(columns) == 1 and (only := columns[0]) is not None and not only.absent and len(whole := _cells(only)):
        return whole.copy()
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
    if ints := column.ints:
        return np.frombuffer(ints, INT)
    doubles = column.doubles
    return np.frombuffer(doubles, DOUBLE) if doubles or not column.texts else _texts([column.texts])


def fields(by_part: Sequence[Iterable[Message]], sizes: Sequence[int], info: Info) -> dict[str, Array]:
    """From the columns of each part, which has so many rows."""
    by_name = [{column.name: column for column in columns} for columns in by_part]
    names = dict.fromkeys(chain.from_iterable(by_name))
    return {name: _field([named.get(name) for named in by_name], sizes, info.fields.get(name)) for name in names}


def ids(numbers: bytes, texts: Sequence[str], info: Info) -> Array:
    """`info` only types a list that is empty."""
    return np.frombuffer(numbers, ID) if numbers or not (texts or info.text_ids) else np.array(texts[:], object)


def _points(part: Message, count: int, info: Info) -> Array:
    points = part.points
    if lat := points.lat:
        return np.column_stack([np.frombuffer(lat, DOUBLE), np.frombuffer(points.lon, DOUBLE)])
    return np.frombuffer(points.coordinates, DOUBLE).reshape(count, -1 if count else info.dimension)


def columns(part: Message, count: int, info: Info, select: Select, searched: bool) -> dict[str, Array]:
    """Those of Rows.columns, which may be read-only views."""
    found = {"distances": np.frombuffer(part.distances, DOUBLE)} if searched else {}
    if select.points:
        found["points"] = _points(part, count, info)
    if select.regions:
        found["regions"] = decode_zone_regions(part.regions, count)
    if select.expiry:
        stamps = np.frombuffer(part.expires_at or bytes(8 * count), INT)
        found["expires_at"] = np.where(stamps == 0, _GAPS["M"], stamps.view(MOMENT))
    return found


def guarantee(part: Message) -> tuple[str, float]:
    return enum_name(part, "guarantee").lower(), part.bound


def query_labels(asked: Asked | None) -> Any:
    if asked is None or asked.single:
        return None
    return range(asked.count) if asked.labels is None else asked.labels


def rows(part: Message, info: Info, select: Select, searched: bool, asked: Asked | None = None) -> Rows:
    """The flat columns of one reply. Single searches spend much of their time here."""
    numbers = part.ids
    found = np.frombuffer(bytearray(numbers), ID) if numbers else ids(numbers, part.text_ids, info).copy()
    if select.points or select.regions or select.expiry or not searched:
        found_columns = {
            name: cells.copy() for name, cells in columns(part, len(found), info, select, searched).items()
        }
    else:
        found_columns = {"distances": np.frombuffer(bytearray(part.distances), DOUBLE)}
    made = Rows(found, varints(part.counts), found_columns, {})
    if select.fields is not False:
        made.fields = {
            column.name: _field([column], [len(found)], info.fields.get(column.name)) for column in part.columns
        }
    if select.points:
        made.geo = bool(part.points.lat) if len(found) else info.geo
    if select.stats:
        made.blocks_examined, made.points_examined = part.blocks_examined, part.points_examined
        made.exact_path = part.exact_path
    if isinstance(asked, Zones):
        made.sources = ids(part.sources, part.text_sources, info).copy()
    if part.guarantee:
        made.guarantee, made.bound = guarantee(part)
    if asked is not None:
        made.after, made.first_query, made.queries = part.after or None, part.first_query, query_labels(asked)
    return made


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
        return _end_to_end(counts, INT)
    return _field([part.columns[0] for part in parts], [len(each) for each in counts], info.fields.get(field))


def zone_totals(parts: Sequence[Message], info: Info, field: str | None, zones: Info) -> ZoneTotals:
    """The server gives the zones in no order."""
    parts = [part for part in parts if part.counts]
    found = _end_to_end([ids(part.sources, part.text_sources, zones) for part in parts], ids(b"", [], zones).dtype)
    order = np.argsort(found, kind="stable")
    return ZoneTotals(found[order], totals(parts, info, field)[order])


def _counting(first: int, count: int) -> Array:
    counted = np.arange(count, dtype=ID)
    counted += ID.type(first)
    return counted


_NO_ROWS, _NO_IDS = np.empty(0, INT), np.empty(0, ID)
_ROW_APPLIED = Written(1, _NO_ROWS, _NO_ROWS, _NO_IDS)  # Its arrays are empty, so callers can share it.


def written_row(part: Message) -> Written:
    """For a write of one row that has an id."""
    return _ROW_APPLIED if part.applied else written([(0, 0, part)])


def written(parts: Sequence[tuple[int, int, Message]]) -> Written:
    """Each part comes with the number of its first row, and how many new ids it took."""
    return Written(
        applied=sum(part.applied for _, _, part in parts),
        skipped=_end_to_end([varints(part.skipped_rows) + first for first, _, part in parts], INT),
        missing=_end_to_end([varints(part.missing_rows) + first for first, _, part in parts], INT),
        new_ids=_end_to_end([_counting(part.first_id, new) for _, new, part in parts], ID),
    )
