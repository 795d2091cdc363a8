"""The image's entry point and health check, with the Dockerfile's environment. `image` tests the image itself."""

import re
import shutil

import pytest

from conftest import AS_ZNEAR, CITIES, ROOT, STATE, attempt, nearest_city, run, serving

IMAGE = dict(re.findall(r"(ZNEAR_\w+)=(\S+)", (ROOT / "Dockerfile").read_text()))
SECRETS = STATE / "secrets"


@pytest.fixture(autouse=True)
def scripts():
    run("install", "-t", "/usr/bin", *(ROOT / "deploy/container").iterdir())


def healthy(env):
    return attempt("znear-health", env=env).returncode == 0


def test_the_first_start_makes_secrets_that_last_and_are_not_logged():
    env = {**IMAGE, "ZNEAR_TLS_NAMES": "*.znear.invalid,127.0.0.2"}
    assert not healthy(env)
    with serving("znear-start", env=env) as server:
        assert healthy(env)
        run("znear", "load", "cities", CITIES, env=env)
        run("znear", "list", "--server", "127.0.0.2:7411", env=env)
        assert attempt("znear", "list", "--server", "127.0.0.3:7411", env=env).returncode == 1
        assert attempt("znear", "list", env={**env, "ZNEAR_TOKEN_FILE": ""}).returncode == 1
        made = {path.name: path.read_text() for path in SECRETS.iterdir()}
        assert set(made) == {"token", "cert.pem", "key.pem"}
        assert [line for text in made.values() for line in text.splitlines() if line in server.log.read_text()] == []
    assert [path for path in SECRETS.iterdir() if path.stat().st_mode & 0o077] == []
    with serving("znear-start", "--threads", 1, env=env):
        assert nearest_city(env=env) == "Paris"
    assert {path.name: path.read_text() for path in SECRETS.iterdir()} == made


def test_given_secrets_are_used_and_none_are_made():
    token, cert, key = (STATE / name for name in ("token", "cert", "key"))
    token.write_text("a-token-of-the-user")
    run(*"openssl req -x509 -nodes -subj /CN=elsewhere -newkey rsa:2048".split(), "-keyout", key, "-out", cert)
    shutil.chown(key, "znear")
    env = {**IMAGE, "ZNEAR_TOKEN_FILE": token, "ZNEAR_TLS_CERT": cert, "ZNEAR_TLS_KEY": key}
    options = ["--token-file", token, f"--tls-cert={cert}", "--tls-key", key, "--memory-only"]
    for words, env in ([], env), (options, IMAGE):
        with serving("znear-start", *words, env=env):
            assert healthy(env) and "elsewhere" in attempt("znear-health", env=env).stderr
        assert not SECRETS.exists()


def test_a_missing_secret_stops_the_start():
    done = attempt(*AS_ZNEAR, "znear-start", env={**IMAGE, "ZNEAR_TOKEN_FILE": STATE / "mistyped"})
    assert done.returncode == 2 and "mistyped" in done.stderr and not (STATE / "mistyped").exists()


def test_going_without_tls_must_be_asked_for_twice():
    env = {**IMAGE, "ZNEAR_TLS_CERT": ""}
    assert "--insecure" in attempt(*AS_ZNEAR, "znear-start", env=env).stderr
    assert not healthy(env)
    with serving("znear-start", "--insecure", env=env):
        assert healthy(env)


def test_other_commands_run_in_place_of_the_server():
    assert run("znear-start", "znear", "version", env=IMAGE).startswith("znear ")
    assert run("znear-start", "--version", env=IMAGE).startswith("zneard ")
    assert not SECRETS.exists()
