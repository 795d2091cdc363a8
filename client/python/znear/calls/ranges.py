"""Reads by id and by region: listings and totals."""

from typing import Any

from .. import decode, values
from ..info import Info
from ..join import Joiner
from ..points import ALL_ROWS
from ..queries import EVERYTHING, NOTHING, Area, Grid, Ids, Region, Select, Selection, Where, Zones
from ..queries import as_region, as_select, encode_filter, encode_grid, encode_ids
from ..results import Rows, ZoneTotals
from ..schema import Fields
from . import batches, one_row
from .named import Named
from .streams import MANY_ROWS, Opened, Replies, Stream, unless_empty


class Ranges(Named):
    async def get(self, ids: Ids, *, select: Selection = EVERYTHING) -> Rows:
        """For a list, a row for each id, masked where there is no such point. For one id, one row or none."""
        connection = self._connection
        if type(ids) in one_row.ID_TYPES and (quick := one_row.encode_get(connection.envelope, self.name, ids, select)):
            info = connection.info_cache.get(self.name) or await self._known()
            answer = await connection.answer(connection.prepare_encoded(quick[0], False), "rows")
            return decode.rows(answer, info, quick[1], searched=False)
        (wanted, single), chosen = values.ids(ids), as_select(select)
        info = await self._info_for(len(wanted))
        options = {"select": chosen.encode()}

        def request_for(part: slice) -> Fields:
            return self._request(get={**options, **encode_ids(wanted[part])})

        if single:
            return decode.rows(await self._connection.call(request_for(ALL_ROWS), "rows"), info, chosen, searched=False)
        found = Joiner(info, chosen, searched=False)
        await batches.read(self._connection, len(wanted), 1, request_for, found.add)
        return decode.aligned(found.finish(), ())

    async def range(self, region: Area = None, *, where: Where = None, select: Selection = NOTHING) -> Rows:
        """The matches of each region in turn, in no order. `counts` says how many each has.

        The zones of a set come in no order either, and `sources` has their ids.
        """
        region, chosen, info = as_region(region), as_select(select), await self._known()
        found = Joiner(info, chosen, searched=False, has_sources=isinstance(region, Zones))
        with await self._list(info, region, where, chosen) as replies:
            async for part in replies:
                found.add(part)
        return found.finish(None if isinstance(region, Zones) else region)

    def export(self, region: Area = None, *, where: Where = None, select: Selection = EVERYTHING) -> Stream[Rows]:
        """As range(), but batch by batch, from a snapshot taken as the stream opens. Closing it cancels it."""
        regions, chosen = as_region(region), as_select(select)

        async def open_stream() -> Opened[Rows]:
            info = await self._known()
            replies = await self._list(info, regions, where, chosen)
            return replies, lambda part: unless_empty(decode.rows(part, info, chosen, False, regions))

        return Stream(open_stream)

    async def _list(self, info: Info, region: Region, where: Where, select: Select) -> Replies:
        options: Fields = {"where": encode_filter(where), "select": select.encode()}
        if isinstance(region, Zones):
            options |= region.in_range
        else:
            options["regions"] = region.encode(self._space(info))
        return await self._open("range", options, MANY_ROWS)

    async def count(self, region: Area = None, *, where: Where = None, grid: Grid = None) -> Any:
        """A value for one region or none, an array for many, a table for a `grid`, and ZoneTotals for zones."""
        return await self._total("COUNT", None, region, where, grid)

    async def any(self, region: Area = None, *, where: Where = None, grid: Grid = None) -> Any:
        """Whether there is a match, in the shapes of count()."""
        found = await self._total("ANY", None, region, where, grid)
        return ZoneTotals(found.zones, found.values > 0) if isinstance(found, ZoneTotals) else found > 0

    async def sum(self, field: str, region: Area = None, *, where: Where = None, grid: Grid = None) -> Any:
        """In the shapes of count(). It is None, or masked, where no match has a value."""
        return await self._total("SUM", values.text(field, "the field"), region, where, grid)

    async def min(self, field: str, region: Area = None, *, where: Where = None, grid: Grid = None) -> Any:
        """As sum(), for the least value."""
        return await self._total("MIN", values.text(field, "the field"), region, where, grid)

    async def max(self, field: str, region: Area = None, *, where: Where = None, grid: Grid = None) -> Any:
        """As sum(), for the greatest value."""
        return await self._total("MAX", values.text(field, "the field"), region, where, grid)

    async def _total(self, aggregate: str, field: str | None, region: Area, where: Where, grid: Grid) -> Any:
        regions, info = as_region(region), await self._known()
        options = {"aggregate": aggregate, "field": field, "where": encode_filter(where)}
        if isinstance(regions, Zones) and grid is None:
            with await self._open("range", {**options, **regions.in_range}, MANY_ROWS) as replies:
                parts = [part async for part in replies]
            return decode.zone_totals(parts, info, field, await Named(self._connection, regions.name)._known())
        space = self._space(info)
        if grid is not None:
            cells = await self._call("rows", range={**options, **encode_grid(grid), "regions": regions.encode(space)})
            return decode.totals([cells], info, field).reshape(grid)

        def request_for(part: slice) -> Fields:
            return self._request(range={**options, "regions": regions.encode(space, part)})

        first = batches.first_searches(info.dimension)
        totals = decode.totals(
            await batches.read_all(self._connection, regions.count, request_for, first=first), info, field
        )
        return totals.tolist()[0] if regions.single else totals
