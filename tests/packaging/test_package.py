"""The Debian package and its service."""

import os
import re
import signal
from pathlib import Path

from conftest import CITIES, CONFIG, STATE, UNIT, attempt, install, nearest_city, run, service_command, serving

ENABLED = Path("/etc/systemd/system/multi-user.target.wants/zneard.service")


def test_the_service_answers_on_loopback_alone(service):
    run("znear", "load", "cities", CITIES)
    assert nearest_city() == "Paris"
    assert [line.split()[3] for line in run("ss", "-Hltn").splitlines()] == ["127.0.0.1:7411"]
    assert (STATE.owner(), STATE.stat().st_mode & 0o777) == ("znear", 0o700)


def test_an_upgrade_keeps_the_settings_and_a_purge_keeps_the_data():
    with serving(*service_command()):
        run("znear", "load", "cities", CITIES)
    assert ENABLED.is_symlink()
    ENABLED.unlink()
    settings = CONFIG.read_text() + "threads = 1\n"
    CONFIG.write_text(settings)
    install()
    assert CONFIG.read_text() == settings and not ENABLED.is_symlink()

    assert f"{STATE} is kept" in run("dpkg", "--purge", "--no-triggers", "znear")
    assert not CONFIG.parent.exists() and not Path("/usr/bin/zneard").exists()
    install()
    with serving(*service_command(), notify="/run/notify"):
        assert nearest_city() == "Paris"


def test_a_purge_without_data_leaves_no_folder_or_link():
    run("dpkg", "--purge", "--no-triggers", "znear")
    assert not STATE.exists() and not ENABLED.is_symlink()


def test_the_package_depends_on_every_library_it_loads():
    depends = re.findall(r"(?:^|, )([^ ,]+)", run("dpkg-query", "-W", "-f", "${Depends}", "znear"))
    needed = set(re.findall(r"NEEDED +(\S+)", run("objdump", "-p", "/usr/bin/znear", "/usr/bin/zneard")))
    provided = {Path(line).name for line in run("dpkg", "--listfiles", *depends).splitlines()}
    assert needed and needed <= provided


def test_systemd_accepts_the_unit_and_finds_it_confined():
    done = attempt("systemd-analyze", "verify", "--recursive-errors=no", UNIT)
    assert (done.returncode, done.stderr) == (0, "")
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", UNIT)


def system_calls(names):
    """Expands systemd's @groups."""
    calls = {name for name in names if name[0] != "@"}
    for group in set(names) - calls:
        calls |= system_calls(re.findall(r"^ +([@\w-]+)$", run("systemd-analyze", "syscall-filter", group), re.M))
    return calls


def test_the_daemon_stays_within_the_filters_of_the_unit():
    unit = UNIT.read_text()
    allowed = set()
    for denied, names in re.findall(r"^SystemCallFilter=(~?)(.*)", unit, re.M):
        allowed = (set.difference if denied else set.union)(allowed, system_calls(names.split()))
    families = re.search(r"^RestrictAddressFamilies=(.*)", unit, re.M)[1].split()

    folder = STATE / "test"
    folder.mkdir()
    token, cert, key, trace = (folder / name for name in ("token", "cert", "key", "trace"))
    token.write_text(os.urandom(16).hex())
    run(*"openssl req -x509 -nodes -subj /CN=localhost -newkey rsa:2048".split(), "-keyout", key, "-out", cert)
    run("chown", "-R", "znear", folder)
    options = ["--token-file", token, "--tls-cert", cert, "--tls-key", key, "--snapshot-after", "1K"]
    client = {"ZNEAR_SERVER": "localhost:7411", "ZNEAR_TOKEN_FILE": token, "ZNEAR_TLS_CA": cert}

    # The second start recovers what the first wrote. With -D the daemon keeps the process id.
    for _ in range(2):
        with serving("strace", "-DfAo", trace, *service_command(), *options) as server:
            run("znear", "load", "cities", CITIES, env=client)
            os.kill(server.pid, signal.SIGHUP)
            assert nearest_city(env=client) == "Paris"
            for words in ["stream", "cities", "0,0"], ["backup", "copy"], ["delete", "cities", 14256]:
                run("znear", *words, env=client)

    calls = trace.read_text()
    used = set(re.findall(r"^\d+ +(\w+)\(", calls, re.M))
    assert {"accept4", "fdatasync", "unlinkat"} <= used
    assert used - allowed == set()
    assert set(re.findall(r" socket\((\w+)", calls)) <= set(families)
    assert "PROT_WRITE|PROT_EXEC" not in calls


def options_in(text):
    return set(re.findall(r"^ +(--?[a-z][\w-]*)", text, re.M))


def commands():
    names = re.findall(r"^  ([a-z]+)", run("znear", "help"), re.M)
    assert "nearest" in names
    return names


def manual(page):
    path = f"/usr/share/man/{page}.gz"
    # The pages have no date, which would make builds differ.
    assert [
        line for line in attempt("mandoc", "-Tlint", "-Wwarning", path).stdout.splitlines() if "date" not in line
    ] == []
    return re.sub(".\b", "", run("mandoc", "-Tascii", "-Owidth=300", path))


def test_the_manual_pages_say_all_that_the_help_does():
    helps = [(run("zneard", "--help"), manual("man8/zneard.8"))]
    page = manual("man1/znear.1")
    helps += [(run("znear", "help", name), page) for name in commands()]
    for text, page in helps:
        for line in re.findall(r"^  -.*|^Usage: znear .*", text, re.M):
            assert " ".join(line.removeprefix("Usage:").replace("`", "").split()) in " ".join(page.split())


def completions(*words):
    script = """
        source /usr/share/bash-completion/completions/$1
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        $(complete -p "$1" | cut -d ' ' -f 3) "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    return set(run("bash", "-c", script, "bash", *words).split())


def test_completion_follows_the_help(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file.csv").touch()
    assert completions("znear", "") == completions("znear", "help", "") == set(commands())
    assert completions("znear", "--server", "host:1", "nea") == {"nearest"}
    for name in commands():
        assert completions("znear", name, "-") == options_in(run("znear", "help", name))
    assert completions("znear", "polytope", "") == {"create", "contains", "shoot"}
    assert completions("znear", "create", "a", "--ids", "") == {"int", "text"}
    assert completions("znear", "create", "a", "--ids", "=", "t") == {"text"}
    assert completions("znear", "load", "a", "--geo", "f") == {"folder", "file.csv"}
    assert completions("znear", "load", "a", "--dim", "") == completions("znear", "drop", "") == set()
    assert completions("zneard", "") == options_in(run("zneard", "--help"))
    assert completions("zneard", "--data", "") == {"folder"}
