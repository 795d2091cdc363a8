"""The programs in client/examples, built and run as their README says."""

import shutil
import subprocess

import pytest

from conftest import BUILD, ROOT, SANITIZED

EXAMPLES = ROOT / "client" / "examples"
SHOWN = (EXAMPLES / "README.md").read_text().split("```text\n")[1].split("```")[0]


def build_c(folder):
    libraries = [BUILD / "lib" / "libznear-client.a", "-lprotobuf-c", "-lssl", "-lcrypto"]
    options = ["-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'client' / 'include'}"]
    subprocess.run(["cc", *options, EXAMPLES / "nearest.c", *libraries, "-o", folder / "nearest"], check=True)
    return [folder / "nearest"]


def build_node(folder):
    copy = shutil.copytree(EXAMPLES, folder / "client" / "examples", ignore=shutil.ignore_patterns("node_modules"))
    (folder / "proto").symlink_to(ROOT / "proto")
    options = ["--omit=dev", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-update-notifier"]
    subprocess.run(["npm", "ci", *options], cwd=copy, check=True, timeout=300)
    return ["node", copy / "nearest.js"]


@pytest.mark.skipif(SANITIZED, reason="the C example links the plain library")
@pytest.mark.parametrize("build", [build_c, build_node])
def test_an_example_prints_what_its_page_shows_and_reports_a_refusal(build, server, tmp_path):
    command = [*build(tmp_path), server.address]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, SHOWN, "")
    server.run("create", "example-taxis", "--geo")
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (1, "") and "example-taxis" in done.stderr
