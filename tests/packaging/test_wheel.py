"""The wheel, installed with pip on a machine that has no znear."""

import re
from pathlib import Path

import pytest

from conftest import CITIES, ROOT, run

SYSTEM_LIBRARIES = r"ld-linux.*|lib(c|m|gcc_s|stdc\+\+)\.so.*"
PROGRAM = """if True:
    import os, sys, pandas, znear
    cities = znear.local().index("cities")
    cities.load(pandas.read_csv(sys.argv[1]))
    print(cities.nearest((48.858, 2.294), k=1, select=["name"]).to_pandas().name[0])
    server = open(f"/proc/self/task/{os.getpid()}/children").read().strip()
    print(open(f"/proc/{server}/maps").read())
"""


@pytest.fixture
def wheel():
    (built,) = (ROOT / "build").glob("znear-*.whl")
    run("dpkg", "--purge", "--no-triggers", "znear")
    run("/usr/bin/python3", "-m", "venv", "--system-site-packages", "--without-pip", "venv")
    run("venv/bin/python", "-m", "pip", "install", "--no-index", built)
    return built


def test_the_wheel_answers_with_its_own_server_and_libraries(wheel):
    (site,) = Path.cwd().glob("venv/lib/*/site-packages")
    answer, maps = run("venv/bin/python", "-c", PROGRAM, CITIES, env={"PATH": "/nowhere"}).split("\n", 1)
    assert answer == "Paris"

    code = {Path(line.split()[-1]) for line in maps.splitlines() if re.search(r" r-xp .* /", line)}
    bundled = set((site / "znear/bin").iterdir())
    assert bundled <= code and site / "znear/bin/libuv.so.1" in bundled
    assert [path for path in code - bundled if not re.fullmatch(SYSTEM_LIBRARIES, path.name)] == []

    (licences,) = site.glob("znear-*.dist-info/licenses")
    credited = re.findall(r"^(lib\S+):", (licences / "SOURCES").read_text(), re.MULTILINE)
    assert {*credited, "zneard"} == {path.name for path in bundled}
    assert "Copyright" in (licences / "libuv1").read_text()

    needed = re.findall(r"\(GLIBC_2\.(\d+)", run("objdump", "-T", *bundled))
    assert f"-manylinux_2_{max(map(int, needed))}_" in wheel.name
