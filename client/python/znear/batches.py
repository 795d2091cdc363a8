"""Splits work that is too large for one frame, or too slow for one exchange.

Text makes sizes unknown in advance, so a refused part is halved. Nor is the cost of a search known, so the first parts
of a batch are small, and their pace sizes the next.
"""

import time
from collections import deque
from typing import Callable, Generator, Iterator

from .connection import Connection
from .errors import Error, Limit, NoMemory
from .progress import Reporter
from .schema import Fields, Message

READ_ROWS = 1 << 18  # enough for the server to order the queries well, and few enough to overlap with decoding
_WRITE_ROWS = 1 << 17  # enough to load in order, and few enough not to hold up other writers for long
_FEW_ROWS = 128  # a server with no memory for these is full, and not just small
_PART_SECONDS = 1.0
_PARTS_IN_TIMEOUT = 12  # A part's time runs while it waits behind others, and the pace may change.
_MOST_GROWTH = 32  # a part's size over the rows already measured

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


def _in_parts(
    parts: _Parts, ask: Callable[[Iterator[slice]], Iterator[Message]]
) -> Generator[tuple[slice, Message], None, None]:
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
) -> list[Message]:
    """The messages that answer `count` queries of up to `rows_each` rows, starting with a part of at most `first`."""
    parts = _Parts(count, max(READ_ROWS // rows_each, 1))
    parts.size = first
    seconds = min(_PART_SECONDS, connection.timeout / _PARTS_IN_TIMEOUT)
    answers = []
    started = last = time.perf_counter()
    for part, answer in _in_parts(parts, lambda rest: connection.pipeline(map(request_for, rest), result)):
        answers.append(answer)
        now = time.perf_counter()
        # Replies may arrive together, so the latest pace counts only if it is slower than the average.
        each = max((now - started) / part.stop, (now - last) / (part.stop - part.start), 1e-9)
        parts.size = min(max(int(seconds / each), 1), _MOST_GROWTH * part.stop)
        last = now
        if report:
            report(part.stop)
    return answers


def write(connection: Connection, count: int, request_for: RequestFor) -> Iterator[tuple[slice, Message]]:
    """Each part and its Written message. No part is sent until the last has succeeded, so what is done is a prefix."""
    parts = _Parts(count, _WRITE_ROWS)
    return _in_parts(parts, lambda rest: (connection.call(request_for(part), "written") for part in rest))


class Window:
    """A stream's credit. It starts small, so that a reader who wants a few rows pays for a few, and grows."""

    _WIDEST = 32768

    def __init__(self, size: int) -> None:
        self.size = size
        self._owed = 0

    def credit(self, rows: Message) -> int:
        self._owed += len(rows.ids) // 8 + len(rows.text_ids)
        if 2 * self._owed < self.size:
            return 0
        wider = min(4 * self.size, self._WIDEST)
        grant, self._owed, self.size = self._owed + wider - self.size, 0, wider
        return grant
