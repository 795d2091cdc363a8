"""The watches of one connection: what to send and when, and what each reply means. Nothing here does I/O or reads a
clock, so that a blocking client and an asynchronous one can both drive it."""

import itertools
import math
from dataclasses import dataclass
from typing import Hashable

from . import backoff, frames
from .errors import Error, Gone, Invalid, Limit, NoMemory, Timeout, Unavailable, Unsupported, from_message
from .events import Part, decode_events
from .members import Members
from .schema import Fields, Message

_PING_ID = 1
LONGEST_QUIET = 5.0  # seconds before a ping


def _frame(request: Fields) -> bytes:
    return b"".join(frames.pack(request))


def may_pass(error: Error) -> bool:
    """Whether a later try may succeed where this error came."""
    return isinstance(error, Unavailable | Timeout | Limit | NoMemory) and not isinstance(error, Gone)


@dataclass(slots=True)
class _Watch:
    key: Hashable
    frame: bytes
    members: Members
    accepted: bool = False  # The server has once taken the query, so a limit is not the query's fault.


class WatchSession:
    def __init__(self, timeout: float, quiet: float = LONGEST_QUIET) -> None:
        """A server is pinged after `quiet` seconds at most. Without an answer in `timeout`, it is taken for dead."""
        self.retry_at = -math.inf  # until then nothing is opened, and no connection made
        self._timeout = timeout
        self._quiet = min(timeout / 4, quiet)
        self._ids = itertools.count(_PING_ID + 1)  # Never used again, since events may follow a cancel.
        self._id_by_key: dict[Hashable, int] = {}
        self._open: dict[int, _Watch] = {}
        self._waiting: dict[int, _Watch] = {}  # to be opened
        self._unsent: list[bytes] = []
        self._pauses = backoff.pauses()
        self._last_heard = -math.inf
        self._pinged_at: float | None = None

    def __len__(self) -> int:
        return len(self._id_by_key)

    @property
    def awaits_answer(self) -> bool:
        """To a ping."""
        return self._pinged_at is not None

    def add(self, key: Hashable, request: Fields) -> None:
        """`request` lacks only its id."""
        if key in self._id_by_key:
            raise Invalid(f"the watcher already has a watch with the key {key!r}")
        number = next(self._ids)
        self._waiting[number] = _Watch(key, _frame({"id": number, **request}), Members(request["watch"]["moves"]))
        self._id_by_key[key] = number

    def remove(self, key: Hashable) -> bool:
        number = self._id_by_key.pop(key, None)
        if number is not None and self._waiting.pop(number, None) is None:
            del self._open[number]
            self._unsent.append(_frame({"id": number, "cancel": {}}))
        return number is not None

    def connected(self, now: float) -> None:
        self._last_heard, self._pinged_at = now, None

    def disconnected(self, now: float) -> None:
        """The connection was lost, or could not be made."""
        if self._open:
            self._waiting, self._open = self._open | self._waiting, {}
        self._unsent.clear()
        self.retry_at = now + next(self._pauses)

    def take_output(self, now: float) -> bytes:
        """The frames that are due."""
        if self._waiting and now >= self.retry_at:
            for watch in self._waiting.values():
                watch.members.restart()
                self._unsent.append(watch.frame)
            self._open |= self._waiting
            self._waiting = {}
        if self._pinged_at is None and now >= self._last_heard + self._quiet:
            self._pinged_at = now
            self._unsent.append(_frame({"id": _PING_ID, "ping": {}}))
        output = b"".join(self._unsent)
        self._unsent.clear()
        return output

    def wake_at(self) -> float:
        """When take_output() or check_alive() next has something to do."""
        check = self._last_heard + self._quiet if self._pinged_at is None else self._pinged_at + self._timeout
        return min(check, self.retry_at) if self._waiting else check

    def check_alive(self, now: float) -> None:
        """Call it only when no reply is waiting: a reader that was away has not given the server its chance."""
        if self._pinged_at is not None and now >= self._pinged_at + self._timeout:
            raise Timeout("the server did not answer a ping in time")

    def take_reply(self, reply: Message, now: float) -> Part | None:
        """Raises the error that ends a watch for good, with the watch's key."""
        self._last_heard, self._pinged_at = now, None
        watch = self._open.get(reply.id)
        if watch is None:
            return None
        try:
            return self._take_events(watch, reply)
        except Error as error:
            if not reply.more and may_pass(error) and (watch.accepted or isinstance(error, Unavailable)):
                if not self._waiting:
                    self.retry_at = now + next(self._pauses)
                self._waiting[reply.id] = self._open.pop(reply.id)
                return None
            self.remove(watch.key)
            error.watch = watch.key
            raise

    def _take_events(self, watch: _Watch, reply: Message) -> Part | None:
        given = reply.WhichOneof("result")
        if given == "error":
            raise from_message(reply.error)
        if given != "events":
            raise Unsupported(f"the server answered with {given} in place of events")
        watch.accepted = True
        message = reply.events
        events, synced = watch.members.take(decode_events(message), message.synced, message.partial)
        if synced:
            self._pauses = backoff.pauses()
        return Part(watch.key, events, synced) if events or synced else None
