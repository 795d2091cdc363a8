"""The Redis port's commands, against a real Redis and against scans. ZNEAR_RESP_ROUNDS asks for more pipelines."""

import os
import re
import shutil
import socket
import struct
from contextlib import closing
from random import Random

import pytest
import shapely.geometry

import znear
from cluster_support import needs_nats, running_cluster, running_nats
from resp_support import MAX_LATITUDE, RESP, Resp, Script, compare, distance, on_grid, resp_port, running_redis

SEED = int(os.environ.get("ZNEAR_SEED", 1))
ROUNDS = int(os.environ.get("ZNEAR_RESP_ROUNDS", 120))


@pytest.fixture
def server(start):
    return start("--memory-only", *RESP)


@pytest.fixture
def ours(server):
    with closing(Resp(resp_port(server))) as connection:
        yield connection


@pytest.fixture
def redis(tmp_path):
    with running_redis(tmp_path) as port, closing(Resp(port)) as connection:
        yield connection


def scatter(random, count, centre=(2.35, 48.85), spread=0.05):
    return {f"p{i}": on_grid(*(random.gauss(axis, spread) for axis in centre)) for i in range(count)}


def add_all(connection, key, places):
    words = [word for name, place in places.items() for word in (*place, name)]
    assert connection(["GEOADD", key, *words]) == len(places)


@pytest.mark.parametrize("version, storage", [(2, "--memory-only"), (3, "--data=data")])
def test_seeded_commands_get_the_replies_of_redis(start, redis, version, storage):
    script = Script(Random(SEED * 10 + version))
    with closing(Resp(resp_port(start(storage, *RESP)))) as ours:
        for connection in ours, redis:
            assert connection(["HELLO", version])[4:6] == ["proto", version]
        for _ in range(ROUNDS):
            compare(ours, redis, script.pipeline())


@needs_nats
@pytest.mark.parametrize("shards", [1, 2])
def test_a_cluster_gives_the_replies_of_redis(tmp_path, redis, shards):
    script = Script(Random(SEED + shards), transactions=shards == 1)
    with running_nats(tmp_path, 1) as nats, running_cluster(tmp_path, nats, shards) as cluster:
        nodes = [Resp(resp_port(node)) for node in cluster.fill(1, *RESP).nodes]
        for number in range(ROUNDS // 6):
            compare(nodes[number % shards], redis, script.pipeline())
        compare(nodes[0], redis, ["MULTI", "GEOADD t 1 2 x", "ZREM t x", "GEOADD t NX 3 4 x", "EXEC"])
        spread = nodes[0].pipeline("MULTI", "GEOADD t 1 2 y", "GEOADD t 1 2 z", "EXEC", "ZCARD t")
        assert spread[3:] == [[1, 1], 3] if shards == 1 else "one member" in spread[2] and spread[4] == 1
        for connection in nodes[0], redis:
            add_all(connection, "large", scatter(Random(SEED), 1500))
        compare(nodes[-1], redis, ["ZRANGE large 700 720".split(), "ZREVRANGE large 0 9".split()])
        for node in nodes:
            node.close()


def test_large_keys_and_answers_are_as_in_redis(ours, redis):
    places = scatter(Random(SEED), 9000)
    for connection in ours, redis:
        add_all(connection, "k", places)
    centre = "GEOSEARCH k FROMLONLAT 2.35 48.85"
    searches = [f"{centre} BYRADIUS 9 km {options}" for options in ("ASC", "DESC COUNT 3", "COUNT 4200")]
    searches += [f"{centre} BYBOX 30 0.2 km COUNT 50", f"{centre} BYBOX 9 20 km DESC COUNT 600 WITHDIST"]
    ranges = [f"ZRANGE k {ranks}" for ranks in ("0 -1", "3 9", "-700 -650", "2000 2003 REV", "8990 -3")]
    store = ["GEOSEARCHSTORE d k FROMMEMBER p1 BYRADIUS 99 km", "ZRANGE d 0 -1"]
    compare(ours, redis, [command.split() for command in searches + ranges + store])


def test_pages_of_a_large_key_are_as_in_redis(ours, redis):
    random = Random(SEED)
    places = scatter(random, 2500)
    places |= {f"w{i}": on_grid(random.uniform(-179, 179), random.uniform(-85, 85)) for i in range(2000)}
    places |= {f"same{i}": on_grid(-70, -30) for i in range(400)}
    corners = [(lon, lat) for lon in (-90, 0, 45) for lat in (-MAX_LATITUDE, 0, MAX_LATITUDE / 2)]
    places |= {
        f"corner{lon},{lat},{way}": (lon + way * 1e-14, max(lat + way * 1e-14, -MAX_LATITUDE))
        for lon, lat in corners
        for way in (-1, 0, 1)
    }
    for connection in ours, redis:
        add_all(connection, "k", places)
    scores = [int(float(score)) for score in redis("ZRANGE k 0 -1 WITHSCORES")[1::2]]

    def bound():
        near = random.choice(scores) + random.choice([0, 0, 1, -1, 0.5])
        return random.choice([near, near, f"({near}", "-inf", "+inf"])

    def command():
        start = random.choice([0, random.randrange(-5100, 5100)])
        size = random.choice([0, 1, 20, 300])
        options = random.choice([[], ["REV"]])
        if random.random() < 0.5:
            return ["ZRANGE", "k", start, start + size - 1 if start else size, *options]
        if random.random() < 0.2:
            low = random.randrange(len(scores) - 50)
            return ["ZRANGEBYSCORE", "k", f"({scores[low]}", scores[low + 49], "WITHSCORES"]
        return ["ZRANGE", "k", bound(), bound(), "BYSCORE", "LIMIT", abs(start) // 4, size, *options]

    compare(ours, redis, [command() for _ in range(ROUNDS)] + ["ZRANGE k 4900 -1".split(), "ZRANGE k 4800 -90".split()])
    for lon, lat in (180, 3), (-180, 3), (3, MAX_LATITUDE):
        compare(ours, redis, [["GEOADD", "k", lon, lat, "rim"], "ZRANGE k -9 -1".split(), "ZRANGE k 3000 3020".split()])


def test_boxes_hold_what_the_definition_says_at_any_size_and_place(ours):
    random = Random(SEED)
    places = {f"p{i}": (random.uniform(-180, 180), random.uniform(-85, 85)) for i in range(700)}
    add_all(ours, "k", places)
    for _ in range(40):
        lon, lat = random.choice([180, -179, random.uniform(-180, 180)]), random.uniform(-85, 85)
        width, height = (10 ** random.uniform(6, 7.7) for _ in range(2))
        inside = [
            name
            for name, (x, y) in places.items()
            if distance((x, y), (lon, y)) <= width / 2 and distance((x, y), (x, lat)) <= height / 2
        ]
        inside.sort(key=lambda name: distance(places[name], (lon, lat)))
        search = ["GEOSEARCH", "k", "FROMLONLAT", lon, lat, "BYBOX", width, height, "m"]
        assert ours.pipeline(search, [*search, "COUNT", 9], [*search, "COUNT", 9, "ANY"]) == [inside, *[inside[:9]] * 2]


def polygon_searches(random):
    for _ in range(25):
        ring = list(scatter(random, random.randint(3, 7), spread=0.08).values())
        yield ring, ["GEOSEARCH", "k", "BYPOLYGON", len(ring), *(axis + 1e-7 for vertex in ring for axis in vertex)]


def test_polygons_hold_what_shapely_says(ours):
    places = scatter(Random(SEED), 300)
    add_all(ours, "k", places)
    for ring, search in polygon_searches(Random(SEED + 1)):
        polygon = shapely.geometry.Polygon([(lon + 1e-7, lat + 1e-7) for lon, lat in ring])
        inside = {name for name, place in places.items() if polygon.intersects(shapely.geometry.Point(place))}
        found, again, few = ours.pipeline(search, search, [*search, "COUNT", 3])
        assert set(found) == inside and again == found and few == found[:3]


def test_a_polygon_measures_from_the_mean_of_its_vertices(ours):
    ours("GEOADD k 0 0 centre 0.5 0 east")
    rows = ours("GEOSEARCH k BYPOLYGON 4 -1 -1 1 -1 1 1 -1 1 WITHDIST")
    assert rows == [["centre", "0.0000"], ["east", f"{distance((0, 0), (0.5, 0)):.4f}"]]


@pytest.mark.skipif(not shutil.which("valkey-server"), reason="Valkey is not on the PATH")
def test_polygons_get_the_replies_of_valkey(ours, tmp_path):
    with running_redis(tmp_path, program="valkey-server") as port, closing(Resp(port)) as valkey:
        for connection in ours, valkey:
            add_all(connection, "k", scatter(Random(SEED), 300))
        for _, search in polygon_searches(Random(SEED + 1)):
            compare(ours, valkey, [search, [*search, "WITHDIST", "DESC", "COUNT", 5]])
        mistakes = ["2 1 2 3 4", "x 1 2 3 4", "4 1 2 3 4 5 6", "3 1 2 3 4 5 89", "3 1 2 3 4 5 6 FROMLONLAT 1 2"]
        compare(ours, valkey, [f"GEOSEARCH k BYPOLYGON {rest}".split() for rest in mistakes])


# ---- The extensions, and the differences ----


def test_count_alone_is_a_true_nearest_and_where_filters(ours, client):
    random = Random(SEED)
    places = {f"p{i}": (random.uniform(-180, 180), random.uniform(-85, 85)) for i in range(300)}
    fields = {name: (random.randrange(6), random.choice(["75001", "007", "it's"])) for name in places}
    add_all(ours, "k", places)
    seats, codes = zip(*fields.values())
    client.index("k").update(list(places), fields={"seats": list(seats), "code": list(codes)})
    commands, expected = [], []
    for count in 4, 100:
        for _ in range(20):
            centre, least, code = random.choice(list(places.values())), random.randrange(5), random.choice(codes)
            matches = [name for name in places if fields[name][0] >= least and fields[name][1] == code]
            where = ["WHERE", "seats >= $1 and code = $2", "PARAMS", 1, least, "TEXTPARAMS", 1, code]
            commands.append(["GEOSEARCH", "k", "FROMLONLAT", *centre, "COUNT", count, *where])
            expected.append(sorted(matches, key=lambda name: distance(places[name], centre))[:count])
    assert ours.pipeline(*commands) == expected
    nearest = sorted(places, key=lambda name: distance(places[name], places["p1"]))[:3]
    assert ours("GEOSEARCH k FROMMEMBER p1 COUNT 3 DESC") == nearest[::-1]

    by_code = ["GEOSEARCH", "k", "FROMMEMBER", "p1", "COUNT", 999, "WHERE", "code = $1", "PARAMS", 1]
    good, bad, quoted = ours.pipeline([*by_code, "007"], [*by_code, "75001"], [*by_code, "it's"])
    assert (len(good), bad[:4], len(quoted)) == (codes.count("007"), "-ERR", codes.count("it's"))


def test_geoadd_keeps_fields_and_exact_positions(ours, server):
    ours("GEOADD k 2.123456789012345 48.1 van")
    server.run("update", "k", "van", "seats=4")
    assert ours.pipeline("GEOADD k CH 2.123456789012346 -1e-7 van", "GEOPOS k van") == [
        1,
        [["2.123456789012346", "-1e-07"]],
    ]
    assert server.rows("get", "k", "van")[0]["seats"] == "4"


def test_other_indexes_are_of_the_wrong_type_and_stay_as_they_are(ours, server):
    server.run("create", "flat", "--dim", 2, "--ids", "text")
    server.run("create", "numbered", "--geo")
    server.run("zones", "put", "zones", "x", "--ball", "1,2", "--radius", 5, "--geo", "--ids", "text")
    server.run("put", "flat", "x", "1,2")
    server.run("put", "numbered", 7, "1,2")
    commands = ["GEOADD K 1 2 x", "ZREM K x", "ZCARD K", "ZRANGE K 0 1", "ZSCAN K 0", "GEORADIUS K 2 1 9 km"]
    for key in "flat", "numbered", "zones":
        for command in commands + ["GEOPOS K x"] * (key != "zones"):
            pair = ours.pipeline(*[command.replace(" K", f" {key}")] * 2)
            assert [reply[:10] for reply in pair] == ["-WRONGTYPE"] * 2, (key, command)
        assert ours(f"TYPE {key}") == "znear-index" and server.rows("info", key)[0]["points"] == "1"
    assert ours("SCAN 0 TYPE zset") == ["0", []]


def test_what_is_not_supported_says_so_and_fails_alone(ours):
    refused = ["SET a 1", "EXPIRE k 5", "WATCH k", "SELECT 1", "ZRANGE k - + BYLEX", "CLIENT KILL x", "CONFIG SET a b"]
    refused += ["GEOADD {k} 1 2 m", ["GEOADD", "k", 1, 2, b"\xff"], ["GEOADD", "k", 1, 2, ""], ["a\r\n+OK"]]
    for number, command in enumerate(refused):
        before, reply, after = ours.pipeline(f"GEOADD k 1 2 a{number}", command, f"GEOADD k 1 2 b{number}")
        assert (before, after) == (1, 1) and re.match("-ERR .*(znear|name is|member must)", reply), reply


@pytest.mark.parametrize(
    "body",
    [["GEOADD other 1 2 m"], ["ZCARD k"], ["DEL k other"], ["RENAME k other"], ["NOSUCH"], ["ZREM k"], ["AUTH x"]],
)
def test_a_transaction_that_cannot_be_atomic_does_nothing(ours, body):
    replies = ours.pipeline("MULTI", "GEOADD k 1 2 m", *body, "EXEC", "DBSIZE")
    assert replies[2].startswith("-ERR") and replies[3].startswith("-EXECABORT") and replies[4] == 0


def test_readers_see_all_of_a_transaction_or_none(ours, server):
    ours("GEOADD k 1 2 m0")
    with closing(Resp(resp_port(server))) as writer:
        for turn in range(40):
            writer.send(
                ["MULTI", f"ZREM k m{turn}", *["GEOADD k XX 1 2 no"] * 300, f"GEOADD k 1 2 m{turn + 1}", "EXEC"]
            )
            assert ours.pipeline(*["ZCARD k"] * 30) == [1] * 30
            assert [writer.receive() for _ in range(304)][-1].plain() == [1, *[0] * 300, 1]


def test_writers_that_make_one_key_at_once_lose_nothing(start):
    port = resp_port(start("--data=data", *RESP))
    writers = [Resp(port) for _ in range(4)]
    for turn in range(10):
        for number, writer in enumerate(writers):
            writer.send([f"GEOADD k{turn}:{i % (1 + number % 2)} {i} 0 m{number}" for i in range(21)])
        for number, writer in enumerate(writers):
            assert sum(writer.receive().plain() for _ in range(21)) == 1 + number % 2
        assert writers[0](f"GEOPOS k{turn}:0 m0 m1 m2 m3") == [["20", "0"]] * 4
    for writer in writers:
        writer.close()


def test_writes_keep_their_order_while_others_delete_and_make_the_key(start):
    """Whatever was deleted, a member that is there is as the last write that was acknowledged left it."""
    port = resp_port(start("--data=data", *RESP))
    random = Random(SEED)
    with closing(Resp(port)) as writer, closing(Resp(port)) as rival:
        for _ in range(150):
            writes = [random.choice([f"GEOADD a {i} 0 m", f"GEOADD a XX {i} 0 m", "ZREM a m"]) for i in range(4)]
            writes = ["GEOADD a 9 0 m", *writes]
            rival.send(["GEOADD a 0 0 other", "DEL a"] * 2)
            rival.receive()
            replies = writer.pipeline(*(command for write in writes for command in (write, "GEOADD b 0 0 m")))[::2]
            assert all(rival.receive().type == ":" for _ in range(3))
            assert all(reply in (0, 1) or reply.startswith("-TRYAGAIN") for reply in replies)
            place = None
            for words in (write.split() for write, reply in zip(writes, replies) if reply in (0, 1)):
                place = None if words[0] == "ZREM" or ("XX" in words and place is None) else words[-3:-1]
            assert writer("GEOPOS a m") in ([None], [place]), (writes, replies)
            writer("ZREM a m")


def test_a_client_may_leave_in_the_middle_of_any_command(start):
    server = start("--data=data", *RESP)
    with closing(Resp(resp_port(server))) as ours:
        add_all(ours, "k", scatter(Random(SEED), 5000))
        for command in ["ZRANGE k 0 -1", "GEORADIUS k 2 48 999 km STORE d", "GEOADD k CH 2 48 p1", "DEL d"] * 3:
            with closing(Resp(resp_port(server))) as leaver:
                leaver.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                leaver.send(["PING", command, command])
                leaver.receive()
        assert ours("ZCARD k") == 5000 and ours("ZCARD d") in (0, 5000)


def test_zscan_gives_each_member_once_though_all_move_and_memory_is_short(start):
    server = start("--memory-only", "--client-memory", "16M", *RESP)
    random, seen, pages, cursor = Random(SEED), [], 0, None
    names = [f"{i:0250}" for i in range(14000)]
    with closing(Resp(resp_port(server))) as ours, znear.connect(server.address) as client:
        index = client.index("k").create(metric="geo", text_ids=True)
        while cursor != "0":
            index.put(names, [(random.uniform(-80, 80), random.uniform(-170, 170)) for _ in names])
            cursor, page = ours(["ZSCAN", "k", cursor or 0, "NOSCORES"])
            seen += page
            pages += 1
        assert sorted(seen) == names and pages > 1
        assert "ask for less" in ours("ZRANGE k 0 -1") and len(ours("ZRANGE k -5 -1")) == 5
        assert len(ours("ZRANGE k 13000 13004")) == 5  # The members before these would not fit.
