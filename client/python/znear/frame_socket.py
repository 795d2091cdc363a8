"""One socket, from its opening to its first failure. It sorts replies by the id of their request."""

import os
import select
import socket
import ssl
import time
from collections import deque
from typing import Callable

from . import frames
from .errors import Error, Timeout, Unavailable, Unsupported, from_message
from .schema import Message

_READ_BYTES = 256 << 10
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class FrameSocket:
    def __init__(self, opened: socket.socket) -> None:
        opened.setblocking(False)
        self.failure: Error | None = None
        self.unanswered_not_applied = False  # The server promised that it did nothing that it has not answered.
        self._socket = opened
        self._process = os.getpid()
        self._busy = False
        self._unsent: deque[memoryview] = deque()
        self._scratch = memoryview(bytearray(_READ_BYTES))
        self._received = bytearray()
        self._inboxes: dict[int, deque[Message]] = {}

    def close(self, failure: Error) -> None:
        self.failure = self.failure or failure
        self._socket.close()

    def expect(self, request_id: int) -> None:
        self._inboxes[request_id] = deque()

    def forget(self, request_id: int) -> None:
        """Replies to this request are dropped from now on."""
        self._inboxes.pop(request_id, None)

    def send(self, frame: bytes) -> None:
        """Never waits. A failure shows when a reply is awaited."""
        self._unsent.append(memoryview(frame))
        if not self._busy:  # The garbage collector may cancel a stream in the middle of another call.
            self._attempt(self._write)

    def read_available(self) -> None:
        """Takes what has arrived, and so notices if the server has gone."""
        self._attempt(self._read_all)

    def receive(self, request_id: int, deadline: float) -> Message:
        inbox = self._inboxes[request_id]
        self._attempt(lambda: self._fill(inbox, deadline))
        if self.failure and not inbox:
            raise type(self.failure)(*self.failure.args)
        return inbox.popleft()

    def _attempt(self, work: Callable[[], None]) -> None:
        """Any exception ends the socket, since it may have struck between moving bytes and counting them."""
        if self._process != os.getpid():
            self.close(Unavailable("the connection belongs to the parent process"))
        if self.failure:
            return
        try:
            self._busy = True
            work()
        except Error as error:
            self.close(error)
        except BaseException:
            self.close(Unavailable("the connection was closed when a call was interrupted"))
            raise
        finally:
            self._busy = False

    def _fill(self, inbox: deque[Message], deadline: float) -> None:
        """Reads while it writes, or a server with replies to deliver would stop reading too."""
        while not inbox:
            self._write()
            if self._read():
                continue
            seconds = deadline - time.monotonic()
            if seconds <= 0:
                raise Timeout("the server did not answer in time")
            watch = select.poll()
            watch.register(self._socket, select.POLLIN | (select.POLLOUT if self._unsent else 0))
            watch.poll(min(seconds, 3600) * 1000)

    def _write(self) -> None:
        while self._unsent:
            try:
                sent = self._socket.send(self._unsent[0])
            except _WOULD_BLOCK:
                return
            except OSError as error:
                self._read_all()  # A server that has hung up may have said why.
                raise Unavailable(f"the connection was lost: {error}") from None
            if rest := self._unsent.popleft()[sent:]:
                self._unsent.appendleft(rest)

    def _read_all(self) -> None:
        while self._read():
            pass

    def _read(self) -> bool:
        try:
            size = self._socket.recv_into(self._scratch)
        except _WOULD_BLOCK:
            return False
        except OSError as error:
            raise Unavailable(f"the connection was lost: {error}") from None
        if size == 0:
            raise Unavailable("the server closed the connection")
        self._received += self._scratch[:size]
        while (reply := frames.take(self._received)) is not None:
            self._deliver(reply)
        return True

    def _deliver(self, reply: Message) -> None:
        if reply.id == 0 and reply.HasField("error"):
            close_error = from_message(reply.error)
            self.unanswered_not_applied = isinstance(close_error, Unavailable)
            raise close_error
        if reply.id == 0:
            raise Unsupported("the server's reply answers no request; is it a zneard?")
        if (inbox := self._inboxes.get(reply.id)) is not None:
            inbox.append(reply)
