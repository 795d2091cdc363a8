"""Opens sockets, and decides which of them need TLS."""

import ipaddress
import os
import re
import socket
import ssl
import struct
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .errors import Invalid, Unauthenticated, Unavailable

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


def _seconds_until(deadline: float) -> float:
    return min(max(deadline - time.monotonic(), 0.001), 1 << 30)  # A socket takes no infinity.


@dataclass
class Connector:
    tls_ca: str | os.PathLike[str] | None
    insecure: bool

    def close(self) -> None:
        """No more sockets will be wanted."""

    def connect(self, address: Address, deadline: float) -> socket.socket:
        try:
            if address.path:
                return self._open_unix(address, deadline)
            *others, last = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
            for family, _, _, _, target in others:
                try:
                    return self._open(family, target, address.host, deadline)
                except ssl.SSLCertVerificationError:
                    raise
                except OSError:
                    continue
            return self._open(last[0], last[4], address.host, deadline)
        except ssl.SSLCertVerificationError as error:
            raise Unauthenticated(f"the server's certificate is not trusted: {error.verify_message}") from None
        except ssl.SSLError as error:
            raise Unavailable(f"TLS failed: {error}") from None
        except (OSError, UnicodeError) as error:
            raise Unavailable(str(error)) from None

    def _open_unix(self, address: Address, deadline: float) -> socket.socket:
        return self._open(socket.AF_UNIX, address.path, address.host, deadline)

    def _open(self, family: int, target: Any, host: str, deadline: float) -> socket.socket:
        tcp = family != socket.AF_UNIX
        secure = self.tls_ca is not None or (tcp and not self.insecure and not _is_loopback(target[0]))
        with socket.socket(family) as plain:
            plain.settimeout(_seconds_until(deadline))
            plain.connect(target)
            if tcp:
                # Closing then resets the connection, which tells the server to stop any work for it.
                plain.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            else:  # TCP widens its own.
                plain.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _UNIX_BUFFER_BYTES)
            plain.settimeout(_seconds_until(deadline))
            # Either result outlives `plain`.
            return self._context.wrap_socket(plain, server_hostname=host) if secure else plain.dup()

    @cached_property
    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # checks the chain and the name; TLS 1.2 or later
        if self.tls_ca is None:
            context.load_default_certs()
            return context
        try:
            context.load_verify_locations(self.tls_ca)
        except OSError as error:
            raise Invalid(f"cannot read the certificates in {self.tls_ca}: {error}") from None
        return context
