"""Splits work that is too large for one frame, or too slow for one exchange.

Text makes sizes unknown in advance, so a refused part is halved. Nor is the cost of a search known, so the first parts
of a batch are small, and their pace sizes the next.
"""

import time
from collections import deque
from typing import Callable, Generator, Iterator, TypeVar

from .connection import Connection
from .errors import Error, Limit, NoMemory
from .packed import varints
from .progress import Reporter
from .schema import Fields, Message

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

T = TypeVar("T")
RequestFor = Callable[[slice], Fields]


class _Parts:
    """Cuts rows into parts, each of the size that holds when it is taken."""

    def __init__(self, count: int, largest: int) -> None:
        self.count, self.largest, self.size = count, largest, largest
        self.done = 0
        self.unanswered: deque[slice] = deque()

    def rest(self) -> Iterator[slice]:
        first = self.done
        self.unanswered.clear()
        while first < self.count:
            part = slice(first, min(first + min(self.size, self.largest), self.count))
            self.unanswered.append(part)
            first = part.stop
            yield part

    def answered(self) -> slice:
        part = self.unanswered.popleft()
        self.done = part.stop
        return part

    def halve(self) -> int:
        self.largest = max((part.stop - part.start for part in self.unanswered), default=0) // 2
        return self.largest


def _in_parts(parts: _Parts, ask: Callable[[Iterator[slice]], Iterator[T]]) -> Generator[tuple[slice, T], None, None]:
    while parts.done < parts.count:
        try:
            for result in ask(parts.rest()):
                yield parts.answered(), result
        except Error as error:
            half = parts.halve()
            if (isinstance(error, Limit) and half > 0) or (isinstance(error, NoMemory) and half >= _FEW_ROWS):
                continue
            if parts.done > 0:
                error.args = (f"counting from row {parts.done}, {error}",)
            raise


def first_searches(dimension: int) -> int:
    """How many searches to risk before their cost is known. Each may have to compare every point."""
    return min(max(4096 // dimension, 16), 1024)


def read(
    connection: Connection,
    count: int,
    rows_each: int,
    request_for: RequestFor,
    result: str = "rows",
    first: int = READ_ROWS,
    report: Reporter | None = None,
) -> Iterator[tuple[int, Message]]:
    """The messages that answer `count` queries of up to `rows_each` rows, each with the number of its first query.

    The first part has at most `first` queries.
    """
    parts = _Parts(count, max(READ_ROWS // rows_each, 1))
    parts.size = first
    seconds = min(_PART_SECONDS, connection.timeout / _PARTS_IN_TIMEOUT)

    def ask(rest: Iterator[slice]) -> Iterator[Message]:
        # Parts go one at a time while they grow fast. An exact scan of vectors reads every point for each part, so
        # those sent ahead at the old size would cost nearly as much as large ones.
        size = 0
        while _FAST_GROWTH * size <= min(parts.size, parts.largest) and first < parts.largest:
            if (part := next(rest, None)) is None:
                return
            size = part.stop - part.start
            yield from connection.pipeline(map(request_for, [part]), result)
        yield from connection.pipeline(map(request_for, rest), result)

    started = last = time.perf_counter()
    for part, answer in _in_parts(parts, ask):
        now = time.perf_counter()
        # Replies may arrive together, so the latest pace counts only if it is slower than the average.
        each = max((now - started) / part.stop, (now - last) / (part.stop - part.start), 1e-9)
        parts.size = min(max(int(seconds / each), 1), _MOST_GROWTH * part.stop)
        last = now
        if report:
            report(part.stop)
        yield part.start, answer


def streams(count: int, dimension: int, open_for: Callable[[slice], T]) -> Iterator[tuple[slice, T]]:
    """The streams that answer `count` queries. Each is opened once the last has been read."""
    return _in_parts(_Parts(count, max(_STREAM_BYTES // (8 * dimension), 1)), lambda rest: map(open_for, rest))


def first_rows(words_each: int) -> int:
    """How many rows to start an empty index with. The server builds those in one go, far faster than it adds more."""
    return min(max(_FIRST_WRITE_BYTES // (8 * words_each), _WRITE_ROWS), _MAX_ROWS)


def write(
    connection: Connection, count: int, request_for: RequestFor, first: int | None = None
) -> Iterator[tuple[slice, Message]]:
    """Each part and its Written message. No part is sent until the last has succeeded, so what is done is a prefix."""
    parts = _Parts(count, first or _WRITE_ROWS)
    for done in _in_parts(parts, lambda rest: (connection.call(request_for(part), "written") for part in rest)):
        parts.size = _WRITE_ROWS
        yield done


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
