"""Everything that can be asked of one index."""

import secrets
import time
from contextlib import closing
from typing import Any, Callable, Generator, Hashable, Iterable, Iterator, Mapping, Sequence, TypeVar, cast

from numpy.typing import ArrayLike

from . import batches, decode, loading, one_point, series, values
from .changes import Change, Columns, Delete, DeleteWhere, Duration, Moments, Put, Update, encode_claimed_values
from .connection import Connection
from .errors import Error, Exists, Invalid, Limit, NotFound, Timeout
from .events import WatchQuery
from .info import Info, Tuning, decode_info, differences, encode_config
from .join import Joiner, PairJoiner
from .points import ALL_ROWS, Space
from .progress import Progress, Reporter, end_report, reporter
from .queries import (
    EVERYTHING,
    NOTHING,
    Area,
    Filter,
    Grid,
    Id,
    Ids,
    Origin,
    Region,
    Select,
    Selection,
    Where,
    Zones,
    as_region,
    as_select,
    encode_accuracy,
    encode_confine,
    encode_filter,
    encode_grid,
    encode_ids,
    encode_search,
)
from .results import Pairs, Row, Rows, Written, ZoneTotals
from .schema import Fields, Message
from .watcher import Watch

T = TypeVar("T")
Found = TypeVar("Found", Rows, Pairs)

_FEW_ROWS, _MANY_ROWS, _BULK_ROWS = 32, 8192, 1 << 19  # first grants of credit
_EXPECTED_K = 64  # a greater k may be meant as no limit, so room is made only as the rows come
_MOST_K = 1 << 20  # as the server allows nearest()
_MOST_GAPS = 1 << 27  # in a graph, for neighbours that cannot exist


class Index:
    """A name on the server, whether or not an index has it yet. On a geo index a point is (latitude, longitude)."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self.name = values.text(name, "an index's name")

    def __repr__(self) -> str:
        return f"Index({self.name!r})"

    # ---- The index itself ----

    def create(
        self,
        dimension: int | None = None,
        *,
        metric: str = "l2",
        kind: str | None = None,
        text_ids: bool = False,
        fields: Mapping[str, type] | None = None,
        indexed: Sequence[str] = (),
        tuning: Tuning = Tuning(),
        precision: str | None = None,
        exist_ok: bool = False,
        replace: bool = False,
    ) -> "Index":
        """`metric` is l2, l1, linf, pN, cosine, dot or geo, which needs no dimension. `fields` are int, float or str.
        Under dot a distance is minus the inner product, and so may be negative.
        `precision` is double, the default, or single, which lets vectors be rounded to float32.

        If the name is taken, `exist_ok` keeps an index that fits these settings, and `replace` drops whatever has it.
        """
        config = encode_config(dimension, metric, kind, text_ids, fields, indexed, tuning, precision)
        return self.create_as(config, exist_ok, replace)

    def create_as(self, config: Fields, exist_ok: bool, replace: bool) -> "Index":
        """As create(), from the protocol's Config."""
        exist_ok, replace = values.flag(exist_ok, "exist_ok"), values.flag(replace, "replace")
        if exist_ok and replace:
            raise Invalid("give exist_ok or replace, not both")
        try:
            self._create(config)
        except Exists:
            if replace:
                self._replace(config)
            elif not exist_ok:
                raise
            elif found := differences(self.info(), config):
                raise Exists(f"{self.name!r} exists, but {', and '.join(found)}") from None
        return self

    def _create(self, config: Fields) -> None:
        self._connection.info_cache.pop(self.name, None)
        self._call("done", create=config)
        self._connection.loaded_from.pop(self.name, None)

    def _replace(self, config: Fields) -> None:
        """Only the server can judge the settings, so they are tried under another name before anything is dropped."""
        trial = Index(self._connection, f"{self.name[:100]}.trial-{secrets.token_hex(8)}")
        trial._create(config)
        trial.drop()
        self.drop()
        self._create(config)

    def drop(self) -> None:
        self._connection.info_cache.pop(self.name, None)
        self._connection.loaded_from.pop(self.name, None)
        self._call("done", drop={})

    def info(self) -> Info:
        info = self._connection.info_cache[self.name] = decode_info(self._call("indexes", info={}).indexes[0])
        return info

    def settle(self, timeout: float = 600) -> Info:
        """Waits until the server has built the index from all but a hundredth of its points, for full speed."""
        deadline = time.monotonic() + timeout
        while (info := self.info()).pending > info.points // 100:
            if time.monotonic() > deadline:
                raise Timeout(f"{info.pending} changes to {self.name!r} are still pending")
            time.sleep(0.02)
        return info

    # ---- Writes ----

    def write(self, *changes: Change) -> Written:
        """Applies the changes in order, all or none. More than fits in one frame is a Limit."""
        for change in changes:
            _require_change(change)
        space = self._space(self._known())
        written = self._call("written", write={"changes": [change.encode(space) for change in changes]})
        return decode.written([(0, next((change.count for change in changes if change.takes_new_ids), 0), written)])

    def put(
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
    ) -> Written:
        """Inserts each point, or replaces it whole. With None for ids, the rows take new ones."""
        return self.write(
            Put(
                ids, points, fields, ttl=ttl, expires_at=expires_at, where=where, if_absent=if_absent, if_newer=if_newer
            )
        )

    def update(
        self,
        ids: Ids,
        points: ArrayLike | None = None,
        fields: Columns | None = None,
        *,
        ttl: Duration | None = None,
        expires_at: Moments | None = None,
        where: Where = None,
        if_newer: str | None = None,
        upsert: bool = False,
    ) -> Written:
        """Sets what is given and keeps the rest. An absent value unsets its field. `upsert` inserts a missing point."""
        return self.write(
            Update(ids, points, fields, ttl=ttl, expires_at=expires_at, where=where, if_newer=if_newer, upsert=upsert)
        )

    def claim(
        self,
        point: ArrayLike,
        fields: Columns | None = None,
        *,
        k: int = 1,
        within: float | None = None,
        region: Area = None,
        where: Where = None,
        ttl: Duration | None = None,
        expires_at: Moments | None = None,
        select: Selection = NOTHING,
    ) -> Rows:
        """Updates the k nearest matches in one write, and gives them as updated, nearest first.

        No two claims get the same point, unless it still matches after the first.
        """
        origin, chosen, info = Origin(point, None), as_select(select), self._known()
        if not origin.single:
            raise Invalid("a claim starts from one point")
        search = encode_search(self._cap(within), where, chosen, None, {}) | self._confine(region)
        query = {"k": values.positive(k, "k"), **search, **origin.encode(self._space(info))}
        claimed = self._call("rows", claim={"query": query, **encode_claimed_values(fields, ttl, expires_at)})
        return decode.rows(claimed, info, chosen, True, origin)

    def delete(self, ids: Ids, *, where: Where = None) -> Written:
        return self.write(Delete(ids, where=where))

    def delete_where(self, region: Area = None, *, where: Where = None) -> Written:
        """Removes whatever is in the region and passes the filter. One of them must be given."""
        return self.write(DeleteWhere(region, where=where))

    def bulk(self, change: Change, progress: Progress = None) -> Written:
        """Writes a change of any size as several batches.

        `progress` is told the rows acknowledged after each, or if True shows them. An Error has that number as `done`.
        """
        if _require_change(change).count == 0:
            return self.write(change)
        info = self.info()
        space, parts, done = self._space(info), [], 0
        first = batches.first_rows(info.dimension + change.column_count + 1) if info.points == 0 else None
        report = reporter(progress, change.count, "rows")

        def request_for(part: slice) -> Fields:
            return {"index": self.name, "write": {"changes": [change.encode(space, part)]}}

        try:
            for part, written in batches.write(self._connection, change.count, request_for, first):
                done = part.stop
                parts.append((part.start, done - part.start if change.takes_new_ids else 0, written))
                if report:
                    report(done)
        except Error as error:
            error.done = done
            raise
        return decode.written(parts)

    def load(
        self,
        points: ArrayLike,
        *,
        ids: Ids | None = None,
        fields: Columns | Sequence[str] | None = None,
        progress: Progress = None,
        coords: Hashable | Sequence[Hashable] | None = None,
        id: Hashable | None = None,
    ) -> Written:
        """A bulk put of an array or a data frame. In a new index, an array's rows without ids are numbered from 0.

        A frame makes the index if it is missing. Its columns are chosen by their names, unless `coords`, `id` and
        `fields` name them. Without a column for ids they are the frame's labels; `id=False` takes new ones.
        """
        if not series.is_frame(points):
            if coords is not None or id is not None:
                raise Invalid("coords and id name the columns of a data frame")
            return self.bulk(Put(ids, points, cast(Columns | None, fields)), progress)
        try:
            info = self.info()
        except NotFound:
            info = None
        load = loading.plan(points, info, self._space(info) if info else Space(geo=None), coords, id, ids, fields)
        if info is None:
            self.create(**load.settings, exist_ok=True)
        elif (
            load.row_numbers
            and not info.text_ids
            and self.any(where=Filter("id >= $1 and id <= $2", *load.row_numbers))
        ):
            raise Invalid(
                "the frame has no ids of its own, and its row numbers fall among those in the index; "
                "give id=False to add its rows, or ids=frame.index to replace points, or drop() the index first"
            )
        try:
            written = self.bulk(load.put, progress)
        except Invalid:
            if info is None and self.info().points == 0:  # It would bind the next attempt to this one's mistake.
                self.drop()
            raise
        self._connection.loaded_from[self.name] = [label for label in load.coordinates if isinstance(label, str)]
        return written

    # ---- Reads ----

    def get(self, ids: Ids, *, select: Selection = EVERYTHING) -> Rows:
        """For a list, a row for each id, masked where there is no such point. For one id, one row or none."""
        (wanted, single), chosen = values.ids(ids), as_select(select)
        info = self._info_for(len(wanted))
        options = {"select": chosen.encode()}

        def request_for(part: slice) -> Fields:
            return {"index": self.name, "get": {**options, **encode_ids(wanted[part])}}

        if single:
            return decode.rows(self._connection.call(request_for(ALL_ROWS), "rows"), info, chosen, searched=False)
        found = Joiner(info, chosen, searched=False)
        for first, part in batches.read(self._connection, len(wanted), 1, request_for):
            found.add(part, first)
        return decode.aligned(found.finish(), ())

    def nearest(
        self,
        points: ArrayLike | None = None,
        k: int = 10,
        *,
        near_id: Id | None = None,
        within: float | None = None,
        region: Area = None,
        where: Where = None,
        select: Selection = NOTHING,
        paged: bool = False,
        after: str | None = None,
        eps: float | None = None,
        recall: float | None = None,
        checks: int | None = None,
        progress: Progress = None,
    ) -> Rows:
        """The k nearest, by distance and then id. One of `eps`, `recall` and `checks` allows an approximate answer.

        For one point, or `near_id`, the columns hold just the matches. For (n, d) points they have the shape (n, k):
        where a query has fewer than k matches, the distance is infinity and the other columns are masked.
        `progress` is told the queries answered so far, or if True shows them.
        """
        cap = self._cap(within)
        if near_id is None and region is None and paged is False and after is None and progress is None:
            if (plain := self._nearest_to_one(points, k, cap, where, select, eps, recall, checks)) is not None:
                return plain
        origin, chosen, k = Origin(points, near_id), as_select(select), values.positive(k, "k")
        paged = values.flag(paged, "paged") or after is not None
        if paged and not origin.single:
            raise Invalid("a paged search starts from one point")
        accuracy = encode_accuracy(eps, recall, checks)
        options = {
            "k": k,
            "paged": paged,
            **encode_search(cap, where, chosen, after, accuracy),
            **self._confine(region),
        }
        info = self._info_for(origin.count)
        space, report = self._space(info), reporter(progress, origin.count, "queries")
        parts = self._search(
            "nearest", info, origin.count, k, lambda part: {**options, **origin.encode(space, part)}, report
        )
        if origin.single:
            [(_, only)] = parts
            return decode.rows(only, info, chosen, True, origin)
        found = Joiner(info, chosen, searched=True, expected=origin.count * min(k, _EXPECTED_K))
        for first, part in parts:
            found.add(part, first)
        return decode.aligned(found.finish(origin), (k,))

    def _nearest_to_one(
        self, point: Any, k: int, within: float | None, where: Where, select: Any, *accuracy: Any
    ) -> Rows | None:
        """None if the arguments are not plain enough for a template."""
        numbers = one_point.coordinates_of(point)
        if numbers is None:
            return None
        connection, info = self._connection, self._known()
        bound, text = (where, None) if isinstance(where, Filter) else (None, where)
        select = () if select is NOTHING else tuple(select) if type(select) is list else select
        floats = one_point.has_floats(point)
        try:
            template = one_point.template(
                connection.envelope, self.name, info.geo, len(numbers), floats, k, within, text, select, *accuracy
            )
        except TypeError:  # An argument cannot be a key.
            return None
        return decode.rows(connection.call_prepared(template.frame(numbers, bound)), info, template.select, True)

    def within(
        self,
        points: ArrayLike | None = None,
        r: float | None = None,
        *,
        near_id: Id | None = None,
        region: Area = None,
        where: Where = None,
        select: Selection = NOTHING,
        progress: Progress = None,
    ) -> Rows:
        """All that is at most `r` from each point, nearest first, in flat columns that `offsets` divides."""
        origin, chosen = Origin(points, near_id), as_select(select)
        info = self._info_for(origin.count)
        options = encode_search(self._distance(r, "r"), where, chosen, None, {}) | self._confine(region)
        space, report = self._space(info), reporter(progress, origin.count, "queries")

        def open_for(part: slice) -> Generator[Message, None, None]:
            return self._open("within", {**options, **origin.encode(space, part)}, _BULK_ROWS, _as_it_is)

        found = Joiner(info, chosen, searched=True)
        for part, stream in batches.streams(origin.count, info.dimension, open_for):
            with closing(stream):
                for rows in stream:
                    found.add(rows, part.start)
                    if report and found.query_count < part.stop:
                        report(found.query_count)
            if report:
                report(part.stop)
        return found.finish(origin)

    def graph(
        self,
        k: int = 10,
        *,
        within: float | None = None,
        region: Area = None,
        where: Where = None,
        select: Selection = NOTHING,
        eps: float | None = None,
        recall: float | None = None,
        checks: int | None = None,
        progress: Progress = None,
    ) -> Rows:
        """The k nearest others of every point, as nearest() gives them for the points in `sources`.

        Those come in the order of the index. `where` chooses both the sources and their neighbours.
        """
        chosen, k, info = as_select(select), values.positive(k, "k"), self.info()
        if k > _MOST_K or info.points * (k - info.points) > _MOST_GAPS:
            raise Limit(f"a graph has k columns, and k = {k} is too many for an index of {info.points} points")
        options = {
            "k": k,
            **encode_search(self._cap(within), where, chosen, None, encode_accuracy(eps, recall, checks)),
            **self._confine(region),
        }
        report = reporter(progress, info.points if where is None else None, "points")
        expected = info.points * min(k, _EXPECTED_K) if where is None else 0
        found = Joiner(info, chosen, searched=True, expected=expected, has_sources=True)
        with closing(self._open("graph", options, _BULK_ROWS, _as_it_is)) as stream:
            for rows in stream:
                found.add(rows)
                if report:
                    report(found.query_count)
        end_report(report, found.query_count)
        return decode.aligned(found.finish(), (k,))

    def pairs(self, r: float, *, region: Area = None, where: Where = None, progress: Progress = None) -> Pairs:
        """Every two points that are at most `r` apart, once, in no order. `progress` is told the pairs so far."""
        report, found = reporter(progress, None, "pairs"), PairJoiner(self._known())
        with closing(self._open_pairs(r, region, where, _as_it_is)) as stream:
            for rows in stream:
                found.add(rows)
                if report:
                    report(found.row_count)
        end_report(report, found.row_count)
        return found.finish()

    def pairs_batches(self, r: float, *, region: Area = None, where: Where = None) -> Generator[Pairs, None, None]:
        """As pairs(), but batch by batch, for more than memory holds. Closing the generator cancels it."""
        info = self._known()
        return self._open_pairs(r, region, where, lambda part: _unless_empty(PairJoiner(info).add(part).finish()))

    def _open_pairs(
        self, r: float, region: Area, where: Where, unpack: Callable[[Message], Iterable[T]]
    ) -> Generator[T, None, None]:
        options = encode_search(self._distance(r, "r"), where, NOTHING, None, {}) | self._confine(region)
        return self._open("pairs", options, _BULK_ROWS, unpack)

    def stream(
        self,
        point: ArrayLike | None = None,
        *,
        near_id: Id | None = None,
        limit: int | None = None,
        within: float | None = None,
        region: Area = None,
        where: Where = None,
        select: Selection = NOTHING,
        eps: float | None = None,
        recall: float | None = None,
        checks: int | None = None,
    ) -> Generator[Row, None, None]:
        """Every match, nearest first, from a snapshot taken now. Closing the generator cancels the stream."""
        accuracy = encode_accuracy(eps, recall, checks)
        return self._stream(
            Origin(point, near_id), limit, within, region, where, as_select(select), accuracy, Rows.each
        )

    def stream_batches(
        self,
        point: ArrayLike | None = None,
        *,
        near_id: Id | None = None,
        limit: int | None = None,
        within: float | None = None,
        region: Area = None,
        where: Where = None,
        select: Selection = NOTHING,
        eps: float | None = None,
        recall: float | None = None,
        checks: int | None = None,
    ) -> Generator[Rows, None, None]:
        """As stream(), in columns."""
        accuracy = encode_accuracy(eps, recall, checks)
        return self._stream(
            Origin(point, near_id), limit, within, region, where, as_select(select), accuracy, _unless_empty
        )

    def range(self, region: Area = None, *, where: Where = None, select: Selection = NOTHING) -> Rows:
        """The matches of each region in turn, in no order. `counts` says how many each has.

        The zones of a set come in no order either, and `sources` has their ids.
        """
        region, chosen, info = as_region(region), as_select(select), self._known()
        found = Joiner(info, chosen, searched=False, has_sources=isinstance(region, Zones))
        with closing(self._list(region, where, chosen, _as_it_is)) as stream:
            for part in stream:
                found.add(part)
        return found.finish(None if isinstance(region, Zones) else region)

    def export(
        self, region: Area = None, *, where: Where = None, select: Selection = EVERYTHING
    ) -> Generator[Rows, None, None]:
        """As range(), but batch by batch, from a snapshot taken now. Closing the generator cancels it."""
        regions, chosen, info = as_region(region), as_select(select), self._known()
        return self._list(
            regions, where, chosen, lambda part: _unless_empty(decode.rows(part, info, chosen, False, regions))
        )

    def watch(
        self,
        region: Area = None,
        *,
        zones: str | Zones | None = None,
        point: ArrayLike | None = None,
        near_id: Id | None = None,
        k: int | None = None,
        within: float | None = None,
        where: Where = None,
        select: Selection = NOTHING,
        moves: bool = False,
    ) -> Watch:
        """The changes in a region, in the zones of a set, or among the nearest to `point` or `near_id`, as events."""
        return Watch(self._connection, self, WatchQuery(region, zones, point, near_id, k, within, where, select, moves))

    # ---- Totals: a value for one region or none, an array for many, a table for a `grid`, ZoneTotals for zones ----

    def count(self, region: Area = None, *, where: Where = None, grid: Grid = None) -> Any:
        return self._total("COUNT", None, region, where, grid)

    def any(self, region: Area = None, *, where: Where = None, grid: Grid = None) -> Any:
        found = self._total("ANY", None, region, where, grid)
        return ZoneTotals(found.zones, found.values > 0) if isinstance(found, ZoneTotals) else found > 0

    def sum(self, field: str, region: Area = None, *, where: Where = None, grid: Grid = None) -> Any:
        """None, or masked, where no match has a value. So are min() and max()."""
        return self._total("SUM", values.text(field, "the field"), region, where, grid)

    def min(self, field: str, region: Area = None, *, where: Where = None, grid: Grid = None) -> Any:
        return self._total("MIN", values.text(field, "the field"), region, where, grid)

    def max(self, field: str, region: Area = None, *, where: Where = None, grid: Grid = None) -> Any:
        return self._total("MAX", values.text(field, "the field"), region, where, grid)

    # ---- Requests ----

    def _known(self) -> Info:
        """Geo points have a form of their own on the wire. The server refuses the wrong one, so stale is safe."""
        return self._connection.info_cache.get(self.name) or self.info()

    def _info_for(self, queries: int) -> Info:
        """Without queries no reply names the fields, so the answer takes them from an Info that is fresh."""
        return self._known() if queries else self.info()

    def _distance(self, value: Any, what: str) -> float:
        """Only dot has negative distances. A refusal asks the server first, as the index may have been replaced."""
        number = values.signed_real(value, what)
        if number >= 0 or self._known().metric == "dot" or self.info().metric == "dot":
            return number
        return values.real(value, what)

    def _cap(self, within: float | None) -> float | None:
        return None if within is None else self._distance(within, "within")

    def _confine(self, region: Area) -> Fields:
        return {} if region is None else encode_confine(region, self._space(self._known()))

    def _space(self, info: Info) -> Space:
        return Space(info.geo, self._connection.loaded_from.get(self.name, ()))

    def _call(self, result: str, **request: Fields) -> Message:
        return self._connection.call({"index": self.name, **request}, result)

    def _search(
        self,
        op: str,
        info: Info,
        count: int,
        rows_each: int,
        encode: batches.RequestFor,
        report: Reporter | None = None,
    ) -> Iterator[tuple[int, Message]]:
        """A read whose queries may each cost anything up to a scan of the index."""

        def request_for(part: slice) -> Fields:
            return {"index": self.name, op: encode(part)}

        first = batches.first_searches(info.dimension)
        return batches.read(self._connection, count, rows_each, request_for, first=first, report=report)

    def _open(
        self, op: str, options: Fields, credit: int, unpack: Callable[[Message], Iterable[T]]
    ) -> Generator[T, None, None]:
        request = {"index": self.name, op: {**options, "credit": credit}}
        return self._connection.stream(request, "rows", batches.Window(credit).credit, unpack)

    def _stream(
        self,
        origin: Origin,
        limit: int | None,
        within: float | None,
        region: Area,
        where: Where,
        select: Select,
        accuracy: Fields,
        unpack: Callable[[Rows], Iterable[T]],
    ) -> Generator[T, None, None]:
        if origin.count != 1:
            raise Invalid("a stream starts from one point")
        k, info = 0 if limit is None else values.positive(limit, "limit"), self._known()
        options = {
            "k": k,
            **encode_search(self._cap(within), where, select, None, accuracy),
            **self._confine(region),
            **origin.encode(self._space(info)),
        }
        credit = min(k or _FEW_ROWS, _MANY_ROWS)
        return self._open("stream", options, credit, lambda part: unpack(decode.rows(part, info, select, True)))

    def _list(
        self, region: Region, where: Where, select: Select, unpack: Callable[[Message], Iterable[T]]
    ) -> Generator[T, None, None]:
        options: Fields = {"where": encode_filter(where), "select": select.encode()}
        if isinstance(region, Zones):
            options |= region.in_range
        else:
            options["regions"] = region.encode(self._space(self._known()))
        return self._open("range", options, _MANY_ROWS, unpack)

    def _total(self, aggregate: str, field: str | None, region: Area, where: Where, grid: Grid) -> Any:
        regions, info = as_region(region), self._known()
        options = {"aggregate": aggregate, "field": field, "where": encode_filter(where)}
        if isinstance(regions, Zones) and grid is None:
            with closing(self._open("range", {**options, **regions.in_range}, _MANY_ROWS, _as_it_is)) as stream:
                return decode.zone_totals(list(stream), info, field, Index(self._connection, regions.name)._known())
        space = self._space(info)
        if grid is not None:
            cells = self._call("rows", range={**options, **encode_grid(grid), "regions": regions.encode(space)})
            return decode.totals([cells], info, field).reshape(grid)
        parts = self._search(
            "range", info, regions.count, 1, lambda part: {**options, "regions": regions.encode(space, part)}
        )
        totals = decode.totals([part for _, part in parts], info, field)
        return totals.tolist()[0] if regions.single else totals


def _require_change(change: Change) -> Change:
    if not isinstance(change, Change):
        raise Invalid(f"a change must be a Put, an Update, a Delete or a DeleteWhere, not a {type(change).__name__}")
    return change


def _as_it_is(part: Message) -> list[Message]:
    return [part]


def _unless_empty(rows: Found) -> list[Found]:
    return [rows] if len(rows) else []
