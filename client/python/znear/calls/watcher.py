"""Watches over a socket of their own, which is made again when it fails."""

import math
import time
from collections import deque
from typing import Hashable, Protocol

from numpy.typing import ArrayLike

from .. import values
from ..errors import Error, Invalid, from_message
from ..events import SYNCED, Event, Part, WatchQuery
from ..queries import NOTHING, Area, Id, Selection, Where, Zones
from ..schema import Message
from ..transport.connection import Connection
from ..transport.frame_socket import FrameSocket
from ..transport.liveness import CHECK_SECONDS, QUIET_SECONDS
from ..watch_session import LONGEST_QUIET, WatchSession, may_pass
from .named import Named
from .resource import Resource

_CONNECT_SECONDS = 10.0  # for one round of the servers
_CLOSED = "the watcher is closed"


class HasName(Protocol):
    """An index of either client."""

    @property
    def name(self) -> str:
        """As the server knows it."""


class Watcher(Resource):
    """Any number of watches, on a connection of their own. One task at a time may read, and any may add or remove.

    A watch that loses its connection, or whose reader falls too far behind, is opened again for as long as it takes.
    Its next part is then the difference, and is `synced`.
    """

    def __init__(self, connection: Connection) -> None:
        self.outage: Error | None = None  # why there is no connection, while there is none
        self._connection = connection
        quiet = QUIET_SECONDS if len(connection.settings.addresses) > 1 else LONGEST_QUIET
        self._session = WatchSession(connection.settings.timeout, quiet)
        self._socket: FrameSocket | None = None

    def __del__(self) -> None:
        if not self._closed:
            self._connection.from_finalizer(self._end)

    def __len__(self) -> int:
        return len(self._session)

    def __aiter__(self) -> "Watcher":
        """The parts as they come, for as long as there are watches and it is open."""
        return self

    async def __anext__(self) -> Part:
        part = None if self._closed else await self._next(None)
        if part is None:
            raise StopAsyncIteration
        return part

    async def _begin(self) -> None:
        await self._connect()

    def _end(self) -> None:
        self._closed = True
        if self._socket:
            self._socket.close(Invalid(_CLOSED))

    async def add(
        self,
        key: Hashable,
        index: HasName,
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
        await self._add(key, index.name, WatchQuery(region, zones, point, near_id, k, within, where, select, moves))

    async def _add(self, key: Hashable, name: str, query: WatchQuery) -> None:
        self._require_open()
        index = Named(self._connection, name)
        watch = query.encode(index._space(await index._known()))
        self._session.add(key, {"index": name, "stale": self._connection.settings.stale, "watch": watch})
        if self._socket:
            self._socket.wake_receiver()

    async def remove(self, key: Hashable) -> bool:
        """No more of its events are given. False if there is no such watch."""
        removed = self._session.remove(key)
        if self._socket:
            self._send_due(self._socket)
            self._socket.wake_receiver()
        return removed

    async def next(self, timeout: float | None = None) -> Part | None:
        """The next part of any watch. None after `timeout` seconds or, without one, if there are no watches.

        An error that ends a watch has its key as `watch`, and the others go on. Connecting may outlast the timeout.
        """
        self._require_open()
        return await self._next(timeout)

    async def _next(self, timeout: float | None) -> Part | None:
        """None also if another task closes it."""
        deadline = math.inf if timeout is None else time.monotonic() + values.real(timeout, "timeout")
        self._begin_turn()
        try:
            while not self._closed and (timeout is not None or len(self._session) > 0):
                reply = await self._receive(deadline)
                now = time.monotonic()
                if self._closed or (reply is None and now >= deadline):
                    break
                if reply is not None and (part := self._take(reply, now)) is not None:
                    return part
            return None
        finally:
            self._in_use = False

    def _require_open(self) -> None:
        if self._closed:
            raise Invalid(_CLOSED)

    def _take(self, reply: Message, now: float) -> Part | None:
        try:
            return self._session.take_reply(reply, now)
        except Error:
            self._connection.info_cache.clear()  # The index may have been replaced by one of another sort.
            raise

    async def _connect(self) -> FrameSocket:
        seconds = min(self._connection.settings.timeout, _CONNECT_SECONDS)
        self._socket = await self._connection.open_socket(time.monotonic() + seconds)
        if self._closed:  # Another task has closed it meanwhile.
            self._end()
        self._session.connected(time.monotonic())
        self._opened, self.outage = True, None
        return self._socket

    async def _receive(self, deadline: float) -> Message | None:
        """None if no reply has come yet, which may be before the deadline."""
        if not self._socket and (now := time.monotonic()) < self._session.retry_at:
            await self._connection.sleep(max(min(deadline, self._session.retry_at) - now, 0))
            return None
        try:
            return await self._exchange(self._socket or await self._connect(), deadline)
        except Error as error:
            if self._socket:
                self._socket.close(error)
            self._socket, self.outage = None, error.copy()
            self._session.disconnected(time.monotonic())
            if not may_pass(error) and not self._closed:
                raise
            return None

    def _send_due(self, socket: FrameSocket) -> None:
        if output := self._session.take_output(time.monotonic()):
            socket.send([output])

    async def _exchange(self, socket: FrameSocket, deadline: float) -> Message | None:
        self._send_due(socket)
        liveness = socket.liveness if self._session.awaits_answer else None
        if liveness:
            deadline = min(deadline, time.monotonic() + CHECK_SECONDS)
        reply = await socket.receive_any(min(deadline, self._session.wake_at()))
        if reply is None:
            if liveness and not socket.failure:
                liveness.check()
            self._session.check_alive(time.monotonic())
        elif reply.error.not_ready:  # The next handshake finds a node that is ready.
            raise from_message(reply.error)
        return reply


class Watch(Resource):
    """One watch, as an endless iterator of events. Its first answer is taken as it opens."""

    def __init__(self, connection: Connection, name: str, query: WatchQuery) -> None:
        self._name, self._query = name, query
        self._events: deque[Event] = deque()
        self._watcher = Watcher(connection)

    def __aiter__(self) -> "Watch":
        return self

    async def __anext__(self) -> Event:
        event = None if self._closed else await self.next()
        if event is None:
            raise StopAsyncIteration
        return event

    @property
    def outage(self) -> Error | None:
        """Why there is no connection, while there is none."""
        return self._watcher.outage

    async def next(self, timeout: float | None = None) -> Event | None:
        """None after `timeout` seconds."""
        if not self._opened:
            await self._open()
        if not self._events:
            await self._fill(timeout)
        return self._events.popleft() if self._events else None

    async def _begin(self) -> None:
        await self._watcher._open()
        await self._watcher._add(self._name, self._name, self._query)
        await self._fill(None)

    def _end(self) -> None:
        self._closed = True
        self._events.clear()
        self._watcher._end()

    async def _fill(self, timeout: float | None) -> None:
        try:
            part = await self._watcher.next(timeout)
        finally:
            if len(self._watcher) == 0:  # An error has ended it.
                self._end()
        if part is not None:
            self._events += [*part.events, SYNCED] if part.synced else part.events
