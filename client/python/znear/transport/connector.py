"""Opens sockets, and decides which of them need TLS."""

import errno
import ipaddress
import os
import re
import socket
import ssl
import struct
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, Callable, TypeVar

from ..errors import Invalid, Unauthenticated, Unavailable

T = TypeVar("T")

DEFAULT_PORT = 7411
_UNIX_BUFFER_BYTES = 1 << 20
MAX_PATH_BYTES = 107  # of a Unix socket


@dataclass(frozen=True)
class Address:
    text: str
    host: str
    port: int
    path: str = ""  # of a Unix socket


def unix_address(path: str) -> Address:
    """The host is the name that TLS checks."""
    return Address(f"unix:{path}", "localhost", 0, path)


def parse_address(text: str) -> Address:
    found = re.fullmatch(r"(?:\[([^]]+)]|([^:[\s]+))(?::([0-9]{1,5}))?", text)
    if found and int(found[3] or 0) <= 65535:  # That includes `unix:7411`.
        return Address(text, found[1] or found[2], int(found[3] or DEFAULT_PORT))
    scheme, _, path = text.partition(":")
    if scheme == "unix" and 0 < len(os.fsencode(path)) <= MAX_PATH_BYTES:
        return unix_address(path)
    raise Invalid(f"{text!r} is not HOST:PORT, or unix:PATH with a path of 1 to {MAX_PATH_BYTES} bytes")


def _is_loopback(host: str) -> bool:
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Waits(ABC):
    """The ways to wait, which block a thread in one client and suspend a task in the other."""

    @abstractmethod
    async def sleep(self, seconds: float) -> None:
        """As time.sleep()."""

    @abstractmethod
    async def offload(self, work: Callable[[], T]) -> T:
        """For work that can only block, such as that on files."""

    @abstractmethod
    async def until_ready(self, opening: socket.socket, to_write: bool, deadline: float) -> bool:
        """False if the deadline came first."""


async def _connect(plain: socket.socket, target: Any, deadline: float, waits: Waits) -> None:
    code = plain.connect_ex(target)
    if code == errno.EINPROGRESS:
        if not await waits.until_ready(plain, True, deadline):
            raise TimeoutError("timed out")
        code = plain.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    if code != 0:
        raise OSError(code, os.strerror(code))


async def _shake_hands(secure: ssl.SSLSocket, deadline: float, waits: Waits) -> None:
    while True:
        try:
            return secure.do_handshake()
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as wish:
            to_write = isinstance(wish, ssl.SSLWantWriteError)
        if not await waits.until_ready(secure, to_write, deadline):
            raise TimeoutError("the TLS handshake timed out")


def _tune(plain: socket.socket) -> None:
    if plain.family == socket.AF_UNIX:  # TCP widens its own buffer.
        plain.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _UNIX_BUFFER_BYTES)
        return
    # Closing then resets the connection, which tells the server to stop any work for it.
    plain.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


class Connector:
    def __init__(self, tls_ca: str | os.PathLike[str] | None, insecure: bool) -> None:
        self._tls_ca, self._insecure = tls_ca, insecure
        self._context: ssl.SSLContext | None = None

    async def prepare(self, waits: Waits) -> None:
        """A socket is about to be wanted."""

    async def close(self, waits: Waits) -> None:
        """No more sockets will be wanted."""

    async def connect(self, address: Address, deadline: float, waits: Waits) -> socket.socket:
        """The socket is non-blocking."""
        try:
            if address.path:
                return await self._open_unix(address, deadline, waits)
            resolve = partial(socket.getaddrinfo, address.host, address.port, type=socket.SOCK_STREAM)
            *others, last = await waits.offload(resolve)
            for family, _, _, _, target in others:
                try:
                    return await self._open(family, target, address.host, deadline, waits)
                except ssl.SSLCertVerificationError:
                    raise
                except OSError:
                    continue
            return await self._open(last[0], last[4], address.host, deadline, waits)
        except ssl.SSLCertVerificationError as error:
            raise Unauthenticated(f"the server's certificate is not trusted: {error.verify_message}") from None
        except ssl.SSLError as error:
            raise Unavailable(f"TLS failed: {error}") from None
        except (OSError, UnicodeError) as error:
            raise Unavailable(str(error)) from None

    async def _open_unix(self, address: Address, deadline: float, waits: Waits) -> socket.socket:
        return await self._open(socket.AF_UNIX, address.path, address.host, deadline, waits)

    async def _open(self, family: int, target: Any, host: str, deadline: float, waits: Waits) -> socket.socket:
        tcp = family != socket.AF_UNIX
        secure = self._tls_ca is not None or (tcp and not self._insecure and not _is_loopback(target[0]))
        opened = socket.socket(family)
        try:
            opened.setblocking(False)
            await _connect(opened, target, deadline, waits)
            _tune(opened)
            if secure:
                if self._context is None:
                    self._context = await waits.offload(self._make_context)
                opened = self._context.wrap_socket(opened, server_hostname=host, do_handshake_on_connect=False)
                await _shake_hands(opened, deadline, waits)
            return opened
        except BaseException:
            opened.close()
            raise

    def _make_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # checks the chain and the name; TLS 1.2 or later
        if self._tls_ca is None:
            context.load_default_certs()
            return context
        try:
            context.load_verify_locations(self._tls_ca)
        except OSError as error:
            raise Invalid(f"cannot read the certificates in {self._tls_ca}: {error}") from None
        return context
