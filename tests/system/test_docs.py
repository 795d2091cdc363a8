"""Runs the examples in the docs. A page's blocks of one language make a program, and its console blocks a script."""

import os
import re
import subprocess
import sys

import pytest

from conftest import BIN, BUILD, PYTHON_CLIENT, ROOT, SANITIZED
from grpc_support import grpc_port
from resp_support import RESP, resp_port, running_redis

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


@pytest.fixture
def redis_port(tmp_path):
    with running_redis(tmp_path) as port:
        yield port


@pytest.mark.skipif(SANITIZED, reason="the pages link the plain libraries")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")], ids=lambda page: page.name)
def test_examples_print_what_the_page_shows(page, start, tmp_path, request):
    web_server = start("--memory-only", "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0", *RESP)
    for name in "client", "lib", "proto":
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "program.c").write_text(blocks(page, "c"))
    (tmp_path / "program.py").write_text(blocks(page, "python"))
    environment = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "ZNEAR_SERVER": web_server.address}
    environment |= {"ZNEAR_GRPC": f"127.0.0.1:{grpc_port(web_server)}", "RESP_PORT": str(resp_port(web_server))}
    if "$ node program.js" in blocks(page, "console"):
        (tmp_path / "program.js").write_text(blocks(page, "js"))
        environment["NODE_PATH"] = request.getfixturevalue("node_environment")["NODE_PATH"]
    if "$REDIS_PORT" in blocks(page, "console"):
        environment["REDIS_PORT"] = str(request.getfixturevalue("redis_port"))
    environment |= {"PYTHONPATH": str(PYTHON_CLIENT), "PYTHONDONTWRITEBYTECODE": "1"}
    environment |= {"ZNEAR": f"http://127.0.0.1:{web_server.http_port}", "no_proxy": "*"}
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", blocks(page, "console"), re.MULTILINE):
        done = subprocess.run(command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, shown), f"{command}\n{done.stderr}"
        assert "warning" not in done.stderr


def test_the_pandas_guide_prints_what_it_shows_after_each_step():
    page = ROOT / "docs" / "pandas.md"
    environment = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "PYTHONPATH": str(PYTHON_CLIENT)}
    command = [sys.executable, "-B", "-c", blocks(page, "python")]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert [line.rstrip() for line in done.stdout.splitlines()] == blocks(page, "text").splitlines()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#([^)]+)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / target if target else page).read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], target


@pytest.mark.skipif(SANITIZED, reason="sanitizers add symbols of their own")
def test_the_libraries_export_only_their_own_names():
    for name in "libznear.a", "libznear.so", "libznear-client.a", "libznear-client.so":
        listing = subprocess.run(["nm", "-gj", "--defined-only", BUILD / "lib" / name], capture_output=True, text=True)
        symbols = listing.stdout.split()
        assert len(symbols) > 20 and all(re.match("znear_[a-z]", symbol) for symbol in symbols)


def test_the_daemons_help_keeps_its_descriptions_in_one_column():
    text = subprocess.run([BIN / "zneard", "--help"], capture_output=True, text=True, check=True).stdout
    options = [line for line in text.splitlines() if line.startswith("  --")]
    columns = {re.match(r"  --\S+( [A-Z]\S*)? *", line).end() for line in options}
    assert len(options) > 20 and len(columns) == 1
    assert max(map(len, options)) <= 120
