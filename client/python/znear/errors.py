"""An exception for each of the protocol's error codes."""

from typing import Hashable

from .packed import varints
from .schema import Message, enum_name


class Error(Exception):
    """After any error but OutcomeUnknown, an atomic write has changed nothing."""

    code = "UNSPECIFIED"
    done = 0  # the rows that a bulk write got through before this
    watch: Hashable = None  # the key of the watch that this has ended

    def copy(self) -> "Error":
        """Its class and message, to raise in another call. It has no traceback, which would keep that one's alive."""
        return type(self)(*self.args)


class Invalid(Error, ValueError):
    """The request is wrong, whether the client or the server saw it."""

    code = "INVALID"


class NotFound(Error):
    """There is no such index, or no point with the id to search from."""

    code = "NOT_FOUND"


class Exists(Error):
    """There already is an index of that name."""

    code = "EXISTS"


class Limit(Error):
    """The request, or its answer, is too large."""

    code = "LIMIT"


class NoMemory(Error):
    """The server is full. Reads and deletes still work."""

    code = "NO_MEMORY"


class Unsupported(Error):
    """One side does not understand the other."""

    code = "UNSUPPORTED"


class Timeout(Error):
    """The deadline passed, or a stream was left idle."""

    code = "TIMEOUT"


class Cancelled(Error):
    """The stream was cancelled."""

    code = "CANCELLED"


class Unauthenticated(Error):
    """The token is missing or wrong, or the server's certificate is not trusted."""

    code = "UNAUTHENTICATED"


class Forbidden(Error):
    """The token is read-only."""

    code = "FORBIDDEN"


class Unavailable(Error):
    """The server cannot be reached, is stopping, cannot write to its disk, or lacks a shard."""

    code = "UNAVAILABLE"


class Gone(Unavailable):
    """The server, or what the call needs of it, has gone for good, so the call is not tried again."""


class OutcomeUnknown(Error):
    """The write happened whole, or not at all; in a cluster, within each shard.

    If a cluster knows more, the rows in neither list took effect, or were skipped or missing.
    """

    code = "OUTCOME_UNKNOWN"
    unapplied_rows: tuple[int, ...] = ()
    unknown_rows: tuple[int, ...] = ()


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}


def from_message(error: Message) -> Error:
    made = _BY_CODE.get(enum_name(error, "code"), Error)(error.message)
    if isinstance(made, OutcomeUnknown):
        made.unapplied_rows = tuple(varints(error.unapplied_rows).tolist())
        made.unknown_rows = tuple(varints(error.unknown_rows).tolist())
    return made
