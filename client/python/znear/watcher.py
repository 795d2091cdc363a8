"""Watches over a blocking socket, which is made again when it fails."""

import math
import time
from collections import deque
from typing import TYPE_CHECKING, Hashable, Iterator

from numpy.typing import ArrayLike

from . import values
from .connection import Connection
from .errors import Error, Invalid, from_message
from .events import SYNCED, Event, Part, WatchQuery
from .frame_socket import FrameSocket
from .queries import NOTHING, Area, Id, Selection, Where, Zones
from .schema import Message
from .watch_session import WatchSession, may_pass

if TYPE_CHECKING:
    from .index import Index

_CONNECT_SECONDS = 10.0  # for one round of the servers


class Watcher:
    """Any number of watches, on a connection of their own, for one thread at a time.

    A watch that loses its connection, or whose reader falls too far behind, is opened again for as long as it takes.
    Its next part is then the difference, and is `synced`.
    """

    def __init__(self, connection: Connection) -> None:
        self.outage: Error | None = None  # why there is no connection, while there is none
        self._connection = connection
        self._session = WatchSession(connection.timeout)
        self._closed = False
        self._socket: FrameSocket | None = None
        self._connect()

    def __enter__(self) -> "Watcher":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._session)

    def __iter__(self) -> Iterator[Part]:
        """The parts as they come, for as long as there are watches."""
        return iter(self.next, None)

    def close(self) -> None:
        self._closed = True
        if self._socket:
            self._socket.close(Invalid("the watcher is closed"))

    def add(
        self,
        key: Hashable,
        index: "Index",
        region: Area = None,
        *,
        zones: str | Zones | None = None,
        point: ArrayLike | None = None,
        near_id: Id | None = None,
        k: int | None = None,
        within: float | None = None,
        where: Where = None,
        select: Selection = NOTHING,
        moves: bool = False,
    ) -> None:
        """Adds a watch, as Index.watch() describes it, under a key of your choice. next() opens it."""
        self._add(key, index, WatchQuery(region, zones, point, near_id, k, within, where, select, moves))

    def _add(self, key: Hashable, index: "Index", query: WatchQuery) -> None:
        self._require_open()
        watch = query.encode(index._space(index._known()))
        self._session.add(key, {"index": index.name, "stale": self._connection.envelope.stale, "watch": watch})

    def remove(self, key: Hashable) -> bool:
        """No more of its events are given. False if there is no such watch."""
        removed = self._session.remove(key)
        if self._socket:
            self._send_due(self._socket)
        return removed

    def next(self, timeout: float | None = None) -> Part | None:
        """The next part of any watch. None after `timeout` seconds or, without one, if there are no watches.

        An error that ends a watch has its key as `watch`, and the others go on. Connecting may outlast the timeout.
        """
        deadline = math.inf if timeout is None else time.monotonic() + values.real(timeout, "timeout")
        self._require_open()
        while timeout is not None or len(self._session) > 0:
            reply = self._receive(deadline)
            now = time.monotonic()
            if reply is None and now >= deadline:
                break
            if reply is not None and (part := self._take(reply, now)) is not None:
                return part
        return None

    def _require_open(self) -> None:
        if self._closed:
            raise Invalid("the watcher is closed")

    def _take(self, reply: Message, now: float) -> Part | None:
        try:
            return self._session.take_reply(reply, now)
        except Error:
            self._connection.info_cache.clear()  # The index may have been replaced by one of another sort.
            raise

    def _connect(self) -> FrameSocket:
        self._require_open()
        self._socket = self._connection.open_socket(time.monotonic() + min(self._connection.timeout, _CONNECT_SECONDS))
        self._session.connected(time.monotonic())
        self.outage = None
        return self._socket

    def _receive(self, deadline: float) -> Message | None:
        """None if no reply has come yet, which may be before the deadline."""
        if not self._socket and (now := time.monotonic()) < self._session.retry_at:
            time.sleep(max(min(deadline, self._session.retry_at) - now, 0))
            return None
        try:
            return self._exchange(self._socket or self._connect(), deadline)
        except Error as error:
            if self._socket:
                self._socket.close(error)
            self._socket, self.outage = None, type(error)(*error.args)  # A traceback would keep this alive.
            self._session.disconnected(time.monotonic())
            if not may_pass(error):
                raise
            return None

    def _send_due(self, socket: FrameSocket) -> None:
        if output := self._session.take_output(time.monotonic()):
            socket.send([output])

    def _exchange(self, socket: FrameSocket, deadline: float) -> Message | None:
        self._send_due(socket)
        reply = socket.receive_any(min(deadline, self._session.wake_at()))
        if reply is None:
            self._session.check_alive(time.monotonic())
        elif reply.error.not_ready:  # The next handshake finds a node that is ready.
            raise from_message(reply.error)
        return reply


class Watch:
    """One watch, as an endless iterator of events. Its first answer is taken now."""

    def __init__(self, connection: Connection, index: "Index", query: WatchQuery) -> None:
        self._events: deque[Event] = deque()
        self._watcher = Watcher(connection)
        try:
            self._watcher._add(index.name, index, query)
            self._fill(None)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> "Watch":
        return self

    def __next__(self) -> Event:
        event = None if self._watcher._closed else self.next()
        if event is None:
            raise StopIteration
        return event

    @property
    def outage(self) -> Error | None:
        """Why there is no connection, while there is none."""
        return self._watcher.outage

    def next(self, timeout: float | None = None) -> Event | None:
        """None after `timeout` seconds."""
        if not self._events:
            self._fill(timeout)
        return self._events.popleft() if self._events else None

    def close(self) -> None:
        self._events.clear()
        self._watcher.close()

    def _fill(self, timeout: float | None) -> None:
        try:
            part = self._watcher.next(timeout)
        finally:
            if len(self._watcher) == 0:  # An error has ended it.
                self.close()
        if part is not None:
            self._events += [*part.events, SYNCED] if part.synced else part.events
