"""Watches over HTTP, as JSON Lines and as server-sent events."""

import json

import pytest

from conftest import wait_for
from web import DESCRIPTION, check_against, fill, operation_of, resolve

import znear

EVENT_STREAM = {"Accept": "text/event-stream"}


def lines(response, count):
    found = [json.loads(response.readline()) for _ in range(count)]
    check_against(DESCRIPTION["components"]["responses"]["Events"], "application/x-ndjson", found)
    return found


def messages(response, count):
    """As an EventSource would give them."""
    found = []
    while len(found) < count:
        line, blank = response.readline().decode(), response.readline()
        assert blank == b"\n" and line.startswith(("data: ", ":"))
        found += [json.loads(line.removeprefix("data: "))] if line.startswith("data") else []
    return found


@pytest.mark.parametrize("headers, read", [({}, lines), (EVENT_STREAM, messages)])
def test_events_come_as_they_happen_until_the_index_is_dropped(web_server, web, visit, headers, read):
    fill(web, "a", 3)
    response = visit(web_server).open("GET", "/v1/indexes/a/watch?centre=0,0&radius=0.5&select=point", headers=headers)
    assert response.headers["Content-Type"] == ("text/event-stream" if headers else "application/x-ndjson")
    assert (response.headers["Cache-Control"], response.headers["X-Accel-Buffering"]) == ("no-store", "no")
    assert read(response, 2) == [{"event": "enter", "id": "0", "point": [0, 0]}, {"event": "synced"}]
    web.ask("POST", "indexes/a/points", {"rows": [{"id": "0", "point": [9, 0]}, {"id": "1", "point": [0, 0.5]}]})
    assert read(response, 2) == [
        {"event": "exit", "id": "0", "cause": "moved", "point": [9, 0]},
        {"event": "enter", "id": "1", "point": [0, 0.5], "consistent": True},
    ]
    web.ask("DELETE", "indexes/a")
    assert read(response, 1)[0]["error"]["code"] == "not_found" and response.read() == b""


def test_a_watch_of_the_nearest_follows_an_id(web_server, web, visit):
    fill(web, "a", 3)
    body = {"near_id": "0", "k": 1, "within": 5, "where": "id != $1", "parameters": [1], "moves": True}
    check_against(operation_of("POST", "/v1/indexes/a/watch")["requestBody"], "application/json", [body])
    response = visit(web_server).open("POST", "/v1/indexes/a/watch", body)
    assert lines(response, 2) == [{"event": "enter", "id": "2", "distance": 2}, {"event": "synced"}]
    web.ask("PUT", "indexes/a/points/2", {"point": [3, 0]})
    assert lines(response, 1) == [{"event": "move", "id": "2", "distance": 3, "consistent": True}]


def test_a_watch_of_zones_names_each_events_zone(web_server, web, visit):
    fill(web, "a", 2)
    with znear.connect(web_server.address) as client:
        client.zones("z").create(2).put(7, znear.Ball([1, 0], 0.5))
    response = visit(web_server).open("GET", "/v1/indexes/a/watch?zones=z")
    assert lines(response, 2) == [{"event": "enter", "zone": "7", "id": "1"}, {"event": "synced"}]


def test_only_the_last_event_of_a_long_write_is_consistent(web_server, web, visit):
    count = 30_000
    fill(web, "a", 0)
    response = visit(web_server).open("GET", "/v1/indexes/a/watch")
    assert lines(response, 1) == [{"event": "synced"}]
    web.ask("POST", "indexes/a/points", {"rows": [{"point": [i, 0]} for i in range(count)]})
    found = [json.loads(response.readline())]
    while "consistent" not in found[-1]:
        found.append(json.loads(response.readline()))
    assert sorted(int(line["id"]) for line in found if "id" in line) == list(range(count))


def test_a_wrong_watch_gets_a_status_and_plain_json(web):
    fill(web, "a", 1)
    for headers in {}, EVENT_STREAM:
        assert web.refusal("GET", "indexes/none/watch", headers=headers)[0] == 404
        for query in "where=id+>", "k=2", "zones=", "point=0,0&low=0,0&high=1,1", "limit=1":
            assert web.refusal("GET", f"indexes/a/watch?{query}", headers=headers)[0] == 400, query
    assert web.refusal("POST", "indexes/a/watch", {"centres": [[0, 0]], "radius": 1})[0] == 400
    assert web.refusal("GET", "indexes/a/watch", headers={**EVENT_STREAM, "Origin": "http://other.example"})[0] == 403


def test_a_quiet_watch_has_heartbeats_and_lasts_until_its_client_leaves(start, visit):
    server = start("--memory-only", "--http", "127.0.0.1:0", "--idle-timeout", 1, "--request-timeout", 1)
    fill(visit(server), "a", 0)
    reader, browser = visit(server), visit(server)
    response = reader.open("GET", "/v1/indexes/a/watch")
    stream = browser.open("GET", "/v1/indexes/a/watch", headers=EVENT_STREAM)
    assert lines(response, 5) == [{"event": "synced"}] + [{"event": "heartbeat"}] * 4
    web = visit(server)
    web.ask("PUT", "indexes/a/points/7", {"point": [0, 0]})
    assert [message["event"] for message in messages(stream, 2)] == ["synced", "enter"]
    for each in response, stream, reader, browser:
        each.close()
    wait_for(lambda: web.metrics()["znear_connections"] == 1)


def test_a_server_that_stops_says_so(start, visit):
    server = start("--memory-only", "--http", "127.0.0.1:0")
    fill(visit(server), "a", 0)
    response = visit(server).open("GET", "/v1/indexes/a/watch")
    assert lines(response, 1) == [{"event": "synced"}]
    server.stop()
    assert lines(response, 1)[0]["error"]["code"] == "unavailable"


def test_only_a_watch_takes_a_token_in_its_url_and_only_one_that_cannot_write(start, visit, tmp_path):
    writer, reader = "w" * 32, "r" * 32
    (tmp_path / "tokens").write_text(f"{writer}\n{reader} read-only\n")
    (tmp_path / "tokens").chmod(0o600)
    server = start("--memory-only", "--http", "127.0.0.1:0", "--token-file", "tokens")
    fill(visit(server, headers={"Authorization": f"Bearer {writer}"}), "a", 0)
    web = visit(server)
    assert web.refusal("GET", "indexes/a/watch")[0] == 401
    assert web.refusal("GET", f"indexes/a/watch?access_token={'x' * 32}")[0] == 401
    assert web.refusal("GET", f"indexes/a/watch?access_token={writer}")[0] == 403
    assert web.refusal("GET", f"indexes/a/range?access_token={reader}")[0] == 401
    assert "access_token" in [
        resolve(each)["name"] for each in operation_of("GET", "/v1/indexes/a/watch")["parameters"]
    ]
    response = web.open("GET", f"/v1/indexes/a/watch?access_token={reader}", headers=EVENT_STREAM)
    assert messages(response, 1) == [{"event": "synced"}] and reader not in server.messages()
