"""znear as users get it. These tests install the package for real, so they run only in the sandbox beside them."""

import configparser
import os
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parents[2]
CITIES = ROOT / "client/examples/cities.csv"
STATE = Path("/var/lib/znear")
UNIT = Path("/lib/systemd/system/zneard.service")
CONFIG = Path("/etc/znear/zneard.conf")
AS_ZNEAR = ["setpriv", "--reuid=znear", "--regid=znear", "--init-groups", "--no-new-privs"]


def pytest_sessionstart():
    if "znear-sandbox /var overlay" not in Path("/proc/mounts").read_text():
        pytest.exit("use ./run test-install", 2)


def attempt(*words, env={}, **options):
    command = list(map(str, words))
    return subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True, timeout=400, **options)


def run(*words, **options):
    done = attempt(*words, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install():
    (package,) = (ROOT / "build").glob("znear_*.deb")
    run("dpkg", "--install", "--no-triggers", package)
    run("ldconfig")


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """Each test starts outside the checkout, with the package installed and no data."""
    monkeypatch.chdir(tmp_path)
    if not CONFIG.exists():
        install()
    for leftover in STATE.iterdir():
        shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()


@pytest.fixture(scope="session", autouse=True)
def no_earlier_installation():
    """Hides a developer's own znear. Its folders may be links that lead out of the sandbox, so they go first."""
    assert STATE.parent.resolve() == STATE.parent
    run("rm", "-rf", STATE, CONFIG.parent)
    run("dpkg", "--purge", "--no-triggers", "znear")


class Server(NamedTuple):
    pid: int
    log: Path


@contextmanager
def serving(*words, env={}, notify=None):
    """Runs a server as the service's user, from when it announces that it is ready, and requires a clean end."""
    notify = notify or f"@{uuid.uuid4()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, tempfile.NamedTemporaryFile("w") as log:
        manager.bind(notify.replace("@", "\0"))
        if notify[0] == "/":
            os.chmod(notify, 0o666)
        manager.settimeout(20)
        environment = {**os.environ, **env, "NOTIFY_SOCKET": notify}
        process = subprocess.Popen([*AS_ZNEAR, *map(str, words)], env=environment, cwd="/", stdout=log, stderr=log)
        server = Server(process.pid, Path(log.name))
        try:
            assert manager.recv(100) == b"READY=1"
            yield server
        finally:
            process.send_signal(signal.SIGTERM)
            status = process.wait(30)
            print(server.log.read_text())
        assert status == 0


def service_command():
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read(UNIT)
    return shlex.split(unit["Service"]["ExecStart"])


@pytest.fixture
def service():
    with serving(*service_command()) as server:
        yield server


def nearest_city(**options):
    return run("znear", "nearest", "cities", "48.858,2.294", "-k", 1, **options).splitlines()[1].split(",")[4]


@pytest.fixture(scope="session")
def git_url(tmp_path_factory):
    """A repository of the checkout as it stands, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    listing = run("git", "-c", "safe.directory=*", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
    names = [name for name in listing.split("\0") if (ROOT / name).is_file()]
    run("cp", "--parents", "--no-dereference", "-t", folder, *names, cwd=ROOT)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@znear.invalid"]
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", ".")
    run(*git, "commit", "-m", "All")
    return folder.as_uri()
