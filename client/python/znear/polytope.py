"""The blocking form of a polytope."""

from typing import Any

from .blocking import BlockingNamed, chained_method, method
from .calls import polytope as calls


def _polytope(given: Any) -> "Polytope":
    return Polytope(given)


class Polytope(BlockingNamed[calls.Polytope]):
    """A name on the server, whether or not a polytope has it yet. Indexes and polytopes share their names."""

    create = chained_method(calls.Polytope.create, _polytope)
    rename = chained_method(calls.Polytope.rename, _polytope)
    drop = method(calls.Polytope.drop)
    info = method(calls.Polytope.info)
    contains = method(calls.Polytope.contains)
    shoot = method(calls.Polytope.shoot)
