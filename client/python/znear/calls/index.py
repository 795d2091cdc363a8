"""Everything that can be asked of one index."""

from inspect import getmembers, isfunction

from numpy.typing import ArrayLike

from ..events import WatchQuery
from ..queries import NOTHING, Area, Id, Selection, Where, Zones
from .loads import Loads
from .searches import Searches
from .watcher import Watch


class Index(Loads, Searches):
    """A name on the server, whether or not an index has it yet. On a geo index a point is (latitude, longitude)."""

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
        query = WatchQuery(region, zones, point, near_id, k, within, where, select, moves)
        return Watch(self._connection, self.name, query)


# Python names a method's class when it refuses the arguments, and users know only this one.
for _name, _method in getmembers(Index, isfunction):
    if not _name.startswith("_") and not _method.__qualname__.startswith(("Named.", "HasFields.")):
        _method.__qualname__ = f"Index.{_name}"
