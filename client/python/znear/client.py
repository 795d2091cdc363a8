"""A connection, and what can be asked of the server as a whole."""

import math
import os
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Sequence

from . import values
from .changes import Duration
from .connection import DEFAULT_TIMEOUT, Connection
from .connector import DEFAULT_PORT, Connector, parse_address
from .errors import Invalid
from .index import Index
from .info import Info, decode_info
from .local_server import LocalConnector, server_for
from .polytope import Polytope
from .watcher import Watcher
from .zones import ZoneSet

_DEFAULT_WAIT = 5.0
_BACKUP_CREDIT = 8  # replies, each of about a megabyte


class Client:
    """One connection, which is made again when it is lost. Threads may share it, and take turns."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def index(self, name: str) -> Index:
        """Sends nothing: the index need not exist yet."""
        return Index(self._connection, name)

    def zones(self, name: str) -> ZoneSet:
        """Sends nothing: the zone set need not exist yet."""
        return ZoneSet(self._connection, name)

    def polytope(self, name: str) -> Polytope:
        """Sends nothing: the polytope need not exist yet."""
        return Polytope(self._connection, name)

    def watcher(self) -> Watcher:
        """Holds any number of watches, on a connection of its own."""
        return Watcher(self._connection)

    def list(self) -> Sequence[Info]:
        """Every index, zone set and polytope, by name."""
        return [decode_info(index) for index in self._connection.call({"list": {}}, "indexes").indexes]

    def ping(self) -> None:
        self._connection.call({"ping": {}}, "done")

    def backup(self, path: str | os.PathLike[str]) -> int:
        """Saves a file for `zneard --restore`, and returns its size. An earlier one is replaced only by a whole one."""
        target = Path(path)
        if target.exists() and not target.is_file():
            raise Invalid(f"{target} is not a plain file")
        request = {"backup": {"credit": _BACKUP_CREDIT}}
        descriptor, unfinished = tempfile.mkstemp(dir=target.parent, prefix=f"{target.name}.")
        try:
            with open(descriptor, "wb") as file:
                with closing(self._connection.stream(request, "data", lambda _: 1, lambda data: [data])) as pieces:
                    size = sum(map(file.write, pieces))
                file.flush()
                os.fsync(descriptor)
            os.replace(unfinished, target)
        finally:
            Path(unfinished).unlink(missing_ok=True)
        _sync_folder(target.parent)
        return size


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def connect(
    servers: str = f"127.0.0.1:{DEFAULT_PORT}",
    *,
    token: str | None = None,
    tls_ca: str | os.PathLike[str] | None = None,
    insecure: bool = False,
    stale: bool = False,
    timeout: Duration = DEFAULT_TIMEOUT,
    wait: float | None = None,
) -> Client:
    """Connects to HOST:PORT or unix:PATH, or to the first that answers of several with commas between them.

    TLS is used beyond loopback, and the server's name is checked against the system's roots. `tls_ca` names a PEM
    file to trust instead, and turns TLS on for loopback too. Without it, `insecure` means plain TCP everywhere.
    `timeout` is in seconds, for each exchange with the server, reconnecting included. `stale` lets the nodes of a
    cluster answer reads from what they hold, even if they are behind or cut off. `wait` is how many seconds to
    keep trying a server that may be starting: 5, or the timeout if that is less.
    """
    if not isinstance(token, str | None):
        raise Invalid(f"the token must be a str, not {type(token).__name__}")
    addresses = [parse_address(text) for text in values.text(servers, "servers").split(",")]
    connector = Connector(tls_ca, values.flag(insecure, "insecure"))
    seconds = values.milliseconds(timeout, 1 << 31, "timeout") / 1000
    wait = min(_DEFAULT_WAIT, seconds) if wait is None else values.real(wait, "wait")
    return Client(Connection(addresses, connector, token or "", seconds, values.flag(stale, "stale"), wait))


def local(data: str | os.PathLike[str] | None = None) -> Client:
    """Starts a private server, and connects to it. `data` is a folder to keep its indexes in; None is memory only.

    The server ends when the client is closed, when nothing refers to it or its indexes, or when this process ends.
    Calls have no time limit.
    """
    if data is not None:
        values.text(os.fspath(data) if isinstance(data, os.PathLike) else data, "the data folder")
    server = server_for(data)
    connector = LocalConnector(server)
    try:
        server.wait_until_listening()
        return Client(Connection([server.address], connector, token="", timeout=math.inf, stale=False, wait=0))
    except BaseException:
        connector.close()
        raise
