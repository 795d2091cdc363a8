"""The JSON API: it answers as the binary protocol does, and as its description says."""

import json
import random
import socket
import struct
from urllib.parse import quote

import pytest

from conftest import wait_for
from web import DESCRIPTION, fill

AWKWARD = '<script>"a\\b"/../%41 +?&#é\u2028😀'


def ids(rows):
    return [row["id"] for row in rows if "id" in row]


@pytest.fixture
def cities(web):
    web.ask("PUT", "indexes/cities", {"metric": "geo", "ids": "text"})
    rows = [
        {"id": "paris", "point": [48.853, 2.349], "fields": {"people": 2138551, "country": "FR"}},
        {"id": "lyon", "point": [45.748, 4.847], "fields": {"people": 522969, "country": "FR", "share": 0.5}},
        {"id": "sydney", "point": [-33.868, 151.207], "fields": {"people": 5231147, "share": 2}},
    ]
    assert web.ask("POST", "indexes/cities/points", {"rows": rows})["applied"] == 3
    return web


def test_indexes_are_created_described_listed_and_dropped(web):
    fields = [{"name": "n", "type": "int", "indexed": True}]
    assert web.ask("PUT", "indexes/a%3Ab", {"dimension": 3, "metric": "minkowski", "p": 3, "fields": fields}) == {}
    web.ask("PUT", "indexes/f", {"dimension": 20, "kind": "forest", "tuning": {"trees": 3, "variant": "reflection"}})
    info = web.ask("GET", "indexes/a:b")
    assert [info[key] for key in ("name", "metric", "p", "fields", "ids")] == ["a:b", "minkowski", 3, fields, "int"]
    listed = web.ask("GET", "indexes")["indexes"]
    assert listed[0] == info and listed[1]["tuning"] == {"trees": 3, "variant": "reflection"}
    assert web.refusal("PUT", "indexes/f", {"dimension": 2})[0] == 409
    web.ask("DELETE", "indexes/f")
    assert web.refusal("GET", "indexes/f") == web.refusal("GET", "indexes/f/range") == (404, "there is no index 'f'")
    assert "kind:forest" in web.ask("GET", "server")["features"]
    assert json.loads(web.fetch("GET", "/v1/openapi.json").text) == DESCRIPTION


def test_searches_agree_with_the_binary_protocol_to_the_bit(web, web_server, connect):
    chance = random.Random(1)
    points = [[chance.gauss(0, 1) * 10 ** chance.randint(-20, 20) for _ in range(3)] for _ in range(500)] + [[-0.0] * 3]
    web.ask("PUT", "indexes/a", {"dimension": 3})
    assert web.ask("POST", "indexes/a/points", {"rows": [{"point": point} for point in points]})["first_id"] == "0"
    flat = {"coordinates": sum(points, []), "dimension": 3}
    rows = connect(web_server).ask(index="a", nearest={"points": flat, "k": 20}).rows
    answer = web.ask("POST", "indexes/a/nearest", {"points": points, "k": 20, "select": ["point"]})
    results = [row for query in answer["queries"] for row in query["results"]]
    assert [(int(row["id"]), row["distance"]) for row in results] == list(zip(rows.ids, rows.distances))
    assert all(struct.pack("3d", *row["point"]) == struct.pack("3d", *points[int(row["id"])]) for row in results)
    assert len(answer["queries"]) == 501 and answer["guarantee"] == {"kind": "exact"}


@pytest.mark.parametrize("count", [3, 300])
def test_answers_that_are_printed_off_the_event_loop_are_whole(web, count):
    web.ask("PUT", "indexes/wide", {"dimension": 1})
    rows = [{"id": i, "point": [float(i)], "fields": {"text": f"{i:04}" * 2000}} for i in range(count)]
    web.ask("POST", "indexes/wide/points", {"rows": rows})
    wanted = [(str(row["id"]), row["fields"]) for row in rows]
    search = {"point": [0], "k": count, "select": ["fields"]}
    for path, arguments in ("nearest", search), ("get", {"ids": list(range(count))}):
        found = web.ask("POST", f"indexes/wide/{path}", arguments)["results"]
        assert [(row["id"], row["fields"]) for row in found] == wanted
    *lines, end = web.ask("POST", "indexes/wide/stream", search)
    assert [(row["id"], row["fields"]) for row in lines] == wanted
    assert end["count"] == count


def test_a_search_takes_its_arguments_from_the_url(cities):
    def nearest(**query):
        return cities.ask("GET", "indexes/cities/nearest", **query)

    (found,) = nearest(point="48.85,2.35", k=1)["results"]
    assert found == {"id": "paris", "distance": pytest.approx(341.5, abs=0.1)}
    assert ids(nearest(point="48.85,2.35", within=5e5)["results"]) == ["paris", "lyon"]
    assert ids(nearest(point="48.853,2.349", within=0)["results"]) == ["paris"]
    assert ids(nearest(point="0,0", where="country = $1 and people < $2", parameters='["FR", 1e6]')["results"]) == [
        "lyon"
    ]
    (found,) = nearest(near_id="paris", k=1, select="point", fields="country")["results"]
    assert (found["point"], found["fields"]) == ([45.748, 4.847], {"country": "FR"})
    page = nearest(point="48,2", k=2, paged="true")
    assert ids(nearest(point="48,2", k=2, after=page["after"])["results"]) == ["sydney"]
    assert nearest(point="0,0", eps=0.5)["guarantee"] == {"kind": "factor", "bound": 1.5}


def test_a_search_shows_its_work(web):
    fill(web, "a", 1000)
    answer = web.ask("GET", "indexes/a/nearest", point="500,0", k=1, select="stats,blocks")
    assert 0 < answer["stats"]["points_examined"] < 1000
    assert any(block["low"][0] <= 500 <= block["high"][0] for block in answer["blocks"])
    first, *rows, last = web.ask("GET", "indexes/a/stream", point="0,0", k=2, select="stats,blocks")
    assert first["blocks"] and ids(rows) == ["0", "1"] and last["stats"]["blocks_examined"] > 0


def test_vector_kinds_take_a_recall_or_a_budget(web):
    chance = random.Random(2)
    rows = [{"point": [chance.random() for _ in range(20)]} for _ in range(3000)]
    web.ask("PUT", "indexes/v", {"dimension": 20, "kind": "forest"})
    web.ask("POST", "indexes/v/points", {"rows": rows})

    def guarantee(**effort):
        return web.ask("POST", "indexes/v/nearest", {"point": [0.5] * 20, **effort})["guarantee"]

    wait_for(lambda: guarantee(checks=64) == {"kind": "budget", "bound": 64})
    assert "recall" in web.refusal("POST", "indexes/v/nearest", {"point": [0.5] * 20, "recall": 2})[1]


def test_updates_set_only_what_each_row_gives(cities):
    rows = [
        {"id": "paris", "fields": {"country": None}},
        {"id": "lyon", "fields": {"people": 1}},
        {"id": "nowhere", "fields": {"people": 2}},
        {"id": "sydney", "point": [1, 2], "expires_at": 2**42},
    ]
    written = cities.ask("PATCH", "indexes/cities/points", {"rows": rows})
    assert written == {"applied": 3, "skipped_rows": [], "missing_rows": [2]}
    paris, lyon, sydney = cities.ask("GET", "indexes/cities/get", ids="paris,lyon,nowhere,sydney")["results"]
    assert paris["fields"] == {"people": 2138551} and lyon["fields"] == {"people": 1, "country": "FR", "share": 0.5}
    assert (sydney["point"], sydney["expires_at"], repr(sydney["fields"]["share"])) == ([1, 2], 2**42, "2.0")


def test_conditions_and_deletes(cities):
    paris = "indexes/cities/points/paris"
    assert cities.ask("PUT", paris, {"point": [0, 0], "if_absent": True})["skipped_rows"] == [0]
    stale = {"rows": [{"id": "paris", "fields": {"people": 5}}], "if_newer": "people"}
    assert cities.ask("PATCH", "indexes/cities/points", stale)["skipped_rows"] == [0]
    assert (
        cities.ask("PATCH", paris, {"ttl_ms": 10**9})["applied"] == 1 and cities.ask("GET", paris)["expires_at"] > 0
    )
    assert cities.ask("DELETE", paris, where="people < 5")["skipped_rows"] == [0]
    assert cities.ask("DELETE", paris)["applied"] == 1 and cities.refusal("GET", paris)[0] == 404
    assert cities.ask("POST", "indexes/cities/delete", {"ids": []})["applied"] == 0
    assert cities.ask("POST", "indexes/cities/delete", {"centre": [45, 5], "radius": 1e6})["applied"] == 1
    assert ids(cities.ask("GET", "indexes/cities/range")) == ["sydney"]


def test_an_update_can_ask_for_the_position_that_it_read(cities):
    paris, points = "indexes/cities/points/paris", "indexes/cities/points"
    read = cities.ask("GET", paris)["point"]
    assert cities.ask("PATCH", paris, {"point": [1, 2], "if_at": read})["applied"] == 1
    assert cities.refusal("PATCH", paris, {"point": [3, 4], "if_at": read})[0] == 409
    rows = [{"id": "paris", "point": [5, 6], "if_at": at} for at in (read, [1, 2], [1, 2], [5, 6])]
    rows += [{"id": "lyon", "point": [7, 8]}, {"id": "nowhere", "point": [0, 0], "if_at": [0, 0]}]
    assert cities.ask("PATCH", points, {"rows": rows}) == {"applied": 3, "skipped_rows": [0, 2], "missing_rows": [5]}
    for method, more in (
        ("PUT", {}),
        ("PATCH", {"upsert": True}),
        ("PATCH", {"if_at": [5]}),
        ("PATCH", {"if_at": [91, 0]}),
    ):
        assert cities.refusal(method, paris, {"point": [0, 0], "if_at": [5, 6], **more})[0] == 400
    assert cities.ask("GET", paris)["point"] == [5, 6]


def test_a_patch_of_one_point_fails_if_it_does_not_apply(cities):
    paris, nowhere = "indexes/cities/points/paris", "indexes/cities/points/nowhere"
    before = cities.ask("GET", paris)
    for condition in {"if_newer": "people"}, {"where": "people < $1", "parameters": [9]}:
        for upsert in False, True:
            body = {"point": [0, 0], "fields": {"people": 5}, "upsert": upsert, **condition}
            assert cities.refusal("PATCH", paris, body)[0] == 409
            assert json.loads(cities.fetch("PATCH", f"/v1/{paris}", body).text)["error"]["code"] == "condition_failed"
        assert cities.refusal("PATCH", nowhere, {"fields": {"people": 5}, **condition}) == (404, "no point has this id")
    assert cities.ask("GET", paris) == before and cities.refusal("GET", nowhere)[0] == 404
    assert cities.ask("PATCH", nowhere, {"point": [0, 0], "upsert": True})["applied"] == 1
    cities.ask("PATCH", nowhere, {"expires_at": 10**12})
    assert cities.refusal("PATCH", nowhere, {"point": [1, 1]})[0] == 404


def test_a_mixed_batch_is_ordered_conditional_and_atomic(web):
    fill(web, "a", 4)
    moves = [{"id": 9, "fields": {"n": 1}}, {"id": 1, "point": [7, 7]}, {"id": 50, "point": [0, 0]}]
    changes = [
        {"action": "put", "rows": [{"id": 0, "point": [5, 5]}, {"id": 9, "point": [9, 0]}], "if_absent": True},
        {"action": "update", "rows": moves, "ttl_ms": 10**9},
        {"action": "delete", "ids": [2, 9], "where": "n = $1", "parameters": [1]},
        {"action": "put", "rows": [{"point": [20, 0]}, {"point": [21, 0]}]},
        {"action": "delete", "centre": [21, 0], "radius": 0},
        {"action": "update", "rows": [{"id": 30, "point": [30, 0]}], "upsert": True},
    ]
    written = web.ask("POST", "indexes/a/write", {"changes": changes, "timeout_ms": 20000})
    first = written.pop("first_id")
    assert written == {"applied": 8, "skipped_rows": [0, 5], "missing_rows": [4]}

    def stored():
        rows = web.ask("GET", "indexes/a/range", select="point,expiry")[:-1]
        return {row["id"]: (row["point"][0], row["expires_at"] > 0) for row in rows}

    wanted = {"0": (0, False), "1": (7, True), "2": (2, False), "3": (3, False), "30": (30, False), first: (20, False)}
    assert stored() == wanted
    for wrong, reason in [
        (7, "change 1: it is not an object"),
        ({"ids": [1]}, "change 1: `action` is missing"),
        ({"action": "drop"}, "change 1: `action` takes one of: put update delete"),
        ({"action": "delete"}, "change 1: say what to delete"),
        ({"action": "put", "rows": [{"id": 1}]}, "change 1: row 0: `point` is missing"),
        ({"action": "put", "rows": [], "upsert": True}, "change 1: `upsert` is not an argument"),
        ({"action": "delete", "ids": [1], "timeout_ms": 9}, "change 1: `timeout_ms` is not an argument"),
        ({"action": "update", "rows": [{"id": 1, "fields": {"n": "text"}}]}, "'n'"),
    ]:
        status, message = web.refusal("POST", "indexes/a/write", {"changes": [{"action": "delete", "ids": [0]}, wrong]})
        assert status == 400 and reason in message
    assert web.refusal("POST", "indexes/a/write", {}) == (400, "`changes` is missing")
    assert web.refusal("POST", "indexes/a/write", {"changes": [], "x": 1}) == (400, "`x` is not an argument here")
    assert web.ask("POST", "indexes/a/write", {"changes": []})["applied"] == 0 and stored() == wanted


def test_center_is_refused_with_its_spelling(cities):
    for request in [
        ("GET", "indexes/cities/range?center=0,0&radius=1"),
        ("GET", "indexes/cities/nearest?point=0,0&center=0,0&radius=1"),
        ("GET", "indexes/cities/watch?center=0,0&radius=1"),
        ("POST", "indexes/cities/total", {"centers": [[0, 0]], "radius": 1}),
        ("POST", "indexes/cities/delete", {"center": [0, 0], "radius": 1}),
        ("PUT", "indexes/cities/points/a", {"point": [0, 0], "region": {"center": [0, 0], "radius": 1}}),
    ]:
        status, message = cities.refusal(*request)
        assert status == 400 and "spelled `centre" in message


def test_ids_and_texts_come_back_as_they_were(cities):
    path, fields = f"indexes/cities/points/{quote(AWKWARD, safe='')}", {"note": AWKWARD + "\0\n\x1f", "n": -(2**63)}
    cities.ask("PUT", path, {"point": [1, 2], "fields": fields})
    row = cities.ask("GET", path)
    assert (row["id"], row["fields"]) == (AWKWARD, fields)
    fill(cities, "a", 0)
    cities.ask("PUT", f"indexes/a/points/{2**64 - 1}", {"point": [1, 2]})
    assert ids(cities.ask("GET", "indexes/a/range")) == [str(2**64 - 1)]


def test_ranges_list_sample_and_total(cities):
    def total(**body):
        return cities.ask("POST", "indexes/cities/total", body)

    assert total()["count"] == 3 and total(low=[40, 0], high=[50, 10], outside=True)["count"] == 1
    balls = {"centres": [[48, 2], [0, 0], [-33, 151]], "radii": [5e5, 1, 5e5]}
    assert [each["value"] for each in total(**balls, aggregate="max", field="people")["totals"]] == [
        2138551,
        None,
        5231147,
    ]
    *rows, last = cities.ask("POST", "indexes/cities/range", balls)
    assert sorted((row["query"], row["id"]) for row in rows) == [(0, "lyon"), (0, "paris"), (2, "sydney")]
    assert last == {"end": True, "count": 3, "guarantee": {"kind": "exact"}}
    fill(cities, "a", 5000)
    sampled = sorted(map(int, ids(cities.ask("GET", "indexes/a/range", sample=100))))
    assert 50 <= len(sampled) <= 150 and sampled[0] < 500 and sampled[-1] > 4500


def test_polytopes(web):
    web.ask("PUT", "polytopes/box", {"halfspaces": [[1, 0, 1], [-1, 0, 1], [0, 1, 1], [0, -1, 1]], "eps": 0.01})
    assert web.ask("GET", "indexes/box")["polytope"]["halfspaces"] == 4
    assert web.ask("POST", "polytopes/box/contains", {"points": [[0, 0], [2, 0]]}) == {"inside": [True, False]}
    exits = web.ask("GET", "polytopes/box/shoot", origin="0,0", direction="0,1")["exits"]
    assert exits == [{"distance": 1, "halfspace": 2}]
    assert web.refusal("POST", "indexes/box/range", {}) == (400, "'box' is a polytope, not an index of points")


REFUSALS = [
    ("GET", "cities/nearest?point=1,2&kk=1", None, "`kk` is not an argument"),
    ("GET", "cities/nearest?point=1,2&k=1&k=2", None, "`k` is given twice"),
    ("GET", "cities/nearest?point=1,2&k=-1", None, "`k` takes a whole number"),
    ("GET", "cities/nearest?point=1,nan", None, "`point` takes numbers"),
    ("GET", "cities/nearest?point=1,2,3", None, "lat and lon"),
    ("GET", "cities/nearest?point=91,2", None, "latitude"),
    ("GET", "cities/nearest?point=1,2&select=all", None, "one of: point fields"),
    ("GET", "cities/nearest?point=1,2&%ff%0a=1", None, "`??` is not"),
    ("GET", "cities/nearest?point=%2", None, "hexadecimal"),
    ("GET", "cities/stream", None, "one point"),
    ("GET", f"a/points/{2**64}", None, "`id` takes a whole number"),
    ("PUT", "cities/points/%ff", {"point": [1, 2]}, "UTF-8"),
    ("POST", "cities/nearest?k=1", {"point": [1, 2]}, "go in the body"),
    ("POST", "cities/nearest", b'{"point": [1, 2', "cannot be read as JSON"),
    ("POST", "cities/nearest", b"[" * 100_000, "cannot be read as JSON"),
    ("POST", "cities/nearest", [], "must be a JSON object"),
    ("POST", "a/nearest", {"points": [[1, 2], [1]]}, "row 1"),
    ("POST", "a/points", {"rows": [{"point": [1, 2]}, {"id": "1", "point": [1, 2]}]}, "row 1: either"),
    ("POST", "a/points", {"rows": [{"point": [1, 2], "colour": 1}]}, "`colour`"),
    ("POST", "a/points", {"rows": [{"point": [1, 2], "fields": {"f": value}} for value in (1, "a")]}, "both"),
    ("POST", "a/points", {"rows": [{"point": [1, 2], "fields": {"f": value}} for value in (0.5, 2**60)]}, "both"),
    ("PUT", "a/points/1", {"point": [1, 2], "fields": {"f": True}}, "a number, a text or null"),
    *(("POST", "cities/delete", body, "say what") for body in ({}, {"where": ""}, {"outside": True})),
    ("POST", "cities/delete", {"ids": None, "where": "people > 0"}, "`ids` takes a list"),
    ("POST", "cities/delete", {"centres": [], "where": "people > 0"}, "`centres` is empty"),
]


def test_bad_input_is_named_and_changes_nothing(cities):
    fill(cities, "a", 0)
    kept = cities.connection.sock
    for method, target, body, words in REFUSALS:
        status, message = cities.refusal(method, "indexes/" + target, body)
        assert status == 400 and words in message, (target, message)
    assert cities.refusal("GET", "indexes/cities/nearest?point=1,2&k=2000000")[0] == 413
    assert cities.refusal("GET", "nothing")[0] == 404
    response = cities.fetch("DELETE", "/v1/indexes/cities/points")
    assert (response.status, response.headers["Allow"]) == (405, "POST, PATCH")
    assert [index["points"] for index in cities.ask("GET", "indexes")["indexes"]] == [0, 3]
    assert cities.connection.sock is kept


WIDE_ROWS = 16_000


def fill_wide(web):
    """The listing is 14 MB, which is more than sockets hold."""
    fill(web, "a", 0)
    rows = [{"point": [i, 0], "fields": {"t": "x" * 800}} for i in range(WIDE_ROWS)]
    assert web.status("POST", "/v1/indexes/a/points", {"rows": rows}) == 200


def stall(reader, watcher):
    """Opens a stream, and reads none of it until the server has stopped sending."""
    response = reader.open("GET", "/v1/indexes/a/stream?point=0,0&select=fields")
    seen = [-1]
    wait_for(lambda: seen.append(watcher.metrics()["znear_streamed_rows_total"]) or seen[-10:] == seen[-1:] * 10)
    return response, seen[-1]


def test_a_stream_waits_for_its_reader_delays_no_one_and_ends_when_that_leaves(start, visit):
    server = start("--memory-only", "--http", "127.0.0.1:0", "--threads", 1)
    web, slow, leaving = visit(server), visit(server), visit(server)
    fill_wide(web)
    response, sent = stall(slow, web)
    assert sent < WIDE_ROWS
    abandoned, _ = stall(leaving, web)
    assert web.metrics()["znear_streams"] == 2
    abandoned.close(), leaving.close()
    wait_for(lambda: web.metrics()["znear_streams"] == 1)
    assert web.ask("POST", "indexes/a/delete", {"where": "id > 0"})["applied"] == WIDE_ROWS - 1
    *lines, last = response.read().splitlines()
    assert [int(line.split(b'"')[3]) for line in lines] == list(range(WIDE_ROWS)) and json.loads(last)["end"]
    assert ids(slow.ask("GET", "indexes/a/range")) == ["0"]


def test_a_stream_that_is_cut_short_says_so(start, visit):
    server = start("--memory-only", "--http", "127.0.0.1:0", "--pinned-memory", "64K")
    web, slow, stuck = visit(server), visit(server), visit(server)
    fill_wide(web)
    response, _ = stall(slow, web)
    stall(stuck, web)
    web.ask("POST", "indexes/a/delete", {"where": "id >= 0"})
    wait_for(lambda: web.metrics()["znear_streams"] == 0)
    assert json.loads(response.read().splitlines()[-1])["error"]["code"] == "limit"
    server.stop()  # with one response still unread


def test_a_long_search_ends_at_its_deadline_or_when_its_client_leaves(web, web_server):
    chance = random.Random(3)
    points = [[round(chance.random(), 2) for _ in range(16)] for _ in range(8000)]
    web.ask("PUT", "indexes/a", {"dimension": 16, "metric": "minkowski", "p": 2.5})
    web.ask("POST", "indexes/a/points", {"rows": [{"point": point} for point in points]})
    assert web.refusal("POST", "indexes/a/nearest", {"points": points, "timeout_ms": 20})[0] == 504
    body = json.dumps({"points": points}).encode()
    head = "POST /v1/indexes/a/nearest HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", web_server.http_port)) as client:
        client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        ticks = web_server.cpu_ticks()
        wait_for(lambda: web_server.cpu_ticks() > ticks + 30)
        assert ids(web.ask("GET", "indexes/a/nearest", near_id=0, k=1)["results"])
    wait_for(lambda: web.metrics()["znear_connections"] == 1)
    assert web.metrics()['znear_requests_total{operation="nearest"}'] == 2


def test_rules_on_values_are_the_same_behind_every_interface(web_server, web, connect):
    wire = connect(web_server)
    wire.ask(index="s", create={"dimension": 2, "kind": "shifted"})
    points = {"coordinates": [i * 7919 % 1009 for i in range(6000)], "dimension": 2}
    wire.ask(index="s", write={"changes": [{"points": points}]})
    wait_for(lambda: wire.ask(index="s", nearest={"points": {"coordinates": [1, 2]}}).rows.bound > 1)
    assert web.ask("GET", "indexes/s/nearest", point="1,2")["guarantee"]["kind"] == "factor"
    assert web.ask("GET", "indexes/s/nearest", point="1,2", eps=0)["guarantee"]["kind"] == "exact"
    assert wire.ask(index="s", nearest={"points": {"coordinates": [1, 2]}, "eps": 0}).rows.guarantee == 0

    in_seconds = 4102444800
    assert "seconds" in web.refusal("PUT", "indexes/s/points/1", {"point": [1, 2], "expires_at": in_seconds})[1]
    change = {"action": "UPDATE", "ids": [1], "expires_at": [in_seconds]}
    assert "seconds" in wire.ask(index="s", write={"changes": [change]}).error.message
    assert wire.ask(index="s", get={"ids": [1]}).rows.counts == [1]
