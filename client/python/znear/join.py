"""Joins the replies of one answer as they come, so that little but the answer itself is ever held."""

from typing import Any, Iterable

import numpy as np

from . import decode
from .errors import Unavailable
from .info import Info
from .packed import varints
from .queries import Select
from .results import Pairs, Rows
from .schema import Message, Reply
from .values import DOUBLE, INT, Array

_GUARANTEES = ["exact", "factor", "recall", "budget", "edge"]  # from the strongest
_FAST_GROWTH_BYTES = 1 << 30


class _Growing:
    """An array that is appended to. Its spare room takes no memory until it is written."""

    def __init__(self) -> None:
        self.size = 0
        self._array: Any = None

    def append(self, cells: Array, expected: int = 0) -> None:
        """`expected` is a guess at the final size."""
        if self.size == 0:  # An empty part may be of any type.
            self._array = np.empty((max(expected, len(cells)), *cells.shape[1:]), cells.dtype)
        if len(cells) == 0:
            return
        if (cells.dtype, cells.shape[1:]) != (self._array.dtype, self._array.shape[1:]):
            raise Unavailable("the index was replaced during the call")
        end = self.size + len(cells)
        if end > len(self._array):
            factor = 8 if self._array.nbytes < _FAST_GROWTH_BYTES and cells.dtype != object else 1.5
            grown = np.empty((int(end * factor), *cells.shape[1:]), cells.dtype)
            grown[: self.size] = self._array[: self.size]
            self._array = grown
        self._array[self.size : end] = cells
        self.size = end

    def add_to_last(self, number: int) -> None:
        self._array[self.size - 1] += number

    def finish(self) -> Array:
        array: Array = self._array
        array.resize((self.size, *array.shape[1:]), refcheck=False)
        return array


def _weakness(guarantee: str, bound: float) -> tuple[int, float]:
    """Orders guarantees from the strongest: by kind, and then by bound. Only for a recall is a lower bound weaker."""
    kind = _GUARANTEES.index(guarantee) if guarantee in _GUARANTEES else len(_GUARANTEES)
    return kind, -bound if guarantee == "recall" else bound


class Joiner:
    """`expected` is about how many rows will come, if that is known."""

    def __init__(
        self, info: Info, select: Select, searched: bool, expected: int = 0, has_sources: bool = False
    ) -> None:
        self._has_sources = has_sources
        self._info, self._select, self._searched, self._expected = info, select, searched, expected
        self._ids, self._counts, self._sources = _Growing(), _Growing(), _Growing()
        self._columns: dict[str, _Growing] = {}
        self._fields: list[Iterable[Message]] = []
        self._sizes: list[int] = []
        self._guarantee, self._geo = ("exact", 0.0), info.geo
        self._stats: dict[int, tuple[int, int, int]] = {}  # by request; a stream's count from its start

    @property
    def query_count(self) -> int:
        return self._counts.size

    def add(self, part: Message, first_query: int = 0) -> None:
        """`first_query` is the number, in the whole, of the first query of the part's request."""
        ids = decode.ids(part.ids, part.text_ids, self._info)
        self._ids.append(ids, self._expected)
        for name, cells in decode.columns(part, len(ids), self._info, self._select, self._searched).items():
            self._columns.setdefault(name, _Growing()).append(cells, self._expected)
        if self._select.fields is not False:
            self._fields.append(part.columns)
            self._sizes.append(len(ids))
        if self._select.points and len(ids):
            self._geo = bool(part.points.lat)
        self._add_queries(part, first_query + part.first_query)
        self._guarantee = max(self._guarantee, decode.guarantee(part), key=lambda given: _weakness(*given))
        self._stats[first_query] = part.blocks_examined, part.points_examined, part.exact_path

    def _add_queries(self, part: Message, first: int) -> None:
        """A query's rows may span several parts, and one that has none may be in no part."""
        counts, sources = varints(part.counts), decode.ids(part.sources, part.text_sources, self._info)
        if len(counts) and first < self.query_count:
            self._counts.add_to_last(counts[0])
            counts, sources = counts[1:], sources[1:]
        self._pad_counts(first)
        self._counts.append(counts)
        self._sources.append(sources)

    def _pad_counts(self, size: int) -> None:
        if self.query_count < size:
            self._counts.append(np.zeros(size - self.query_count, INT))

    def _empty_part(self) -> Message:
        """It gives an answer without parts its columns."""
        names = self._info.fields if self._select.fields is True else self._select.fields or ()
        return Reply(rows={"columns": [{"name": name} for name in names]}).rows

    def finish(self, asked: decode.Asked | None = None) -> Rows:
        """Flat columns."""
        if not self._stats:
            self.add(self._empty_part())
        self._pad_counts(asked.count if asked else 0)
        columns = {name: cells.finish() for name, cells in self._columns.items()}
        found = Rows(self._ids.finish(), self._counts.finish(), columns, {})
        found.fields = decode.fields(self._fields, self._sizes, self._info)
        found.sources = self._sources.finish() if self._has_sources else None
        found.guarantee, found.bound = self._guarantee
        found.blocks_examined, found.points_examined, found.exact_path = map(sum, zip(*self._stats.values()))
        found.geo, found.queries = self._select.points and self._geo, decode.query_labels(asked)
        return found


class PairJoiner:
    def __init__(self, info: Info) -> None:
        self._info = info
        self._sources, self._ids, self._distances = _Growing(), _Growing(), _Growing()

    @property
    def row_count(self) -> int:
        return self._ids.size

    def add(self, part: Message) -> "PairJoiner":
        self._sources.append(np.repeat(decode.ids(part.sources, part.text_sources, self._info), varints(part.counts)))
        self._ids.append(decode.ids(part.ids, part.text_ids, self._info))
        self._distances.append(np.frombuffer(part.distances, DOUBLE))
        return self

    def finish(self) -> Pairs:
        """After at least one part."""
        return Pairs(self._sources.finish(), self._ids.finish(), self._distances.finish())
