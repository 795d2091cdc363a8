"""One socket, from its opening to its first failure. It sorts replies by the id of their request."""

import os
import socket
import ssl
from abc import ABC, abstractmethod
from collections import deque
from typing import TYPE_CHECKING, Callable

from .. import frames
from ..errors import Error, Unavailable, Unsupported, from_message
from ..schema import Message
from .liveness import Liveness

if TYPE_CHECKING:
    from asyncio import Future

_READ_BYTES = 256 << 10
_KEPT_BYTES = 8 << 20  # of a buffer that large replies have grown
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)

NO_ANSWER = "the server did not answer in time"


class Call:
    """A request, and those of its replies that are yet to be taken."""

    __slots__ = ("id", "frame", "writes", "socket", "replies", "waiter", "deadline")
    deadline: float  # of the waiter

    def __init__(self, number: int, frame: frames.Pieces, writes: bool) -> None:
        self.id = number  # never used again, so no call can be handed another's reply
        self.frame = frame
        self.writes = writes
        self.socket: FrameSocket | None = None  # where it was started
        self.replies: list[Message] = []
        self.waiter: "Future[None] | None" = None  # while a task waits for a reply

    def wake(self) -> None:
        if self.waiter is not None and not self.waiter.done():
            self.waiter.set_result(None)

    def forget(self) -> None:
        if self.socket:
            self.socket.forget(self)


class FrameSocket(ABC):
    """It never waits by itself. A subclass says when to read and write."""

    def __init__(self, opened: socket.socket) -> None:
        self.failure: Error | None = None
        self._unanswered_not_applied = False  # The server promised that it did nothing that it has not answered.
        self._socket = opened
        self.liveness: Liveness | None = None  # only if there are other servers to turn to
        self._process = os.getpid()
        self._busy = False
        self._unsent: deque[bytes | memoryview] = deque()
        self._received = memoryview(bytearray(_READ_BYTES))
        self._start = self._end = 0  # of what is not yet delivered
        self._calls: dict[int, Call] = {}
        self._any_call: Call | None = None  # takes the replies of no call, once receive_any() has been used
        self._any_replies: deque[Message] = deque()  # those that have been moved out of it, as they may be very many

    @abstractmethod
    def start(self, call: Call) -> None:
        """Expects replies to the request, and sends it by the time that one is awaited."""

    @abstractmethod
    def send(self, frame: frames.Pieces) -> None:
        """For frames that no call waits on. A failure shows when a reply is awaited."""

    @abstractmethod
    async def receive(self, call: Call, deadline: float) -> Message:
        """The call's next reply."""

    @abstractmethod
    async def receive_any(self, deadline: float) -> Message | None:
        """The next reply to what send() sent. None at the deadline, or after wake_receiver()."""

    def heed_liveness(self) -> Liveness:
        """From now on, a call that waits for a frozen server fails within seconds."""
        self.liveness = Liveness(self._socket)
        return self.liveness

    def wake_receiver(self) -> None:
        if self._any_call:
            self._any_call.wake()

    def forget(self, call: Call) -> None:
        """Its replies are dropped from now on."""
        self._calls.pop(call.id, None)

    def may_have_applied(self, call: Call) -> bool:
        """For a write that has had no answer."""
        return not self._unanswered_not_applied

    def close(self, failure: Error) -> None:
        self.failure = self.failure or failure
        self._socket.close()
        if self.liveness:
            self.liveness.reset()
        self._unsent.clear()  # It may hold views of the caller's arrays.

    def _take_any(self, call: Call) -> Message | None:
        self._any_replies += call.replies
        call.replies.clear()
        if self._any_replies:
            return self._any_replies.popleft()
        if self.failure:
            raise self.failure.copy()
        return None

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
            size = self._socket.recv_into(self._received[self._end :] if self._end else self._received)
        except _WOULD_BLOCK:
            return False
        except OSError as error:
            raise Unavailable(f"the connection was lost: {error}") from None
        if size == 0:
            raise Unavailable("the server closed the connection")
        self._end += size
        if self.liveness:
            self.liveness.reset()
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
        number = reply.id
        if number == 0:
            raise self._connection_error(reply)
        call = self._calls.get(number, self._any_call)
        if call is not None:
            call.replies.append(reply)
            if call.waiter is not None:
                call.wake()

    def _connection_error(self, reply: Message) -> Error:
        if not reply.HasField("error"):
            return Unsupported("the server's reply answers no request; is it a zneard?")
        error = from_message(reply.error)
        self._unanswered_not_applied = isinstance(error, Unavailable)
        return error
