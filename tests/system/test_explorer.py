"""The explorer in headless Chromium. This sets up the servers, and explorer.js is the user."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np

from conftest import ROOT

TOKENS = {"writer": "a-token-that-writes", "reader": "a-token-that-only-reads"}


def page_of(daemon):
    return f"http://127.0.0.1:{daemon.http_port}"


def sheet_of_vectors():
    """Points on a tilted plane in 24 dimensions, with 90% of their variance along one direction."""
    random = np.random.default_rng(1)
    directions = np.linalg.qr(random.normal(size=(24, 2)))[0].T
    return (random.uniform(-1, 1, (2000, 2)) * [3, 1] @ directions).astype(np.float32)


def test_a_user_searches_and_edits(start, tmp_path, node_environment):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "there is no chromium on the PATH"
    np.save(tmp_path / "vectors.npy", sheet_of_vectors())
    (tmp_path / "tokens").write_text(f"{TOKENS['writer']}\n{TOKENS['reader']} read-only\n")
    (tmp_path / "tokens").chmod(0o600)

    serving = ["--memory-only", "--http", "127.0.0.1:0"]
    public, guarded = start(*serving), start(*serving, "--token-file", tmp_path / "tokens")
    public.run("load", "cities", ROOT / "client" / "examples" / "cities.csv")
    public.run("load", "vectors", tmp_path / "vectors.npy")

    setting = {"chromium": chromium, "public": page_of(public), "guarded": page_of(guarded), "tokens": TOKENS}
    setting["guardedProcess"] = guarded.process.pid
    script = Path(__file__).with_name("explorer.js")
    subprocess.run(["node", script, json.dumps(setting)], env=node_environment, check=True, timeout=300)
