"""Tokens and TLS. Every connection stays on this machine: 0.0.0.0 is how a test names an address beyond loopback."""

import os
import signal
import ssl
import subprocess

import pytest

from conftest import run_program, varint, wait_for

WRITER, READER, NEWCOMER = "w" * 32, "r" * 32, "n" * 32


def make_certificate(folder, name, hosts="IP:127.0.0.1,IP:0.0.0.0"):
    subprocess.run(
        [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
            "-days",
            "2",
            "-subj",
            f"/CN={name}",
            "-addext",
            f"subjectAltName={hosts}",
            "-keyout",
            folder / f"{name}.key",
            "-out",
            folder / f"{name}.pem",
        ],
        check=True,
        capture_output=True,
    )
    return folder / f"{name}.pem", folder / f"{name}.key"


@pytest.fixture
def tokens(tmp_path):
    path = tmp_path / "tokens"
    path.write_bytes(f"\ufeff# staff\r\n{WRITER}\r\n\r\n  {READER}  read-only\r\n".encode())
    return path


@pytest.fixture
def guarded(start, tokens):
    return start("--memory-only", "--token-file", tokens, "--insecure")


def signed_in(connect, server, token):
    wire = connect(server)
    assert wire.try_to(hello={"token": token}) == "OK"
    return wire


@pytest.mark.parametrize(
    "first",
    [{"list": {}}, {"ping": {}}, {"hello": {}}, {"hello": {"token": WRITER[:-1]}}, {"hello": {"token": WRITER + "\0"}}],
)
def test_no_one_gets_in_without_a_token_even_with_insecure(guarded, connect, first):
    wire = connect(guarded)
    wire.socket.sendall(wire.frame(**first) + wire.frame(hello={"token": WRITER}))
    assert wire.code(wire.receive()) == "UNAUTHENTICATED" and wire.receive() is None


def test_a_stranger_gets_a_small_frame_and_a_short_time(guarded, connect):
    silent, wordy = connect(guarded), connect(guarded)
    wordy.socket.sendall(varint(2000))
    for wire in wordy, silent:
        assert wire.code(wire.receive()) == "UNAUTHENTICATED" and wire.receive() is None


def test_a_read_only_token_cannot_write(guarded, connect):
    assert signed_in(connect, guarded, WRITER).try_to(index="a", create={"dimension": 1}) == "OK"
    reader = signed_in(connect, guarded, READER)
    for request in {"create": {"dimension": 1}}, {"drop": {}}, {"write": {"changes": [{"action": "DELETE_WHERE"}]}}:
        assert reader.try_to(index="a", **request) == "FORBIDDEN"
    assert reader.try_to(index="a", info={}) == "OK"


def test_sighup_reloads_tokens_and_keeps_them_if_the_file_is_faulty(guarded, connect, tokens):
    old = signed_in(connect, guarded, WRITER)
    tokens.write_text(f"{NEWCOMER}\n")
    guarded.process.send_signal(signal.SIGHUP)
    assert "withdrawn" in old.receive().error.message
    tokens.write_text(f"{WRITER} {READER}\n")
    guarded.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "line 1" in guarded.messages())
    signed_in(connect, guarded, NEWCOMER)
    assert not any(token in guarded.messages() for token in (WRITER, READER, NEWCOMER))


def test_a_withdrawn_token_ends_even_a_connection_that_is_always_busy(guarded, connect, tokens):
    wire = signed_in(connect, guarded, WRITER)
    wire.ask(index="a", create={"dimension": 1})
    rows = {
        "points": {"coordinates": range(200000), "dimension": 1},
        "columns": [{"name": "n", "ints": [0, 3] * 100000}],
    }
    wire.ask(index="a", write={"changes": [rows]})
    scan = " or ".join(["(n > 0 and n < 3)"] * 20)  # Nothing matches, and no summary shows that.
    slow = {"points": {"coordinates": [0]}, "k": 9000, "where": {"expression": scan}}
    wire.socket.sendall(wire.frame(index="a", nearest=slow) * 1500)
    tokens.write_text(f"{NEWCOMER}\n")
    guarded.process.send_signal(signal.SIGHUP)
    answered = 0
    while not (reply := wire.receive()).HasField("error"):
        answered += 1
    assert "withdrawn" in reply.error.message and answered < 1500


def test_beyond_loopback_needs_both_tokens_and_tls(tmp_path, tokens):
    certificate, key = make_certificate(tmp_path, "a")
    for partial in [], ["--token-file", tokens], ["--tls-cert", certificate, "--tls-key", key]:
        done = run_program("zneard", "--listen", "0.0.0.0:0", *partial, cwd=tmp_path)
        assert done.returncode == 2 and "--insecure" in done.stderr
    assert not (tmp_path / "znear-data").exists()


def test_the_client_checks_the_certificate_and_its_name(start, tmp_path, tokens):
    certificate, key = make_certificate(tmp_path, "a")
    stranger, _ = make_certificate(tmp_path, "b")
    server = start("--token-file", tokens, "--tls-cert", certificate, "--tls-key", key, "--insecure")
    trusting = ["--token-file", tokens, "--tls-ca", certificate]
    (tmp_path / "many.csv").write_text("".join(f"{i},{i}\n" for i in range(100000)))
    server.run("load", "a", tmp_path / "many.csv", *trusting)
    assert len(server.rows("export", "a", *trusting)) == 100000
    assert "only TLS" in server.refusal("ping", "--token-file", tokens)
    assert "not trusted" in server.refusal("ping", "--token-file", tokens, "--tls-ca", stranger, "--insecure")
    assert "mismatch" in run_program("znear", "ping", "--server", f"localhost:{server.port}", *trusting).stderr

    beyond = ["ping", "--server", f"0.0.0.0:{server.port}", "--token-file", tokens]
    assert "not trusted" in run_program("znear", *beyond).stderr
    assert run_program("znear", *beyond, env={**os.environ, "SSL_CERT_FILE": str(certificate)}).returncode == 0


def test_beyond_loopback_the_client_speaks_plainly_only_if_told_to(server):
    beyond = ["ping", "--server", f"0.0.0.0:{server.port}", "--timeout", "2s"]
    assert run_program("znear", *beyond).returncode == 1
    assert run_program("znear", *beyond, "--insecure").returncode == 0


def test_sighup_reloads_the_certificate(start, connect, tmp_path):
    certificate, key = make_certificate(tmp_path, "a")
    server = start("--memory-only", "--tls-cert", certificate, "--tls-key", key)

    def secured():
        context = ssl.create_default_context(cafile=certificate)
        return connect(server, wrap=lambda plain: context.wrap_socket(plain, server_hostname="127.0.0.1"))

    before = secured()
    make_certificate(tmp_path, "a")
    server.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "reloaded" in server.messages())
    assert secured().try_to(ping={}) == before.try_to(ping={}) == "OK"


@pytest.mark.parametrize("cause", ["a wrong token", "a stop", "the client's own notice"])
def test_tls_ends_with_its_notice(start, connect, tmp_path, tokens, cause):
    certificate, key = make_certificate(tmp_path, "a")
    server = start("--memory-only", "--token-file", tokens, "--tls-cert", certificate, "--tls-key", key)
    context = ssl.create_default_context(cafile=certificate)
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    wire = connect(
        server, wrap=lambda plain: context.wrap_socket(plain, server_hostname="127.0.0.1", suppress_ragged_eofs=False)
    )
    wire.ask(hello={"token": NEWCOMER if cause == "a wrong token" else WRITER})
    if cause == "the client's own notice":
        assert wire.socket.unwrap().recv(1) == b""
        return
    if cause == "a stop":
        server.stop()
        assert wire.code(wire.receive()) == "UNAVAILABLE"
    assert wire.receive() is None
