"""Searches by distance."""

from typing import Callable, Iterable, TypeVar

from numpy.typing import ArrayLike

from .. import decode, values
from ..errors import Invalid, Limit
from ..join import Joiner, PairJoiner
from ..points import ALL_ROWS
from ..progress import Progress, end_report, reporter
from ..queries import NOTHING, Area, Id, Origin, Select, Selection, Where, as_select, encode_accuracy, encode_search
from ..results import Pairs, Row, Rows
from ..schema import Fields
from . import batches, one_point, plain
from .named import Named
from .streams import BULK_ROWS, FEW_ROWS, MANY_ROWS, Opened, Replies, Stream, unless_empty

T = TypeVar("T")

_EXPECTED_K = 64  # a greater k may be meant as no limit, so room is made only as the rows come
_MOST_K = 1 << 20  # as the server allows nearest()
_MOST_GAPS = 1 << 27  # in a graph, for neighbours that cannot exist


class Searches(Named):
    async def nearest(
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
        connection = self._connection
        cap = None if within is None else await self._distance(within, "within")
        is_plain = near_id is None and region is None and paged is False and after is None and progress is None
        if is_plain and (numbers := plain.coordinates_of(points)):
            info = connection.info_cache.get(self.name) or await self._known()
            lead = plain.lead_of(connection.envelope, self.name, "nearest")
            if encoded := one_point.encode(lead, info.geo, points, numbers, k, cap, where, select, eps, recall, checks):
                answer = await connection.answer(connection.prepare_encoded(encoded[0], False), "rows")
                return decode.rows(answer, info, encoded[1], True)
        origin, chosen, k = Origin(points, near_id), as_select(select), values.positive(k, "k")
        paged = values.flag(paged, "paged") or after is not None
        if paged and not origin.single:
            raise Invalid("a paged search starts from one point")
        options = {
            "k": k,
            "paged": paged,
            **encode_search(cap, where, chosen, after, encode_accuracy(eps, recall, checks)),
        }
        return await self._nearest(origin, options, region, chosen, progress)

    async def _nearest(self, origin: Origin, options: Fields, region: Area, select: Select, progress: Progress) -> Rows:
        info, k = await self._info_for(origin.count), options["k"]
        options = options | self._confine(region, info)
        space, report = self._space(info), reporter(progress, origin.count, "queries")

        def request_for(part: slice) -> Fields:
            return self._request(nearest={**options, **origin.encode(space, part)})

        if origin.single:
            only = await self._connection.call(request_for(ALL_ROWS), "rows")
            if report:
                report(1)
            return decode.rows(only, info, select, True, origin)
        found = Joiner(info, select, searched=True, expected=origin.count * min(k, _EXPECTED_K))
        first = batches.first_searches(info.dimension)
        await batches.read(self._connection, origin.count, k, request_for, found.add, first=first, report=report)
        return decode.aligned(found.finish(origin), (k,))

    async def within(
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
        info = await self._info_for(origin.count)
        options = encode_search(await self._distance(r, "r"), where, chosen, None, {}) | self._confine(region, info)
        space, report = self._space(info), reporter(progress, origin.count, "queries")

        async def open_for(part: slice) -> Replies:
            return await self._open("within", {**options, **origin.encode(space, part)}, BULK_ROWS)

        found, parts = Joiner(info, chosen, searched=True), batches.stream_parts(origin.count, info.dimension)
        while opened := await parts.ask_next(open_for):
            part, replies = opened
            with replies:
                async for rows in replies:
                    found.add(rows, part.start)
                    if report and found.query_count < part.stop:
                        report(found.query_count)
            if report:
                report(part.stop)
        return found.finish(origin)

    async def graph(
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
        chosen, k, info = as_select(select), values.positive(k, "k"), await self.info()
        if k > _MOST_K or info.points * (k - info.points) > _MOST_GAPS:
            raise Limit(f"a graph has k columns, and k = {k} is too many for an index of {info.points} points")
        options = {
            "k": k,
            **encode_search(await self._cap(within), where, chosen, None, encode_accuracy(eps, recall, checks)),
            **self._confine(region, info),
        }
        report = reporter(progress, info.points if where is None else None, "points")
        expected = info.points * min(k, _EXPECTED_K) if where is None else 0
        found = Joiner(info, chosen, searched=True, expected=expected, has_sources=True)
        with await self._open("graph", options, BULK_ROWS) as replies:
            async for rows in replies:
                found.add(rows)
                if report:
                    report(found.query_count)
        end_report(report, found.query_count)
        return decode.aligned(found.finish(), (k,))

    async def pairs(self, r: float, *, region: Area = None, where: Where = None, progress: Progress = None) -> Pairs:
        """Every two points that are at most `r` apart, once, in no order. `progress` is told the pairs so far."""
        report, found = reporter(progress, None, "pairs"), PairJoiner(await self._known())
        with await self._open_pairs(r, region, where) as replies:
            async for rows in replies:
                found.add(rows)
                if report:
                    report(found.row_count)
        end_report(report, found.row_count)
        return found.finish()

    def pairs_batches(self, r: float, *, region: Area = None, where: Where = None) -> Stream[Pairs]:
        """As pairs(), but batch by batch, for more than memory holds. Closing it cancels it."""

        async def open_stream() -> Opened[Pairs]:
            info = await self._known()
            replies = await self._open_pairs(r, region, where)
            return replies, lambda part: unless_empty(PairJoiner(info).add(part).finish())

        return Stream(open_stream)

    async def _open_pairs(self, r: float, region: Area, where: Where) -> Replies:
        options = encode_search(await self._distance(r, "r"), where, NOTHING, None, {})
        return await self._open("pairs", options | self._confine(region, await self._known()), BULK_ROWS)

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
    ) -> Stream[Row]:
        """Every match, nearest first, from a snapshot taken as the stream opens. Closing it cancels it."""
        origin, accuracy = Origin(point, near_id), encode_accuracy(eps, recall, checks)
        return Stream(lambda: self._stream(origin, limit, within, region, where, select, accuracy, Rows.each))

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
    ) -> Stream[Rows]:
        """As stream(), in columns."""
        origin, accuracy = Origin(point, near_id), encode_accuracy(eps, recall, checks)
        return Stream(lambda: self._stream(origin, limit, within, region, where, select, accuracy, unless_empty))

    async def _stream(
        self,
        origin: Origin,
        limit: int | None,
        within: float | None,
        region: Area,
        where: Where,
        select: Selection,
        accuracy: Fields,
        unpack: Callable[[Rows], Iterable[T]],
    ) -> Opened[T]:
        if origin.count != 1:
            raise Invalid("a stream starts from one point")
        k, chosen = 0 if limit is None else values.positive(limit, "limit"), as_select(select)
        info = await self._known()
        options = {
            "k": k,
            **encode_search(await self._cap(within), where, chosen, None, accuracy),
            **self._confine(region, info),
            **origin.encode(self._space(info)),
        }
        replies = await self._open("stream", options, min(k or FEW_ROWS, MANY_ROWS))
        return replies, lambda part: unpack(decode.rows(part, info, chosen, True))
