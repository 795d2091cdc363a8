"""Tells a frozen server from one that is busy with a long request."""

import errno
import os
import select
import socket
import time

from ..errors import Unavailable

CHECK_SECONDS = 0.25  # how often to call check() while a reply is due
QUIET_SECONDS = 1.0  # of silence before a probe
_PROBE_SECONDS = 2.0

# Other errors prove nothing: a server that is stopping refuses connections while it finishes its writes. EAGAIN is from
# a Unix socket whose server has left too many connections waiting.
_GONE = (errno.EHOSTUNREACH, errno.ENETUNREACH, errno.EAGAIN)

STOPPED_ANSWERING = "the server has stopped answering"


def _is_ready(probe: socket.socket, events: int) -> bool:
    watch = select.poll()
    watch.register(probe, events)
    return bool(watch.poll(0))


class Liveness:
    """After a silence, it opens a second connection to the same peer and ends its sending side at once. A live server
    answers by closing its own side, whatever it is working on. For a frozen one, the kernel takes the connection and
    nothing more happens.
    """

    def __init__(self, connected: socket.socket) -> None:
        self.found_frozen = False
        self._connected = connected
        self._since: float | None = None  # the start of the silence, or of the probe's present step
        self._probe: socket.socket | None = None
        self._has_asked = False

    def reset(self) -> None:
        """The server was heard from, or its connection has ended."""
        if self._probe:
            self._probe.close()
        self._since, self._probe, self._has_asked = None, None, False

    def check(self) -> None:
        """Never waits. Raises Unavailable if the server is frozen or out of reach."""
        now = time.monotonic()  # Before the probe, so that a pause of this process cannot count against the server.
        try:
            self._advance(now)
        except OSError as error:
            self.found_frozen = error.errno in _GONE
            self.reset()
        if self._since is None:
            self._since = now
        if self.found_frozen or (self._probe and now - self._since >= _PROBE_SECONDS):
            self.found_frozen = True
            raise Unavailable(STOPPED_ANSWERING)

    def _advance(self, now: float) -> None:
        if self._probe is None:
            if self._since is None or now - self._since < QUIET_SECONDS:
                return
            self._probe = socket.socket(self._connected.family)
            self._probe.setblocking(False)
            code = self._probe.connect_ex(self._connected.getpeername())
            if code not in (0, errno.EINPROGRESS):
                raise OSError(code, os.strerror(code))
            self._since = time.monotonic()
        if not self._has_asked and _is_ready(self._probe, select.POLLOUT):
            if code := self._probe.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(code, os.strerror(code))
            self._probe.shutdown(socket.SHUT_WR)
            self._since, self._has_asked = time.monotonic(), True
        if self._has_asked and _is_ready(self._probe, select.POLLIN):
            self.reset()
