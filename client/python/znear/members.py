"""The members of one watch, as its reader knows them. Nothing here does I/O."""

from typing import Any, Iterable

from .events import Event

_Table = dict[tuple[Any, Any], Event]  # by id and zone: the member's latest event


def _replay(events: Iterable[Event], table: _Table) -> _Table:
    for event in events:
        if event.kind == "exit":
            table.pop((event.id, event.zone), None)
        else:
            table[event.id, event.zone] = event
    return table


def _row(event: Event) -> tuple[Any, ...]:
    """A field that the index has gained makes no difference to the points that lack it."""
    fields = {name: value for name, value in (event.fields or {}).items() if value is not None}
    return event.distance, event.point, fields, event.expires_at


def _difference(old: _Table, new: _Table, moves: bool) -> list[Event]:
    events = [event._replace(kind="exit") for key, event in old.items() if key not in new]
    for key, event in new.items():
        if key not in old:
            events.append(event)
        elif moves and _row(event) != _row(old[key]):
            events.append(event._replace(kind="move"))
    return events


class Members:
    """Events are held back until they end on a consistent state, so the table is always an answer that there was."""

    __slots__ = ("_moves", "_table", "_held", "_opening")

    def __init__(self, moves: bool) -> None:
        self._moves = moves
        self._table: _Table = {}
        self.restart()

    def restart(self) -> None:
        """The next events begin a whole answer."""
        self._held: list[Event] = []
        self._opening = True

    def take(self, events: list[Event], synced: bool, partial: bool) -> tuple[list[Event], bool]:
        """Takes one reply. Gives the events that are now due to the reader, and whether they end an opening."""
        self._held += events
        consistent = synced if self._opening else not partial
        if not consistent:
            return [], False
        due, self._held = self._held, []
        if not self._opening:
            _replay(due, self._table)
            return due, False
        old, self._table, self._opening = self._table, _replay(due, {}), False
        return _difference(old, self._table, self._moves), True
