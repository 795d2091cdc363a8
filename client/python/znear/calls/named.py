"""What indexes, zone sets and polytopes have in common: a name on the server."""

from typing import TypeVar

from .. import values
from ..info import Info, decode_info
from ..points import Space
from ..queries import Area, encode_confine
from ..schema import Fields, Message
from ..transport.connection import Connection
from .streams import Replies, Window

Self = TypeVar("Self", bound="Named")


class Named:
    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self.name = values.text(name, "an index's name")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    async def info(self) -> Info:
        """Its settings and its size. In a zone set, `points` is the number of zones."""
        answer = await self._call("indexes", info={})
        info = self._connection.info_cache[self.name] = decode_info(answer.indexes[0])
        return info

    async def drop(self) -> None:
        """Removes it, with all that it holds. Streams that are open run to their end."""
        self._forget(self.name)
        await self._call("done", drop={})

    async def rename(self: Self, to: str, *, replace: bool = False) -> Self:
        """Gives it another name, atomically. With `replace` it takes the place of whatever has that name.

        The result has the new name, while this object keeps the old.
        """
        request = {"to": values.text(to, "the new name"), "replace": values.flag(replace, "replace")}
        await self._call("done", rename=request)
        columns = self._connection.loaded_from.get(self.name, ())
        self._forget(self.name)
        self._forget(to)
        self._connection.loaded_from[to] = columns
        return type(self)(self._connection, to)

    def _forget(self, name: str) -> None:
        self._connection.info_cache.pop(name, None)
        self._connection.loaded_from.pop(name, None)

    async def _known(self) -> Info:
        """Geo points have a form of their own on the wire. The server refuses the wrong one, so stale is safe."""
        known = self._connection.info_cache.get(self.name)
        return await self._connection.share(self.name, self.info) if known is None else known

    async def _info_for(self, queries: int) -> Info:
        """Without queries no reply names the fields, so the answer takes them from an Info that is fresh."""
        return await (self._known() if queries else self.info())

    async def _distance(self, value: object, what: str) -> float:
        """Only dot has negative distances. A refusal asks the server first, as the index may have been replaced."""
        number = values.signed_real(value, what)
        if number >= 0 or (await self._known()).metric == "dot" or (await self.info()).metric == "dot":
            return number
        return values.real(value, what)

    async def _cap(self, within: float | None) -> float | None:
        return None if within is None else await self._distance(within, "within")

    def _confine(self, region: Area, info: Info) -> Fields:
        return {} if region is None else encode_confine(region, self._space(info))

    def _space(self, info: Info) -> Space:
        return Space(info.geo, self._connection.loaded_from.get(self.name, ()))

    def _request(self, **operation: Fields) -> Fields:
        return {"index": self.name, **operation}

    async def _call(self, result: str, **operation: Fields) -> Message:
        return await self._connection.call(self._request(**operation), result)

    async def _open(self, op: str, options: Fields, credit: int) -> Replies:
        request = self._request(**{op: {**options, "credit": credit}})
        return await Replies(self._connection, request, "rows", Window(credit).credit).open()
