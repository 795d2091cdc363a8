"""List parameters, and parameters from 2^63, through each interface."""

import gzip
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import znear
from conftest import PYTHON_CLIENT
from znear import Filter

MOST = 1 << 20
IDS = [0, 1, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1]
FIELDS = {
    "n": [-1, 1, 2, 2**53 + 1, 2**63 - 1, None],
    "d": [-0.0, 0.5, 2.0, 2.0**53, 2.0**63, None],
    "t": ["", "a", "007", "7", "a longer tëxt", None],
}

# A filter, its parameter, and the positions in IDS of its matches.
CASES = [
    ("id = $1", 2**64 - 1, [5]),
    ("id >= $1", 2**63, [4, 5]),
    ("id in $1", [1, 2**53 + 1, 1, -1, 99], [1, 2]),
    ("id in $1", [2**64 - 1, 0, 2**63], [0, 4, 5]),
    ("id not in $1", [2**63, 1], [0, 2, 3, 5]),
    ("n in $1", [-1, 2**63 - 1], [0, 4]),
    ("n in $1", [0.5, 2, 2.0**53], [2]),
    ("d in $1", [0, 2, 2**53 + 1], [0, 2]),
    ("d in $1", [2**63], [4]),
    ("d not in $1", [0.5], [0, 2, 3, 4]),
    ("t in $1", ["007", "a longer tëxt", "b"], [2, 4]),
    ("not t in $1", ["a"], [0, 2, 3, 4]),
    *((f"{name} in $1", [], []) for name in ("id", "n", "t")),
    *((f"{name} not in $1", [], [0, 1, 2, 3, 4]) for name in ("d", "t")),
]

# A filter, its parameter, and words of the engine's refusal.
REFUSALS = [
    ("id = $1", [1], "this parameter is a list"),
    ("id in ($1)", [1], "this parameter is a list"),
    ("id in $1", 1, "this parameter is not a list"),
    ("t in $1", [1], "cannot be compared with a number"),
    ("n in $1", ["a"], "cannot be compared with text"),
]


def fill(client, name="a"):
    """The point with IDS[i] is at (i)."""
    index = client.index(name).create(1)
    index.put(IDS, [[i] for i in range(len(IDS))], FIELDS)
    return index


def positions(ids):
    return sorted(IDS.index(int(id)) for id in ids)


@pytest.fixture
def index(client):
    return fill(client)


@pytest.fixture
def site(web_server, web):
    with znear.connect(web_server.address) as client:
        fill(client)
    return web


def check_cases(index):
    for expression, parameter, wanted in CASES:
        where = Filter(expression, parameter)
        assert positions(index.range(where=where).ids) == wanted, (expression, parameter)
        assert positions(index.nearest([0], where=where).ids) == wanted
        assert index.count(where=where) == len(wanted)
    for expression, parameter, words in [*REFUSALS, ("d in $1", [1, np.nan], "NaN")]:
        for call in index.count, index.delete_where:
            with pytest.raises(znear.Invalid, match=words):
                call(where=Filter(expression, parameter))
    assert index.count() == len(IDS)


def check_a_million(client, text_ids):
    """Leaves the even ones of 1,000 points in the index `many`, and returns their ids."""
    evens, stored = np.arange(MOST, dtype=np.uint64) * 2 + np.uint64(2**63), np.arange(1000, dtype=np.uint64)
    stored += np.uint64(2**63)
    if text_ids:
        evens, stored = evens.astype(str), stored.astype(str)
    index = client.index("many").create(1, text_ids=text_ids)
    index.put(stored, np.arange(1000).reshape(-1, 1))
    assert index.nearest([0], 3, where=Filter("id in $1", evens)).ids.tolist() == evens[:3].tolist()
    with pytest.raises(znear.Limit, match="1048576"):
        index.delete_where(where=Filter("id in $1 or id in $2", evens, stored[:1]))
    assert index.delete_where(where=Filter("id not in $1", evens)).applied == 500
    return evens[:500].tolist()


# ---- Python ----


def test_python_finds_the_matches_and_refuses_what_is_wrong(index):
    check_cases(index)


def test_python_takes_any_collection(index):
    for members in (
        *(kind([1, 2, 2, 5]) for kind in (list, tuple, set, frozenset)),
        *(np.array([1, 2], kind) for kind in (np.uint8, np.int32, np.uint64, np.float32, ">i8", object)),
        range(1, 3),
        {1: "a", 2: "b"}.keys(),
        np.array([1, -1, 2, -1])[::2],
        [np.uint64(1), np.float32(2), 0.5],
    ):
        assert positions(index.range(where=Filter("n in $1", members)).ids) == [1, 2], members
    assert index.count(where=Filter("t in $1", np.array(["a", "", "x"]))) == 2
    assert index.count(where=Filter("t in $1", np.empty(0))) == 0
    assert index.count(where=Filter("id in $1", index.range().ids)) == len(IDS)
    assert index.count(where=Filter("id = $1", np.uint64(2**63))) == 1
    assert index.count(where=Filter("id in $1", [np.uint64(2**63), 2**63 - 1])) == 2
    assert index.update(IDS, fields={"n": 0}, where=Filter("t in $1 and id in $2", {"a", "7"}, (1, 0))).applied == 1


@pytest.mark.parametrize(
    "parameter, words",
    [
        *((wrong, "a filter's parameter must be") for wrong in (2**64, -(2**63) - 1, b"ab", {1: 2}, iter([1]))),
        *((wrong, "all numbers or all str") for wrong in ([1, "a"], [1, None], [True, "a"], np.ones(1, complex))),
        *((wrong, "must be flat") for wrong in ([[1, 2]], np.ones((2, 2)), np.array(1))),
        *((wrong, "must be from") for wrong in ([2**64], [-1, 2**63])),
        ([0.5, 2**53 + 1], "no double holds"),
        (np.ma.masked_equal([1, 2], 2), "masked"),
    ],
)
def test_python_refuses_what_would_change_its_meaning(parameter, words):
    with pytest.raises(znear.Invalid, match=words):
        znear.DeleteWhere(where=Filter("id in $1", parameter))


def test_a_set_pages_in_another_process(server, index):
    """Each process orders a set of str in its own way."""
    members = {"a", "7", "007", *map(str, range(100, 120))}
    after = index.nearest([0], 1, where=Filter("t in $1", members), paged=True).after
    search = f"nearest([0], 1, where=znear.Filter('t in $1', {members}), after='{after}')"
    program = f"import znear; print(znear.connect('{server.address}').index('a').{search}.ids[0])"
    environment = {**os.environ, "PYTHONPATH": str(PYTHON_CLIENT), "PYTHONHASHSEED": "7"}
    assert int(subprocess.check_output([sys.executable, "-B", "-c", program], env=environment)) == IDS[2]
    with pytest.raises(znear.Invalid, match="token"):
        index.nearest([0], 1, where=Filter("t in $1", members - {"100"}), after=after)


# ---- The log ----


@pytest.mark.parametrize("text_ids", [False, True])
def test_a_logged_list_of_a_million_is_replayed(start, text_ids):
    server = start("--snapshot-after", "1G")
    with znear.connect(server.address) as client:
        left = check_a_million(client, text_ids)
    server.kill()
    with znear.connect(start().address) as client:
        assert sorted(client.index("many").range().ids.tolist()) == left


def test_every_type_of_logged_parameter_is_replayed(start):
    server = start()
    with znear.connect(server.address) as client:
        for number, (expression, parameter, wanted) in enumerate(CASES):
            assert fill(client, f"a{number}").delete(IDS, where=Filter(expression, parameter)).applied == len(wanted)
        check_cases(fill(client))
    server.kill()
    with znear.connect(start().address) as client:
        for number, (_, _, wanted) in enumerate(CASES):
            assert positions(client.index(f"a{number}").range().ids) == sorted(set(range(len(IDS))) - set(wanted))
        assert client.index("a").count() == len(IDS)


# ---- The protocol ----


def search(expression, parameter, id=1):
    where = {"expression": expression, "parameters": [parameter]}
    return {"id": id, "index": "a", "nearest": {"points": {"coordinates": [0]}, "where": where}}


def test_a_list_on_the_wire_has_one_type(server, index, connect):
    wire = connect(server)
    assert wire.ask(**search("id = $1", {"unsigned_integer": 2**63})).rows.ids == [2**63]
    assert wire.ask(**search("id not in $1", {"list": {}})).rows.ids == IDS
    mixed = wire.ask(**search("id in $1", {"list": {"ints": [1], "uints": [0]}}))
    assert wire.code(mixed) == "INVALID" and "just one of" in mixed.error.message
    assert wire.try_to(**search("t in $1", {"list": {"texts": [""] * MOST}})) == "OK"
    assert wire.try_to(**search("id = 1", {"list": {"ints": [0] * (MOST + 1)}})) == "LIMIT"


def test_pipelined_queries_keep_their_own_lists(server, index, connect):
    wire, requests, wanted = connect(server), [], []
    for name, expression, members in ("uints", "id in $1", IDS), ("texts", "t in $1", FIELDS["t"][:5]):
        for turn in range(60):
            position = turn // 2 % len(members)
            requests.append(search(expression, {"list": {name: [members[position]]}}, len(requests) + 1))
            wanted.append([IDS[position]])
    for id in IDS * 10:
        requests.append(search("id = $1", {"unsigned_integer": id}, len(requests) + 1))
        wanted.append([id])
    wire.socket.sendall(b"".join(wire.frame(**request) for request in requests))
    assert [list(wire.receive().rows.ids) for _ in requests] == wanted


# ---- JSON ----


def found(site, expression, *parameters):
    lines = site.ask("POST", "indexes/a/range", {"where": expression, "parameters": list(parameters)})
    return positions(line["id"] for line in lines[:-1])


def test_json_takes_lists_in_a_body_and_in_a_url(site):
    for expression, parameter, wanted in CASES:
        assert found(site, expression, parameter) == wanted, (expression, parameter)
        total = site.ask("GET", "indexes/a/total", where=expression, parameters=json.dumps([parameter]))
        assert total["count"] == len(wanted)
    assert site.ask("POST", "indexes/a/delete", {"where": "id in $1", "parameters": [IDS[3:]]})["applied"] == 3


def test_json_reads_a_string_as_an_id_only_where_an_integer_id_is_tested(site):
    assert found(site, "id = $1", str(2**64 - 1)) == [5]
    assert found(site, "id in $1", [str(2**63), 1, 2**64 - 1]) == [1, 4, 5]
    assert found(site, 't = $1 OR NOT ("id" not in ($2, $3)) or t in $4', "7", "0", str(2**63), ["007"]) == [
        0,
        2,
        3,
        4,
    ]
    assert found(site, "id<$2and t not in ('it''s or id', $1)", "7", str(2**63)) == [0, 1, 2]
    site.ask("PUT", "indexes/b", {"dimension": 1, "ids": "text"})
    site.ask("PUT", "indexes/b/points/007", {"point": [0]})
    assert site.ask("GET", "indexes/b/total", where="id in $1", parameters='[["007"]]')["count"] == 1


def test_json_takes_ids_from_2_63_as_numbers(site):
    text = f'{2**63} \\" {2**63} \\'
    rows = [{"point": [-1.5e3], "id": 2**63 + 1, "fields": {text: text, "n": 3}}, {"id": 10**19, "point": [7]}]
    site.ask("POST", "indexes/a/points", {"rows": rows})
    got = site.ask("POST", "indexes/a/get", {"ids": [2**63 + 1, 1, 10**19]})["results"]
    assert [(row["id"], row["point"]) for row in got] == [(str(2**63 + 1), [-1500]), ("1", [1]), (str(10**19), [7])]
    assert got[0]["fields"] == {"n": 3, text: text}
    assert site.ask("POST", "indexes/a/nearest", {"k": 1, "near_id": 10**19})["results"][0]["id"] == str(2**64 - 1)


def test_json_names_what_is_wrong(site):
    for expression, parameter, words in [
        *REFUSALS,
        ("n in $1", [1, "2"], "both texts and numbers"),
        ("id in $1", [-1, 2**63], "both negative integers and"),
        ("d in $1", [0.5, 2**53 + 1], "too large for a double"),
        ("d in $1", [0.5, 2**64 - 1], "too large for a double"),
        *(("id in $1", wrong, "takes numbers or texts") for wrong in ([None], [[1]], [True])),
        *(("id in $1", wrong, "takes a whole number") for wrong in (["x"], [str(2**64)], ["1", 0.5])),
        ("id = $1", {}, "takes numbers, texts, lists and null"),
        *(("id = $1", wrong, "cannot be read as JSON") for wrong in (2**64, -(2**63) - 1)),
        ("id = $99999999999999999999999 or id = $0 or id = '", "1", "no such parameter"),
    ]:
        status, message = site.refusal("POST", "indexes/a/delete", {"where": expression, "parameters": [parameter]})
        assert status == 400 and words in message, message
    for body, words in [
        ({"point": [2**63]}, "only with an exponent"),
        ({"point": [0], "fields": {"d": 2**63}}, "only with an exponent"),
        ({"point": [0], "ttl_ms": 2**63}, "takes a whole number"),
        ({"point": 2**63}, "takes a list"),
        ({"point": [0], "if_newer": 2**63}, "takes text"),
        (b'{"point": [0], "where": "id = $1", "parameters": [09223372036854775808]}', "cannot be read as JSON"),
    ]:
        status, message = site.refusal("PUT", "indexes/a/points/1", body)
        assert status == 400 and words in message, message


def test_json_takes_a_million_values_and_no_more(site):
    for members in list(range(2**63, 2**63 + MOST)), [0] * MOST:
        assert site.ask("POST", "indexes/a/total", {"where": "id in $1", "parameters": [members]})["count"] == 1
    assert site.refusal("POST", "indexes/a/total", {"where": "id in $1", "parameters": [[0] * (MOST + 1)]})[0] == 413

    # Rows that set different things cannot share a change, and each change has the whole list.
    rows = [{"id": 1, "fields": {"nd"[i % 2]: 1}} for i in range(50_000)]
    body = {"rows": rows, "where": "t in $1", "parameters": [[""] * MOST]}
    assert site.refusal("PATCH", "indexes/a/points", body)[0] == 413


# ---- The command ----


def test_the_command_binds_a_list_from_a_file(server, index, tmp_path):
    file = tmp_path / "list"
    for expression, parameter, wanted in CASES:
        binding = ["--param", parameter]
        if isinstance(parameter, list):
            file.write_text("".join(f"{member}\n" for member in parameter))
            binding = ["--param-list", file]
        assert positions(server.ids("export", "a", "--where", expression, *binding)) == wanted, (expression, parameter)

    file.write_bytes(gzip.compress(b"\xef\xbb\xbf1\r\n\r\n 2 \r\n9007199254740993"))
    bindings = ["--param-list", file, "--param", 0, "--param-text-list", "-"]
    done = server.run("delete", "a", IDS[3], "--if", "n in $1 and id > $2 and t in $3", *bindings, input="7\n")
    assert done.stderr == "" and index.count() == len(IDS) - 1


def test_the_command_names_what_is_wrong_with_a_list(server, index, tmp_path):
    file, search = tmp_path / "list", ["export", "a", "--where", "n not in $1", "--param-list"]
    assert "cannot read" in server.refusal(*search, file) and "cannot read" in server.refusal(*search, tmp_path)
    for content, words in [
        (b"-1\n9223372036854775808\n", "-1 cannot be in one list with integers from 2^63"),
        (b"0.5\n9007199254740993\n", "9007199254740993 cannot be in one list with fractions"),
        (b"1\n\xff\n", "line 2 of"),
        (b"n\n1\n", "cannot be compared with text"),
        (gzip.compress(b"1\n" * 99)[:-9], "cut short"),
        (b"1\n" * (MOST + 1), "1048576"),
    ]:
        file.write_bytes(content)
        assert words in server.refusal(*search, file)
    assert "standard input" in server.refusal(*search, "-", "--param-text-list", "-", status=2)
    assert "needs --where" in server.refusal("export", "a", "--param-list", file, status=2)
