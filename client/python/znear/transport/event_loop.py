"""Waiting in an asyncio loop."""

import asyncio
import math
import socket
import time
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, Callable, Coroutine, Hashable, TypeVar

from .. import backoff
from ..errors import Error, Invalid, Timeout, Unavailable
from .connection import CLOSED, Connection, close_all
from .frame_socket import FrameSocket
from .loop_socket import LoopSocket
from .settings import Settings

T = TypeVar("T")


def _seconds_until(deadline: float) -> float | None:
    return None if deadline == math.inf else deadline - time.monotonic()


class LoopConnection(Connection):
    """The tasks of one loop share it. Once that loop is closed, another may take it over."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._lock = nullcontext()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._shared: dict[Hashable, asyncio.Task[Any]] = {}
        self._pauses = backoff.pauses()
        self._outage: Error | None = None  # stands for every attempt to connect until ...
        self._retry_at = -math.inf  # ... this moment, however many tasks ask

    def __del__(self) -> None:
        """The loop refers to the sockets, so they would never be collected."""
        self.from_finalizer(partial(close_all, self._sockets, Invalid(CLOSED)))

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    async def until_ready(self, opening: socket.socket, to_write: bool, deadline: float) -> bool:
        loop = asyncio.get_running_loop()
        add, remove = (loop.add_writer, loop.remove_writer) if to_write else (loop.add_reader, loop.remove_reader)
        ready = loop.create_future()
        add(opening.fileno(), ready.cancel)  # Unlike set_result(), that may be called twice.
        try:
            await asyncio.wait([ready], timeout=_seconds_until(deadline))
        finally:
            remove(opening.fileno())
        return ready.done()

    async def share(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]], deadline: float = math.inf) -> T:
        """The work has a task of its own, so that it outlives any caller that is cancelled."""
        self._enter_loop()
        task = self._shared.get(key)
        if task is None or task.done():
            task = self._shared[key] = asyncio.create_task(work())
            task.add_done_callback(lambda ended: self._forget_shared(key, ended))
        await asyncio.wait([task], timeout=_seconds_until(deadline))
        if not task.done():
            raise Timeout("no server accepted a connection in time")
        if task.cancelled():
            raise Invalid(CLOSED) if self._closed else Unavailable("the client's own task was cancelled")
        if isinstance(error := task.exception(), Error):
            raise error.copy()
        result: T = task.result()
        return result

    def _forget_shared(self, key: Hashable, ended: "asyncio.Task[Any]") -> None:
        if self._shared.get(key) is ended:
            del self._shared[key]
        if not ended.cancelled():
            ended.exception()  # asyncio would log an error that no caller was left to take.

    def from_finalizer(self, action: Callable[[], None]) -> None:
        if self._loop is None or self._loop.is_closed():
            action()
            return
        with suppress(RuntimeError):  # Another thread has just closed the loop.
            self._loop.call_soon_threadsafe(action)

    async def close(self) -> None:
        self._enter_loop()
        await super().close()

    def disconnect(self) -> None:
        if self._loop is not None and not self._loop.is_closed():
            for task in self._shared.values():
                task.cancel()
        super().disconnect()

    def _enter_loop(self) -> None:
        running = asyncio.get_running_loop()
        if running is self._loop:
            return
        if self._loop is not None and not self._loop.is_closed():
            raise Invalid("the client is in use by another event loop")
        close_all(self._sockets, Unavailable("the connection's event loop was closed"))
        self._loop, self._shared = running, {}

    def _wrap(self, opened: socket.socket) -> FrameSocket:
        return LoopSocket(opened, self._patience)

    async def open_socket(self, deadline: float) -> FrameSocket:
        self._enter_loop()
        return await super().open_socket(deadline)

    def _usable_socket(self, for_write: bool) -> FrameSocket | None:
        if asyncio.get_running_loop() is not self._loop:
            self._enter_loop()
        current = self._socket
        return None if current is None or current.failure else current

    async def _reconnect(self, deadline: float) -> FrameSocket:
        self._require_open()
        if self._outage and time.monotonic() < self._retry_at:
            raise self._outage.copy()
        try:
            return await self.share(None, self._replace_socket, deadline)
        except Timeout as error:
            if time.monotonic() >= deadline:
                raise
            raise Unavailable(*error.args) from None  # The attempt was older than this call, which has time left.

    async def _replace_socket(self) -> FrameSocket:
        try:
            self._socket = await self.open_socket(time.monotonic() + self._patience)
        except Unavailable as error:
            self._outage, self._retry_at = error.copy(), time.monotonic() + next(self._pauses)
            raise
        self._outage, self._pauses = None, backoff.pauses()
        return self._socket

    def _retire(self, refusing: FrameSocket, refusal: Error) -> None:
        assert isinstance(refusing, LoopSocket)
        if self._socket is refusing:
            self._socket = None
        refusing.retire(refusal)
