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


@dataclass(frozen=True)
class Address:
    text: str
    host: str
    port: int


def parse_address(text: str) -> Address:
    found = re.fullmatch(r"(?:\[([^]]+)]|([^:[\s]+))(?::([0-9]{1,5}))?", text)
    if not found or int(found[3] or 0) > 65535:
        raise Invalid(f"{text!r} is not HOST:PORT")
    return Address(text, found[1] or found[2], int(found[3] or DEFAULT_PORT))


def _is_loopback(host: str) -> bool:
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _seconds_until(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0.001)


@dataclass
class Connector:
    tls_ca: str | os.PathLike[str] | None
    insecure: bool

    def connect(self, address: Address, deadline: float) -> socket.socket:
        try:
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

    def _open(self, family: int, target: Any, host: str, deadline: float) -> socket.socket:
        secure = self.tls_ca is not None or not (self.insecure or _is_loopback(target[0]))
        with socket.socket(family) as plain:
            plain.settimeout(_seconds_until(deadline))
            plain.connect(target)
            # Closing then resets the connection, which tells the server to stop any work for it.
            plain.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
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
