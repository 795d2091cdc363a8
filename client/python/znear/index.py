"""The blocking form of an index."""

from typing import Any

from .blocking import BlockingNamed, chained_method, method, stream_method, wrapping_method
from .calls import index as calls
from .watcher import Watch


def _index(given: Any) -> "Index":
    return Index(given)


class Index(BlockingNamed[calls.Index]):
    """A name on the server, whether or not an index has it yet. On a geo index a point is (latitude, longitude)."""

    create = chained_method(calls.Index.create, _index)
    rename = chained_method(calls.Index.rename, _index)
    alter = method(calls.Index.alter)
    drop = method(calls.Index.drop)
    info = method(calls.Index.info)
    settle = method(calls.Index.settle)

    write = method(calls.Index.write)
    put = method(calls.Index.put)
    update = method(calls.Index.update)
    claim = method(calls.Index.claim)
    delete = method(calls.Index.delete)
    delete_where = method(calls.Index.delete_where)
    bulk = method(calls.Index.bulk)
    load = method(calls.Index.load)

    get = method(calls.Index.get)
    nearest = method(calls.Index.nearest)
    within = method(calls.Index.within)
    graph = method(calls.Index.graph)
    pairs = method(calls.Index.pairs)
    range = method(calls.Index.range)
    count = method(calls.Index.count)
    any = method(calls.Index.any)
    sum = method(calls.Index.sum)
    min = method(calls.Index.min)
    max = method(calls.Index.max)

    stream = stream_method(calls.Index.stream)
    stream_batches = stream_method(calls.Index.stream_batches)
    pairs_batches = stream_method(calls.Index.pairs_batches)
    export = stream_method(calls.Index.export)
    watch = wrapping_method(calls.Index.watch, Watch)
