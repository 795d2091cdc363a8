"""Calls, pipelines and streams, over a link that is made again when it fails."""

import itertools
import math
import random
import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import Any, Callable, Generator, Iterable, TypeVar

from . import frames
from .dial import Address, Dialler
from .errors import Error, Invalid, OutcomeUnknown, Timeout, Unavailable, Unsupported, from_message
from .link import Link
from .schema import Fields, Message

T = TypeVar("T")

PROTOCOL = 1
DEFAULT_TIMEOUT = 60.0
_WRITES = frozenset(["write", "create", "create_polytope", "drop"])
_PIPELINE_DEPTH = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 1.0
_jitter = random.SystemRandom()  # leaves the program's own seeded sequence alone


@dataclass
class _Call:
    id: int  # never used again, so no call can be handed another's reply
    frame: bytes
    writes: bool
    link: Link | None = None  # where it was sent

    def send_on(self, link: Link) -> None:
        self.link = link
        link.expect(self.id)
        link.send(self.frame)

    def forget(self) -> None:
        if self.link:
            self.link.forget(self.id)


class Connection:
    def __init__(self, addresses: list[Address], dialler: Dialler, token: str, timeout: float, stale: bool) -> None:
        self.learned: dict[str, Any] = {}  # about indexes; emptied by any refusal, which may mean that it is stale
        self._addresses, self._dialler, self._token, self._timeout = addresses, dialler, token, timeout
        self._stale = stale
        self._ids = itertools.count(1)
        self._lock = threading.RLock()
        self._closed = False
        self._link = self._connect(self._deadline())

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._link.close(Invalid("the client is closed"))

    def call(self, request: Fields, result: str) -> Message:
        """Returns the member of the reply that `result` names."""
        call = self._prepare(request)
        try:
            return self._result(self._first_reply(call), result)
        finally:
            call.forget()

    def pipeline(self, reads: Iterable[Fields], result: str) -> Generator[Message, None, None]:
        """The results in order, with the next requests already at the server."""
        calls = map(self._prepare, reads)
        ahead: deque[_Call] = deque()
        try:
            while True:
                for call in itertools.islice(calls, _PIPELINE_DEPTH - len(ahead)):
                    ahead.append(call)
                    with self._lock:
                        if not self._link.failure:  # Otherwise it is sent when its turn comes.
                            call.send_on(self._link)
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
            assert call.link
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
                        call.link.send(frames.pack({"id": call.id, "credit": {"rows": rows}}))
                    reply = call.link.receive(call.id, self._deadline())
        finally:
            call.forget()
            if more and call.link:
                with self._lock:
                    call.link.send(frames.pack({"id": call.id, "cancel": {}}))

    def _deadline(self) -> float:
        """A little after the server's own, whose error says more than silence does."""
        return time.monotonic() + self._timeout + min(self._timeout / 4 + 0.02, 1)

    def _prepare(self, request: Fields) -> _Call:
        number = next(self._ids)
        timeout_ms = 0 if self._timeout == DEFAULT_TIMEOUT else math.ceil(self._timeout * 1000)
        frame = frames.pack({"id": number, "timeout_ms": timeout_ms, "stale": self._stale, **request})
        return _Call(number, frame, not _WRITES.isdisjoint(request))

    def _result(self, reply: Message, result: str) -> Message:
        given = reply.WhichOneof("result")
        if given == "error":
            self.learned.clear()
            raise from_message(reply.error)
        if given != result:
            raise Unsupported(f"the server answered with {given} in place of {result}")
        return getattr(reply, result)

    def _first_reply(self, call: _Call) -> Message:
        """Repeats a read whose link is lost, and a write only if it certainly did not happen."""
        with self._lock:
            deadline, pause = self._deadline(), _FIRST_PAUSE
            while True:
                try:
                    if not call.link:
                        call.send_on(self._live_link(call.writes, deadline))
                    assert call.link
                    reply = call.link.receive(call.id, deadline)
                    if not reply.error.not_ready:
                        return reply
                    refusal = from_message(reply.error)
                    call.link.close(refusal)  # The next greeting finds a node that is ready.
                    call.link = None
                    raise refusal
                except Error as error:
                    if call.writes and call.link and not call.link.left_undone:
                        raise OutcomeUnknown(f"the write may or may not have happened: {error}") from None
                    sleep = _jitter.uniform(pause / 2, pause)  # so that clients do not return in step
                    if not isinstance(error, Unavailable) or time.monotonic() + sleep >= deadline:
                        raise
                time.sleep(sleep)
                call.link, pause = None, min(2 * pause, _LONGEST_PAUSE)

    def _live_link(self, for_write: bool, deadline: float) -> Link:
        if self._closed:
            raise Invalid("the client is closed")
        if for_write:  # A server that went away while we were idle is found out before a write is risked on it.
            self._link.catch_up()
        if self._link.failure:
            self._link = self._connect(deadline)
        return self._link

    def _connect(self, deadline: float) -> Link:
        """Tries each server once, giving each its share of the time."""
        *others, last = self._addresses
        for address in others:
            now = time.monotonic()
            try:
                return self._greet(address, min((now + deadline) / 2, now + 5))
            except (Unavailable, Timeout):
                continue
        return self._greet(last, deadline)

    def _greet(self, address: Address, deadline: float) -> Link:
        hello = self._prepare({"hello": {"protocol": PROTOCOL, "token": self._token}})
        try:
            link = Link(self._dialler.dial(address, deadline))
            hello.send_on(link)
            self._result(link.receive(hello.id, deadline), "welcome")
            return link
        except Error as error:
            if hello.link:
                hello.link.close(error)
            raise type(error)(f"cannot connect to {address.text}: {error}") from None
