"""`znear load` from a Redis that the test starts."""

import os
import subprocess
from contextlib import closing
from random import Random

import pytest

from cluster_support import Cable
from resp_support import Resp, running_redis
from test_security import make_certificate

PASSWORD, ESCAPED = "s3cret/@:%", "s3cret%2F%40:%25"


def points_of(server, index):
    return {row["id"]: (float(row["lon"]), float(row["lat"])) for row in server.rows("export", index)}


@pytest.fixture
def port(tmp_path):
    with running_redis(tmp_path, "--requirepass", PASSWORD) as port:
        yield port


@pytest.fixture
def source(port):
    with closing(Resp(port)) as connection:
        assert connection(["AUTH", PASSWORD]) == "OK"
        yield connection


def test_a_key_is_copied_as_redis_holds_it(server, port, source):
    random = Random(1)
    names = [str(number) for number in range(5000)]
    rows = [word for name in names for word in (random.uniform(-180, 180), random.uniform(-85, 85), name)]
    source.pipeline("SELECT 3", ["GEOADD", "{eu}/vans@1", *rows], "ACL SETUSER copier on >other allkeys +@read +select")
    held = {name: tuple(map(float, place)) for name, place in zip(names, source(["GEOPOS", "{eu}/vans@1", *names]))}
    rest = f"127.0.0.1:{port}/3/{{eu}}/vans%401"
    assert "text ids" in server.run("load", "a", f"redis://:{ESCAPED}@{rest}").stderr
    server.run("load", "b", f"redis://copier:other@{rest}")
    server.run("load", "c", f"redis://{rest}", "--replace", env={**os.environ, "REDISCLI_AUTH": PASSWORD})
    assert [points_of(server, index) for index in "abc"] == [held] * 3


def test_a_member_that_the_scan_gives_twice_is_loaded_once(server, port, source):
    source("GEOADD k 1 2 van-1 3 4 van-2 5 6 bus")
    with Cable(port, lambda data: data.replace(b"van-2", b"van-1")) as cable:
        server.run("load", "a", f"redis://{ESCAPED.replace(':', '%3a')}@127.0.0.1:{cable.port}/k")
    assert set(points_of(server, "a")) == {"van-1", "bus"}


def test_each_failure_is_named_and_none_shows_the_password(server, port, source):
    source.pipeline("SET text x", "ZADD ranks 1.5 x", ["GEOADD", "bytes", 1, 2, b"\xff", 3, 4, "good"])
    host = f"127.0.0.1:{port}"
    failures = {
        f"redis://{host}/k": "REDISCLI_AUTH",
        f"redis://:s3cret@{host}/k": "did not accept the password",
        f"redis://:{ESCAPED}@{host}/k": f"redis://{host}/k: there is no key 'k'",
        f"redis://:{ESCAPED}@{host}/99/k": "out of range",
        f"redis://:{ESCAPED}@{host}/text": "WRONGTYPE",
        f"redis://:{ESCAPED}@{host}/ranks": "is not a position",
        f"redis://:{ESCAPED}@{host}/bytes": "not UTF-8",
        f"redis://:{PASSWORD}@{host}/k": "%2F",
        f"redis://{host}/k?password=s3cret": "%3F",
        f"redis://:{ESCAPED}@{host}": "it must be",
        "redis://user:s3cret/k": "it must be",
    }
    for url, complaint in failures.items():
        message = server.refusal("load", "a", url)
        assert complaint in message and "s3cret" not in message, url
    assert server.rows("list") == []
    server.run("load", "a", f"redis://:{ESCAPED}@{host}/bytes", "--skip-bad")
    assert list(points_of(server, "a")) == ["good"]


@pytest.mark.parametrize("hosts, status", [("IP:127.0.0.1", 0), ("DNS:elsewhere.invalid", 1)])
def test_rediss_checks_the_certificate_and_its_name(server, tmp_path, hosts, status):
    certificate, key = make_certificate(tmp_path, "a", hosts)
    tls = ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
    with running_redis(tmp_path, *tls, port_option="--tls-port") as port:
        add = ["redis-cli", "-h", "127.0.0.1", "-p", str(port), "--tls", "--insecure", "GEOADD", "k", "1", "2", "m"]
        subprocess.run(add, check=True, capture_output=True, timeout=60)
        url = f"rediss://127.0.0.1:{port}/k"
        assert "not trusted" in server.refusal("load", "a", url)
        assert "use rediss://" in server.refusal("load", "a", url.replace("rediss", "redis"))
        done = server.run("load", "a", url, status=status, env={**os.environ, "SSL_CERT_FILE": str(certificate)})
    assert ("not trusted" if status else "Loaded 1 point") in done.stderr
