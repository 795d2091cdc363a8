"""Makes, describes, changes and drops an index."""

import time
from contextlib import contextmanager
from typing import Iterator, Mapping, Sequence, TypeVar

from .. import values
from ..errors import Exists, Invalid, Timeout
from ..info import Info, Tuning, differences, encode_alteration, encode_config
from ..schema import Fields
from .named import Named

Self = TypeVar("Self", bound="Definition")

_POLL_SECONDS = 0.02
_BUILD_START_SECONDS = 1.0


class HasFields(Named):
    """An index or a zone set."""

    async def alter(
        self,
        *,
        fields: Mapping[str, type] | None = None,
        indexed: Sequence[str] = (),
        drop: Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
    ) -> None:
        """Changes fields, all or none: first `drop`, then `rename`, which maps old names to new, and then `fields`.

        Each of `fields` is added if it is missing, and from now on is indexed only if it is also in `indexed`.
        """
        await self._call("done", alter=encode_alteration(fields, indexed, drop, rename))
        self._connection.info_cache.pop(self.name, None)


class Definition(HasFields):
    async def create(
        self: Self,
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
    ) -> Self:
        """`metric` is l2, l1, linf, pN, cosine, dot or geo, which needs no dimension. `fields` are int, float or str.
        Under dot a distance is minus the inner product, and so may be negative.
        `precision` is double, the default, or single, which lets vectors be rounded to float32.

        If the name is taken, `exist_ok` keeps an index that fits these settings, and `replace` takes the name over.
        """
        config = encode_config(dimension, metric, kind, text_ids, fields, indexed, tuning, precision)
        await self._create_as(config, exist_ok, replace)
        return self

    async def _create_as(self, config: Fields, exist_ok: bool, replace: bool) -> None:
        exist_ok, replace = values.flag(exist_ok, "exist_ok"), values.flag(replace, "replace")
        if exist_ok and replace:
            raise Invalid("give exist_ok or replace, not both")
        try:
            await self._create(config)
        except Exists:
            if replace:
                await self._replace(config)
            elif not exist_ok:
                raise
            elif found := differences(await self.info(), config):
                raise Exists(f"{self.name!r} exists, but {', and '.join(found)}") from None

    async def _create(self, config: Fields) -> None:
        self._connection.info_cache.pop(self.name, None)
        await self._call("done", create=config)
        self._forget(self.name)

    async def _replace(self, config: Fields) -> None:
        with self._staging() as staged:
            await staged._create(config)
            await staged._publish()
        self._forget(self.name)

    @contextmanager
    def _staging(self: Self) -> Iterator[Self]:
        """A version of the index that no one else sees. Unless it is published, it ends with the block."""
        connection = self._connection.staging()
        try:
            yield type(self)(connection, self.name)
        finally:
            connection.disconnect()
            self._connection.info_cache.pop(self.name, None)

    async def _wait_for_build(self) -> None:
        """So that readers find a staged version at full speed. A server that starts no build is not waited for."""
        idle_until = time.monotonic() + _BUILD_START_SECONDS
        while (info := await self.info()).pending > info.points // 100:
            if info.rebuilding:
                idle_until = time.monotonic() + _BUILD_START_SECONDS
            elif time.monotonic() > idle_until:
                return
            await self._connection.sleep(_POLL_SECONDS)

    async def _publish(self) -> None:
        """Puts a staged version in the place of the index."""
        await self._call("done", rename={"to": self.name, "replace": True})

    async def settle(self, timeout: float = 600) -> Info:
        """Waits until the server has built the index from all but a hundredth of its points, for full speed."""
        deadline = time.monotonic() + timeout
        while (info := await self.info()).pending > info.points // 100:
            if time.monotonic() > deadline:
                raise Timeout(f"{info.pending} changes to {self.name!r} are still pending")
            await self._connection.sleep(_POLL_SECONDS)
        return info
