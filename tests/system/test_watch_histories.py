"""Seeded histories through a real daemon, read by the Python client and by the command, which uses the C client."""

from contextlib import ExitStack

import pytest

from watch_history import SEED, STEPS, History, Readers

import znear


@pytest.mark.parametrize("text_ids", [False, True])
def test_every_crossing_is_reported_once_and_with_its_cause(server, client, text_ids):
    history = History(client, SEED + text_ids, text_ids)
    with ExitStack() as stack:
        readers = Readers(history, client, server.address, stack)
        readers.catch_up(1)
        for _ in range(STEPS):
            history.step()
            if history.random.random() < 0.5:
                readers.read()
        readers.check_every_crossing()


def test_replaying_gives_the_answer_across_restarts(start):
    server = start("--data", "data")
    with znear.connect(server.address) as client, ExitStack() as stack:
        history = History(client, SEED + 2, text_ids=True)
        for _ in range(20):
            history.write_batch()
        readers = Readers(history, client, server.address, stack)
        readers.catch_up(1)
        for restarts in range(1, 5):
            for _ in range(STEPS // 8):
                history.step()
                if history.random.random() < 0.2:
                    readers.read()
            server.kill() if restarts % 2 else server.stop()
            unseen = start("--data", "data")  # On another port, so that the readers miss these writes.
            with znear.connect(unseen.address) as other:
                at_home = history.index, history.zone_set
                history.index, history.zone_set = other.index("a"), other.zones("areas")
                for _ in range(STEPS // 16):
                    history.step()
                history.index, history.zone_set = at_home
            unseen.stop()
            server = start("--data", "data", "--listen", server.address)
            history.write_batch()
            readers.catch_up(restarts + 1)
    for replay in readers.of_python + readers.of_commands:
        assert replay.syncs == 5
    for replays in readers.of_python, readers.of_commands:
        assert any(event.kind == "exit" and event.cause is None for replay in replays for event in replay.events)


def test_replaying_gives_the_answer_after_a_reader_has_fallen_behind(start):
    server = start("--memory-only", "--client-memory", "16M")
    with znear.connect(server.address) as client, ExitStack() as stack:
        history = History(client, SEED + 3, text_ids=False)
        readers = Readers(history, client, server.address, stack)
        readers.catch_up(1)
        for _ in range(30):
            history.step()
        ids = list(history.points)
        for turn in range(60_000_000 // (60_000 * len(ids))):  # Each is a move, for the watches that report those.
            for first in range(0, len(ids), 4):  # A request beyond the writer's share of the memory could be refused.
                history.index.update(ids[first : first + 4], fields={"ballast": str(turn).ljust(60_000, ".")})
        history.index.update(ids, fields={"ballast": None})
        for _ in range(30):
            history.step()
        readers.read_until(lambda at, replay: at != 0 or replay.syncs >= 2)
        readers.catch_up(1)
        for _ in range(30):
            history.step()
        readers.catch_up(1)
