"""Who may use the HTTP port, and how much. Every connection stays on loopback; other names appear only in headers."""

import signal
import socket
import ssl
import subprocess

import pytest

from conftest import ROOT, run_program, wait_for
from test_security import NEWCOMER, READER, WRITER, make_certificate
from web import fill

HTTP = ["--memory-only", "--http", "127.0.0.1:0"]


def bearing(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "tokens").write_text(f"{WRITER}\n{READER} read-only\n")
    return tmp_path / "tokens"


def test_without_tokens_only_names_of_loopback_are_served(web):
    for host in "localhost", "LOCALHOST:1", "127.0.0.2:80", "[::1]:7412":
        assert web.status("GET", "/v1/indexes", headers={"Host": host}) == 200
    for host in "site.example", "localhost.site.example", "127.0.0.1.site.example:80", "192.0.2.1", "":
        for path in "/", "/v1/indexes", "/metrics", "/v1/openapi.json":
            assert web.status("GET", path, headers={"Host": host}) == 403
        assert web.status("GET", "/readyz", headers={"Host": host}) == 200


def test_another_site_can_neither_read_nor_write(web, web_server):
    fill(web, "a", 1)
    own = f"http://127.0.0.1:{web_server.http_port}"
    strangers = [{"Origin": origin} for origin in ("http://site.example", "null", "http://127.0.0.1:1", own + "0")]
    for headers in strangers + [{"Sec-Fetch-Site": site} for site in ("cross-site", "same-site")]:
        for request in [
            ("GET", "/v1/indexes/a/range"),
            ("GET", "/metrics"),
            ("OPTIONS", "/v1/indexes/a"),
            ("DELETE", "/v1/indexes/a"),
            ("POST", "/v1/indexes/a/delete", {"ids": ["0"]}),
        ]:
            response = web.fetch(*request, headers=headers)
            assert response.status == 403 and "Access-Control-Allow-Origin" not in response.headers
    for kind in "text/plain", "application/x-www-form-urlencoded", "text/plain; application/json", "application/jsonx":
        assert web.status("POST", "/v1/indexes/a/delete", {"ids": ["0"]}, {"Content-Type": kind}) == 415
    web.headers = {"Origin": own, "Sec-Fetch-Site": "same-origin", "Content-Type": "application/json; charset=utf-8"}
    assert web.ask("POST", "indexes/a/delete", {"ids": ["0"]})["applied"] == 1


def test_the_built_in_files_are_served_under_a_strict_policy(web):
    folder = ROOT / "server" / "http"
    names = [path.relative_to(folder / "explorer") for path in folder.glob("explorer/**/*.*")]
    files = {f"/{name}".replace("index.html", ""): folder / "explorer" / name for name in names}
    files["/v1/openapi.json"] = folder / "openapi.json"
    for target, path in files.items():
        response = web.open("GET", target)
        assert response.read() == path.read_bytes()
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert response.headers["Content-Type"] != "application/octet-stream"
    assert web.status("GET", "/../openapi.json") == 404 and web.status("PUT", "/v1/openapi.json", {}) == 405


def test_each_request_is_judged_by_its_own_token(start, visit, tokens):
    server = start(*HTTP, "--token-file", tokens, "--log-level", "debug")
    web = visit(server, headers={**bearing(WRITER), "Host": "znear.example"})
    fill(web, "a", 3)
    web.headers = bearing(READER)
    assert web.ask("GET", "indexes/a/total")["count"] == 3 and web.metrics()["znear_ready"] == 1
    assert "read-only" in web.ask("GET", "server")["features"]
    assert web.refusal("DELETE", "indexes/a") == (403, "the token is read-only")
    for web.headers in {}, bearing(NEWCOMER), bearing(WRITER[:-1]), {"Authorization": f"Basic {WRITER}"}:
        for path in "/v1/indexes/a/total", "/v1/indexes/missing/total", "/metrics":
            response = web.fetch("GET", path)
            assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert [web.status("GET", path) for path in ("/healthz", "/readyz", "/v1/openapi.json")] == [200] * 3
    web.headers = bearing(WRITER)
    assert "read-only" not in web.ask("GET", "server")["features"]
    tokens.write_text(NEWCOMER)
    server.process.send_signal(signal.SIGHUP)
    wait_for(lambda: web.status("GET", "/v1/indexes") == 401)
    assert web.status("DELETE", "/v1/indexes/a", headers=bearing(NEWCOMER)) == 200
    assert "HTTP request" in server.messages() and WRITER not in server.messages()


def test_it_presents_the_certificate_of_the_binary_port_with_its_chain_and_follows_a_reload(start, visit, tmp_path):
    certificate, key = make_certificate(tmp_path, "first")
    server = start(*HTTP, "--tls-cert", certificate, "--tls-key", key)
    web = visit(server, tls=ssl.create_default_context(cafile=certificate))
    fill(web, "a", 10_000)
    assert web.ask("GET", "indexes/a/stream", point="0,0")[-1]["count"] == 10_000
    assert web.status("GET", "/v1/indexes", headers={"Origin": f"http://127.0.0.1:{server.http_port}"}) == 403

    issuer = root = make_certificate(tmp_path, "root")
    chain = b""
    for name in "middle", "leaf":
        made = tmp_path / f"{name}.pem", tmp_path / f"{name}.key"
        command = "openssl req -x509 -newkey rsa:2048 -nodes -addext subjectAltName=IP:127.0.0.1".split()
        command += ["-subj", f"/CN={name}", "-CA", issuer[0], "-CAkey", issuer[1], "-out", made[0], "-keyout", made[1]]
        subprocess.run(command, check=True, capture_output=True)
        issuer, chain = made, made[0].read_bytes() + chain
    certificate.write_bytes(chain), key.write_bytes(issuer[1].read_bytes())
    server.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "reloaded" in server.messages())
    for version in ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3:
        context = ssl.create_default_context(cafile=root[0])
        context.maximum_version = version
        assert visit(server, tls=context).status("GET", "/healthz") == 200


def test_it_does_not_listen_beyond_loopback_unguarded_or_without_a_port():
    for address, status, words in ("0.0.0.0:0", 2, "beyond loopback"), ("localhost", 2, "HOST:PORT"):
        done = run_program("zneard", "--memory-only", "--listen", "127.0.0.1:0", "--http", address)
        assert done.returncode == status and words in done.stderr


def test_both_ports_share_the_limit_on_connections(start, visit, connect):
    server = start(*HTTP, "--max-connections", 2)
    web, wire = visit(server), connect(server)
    assert wire.try_to(ping={}) == "OK" and web.ask("GET", "indexes") and web.metrics()["znear_connections"] == 2
    with socket.create_connection(("127.0.0.1", server.http_port), timeout=30) as extra:
        assert extra.recv(1000).startswith(b"HTTP/1.1 503")
    web.close()
    wait_for(lambda: connect(server).try_to(ping={}) == "OK")


def test_bodies_are_held_to_the_limits_on_size_and_memory(start, visit):
    server = start(*HTTP, "--client-memory", "4M", "--max-memory", "1G")
    web = visit(server)
    fill(web, "a", 1)
    assert web.refusal("POST", "indexes/a/points", b"", headers={"Content-Length": str(2**26 + 1)})[0] == 413
    assert web.refusal("POST", "indexes/a/points", b" " * (8 << 20))[0] == 507
    for body in b'{"rows": [' + b"{}," * 300_000 + b"{}]}", b'{"where": "' + b"x" * 1_500_000 + b'"}':
        assert web.refusal("POST", "indexes/a/points", body) == (413, "the request takes too much memory to decode")
    wait_for(lambda: web.metrics()["znear_client_memory_bytes"] < 100_000)
    assert web.ask("GET", "indexes/a")["points"] == 1


def test_a_request_left_half_sent_is_dropped(start):
    server = start(*HTTP, "--idle-timeout", 1)
    with socket.create_connection(("127.0.0.1", server.http_port), timeout=30) as client:
        client.sendall(b"GET /v1/indexes HTTP/1.1\r\nHo")
        assert client.recv(1) == b""


def test_a_client_that_hangs_up_with_its_last_bytes_is_answered_and_forgotten(web, web_server):
    whole, half = (socket.create_connection(("127.0.0.1", web_server.http_port), timeout=30) for _ in range(2))
    with whole, half, whole.makefile("rb") as response:
        for client, request in (whole, b"GET /v1/indexes HTTP/1.1\r\nHost: localhost\r\n\r\n"), (half, b"GET /v1/ind"):
            client.send(request, socket.MSG_MORE)  # Held back, so that the end of input is in the same packet.
            client.shutdown(socket.SHUT_WR)
        assert response.read().endswith(b'{"indexes":[]}\n') and half.recv(1) == b""
    wait_for(lambda: web.metrics()["znear_connections"] == 1)
