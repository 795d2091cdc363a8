"""What calls return."""

from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, Iterable, Iterator, NamedTuple

import numpy as np

from .column_names import axis_names
from .values import Array, ma


@dataclass(eq=False, slots=True)
class Row:
    """One point. What was not selected is None, and so is a field without a value."""

    id: int | str
    distance: float | None
    point: Array | None
    fields: dict[str, Any]
    expires_at: np.datetime64 | None
    region: Any = None  # of a zone: a Ball, a Box or a Polygon


@dataclass(eq=False)
class Rows:
    """Points, as columns that all start with the shape of `ids`. A column with gaps is a masked array."""

    ids: Array  # uint64, or str objects
    counts: Array  # how many rows answer each query, region or id
    columns: dict[str, Array]  # those of the four properties below that the reply has
    fields: dict[str, Array]
    after: str | None = None  # continues a paged search; None on its last page
    first_query: int = 0  # in a batch of a listing, the region that counts[0] is for
    blocks_examined: int = 0  # these three with Select(stats=True)
    points_examined: int = 0
    exact_path: int = 0  # queries that the kind's own structure did not answer
    guarantee: str = "exact"  # or "factor", "recall", "budget" or "edge", whose size is ...
    bound: float = 0  # ... this
    geo: bool = False
    queries: Any = None  # a label for each query or region, if the call was given many: a range or a pandas Index
    sources: Array | None = None  # in a graph, or a range over zones: for each of the counts, the point or zone

    @cached_property
    def offsets(self) -> Array:
        """In flat columns, query i has the rows from offsets[i] up to offsets[i + 1]."""
        return np.concatenate([[0], np.cumsum(self.counts)])

    @property
    def distances(self) -> Array:
        """Never masked: a gap is infinitely far."""
        return self._column("distances", "only searches have distances")

    @property
    def points(self) -> Array:
        return self._column("points", "ask for points with select=Select(points=True)")

    @property
    def expires_at(self) -> Array:
        """datetime64 in UTC; NaT for never."""
        return self._column("expires_at", "ask for expiry with select=Select(expiry=True)")

    @property
    def regions(self) -> Array:
        """Of zones: a Ball, a Box or a Polygon each."""
        return self._column("regions", "ask for regions with select=Select(regions=True)")

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        shown: list[tuple[str, Any]] = [] if self.sources is None else [("sources", self.sources)]
        shown += [("ids", self.ids), *self.columns.items(), ("fields", self.fields)]
        return f"Rows({', '.join(f'{name}={value!r}' for name, value in shown)})"

    def each(self) -> Iterator[Row]:
        """The rows one by one, query after query, without the gaps."""
        is_flat = type(self.ids) is np.ndarray and self.ids.ndim == 1 and "points" not in self.columns
        real: Any = slice(None) if is_flat else ~ma.getmaskarray(self.ids)  # Points are copied, as rows keep them.
        columns = {name: np.asarray(column)[real] for name, column in self.columns.items()}
        cells = zip(*(column[real].tolist() for column in self.fields.values()))
        nothing: Iterable[Any] = repeat(None)
        return map(
            Row,
            self.ids[real].tolist(),
            columns["distances"].tolist() if "distances" in columns else nothing,
            columns.get("points", nothing),
            (dict(zip(self.fields, row)) for row in cells) if self.fields else map(dict, repeat(())),
            (None if np.isnat(at) else at for at in columns["expires_at"]) if "expires_at" in columns else nothing,
            columns.get("regions", nothing),
        )

    def to_pandas(self) -> Any:
        """A data frame with a row for each match: `query`, `id`, `distance`, the point, its expiry and its fields.

        `query` is there if the call was given many. It has their frame's labels, or else their positions. A graph
        has `source` in its place, and so has a range over zones.
        """
        from . import data_frames

        real = ~ma.getmaskarray(self.ids)
        columns = {}
        if self.queries is not None:
            positions = np.repeat(np.arange(len(self.counts)) + self.first_query, self.counts)
            columns["query"] = positions if isinstance(self.queries, range) else self.queries.to_flat_index()[positions]
        if self.sources is not None:
            columns["source"] = np.repeat(self.sources, self.counts)
        columns["id"] = self.ids[real]
        if "distances" in self.columns:
            columns["distance"] = self.distances[real]
        if "points" in self.columns:
            columns |= zip(axis_names(self.points.shape[-1], self.geo), self.points[real].T)
        if "regions" in self.columns:
            columns["region"] = self.regions[real]
        if "expires_at" in self.columns:
            columns["expires_at"] = self.expires_at[real]
        return data_frames.build(columns, {name: cells[real] for name, cells in self.fields.items()})

    def _column(self, name: str, hint: str) -> Array:
        if name not in self.columns:
            raise AttributeError(hint)
        return self.columns[name]


@dataclass(eq=False, frozen=True)
class Pairs:
    """Points that are close: sources[i] and ids[i], of which the first is the lesser, are distances[i] apart."""

    sources: Array
    ids: Array
    distances: Array

    def __len__(self) -> int:
        return len(self.ids)

    def to_pandas(self) -> Any:
        """A data frame of `a`, `b` and `distance`."""
        from . import data_frames

        return data_frames.build({"a": self.sources, "b": self.ids, "distance": self.distances}, {})


@dataclass(eq=False, frozen=True)
class ZoneTotals:
    """A total for every zone, in the order of their ids."""

    zones: Array
    values: Array  # masked where no match has the field

    def __len__(self) -> int:
        return len(self.zones)

    def to_dict(self) -> dict[Any, Any]:
        return dict(zip(self.zones.tolist(), self.values.tolist()))

    def to_pandas(self) -> Any:
        """A data frame of `zone` and `value`."""
        from . import data_frames

        return data_frames.build({"zone": self.zones}, {"value": self.values})


@dataclass(eq=False, frozen=True)
class Written:
    """Rows count from 0 through all the changes."""

    applied: int  # rows, and points removed by DeleteWhere
    skipped: Array  # the rows whose condition did not hold
    missing: Array  # the rows of an update or a delete that found no point
    new_ids: Array  # those given to the first put that came without ids


class Exits(NamedTuple):
    """Where rays leave a polytope: a float and an int for one ray, and arrays for many."""

    distances: Any
    halfspaces: Any  # rows, counted from 0
