"""The Redis port itself: its input, its guards, and stock clients. Every connection stays on this machine."""

import json
import signal
import ssl
import subprocess
from pathlib import Path

import pytest
import redis

from conftest import run_program, wait_for
from resp_support import RESP, Resp, encode, resp_port
from test_security import make_certificate

WRITER, READER, TEAM = "w" * 32, "r" * 32, "t" * 32


@pytest.fixture
def server(start):
    return start("--memory-only", "--http", "127.0.0.1:0", *RESP)


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "tokens").write_text(f"{WRITER}\n{READER} read-only\n{TEAM} indexes=team:*\n")
    return tmp_path / "tokens"


@pytest.fixture
def guarded(start, tokens):
    return start("--memory-only", "--token-file", tokens, *RESP)


@pytest.fixture
def dial():
    opened = []

    def dial_one(daemon, token=None, **options):
        opened.append(Resp(resp_port(daemon), **options))
        assert token is None or opened[-1](["AUTH", token]) == "OK"
        return opened[-1]

    yield dial_one
    for connection in opened:
        connection.close()


# ---- Input ----


def test_commands_may_be_inline_and_come_in_any_pieces(server, dial):
    talk = (
        b"GEOADD k 1 2 \"a\\x41\\n b\"  3 4 'it\\'s'\n\r\n*0\r\n"
        + encode("ZRANGE k 0 -1")
        + b'\tECHO ""\r\nQUIT\r\nPING\n'
    )
    for size, added in (1, 2), (7, 0), (len(talk), 0):
        connection = dial(server)
        for at in range(0, len(talk), size):
            connection.socket.sendall(talk[at : at + size])
        assert connection.rest() == [added, ["aA\n b", "it's"], "", "OK"]


def test_a_client_that_has_stopped_sending_gets_its_replies(start, dial):
    connection = dial(start("--data=data", *RESP))
    connection.send([f"GEOADD k 1 2 m{i}" for i in range(999)] + ["ZCARD k"])
    connection.socket.shutdown(1)
    assert connection.rest() == [1] * 999 + [999]


@pytest.mark.parametrize(
    "bad",
    [b"*x\r\n", b"*-2\r\n", b"*1\r\n:1\r\n", b"*1\r\n$-1\r\n", b"*1\r\n$1\r\nab\r\n", b"*1\r\n$" + b"9" * 30, b'A "b\n']
    + [b'A "b"c\n', b"a" * 70000, b"*99999999\r\n", b"*1\r\n$999999999\r\n"],
    ids=lambda bad: repr(bad[:16]),
)
def test_a_malformed_command_ends_the_connection_after_those_before_it(server, dial, bad):
    connection = dial(server)
    connection.socket.sendall(encode("GEOADD k 1 2 a") + bad + encode("GEOADD k 1 2 b"))
    added, error = connection.rest()
    assert added == 1 and error.startswith("-ERR Protocol error") and dial(server)("ZCARD k") == 1


@pytest.mark.parametrize(
    "head",
    [
        b"POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: text/plain\r\n\r\n",
        b"GET /'x HTTP/1.1\r\n",
        b"GET /" + b"x" * 70000 + b" HTTP/1.1\r\n",
        b"OPTIONS * HTTP/1.0\r\n",
        b"DEL k HTTP/1.1\r\n",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        b"host: 127.0.0.1\r\n",
        b"\x16\x03\x01\x02\x00\x01\r\n",
    ],
    ids=lambda head: repr(head[:12]),
)
def test_a_browser_cannot_write(server, dial, head):
    bystander, connection = dial(server), dial(server)
    bystander("GEOADD k 1 2 a")
    connection.socket.sendall(head + b"GEOADD k 1 2 b\r\n" + encode("DEL k"))
    assert [reply[:19] for reply in connection.rest()] == ["-ERR Protocol error"]
    assert bystander("ZRANGE k 0 -1") == ["a"]


def test_pipelined_commands_join_whatever_their_options_and_each_is_counted(start, dial, visit):
    server = start("--data=data", "--http", "127.0.0.1:0", *RESP)
    connection, web = dial(server), visit(server)
    connection("GEOADD k 1 2 m0")
    before = web.metrics()
    connection.pipeline(*(f"GEOADD k {['', 'NX', 'XX CH', 'CH'][i % 4]} 1 {i / 9} m{i % 50}" for i in range(200)))
    connection.pipeline(*["GEOSEARCH k FROMMEMBER m0 BYBOX 9 9 km WITHDIST"] * 60)
    after = web.metrics()

    def growth(name):
        return after[name] - before.get(name, 0)

    assert (
        growth('znear_requests_total{operation="write"}') == 200
        and growth("znear_log_sync_duration_seconds_count") < 20
    )
    assert growth('znear_requests_total{operation="nearest"}') == 60
    assert growth('znear_requests_total{operation="get"}') < 20


# ---- Guards ----


def test_it_is_off_by_default_and_stays_on_loopback_unless_guarded(start, tmp_path, tokens):
    assert "Redis" not in start("--memory-only").messages()
    certificate, key = make_certificate(tmp_path, "a")
    for partial in [], ["--token-file", tokens], ["--tls-cert", certificate, "--tls-key", key]:
        done = run_program("zneard", "--memory-only", "--listen", "127.0.0.1:0", "--resp", "0.0.0.0:0", *partial)
        assert done.returncode != 0 and "0.0.0.0" in done.stderr and "is listening" not in done.stderr
    assert "HOST:PORT" in run_program("zneard", "--memory-only", "--resp", "6379").stderr


def test_nothing_is_served_without_a_token(guarded, dial):
    stranger = dial(guarded)
    commands = ["PING", "GEOADD k 1 2 m", "SCAN 0", "INFO", "ECHO x", "MULTI", "HELLO 3", "COMMAND"]
    assert [reply[:7] for reply in stranger.pipeline(*commands)] == ["-NOAUTH"] * len(commands)
    assert stranger.pipeline(f"HELLO 3 AUTH anyone {WRITER}", "DBSIZE")[1] == 0
    for wrong in f"AUTH {WRITER[1:]}", f"HELLO 2 AUTH {WRITER} x", ["AUTH", ""]:
        for connection in dial(guarded), dial(guarded, READER):
            connection.send([wrong, f"AUTH {WRITER}", "GEOADD k 1 2 m"])
            assert [reply[:10] for reply in connection.rest()] == ["-WRONGPASS"]
    talkative = dial(guarded)
    talkative.socket.sendall(b"*2\r\n$4\r\nAUTH\r\n$5000\r\n")
    assert talkative.rest() == ["-NOAUTH Authentication required."]


def test_a_read_only_token_cannot_write(guarded, dial):
    dial(guarded, WRITER)("GEOADD k 1 2 m")
    reader = dial(guarded, READER)
    writes = [
        "GEOADD k 3 4 m",
        "GEOADD new 1 2 m",
        "ZREM k m",
        "DEL k",
        "RENAME k new",
        "GEORADIUS k 1 2 1 m STORE new",
    ]
    assert [reply[:7] for reply in reader.pipeline(*writes)] == ["-NOPERM"] * len(writes)
    assert reader.pipeline("KEYS *", "GEOPOS k m") == [["k"], [["1", "2"]]]


def test_a_confined_token_learns_and_changes_nothing_of_other_keys(guarded, dial):
    owner, team = dial(guarded, WRITER), dial(guarded, TEAM)
    assert team("GEOADD team:a 1 2 m") == 1
    commands = """GEOADD K 5 6 x; GEOADD K XX CH 5 6 m; ZREM K m; GEOPOS K m; GEODIST K m m; GEOHASH K m; ZSCORE K m
        ZCARD K; ZRANGE K 0 -1; ZSCAN K 0; GEORADIUS K 1 2 9 km; GEORADIUS K 1 2 9 km; GEORADIUSBYMEMBER K m 9 km
        DEL K; EXISTS K; TYPE K; RENAME K team:b; RENAME team:a K; RENAMENX team:a K; GEORADIUS team:a 1 2 9 m STORE K
        GEORADIUS team:a 9 9 1 m STORE K; GEOSEARCHSTORE team:b K FROMLONLAT 1 2 COUNT 1"""
    commands = commands.replace("\n", ";").replace(" K", " other").split(";")
    while_missing = team.pipeline(*commands)
    owner("GEOADD other 1 2 m")
    assert team.pipeline(*commands) == while_missing and {reply[:7] for reply in while_missing} == {"-NOPERM"}
    assert team("DEL team:a other").startswith("-NOPERM")
    assert team.pipeline("SCAN 0", "KEYS *", "DBSIZE") == [["0", ["team:a"]], ["team:a"], 1]
    assert owner.pipeline("GEOPOS other m x", "DBSIZE") == [[["1", "2"], None], 2]


def test_a_withdrawn_token_or_a_stop_closes_with_no_stray_reply(guarded, dial, tokens):
    writer, reader = dial(guarded, WRITER), dial(guarded, READER)
    tokens.write_text(f"{READER}\n")
    guarded.process.send_signal(signal.SIGHUP)
    assert writer.rest() == [] and reader("PING") == "PONG"
    guarded.stop()
    assert reader.rest() == []


def test_a_stop_acknowledges_exactly_the_writes_that_it_kept(start, dial):
    server = start("--data=data", *RESP)
    connection = dial(server)
    connection.send([f"GEOADD k{i // 256} 1 2 m{i}" for i in range(600)])
    replies = [connection.receive().plain()]
    server.stop()
    replies += connection.rest()
    sizes = dial(start("--data=data", *RESP)).pipeline("ZCARD k0", "ZCARD k1", "ZCARD k2")
    assert set(replies) == {1} and sum(sizes) == len(replies)


def test_the_limits_on_connections_time_and_memory_hold(start, dial):
    server = start("--memory-only", "--max-connections", 1, "--idle-timeout", 1, "--max-memory", "4M", *RESP)
    first = dial(server)
    assert first("PING") == "PONG" and "max number of clients" in dial(server).rest()[0]

    def add_more(numbers=iter(range(10**9))):
        return first(["GEOADD", "k", *(word for _ in range(2000) for word in (1, 2, f"{next(numbers):0200}"))])

    wait_for(lambda: add_more() != 2000)
    assert add_more().startswith("-OOM") and first.pipeline("GEOADD new 1 2 m", f"ZREM k {0:0200}")[1] == 1
    first.socket.sendall(b"*2\r\n$4\r\nECHO")
    assert "half sent" in first.rest()[0]


# ---- Stock clients ----


def test_redis_cli(guarded):
    def cli(*words, **options):
        command = ["redis-cli", "-h", "127.0.0.1", "-p", resp_port(guarded), "--no-auth-warning", "-a", WRITER, *words]
        return subprocess.run(list(map(str, command)), capture_output=True, check=True, timeout=60, **options).stdout

    moves = b"".join(encode(f"GEOADD k {i / 100} 0 m{i}") for i in range(3000))
    assert b"errors: 0, replies: 3000" in cli("--pipe", input=moves)
    assert cli("-3", "GEOSEARCH", "k", "FROMMEMBER", "m1", "COUNT", 1, "WITHCOORD") == b"m1\n0.01\n0\n"
    assert cli("--scan") == b"k\n" and cli(input=b"ZCARD k\nTYPE k\n") == b"3000\nzset\n"


def test_redis_py_over_tls(start, tmp_path, tokens, dial):
    certificate, key = make_certificate(tmp_path, "a")
    server = start("--memory-only", "--token-file", tokens, "--tls-cert", certificate, "--tls-key", key, *RESP)
    url = f"rediss://default:{WRITER}@127.0.0.1:{resp_port(server)}/0?ssl_ca_certs={certificate}"
    with redis.from_url(url, decode_responses=True, client_name="me", health_check_interval=1) as client:
        assert client.geoadd("k", [13.361389, 38.115556, "Palermo", 15.087269, 37.502669, "Catania"]) == 2
        assert client.geodist("k", "Palermo", "Catania", "km") == 166.2743
        assert client.geohash("k", "Palermo", "x") == ["sqc8b49rny0", None]
        found = client.geosearch("k", longitude=15, latitude=37, radius=99, unit="km", withcoord=True, withhash=True)
        assert found == [["Catania", 3479447370796909, (15.087269, 37.502669)]]
        assert client.pipeline().zrem("k", "Palermo").geoadd("k", [1, 2, "new"]).execute() == [1, 1]
        assert client.pipeline(transaction=False).zcard("k").geopos("k", "new").execute() == [2, [(1, 2)]]
        assert dict(client.zscan_iter("k")) == dict(client.zrange("k", 0, -1, withscores=True))
        assert client.info()["loading"] == 0 and client.command()["geoadd"]["first_key_pos"] == 1
        assert client.config_get("databases") == {"databases": "1"}
        with pytest.raises(redis.ResponseError, match="atomic"):
            client.pipeline().zrem("k", "new").geoadd("other", [1, 2, "new"]).execute()
    with pytest.raises(redis.RedisError, match="invalid username-password"):
        redis.from_url(url.replace(WRITER, "wrong")).ping()
    plain = dial(server)
    plain.send([f"AUTH {WRITER}"])
    assert plain.rest() == ["-NOAUTH this server speaks only TLS"]
    context = ssl.create_default_context(cafile=certificate)
    assert dial(server, READER, wrap=lambda raw: context.wrap_socket(raw, server_hostname="127.0.0.1"))("ZCARD k") == 2


def test_ioredis(guarded, node_environment):
    command = ["node", Path(__file__).with_name("redis_client.js"), str(resp_port(guarded)), WRITER]
    done = subprocess.run(command, env=node_environment, stdout=subprocess.PIPE, check=True, timeout=120)
    assert json.loads(done.stdout) == {
        "added": 300,
        "swapped": [[None, 1], [None, 1]],
        "near": [["new", ["2", "48"]], ["van-1", ["2.001", "48"]]],
        "scanned": 300,
        "refusal": "ReplyError",
        "name": "dispatch",
    }
