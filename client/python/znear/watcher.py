"""The blocking forms of watches."""

from typing import Iterator

from .blocking import BlockingResource, method
from .calls import watcher as calls
from .errors import Error
from .events import Event, Part


class Watcher(BlockingResource[calls.Watcher]):
    """Any number of watches, on a connection of their own, for one thread at a time.

    A watch that loses its connection, or whose reader falls too far behind, is opened again for as long as it takes.
    Its next part is then the difference, and is `synced`.
    """

    add = method(calls.Watcher.add)
    remove = method(calls.Watcher.remove)
    next = method(calls.Watcher.next)

    def __len__(self) -> int:
        return len(self._calls)

    def __iter__(self) -> Iterator[Part]:
        """The parts as they come, for as long as there are watches."""
        return iter(self.next, None)

    @property
    def outage(self) -> Error | None:
        """Why there is no connection, while there is none."""
        return self._calls.outage


class Watch(BlockingResource[calls.Watch]):
    """One watch, as an endless iterator of events. Its first answer is taken now."""

    next = method(calls.Watch.next)

    def __iter__(self) -> "Watch":
        return self

    def __next__(self) -> Event:
        if self._calls._events:
            return self._calls._events.popleft()
        event = None if self._calls._closed else self.next()
        if event is None:
            raise StopIteration
        return event

    @property
    def outage(self) -> Error | None:
        """Why there is no connection, while there is none."""
        return self._calls.outage
