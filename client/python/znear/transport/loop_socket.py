"""A socket that an asyncio loop reads and writes, for the calls of any number of tasks."""

import asyncio
import math
import os
import socket
import ssl
import time

from .. import frames
from ..errors import Cancelled, Error, Timeout, Unavailable
from ..schema import Message
from .frame_socket import NO_ANSWER, Call, FrameSocket
from .liveness import CHECK_SECONDS, STOPPED_ANSWERING

_CALLS_A_SEND = 128  # The server works on these while the tasks make the next.
_BYTES_A_SEND = 64 << 10
_TLS_READS = 16  # in one turn of the loop; each gives one record
_IDLE_SECONDS = 0.001
_CHECK_SECONDS = 0.01  # Deadlines that are closer together than this are checked at once.


class LoopSocket(FrameSocket):
    """Requests wait in a queue until the socket has room, and then go whole. So one that is given up is never sent
    or else sent to its end, and the queue holds only what tasks are still waiting for.
    """

    def __init__(self, opened: socket.socket, patience: float) -> None:
        """A server that leaves requests without any reply for `patience` seconds is taken for dead."""
        super().__init__(opened)
        self._loop = asyncio.get_running_loop()
        self._patience = patience
        self._queued: dict[int, Call] = {}
        self._flush_is_due = False
        self._reading = self._writing = False  # what the loop watches for
        self._retirement: Error | None = None
        self._heard_at = -math.inf
        self._dead_at = math.inf
        self._check_at = math.inf  # One timer serves all the deadlines.
        self._timer: asyncio.TimerHandle | None = None
        self._watch_input(True)

    # ---- Calls ----

    def start(self, call: Call) -> None:
        call.socket = self
        self._calls[call.id] = self._queued[call.id] = call
        if len(self._queued) % _CALLS_A_SEND == 0:
            self._attempt(self._send_queued)
        elif not self._flush_is_due:
            self._flush_soon()

    def send(self, frame: frames.Pieces) -> None:
        if not self.failure and not self._loop.is_closed():
            self._unsent.extend(frame)
            if not self._flush_is_due:
                self._flush_soon()

    async def receive(self, call: Call, deadline: float) -> Message:
        if not call.replies and not self.failure:
            try:
                await self._new_waiter(call, deadline)
            finally:
                call.waiter = None
        if call.replies:
            return call.replies.pop(0)
        if call.id not in self._calls:
            raise Cancelled("the stream was closed")
        is_late = time.monotonic() + _CHECK_SECONDS >= deadline
        raise self.failure.copy() if self.failure and not is_late else Timeout(NO_ANSWER)

    async def receive_any(self, deadline: float) -> Message | None:
        call = self._any_call = self._any_call or Call(0, [], writes=False)
        if self._any_replies:
            return self._any_replies.popleft()
        if not call.replies and not self.failure:
            self._watch_input(True)
            try:
                await self._new_waiter(call, deadline)
            finally:
                call.waiter = None
        if not call.replies:  # The deadline may have passed before the loop looked at the socket.
            self._attempt(self._read_some)
        return self._take_any(call)

    def forget(self, call: Call) -> None:
        self._calls.pop(call.id, None)
        self._queued.pop(call.id, None)
        if call.waiter is not None:
            call.wake()
        if self._retirement and not self._calls:
            self.close(self._retirement)

    def may_have_applied(self, call: Call) -> bool:
        return call.id not in self._queued and super().may_have_applied(call)

    def retire(self, reason: Error) -> None:
        """Closes it once its calls have ended, so that each of them gets its own answer."""
        self._retirement = reason
        if not self._calls:
            self.close(reason)

    def close(self, failure: Error) -> None:
        if not self.failure and not self._loop.is_closed() and self._process == os.getpid():
            self._watch_input(False)
            self._watch_room(False)
            if self._timer:
                self._timer.cancel()
            for call in self._waiting_calls():
                call.wake()
        super().close(failure)

    # ---- Bytes ----

    def _watch_input(self, wanted: bool) -> None:
        if wanted and not self._reading:
            self._loop.add_reader(self._socket.fileno(), self._on_input)
        elif self._reading and not wanted:
            self._loop.remove_reader(self._socket.fileno())
        self._reading = wanted

    def _watch_room(self, wanted: bool) -> None:
        if wanted and not self._writing:
            self._loop.add_writer(self._socket.fileno(), self._attempt, self._send_queued)
        elif self._writing and not wanted:
            self._loop.remove_writer(self._socket.fileno())
        self._writing = wanted

    def _on_input(self) -> None:
        if self._any_call and (self._any_call.replies or self._any_replies):
            self._watch_input(False)  # Watches have no credit, so only this holds back the server for a slow reader.
        else:
            self._attempt(self._read_some)

    def _read_some(self) -> None:
        if not self._read():
            return
        self._heard_at, self._dead_at = time.monotonic(), math.inf
        if isinstance(self._socket, ssl.SSLSocket):
            reads = 1
            while (reads < _TLS_READS or self._socket.pending()) and self._read():  # The loop cannot see pending bytes.
                reads += 1

    def _flush_soon(self) -> None:
        """Requests that are made in one turn of the loop go together, so that the server can join them in batches."""
        self._flush_is_due = True
        self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_is_due = False
        self._attempt(self._send_queued)

    def _send_queued(self) -> None:
        if self._queued:
            now = time.monotonic()
            if now > self._heard_at + _IDLE_SECONDS:  # A server that has gone is found out before a write is risked.
                self._read_some()
            self._dead_at = min(self._dead_at, now + self._patience)
            self._check_by(min(self._dead_at, now + CHECK_SECONDS) if self.liveness else self._dead_at)
        self._write()
        while self._queued and not self._unsent:
            self._unsent.append(self._take_queued())
            self._write()
        self._watch_room(bool(self._unsent))

    def _take_queued(self) -> bytes:
        """A copy, since a cancelled caller is free to change its arrays."""
        pieces: frames.Pieces = []
        taken, size = [], 0
        for call in self._queued.values():
            taken.append(call.id)
            for piece in call.frame:
                pieces.append(piece)
                size += len(piece)
            if size >= _BYTES_A_SEND:
                break
        for number in taken:
            del self._queued[number]
        return b"".join(pieces)

    # ---- Deadlines ----

    def _new_waiter(self, call: Call, deadline: float) -> "asyncio.Future[None]":
        call.deadline = deadline
        if self.liveness and call is not self._any_call:
            deadline = min(deadline, time.monotonic() + CHECK_SECONDS)
        if deadline < self._check_at:
            self._check_by(deadline)
        waiter = call.waiter = asyncio.Future(loop=self._loop)
        return waiter

    def _waiting_calls(self) -> list[Call]:
        return [call for call in [*self._calls.values(), self._any_call] if call and call.waiter is not None]

    def _check_by(self, moment: float) -> None:
        if moment < self._check_at:
            if self._timer:
                self._timer.cancel()
            self._check_at = moment
            self._timer = self._loop.call_later(max(moment - time.monotonic(), 0), self._check_deadlines)

    def _check_deadlines(self) -> None:
        """Silence is judged apart from the calls, since their tasks may all be cancelled before their deadlines."""
        self._on_input()  # A loop that was kept busy may not have looked for a long time.
        if self.failure:
            return
        now, self._check_at = time.monotonic(), math.inf
        if now + _CHECK_SECONDS >= self._dead_at:
            self.close(Unavailable(STOPPED_ANSWERING))
            return
        earliest = self._dead_at
        if self.liveness and (earliest < math.inf or any(call.waiter for call in self._calls.values())):
            self._attempt(self.liveness.check)
            if self.failure:
                return
            earliest = min(earliest, now + CHECK_SECONDS)
        for call in self._waiting_calls():
            if call.deadline <= now:
                call.wake()
            else:
                earliest = min(earliest, call.deadline)
        self._check_by(max(earliest, now + _CHECK_SECONDS))
