"""Everything that can be asked of one polytope."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import decode, values
from ..errors import Invalid
from ..packed import varints
from ..points import Points, Space
from ..results import Exits
from ..schema import Fields
from . import batches
from .named import Named

_SPACE = Space(geo=False)


class Polytope(Named):
    """A name on the server, whether or not a polytope has it yet. Indexes and polytopes share their names."""

    async def create(self, halfspaces: ArrayLike, eps: float, *, facets: int | None = None) -> "Polytope":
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
        await self._call("done", create_polytope=definition)
        return self

    async def contains(self, points: ArrayLike) -> Any:
        """True inside or on the boundary, and False farther than eps away: a bool, or an array for (n, d) points."""
        given = Points(points)

        def request_for(part: slice) -> Fields:
            return self._request(contains=given.encode(_SPACE, part))

        parts = await batches.read_all(self._connection, given.count, request_for, "membership")
        inside = decode.numbers((part.inside for part in parts), np.dtype(bool))
        return bool(inside[0]) if given.single else inside

    async def shoot(self, origin: ArrayLike, directions: ArrayLike) -> Exits:
        """Each exit is on the plane of its halfspace, is not before the true one, and is within eps of the polytope."""
        start = Points(origin, "the origin")
        if not start.single:
            raise Invalid("rays start from one origin")
        rays, position = Points(directions, "directions"), start.table(_SPACE).astype(values.DOUBLE).tobytes()

        def request_for(part: slice) -> Fields:
            return self._request(shoot={"origin": position, "directions": rays.encode(_SPACE, part)})

        parts = await batches.read_all(self._connection, rays.count, request_for, "exits")
        distances = decode.numbers((part.distances for part in parts), values.DOUBLE)
        halfspaces = varints(b"".join(part.halfspaces for part in parts))
        return Exits(float(distances[0]), int(halfspaces[0])) if rays.single else Exits(distances, halfspaces)
