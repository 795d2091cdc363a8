"""Watches in the Python client and the command."""

import json
import signal
import time

import numpy as np
import pytest

from conftest import SANITIZED, wait_for
from watch_support import Command

import znear
from znear import Ball, Box, Event

SYNCED = Event("synced")


def brief(events, count):
    return [event[:4] for event in (events.next(20) for _ in range(count))]


@pytest.fixture
def vans(client):
    index = client.index("vans").create(metric="geo", text_ids=True, fields={"seats": int})
    index.put(["a", "b"], [(48.85, 2.35), (52.5, 13.4)], {"seats": [2, None]})
    return index


# ---- Python ----


def test_an_event_carries_what_was_selected(vans):
    with vans.watch(point=(48.85, 2.35), k=1, select=znear.EVERYTHING, moves=True) as events:
        assert [next(events), next(events)] == [Event("enter", "a", None, None, 0, (48.85, 2.35), {"seats": 2}), SYNCED]
        assert events.next(0.01) is None
        expiry = np.datetime64("2100-01-01", "ms")
        vans.update("a", fields={"seats": None, "load": 0.5, "name": "é"}, expires_at=expiry)
        fields = {"seats": None, "load": 0.5, "name": "é"}
        assert next(events) == Event("move", "a", None, None, 0, (48.85, 2.35), fields, expiry)
    assert list(events) == []


def test_expiry_is_reported_with_no_write(vans):
    with vans.watch(Ball((0, 0), 1000)) as events:
        assert next(events) == SYNCED
        vans.put("c", (0, 0), ttl=0.2)
        written = time.monotonic()
        assert brief(events, 2) == [("enter", "c", None, None), ("exit", "c", None, "expired")]
        assert 0.1 < time.monotonic() - written < 2


def test_a_part_holds_a_whole_write_and_a_whole_first_answer(client):
    index, count = client.index("a").create(2), 60_000
    index.put(np.arange(count), np.zeros((count, 2)))
    with client.watcher() as watcher:
        watcher.add("box", index, Box([-1, -1], [1, 1]), select=znear.Select(points=True))
        first = watcher.next(20)
        assert first.synced and sorted(event.id for event in first.events) == list(range(count))
        index.put(np.arange(count), np.full((count, 2), 5))
        second = watcher.next(20)
        assert (second.watch, second.synced, len(second.events)) == ("box", False, count)


@pytest.mark.parametrize(
    "wrong",
    [
        {"where": "seats >"},
        {"point": (91, 0)},
        {"point": [(0, 0), (1, 1)]},
        {"point": (0, 0), "near_id": "a"},
        {"point": (0, 0), "k": 0},
        {"point": (0, 0), "k": 1001},
        {"k": 3},
        {"zones": ""},
        {"zones": "none"},
        {"zones": "vans"},
        {"region": Ball([(0, 0), (1, 1)], 5)},
        {"moves": "yes"},
    ],
    ids=lambda wrong: "-".join(wrong),
)
def test_a_wrong_query_is_refused_at_the_call(vans, wrong):
    with pytest.raises((znear.Invalid, znear.Limit, znear.NotFound)):
        vans.watch(**wrong)


def test_a_watch_of_zones_follows_them_until_their_set_is_dropped(client, vans):
    zones = client.zones("cities").create(metric="geo", text_ids=True)
    zones.put("paris", Ball((48.85, 2.35), 9000))
    with pytest.raises(znear.Invalid, match="no filter"):
        vans.watch(zones=zones.where("id = 'paris'"))
    with vans.watch(zones) as events:
        assert brief(events, 2) == [("enter", "a", "paris", None), SYNCED[:4]]
        zones.put("berlin", Box((52, 13), (53, 14)), ttl=0.3)
        assert brief(events, 2) == [("enter", "b", "berlin", None), ("exit", "b", "berlin", "changed")]
        zones.drop()
        with pytest.raises(znear.NotFound):
            events.next(20)
        assert list(events) == []


def test_an_error_ends_only_its_own_watch(client, vans):
    other = client.index("other").create(2)
    with client.watcher() as watcher:
        watcher.add("dropped", other)
        watcher.add("wrong", vans, where="seats >")
        watcher.add("kept", vans)
        watcher.add("removed", vans)
        with pytest.raises(znear.Invalid, match="already"):
            watcher.add("kept", vans)

        def outcome():
            try:
                return watcher.next(20).watch, None
            except znear.Error as error:
                return error.watch, error.code

        wanted = {"dropped": None, "wrong": "INVALID", "kept": None, "removed": None}
        assert dict(outcome() for _ in range(4)) == wanted
        vans.delete("a")
        assert watcher.remove("removed") and not watcher.remove("removed")
        other.drop()
        assert dict(outcome() for _ in range(2)) == {"kept": None, "dropped": "NOT_FOUND"}
        assert watcher.next(0.05) is None and len(watcher) == 1
        watcher.remove("kept")
        assert list(watcher) == []


def test_a_watch_ends_with_its_client(client, vans):
    with vans.watch() as events:
        brief(events, 3)
        client.close()
        with pytest.raises(znear.Invalid, match="closed"):
            events.next(20)


@pytest.mark.skipif(SANITIZED, reason="it is slow there")
def test_a_watcher_opens_many_watches_at_once(client):
    index, count = client.index("a").create(2), 10_000
    with client.watcher() as watcher:
        for number in range(count):
            watcher.add(number, index, Ball([number, 0], 0.25))
        assert {watcher.next(20).watch for _ in range(count)} == set(range(count))
        index.put([1, 2], [[7, 0], [count - 1, 0]])
        assert {(part.watch, part.events[0].id) for part in (watcher.next(20), watcher.next(20))} == {
            (7, 1),
            (count - 1, 2),
        }


def test_a_quiet_watch_outlives_every_timeout(start, connect):
    server = start("--memory-only", "--idle-timeout", 1, "--request-timeout", 1)
    with znear.connect(server.address, timeout=0.5) as client:
        index = client.index("a").create(2)
        silent = connect(server)  # It sends no pings.
        silent.send(index="a", watch={})
        with index.watch() as events, Command(server.address, "a", "--timeout", "500ms") as command:
            assert next(events) == SYNCED and command.lines(2)[1].startswith("synced")
            assert events.next(2.5) is None
            index.put(1, [0, 0])
            assert brief(events, 1) == [("enter", 1, None, None)] and command.lines(1) == ["enter,1,,,,0,0"]
            assert events.next(0.05) is None and command.available_lines() == []
        while not (reply := silent.receive()).events.kinds:
            assert reply.more


def test_a_server_that_hangs_is_left_for_the_next_and_only_the_difference_is_given(start):
    first, second = start("--memory-only"), start("--memory-only")
    for server, rows in (first, {1: 0, 2: 0, 3: 0}), (second, {2: 0, 3: 5, 4: 0}):
        with znear.connect(server.address) as client:
            client.index("a").create(2).put(list(rows), [[x, 0] for x in rows.values()])
    second.run("update", "a", 4, "new=1")  # The others' rows are no different for that.
    servers = f"{first.address},{second.address}"
    with znear.connect(servers, timeout=0.4) as client, Command(
        servers, "a", "--moves", "--timeout", "400ms"
    ) as command:
        with client.index("a").watch(select=znear.EVERYTHING, moves=True) as events:
            assert brief(events, 4)[-1] == SYNCED[:4] and command.lines(5)[-1] == "synced,,,,,,"
            first.process.send_signal(signal.SIGSTOP)
            try:
                difference, lines = brief(events, 4), command.lines(4)
            finally:
                first.process.send_signal(signal.SIGCONT)
    assert sorted(event[:2] for event in difference[:3]) == [("enter", 4), ("exit", 1), ("move", 3)]
    assert difference[3] == SYNCED[:4] and all(event[3] is None for event in difference)
    assert sorted(lines[:3]) == ["enter,4,,,,0,0", "exit,1,,,,0,0", "move,3,,,,5,0"] and lines[3] == "synced,,,,,,"


def test_an_outage_shows_and_an_index_that_has_not_come_back_is_an_error(start):
    server = start("--memory-only")
    with znear.connect(server.address) as client:
        with client.index("a").create(2).watch() as events, Command(server.address, "a") as command:
            assert next(events) == SYNCED and events.outage is None and command.lines(2)
            server.kill()
            assert events.next(0.3) is None and isinstance(events.outage, znear.Unavailable)
            start("--memory-only", "--listen", server.address)
            with pytest.raises(znear.NotFound):
                events.next(20)
            assert command.process.wait(20) == 1
            assert command.process.stderr.read().count(b"trying again") == 1


# ---- The command ----


def test_the_command_prints_each_part_as_it_comes(server, vans):
    with Command(server.address, "vans", "48.85,2.35", "-k", 1) as command:
        header = "event,id,zone,cause,distance,lat,lon,seats"
        assert command.lines(3) == [header, "enter,a,,,0,48.85,2.35,2", "synced,,,,,,,"]
        vans.put("=c", (0, 0))
        vans.delete(["a", "b"])
        exit, enter = command.lines(2)
        assert exit == "exit,a,,deleted,0,48.85,2.35,2" and enter.startswith("enter,'=c,,,543")
        command.process.send_signal(signal.SIGINT)
        assert command.process.wait(20) == -signal.SIGINT


def test_the_command_shows_a_later_field_where_the_format_allows(server, vans):
    words = server.address, "vans", "--ball", "0,0", "--radius", "1km", "--format"
    with Command(*words, "csv") as csv, Command(*words, "json") as lines, Command(*words, "table") as table:
        assert len(csv.lines(2) + lines.lines(1) + table.lines(2)) == 5
        vans.put("c", (0, 0), {"name": "Carl"})
        assert csv.lines(1) == ["enter,c,,,,0,0,"] and b"new field, name" in csv.process.stderr.readline()
        assert json.loads(lines.lines(1)[0])["name"] == "Carl"
        header, row = table.lines(2)
        assert header.endswith("name") and row.index("Carl") == header.index("name")


def test_a_quiet_command_ends_with_the_reader_of_its_pipe(server, vans):
    with Command(server.address, "vans") as command:
        command.lines(4)
        command.process.stdout.close()
        assert wait_for(command.process.poll) == -signal.SIGPIPE


def test_the_command_refuses_what_is_no_watch(server, vans):
    for words in ["0,0", "--zones", "z"], ["--near-id", "a", "--box", "0,0", "1,1"], ["-k", 2], ["--ball", "0,0"]:
        assert server.refusal("watch", "vans", *words, status=2)
    assert "--within" in server.refusal("watch", "vans", "0,0", "-k", "all", status=2)
    assert "none" in server.refusal("watch", "none")
    refused = server.run("watch", "vans", "--where", "seats >", status=1)
    assert refused.stdout == "" and refused.stderr
