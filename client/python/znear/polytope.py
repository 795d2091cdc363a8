"""Everything that can be asked of one polytope."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import batches, decode, values
from .connection import Connection
from .errors import Invalid
from .index import Index
from .info import Info
from .packed import varints
from .points import Points, Space
from .schema import Fields, Message

_SPACE = Space(geo=False)


class Exits(NamedTuple):
    """Where rays leave: a float and an int for one ray, and arrays for many."""

    distances: Any
    halfspaces: Any  # rows, counted from 0


class Polytope:
    """A name on the server, whether or not a polytope has it yet. Indexes and polytopes share their names."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._named = Index(connection, name)
        self.name = self._named.name

    def __repr__(self) -> str:
        return f"Polytope({self.name!r})"

    def create(self, halfspaces: ArrayLike, eps: float, *, facets: int | None = None) -> "Polytope":
        """Each of the (n, d + 1) rows is a1 ... ad b, for a·x <= b. A query tests at most `facets` of them.

        `eps` is a distance: points outside, but no farther than that, may get either answer.
        """
        rows = values.points(halfspaces, "halfspaces")[0].astype(values.DOUBLE, copy=False)
        if rows.shape[1] < 2:
            raise Invalid(f"halfspaces must have the shape (n, d + 1), not {rows.shape}")
        definition = {
            "dimension": rows.shape[1] - 1,
            "halfspaces": rows.tobytes(),
            "eps": values.real(eps, "eps"),
            "facets": None if facets is None else values.positive(facets, "facets", bits=32),
        }
        self._connection.call(self._request(create_polytope=definition), "done")
        return self

    def drop(self) -> None:
        self._named.drop()

    def info(self) -> Info:
        return self._named.info()

    def contains(self, points: ArrayLike) -> Any:
        """True inside or on the boundary, and False farther than eps away: a bool, or an array for (n, d) points."""
        given = Points(points)
        parts = self._read(given.count, lambda part: self._request(contains=given.encode(_SPACE, part)), "membership")
        inside = decode.numbers((part.inside for part in parts), np.dtype(bool))
        return bool(inside[0]) if given.single else inside

    def shoot(self, origin: ArrayLike, directions: ArrayLike) -> Exits:
        """Each exit is on the plane of its halfspace, is not before the true one, and is within eps of the polytope."""
        start = Points(origin, "the origin")
        if not start.single:
            raise Invalid("rays start from one origin")
        rays, position = Points(directions, "directions"), start.table(_SPACE).astype(values.DOUBLE).tobytes()

        def request_for(part: slice) -> Fields:
            return self._request(shoot={"origin": position, "directions": rays.encode(_SPACE, part)})

        parts = self._read(rays.count, request_for, "exits")
        distances = decode.numbers((part.distances for part in parts), values.DOUBLE)
        halfspaces = varints(b"".join(part.halfspaces for part in parts))
        return Exits(float(distances[0]), int(halfspaces[0])) if rays.single else Exits(distances, halfspaces)

    def _request(self, **operation: Fields) -> Fields:
        return {"index": self.name, **operation}

    def _read(self, count: int, request_for: batches.RequestFor, result: str) -> list[Message]:
        return [part for _, part in batches.read(self._connection, count, 1, request_for, result)]
