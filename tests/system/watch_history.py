"""Seeded writes, and readers that replay their events against the oracle. ZNEAR_SEED and ZNEAR_STEPS choose others."""

import math
import os
import random
import time

from watch_support import Command, Query, Replay, region_of

import znear

SEED, STEPS = int(os.environ.get("ZNEAR_SEED", 1)), int(os.environ.get("ZNEAR_STEPS", 150))
POINTS, ZONES = 40, 6
SELECT = znear.Select(points=True, fields=True)


class History:
    """Makes random writes, and keeps each query's answer after each of them."""

    def __init__(self, client, seed, text_ids):
        self.random = random.Random(seed)
        self.ids = [f"p{number}" if text_ids else number for number in range(POINTS)]
        self.zone_ids = [f"z{number}" if text_ids else number for number in range(ZONES)]
        self.index = client.index("a").create(2, text_ids=text_ids, fields={"level": int})
        self.zone_set = client.zones("areas").create(2, text_ids=text_ids)
        self.points, self.zones = {}, {}
        self.queries = [
            Query(moves=True),
            Query(("box", (0.2, 0.1), (0.7, 0.8))),
            Query(("ball", (0.5, 0.5), 0.35), least_level=2, moves=True),
            Query(zones="areas"),
            Query(zones="areas", least_level=1, moves=True),
            Query(point=(0.3, 0.6), k=4),
            Query(point=(0.6, 0.4), within=0.3, least_level=1),
            Query(near_id=self.ids[0], k=3, within=0.5, moves=True),
            Query(near_id=self.ids[1], within=0.4, least_level=1),
        ]
        self.answers = [[{}] for _ in self.queries]
        self.crossings = [[] for _ in self.queries]  # (kind, (id, zone), cause), row by row
        self._latest = [{} for _ in self.queries]

    def step(self):
        self.random.choices([self.write_batch, self.change_zone, self.let_one_expire], [12, 3, 1])[0]()

    def write_batch(self):
        self.index.write(*[self._change_a_row() for _ in range(self.random.choice([1, 1, 2, 8]))])
        self._publish()

    def change_zone(self):
        zone = self.random.choice(self.zone_ids)
        if zone in self.zones and self.random.random() < 0.3:
            del self.zones[zone]
            self.zone_set.delete(zone)
        else:
            x, y = self._place()
            self.zones[zone] = self.random.choice([("ball", (x, y), 0.3), ("box", (x - 0.3, y - 0.2), (x, y + 0.2))])
            self.zone_set.put(zone, region_of(self.zones[zone]))
        self._cross("changed")
        self._publish()

    def let_one_expire(self):
        id = self.random.choice(self.ids)
        self.points[id] = self._place(), self.points.get(id, (None, 3))[1]
        self.write_expiring(id, *self.points[id])
        self._cross("moved")
        self._publish()
        while len(self.index.get(id)):
            time.sleep(0.01)
        del self.points[id]
        self._cross("expired")
        self._publish()

    def write_expiring(self, id, point, level):
        self.index.put(id, point, {"level": level}, ttl=0.06)

    def _place(self):
        return self.random.random(), self.random.random()

    def _change_a_row(self):
        """A row changes its place or its level but not both, so that an exit has one cause."""
        id = self.random.choice(self.ids[: self.random.choice([3, POINTS])])
        point, level = self.points.get(id, (None, self.random.randrange(4)))
        action = self.random.choice(["put", "move", "move", "relevel", "delete"]) if point else "put"
        if action == "delete":
            del self.points[id]
            self._cross("deleted")
            return znear.Delete(id)
        if action == "relevel":
            self.points[id] = point, (level + self.random.randrange(1, 4)) % 4
            self._cross("changed")
            return znear.Update(id, fields={"level": self.points[id][1]})
        self.points[id] = self._place(), level
        self._cross("moved")
        point = self.points[id][0]
        return znear.Put(id, point, {"level": level}) if action == "put" else znear.Update(id, point)

    def _cross(self, cause):
        for number, query in enumerate(self.queries):
            old, new = self._latest[number], query.answer(self.points, self.zones)
            self.crossings[number] += [("exit", key, cause) for key in old if key not in new]
            self.crossings[number] += [("enter", key, None) for key in new if key not in old]
            self.crossings[number] += [("move", key, None) for key in new if key in old and old[key] != new[key]]
            self._latest[number] = new

    def _publish(self):
        for answers, latest in zip(self.answers, self._latest):
            answers.append(latest)


class Readers:
    """`in_step` requires each part to end on an answer of one moment, which several shards do not promise."""

    def __init__(self, history, client, address, stack, in_step=True):
        self.history, self.in_step = history, in_step
        self.watcher = stack.enter_context(client.watcher())
        self.commands = []
        for number, query in enumerate(history.queries):
            self.watcher.add(number, history.index, select=SELECT, **query.keywords())
            self.commands.append(stack.enter_context(Command(address, "a", "--format", "json", *query.words())))
        self.of_python = [Replay(query) for query in history.queries]
        self.of_commands = [Replay(query) for query in history.queries]
        self.moments = [0] * len(history.queries)

    def read(self, seconds=0):
        while (part := self.watcher.next(seconds)) is not None:
            replay, answers = self.of_python[part.watch], self.history.answers[part.watch]
            for event in part.events + [znear.Event("synced")] * part.synced:
                replay.take(event)
            assert len(replay.members) <= (replay.query.k or math.inf)
            if self.in_step:
                later = answers[self.moments[part.watch] :]
                assert replay.members in later, f"a part ended on no answer that {replay.query} had since the last"
                self.moments[part.watch] += later.index(replay.members)
        for command, replay in zip(self.commands, self.of_commands):
            for event in command.available_events():
                replay.take(event)

    def read_until(self, is_done):
        """`is_done` takes a query's number and one reader's replay of it."""
        deadline = time.monotonic() + 30
        numbered = [*enumerate(self.of_python), *enumerate(self.of_commands)]
        while behind := [replay for number, replay in numbered if not is_done(number, replay)]:
            assert time.monotonic() < deadline, behind[0]
            self.read(0.002)

    def catch_up(self, syncs):
        self.read_until(lambda at, replay: replay.syncs >= syncs and replay.members == self.history.answers[at][-1])

    def check_every_crossing(self):
        crossings = self.history.crossings
        self.catch_up(1)
        self.read_until(lambda at, replay: replay.query.is_nearest or len(replay.events) >= len(crossings[at]))
        for replay, wanted in zip(self.of_python + self.of_commands, crossings * 2):
            assert replay.syncs == 1 and len(replay.events) > 10
            keys = [(str(event.id), None if event.zone is None else str(event.zone)) for event in replay.events]
            given = [(event.kind, key, event.cause) for event, key in zip(replay.events, keys)]
            if replay.query.is_nearest:
                assert all(cause is not None for kind, _, cause in given if kind == "exit")
            else:
                assert by_member(given) == by_member(wanted), replay.query


def by_member(crossings):
    """The order of events is promised for each point, and not among the zones of one write."""
    return sorted(crossings, key=lambda crossing: (crossing[1][0], crossing[1][1] or ""))
