"""What `load` and `--queries` read."""

import csv
import gzip
import io
import json
import os
import pty
import re
import signal
import socket
import struct
import subprocess
import threading
from contextlib import suppress

import numpy as np
import pytest

from conftest import BIN, SANITIZED, wait_for
from file_support import coordinates, fields, lines, points

CLEAN = "id,name,lat,lon,size\n1,Oslo,59.91,10.75,1.5\n" '2,"Lima, PE",-12.05,-77.04,\n3,Zürich,47.37,8.54,3\n'
PLACES = [
    {"id": "1", "lat": 59.91, "lon": 10.75, "name": "Oslo", "size": 1.5},
    {"id": "2", "lat": -12.05, "lon": -77.04, "name": "Lima, PE", "size": None},
    {"id": "3", "lat": 47.37, "lon": 8.54, "name": "Zürich", "size": 3},
]


def feature(place, **more):
    properties = {key: value for key, value in place.items() if key not in ("id", "lat", "lon")}
    geometry = {"type": "Point", "coordinates": [place["lon"], place["lat"]]}
    return {"type": "Feature", "id": int(place["id"]), "geometry": geometry, "properties": properties, **more}


def npy(array):
    saved = io.BytesIO()
    np.save(saved, array)
    return saved.getvalue()


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


FEATURES = [feature(place) for place in PLACES]


SAVED = {
    "bom-crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty-rows": "\n\n" + CLEAN.replace("\n3", "\n  \n,,,,\n3").rstrip(),
    "empty-columns": CLEAN.replace("\n", ",,\n"),
    "title": "Places; 3 x 2\nExported,2024\n\n" + CLEAN,
    "through-floats": re.sub(r"(?m)^(\d)", r"\1.0", CLEAN).replace("-", "\u2212"),
    "sep-line": "sep=,\n" + CLEAN,
    "semicolons": "Orte;;;;\nID;name;Latitude;LNG;size\n1;Oslo;59,91;10,75;1,5\n2;Lima, PE;-12,05;-77,04;\n"
    "3;Zürich;47,37;8,54;3\n",
    "quoted-commas": 'id,name,lat,long,size\n1,Oslo,"59,91","10,75","1,5"\n2,"Lima, PE","-12,05","-77,04",\n'
    '3,Zürich,"47,37","8,54",3\n',
    "tabs": "lon\tname\tid\tlat\tsize\n10.75\tOslo\t1\t59.91\t1.5\n-77.04\tLima, PE\t2\t-12.05\t\n"
    "8.54\tZürich\t3\t47.37\t3\n",
    "padding": ' id , "name" , lat , lon , size\n"1", Oslo ,"59.91", 10.75 ,1.5\n'
    '2,"Lima, PE",-12.05,-77.04,""\n3,Zürich,47.37,8.54,3\n',
    "spaces": '# id name lat lon size\n1  Oslo 59.91\t10.75 1.5\n 2 "Lima, PE"  -12.05 -77.04 ""\n'
    "3 Zürich 47.37 8.54 3\n",
    "json-lines": lines({key: value for key, value in place.items() if value} for place in reversed(PLACES)),
    "json-array": json.dumps(PLACES, indent=1),
    "geojson": json.dumps({"bbox": [], "features": FEATURES, "name": '"features":[{', "type": "FeatureCollection"}),
    "geojson-indented": "\ufeff" + json.dumps({"type": "FeatureCollection", "features": FEATURES}, indent=2),
    "geojson-lines": lines(FEATURES),
    "geojson-sequence": lines(FEATURES, "\x1e"),
    "records": npy(
        np.array(
            [(int(p["id"]), p["name"], p["lat"], p["lon"], p["size"] or np.nan) for p in PLACES],
            np.dtype([("id", "u1"), ("name", ">U9"), ("lat", "f8"), ("lon", ">f8"), ("size", "f2")], align=True),
        )
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_loads_the_same_from_a_file_and_zipped_from_a_pipe(server, load, tmp_path, form):
    load(SAVED[form])
    content = as_bytes(SAVED[form])
    (tmp_path / "zipped").write_bytes(gzip.compress(content[:20]) + gzip.compress(content[20:]))
    with subprocess.Popen(["cat", tmp_path / "zipped"], stdout=subprocess.PIPE) as cat:
        server.run("load", "b", "-", stdin=cat.stdout)
    assert points(server) == points(server, "b") == PLACES
    assert fields(server) == "name:text size:double"


@pytest.mark.parametrize("encoding", ["windows-1252", "UTF-16"])
def test_an_encoding_is_named_and_never_guessed(server, load, encoding):
    long = CLEAN + "".join(f"{number},Zürich,0,0,1\r\n" for number in range(4, 20000))
    assert "--encoding" in load(long.encode(encoding), status=1)
    load(long.encode(encoding), "--encoding", encoding)
    assert points(server)[:3] == PLACES and {row["name"] for row in points(server)[3:]} == {"Zürich"}
    assert "line 4 is not ASCII" in load(CLEAN, "--encoding", "ASCII", status=1)


PLY = "ply\nformat ascii 1.0\nelement vertex 2\nproperty float x\nproperty float y\nend_header\n"
COLLECTION = json.dumps({"type": "FeatureCollection", "features": FEATURES}, indent=0)

FAULTS = [
    (CLEAN + "4,X,91,0,1\n", "line 5, column lat: latitude 91"),
    (CLEAN.replace("\n", "\r\n") + '4,"X\r\nY",0,0,1\r\n5,Z,0,east,1\r\n', "line 7, column lon: 'east' is not a"),
    (CLEAN + "4,X,,0,1\n", "line 5, column lat: the coordinate is missing (--skip-bad"),
    (CLEAN + "4,X,0\n", "line 5: this row has 3 cells"),
    (CLEAN + "1,X,0,0,1\n", "line 5, column id: this id is also on line 2"),
    ("id,x\nb,1\na,2\nb,3\n", "line 4, column id: this id is also on line 2"),
    (CLEAN + '4,"X,0,0,1\n', "line 5, column name: a quote is out of place"),
    (CLEAN.encode("latin-1"), "line 4, column name: this is not UTF-8"),
    ("a,b\n1,2\n", "--coords"),
    ("My scan\n1 2 3\n", "--coords (it has 'My', 'scan')"),
    ("lat,Latitude,lon\n1,2,3\n", "--coords"),
    ("x,a,a\n1,2,3\n", "columns 2 and 3 are both named a"),
    ("x,y,expires_at\n1,2,1700000000\n", "milliseconds"),
    ("x\ty\n1\t1,234\n", "line 2, column y: '1,234' may be a fraction or thousands; say which with --decimal"),
    ("x;n\n1,5;12\n2;1.234\n", "line 3, column n: '1.234' may be a fraction or thousands"),
    ("x;y\n1.234,5;1\n", "it is a number with --decimal comma"),
    ("3\n1 2 3\n4 5 6\n", "fewer rows than the count"),
    ("x," + ",".join(f"f{i}" for i in range(129)) + "\n" + "1," * 129 + "1\n", "at most 128 fields"),
    ("", "empty"),
    (b"PK\3\4", "save the table as CSV"),
    (gzip.compress(CLEAN.encode(), mtime=0)[:-5], "gzip data is cut short"),
    (gzip.compress((PLY + "1 2\n3 4\n").encode(), mtime=0)[:-8] + bytes(8), "gzip data is damaged"),
    (lines(PLACES) + '{"id":4,"lat":NaN,"lon":0}\n', "line 4, column lat: latitude nan"),
    (lines(PLACES) + '{"id":4,"lat":None}\n', "line 4: this is not valid JSON"),
    ('{"x":1}\n{"x":2,"id":7}\n', "line 2, column id: this row has an id, but the first has none"),
    ('{"x":1,"x":2}\n', "duplicate"),
    (COLLECTION[: COLLECTION.rindex("]")], "cut short"),
    (COLLECTION[:-1], "not valid JSON"),
    (COLLECTION.replace("Point", "Polygon", 1), "line 4: the geometry is Polygon"),
    (PLY + "1 2\n", "cut short"),
    (PLY + "1 2\n3 4\n5 6\n", "more vertices"),
    (PLY + "1 2\n3 4 5\n", "line 8: this vertex has more values"),
    (npy(np.ones((3, 2)))[:-1], "row 2: the file is cut short"),
    (npy(np.ones((3, 2))) * 2, "more follows"),
    (npy(np.ones((2, 2, 2))), "3 axes"),
    (npy(np.ones((2, 2), complex)), "astype"),
    (npy(np.array([[1, np.nan]])), "row 0, column 2: coordinate nan"),
    (npy(np.full((1, 17), 1e151)), "row 0, column 1: coordinate 1e+151 is not within"),
    (npy(np.ones((1, 4097))), "more than 4096 coordinates"),
]


def test_a_bad_file_names_the_cause_and_changes_nothing(server, load):
    for content, words in FAULTS:
        assert words in load(content, status=1)
    assert "coordinate 1e+39 is not within" in load(npy(np.full((1, 17), 1e39)), "--precision", "single", status=1)
    assert server.rows("list") == []


def test_skip_bad_names_and_counts_rows_that_then_leave_no_trace(server, load):
    said = load(CLEAN + '1,X,0,0,big\nx,Y,95,0,1\n4,"a"b,0,0,1\n5,Z\n', "--skip-bad")
    assert re.findall(r"Skipped \S+, line (\d)", said) == list("5678") and "Skipped 4 bad rows" in said
    assert points(server) == PLACES and "int ids" in said
    load(lines(PLACES[:1]) + '{"id":{\n[1]\n' + lines(PLACES[1:]), "--skip-bad", index="b")
    assert points(server, "b") == PLACES
    assert "quote is out of place" in load(CLEAN + '4,"X,0,0,1\n5,Y,0,0,1\n', "--skip-bad", status=1)
    assert "every row is bad" in load("x\nten\n", "--skip-bad", index="c", status=1)


def test_types_are_decided_on_all_values(server, load):
    said = load(
        'id,x,zip,big,mixed,late,both,none,inch\n18446744073709551615,1,007,9007199254740993,1,1,0.5,,5" pipe\n'
        "9007199254740993,2,10,1,2.5,2,9007199254740993,,\n0,3,,,,n/a,,,\n"
    )
    assert fields(server) == "zip:text big:int mixed:double late:text both:text none:text inch:text"
    assert "Column late is text, since line 4 has 'n/a'" in said
    assert list(points(server)[2].values()) == [
        *("18446744073709551615", 1, "007", 9007199254740993, 1, "1", "0.5", None, '5" pipe')
    ]


def test_ids_with_a_point_stay_as_written_among_text(server, load):
    load("id,x\n1.0,1\n1.1,2\n")
    assert [row["id"] for row in points(server)] == ["1.0", "1.1"]


def test_what_may_surprise_is_said(load):
    assert "If it is a header" in load("0,1\n0.5,0.25\n")
    assert "1 line above the header" in load("Title\nx\ty\n1\t2\n", index="b")
    assert "a number with --decimal point" in load('x,n\n1,"1,234,567"\n', index="c")
    assert "1 of them had already expired" in load("x,expires_at\n1,1000000000000\n2,\n", index="d")


def test_json_keeps_its_own_types(server, load):
    load('{"id":18446744073709551615,"x":1,"code":"12","n":1}\n{"id":2,"x":"2","n":"a","more":{"a":[true]}}\n')
    assert points(server) == [
        {"id": "2", "x0": 2, "code": None, "n": "a", "more": '{"a":[true]}'},
        {"id": "18446744073709551615", "x0": 1, "code": "12", "n": "1", "more": None},
    ]
    high = feature(PLACES[0], geometry={"type": "Point", "coordinates": [1, 2, 30]}, properties={"id": 8, "lat": 0})
    load(json.dumps(high), index="b")
    assert points(server, "b") == [{"id": "1", "lat": 2, "lon": 1, "source_id": 8, "field.lat": 0, "altitude": 30}]


@pytest.mark.parametrize(
    "content, options, wanted",
    [
        ("x\tn\n1,234\t1,234.5\n", ["--decimal", "point"], [1234, 1234.5]),
        ("x\tn\n1,234\t1.234\u00a0567,5\n", ["--decimal", "comma"], [1.234, 1234567.5]),
        ("x;n\n1,234;5,678\n", [], [1.234, 5.678]),
        ("x\tn\n1,5\t5,678\n", [], [1.5, 5.678]),
        ("x\tn\n1.5\t3,4\n", [], [1.5, "3,4"]),
        ('x,n\n1,"1,234"\n', [], [1, "1,234"]),
    ],
)
def test_decimal_marks(server, load, content, options, wanted):
    load(content, *options)
    assert list(points(server)[0].values())[1:] == wanted


@pytest.mark.parametrize(
    "name, content, options, wanted",
    [
        ("a.XYZ", "1 2 3 4\n", [], {"x0": 1, "x1": 2, "x2": 3, "column4": 4}),
        ("a.xyz", "1 2 3 4\n", ["--dim", "4"], {"x0": 1, "x1": 2, "x2": 3, "x3": 4}),
        ("a.pts", "1 2 3 4\n", [], {"x0": 1, "x1": 2, "x2": 3, "x3": 4}),
        ("a.pts", "1\r\n1 2 3 4\r\n", [], {"x0": 1, "x1": 2, "x2": 3, "column4": 4}),
        ("a.txt", "# a 3 x 2 scan\n1,5  2,5\n# end\n", [], {"x0": 1.5, "x1": 2.5}),
        ("a.txt", "1, 2\n", ["--geo"], {"lat": 1, "lon": 2}),
        ("a.csv", "a,1,2\n", ["--id", "1"], {"id": "a", "x0": 1, "x1": 2}),
        ("a.csv", "a,1,2\n", ["--coords", "3,2"], {"x0": 2, "x1": 1, "column1": "a"}),
        ("a.csv", "Title\nid,n,e\n7,1,2\n", ["--coords", "E,n", "--id", "none"], {"x0": 2, "x1": 1, "source_id": 7}),
    ],
)
def test_columns_are_chosen_by_name_or_place(server, load, name, content, options, wanted):
    load(content, *options, name=name)
    assert points(server) == [{"id": "0", **wanted}]


def test_loading_into_an_index_respects_it(server, load):
    load(CLEAN)
    assert "--append" in load("lat,lon\n1,2\n", status=1)
    load("1,2\n", "--append")
    load("ID,LAT,LON,NAME\n5,0,0,12\n")
    assert [(row["lon"], row["name"]) for row in points(server)[3:]] == [(2, None), (0, "12")]
    assert "latitude first" in load(CLEAN, "--coords", "lon,lat", status=2)
    assert "not as the options describe" in load(CLEAN, "--ids", "text", status=1)
    assert "cannot take 'big'" in load("id,lat,lon,size\n9,0,0,big\n", status=1)


@pytest.mark.parametrize("dtype, order", [("<f8", "C"), ("<f4", "F"), (">f2", "C"), ("<i2", "F"), (">u8", "C")])
def test_npy_matrices(server, load, dtype, order):
    values = np.asarray(np.random.default_rng(1).uniform(-99 * ("u" not in dtype), 99, (300, 3)), dtype, order)
    load(gzip.compress(npy(values)))
    assert coordinates(server) == values.tolist()


def test_a_large_matrix_by_columns(server, load):
    values = np.asfortranarray(np.random.default_rng(2).random((70000, 2)))
    load(npy(values))
    rows = np.loadtxt(server.run("export", "a").stdout.splitlines()[1:], delimiter=",")
    assert np.array_equal(rows[np.argsort(rows[:, 0]), 1:], values)


@pytest.mark.skipif(SANITIZED, reason="too slow")
def test_the_widest_vectors_go_in_batches_that_fit_a_frame(server, load, tmp_path):
    values = np.tile(np.random.default_rng(5).integers(0, 256, (4500, 8), "u1"), 256)
    load(npy(values))
    np.save(tmp_path / "q.npy", values[::100])
    assert server.ids("nearest", "a", "--queries", tmp_path / "q.npy", "-k", "1") == list(map(str, range(0, 4500, 100)))


@pytest.mark.parametrize("name, item", [("a.fvecs", "f"), ("a.bvecs", "B"), ("piped", "f"), ("piped", "B")])
def test_vecs(server, load, name, item):
    values = np.random.default_rng(3).integers(0, 256, (20, 5)).tolist()
    content = b"".join(struct.pack(f"<i5{item}", 5, *row) for row in values)
    load(content, name=name)
    assert coordinates(server) == values
    assert "row 19: the file is cut short" in load(content[:-1], name=name, index="b", status=1)


@pytest.mark.parametrize("format", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_ply(server, load, format):
    header = (
        f"ply \nformat {format} 1.0\ncomment any words\nelement camera 1\nproperty list uchar int view\n"
        "element vertex 2\nproperty float x\nproperty double y\nproperty short z\nproperty uchar red\n"
        "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
    )
    rows = [("Bii", 2, 7, 8), ("fdhB", 1.5, 0.1, -3, 255), ("fdhB", 4, 5, 6, 0), ("Bi", 1, 0)]
    body = [
        " ".join(map(str, row)).encode() + b"\n"
        if format == "ascii"
        else struct.pack("><"["li" in format] + types, *row)
        for types, *row in rows
    ]
    load(header.encode() + b"".join(body))
    assert [list(row.values()) for row in points(server)] == [["0", 1.5, 0.1, -3, 255], ["1", 4, 5, 6, 0]]


def test_join_puts_each_query_beside_its_match(server, load, tmp_path):
    load(CLEAN)
    (tmp_path / "q.csv").write_text("name;Lat;zip;Lon;id\n=Ann;60,0;007;11;a\nBad;;1;2;b\nCy;0;12;0;c\nDi;47;;8,5;c\n")
    ask = ["nearest", "a", "--queries", tmp_path / "q.csv", "-k", "1", "--within", "100km", "--join"]
    assert "line 3, column Lat" in server.refusal(*ask)
    rows = [row[:2] + row[3:] for row in csv.reader(server.run(*ask, "--skip-bad").stdout.splitlines())]
    assert [",".join(row) for row in rows] == [
        "query,id,lat,lon,name,size,query.name,query.Lat,query.zip,query.Lon,query.id",
        "0,1,59.91,10.75,Oslo,1.5,'=Ann,60,007,11,a",
        "2,,,,,,Cy,0,12,0,c",
        "3,3,47.37,8.54,Zürich,3,Di,47,,8.5,c",
    ]


def test_queries_keep_their_order_across_batches(server, load, tmp_path):
    load(npy(np.arange(100.0).reshape(-1, 1)))
    nearest = np.random.default_rng(4).integers(100, size=70000)
    np.savetxt(tmp_path / "q.txt", nearest + 0.25)
    for words in ["nearest", "a", "-k", "1", "--join"], ["range", "a", "--radius", "0.5"]:
        rows = np.loadtxt(server.run(*words, "--queries", tmp_path / "q.txt").stdout.splitlines()[1:], delimiter=",")
        assert np.array_equal(rows[:, :2], np.column_stack([np.arange(len(nearest)), nearest]))
        assert "range" in words or np.array_equal(rows[:, -1], nearest + 0.25)


def test_answers_too_large_for_one_reply_are_asked_for_again_in_parts(server, load, tmp_path):
    load(f"x,note\n0,{'n' * 60000}\n")
    (tmp_path / "q.txt").write_text("1\n" * 1200)
    assert server.run("nearest", "a", "--queries", tmp_path / "q.txt", "--full").stdout.count("\n") == 1201


def start_load(address, *words, **popen):
    return subprocess.Popen([BIN / "znear", "--server", address, "load", "a", *words], **popen)


@pytest.mark.skipif(SANITIZED, reason="sanitizers hold on to memory")
def test_a_collection_is_never_in_memory_whole(server):
    with start_load(server.address, "-", stdin=subprocess.PIPE) as loading:
        loading.stdin.write(b'{"type":"FeatureCollection","features":[')
        for number in range(800):
            loading.stdin.write(json.dumps(feature({**PLACES[0], "id": number, "name": "n" * 50000})).encode() + b",")
        with open(f"/proc/{loading.pid}/status") as status:
            assert int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) < 20000
        loading.stdin.write(json.dumps(feature({**PLACES[0], "id": 800})).encode() + b"]}")
    assert loading.returncode == 0 and server.rows("info", "a")[0]["points"] == "801"


def test_a_terminal_shows_progress_and_an_interrupted_check_loads_nothing(server):
    terminal, device = pty.openpty()
    os.set_blocking(terminal, False)
    with start_load(server.address, "-", stdin=subprocess.PIPE, stderr=device) as loading:
        shown = bytearray()

        def shows(words):
            with suppress(BlockingIOError):
                shown.extend(os.read(terminal, 1 << 16))
            return words in shown

        wait_for(lambda: loading.stdin.write(b"1,2\n" * 40000) and shows(b"\rChecking"))
        loading.send_signal(signal.SIGTERM)
        assert loading.wait(20) == 1 and wait_for(lambda: shows(b"nothing was loaded"))
        with suppress(BrokenPipeError):
            loading.stdin.close()
    os.close(terminal), os.close(device)
    assert server.rows("list") == []


def test_a_full_server_takes_what_fits_and_the_load_says_how_much(start, tmp_path):
    server = start("--memory-only", "--max-memory", "40M")
    np.save(tmp_path / "many.npy", np.random.default_rng(6).random((1000000, 3), "f4"))
    said = server.refusal("load", "a", tmp_path / "many.npy")
    loaded = int(server.rows("info", "a")[0]["points"])
    assert loaded > 0 and f"the first {loaded} of 1000000 rows, through row {loaded - 1}:" in said


@pytest.mark.parametrize("cause", ["signal", "lost server"])
def test_an_interrupted_load_says_how_far_it_got(server, load, tmp_path, cause):
    """A relay counts what is sent, and so strikes in the middle of the second batch."""
    load("id,x\n0,0\n")
    (tmp_path / "many.csv").write_text("id,x\n" + "".join(f"{i},{i}\n" for i in range(300000)))
    with socket.create_server(("127.0.0.1", 0)) as relay:
        relay.settimeout(20)
        address = f"127.0.0.1:{relay.getsockname()[1]}"
        loading = start_load(address, tmp_path / "many.csv", stderr=subprocess.PIPE, text=True)
        with relay.accept()[0] as near, socket.create_connection(("127.0.0.1", server.port)) as far:

            def pass_replies():
                with suppress(OSError):
                    while reply := far.recv(1 << 16):
                        near.sendall(reply)

            threading.Thread(target=pass_replies, daemon=True).start()
            passed, strike_at = 0, 3 << 20
            with suppress(ConnectionError):
                while piece := near.recv(1 << 16):
                    if passed < strike_at <= passed + len(piece):
                        loading.send_signal(signal.SIGTERM) if cause == "signal" else near.shutdown(socket.SHUT_RDWR)
                        if cause != "signal":
                            break
                    passed += len(piece)
                    far.sendall(piece)
            far.shutdown(socket.SHUT_RDWR)
    said = loading.communicate(timeout=60)[1]
    loaded = int(server.rows("info", "a")[0]["points"])
    assert loading.returncode == 1 and 0 < loaded < 300000
    assert f"the first {loaded} of 300000 rows, through line {loaded + 1}" in said
    assert ("perhaps the next" in said) == (cause == "lost server")
