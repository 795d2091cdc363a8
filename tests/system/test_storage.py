"""The data folder, from outside."""

import resource
import shutil
import stat

import pytest

from conftest import ROOT, run_program

CITIES = ROOT / "client" / "examples" / "cities.csv"
FORMATS = ROOT / "tests" / "formats"


def everything(server):
    return {
        index["name"]: (
            index["space"],
            index["fields"],
            sorted(server.run("export", index["name"]).stdout.splitlines()),
        )
        for index in server.rows("list")
    }


def test_the_default_is_durable_private_and_locked(start, tmp_path):
    server = start()
    server.run("load", "cities", CITIES)
    server.run("put", "cities", "1", "0,0", "--ttl", "1h")
    before = everything(server)
    token = server.run("nearest", "cities", "0,0", "-k", "2", "--paged").stderr.split()[-1]
    third = server.ids("nearest", "cities", "0,0", "-k", "3")[2:]
    folder = tmp_path / "znear-data"
    assert {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.iterdir()]} == {0o700, 0o600}
    assert "another zneard" in run_program("zneard", "--listen", "127.0.0.1:0", cwd=tmp_path).stderr
    server.kill()
    again = start()
    assert everything(again) == before and "zero-filled tail" in again.messages()
    assert again.ids("nearest", "cities", "0,0", "-k", "1", "--after", token) == third


def test_snapshots_trim_the_log(start, tmp_path):
    server = start("--snapshot-after", "100K")
    for _ in range(12):
        server.run("load", "cities", CITIES)
    server.stop()
    assert sum(path.stat().st_size for path in (tmp_path / "znear-data").iterdir()) < 4 * CITIES.stat().st_size


def test_a_backup_restores_into_an_empty_folder_only(start, server, tmp_path):
    server.run("load", "cities", CITIES, "--field", "country:text:indexed")
    server.run("create", "empty", "--dim", "5", "--metric", "p3", "--ids", "text")
    server.run("backup", tmp_path / "copy")
    restored = start("--restore", "copy")
    assert everything(restored) == everything(server)
    restored.stop()
    assert (
        "already holds data"
        in run_program("zneard", "--listen", "127.0.0.1:0", "--restore", "copy", cwd=tmp_path).stderr
    )
    assert everything(start()) == everything(server)

    (tmp_path / "half").write_bytes((tmp_path / "copy").read_bytes()[:100000])
    done = run_program("zneard", "--listen", "127.0.0.1:0", "--restore", "half", "--data", "other", cwd=tmp_path)
    assert done.returncode == 1 and "damaged at offset" in done.stderr and not list((tmp_path / "other").iterdir())


def test_damage_stops_the_start_and_repair_saves_the_rest(start, tmp_path):
    server = start()
    server.run("create", "a", "--dim", "1", "--ids", "text")
    for name in "first", "second", "third":
        server.run("put", "a", name, "1")
    server.stop()
    [log] = (tmp_path / "znear-data").glob("log-*")
    damaged = log.read_bytes().replace(b"second", b"sekond")
    log.write_bytes(damaged)
    done = run_program("zneard", "--listen", "127.0.0.1:0", cwd=tmp_path)
    assert done.returncode == 1 and f"{log.name} is damaged at offset" in done.stderr and "--repair" in done.stderr
    assert run_program("zneard", "--repair", "znear-data", "--data", "saved", cwd=tmp_path).returncode == 0
    assert sorted(start("--data", "saved").ids("export", "a")) == ["first", "third"] and log.read_bytes() == damaged


def test_a_full_disk_refuses_writes_and_serves_reads(start):
    server = start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400000, 400000)))
    server.run("load", "a", CITIES)
    assert "File too large" in server.refusal("load", "b", CITIES)
    server.run("delete", "a", "2988507")
    before = everything(server)
    server.kill()
    assert everything(start()) == before


def test_format_1_opens_whole(start, tmp_path):
    """tests/formats/1 was written by the first release. It must never be made again."""
    shutil.copytree(ROOT / "tests" / "formats" / "1" / "data", tmp_path / "znear-data")
    server = start()
    expected = ROOT / "tests" / "formats" / "1" / "expected"
    assert {
        name: "\n".join([space, fields, *rows]) + "\n" for name, (space, fields, rows) in everything(server).items()
    } == {path.name: path.read_text() for path in expected.iterdir()}
    (tmp_path / "one.csv").write_text("1,2,3\n")
    server.run("load", "scan", tmp_path / "one.csv", "--append")
    assert max(map(int, server.ids("export", "scan"))) == 1001


def format_of(path):
    return int.from_bytes(path.read_bytes()[8:16], "little")


def test_a_log_of_format_1_goes_on_in_a_new_file(start, tmp_path):
    folder = shutil.copytree(FORMATS / "1" / "data", tmp_path / "znear-data")
    [old] = folder.glob("log-*")
    (tmp_path / "list").write_text("0\n1\n")
    server = start()
    assert (
        server.run(
            "range",
            "scan",
            "--box",
            "0,-1e101,0",
            "9,0,9",
            "--delete",
            "--where",
            "id in $1",
            "--param-list",
            tmp_path / "list",
        ).stdout
        == "2\n"
    )
    before = everything(server)
    server.kill()
    assert (FORMATS / "1" / "data" / old.name).read_bytes().startswith(old.read_bytes())
    assert [format_of(log) for log in sorted(folder.glob("log-*"))] == [1, 2]
    again = start()
    assert everything(again) == before and len(list(folder.glob("log-*"))) == 2
    again.run("backup", tmp_path / "copy")
    assert format_of(tmp_path / "copy") == 2


@pytest.mark.parametrize("folder, source", [("2", "data"), ("2", "all.backup"), ("2/effects", "data")])
def test_format_2_opens_whole(start, tmp_path, folder, source):
    """tests/formats/2 was written by release 2.0.0. It must never be made again."""
    if source == "data":
        shutil.copytree(FORMATS / folder / source, tmp_path / "znear-data")
    server = start() if source == "data" else start("--restore", FORMATS / folder / source)
    assert {
        name: "\n".join([space, fields, *rows]) + "\n" for name, (space, fields, rows) in everything(server).items()
    } == {path.name: path.read_text() for path in (FORMATS / folder / "expected").iterdir()}


def test_a_configuration_file_is_read_and_the_command_line_wins(start, tmp_path):
    (tmp_path / "znear.conf").write_bytes(b"\xef\xbb\xbf# comment\r\ndata = from-file\r\n  max-memory = 1K\r\n")
    start("--config", "znear.conf", "--max-memory", "1G").run("create", "a", "--geo")
    assert (tmp_path / "from-file").is_dir()


@pytest.mark.parametrize(
    "options",
    [
        ["--max-memory", "lots"],
        ["--threads", "0"],
        ["--nonsense"],
        ["--data"],
        ["stray"],
        ["--memory-only", "--data", "x"],
        ["--tls-cert", "x"],
        ["--config", "missing"],
        ["--token-file", "missing"],
        ["--tls-cert", "missing", "--tls-key", "missing"],
    ],
)
def test_wrong_options_are_wrong_usage(options, tmp_path):
    assert run_program("zneard", *options, cwd=tmp_path).returncode == 2


@pytest.mark.parametrize("harm", ["cut", "cut between sections", "zeroed", "removed"])
def test_a_log_that_loses_its_end_after_a_clean_stop_is_damaged(start, tmp_path, harm):
    server = start()
    server.run("create", "a", "--dim", "1")
    [log] = (tmp_path / "znear-data").glob("log-*")
    server.run("put", "a", "1", "1")
    server.stop()
    whole = log.read_bytes()
    between = whole.index(b"\4\0\0\0\2\0\0\0\0\0\0\0") - 4  # The put's section: of type 4, and the second.
    harmed = {"cut": whole[:-50], "cut between sections": whole[:between], "zeroed": whole[:-50] + bytes(50)}
    log.write_bytes(harmed[harm]) if harm in harmed else log.unlink()
    done = run_program("zneard", "--listen", "127.0.0.1:0", cwd=tmp_path)
    assert done.returncode == 1 and f"{log.name} is damaged" in done.stderr
    assert harm == "removed" or log.read_bytes() == harmed[harm]


def test_a_tail_that_is_trimmed_after_a_crash_is_kept(start, tmp_path):
    server = start()
    server.run("create", "a", "--dim", "1", "--ids", "text")
    server.run("put", "a", "first", "1")
    server.run("put", "a", "second", "1")
    server.kill()
    [log] = (tmp_path / "znear-data").glob("log-*")
    log.write_bytes(log.read_bytes().replace(b"second", b"sekond"))
    again = start()
    [trimmed] = (tmp_path / "znear-data").glob("trimmed-*")
    assert (
        again.ids("export", "a") == ["first"] and b"sekond" in trimmed.read_bytes() and trimmed.name in again.messages()
    )


def test_a_configuration_file_takes_long_lines_and_comments(start, tmp_path):
    folder = "./" * 600 + "far"
    (tmp_path / "znear.conf").write_text(f"[znear]\n; a comment\n\tdata: {folder} ; another\nthreads=1")
    start("--config", "znear.conf")
    assert (tmp_path / "far").is_dir()
    (tmp_path / "znear.conf").write_text("threads = 1\n\nthreads\n")
    assert "line 3: expected `name = value`" in run_program("zneard", "--config", "znear.conf", cwd=tmp_path).stderr
