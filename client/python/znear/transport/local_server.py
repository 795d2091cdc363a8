"""A zneard of this process's own, behind a Unix socket that only this user can open.

The server watches its parent and removes its own socket, so it ends and leaves nothing even if Python is killed.
"""

import os
import secrets
import shutil
import socket
import struct
import subprocess
import tempfile
import weakref
from pathlib import Path

from ..errors import Gone, Unavailable
from .connector import MAX_PATH_BYTES, Address, Connector, Waits, unix_address

_BUNDLED = Path(__file__).parents[1] / "bin" / "zneard"
_NO_LIMIT = "1000000"  # seconds, the most that zneard takes
_POLL_SECONDS = 0.002
_CREDENTIALS = struct.Struct("iII")  # process, user, group


def _program() -> str:
    found = str(_BUNDLED) if _BUNDLED.exists() else shutil.which("zneard")
    if found is None:
        raise Unavailable(
            "znear.local() needs the server: install the wheel that `./run wheel` builds, which holds it, "
            "or the package from `./run package`, or put a zneard on PATH"
        )
    return os.path.abspath(found)


def _socket_path() -> str:
    name = f"znear-{secrets.token_hex(8)}"
    path = os.path.join(tempfile.gettempdir(), name)
    return path if len(os.fsencode(path)) <= MAX_PATH_BYTES else os.path.join("/tmp", name)


class Server:
    """Runs until its last user has left."""

    def __init__(self, folder: str | None) -> None:
        self.owner = os.getpid()
        self.address = unix_address(_socket_path())
        self.users = 0
        command = [_program(), "--listen", self.address.text, "--parent", str(self.owner), "--log-level", "error"]
        command += ["--request-timeout", _NO_LIMIT, "--idle-timeout", _NO_LIMIT]
        command += ["--memory-only"] if folder is None else ["--data", folder]
        self._log = tempfile.TemporaryFile()
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                cwd="/",
                env={name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"},
                start_new_session=True,  # Ctrl-C goes to a whole process group.
            )
        except OSError as error:
            self._log.close()
            raise Unavailable(f"cannot start {command[0]}: {error}") from None

    def is_running(self) -> bool:
        return self._process.poll() is None

    async def wait_until_listening(self, waits: Waits) -> None:
        """For as long as it takes to load its data."""
        while self.is_running():
            with socket.socket(socket.AF_UNIX) as probe:
                probe.setblocking(False)
                if probe.connect_ex(self.address.path) == 0:
                    return
            await waits.sleep(_POLL_SECONDS)
        raise Gone(f"the local server did not start: {self.last_words()}")

    def last_words(self) -> str:
        messages = os.pread(self._log.fileno(), 4096, 0).decode(errors="replace").strip()
        status = self._process.poll() or 0
        return messages or (f"it was ended by signal {-status}" if status < 0 else "it left no message")

    def release(self) -> bool:
        """Whether that was its last user, who must stop it."""
        if os.getpid() != self.owner:  # A forked child only borrows it.
            return False
        self.users -= 1
        return self.users == 0

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()
        self._log.close()
        Path(self.address.path).unlink(missing_ok=True)  # A server that was killed has left it.

    def leave(self) -> None:
        if self.release():
            self.stop()


_by_folder: weakref.WeakValueDictionary[str, Server] = weakref.WeakValueDictionary()


def server_for(data: str | os.PathLike[str] | None) -> Server:
    """A folder takes one server, which its clients share: a notebook's cell that is run again still has the first."""
    if data is None:
        return Server(None)
    folder = os.path.realpath(data)
    server = _by_folder.get(folder)
    if server is not None and server.owner == os.getpid() and server.users == 0:
        server.stop()  # A task may be stopping it on another thread, and it holds the folder until it has ended.
    if server is None or server.owner != os.getpid() or not server.is_running():
        server = _by_folder[folder] = Server(folder)
    return server


class LocalConnector(Connector):
    """Keeps a server running until this is closed or collected, or Python exits."""

    def __init__(self, server: Server) -> None:
        super().__init__(tls_ca=None, insecure=False)
        self._server = server
        self._has_listened = False
        server.users += 1
        self._leave = weakref.finalize(self, server.leave)

    async def prepare(self, waits: Waits) -> None:
        if not self._has_listened:
            await self._server.wait_until_listening(waits)
            self._has_listened = True

    async def close(self, waits: Waits) -> None:
        if self._leave.detach() and self._server.release():
            await waits.offload(self._server.stop)

    async def _open_unix(self, address: Address, deadline: float, waits: Waits) -> socket.socket:
        """The server never comes back, and once it has gone any user could put a socket in its place."""
        try:
            opened = await super()._open_unix(address, deadline, waits)
        except OSError:
            raise Gone(f"the local server has ended: {self._server.last_words()}") from None
        _, user, _ = _CREDENTIALS.unpack(opened.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
        if user != os.geteuid():
            opened.close()
            raise Gone("the local server has ended, and its socket is another user's")
        return opened
