"""One socket, from its opening to its first failure. It sorts replies by the id of their request."""

import os
import select
import socket
import ssl
import time
from collections import deque
from typing import Callable, NoReturn

from . import frames
from .errors import Error, Timeout, Unavailable, Unsupported, from_message
from .schema import Message

_READ_BYTES = 256 << 10
_KEPT_BYTES = 8 << 20  # of a buffer that large replies have grown
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class FrameSocket:
    def __init__(self, opened: socket.socket) -> None:
        opened.setblocking(False)
        self.failure: Error | None = None
        self.unanswered_not_applied = False  # The server promised that it did nothing that it has not answered.
        self._socket = opened
        self._process = os.getpid()
        self._busy = False
        self._unsent: deque[bytes | memoryview] = deque()
        self._received = memoryview(bytearray(_READ_BYTES))
        self._start = self._end = 0  # of what is not yet delivered
        self._watch = select.poll()
        self._watch.register(opened, select.POLLIN)
        self._watches_room = False
        self._is_secure = isinstance(opened, ssl.SSLSocket)
        self._inboxes: dict[int, deque[Message]] = {}
        self._shared_inbox: deque[Message] | None = None  # takes every reply, once receive_any() has been called

    def close(self, failure: Error) -> None:
        self.failure = self.failure or failure
        self._socket.close()
        self._unsent.clear()  # It may hold views of the caller's arrays.

    def expect(self, request_id: int) -> None:
        self._inboxes[request_id] = deque()

    def expects(self, request_id: int) -> bool:
        return request_id in self._inboxes

    def forget(self, request_id: int) -> None:
        """Replies to this request are dropped from now on."""
        self._inboxes.pop(request_id, None)

    def send(self, frame: frames.Pieces) -> None:
        """Never waits. A failure shows when a reply is awaited."""
        self._unsent.extend(frame)
        if not self._busy:  # The garbage collector may cancel a stream in the middle of another call.
            self._attempt(self._write)

    def read_available(self) -> None:
        """Takes what has arrived, and so notices if the server has gone."""
        self._attempt(self._read_all)

    def receive(self, request_id: int, deadline: float) -> Message:
        inbox = self._inboxes[request_id]
        self._attempt(self._fill, inbox, deadline)
        return inbox.popleft() if inbox else self._raise_failure()

    def exchange(self, request_id: int, frame: frames.Pieces, deadline: float) -> Message:
        """Sends a request and waits for its one reply: expect(), send(), receive() and forget() in fewer steps."""
        inbox = self._inboxes[request_id] = deque()
        self._unsent.extend(frame)
        self._attempt(self._fill, inbox, deadline)
        del self._inboxes[request_id]
        return inbox[0] if inbox else self._raise_failure()

    def receive_any(self, deadline: float) -> Message | None:
        """The next reply to any request, or None at the deadline. From now on no reply is sorted by its id."""
        if self._shared_inbox is None:
            self._shared_inbox = deque()
        inbox = self._shared_inbox
        if not inbox:
            self._attempt(self._fill_until, inbox, deadline)
        if not inbox and self.failure:
            self._raise_failure()
        return inbox.popleft() if inbox else None

    def _raise_failure(self) -> NoReturn:
        assert self.failure
        raise type(self.failure)(*self.failure.args)

    def _attempt(self, work: Callable[..., None], *arguments: object) -> None:
        """Any exception ends the socket, since it may have struck between moving bytes and counting them."""
        if self._process != os.getpid():
            self.close(Unavailable("the connection belongs to the parent process"))
        if self.failure:
            return
        try:
            self._busy = True
            work(*arguments)
        except Error as error:
            self.close(error)
        except BaseException:
            self.close(Unavailable("the connection was closed when a call was interrupted"))
            raise
        finally:
            self._busy = False

    def _fill(self, inbox: deque[Message], deadline: float) -> None:
        self._fill_until(inbox, deadline)
        if not inbox:
            raise Timeout("the server did not answer in time")

    def _fill_until(self, inbox: deque[Message], deadline: float) -> None:
        """Reads while it writes, or a server with replies to deliver would stop reading too."""
        while not inbox:
            self._write()
            seconds = deadline - time.monotonic()
            if self._is_secure and self._read():  # TLS may hold bytes that a poll does not show.
                continue
            if self._wait(min(max(seconds, 0), 3600)) and self._read():
                continue
            if seconds <= 0:
                return

    def _wait(self, seconds: float) -> object:
        if self._watches_room != bool(self._unsent):
            self._watches_room = bool(self._unsent)
            self._watch.modify(self._socket, select.POLLIN | (select.POLLOUT if self._unsent else 0))
        return self._watch.poll(seconds * 1000)

    def _write(self) -> None:
        while self._unsent:
            try:
                sent = self._socket.send(self._unsent[0])
            except _WOULD_BLOCK:
                return
            except OSError as error:
                self._read_all()  # A server that has hung up may have said why.
                raise Unavailable(f"the connection was lost: {error}") from None
            piece = self._unsent.popleft()
            if sent < len(piece):
                self._unsent.appendleft(memoryview(piece)[sent:])

    def _read_all(self) -> None:
        while self._read():
            pass

    def _read(self) -> bool:
        try:
            size = self._socket.recv_into(self._received[self._end :])
        except _WOULD_BLOCK:
            return False
        except OSError as error:
            raise Unavailable(f"the connection was lost: {error}") from None
        if size == 0:
            raise Unavailable("the server closed the connection")
        self._end += size
        while self._start < self._end:
            first, last = frames.body_span(self._received, self._start, self._end)
            if last > self._end:
                self._make_room(last - self._start)
                return True
            self._start = last
            self._deliver(frames.parse(self._received[first:last]))
        self._start = self._end = 0
        if len(self._received) > _KEPT_BYTES:
            self._received = memoryview(bytearray(_READ_BYTES))
        return True

    def _make_room(self, frame_bytes: int) -> None:
        """For the rest of the frame that has begun."""
        if self._start + frame_bytes <= len(self._received):
            return
        begun = self._received[self._start : self._end]
        if frame_bytes > len(self._received):
            self._received = memoryview(bytearray(frame_bytes + _READ_BYTES))
        self._start, self._end = 0, len(begun)
        self._received[: self._end] = begun

    def _deliver(self, reply: Message) -> None:
        if reply.id == 0 and reply.HasField("error"):
            close_error = from_message(reply.error)
            self.unanswered_not_applied = isinstance(close_error, Unavailable)
            raise close_error
        if reply.id == 0:
            raise Unsupported("the server's reply answers no request; is it a zneard?")
        if self._shared_inbox is not None:
            self._shared_inbox.append(reply)
        elif (inbox := self._inboxes.get(reply.id)) is not None:
            inbox.append(reply)
