"""What is opened and closed: a client, a stream, a watch or a watcher."""

from abc import ABC, abstractmethod
from typing import Any, Generator, TypeVar

from ..errors import Invalid

Self = TypeVar("Self", bound="Resource")


class Resource(ABC):
    """`await` and `async with` open it, and so does its first use. If that fails or is cancelled, it is closed."""

    _opened = _closed = _in_use = False

    def __await__(self: Self) -> Generator[Any, None, Self]:
        return self._open().__await__()

    async def __aenter__(self: Self) -> Self:
        return await self._open()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Ends it, on the server too. Closing again does nothing."""
        self._end()

    async def aclose(self) -> None:
        """As close(), under the name that contextlib.aclosing() calls."""
        await self.close()

    async def _open(self: Self) -> Self:
        if not self._opened and not self._closed:
            self._begin_turn()
            try:
                await self._begin()
                self._opened = True
            except BaseException:
                await self.close()
                raise
            finally:
                self._in_use = False
        return self

    def _begin_turn(self) -> None:
        """The caller clears `_in_use`."""
        if self._in_use:
            raise Invalid(f"another task or thread is waiting on this {type(self).__name__.lower()}")
        self._in_use = True

    @abstractmethod
    async def _begin(self) -> None:
        """Does the opening."""

    @abstractmethod
    def _end(self) -> None:
        """Sets `_closed`. It never waits, so it can neither be cancelled nor need a loop."""
