"""What the tests of the Redis port share: a client that keeps each reply's type, a real Redis, and seeded commands."""

import math
import re
import socket
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

from cluster_support import free_ports
from conftest import wait_for

RESP = ("--resp", "127.0.0.1:0")
EARTH_RADIUS = 6372797.560856
MAX_LATITUDE = 85.05112878


def resp_port(daemon):
    return int(re.search(r"the Redis protocol is at \S+:(\d+)", daemon.messages())[1])


class Value(NamedTuple):
    type: str  # its first byte
    content: object  # a list of values, a text, or None

    def plain(self):
        if isinstance(self.content, list):
            return [item.plain() for item in self.content]
        return int(self.content) if self.type == ":" else f"-{self.content}" if self.type == "-" else self.content


def encode(command):
    """From a list of words, or a text with spaces between them."""
    words = command.split() if isinstance(command, str) else command
    words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words)


class Resp:
    def __init__(self, port, wrap=lambda plain: plain):
        self.socket = wrap(socket.create_connection(("127.0.0.1", port), timeout=60))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")

    def receive(self):
        """None once the server has closed the connection."""
        line = self.input.readline().decode(errors="replace")
        if not line:
            return None
        assert line.endswith("\r\n") and line[0] in "+-:,_$=*~%", line
        kind, rest = line[0], line[1:-2]
        if kind == "_" or (kind in "$*" and rest == "-1"):
            return Value(kind, None)
        if kind in "$=":
            text = self.input.read(int(rest) + 2)
            assert text.endswith(b"\r\n")
            return Value(kind, text[:-2].decode(errors="replace"))
        if kind in "*~%":
            return Value(kind, [self.receive() for _ in range(int(rest) * (2 if kind == "%" else 1))])
        return Value(kind, rest)

    def send(self, commands):
        self.socket.sendall(b"".join(map(encode, commands)))

    def exchange(self, commands):
        self.send(commands)
        return [self.receive() for _ in commands]

    def pipeline(self, *commands):
        return [reply.plain() for reply in self.exchange(commands)]

    def __call__(self, command):
        return self.pipeline(command)[0]

    def rest(self):
        """All the replies until the server closes the connection."""
        return [reply.plain() for reply in iter(self.receive, None)]

    def close(self):
        self.input.close()
        self.socket.close()


@contextmanager
def running_redis(folder, *options, program="redis-server", port_option="--port"):
    """Gives its port."""
    port = free_ports(1)[0]
    log = folder / f"redis-{port}.log"
    command = [program, "--bind", "127.0.0.1", "--port", "0", port_option, port, "--save", "", *options]
    with log.open("w") as out, subprocess.Popen(list(map(str, command)), cwd=folder, stdout=out) as process:
        try:
            wait_for(lambda: "Ready to accept" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield port
        finally:
            process.kill()


def distance(a, b):
    """Between two (lon, lat), by the angle between their vectors."""

    def vector(lon, lat):
        lon, lat = math.radians(lon), math.radians(lat)
        return math.cos(lat) * math.cos(lon), math.cos(lat) * math.sin(lon), math.sin(lat)

    return 2 * EARTH_RADIUS * math.asin(math.dist(vector(*a), vector(*b)) / 2)


def on_grid(lon, lat):
    """The centre of the cell to which Redis would round the position, so that both servers hold the same."""

    def centre(degrees, limit):
        return (math.floor((degrees + limit) / (2 * limit) * 2**26) + 0.5) / 2**26 * 2 * limit - limit

    return centre(lon, 180), centre(lat, MAX_LATITUDE)


class Script:
    """Seeded commands, in runs of one kind as pipelines have them. A member has a few places of its own."""

    KEYS = ["a", "a", "a", "b", "c:1"]
    TOWNS = [(2.35, 48.85), (179.98, -16.8), (15.6, 78.2), (0.0, 0.0)]
    UNITS = {"m": 1, "km": 1000, "KM": 1000, "mi": 1609.34, "ft": 0.3048}

    def __init__(self, random, transactions=True):
        self.random = random
        self.places = {f"m{i}" if i % 9 else f"é {i}": [on_grid(*self.place()) for _ in range(2)] for i in range(400)}
        self.members = list(self.places)
        self.kinds = [self.geoadds] * 5 + [self.searches] * 6 + [self.writes, self.lookups, self.listings]
        self.kinds += [self.on_keys, self.stores, self.mistakes] + [self.transaction] * transactions

    def place(self):
        lon, lat = self.random.choices(self.TOWNS, [5, 1, 1, 1])[0]
        return (lon + self.random.gauss(0, 0.05) + 180) % 360 - 180, lat + self.random.gauss(0, 0.05)

    def some(self, *choices):
        return [choice for choice in choices if self.random.random() < 0.4]

    def member(self):
        return self.random.choice(self.members[: self.random.choice([4, 400, 400])])

    def key(self):
        return self.random.choice(self.KEYS)

    def run_length(self):
        return self.random.choice([1, 2, 5, 12])

    def geoadd(self, key, options):
        members = [self.member() for _ in range(self.random.choice([1, 1, 1, 3, 30]))]
        rows = [word for name in members for word in (*self.random.choice(self.places[name]), name)]
        return ["GEOADD", key, *options, *rows]

    def add_options(self):
        return self.random.choice([[], [], ["nx"], ["XX"]]) + self.some("CH")

    def geoadds(self):
        key, options = self.key(), self.add_options()
        return [self.geoadd(key, options) for _ in range(self.run_length())]

    def write(self, key):
        if self.random.random() < 0.3:
            return ["ZREM", key, *(self.member() for _ in range(self.random.randint(1, 4)))]
        return self.geoadd(key, self.add_options()) + ["odd"] * (self.random.random() < 0.05)

    def writes(self):
        return [self.write(self.key()) for _ in range(2 * self.run_length())]

    def transaction(self):
        key = self.random.choice(self.KEYS[2:])
        writes = [self.write(key) if self.random.random() < 0.8 else ["DEL", key] for _ in range(self.run_length() - 1)]
        body = writes if self.random.random() < 0.8 else self.lookups()[:1]
        return [["MULTI"], *body, self.random.choice([["EXEC"]] * 5 + [["DISCARD"]])]

    def search_maker(self, details):
        """Gives a function that makes like searches from different centres."""
        key, unit = self.key(), self.random.choice(list(self.UNITS))
        sizes = [10 ** self.random.uniform(2.5, 4.6) / self.UNITS[unit] for _ in range(2)]
        count = self.random.choice([[], *(["COUNT", count] for count in (1, 5, 10, 40, 70, 1000))])
        options = details + count + self.random.choice([[], ["ASC"], ["desc"]])
        by_member, form = self.random.random() < 0.3, self.random.choice(["radius", "radius", "box", "old"])

        def make(suffix=""):
            centre = [self.member()] if by_member else self.place()
            if form == "old":
                return [f"GEORADIUS{'BYMEMBER' * by_member}{suffix}", key, *centre, sizes[0], unit, *options]
            shape = ["BYRADIUS", sizes[0]] if form == "radius" else ["BYBOX", *sizes]
            return ["GEOSEARCH", key, "FROMMEMBER" if by_member else "FROMLONLAT", *centre, *shape, unit, *options]

        return make

    def searches(self):
        make = self.search_maker(self.some("WITHDIST", "withcoord", "WITHHASH"))
        return [make(self.random.choice(["", "_RO"])) for _ in range(self.run_length())]

    def stores(self):
        """Redis makes no sense of the positions in a key of distances, so only its scores are read."""
        search, scored = self.search_maker([])(), self.random.random() < 0.4
        key = "scored" if scored else self.random.choice(self.KEYS[3:])
        if search[0] == "GEOSEARCH":
            store = ["GEOSEARCHSTORE", key, *search[1:], *["STOREDIST"] * scored]
        else:
            store = [*search, "STOREDIST" if scored else "STORE", key]
        return [store, ["ZRANGE", key, 0, -1, "WITHSCORES"], ["ZSCORE", key, self.member()], ["EXISTS", key]]

    def lookups(self):
        key, members = self.key(), [self.member() for _ in range(3)] + self.some("", "nobody", b"\xff", "x" * 300)
        choices = [[name, key, *members] for name in ("GEOPOS", "GEOHASH", "ZMSCORE")]
        choices += [["GEODIST", key, *members[-2:], *self.some("mi")], ["ZSCORE", key, members[-1]], ["ZCARD", key]]
        return self.random.sample(choices, 3)

    def listings(self):
        key, random = self.key(), self.random
        ranks = [random.choice([0, -1, random.randint(-9, 9), random.randint(-500, 500)]) for _ in range(2)]
        scores = [
            random.choice(["-inf", "+inf", f"({random.randrange(2**52)}", random.randrange(2**52)]) for _ in "ab"
        ]
        limit = random.choice([[], ["LIMIT", random.randint(-1, 9), random.randint(-1, 9)]])
        return [
            ["ZRANGE", key, *ranks, *self.some("REV", "WITHSCORES")],
            ["ZREVRANGE", key, *ranks, *self.some("WITHSCORES")],
            ["ZRANGE", key, *scores, "BYSCORE", *limit, *self.some("REV", "WITHSCORES")],
            ["ZRANGEBYSCORE", key, *scores, *limit],
            ["ZSCAN", key, 0, "COUNT", 10000, "MATCH", random.choice(["*", "m1?", "m[2-4]*", "*[^0]", "é*"])],
        ]

    def on_keys(self):
        minor = [*self.KEYS[3:], "none"]
        one, other = self.random.choice(minor), self.random.choice(minor)
        change = self.random.choice([["DEL", one, other], ["RENAME", one, other], ["RENAMENX", one, other]])
        if self.random.random() < 0.3:
            change = ["ZREM", one, *self.members]
        return [change, ["EXISTS", one, other, "a"], ["TYPE", one], ["SCAN", 0, "COUNT", 99], ["KEYS", "?"], ["DBSIZE"]]

    def mistakes(self):
        near = "GEOSEARCH a FROMLONLAT 2 48"
        mistakes = f"""GEOADD a 1 2; GEOADD a NX XX 1 2 m; GEOADD a NX CH XX; GEOADD a 181 2 m; GEOADD a 1 86 m
            GEOADD a 1 2 m nan 2 n; GEOADD a inf 2 m; GEODIST a m1 m2 yards; GEODIST a m1 m2 m m; GEOPOS a
            {near} BYRADIUS -1 km; {near} BYRADIUS x km; {near} BYRADIUS 1 x; {near} BYBOX x 1 m; {near} BYBOX 1 x m
            {near} BYBOX 1 -1 m; {near} BYBOX 1 1 m BYRADIUS 1 m; {near} FROMMEMBER m1 BYRADIUS 1 m; {near} BYBOX 1 1
            {near} BYRADIUS 1 m COUNT 0; {near} BYRADIUS 1 m COUNT 01; {near} BYRADIUS 1 m ANY; {near} BYRADIUS inf m
            {near} BYRADIUS 1 m STOREDIST; {near} BYRADIUS 1 m STORE b; GEOSEARCH a BYRADIUS 1 m ASC ASC
            GEOSEARCHSTORE b a FROMLONLAT 2 48 BYRADIUS 1 m WITHDIST; GEORADIUS a 2 48 1 m STORE b WITHHASH
            GEORADIUS_RO a 2 48 1 m STORE b; GEORADIUS a 2 48 1 m FROMMEMBER m1; GEORADIUS a 2 48 1 m STORE
            ZRANGE a x 1; ZRANGE a 0 1 LIMIT 0 1; ZRANGE a x 1 BYSCORE; ZRANGE a 0 1 REV REV; ZSCAN a x; SCAN 0 COUNT 0
            SCAN 0 MATCH; EXEC; DISCARD; PING a b; PING a; PING; ECHO a; SELECT 0; SELECT x; HELLO 4; HELLO x
            HELLO 2 x; CLIENT GETNAME; CLIENT SETNAME é; CLIENT SETNAME me; AUTH a b c; ZCARD; UNWATCH"""
        return [text.split() for text in self.random.sample(re.split("[;\n]", mistakes), 12)]

    def pipeline(self):
        return [command for _ in range(self.random.randint(1, 4)) for command in self.random.choice(self.kinds)()]


def in_order(command, reply):
    """Sorts what Redis gives in no order."""
    words = [str(word).upper() for word in command]
    if not isinstance(reply.content, list):
        return reply
    if words[0] in ("SCAN", "ZSCAN"):
        cursor, page = reply.content
        size = 2 if words[0] == "ZSCAN" else 1
        return Value(
            "*", [cursor, *sorted(Value("*", page.content[i : i + size]) for i in range(0, len(page[1]), size))]
        )
    is_unordered = words[0].startswith(("GEOSEARCH", "GEORADIUS")) and not {"ASC", "DESC", "COUNT"} & set(words)
    return Value(reply.type, sorted(reply.content)) if is_unordered or words[0] == "KEYS" else reply


def agree(ours, theirs):
    """Fractions may differ in their last digits."""
    if ours == theirs or ours.type != theirs.type or None in (ours.content, theirs.content):
        return ours == theirs
    if isinstance(ours.content, list):
        return len(ours.content) == len(theirs.content) and all(map(agree, ours.content, theirs.content))
    if not all(re.fullmatch(r"-?\d+(\.\d+)?(e-\d+)?", each.content) for each in (ours, theirs)):
        return False
    is_distance = all(re.fullmatch(r"\d+\.\d{4}", each.content) for each in (ours, theirs))
    slack = 1.1e-4 if is_distance else 1e-7 if "." in theirs.content else 0
    return abs(float(ours.content) - float(theirs.content)) <= slack


def compare(ours, theirs, commands):
    for command, a, b in zip(commands, ours.exchange(commands), theirs.exchange(commands)):
        assert agree(in_order(command, a), in_order(command, b)), f"{command}\nznear: {a.plain()}\npeer: {b.plain()}"
