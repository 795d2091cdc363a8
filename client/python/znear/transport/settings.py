"""Checks the arguments of connect() and local()."""

import math
import os
from typing import NamedTuple

from .. import values
from ..changes import Duration
from ..errors import Invalid
from .connector import DEFAULT_PORT, Address, Connector, parse_address
from .local_server import LocalConnector, server_for

DEFAULT_SERVER = f"127.0.0.1:{DEFAULT_PORT}"
DEFAULT_TIMEOUT = 60.0
_DEFAULT_WAIT = 5.0

FilePath = str | os.PathLike[str]


class Settings(NamedTuple):
    addresses: list[Address]
    connector: Connector
    token: str
    timeout: float  # may be infinite
    stale: bool
    wait: float  # for how long servers that are unavailable are tried at the start


def for_servers(
    servers: str,
    token: str | None,
    tls_ca: FilePath | None,
    insecure: bool,
    stale: bool,
    timeout: Duration,
    wait: float | None,
) -> Settings:
    if not isinstance(token, str | None):
        raise Invalid(f"the token must be a str, not {type(token).__name__}")
    addresses = [parse_address(text) for text in values.text(servers, "servers").split(",")]
    connector = Connector(tls_ca, values.flag(insecure, "insecure"))
    seconds = values.milliseconds(timeout, 1 << 31, "timeout") / 1000
    wait = min(_DEFAULT_WAIT, seconds) if wait is None else values.real(wait, "wait")
    return Settings(addresses, connector, token or "", seconds, values.flag(stale, "stale"), wait)


def for_local_server(data: FilePath | None) -> Settings:
    """Starts the server."""
    if data is not None:
        values.text(os.fspath(data) if isinstance(data, os.PathLike) else data, "the data folder")
    server = server_for(data)
    return Settings([server.address], LocalConnector(server), token="", timeout=math.inf, stale=False, wait=0)
