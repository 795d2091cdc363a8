"""Calls, pipelines and streams, over a socket that is made again when it fails."""

import itertools
import math
import threading
import time
import weakref
from collections import deque
from dataclasses import dataclass
from typing import Any, Callable, Generator, Iterable, NamedTuple, Sequence, TypeVar

from . import backoff, frames
from .connector import Address, Connector
from .errors import Error, Gone, Invalid, OutcomeUnknown, Timeout, Unavailable, Unsupported, from_message
from .frame_socket import FrameSocket
from .schema import Fields, Message

T = TypeVar("T")

PROTOCOL = 1
DEFAULT_TIMEOUT = 60.0
_WRITES = frozenset(["write", "claim", "create", "create_polytope", "drop"])
_PIPELINE_DEPTH = 3
PREPARED_ID = 1  # One read at a time has it, so that its frame can be made ahead.


def _pause_or_raise(error: Error, pause: float, deadline: float) -> None:
    if not isinstance(error, Unavailable) or isinstance(error, Gone) or time.monotonic() + pause >= deadline:
        raise error
    time.sleep(pause)


class Envelope(NamedTuple):
    """What every request of a connection says."""

    timeout_ms: int
    stale: bool


@dataclass
class _Call:
    id: int  # but for PREPARED_ID, never used again, so no call can be handed another's reply
    frame: frames.Pieces
    writes: bool
    socket: FrameSocket | None = None  # where it was sent

    def send_on(self, socket: FrameSocket) -> None:
        self.socket = socket
        socket.expect(self.id)
        socket.send(self.frame)

    def forget(self) -> None:
        if self.socket:
            self.socket.forget(self.id)


class Connection:
    def __init__(
        self, addresses: list[Address], connector: Connector, token: str, timeout: float, stale: bool, wait: float
    ) -> None:
        """`timeout` may be infinite. Servers that are unavailable are tried again for `wait` seconds."""
        self.info_cache: dict[str, Any] = {}  # Info by index name; any error empties it, as it may be stale
        self.loaded_from: dict[str, Sequence[str]] = {}  # by index name: a loaded frame's coordinate columns
        self.timeout = timeout
        self._addresses, self._connector, self._token = addresses, connector, token
        timeout_ms = 0 if timeout in (DEFAULT_TIMEOUT, math.inf) else math.ceil(timeout * 1000)
        self.envelope = Envelope(timeout_ms, stale)
        self._patience = timeout + min(timeout / 4 + 0.02, 1)
        self._ids = itertools.count(PREPARED_ID + 1)
        self._lock = threading.RLock()
        self._closed = False
        self._lent: weakref.WeakSet[FrameSocket] = weakref.WeakSet()
        self._socket = self._connect_first(time.monotonic() + wait)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for socket in [self._socket, *self._lent]:
                socket.close(Invalid("the client is closed"))
            self._connector.close()

    def open_socket(self, deadline: float) -> FrameSocket:
        """Another socket, for the caller alone. It is closed with this connection."""
        if self._closed:
            raise Invalid("the client is closed")
        socket = self._connect(deadline)
        self._lent.add(socket)
        return socket

    def call(self, request: Fields, result: str) -> Message:
        """Returns the member of the reply that `result` names."""
        call = self._prepare(request)
        try:
            return self._result(self._first_reply(call), result)
        finally:
            call.forget()

    def call_prepared(self, frame: bytes) -> Message:
        """As call(), in fewer steps, for a read of rows whose frame has PREPARED_ID and the envelope."""
        with self._lock:
            if self._socket.expects(PREPARED_ID):  # The last was interrupted, and its reply would pass for this one's.
                self._socket.close(Unavailable("the connection was closed when a call was interrupted"))
            try:
                reply = None if self._socket.failure else self._socket.exchange(PREPARED_ID, [frame], self._deadline())
            except Unavailable:
                reply = None
            if reply is not None and reply.HasField("rows"):
                return reply.rows
            if reply is None or reply.error.not_ready:
                call = _Call(PREPARED_ID, [frame], writes=False)
                reply = self._first_reply(call)
                call.forget()  # Not after an interruption, which the next call must notice.
        return self._result(reply, "rows")

    def pipeline(self, reads: Iterable[Fields], result: str) -> Generator[Message, None, None]:
        """The results in order, with the next requests already at the server."""
        calls = map(self._prepare, reads)
        ahead: deque[_Call] = deque()
        try:
            while True:
                for call in itertools.islice(calls, _PIPELINE_DEPTH - len(ahead)):
                    ahead.append(call)
                    with self._lock:
                        if not self._socket.failure:  # Otherwise it is sent when its turn comes.
                            call.send_on(self._socket)
                if not ahead:
                    return
                reply = self._first_reply(ahead[0])
                ahead.popleft().forget()
                yield self._result(reply, result)
        finally:
            for call in ahead:
                call.forget()

    def stream(
        self, request: Fields, result: str, credit: Callable[[Message], int], unpack: Callable[[Message], Iterable[T]]
    ) -> Generator[T, None, None]:
        """Opens the stream now. Once a result's items are consumed, `credit` says how much more to grant."""
        generator = self._run_stream(self._prepare(request), result, credit, unpack)
        next(generator)  # A generator that has not started would skip its `finally` when closed.
        return generator

    def _run_stream(
        self, call: _Call, result: str, credit: Callable[[Message], int], unpack: Callable[[Message], Iterable[Any]]
    ) -> Generator[Any, None, None]:
        more = True
        try:
            reply = self._first_reply(call)
            assert call.socket
            for turn in itertools.count():
                more = reply.more
                piece = self._result(reply, result)
                if turn == 0:
                    yield None
                yield from unpack(piece)
                if not more:
                    return
                with self._lock:
                    if rows := credit(piece):
                        call.socket.send(frames.pack({"id": call.id, "credit": {"rows": rows}}))
                    reply = call.socket.receive(call.id, self._deadline())
        finally:
            call.forget()
            if more and call.socket:
                with self._lock:
                    call.socket.send(frames.pack({"id": call.id, "cancel": {}}))

    def _deadline(self) -> float:
        """Slightly later than the server's own deadline, so that the caller gets the server's more specific error."""
        return time.monotonic() + self._patience

    def _prepare(self, request: Fields) -> _Call:
        number = next(self._ids)
        timeout_ms, stale = self.envelope
        frame = frames.pack({"id": number, "timeout_ms": timeout_ms, "stale": stale, **request})
        return _Call(number, frame, not _WRITES.isdisjoint(request))

    def _result(self, reply: Message, result: str) -> Message:
        given = reply.WhichOneof("result")
        if given == "error":
            self.info_cache.clear()
            raise from_message(reply.error)
        if given != result:
            raise Unsupported(f"the server answered with {given} in place of {result}")
        return getattr(reply, result)

    def _first_reply(self, call: _Call) -> Message:
        """Repeats a read whose socket is lost, and a write only if it certainly did not happen."""
        with self._lock:
            deadline, pauses = self._deadline(), backoff.pauses()
            while True:
                try:
                    if not call.socket:
                        call.send_on(self._live_socket(call.writes, deadline))
                    assert call.socket
                    reply = call.socket.receive(call.id, deadline)
                    if not reply.error.not_ready:
                        return reply
                    refusal = from_message(reply.error)
                    call.socket.close(refusal)  # The next handshake finds a node that is ready.
                    call.socket = None
                    raise refusal
                except Error as error:
                    if call.writes and call.socket and not call.socket.unanswered_not_applied:
                        raise OutcomeUnknown(f"the write may or may not have happened: {error}") from None
                    _pause_or_raise(error, next(pauses), deadline)
                call.socket = None

    def _live_socket(self, for_write: bool, deadline: float) -> FrameSocket:
        if self._closed:
            raise Invalid("the client is closed")
        if for_write:  # A server that went away while we were idle is found out before a write is risked on it.
            self._socket.read_available()
        if self._socket.failure:
            self._socket = self._connect(deadline)
        return self._socket

    def _connect_first(self, wait_until: float) -> FrameSocket:
        pauses = backoff.pauses()
        while True:
            try:
                return self._connect(self._deadline())
            except Error as error:
                _pause_or_raise(error, next(pauses), wait_until)

    def _connect(self, deadline: float) -> FrameSocket:
        """Tries each server once, giving each its share of the time."""
        *others, last = self._addresses
        for address in others:
            now = time.monotonic()
            try:
                return self._handshake(address, min((now + deadline) / 2, now + 5))
            except (Unavailable, Timeout):
                continue
        return self._handshake(last, deadline)

    def _handshake(self, address: Address, deadline: float) -> FrameSocket:
        hello = self._prepare({"hello": {"protocol": PROTOCOL, "token": self._token}})
        try:
            socket = FrameSocket(self._connector.connect(address, deadline))
            hello.send_on(socket)
            self._result(socket.receive(hello.id, deadline), "welcome")
            return socket
        except Error as error:
            if hello.socket:
                hello.socket.close(error)
            raise type(error)(f"cannot connect to {address.text}: {error}") from None
