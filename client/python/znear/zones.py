"""Zone sets: named collections of regions, each with an id, fields and an expiry."""

from typing import Any, Generator, Mapping, Sequence

from numpy.typing import ArrayLike

from . import batches, decode
from .changes import Change, Columns, Duration, Moments
from .connection import Connection
from .errors import Invalid
from .index import Index
from .info import Info, Tuning, encode_config
from .join import Joiner
from .points import ALL_ROWS, Space
from .progress import Progress, reporter
from .queries import NOTHING, Ids, Origin, Select, Selection, Where, Zones, as_select, encode_filter
from .results import Rows, Written
from .schema import Fields
from .zone_regions import Regions, as_zone_regions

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


class ZoneSet(Zones):
    """A name on the server, whether or not a zone set has it yet. It is also a region for an index's range and totals.

    Regions are given as a Ball, a Box or a Polygon with one shape for each id, as GeoJSON, or as a list of those.
    """

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._index = Index(connection, name)
        super().__init__(self._index.name)

    def __repr__(self) -> str:
        return f"ZoneSet({self.name!r})"

    def where(self, where: Where) -> Zones:
        """Those of its zones that pass the filter, as a region."""
        return Zones(self.name, where)

    def create(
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
        self._index.create_as({**config, "zones": True}, exist_ok, replace)
        return self

    def drop(self) -> None:
        self._index.drop()

    def info(self) -> Info:
        """Its `points` are the number of zones."""
        return self._index.info()

    # ---- Writes ----

    def put(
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
        return self._index.write(
            _ZoneChange("PUT", ids, regions, fields=fields, ttl=ttl, expires_at=expires_at, **conditions)
        )

    def load(self, ids: Ids, regions: Regions, fields: Columns | None = None, *, progress: Progress = None) -> Written:
        """A put of any size, as several batches."""
        return self._index.bulk(_ZoneChange("PUT", ids, regions, fields=fields), progress)

    def update(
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
        return self._index.write(
            _ZoneChange(action, ids, regions, fields=fields, ttl=ttl, expires_at=expires_at, **conditions)
        )

    def delete(self, ids: Ids, *, where: Where = None) -> Written:
        return self._index.delete(ids, where=where)

    def delete_where(self, where: Where) -> Written:
        return self._index.delete_where(where=where)

    # ---- Reads ----

    def get(self, ids: Ids, *, select: Selection = WHOLE_ZONES) -> Rows:
        """As Index.get(), with `regions`."""
        return self._index.get(ids, select=select)

    def all(self, *, where: Where = None, select: Selection = WHOLE_ZONES) -> Rows:
        """Every zone that matches, in no order."""
        return self._index.range(where=where, select=select)

    def export(self, *, where: Where = None, select: Selection = WHOLE_ZONES) -> Generator[Rows, None, None]:
        """As all(), but batch by batch, from a snapshot taken now."""
        return self._index.export(where=where, select=select)

    def locate(
        self, points: ArrayLike, *, where: Where = None, select: Selection = NOTHING, progress: Progress = None
    ) -> Rows:
        """The zones that hold each point, by id, in flat columns that `offsets` divides."""
        origin, chosen = Origin(points, None), as_select(select)
        info = self._connection.info_cache.get(self.name) or self.info()
        options = {"where": encode_filter(where), "select": chosen.encode()}

        def request_for(part: slice) -> Fields:
            return {"index": self.name, "locate": {**options, **origin.encode(Space(info.geo), part)}}

        if origin.single:
            return decode.rows(self._connection.call(request_for(ALL_ROWS), "rows"), info, chosen, False, origin)
        found, report = Joiner(info, chosen, searched=False), reporter(progress, origin.count, "points")
        first_part = batches.first_searches(info.dimension)
        for first, part in batches.read(self._connection, origin.count, 1, request_for, "rows", first_part, report):
            found.add(part, first)
        return found.finish(origin)
