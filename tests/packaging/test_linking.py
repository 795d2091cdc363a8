"""Programs of users, built outside the checkout against each form of the libraries."""

import os
import re
import shutil
from pathlib import Path

import pytest

from conftest import CITIES, ROOT, run

pytestmark = pytest.mark.usefixtures("service")
SONAMES = {"libznear.so.2", "libznear-client.so.2"}


@pytest.fixture
def consumer(tmp_path):
    return shutil.copytree(Path(__file__).parent / "consumer", tmp_path / "consumer")


def check(program, sonames, **options):
    assert set(re.findall(r"NEEDED +(libznear\S+)", run("objdump", "-p", program))) == sonames
    assert run(program, "127.0.0.1:7411", **options) == "engine: 1 at 5\nserver: 1 at 5\n"


def check_with_cmake(consumer, *options):
    run("cmake", "-S", consumer, "-B", "build", "-G", "Ninja", *options)
    run("cmake", "--build", "build")
    check("build/static", set())
    check("build/shared", SONAMES)


def compile_with_pkg_config(consumer, *static, **options):
    flags = run("pkg-config", *static, "--cflags", "--libs", "znear", "znear-client", **options).split()
    run("cc", "-Wall", "-Werror", consumer / "nearest.c", *flags, *static, "-o", "program")


@pytest.mark.parametrize("static, sonames", [([], SONAMES), (["--static"], set())], ids=["shared", "static"])
def test_pkg_config(consumer, static, sonames):
    compile_with_pkg_config(consumer, *static)
    check("./program", sonames)


def test_find_package(consumer):
    check_with_cmake(consumer)


@pytest.fixture
def without_the_package(service):
    """The server runs on, but nothing can be taken from the system's znear by mistake."""
    run("dpkg", "--purge", "--no-triggers", "znear")


def test_an_installation_can_be_moved(consumer, tmp_path, without_the_package):
    # The manifest that this rewrites was left by the packaging, so it keeps its owner.
    run("cmake", "--install", ROOT / "build/package", "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    (pkgconfig,) = prefix.glob("**/pkgconfig")
    compile_with_pkg_config(consumer, env={"PKG_CONFIG_PATH": pkgconfig})
    check("./program", SONAMES, env={"LD_LIBRARY_PATH": pkgconfig.parent})
    check_with_cmake(consumer, f"-DCMAKE_PREFIX_PATH={prefix}")


def test_fetch_content(consumer, git_url, without_the_package):
    check_with_cmake(consumer, f"-DSOURCE={git_url}")
    run("cmake", "--install", "build", "--prefix", "prefix")
    assert not os.path.exists("prefix"), "znear installed itself with the user's project"


def test_the_python_client_installs_from_git(git_url):
    run("/usr/bin/python3", "-m", "venv", "--system-site-packages", "--without-pip", "venv")
    source = f"git+{git_url}#subdirectory=client/python"
    run("venv/bin/python", "-m", "pip", "install", "--no-index", "--no-build-isolation", source)
    run("znear", "load", "cities", CITIES)
    program = """if True:
        import znear
        print(*znear.connect("127.0.0.1:7411").index("cities").nearest((48.858, 2.294), k=1).ids)
    """
    assert run("venv/bin/python", "-c", program) == "2988507\n"
