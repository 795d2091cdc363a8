"""The blocking form of a zone set."""

from typing import Any

from .blocking import BlockingNamed, chained_method, method, stream_method
from .calls import zones as calls
from .queries import Where, Zones


def _zone_set(given: Any) -> "ZoneSet":
    return ZoneSet(given)


class ZoneSet(BlockingNamed[calls.ZoneSet], Zones):
    """A name on the server, whether or not a zone set has it yet. It is also a region for an index's range and totals.

    Regions are given as a Ball, a Box or a Polygon with one shape for each id, as GeoJSON, or as a list of those.
    """

    def __init__(self, given: calls.ZoneSet) -> None:
        BlockingNamed.__init__(self, given)
        Zones.__init__(self, given.name)

    def where(self, where: Where) -> Zones:
        """Those of its zones that pass the filter, as a region."""
        return self._calls.where(where)

    create = chained_method(calls.ZoneSet.create, _zone_set)
    rename = chained_method(calls.ZoneSet.rename, _zone_set)
    alter = method(calls.ZoneSet.alter)
    drop = method(calls.ZoneSet.drop)
    info = method(calls.ZoneSet.info)

    put = method(calls.ZoneSet.put)
    load = method(calls.ZoneSet.load)
    update = method(calls.ZoneSet.update)
    delete = method(calls.ZoneSet.delete)
    delete_where = method(calls.ZoneSet.delete_where)

    get = method(calls.ZoneSet.get)
    all = method(calls.ZoneSet.all)
    locate = method(calls.ZoneSet.locate)
    export = stream_method(calls.ZoneSet.export)
