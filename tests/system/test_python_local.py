"""znear.local(), and the Unix sockets that it stands on."""

import gc
import os
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import znear
from conftest import BIN, PYTHON_CLIENT, run_program, wait_for
from test_security import make_certificate


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path_factory):
    """A TMPDIR that is short enough for a socket, and must be left empty."""
    tmp_path_factory.getbasetemp()  # Or pytest would put its own folder there.
    with tempfile.TemporaryDirectory(dir="/tmp") as made:
        monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
        monkeypatch.setenv("TMPDIR", made)
        monkeypatch.setattr(tempfile, "tempdir", made)
        yield Path(made)
        gc.collect()
        assert os.listdir(made) == []


def server_at(path):
    with socket.socket(socket.AF_UNIX) as probe:
        probe.connect(str(path))
        return int.from_bytes(probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)[:4], sys.byteorder)


def has_ended(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@contextmanager
def python(program):
    """Runs a program that has imported znear, until it ends or reads the end of its input."""
    command = [sys.executable, "-uBc", f"import os, signal, sys, threading, znear\n{program}"]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, cwd=PYTHON_CLIENT, **options) as process:
        yield process


def test_it_answers_only_its_user_and_ends_with_its_client(folder):
    with znear.local() as client, znear.local() as other:
        client.index("a").create(1).load(np.arange(500_000)[:, None])
        assert client.index("a").nearest([7.2], 2).ids.tolist() == [7, 8] and other.list() == []
        assert sum(map(len, client.index("a").export())) == 500_000
        assert [stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()] == [0o600] * 2
        servers = [server_at(path) for path in folder.iterdir()]
    assert all(map(has_ended, servers))
    with pytest.raises(znear.Invalid, match="closed"):
        client.ping()


def test_an_index_keeps_its_server_until_it_is_dropped_too(folder):
    index = znear.local().index("a").create(1)
    gc.collect()
    assert index.count() == 0
    server = server_at(*folder.iterdir())
    del index
    gc.collect()
    assert has_ended(server)


def test_a_folder_keeps_the_data_and_is_shared_within_a_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with znear.local("kept") as first:
        first.index("a").create(1).put(4, [4])
        second = znear.local(tmp_path / "kept")
    with second:
        second.index("a").put(5, [5])
    with znear.local("kept") as third:
        assert third.index("a").nearest([0]).ids.tolist() == [4, 5]


def test_a_failure_to_start_has_the_reason(start, tmp_path, monkeypatch):
    start("--data", "taken")
    with pytest.raises(znear.Unavailable, match="did not start: .*taken"):
        znear.local(tmp_path / "taken")
    with pytest.raises(znear.Invalid, match="data folder"):
        znear.local("")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(znear.Unavailable, match="install the wheel"):
        znear.local()


def test_a_server_that_was_killed_is_not_waited_for(folder):
    with znear.local() as client:
        server = server_at(*folder.iterdir())
        os.kill(server, signal.SIGKILL)
        wait_for(lambda: has_ended(server))
        with pytest.raises(znear.Unavailable, match="local server has ended"):
            client.ping()


def test_a_long_tmpdir(tmp_path, monkeypatch):
    (long := tmp_path / ("x" * 120)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    with znear.local() as client:
        assert client.list() == []


def test_it_ends_when_python_is_killed_though_a_forked_child_lives_on(folder):
    with python("client = znear.local()\nif os.fork():\n    print()\nsys.stdin.read()") as process:
        process.stdout.readline()
        server = server_at(*folder.iterdir())
        process.kill()
        wait_for(lambda: has_ended(server))


def test_it_outlives_its_thread_a_forked_child_and_ctrl_c_but_not_python(folder):
    program = """if True:
        made = []
        thread = threading.Thread(target=lambda: made.append(znear.local()))
        thread.start()
        thread.join()
        index = made[0].index("a").create(1)
        if os.fork() == 0:
            index.put(1, [1])
            sys.exit()
        os.wait()
        signal.signal(signal.SIGINT, lambda *_: None)
        os.killpg(0, signal.SIGINT)
        threading.Event().wait(0.3)
        print(index.count())
        sys.stdin.read()
    """
    with python(program) as process:
        assert process.stdout.readline() == "1\n"
        server = server_at(*folder.iterdir())
    assert process.returncode == 0 and has_ended(server)


@contextmanager
def serving(address, *options):
    with subprocess.Popen([BIN / "zneard", "--memory-only", "--listen", address, *options]) as process:
        try:
            yield process
        finally:
            process.terminate()


def refusal(address, *options):
    done = run_program("zneard", "--memory-only", "--listen", address, *options)
    assert done.returncode != 0
    return done.stderr


def test_every_client_takes_a_path_and_a_stale_socket_is_replaced(folder):
    address = f"unix:{folder}/socket"
    with serving(address) as first, znear.connect(address, wait=30) as client:
        assert "already in use" in refusal(address)
        client.index("a").create(1)
        assert run_program("znear", "--server", address, "info", "a").returncode == 0
        first.kill()
        first.wait()
        assert (folder / "socket").is_socket()
        with serving(address):
            assert client.list() == []


def test_tls_on_a_path(folder, tmp_path):
    certificate, key = make_certificate(tmp_path, "a")
    address = f"unix:{folder}/socket"
    with serving(address, "--tls-cert", certificate, "--tls-key", key):
        with pytest.raises(znear.Unauthenticated, match="mismatch.*localhost"):
            znear.connect(address, tls_ca=certificate, wait=30)


def test_what_is_not_a_stale_socket_is_left_alone(folder):
    path = folder / "socket"
    with socket.socket(socket.AF_UNIX) as recovering:
        recovering.bind(str(path))
        assert "already in use" in refusal(f"unix:{path}")
    path.unlink()
    path.write_text("precious")
    assert "already in use" in refusal(f"unix:{path}") and path.read_text() == "precious"
    path.unlink()


def test_wrong_paths(folder):
    for address in "unix:", f"unix:{folder}/{'x' * 100}":
        assert "107 bytes" in refusal(address)
        assert "107 bytes" in run_program("znear", "--server", address, "ping").stderr
        with pytest.raises(znear.Invalid, match="107 bytes"):
            znear.connect(address)
    assert "No such file" in refusal(f"unix:{folder}/none/socket")
    assert "http takes HOST:PORT" in refusal("127.0.0.1:0", "--http", f"unix:{folder}/socket")
