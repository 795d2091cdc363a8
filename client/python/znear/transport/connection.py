"""Calls and streams, over a socket that is made again when it fails. The rules for repeating a request are here."""

import itertools
import math
import socket
import time
import weakref
from abc import abstractmethod
from contextlib import AbstractContextManager, suppress
from typing import Any, Callable, Coroutine, Hashable, Iterable, Iterator, Sequence, TypeVar

from .. import backoff, frames
from ..errors import Error, Gone, Invalid, OutcomeUnknown, Timeout, Unavailable, Unsupported, from_message
from ..info import Info
from ..schema import Fields, Message, Request
from .connector import Address, Waits
from .frame_socket import Call, FrameSocket
from .liveness import Liveness
from .settings import DEFAULT_TIMEOUT, Settings

T = TypeVar("T")

PROTOCOL = 1
_WRITES = frozenset(["write", "claim", "create", "create_polytope", "drop", "rename", "alter"])
_HANDSHAKE_SECONDS = 3.0  # for each of several servers
CLOSED = "the client is closed"


def close_all(sockets: Iterable[FrameSocket], reason: Error) -> None:
    for each in list(sockets):
        each.close(reason)


class Connection(Waits):
    _lock: AbstractContextManager[Any]  # held by the thread whose turn it is

    def __init__(self, settings: Settings) -> None:
        self.info_cache: dict[str, Info] = {}  # by index name; any error empties it, as it may be stale
        self.loaded_from: dict[str, Sequence[str]] = {}  # by index name: a loaded frame's coordinate columns
        self.settings = settings
        timeout = settings.timeout
        timeout_ms = 0 if timeout in (DEFAULT_TIMEOUT, math.inf) else math.ceil(timeout * 1000)
        self.envelope: bytes = Request(timeout_ms=timeout_ms, stale=settings.stale).SerializeToString()
        # Slightly longer than the server's own limit, so that the caller gets the server's more specific error.
        self._patience = timeout + min(timeout / 4 + 0.02, 1)
        self._ids = itertools.count(frames.FIRST_ID)
        self._closed = False
        self._socket: FrameSocket | None = None  # takes new calls
        self._sockets: weakref.WeakSet[FrameSocket] = weakref.WeakSet()
        self._lender: Connection | None = None  # opens the one socket of a connection that stages
        self._has_borrowed = False
        self._liveness: dict[Address, Liveness] = {}  # of the latest socket to each server

    # ---- What the two ways of waiting do differently ----

    @abstractmethod
    async def share(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Callers that want the same thing at the same time get the outcome of one run."""

    @abstractmethod
    def from_finalizer(self, action: Callable[[], None]) -> None:
        """Runs it when that is safe. A finalizer may be called on any thread, in the middle of anything."""

    @abstractmethod
    def _wrap(self, opened: socket.socket) -> FrameSocket:
        """Takes over a socket that is connected."""

    @abstractmethod
    def _usable_socket(self, for_write: bool) -> FrameSocket | None:
        """None if a new one is needed."""

    @abstractmethod
    async def _reconnect(self, deadline: float) -> FrameSocket:
        """Makes one attempt to replace the socket."""

    @abstractmethod
    def _retire(self, refusing: FrameSocket, refusal: Error) -> None:
        """No more calls are to be started on it."""

    # ---- Opening and closing ----

    async def open(self) -> None:
        wait_until, pauses = time.monotonic() + self.settings.wait, backoff.pauses()
        while not self._usable_socket(for_write=False):
            try:
                await self._reconnect(time.monotonic() + self._patience)
            except Error as error:
                await self._pause_or_raise(error, next(pauses), wait_until)

    async def close(self) -> None:
        self.disconnect()
        await self.settings.connector.close(self)

    def disconnect(self) -> None:
        """For good."""
        with self._lock:
            self._closed = True
            close_all(self._sockets, Invalid(CLOSED))

    def staging(self) -> "Connection":
        """Another connection, whose requests are for staged versions of indexes. disconnect() drops those."""
        other = type(self)(self.settings)
        other.envelope += Request(staged=True).SerializeToString()
        other._lender = self
        return other

    def _require_open(self) -> None:
        if self._closed:
            raise Invalid(CLOSED)

    async def open_socket(self, deadline: float) -> FrameSocket:
        """Tries each server once, giving each its share of the time. The socket is closed with this connection."""
        self._require_open()
        if self._lender:
            return await self._borrow_socket(self._lender, deadline)
        await self.settings.connector.prepare(self)
        *others, last = sorted(self.settings.addresses, key=self._has_frozen)
        if not others:
            return await self._handshake(last, deadline)
        for address in others:
            with suppress(Unavailable):
                return await self._handshake_among_several(address, (time.monotonic() + deadline) / 2, deadline)
        return await self._handshake_among_several(last, deadline, deadline)

    def _has_frozen(self, address: Address) -> bool:
        return address in self._liveness and self._liveness[address].found_frozen

    async def _handshake_among_several(self, address: Address, share: float, deadline: float) -> FrameSocket:
        share = min(share, time.monotonic() + _HANDSHAKE_SECONDS)
        try:
            opened = await self._handshake(address, share)
        except Timeout as error:
            if share == deadline:
                raise
            raise Unavailable(*error.args) from None
        self._liveness[address] = opened.heed_liveness()
        return opened

    async def _borrow_socket(self, lender: "Connection", deadline: float) -> FrameSocket:
        if self._has_borrowed:
            raise Gone("the connection was lost, and with it what had been staged")
        opened = await lender.open_socket(deadline)
        self._has_borrowed = True
        self._sockets.add(opened)
        return opened

    async def _handshake(self, address: Address, deadline: float) -> FrameSocket:
        hello = self.prepare({"hello": {"protocol": PROTOCOL, "token": self.settings.token}})
        opened = None
        try:
            opened = self._wrap(await self.settings.connector.connect(address, deadline, self))
            self._sockets.add(opened)
            self._require_open()
            opened.start(hello)
            self.result(await opened.receive(hello, deadline), "welcome")
            hello.forget()
            return opened
        except BaseException as error:
            if opened:
                opened.close(Unavailable("the handshake failed"))
            if isinstance(error, Error):
                raise type(error)(f"cannot connect to {address.text}: {error}") from None
            raise

    # ---- Calls ----

    def prepare(self, request: Fields) -> Call:
        number = next(self._ids)
        return Call(number, frames.pack({"id": number, **request}, self.envelope), not _WRITES.isdisjoint(request))

    def prepare_encoded(self, request: bytes, writes: bool) -> Call:
        """For a request that has the envelope, and lacks only its id."""
        number = next(self._ids)
        return Call(number, [frames.with_id(number, request)], writes)

    def start_early(self, read: Call) -> None:
        """Sends it now if there is a socket. Otherwise answer() does."""
        with self._lock:
            if usable := self._usable_socket(for_write=False):
                usable.start(read)
                usable.send([])  # Nothing is awaited yet, so this is what sends it.

    async def call(self, request: Fields, result: str) -> Message:
        return await self.answer(self.prepare(request), result)

    async def answer(self, call: Call, result: str, streams: bool = False) -> Message:
        """The member of the reply that `result` names. A stream gets its whole first reply, and is not forgotten.

        A read whose socket is lost is repeated, and a write only if it certainly did not happen.
        """
        with self._lock:
            deadline = time.monotonic() + self._patience
            pauses: Iterator[float] | None = None
            while True:
                try:
                    used = call.socket
                    if used is None:
                        used = self._usable_socket(call.writes) or await self._reconnect(deadline)
                        used.start(call)
                    reply = await used.receive(call, deadline)
                except Error as error:
                    if call.writes and call.socket and call.socket.may_have_applied(call):
                        raise OutcomeUnknown(f"the write may or may not have happened: {error}") from None
                    failure = error.copy()
                else:
                    if not streams and reply.HasField(result):
                        return getattr(reply, result)
                    if not reply.error.not_ready:
                        return reply if streams else self.result(reply, result)
                    failure = from_message(reply.error)
                    self._retire(used, failure.copy())  # The next handshake finds a node that is ready.
                finally:
                    if call.socket and not streams:
                        call.socket.forget(call)
                call.forget()
                call.socket = None
                pauses = pauses or backoff.pauses()
                await self._pause_or_raise(failure, next(pauses), deadline)

    async def next_reply(self, stream: Call, credit: int) -> Message:
        """A stream is never repeated, since its snapshot is gone with its socket."""
        assert stream.socket
        with self._lock:
            if credit:
                stream.socket.send(frames.pack({"id": stream.id, "credit": {"rows": credit}}))
            return await stream.socket.receive(stream, time.monotonic() + self._patience)

    def cancel(self, stream: Call) -> None:
        stream.forget()
        if stream.socket:
            with self._lock:
                stream.socket.send(frames.pack({"id": stream.id, "cancel": {}}))

    def result(self, reply: Message, result: str) -> Message:
        given = reply.WhichOneof("result")
        if given == "error":
            self.info_cache.clear()
            raise from_message(reply.error)
        if given != result:
            raise Unsupported(f"the server answered with {given} in place of {result}")
        return getattr(reply, result)

    async def _pause_or_raise(self, error: Error, pause: float, deadline: float) -> None:
        if not isinstance(error, Unavailable) or isinstance(error, Gone) or time.monotonic() + pause >= deadline:
            raise error.copy() from None
        await self.sleep(pause)
