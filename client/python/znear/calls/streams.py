"""Answers that come as a series of replies, which the server sends as it is given credit."""

from typing import Awaitable, Callable, Generic, Iterable, Iterator, Sized, TypeVar

from ..errors import Cancelled
from ..packed import varints
from ..schema import Fields, Message
from ..transport.connection import Connection
from .resource import Resource

T = TypeVar("T")
Found = TypeVar("Found", bound=Sized)

FEW_ROWS, MANY_ROWS, BULK_ROWS = 32, 8192, 1 << 19  # first grants of credit


class Window:
    """A stream's credit. It starts small, so that a reader who wants a few rows pays for a few, and grows."""

    _WIDEST = 32768

    def __init__(self, size: int) -> None:
        self.size = size
        self._owed = 0

    def credit(self, rows: Message) -> int:
        self._owed += len(rows.text_ids) or int(varints(rows.counts).sum())
        if 2 * self._owed < self.size:
            return 0
        wider = max(min(4 * self.size, self._WIDEST), self.size)
        grant, self._owed, self.size = self._owed + wider - self.size, 0, wider
        return grant


class Replies:
    """The results of one stream. When the next is wanted, `credit` says how much the last has earned."""

    def __init__(self, connection: Connection, request: Fields, result: str, credit: Callable[[Message], int]) -> None:
        self._connection, self._result, self._credit = connection, result, credit
        self._call = connection.prepare(request)
        self._more = True  # The server has not ended it, and nor have we.
        self._first: Message | None = None
        self._last: Message | None = None  # until its credit is granted

    def __enter__(self) -> "Replies":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __aiter__(self) -> "Replies":
        return self

    async def open(self) -> "Replies":
        """Waits for the first reply, so a wrong request is refused here."""
        try:
            self._first = self._take(await self._connection.answer(self._call, self._result, streams=True))
        except BaseException:
            self.close()
            raise
        return self

    async def __anext__(self) -> Message:
        """If it is cancelled, nothing is lost."""
        if self._first is not None:
            self._last, self._first = self._first, None
        elif self._more:
            credit, self._last = 0 if self._last is None else self._credit(self._last), None
            self._last = self._take(await self._connection.next_reply(self._call, credit))
        else:
            raise StopAsyncIteration
        return self._last

    def close(self) -> None:
        more, self._more, self._first = self._more, False, None
        if more:
            self._connection.cancel(self._call)

    def close_from_finalizer(self) -> None:
        if self._more:
            self._connection.from_finalizer(self.close)

    def _take(self, reply: Message) -> Message:
        if not reply.more:
            self._more = False
            self._call.forget()
        return self._connection.result(reply, self._result)


Opened = tuple[Replies, Callable[[Message], Iterable[T]]]  # with what makes items of each result


def unless_empty(rows: Found) -> list[Found]:
    return [rows] if len(rows) else []


class Stream(Resource, Generic[T]):
    """An async iterator over one snapshot. Closing it, or dropping the last reference to it, cancels it."""

    def __init__(self, open_stream: Callable[[], Awaitable[Opened[T]]]) -> None:
        self._open_stream = open_stream
        self._source: Opened[T] | None = None
        self._items: Iterator[T] = iter(())

    def __del__(self) -> None:
        if self._source:
            self._source[0].close_from_finalizer()

    def __aiter__(self) -> "Stream[T]":
        return self

    async def __anext__(self) -> T:
        while True:
            for item in self._items:
                return item
            items = await self._next_items()
            if items is None:
                raise StopAsyncIteration
            self._items = iter(items)

    async def _next_items(self) -> Iterable[T] | None:
        """Those of the next reply, or None at the end."""
        await self._open()
        if self._closed or self._source is None:
            return None
        replies, unpack = self._source
        self._begin_turn()
        try:
            result = await anext(replies, None)
            return None if result is None or self._closed else unpack(result)
        except Exception as error:
            if self._closed and isinstance(error, Cancelled):  # by another task
                return None
            self._end()
            raise
        finally:
            self._in_use = False

    async def _begin(self) -> None:
        self._source = await self._open_stream()
        if self._closed:  # Another task has closed it meanwhile.
            self._end()

    def _end(self) -> None:
        self._closed, self._items = True, iter(())
        if self._source:
            self._source[0].close()
