"""Waiting by blocking the thread. None of these coroutines ever suspends."""

import select
import socket
import ssl
import threading
import time
from typing import Any, Callable, Coroutine, Hashable, TypeVar

from .. import frames
from ..errors import Error, Timeout
from ..schema import Message
from .connection import Connection
from .frame_socket import NO_ANSWER, Call, FrameSocket
from .liveness import CHECK_SECONDS
from .settings import Settings

T = TypeVar("T")

_LONGEST_POLL = 3600.0  # seconds; a poll takes no infinity


class BlockingSocket(FrameSocket):
    def __init__(self, opened: socket.socket) -> None:
        super().__init__(opened)
        self._watch = select.poll()
        self._watch.register(opened, select.POLLIN)
        self._watches_room = False
        self._is_secure = isinstance(opened, ssl.SSLSocket)

    def start(self, call: Call) -> None:
        call.socket = self
        self._calls[call.id] = call
        self._unsent.extend(call.frame)

    def send(self, frame: frames.Pieces) -> None:
        self._unsent.extend(frame)
        if not self._busy:  # The garbage collector may cancel a stream in the middle of another call.
            self._attempt(self._write)

    def read_available(self) -> None:
        """Takes what has arrived, and so notices if the server has gone."""
        self._attempt(self._read_all)

    async def receive(self, call: Call, deadline: float) -> Message:
        self._attempt(self._fill_while_alive if self.liveness else self._fill, call, deadline)
        if call.replies:
            return call.replies.pop(0)
        self.close(Timeout(NO_ANSWER))
        assert self.failure
        raise self.failure.copy()

    async def receive_any(self, deadline: float) -> Message | None:
        call = self._any_call = self._any_call or Call(0, [], writes=False)
        if not self._any_replies:
            self._attempt(self._fill, call, deadline)
        return self._take_any(call)

    def _fill_while_alive(self, call: Call, deadline: float) -> None:
        assert self.liveness
        while True:
            until = min(deadline, time.monotonic() + CHECK_SECONDS)
            self._fill(call, until)
            if call.replies or until == deadline:
                return
            self.liveness.check()

    def _fill(self, call: Call, deadline: float) -> None:
        """Reads while it writes, or a server with replies to deliver would stop reading too."""
        while not call.replies:
            self._write()
            if self._is_secure and self._read():  # TLS may hold bytes that a poll does not show.
                continue
            if self._watches_room != bool(self._unsent):
                self._watches_room = bool(self._unsent)
                self._watch.modify(self._socket, select.POLLIN | (select.POLLOUT if self._unsent else 0))
            seconds = deadline - time.monotonic()
            if self._watch.poll(_milliseconds(seconds)) and self._read():
                continue
            if seconds <= 0:
                return


def _milliseconds(seconds: float) -> float:
    return 0 if seconds < 0 else 1000 * (seconds if seconds < _LONGEST_POLL else _LONGEST_POLL)


class BlockingConnection(Connection):
    """Threads may share it, and take turns."""

    _socket: BlockingSocket | None

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._lock = threading.RLock()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return work()

    async def until_ready(self, opening: socket.socket, to_write: bool, deadline: float) -> bool:
        watch = select.poll()
        watch.register(opening, select.POLLOUT if to_write else select.POLLIN)
        return bool(watch.poll(_milliseconds(deadline - time.monotonic())))

    async def share(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        return await work()

    def from_finalizer(self, action: Callable[[], None]) -> None:
        action()

    def _wrap(self, opened: socket.socket) -> FrameSocket:
        return BlockingSocket(opened)

    def _usable_socket(self, for_write: bool) -> FrameSocket | None:
        current = self._socket
        if current and for_write:  # A server that went away while we were idle is found out before a write is risked.
            current.read_available()
        return None if current is None or current.failure else current

    async def _reconnect(self, deadline: float) -> FrameSocket:
        opened = await self.open_socket(deadline)
        assert isinstance(opened, BlockingSocket)
        self._socket = opened
        return opened

    def _retire(self, refusing: FrameSocket, refusal: Error) -> None:
        refusing.close(refusal)
