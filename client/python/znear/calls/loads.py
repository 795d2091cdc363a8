"""Writes of any size, in several batches."""

from typing import Hashable, Sequence, cast

from numpy.typing import ArrayLike

from .. import decode, loading, series, values
from ..changes import Change, Columns, Put
from ..errors import Error, Invalid, NotFound, OutcomeUnknown, Unavailable
from ..info import Info, config_of
from ..points import Space
from ..progress import Progress, reporter
from ..queries import Filter, Ids
from ..results import Written
from ..schema import Fields, Message
from . import batches
from .definition import Definition
from .ranges import Ranges
from .writes import Writes, require_change


class Loads(Definition, Writes, Ranges):
    async def bulk(self, change: Change, progress: Progress = None) -> Written:
        """Writes a change of any size as several batches.

        `progress` is told the rows acknowledged after each, or if True shows them. An Error has that number as `done`.
        """
        if require_change(change).count == 0:
            return await self.write(change)
        info = await self.info()
        space, done = self._space(info), 0
        parts: list[tuple[int, int, Message]] = []
        first = batches.first_rows(info.dimension + change.column_count + 1) if info.points == 0 else None
        report = reporter(progress, change.count, "rows")

        def request_for(part: slice) -> Fields:
            return self._request(write={"changes": [change.encode(space, part)]})

        def take(written: Message, part: slice) -> None:
            nonlocal done
            done = part.stop
            parts.append((part.start, done - part.start if change.takes_new_ids else 0, written))
            if report:
                report(done)

        try:
            await batches.write(self._connection, change.count, request_for, take, first)
        except Error as error:
            error.done = done
            raise
        return decode.written(parts)

    async def load(
        self,
        points: ArrayLike,
        *,
        ids: Ids | None = None,
        fields: Columns | Sequence[str] | None = None,
        progress: Progress = None,
        coords: Hashable | Sequence[Hashable] | None = None,
        id: Hashable | None = None,
        replace: bool = False,
    ) -> Written:
        """A bulk put of an array or a data frame. In a new index, an array's rows without ids are numbered from 0.

        A frame makes the index if it is missing. Its columns are chosen by their names, unless `coords`, `id` and
        `fields` name them. Without a column for ids they are the frame's labels; `id=False` takes new ones.

        With `replace` these points take the place of all the old at one moment, or else nothing changes. The index
        keeps its settings and its fields.
        """
        replace = values.flag(replace, "replace")
        if not series.is_frame(points):
            if coords is not None or id is not None:
                raise Invalid("coords and id name the columns of a data frame")
            put = Put(ids, points, cast(Columns | None, fields))
            if replace:
                return await self._replace_with(config_of(await self.info()), put, progress)
            return await self.bulk(put, progress)
        try:
            info = await self.info()
        except NotFound:
            info = None
        load = loading.plan(points, info, self._space(info) if info else Space(geo=None), coords, id, ids, fields)
        if replace:
            written = await self._replace_with(config_of(info) if info else load.config, load.put, progress)
        else:
            written = await self._add_frame(info, load, progress)
        self._connection.loaded_from[self.name] = [label for label in load.coordinates if isinstance(label, str)]
        return written

    async def _add_frame(self, info: Info | None, load: loading.Load, progress: Progress) -> Written:
        if info is None:
            await self._create_as(load.config, exist_ok=True, replace=False)
        elif (
            load.row_numbers
            and not info.text_ids
            and await self.any(where=Filter("id >= $1 and id <= $2", *load.row_numbers))
        ):
            raise Invalid(
                "the frame has no ids of its own, and its row numbers fall among those in the index; "
                "give id=False to add its rows, or ids=frame.index to replace points, or replace=True to replace all"
            )
        try:
            return await self.bulk(load.put, progress)
        except Invalid:
            if info is None and (await self.info()).points == 0:  # It would bind the next attempt to this mistake.
                await self.drop()
            raise

    async def _replace_with(self, config: Fields, put: Change, progress: Progress) -> Written:
        with self._staging() as staged:
            try:
                await staged._call("done", create=config)
                written = await staged.bulk(put, progress)
                await staged._wait_for_build()
            except OutcomeUnknown as error:
                raise Unavailable(f"{self.name!r} is as it was, since its replacement failed: {error}") from None
            except Error as error:
                error.done = 0
                raise
            await staged._publish()
        return written
