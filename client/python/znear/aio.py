"""The client for asyncio. Start with connect(), or local() for a server of your own.

It has the calls of the blocking client, to be awaited. Regions, changes, results and errors are those of `znear`.
"""

import os

from .calls.client import Client
from .calls.index import Index
from .calls.polytope import Polytope
from .calls.streams import Stream
from .calls.watcher import Watch, Watcher
from .calls.zones import ZoneSet
from .changes import Duration
from .transport import settings
from .transport.event_loop import LoopConnection

__all__ = ["Client", "Index", "Polytope", "Stream", "Watch", "Watcher", "ZoneSet", "connect", "local"]


def connect(
    servers: str = settings.DEFAULT_SERVER,
    *,
    token: str | None = None,
    tls_ca: str | os.PathLike[str] | None = None,
    insecure: bool = False,
    stale: bool = False,
    timeout: Duration = settings.DEFAULT_TIMEOUT,
    wait: float | None = None,
) -> Client:
    """As znear.connect(). `await` or `async with` makes the connection now, and otherwise the first call does."""
    return Client(LoopConnection(settings.for_servers(servers, token, tls_ca, insecure, stale, timeout, wait)))


def local(data: str | os.PathLike[str] | None = None) -> Client:
    """As znear.local(). The server starts now, and `await`, `async with` or the first call waits for it."""
    return Client(LoopConnection(settings.for_local_server(data)))
