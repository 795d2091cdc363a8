"""Debian's Redis, and Valkey: the one on the PATH, or else conda-forge's, where micromamba can install it."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Optional

from datasets import ROOT, Dataset
from servers import PROGRAMS, Redis, output_of

VALKEY_FOLDER = ROOT / "build" / "valkey"

NO_STATISTICS = ("--latency-tracking", "no", "--slowlog-log-slower-than", "-1")
SYNCED = ("--appendonly", "yes", "--appendfsync", "always")

# The name of jemalloc's variable depends on whether the server was built with its own copy.
HUGE_PAGES = ("env", "MALLOC_CONF=thp:always,metadata_thp:always", "JE_MALLOC_CONF=thp:always,metadata_thp:always")


class Peer(Redis):
    """Huge pages make it faster but larger, so it has them unless it is to be `lean`."""

    def __init__(self, folder: Path, data: Dataset, program: str, *options: str, lean: bool = False) -> None:
        super().__init__(folder, data, *NO_STATISTICS, "--disable-thp", "yes" if lean else "no", *options)
        self.launcher = (program,) if lean else (*HUGE_PAGES, program)


class ZnearAsRedis(Redis):
    """zneard, seen only through its Redis port."""

    def command(self) -> list[object]:
        return [PROGRAMS / "zneard", "--listen", "127.0.0.1:0", "--resp", f"127.0.0.1:{self.port}", *self.options]


def find_valkey() -> Optional[str]:
    if installed := shutil.which("valkey-server"):
        return installed
    program = VALKEY_FOLDER / "bin" / "valkey-server"
    if not program.exists() and shutil.which("micromamba"):
        print("Installing: valkey-server", file=sys.stderr)
        create = ["micromamba", "create", "-qy", "-p", str(VALKEY_FOLDER), "--override-channels", "-c", "conda-forge"]
        subprocess.run([*create, "valkey-server"], stdout=sys.stderr)
    if not program.exists():
        print("Valkey is left out: it is not on the PATH, and micromamba could not install it.", file=sys.stderr)
        return None
    return str(program)


def title(program: str) -> str:
    """Such as "Valkey 9.1"."""
    return re.sub(r"(?s) server v=(\d+\.\d+).*", r" \1", output_of([program, "--version"]))


@cache
def peer_programs() -> dict[str, str]:
    """Each peer's program, by its title."""
    wanted = os.environ.get("ZNEAR_PEER", "")
    if wanted not in ("", "redis", "valkey", "none"):
        raise SystemExit("ZNEAR_PEER must be redis, valkey or none")
    redis = "redis-server" if wanted in ("", "redis") else None
    valkey = find_valkey() if wanted in ("", "valkey") else None
    return {title(program): program for program in (redis, valkey) if program}


def start_peers(stack: ExitStack, folder: Path, data: Dataset, *options: str) -> dict[str, Redis]:
    """Each peer, empty, by its title. They stop with the stack."""
    programs = peer_programs().items()
    return {title: stack.enter_context(Peer(folder, data, program, *options)) for title, program in programs}
