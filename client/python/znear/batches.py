"""Splits work that is too large for one frame. Text makes sizes unknown in advance, so a refused part is halved."""

from typing import Callable, Generator, Iterator

from .connection import Connection
from .errors import Error, Limit, NoMemory
from .schema import Fields, Message

READ_ROWS = 1 << 18  # enough for the server to order the queries well, and few enough to overlap with decoding
_WRITE_ROWS = 1 << 17  # enough to load in order, and few enough not to hold up other writers for long
_FEW_ROWS = 128  # a server with no memory for these is full, and not just small

RequestFor = Callable[[slice], Fields]


def _in_parts(
    count: int, step: int, ask: Callable[[list[slice]], Iterator[Message]]
) -> Generator[tuple[slice, Message], None, None]:
    done = 0
    while done < count:
        parts = [slice(first, min(first + step, count)) for first in range(done, count, step)]
        try:
            for result, part in zip(ask(parts), parts):
                yield part, result
                done = part.stop
        except Error as error:
            step = min(step, count - done) // 2
            if (isinstance(error, Limit) and step > 0) or (isinstance(error, NoMemory) and step >= _FEW_ROWS):
                continue
            if done > 0:
                error.args = (f"counting from row {done}, {error}",)
            raise


def read(
    connection: Connection, count: int, rows_each: int, request_for: RequestFor, result: str = "rows"
) -> list[Message]:
    """The messages that answer `count` queries of up to `rows_each` rows."""
    step = max(READ_ROWS // rows_each, 1)
    answers = _in_parts(count, step, lambda parts: connection.pipeline(map(request_for, parts), result))
    return [rows for _, rows in answers]


def write(connection: Connection, count: int, request_for: RequestFor) -> Iterator[tuple[slice, Message]]:
    """Each part and its Written message. No part is sent until the last has succeeded, so what is done is a prefix."""
    return _in_parts(count, _WRITE_ROWS, lambda parts: (connection.call(request_for(p), "written") for p in parts))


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
