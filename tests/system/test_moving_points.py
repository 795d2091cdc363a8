"""Readers on several connections check points while writers move them.

A point's position and its label follow from its id and its version, and the points of a team are moved by one atomic
write. So a reader can tell a torn point, a torn write, and an answer older than one it was given before."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

SMALL, LARGE, LOOSE = 0, 1, 2  # Teams. The large one's write counts as long, and the loose one moves a point at a time.
IDS = {SMALL: range(12), LARGE: range(1000, 5200), LOOSE: range(100, 140)}
SELECT = {"points": True, "fields": ["version", "label"]}
VERSIONS_TO_SEE = 30


def position(id, version):
    """Most moves are short, and every fourth leads to another leaf."""
    return [(id * 37 + version // 4 * 101) % 499 + version % 4 / 64, (id * 91 + version // 4 * 53) % 503]


def label(id, version):
    return f"{id} at {version}" + "." * (version % 3 * 10)


def move(team, ids, version):
    return {
        "action": "UPDATE" if version % 2 else "PUT",
        "ids": ids,
        "points": {"dimension": 2, "coordinates": [x for id in ids for x in position(id, version)]},
        "columns": [
            {"name": "team", "ints": [team] * len(ids)},
            {"name": "version", "ints": [version] * len(ids)},
            {"name": "label", "texts": [label(id, version) for id in ids]},
        ],
    }


def writes_for(team, version):
    ids = IDS[team]
    if team == LOOSE:
        return [{"changes": [move(team, [id], version)]} for id in ids]
    removal = [{"action": "DELETE", "ids": ids[:3]}] if version % 2 == 0 else []  # The put brings them back.
    return [{"changes": [*removal, move(team, ids[:5], version), move(team, ids[5:], version)]}]


def write_version(wire, team, version):
    writes = writes_for(team, version)
    wire.socket.sendall(b"".join(wire.frame(index="a", write=write) for write in writes))
    for _ in writes:
        reply = wire.receive()
        assert reply.written.applied > 0, reply


def of_team(team):
    return {"expression": "team = $1", "parameters": [{"integer": team}]}


def versions_in(replies, count):
    """Checks each point against its own version."""
    found = {}
    for reply in replies:
        assert reply.HasField("rows"), reply
        rows = reply.rows
        coordinates = list(rows.points.coordinates)
        for row, id in enumerate(rows.ids):
            version = rows.columns[0].ints[row]
            assert coordinates[2 * row : 2 * row + 2] == position(id, version)
            assert rows.columns[1].texts[row] == label(id, version)
            assert id not in found
            found[id] = version
    assert len(found) == count
    return set(found.values())


# Each way to read gives, for each of its answers, the versions in it.


def by_pipelined_queries(wire, team):
    k = min(len(IDS[team]), 40)
    queries = [
        {"points": {"coordinates": [70 * n, 250]}, "k": k, "where": of_team(team), "select": SELECT} for n in range(8)
    ]
    wire.socket.sendall(b"".join(wire.frame(index="a", nearest=query) for query in queries))
    return [versions_in([wire.receive()], k) for _ in queries]


def by_id(wire, team):
    """The large team has too many ids for a short read."""
    ids = IDS[team][:: 4 if team == LARGE else 1]
    return [versions_in([wire.ask(index="a", get={"ids": ids, "select": SELECT})], len(ids))]


def by_stream(wire, team):
    """Writes go on between its replies."""
    count = min(len(IDS[team]), 60)
    query = {"points": {"coordinates": [9, 9]}, "k": count, "credit": 5, "where": of_team(team), "select": SELECT}
    replies = [wire.ask(index="a", stream=query)]
    granted = query["credit"]
    while replies[-1].more:
        if sum(len(reply.rows.ids) for reply in replies) == granted:
            wire.send(credit={"rows": 20})
            granted += 20
        replies.append(wire.receive())
    return [versions_in(replies, count)]


def by_total(wire, team):
    assert wire.ask(list={}).indexes.indexes[0].points == sum(map(len, IDS.values()))
    rows = wire.ask(index="a", range={"where": of_team(team), "aggregate": "SUM", "field": "version"}).rows
    assert rows.counts[0] == len(IDS[team])
    version, rest = divmod(rows.columns[0].ints[0], len(IDS[team]))
    return [{version, version + (rest > 0)}]


@pytest.mark.parametrize("options", [["--memory-only"], ["--snapshot-after", "1M"]], ids=["memory", "folder"])
def test_readers_see_whole_points_and_whole_writes_and_never_go_back(start, connect, options):
    server = start("--threads", 3, *options)
    first = connect(server)
    assert first.try_to(index="a", create={"dimension": 2}) == "OK"
    for team in IDS:
        write_version(first, team, 0)
    acknowledged = dict.fromkeys(IDS, 0)
    over = threading.Event()
    give_up = time.monotonic() + 120

    def keep_writing(wire, team):
        while not over.is_set():
            write_version(wire, team, acknowledged[team] + 1)
            acknowledged[team] += 1

    def keep_reading(wire, read):
        seen = {team: {0} for team in IDS}
        while min(map(len, seen.values())) <= VERSIONS_TO_SEE and not over.is_set():
            assert time.monotonic() < give_up, "the writers made no progress"
            for team in IDS:
                oldest = acknowledged[team]
                for versions in read(wire, team):
                    assert max(versions) - min(versions) <= (team == LOOSE), f"a write to team {team} is torn"
                    assert min(versions) >= max(oldest, max(seen[team]) - (team == LOOSE))
                    seen[team] |= versions

    def stop_all_on_failure(work, *arguments):
        try:
            work(*arguments)
        except BaseException:
            over.set()
            raise

    ways = [by_pipelined_queries, by_pipelined_queries, by_id, by_stream, by_total]
    with ThreadPoolExecutor(len(IDS) + len(ways)) as pool:
        writers = [pool.submit(stop_all_on_failure, keep_writing, connect(server), team) for team in IDS]
        readers = [pool.submit(stop_all_on_failure, keep_reading, connect(server), read) for read in ways]
        try:
            for reader in readers:
                reader.result()
        finally:
            over.set()
        for writer in writers:
            writer.result()

    if "--memory-only" not in options:
        server.kill()
        first = connect(start())
    for team, ids in IDS.items():
        reply = first.ask(index="a", get={"ids": ids, "select": SELECT})
        assert versions_in([reply], len(ids)) == {acknowledged[team]}


@pytest.mark.parametrize("kind", ["morton", "kdtree"])
@pytest.mark.parametrize("options", [["--memory-only"], []], ids=["memory", "folder"])
def test_no_read_falls_inside_a_write_when_both_are_pipelined(start, connect, options, kind):
    """The frames are made beforehand and the replies checked afterwards, so the server reads and writes at once."""
    server, versions = start("--threads", 3, *options), range(0, 24, 3)
    teams = {SMALL: range(1000), LARGE: IDS[LARGE]}
    writer = connect(server)
    assert writer.try_to(index="a", create={"dimension": 2, "kind": kind}) == "OK"
    writes = [
        writer.frame(index="a", write={"changes": [move(team, ids, version)]})
        for version in versions
        for team, ids in teams.items()
        if team == SMALL or version % 4 == 0
    ]
    over = threading.Event()

    def exchange(wire, frames):
        wire.socket.sendall(b"".join(frames))
        return [wire.receive() for _ in frames]

    def keep_writing():
        while not over.is_set():
            assert all(reply.written.applied > 0 for reply in exchange(writer, writes))

    def keep_reading(wire, team):
        total = {"where": of_team(team), "aggregate": "SUM", "field": "version"}
        query = {"points": {"coordinates": [250, 250]}, "k": 8, "where": of_team(team), "select": SELECT}
        reads = [wire.frame(index="a", range=total), wire.frame(index="a", nearest=query)] * 50
        count, changes, last = len(teams[team]), 0, None
        give_up = time.monotonic() + 120
        while changes < 60 and not writing.done():
            assert time.monotonic() < give_up, "the writer made no progress"
            replies = exchange(wire, reads)
            for summed, found in zip(replies[::2], replies[1::2]):
                version, rest = divmod(summed.rows.columns[0].ints[0], count)
                assert (summed.rows.counts[0], rest) == (count, 0) and version in versions
                assert len(versions_in([found], 8)) == 1
                changes += version != last
                last = version

    exchange(writer, writes)
    with ThreadPoolExecutor(1 + len(teams)) as pool:
        writing = pool.submit(keep_writing)
        try:
            for reading in [pool.submit(keep_reading, connect(server), team) for team in teams]:
                reading.result()
        finally:
            over.set()
        writing.result()
