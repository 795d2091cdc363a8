"""Splits work that is too large for one frame, or too slow for one exchange.

Text makes sizes unknown in advance, so a refused part is halved. Nor is the cost of a search known, so the first parts
of a batch are small, and their pace sizes the next.
"""

import time
from collections import deque
from typing import Awaitable, Callable, TypeVar

from ..errors import Error, Limit, NoMemory
from ..progress import Reporter
from ..schema import Fields, Message
from ..transport.connection import Connection
from ..transport.frame_socket import Call

READ_ROWS = 1 << 18  # enough for the server to order the queries well, and few enough to overlap with decoding
_WRITE_ROWS = 1 << 17  # enough to load in order, and few enough not to hold up other writers for long
_MAX_ROWS = 1 << 20  # in one write
_FIRST_WRITE_BYTES = 48 << 20
_STREAM_BYTES = 4 << 20  # of the points that one stream searches from
_FEW_ROWS = 128  # a server with no memory for these is full, and not just small
_PART_SECONDS = 1.0
_PARTS_IN_TIMEOUT = 12  # A part's time runs while it waits behind others, and the pace may change.
_MOST_GROWTH = 32  # a part's size over the rows already measured
_FAST_GROWTH = 2  # a part's size over that of the last
_PIPELINE_DEPTH = 3

T = TypeVar("T")
RequestFor = Callable[[slice], Fields]


class Parts:
    """Cuts rows into parts, each of the size that holds when it is taken."""

    def __init__(self, count: int, largest: int) -> None:
        self.count, self.largest, self.size = count, largest, largest
        self.done = 0
        self._unanswered: deque[slice] = deque()

    def take(self) -> slice | None:
        first = self._unanswered[-1].stop if self._unanswered else self.done
        if first == self.count:
            return None
        self._unanswered.append(slice(first, min(first + min(self.size, self.largest), self.count)))
        return self._unanswered[-1]

    def answered(self) -> slice:
        part = self._unanswered.popleft()
        self.done = part.stop
        return part

    def halve_or_raise(self, error: Error) -> None:
        """Takes back the unanswered parts, if smaller ones may pass where they were refused."""
        half = self.largest = max((part.stop - part.start for part in self._unanswered), default=0) // 2
        self._unanswered.clear()
        if (isinstance(error, Limit) and half > 0) or (isinstance(error, NoMemory) and half >= _FEW_ROWS):
            return
        if self.done > 0:
            error.args = (f"counting from row {self.done}, {error}",)
        raise error

    async def ask_next(self, ask: Callable[[slice], Awaitable[T]]) -> tuple[slice, T] | None:
        """For parts that go one at a time. None after the last."""
        while (part := self.take()) is not None:
            try:
                answer = await ask(part)
            except Error as error:
                self.halve_or_raise(error)
            else:
                return self.answered(), answer
        return None


def first_searches(dimension: int) -> int:
    """How many searches to risk before their cost is known. Each may have to compare every point."""
    return min(max(4096 // dimension, 16), 1024)


def _forget(calls: deque[Call]) -> None:
    while calls:
        calls.pop().forget()


async def read(
    connection: Connection,
    count: int,
    rows_each: int,
    request_for: RequestFor,
    take: Callable[[Message, int], object],
    result: str = "rows",
    first: int = READ_ROWS,
    report: Reporter | None = None,
) -> None:
    """Answers `count` queries of up to `rows_each` rows. `take` gets each message and the number of its first query.

    The first part has at most `first` queries. Parts go one at a time while they grow fast: an exact scan of vectors
    reads every point for each part, so those sent ahead at the old size would cost nearly as much as large ones.
    """
    parts = Parts(count, max(READ_ROWS // rows_each, 1))
    parts.size = first
    seconds = min(_PART_SECONDS, connection.settings.timeout / _PARTS_IN_TIMEOUT)
    ahead: deque[Call] = deque()
    growing = first < parts.largest
    started = last = time.perf_counter()
    try:
        while parts.done < count:
            try:
                while len(ahead) < (1 if growing else _PIPELINE_DEPTH) and (part := parts.take()) is not None:
                    ahead.append(connection.prepare(request_for(part)))
                    connection.start_early(ahead[-1])
                answer = await connection.answer(ahead.popleft(), result)
            except Error as error:
                _forget(ahead)
                parts.halve_or_raise(error)
                growing = first < parts.largest
                continue
            part, now = parts.answered(), time.perf_counter()
            size = part.stop - part.start
            # Replies may arrive together, so the latest pace counts only if it is slower than the average.
            each = max((now - started) / part.stop, (now - last) / size, 1e-9)
            parts.size = min(max(int(seconds / each), 1), _MOST_GROWTH * part.stop)
            growing = growing and _FAST_GROWTH * size <= min(parts.size, parts.largest)
            last = now
            if report:
                report(part.stop)
            take(answer, part.start)
    finally:
        _forget(ahead)


async def read_all(
    connection: Connection, count: int, request_for: RequestFor, result: str = "rows", first: int = READ_ROWS
) -> list[Message]:
    """As read(), for queries that are each answered by one value."""
    answers: list[Message] = []
    await read(connection, count, 1, request_for, lambda answer, _: answers.append(answer), result, first)
    return answers


def stream_parts(count: int, dimension: int) -> Parts:
    """Of queries that are answered by a stream for each part."""
    return Parts(count, max(_STREAM_BYTES // (8 * dimension), 1))


def first_rows(words_each: int) -> int:
    """How many rows to start an empty index with. The server builds those in one go, far faster than it adds more."""
    return min(max(_FIRST_WRITE_BYTES // (8 * words_each), _WRITE_ROWS), _MAX_ROWS)


async def write(
    connection: Connection,
    count: int,
    request_for: RequestFor,
    take: Callable[[Message, slice], object],
    first: int | None = None,
) -> None:
    """`take` gets each Written and its part. None is sent until the last has succeeded, so what is done is a prefix."""
    parts = Parts(count, first or _WRITE_ROWS)
    while done := await parts.ask_next(lambda part: connection.call(request_for(part), "written")):
        parts.size = _WRITE_ROWS
        take(done[1], done[0])
