"""The blocking client."""

import os

from .blocking import BlockingResource, method, wrapping_method
from .calls import client as calls
from .changes import Duration
from .index import Index
from .polytope import Polytope
from .transport import settings
from .transport.blocking import BlockingConnection
from .watcher import Watcher
from .zones import ZoneSet


class Client(BlockingResource[calls.Client]):
    """One connection, which is made again when it is lost. Threads may share it, and take turns."""

    index = wrapping_method(calls.Client.index, Index)
    zones = wrapping_method(calls.Client.zones, ZoneSet)
    polytope = wrapping_method(calls.Client.polytope, Polytope)
    watcher = wrapping_method(calls.Client.watcher, Watcher)
    list = method(calls.Client.list)
    ping = method(calls.Client.ping)
    backup = method(calls.Client.backup)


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
    """Connects to HOST:PORT or unix:PATH, or to the first that answers of several with commas between them.

    TLS is used beyond loopback, and the server's name is checked against the system's roots. `tls_ca` names a PEM
    file to trust instead, and turns TLS on for loopback too. Without it, `insecure` means plain TCP everywhere.
    `timeout` is in seconds, for each exchange with the server, reconnecting included. `stale` lets the nodes of a
    cluster answer reads from what they hold, even if they are behind or cut off. `wait` is how many seconds to
    keep trying a server that may be starting: 5, or the timeout if that is less.
    """
    chosen = settings.for_servers(servers, token, tls_ca, insecure, stale, timeout, wait)
    return Client(calls.Client(BlockingConnection(chosen)))


def local(data: str | os.PathLike[str] | None = None) -> Client:
    """Starts a private server, and connects to it. `data` is a folder to keep its indexes in; None is memory only.

    The server ends when the client is closed, when nothing refers to it or its indexes, or when this process ends.
    Calls have no time limit.
    """
    return Client(calls.Client(BlockingConnection(settings.for_local_server(data))))
