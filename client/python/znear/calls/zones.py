"""Zone sets: named collections of regions, each with an id, fields and an expiry."""

from typing import Any, Mapping, Sequence

from numpy.typing import ArrayLike

from .. import decode, values
from ..changes import Change, Columns, Duration, Moments
from ..errors import Invalid
from ..info import Tuning, config_of, encode_config
from ..join import Joiner
from ..points import ALL_ROWS, Space
from ..progress import Progress, reporter
from ..queries import NOTHING, Ids, Origin, Select, Selection, Where, Zones, as_select, encode_filter
from ..results import Rows, Written
from ..schema import Fields
from ..transport.connection import Connection
from ..zone_regions import Regions, as_zone_regions
from . import batches
from .definition import HasFields
from .index import Index
from .streams import Stream

WHOLE_ZONES = Select(regions=True, fields=True, expiry=True)


class _ZoneChange(Change):
    """A change whose rows have regions in place of points."""

    def __init__(self, action: str, ids: Ids, regions: Regions | None, **rest: Any) -> None:
        if ids is None:
            raise Invalid("the ids of zones cannot be None")
        super().__init__(action, ids, **rest)
        if regions is None and action != "UPDATE":
            raise Invalid("the regions of a put or an upsert cannot be None")
        self._regions = None if regions is None else as_zone_regions(regions)
        if self._regions is not None and self._regions.count != self.count:
            raise Invalid(f"a change has {self.count} ids, but {self._regions.count} regions")

    def encode(self, space: Space, part: slice = ALL_ROWS) -> Fields:
        regions = None if self._regions is None else self._regions.encode(space, part)
        return {**super().encode(space, part), "regions": regions}


class ZoneSet(HasFields, Zones):
    """A name on the server, whether or not a zone set has it yet. It is also a region for an index's range and totals.

    Regions are given as a Ball, a Box or a Polygon with one shape for each id, as GeoJSON, or as a list of those.
    """

    def __init__(self, connection: Connection, name: str) -> None:
        HasFields.__init__(self, connection, name)
        Zones.__init__(self, self.name)
        self._index = Index(connection, name)

    def where(self, where: Where) -> Zones:
        """Those of its zones that pass the filter, as a region."""
        return Zones(self.name, where)

    async def create(
        self,
        dimension: int | None = None,
        *,
        metric: str = "l2",
        text_ids: bool = False,
        fields: Mapping[str, type] | None = None,
        indexed: Sequence[str] = (),
        exist_ok: bool = False,
        replace: bool = False,
    ) -> "ZoneSet":
        """As Index.create(). The metric and dimension are those of the points that the zones are for."""
        config = encode_config(dimension, metric, None, text_ids, fields, indexed, Tuning(), None)
        await self._index._create_as({**config, "zones": True}, exist_ok, replace)
        return self

    # ---- Writes ----

    async def put(
        self,
        ids: Ids,
        regions: Regions,
        fields: Columns | None = None,
        *,
        ttl: Duration | None = None,
        expires_at: Moments | None = None,
        where: Where = None,
        if_absent: bool = False,
        if_newer: str | None = None,
    ) -> Written:
        """Inserts each zone, or replaces it whole."""
        conditions = {"where": where, "if_absent": if_absent, "if_newer": if_newer}
        return await self._index.write(
            _ZoneChange("PUT", ids, regions, fields=fields, ttl=ttl, expires_at=expires_at, **conditions)
        )

    async def load(
        self,
        ids: Ids,
        regions: Regions,
        fields: Columns | None = None,
        *,
        progress: Progress = None,
        replace: bool = False,
    ) -> Written:
        """A put of any size, as several batches. With `replace` these zones take the place of all the old at once."""
        put = _ZoneChange("PUT", ids, regions, fields=fields)
        if values.flag(replace, "replace"):
            return await self._index._replace_with(config_of(await self.info()), put, progress)
        return await self._index.bulk(put, progress)

    async def update(
        self,
        ids: Ids,
        regions: Regions | None = None,
        fields: Columns | None = None,
        *,
        ttl: Duration | None = None,
        expires_at: Moments | None = None,
        where: Where = None,
        if_newer: str | None = None,
        upsert: bool = False,
    ) -> Written:
        """Sets what is given and keeps the rest. `upsert` inserts a missing zone."""
        action, conditions = "UPSERT" if upsert else "UPDATE", {"where": where, "if_newer": if_newer}
        return await self._index.write(
            _ZoneChange(action, ids, regions, fields=fields, ttl=ttl, expires_at=expires_at, **conditions)
        )

    async def delete(self, ids: Ids, *, where: Where = None) -> Written:
        """Removes the zones with these ids, if they pass the filter."""
        return await self._index.delete(ids, where=where)

    async def delete_where(self, where: Where) -> Written:
        """Removes the zones that pass the filter."""
        return await self._index.delete_where(where=where)

    # ---- Reads ----

    async def get(self, ids: Ids, *, select: Selection = WHOLE_ZONES) -> Rows:
        """As Index.get(), with `regions`."""
        return await self._index.get(ids, select=select)

    async def all(self, *, where: Where = None, select: Selection = WHOLE_ZONES) -> Rows:
        """Every zone that matches, in no order."""
        return await self._index.range(where=where, select=select)

    def export(self, *, where: Where = None, select: Selection = WHOLE_ZONES) -> Stream[Rows]:
        """As all(), but batch by batch, from a snapshot taken as the stream opens."""
        return self._index.export(where=where, select=select)

    async def locate(
        self, points: ArrayLike, *, where: Where = None, select: Selection = NOTHING, progress: Progress = None
    ) -> Rows:
        """The zones that hold each point, by id, in flat columns that `offsets` divides."""
        origin, chosen = Origin(points, None), as_select(select)
        info = await self._known()
        options = {"where": encode_filter(where), "select": chosen.encode()}

        def request_for(part: slice) -> Fields:
            return self._request(locate={**options, **origin.encode(Space(info.geo), part)})

        if origin.single:
            return decode.rows(await self._connection.call(request_for(ALL_ROWS), "rows"), info, chosen, False, origin)
        found, report = Joiner(info, chosen, searched=False), reporter(progress, origin.count, "points")
        first_part = batches.first_searches(info.dimension)
        await batches.read(self._connection, origin.count, 1, request_for, found.add, first=first_part, report=report)
        return found.finish(origin)
