# mypy: disable-error-code="import"
"""Dispatchers at one spot, who each claim the nearest free point and wait for the answer. Both servers sync first."""

import re
import selectors
import socket
import struct
import sys
import time
from contextlib import ExitStack
from typing import Iterator

from datasets import ROOT
from report import Context, Row
from servers import LOAD_CORE, Postgis, Znear, on_load_core, output_of, pinned
from wire_cases import places

sys.path.insert(0, str(ROOT / "client" / "python"))
from znear import frames  # noqa: E402

CLIENTS = 16
MOST_CLAIMS_EACH = 250
FREE = "rank >= 0"  # A claim sets the rank to -1.

# The index has only the free rows, so the search does not step over the claimed ones.
POSTGIS_SETUP = [
    "DROP INDEX places_place_idx, places_rank_idx",
    "ALTER TABLE places ADD PRIMARY KEY (id)",
    f"CREATE INDEX ON places USING gist (place) WHERE {FREE}",
    "VACUUM ANALYZE places",
    "CHECKPOINT",
]
POSTGIS_CLAIM = """UPDATE places SET rank = -1 WHERE id = (
    SELECT id FROM places WHERE {free} ORDER BY place <-> {spot} LIMIT 1 FOR UPDATE SKIP LOCKED
) RETURNING id, place <-> {spot};"""


def claim_frame(lat: float, lon: float) -> bytes:
    query = {"points": {"lat": struct.pack("<d", lat), "lon": struct.pack("<d", lon)}, "where": {"expression": FREE}}
    taken = {"name": "rank", "ints": struct.pack("<q", -1)}
    return b"".join(frames.pack({"id": 1, "index": "places", "claim": {"query": query, "columns": [taken]}}))


def claim_in_znear(znear: Znear, lat: float, lon: float, each: int) -> tuple[float, set[int]]:
    """The claims a second, and the ids claimed."""
    frame = claim_frame(lat, lon)
    with ExitStack() as stack, selectors.DefaultSelector() as selector, on_load_core():
        left = {stack.enter_context(socket.create_connection(("127.0.0.1", znear.port))): each for _ in range(CLIENTS)}
        replies: list[bytes] = []
        start = time.perf_counter()
        for connection in left:
            selector.register(connection, selectors.EVENT_READ, connection)
            connection.sendall(frame)
        while len(replies) < CLIENTS * each:
            for key, _ in selector.select():
                replies.append(key.data.recv(4096))
                if not replies[-1]:
                    raise ConnectionError("znear closed a connection")
                left[key.data] -= 1
                if left[key.data] > 0:
                    key.data.sendall(frame)
        seconds = time.perf_counter() - start
    claimed = {id for reply in replies for id in memoryview(frames.parse(memoryview(reply)[1:]).rows.ids).cast("Q")}
    return len(replies) / seconds, claimed


def claim_in_postgis(postgis: Postgis, lat: float, lon: float, each: int) -> tuple[float, set[int]]:
    output_of(postgis.psql(*(word for step in POSTGIS_SETUP for word in ("-c", step))))
    script = POSTGIS_CLAIM.format(free=FREE, spot=f"ST_MakePoint({lon!r}, {lat!r})::geography")
    options = f"-h 127.0.0.1 -p {postgis.port} -U postgres -n -M prepared -c {CLIENTS} -t {each} -f - postgres"
    report = output_of(pinned(LOAD_CORE, "pgbench", *options.split()), script.encode())
    claimed = output_of(postgis.psql("-At", "-c", "SELECT id FROM places WHERE rank = -1"))
    return float(re.findall(r"tps = ([0-9.]+)", report)[0]), set(map(int, claimed.split()))


def claim(context: Context) -> Iterator[Row]:
    data = places(context)
    lat, lon = data.points[0].tolist()
    each = min(MOST_CLAIMS_EACH, len(data.points) // CLIENTS)
    with Znear(context.folder, data) as znear, Postgis(context.folder, data, "fsync=on") as postgis:
        znear.load(with_ranks=True)
        postgis.load()
        ours, our_ids = claim_in_znear(znear, lat, lon, each)
        theirs, their_ids = claim_in_postgis(postgis, lat, lon, each)
    if not len(our_ids) == len(their_ids) == CLIENTS * each:
        raise AssertionError(f"{CLIENTS * each} claims got {len(our_ids)} points, and {len(their_ids)} in PostGIS")
    if len(our_ids - their_ids) > CLIENTS:  # The last few may be ties.
        raise AssertionError("znear and PostGIS claimed different points")
    yield Row(data.name, f"one spot, {CLIENTS} x 1", "PostGIS SKIP LOCKED", ours, theirs, "claims/s")
