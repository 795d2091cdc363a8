"""The client of znear, a proximity server. Start with connect(), or local() for a server of your own."""

from importlib import import_module
from typing import TYPE_CHECKING

from .changes import Change, Delete, DeleteWhere, Put, Update
from .client import Client, connect, local
from .errors import (
    Cancelled,
    Error,
    Exists,
    Forbidden,
    Invalid,
    Limit,
    NoMemory,
    NotFound,
    OutcomeUnknown,
    Timeout,
    Unauthenticated,
    Unavailable,
    Unsupported,
)
from .events import Event, Part
from .index import Index
from .info import Info, PolytopeInfo, Tuning
from .polytope import Polytope
from .queries import EVERYTHING, Ball, Box, Filter, Polygon, Select
from .results import Exits, Pairs, Row, Rows, Written, ZoneTotals
from .watcher import Watch, Watcher
from .zones import ZoneSet

__all__ = [
    "EVERYTHING",
    "Ball",
    "Box",
    "Cancelled",
    "Change",
    "Client",
    "Delete",
    "DeleteWhere",
    "Error",
    "Event",
    "Exists",
    "Exits",
    "Filter",
    "Forbidden",
    "Index",
    "Info",
    "Invalid",
    "Limit",
    "NoMemory",
    "NotFound",
    "OutcomeUnknown",
    "Pairs",
    "Part",
    "Polygon",
    "Polytope",
    "PolytopeInfo",
    "Put",
    "Row",
    "Rows",
    "Select",
    "Timeout",
    "Tuning",
    "Unauthenticated",
    "Unavailable",
    "Unsupported",
    "Update",
    "Watch",
    "Watcher",
    "Written",
    "ZoneSet",
    "ZoneTotals",
    "connect",
    "local",
]

if TYPE_CHECKING:
    from . import aio as aio  # noqa: F401
else:

    def __getattr__(name):
        """asyncio is imported only for a program that uses it."""
        if name != "aio":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(".aio", __name__)
