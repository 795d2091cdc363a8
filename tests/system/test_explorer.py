"""The explorer in headless browsers. This sets up the servers, and the scripts in explorer/ are the user."""

import json
import os
import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from conftest import BIN, ROOT, SANITIZED, wait_for
from web import Web

TOKENS = {"writer": "a-token-that-writes", "reader": "a-token-that-only-reads"}
BROWSERS = {"chromium": ["chromium", "chromium-browser"], "firefox": ["firefox-esr", "firefox"]}


def page_of(daemon):
    return f"http://127.0.0.1:{daemon.http_port}"


def sheet_of_vectors():
    """Points on a tilted plane in 24 dimensions, with 90% of their variance along one direction."""
    random = np.random.default_rng(1)
    directions = np.linalg.qr(random.normal(size=(24, 2)))[0].T
    return (random.uniform(-1, 1, (2000, 2)) * [3, 1] @ directions).astype(np.float32)


def crowd():
    """Too many points for one sample or one watch, with four far outliers. Every tenth has a mark."""
    offsets = np.random.default_rng(2).uniform(-500, 500, (50_000, 2))
    offsets[1:5] = [[40_000, 0], [-40_000, 0], [0, 40_000], [0, -40_000]]
    rows = (f"{x:.2f},{y:.2f},{int(at % 10 == 0)}\n" for at, (x, y) in enumerate(offsets + [636_500, 849_500]))
    return "x,y,mark\n" + "".join(rows)


@pytest.mark.parametrize("browser", BROWSERS)
def test_a_user_searches_edits_and_watches(start, tmp_path, node_environment, browser):
    if browser == "firefox" and SANITIZED:
        pytest.skip("it asks nothing of the server that Chromium does not")
    executable = next(filter(None, map(shutil.which, BROWSERS[browser])), None)
    assert executable, f"there is no {browser} on the PATH"
    np.save(tmp_path / "vectors.npy", sheet_of_vectors())
    (tmp_path / "tokens").write_text(f"{TOKENS['writer']}\n{TOKENS['reader']} read-only\n")
    (tmp_path / "tokens").chmod(0o600)

    serving = ["--memory-only", "--http", "127.0.0.1:0"]
    public, guarded = start(*serving), start(*serving, "--token-file", tmp_path / "tokens")
    public.run("load", "cities", ROOT / "client" / "examples" / "cities.csv")
    public.run("load", "vectors", tmp_path / "vectors.npy")
    public.run("load", "crowd", "-", input=crowd())

    setting = {"browser": browser, "executable": executable, "public": page_of(public), "guarded": page_of(guarded)}
    setting.update(tokens=TOKENS, guardedProcess=guarded.process.pid)
    script = Path(__file__).with_name("explorer") / "main.js"
    subprocess.run(["node", script, json.dumps(setting)], env=node_environment, check=True, timeout=300)


def test_the_demo_serves_a_moving_fleet_and_its_zones(tmp_path):
    environment = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"}
    with (tmp_path / "tour").open("w") as tour:
        demo = subprocess.Popen([ROOT / "client" / "examples" / "demo", "--serve"], stdout=tour, env=environment)
    try:
        link = r":(\d+)/#(\w+)\?.*zones=(\w+)"
        port, fleet, zones = wait_for(lambda: re.search(link, (tmp_path / "tour").read_text()), 60).groups()
        with closing(Web(int(port))) as web:
            assert web.ask("GET", f"indexes/{zones}")["points"] == 4
            positions = set()

            def has_moved_twice():
                positions.add(tuple(web.ask("GET", f"indexes/{fleet}/points/van-1")["point"]))
                return len(positions) >= 3

            wait_for(has_moved_twice)
    finally:
        demo.terminate()
    assert demo.wait(30) == 0


def test_an_index_tells_its_identity_and_version(web):
    def describe(name="a"):
        return web.ask("GET", f"indexes/{name}")

    web.ask("PUT", "indexes/a", {"dimension": 1})
    versions = [describe()["version"]]
    for method, path, body in [
        ("PUT", "points/7", {"point": [1]}),
        ("PATCH", "points/7", {"point": [2]}),
        ("POST", "alter", {"fields": [{"name": "f", "type": "int"}]}),
        ("DELETE", "points/7", None),
    ]:
        web.ask(method, f"indexes/a/{path}", body)
        versions.append(describe()["version"])
    assert len(set(versions)) == len(versions)
    first = describe()
    assert first["next_id"] == "8"

    web.ask("PUT", "indexes/b", {"dimension": 1})
    second = describe("b")
    web.ask("POST", "indexes/b/rename", {"to": "a", "replace": True})
    assert first["identity"] != second["identity"] == describe()["identity"]
