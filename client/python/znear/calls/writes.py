"""Writes that are atomic."""

from typing import Any

from numpy.typing import ArrayLike

from .. import decode, values
from ..changes import Change, Columns, Delete, DeleteWhere, Duration, Moments, Put, Update, encode_claimed_values
from ..errors import Invalid
from ..queries import NOTHING, Area, Ids, Origin, Selection, Where, as_select, encode_search
from ..results import Rows, Written
from . import one_point, one_row, plain
from .named import Named


def require_change(change: Change) -> Change:
    if not isinstance(change, Change):
        raise Invalid(f"a change must be a Put, an Update, a Delete or a DeleteWhere, not a {type(change).__name__}")
    return change


class Writes(Named):
    async def write(self, *changes: Change) -> Written:
        """Applies the changes in order, all or none. More than fits in one frame is a Limit."""
        for change in changes:
            require_change(change)
        space = self._space(await self._known())
        written = await self._call("written", write={"changes": [change.encode(space) for change in changes]})
        return decode.written([(0, next((change.count for change in changes if change.takes_new_ids), 0), written)])

    async def put(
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
        written = await self._write_one("PUT", ids, points, fields, ttl, expires_at, where, if_absent, if_newer)
        if written:
            return written
        put = Put(
            ids, points, fields, ttl=ttl, expires_at=expires_at, where=where, if_absent=if_absent, if_newer=if_newer
        )
        return await self.write(put)

    async def update(
        self,
        ids: Ids,
        points: ArrayLike | None = None,
        fields: Columns | None = None,
        *,
        ttl: Duration | None = None,
        expires_at: Moments | None = None,
        where: Where = None,
        if_newer: str | None = None,
        if_at: ArrayLike | None = None,
        upsert: bool = False,
    ) -> Written:
        """Sets what is given and keeps the rest. An absent value unsets its field. `upsert` inserts a missing point."""
        action = "UPDATE" if upsert is False else "UPSERT" if upsert is True else None
        if if_at is None:
            written = await self._write_one(action, ids, points, fields, ttl, expires_at, where, False, if_newer)
            if written:
                return written
        conditions: dict[str, Any] = {"where": where, "if_newer": if_newer, "if_at": if_at}
        return await self.write(
            Update(ids, points, fields, ttl=ttl, expires_at=expires_at, upsert=upsert, **conditions)
        )

    async def delete(self, ids: Ids, *, where: Where = None) -> Written:
        """Removes the points with these ids, if they pass the filter."""
        written = await self._write_one("DELETE", ids, None, None, None, None, where, False, None)
        return written or await self.write(Delete(ids, where=where))

    async def _write_one(self, action: str | None, id: object, *rest: Any) -> Written | None:
        """None unless it is one plain row. `rest` has the last arguments of one_row.encode()."""
        if action is None or type(id) not in one_row.ID_TYPES:
            return None
        connection = self._connection
        info = connection.info_cache.get(self.name) or await self._known()
        request = one_row.encode(connection.envelope, self.name, info.geo, action, id, *rest)
        if request is None:
            return None
        return decode.written_row(await connection.answer(connection.prepare_encoded(request, True), "written"))

    async def delete_where(self, region: Area = None, *, where: Where = None) -> Written:
        """Removes whatever is in the region and passes the filter. One of them must be given."""
        return await self.write(DeleteWhere(region, where=where))

    async def claim(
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
        connection = self._connection
        cap = None if within is None else await self._distance(within, "within")
        if region is None and expires_at is None and (numbers := plain.coordinates_of(point)):
            info = connection.info_cache.get(self.name) or await self._known()
            lead = plain.lead_of(connection.envelope, self.name, "claim")
            if encoded := one_point.encode_claim(lead, info.geo, point, numbers, k, cap, where, select, fields, ttl):
                answer = await connection.answer(connection.prepare_encoded(encoded[0], True), "rows")
                return decode.rows(answer, info, encoded[1], True)
        origin, chosen, info = Origin(point, None), as_select(select), await self._known()
        if not origin.single:
            raise Invalid("a claim starts from one point")
        search = encode_search(cap, where, chosen, None, {}) | self._confine(region, info)
        query = {"k": values.positive(k, "k"), **search, **origin.encode(self._space(info))}
        claimed = await self._call("rows", claim={"query": query, **encode_claimed_values(fields, ttl, expires_at)})
        return decode.rows(claimed, info, chosen, True, origin)
