"""What can be asked of the server as a whole."""

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import BinaryIO, Sequence

from ..errors import Invalid
from ..info import Info, decode_info
from ..transport.connection import Connection
from .index import Index
from .polytope import Polytope
from .resource import Resource
from .streams import Replies
from .watcher import Watcher
from .zones import ZoneSet

_BACKUP_CREDIT = 8  # replies, each of about a megabyte


class Client(Resource):
    """One connection, which is made again when it is lost. The calls of all tasks share it, and fail one by one."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def _begin(self) -> None:
        await self._connection.open()

    def _end(self) -> None:
        self._closed = True

    async def close(self) -> None:
        """Ends its connections, and fails the calls, streams and watches that are under way."""
        await super().close()
        await self._connection.close()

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

    async def list(self) -> Sequence[Info]:
        """Every index, zone set and polytope, by name."""
        return [decode_info(index) for index in (await self._connection.call({"list": {}}, "indexes")).indexes]

    async def ping(self) -> None:
        """Waits for the server to answer."""
        await self._connection.call({"ping": {}}, "done")

    async def backup(self, path: str | os.PathLike[str]) -> int:
        """Saves a file for `zneard --restore`, and returns its size. An earlier one is replaced only by a whole one."""
        target, connection, size = Path(path), self._connection, 0
        if target.exists() and not target.is_file():
            raise Invalid(f"{target} is not a plain file")
        request = {"backup": {"credit": _BACKUP_CREDIT}}
        descriptor, unfinished = tempfile.mkstemp(dir=target.parent, prefix=f"{target.name}.")
        try:
            with open(descriptor, "wb") as file:
                with await Replies(connection, request, "data", lambda _: 1).open() as pieces:
                    async for piece in pieces:
                        size += await connection.offload(partial(file.write, piece))
                await connection.offload(partial(_sync_file, file))
            os.replace(unfinished, target)
        finally:
            Path(unfinished).unlink(missing_ok=True)
        await connection.offload(partial(_sync_folder, target.parent))
        return size


def _sync_file(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
