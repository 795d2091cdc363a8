"""Health, metrics, the files in deploy/monitoring, and the daemon's messages."""

import fcntl
import json
import os
import re
import socket
import subprocess
from contextlib import closing, suppress
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from cluster_support import free_ports
from conftest import BIN, ROOT, Daemon, run_program, wait_for
from web import Web, fill

MONITORING = ROOT / "deploy" / "monitoring"
HTTP = ["--http", "127.0.0.1:0"]
TOKEN = "t" * 32


def fetch_once_listening(port, target):
    def attempt():
        with closing(Web(port)) as web, suppress(ConnectionRefusedError):
            return web.fetch("GET", target)

    return wait_for(attempt)


def promtool(*words, **options):
    done = subprocess.run(["promtool", *words], capture_output=True, text=True, timeout=60, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module", autouse=True)
def watched(tmp_path_factory):
    """Prometheus waits five seconds before it takes up a target, so it starts first and is asked last."""
    folder = tmp_path_factory.mktemp("watched")
    (folder / "token").write_text(TOKEN)
    daemon, port = Daemon(folder, [*HTTP, "--token-file", "token"]), free_ports(1)[0]
    config = (MONITORING / "prometheus.yml").read_text()
    for sample, ours in [
        ('"127.0.0.1:7412"', f'"127.0.0.1:{daemon.http_port}"'),
        ("15s", "200ms"),
        ("- alerts.yml", f"- {MONITORING / 'alerts.yml'}"),
        ("#authorization: {credentials_file: /etc/prometheus/znear-token}", "authorization: {credentials_file: token}"),
    ]:
        assert sample in config
        config = config.replace(sample, ours)
    (folder / "prometheus.yml").write_text(config)
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=series", f"--web.listen-address=127.0.0.1:{port}"]
    with subprocess.Popen(["prometheus", *options, "--log.level=warn"], cwd=folder) as prometheus:
        yield SimpleNamespace(http_port=daemon.http_port, prometheus_port=port)
        prometheus.kill()
    daemon.stop()


def test_it_is_healthy_but_not_ready_while_it_recovers(start, visit, tmp_path):
    crashed = start(*HTTP)
    fill(visit(crashed), "a", 3)
    crashed.kill()
    with next((tmp_path / "znear-data").glob("log-*")).open("ab") as log:
        log.write(b"torn")

    # The pipe has room for the first message alone, so recovery stands still where it reports the torn tail.
    messages, sink = os.pipe()
    os.write(sink, b" " * (fcntl.fcntl(sink, fcntl.F_SETPIPE_SZ, 4096) - 128))
    port = free_ports(1)[0]
    command = [BIN / "zneard", "--listen", "127.0.0.1:0", "--http", f"127.0.0.1:{port}"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=sink) as daemon, closing(Web(port)) as web:
        try:
            assert fetch_once_listening(port, "/healthz").status == 200
            response = web.fetch("GET", "/readyz")
            assert (response.status, response.text) == (503, "the server is recovering its data\n")
            assert web.refusal("GET", "indexes/a/range")[0] == 503 and web.metrics()["znear_ready"] == 0
            os.read(messages, 1 << 16)
            wait_for(lambda: web.status("GET", "/readyz") == 200)
            assert web.ask("GET", "indexes/a")["points"] == 3 and web.metrics()["znear_ready"] == 1
            assert re.search(rb"warning: .* torn", os.read(messages, 1 << 16))
        finally:
            daemon.kill()
            os.close(messages), os.close(sink)


def test_both_ports_are_counted_exactly(start, visit, connect):
    server = start(*HTTP, "--snapshot-after", "1K")
    web, wire = visit(server), connect(server)
    fill(web, "a", 100)
    wire.socket.sendall(wire.frame(index="a", nearest={"points": {"coordinates": [0, 0]}}) * 200)
    assert {wire.code(wire.receive()) for _ in range(200)} == {"OK"}
    web.ask("GET", "indexes/a/nearest", point="0,0")
    web.refusal("GET", "indexes/a/nearest?point=0")
    assert wire.try_to(index="a", create={"dimension": 1}) == "EXISTS"
    assert wire.ask(index="a", stream={"points": {"coordinates": [0, 0]}, "credit": 7}).more
    assert web.metrics()["znear_streams"] == 1
    assert wire.try_to(cancel={}) == "CANCELLED" and wire.try_to(ping={}) == "OK"
    wait_for(lambda: "wrote a snapshot" in server.messages())
    metrics = web.metrics()
    expected = {
        'znear_requests_total{operation="nearest"}': 202,
        'znear_requests_total{operation="write"}': 1,
        'znear_requests_total{operation="drop"}': 0,
        'znear_request_duration_seconds_bucket{operation="nearest",le="+Inf"}': 202,
        'znear_errors_total{operation="nearest",code="invalid"}': 1,
        'znear_errors_total{operation="create",code="exists"}': 1,
        'znear_errors_total{operation="stream",code="cancelled"}': 1,
        'znear_http_responses_total{status="400"}': 1,
        'znear_index_points{index="a"}': 100,
        'znear_index_memory_bytes{index="a"}': web.ask("GET", "indexes/a")["bytes"],
        "znear_streams": 0,
        "znear_streamed_rows_total": 7,
        "znear_log_sync_duration_seconds_count": 2,  # The refused create is not logged.
        "znear_snapshot_duration_seconds_count": 1,
    }
    assert {name: metrics[name] for name in expected} == expected

    # One request's time is in the first bucket whose bound it does not pass.
    seconds = metrics['znear_request_duration_seconds_sum{operation="write"}']
    buckets = {float(name.split('"')[3]): count for name, count in metrics.items() if '"write",le=' in name}
    assert seconds > 0 and buckets == {bound: seconds <= bound for bound in buckets}

    text = web.fetch("GET", "/metrics").text
    promtool("check", "metrics", input=text)
    names = set(re.findall(r"# TYPE (\S+)", text))
    used = (MONITORING / "alerts.yml").read_text() + (MONITORING / "dashboard.json").read_text()
    assert set(re.findall(r"\b((?:znear|process)_\w+?)(?:_bucket|_count)?\b", used)) <= names
    assert set(re.findall(r"`((?:znear|process)_\w+)`", (ROOT / "docs" / "monitoring.md").read_text())) == names


def test_the_alerts_are_valid_and_fire_when_they_should():
    promtool("check", "rules", "alerts.yml", cwd=MONITORING)
    promtool("test", "rules", "alerts.test.yml", cwd=MONITORING)


def test_messages_are_json_whatever_clients_send_and_name_slow_requests(start, visit):
    server = start("--memory-only", *HTTP, "--log-format", "json", "--log-level", "debug", "--slow-ms", 1)
    web = visit(server)
    fill(web, "a", 2000)
    assert web.status("POST", "/v1/indexes/a/nearest", {"points": [[0, 0]] * 200, "k": 1000, "where": "id > 3"}) == 200
    with socket.create_connection(("127.0.0.1", server.http_port), timeout=30) as client:
        client.sendall(b'GET /",\\"level":\x1b\xff?secret HTTP/1.1\r\nHost: localhost\r\n\r\n')
        assert client.recv(100).startswith(b"HTTP/1.1 404")
    server.stop()
    lines = [json.loads(line) for line in server.messages().splitlines()]
    assert [line["path"] for line in lines if line.get("status") == 404] == ['/",\\"level":??']
    slow = [line for line in lines if line.get("operation") == "nearest"][-1]
    assert (slow["level"], slow["message"], slow["index"]) == ("warning", "slow request", "a")
    assert slow["microseconds"] >= 1000 and "id >" not in server.messages()


def test_a_level_hides_lesser_messages(tmp_path):
    (tmp_path / "file").touch()
    for level, shown in ("info", ["info", "error"]), ("warning", ["error"]):
        options = ["--listen", "127.0.0.1:0", *HTTP, "--data", tmp_path / "file", "--log-level", level]
        assert re.findall(r"^\S+ (\w+): ", run_program("zneard", *options).stderr, re.MULTILINE) == shown
    assert run_program("zneard", "--version", "--log-level", "loud").returncode == 2


def test_prometheus_scrapes_it_and_understands_the_dashboard(watched, visit):
    def query(expression):
        response = fetch_once_listening(watched.prometheus_port, "/api/v1/query?" + urlencode({"query": expression}))
        assert response.status in (200, 503), response.text
        return (
            [each["value"][1] for each in json.loads(response.text)["data"]["result"]] if response.status == 200 else []
        )

    fill(visit(watched, headers={"Authorization": f"Bearer {TOKEN}"}), "a", 42)
    wait_for(lambda: query('znear_index_points{job="znear",index="a"}') == ["42"], seconds=60)
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    answers = {
        panel["title"]: query(target["expr"].replace("$instance", ".*").replace("$__rate_interval", "1m"))
        for panel in panels
        for target in panel["targets"]
    }
    assert (answers["Ready"], answers["Points"]) == (["1"], ["42"])
