"""What `export` writes loads back the same, or the command says what is missing."""

import json
import shlex
import subprocess

import numpy as np
import pytest

from conftest import BIN

FORMATS = ["csv", "json", "geojson", "npy"]
NAMES = "lat Longitude x x0 X2 distance expires_at ID field.lat field.x field.a absent.n znear.ids".split()
NAMES += "_lat LON. stop_lat stop_lon type geometry properties features".split()
TEXTS = [
    "",
    "12",
    "-3",
    "\u22123",
    "1.0",
    "1.5",
    "1,5",
    "007",
    "NA",
    "12E3",
    "100000000000000000000",
    "=1+1",
    "'=1",
    "'a",
    " padded ",
    'say "hi"',
    "a\r\nb\rc",
    "\x1b\0é😀",
]


def export(server, tmp_path, index, format):
    path = tmp_path / f"{index}.{format}"
    with path.open("wb") as file:
        command = [BIN / "znear", "--server", server.address, "export", index, "--format", format]
        return path, subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True, check=True).stderr


def contents(wire, index):
    """Over the protocol, so that the command does not judge itself."""
    config = wire.ask(index=index, info={}).indexes.indexes[0].config
    select = {"points": True, "all_fields": True, "expiry": True}
    rows = wire.ask(index=index, range={"select": select}).rows
    width = config.dimension
    each = [
        (
            id,
            repr(
                (rows.points.lat[i], rows.points.lon[i])
                if rows.points.lat
                else rows.points.coordinates[i * width :][:width]
            ),
            [None if c.absent and c.absent[i] else repr((c.ints or c.doubles or c.texts)[i]) for c in rows.columns],
            rows.expires_at[i] if rows.expires_at else 0,
        )
        for i, id in enumerate(rows.ids or rows.text_ids)
    ]
    return config, sorted(each)


def fill(wire, geo, ids):
    count = len(TEXTS)
    values = np.random.default_rng(1).uniform(-90, 90, (count, 2))
    values[0] = -0.0, 5e-324
    gaps = bytes(i % 3 == 2 for i in range(count))
    columns = [
        {"name": "text", "texts": TEXTS},
        {"name": "digits", "texts": [str(i) for i in range(count)], "absent": gaps},
        {"name": "typeset", "texts": ["\u22121"] * count},
        {"name": "namibia", "texts": ["NA"] * (count - 1) + ["1"]},
        {"name": "wkt", "texts": ["POINT (1 2)"] * count},
        {"name": "blank", "texts": [""] * count, "absent": gaps},
        {"name": "whole", "doubles": [-0.0, 2.0**53, 1e21, *range(count - 3)], "absent": gaps[::-1]},
        {"name": "real", "doubles": [0.1, 2.0**54 + 4, 1.234, *range(count - 3)]},
        {"name": "n", "ints": [-(2**63), 2**63 - 1, *range(count - 2)], "absent": gaps},
        {"name": " =a,'b' \"é\\", "ints": range(count)},
        *({"name": name, "ints": range(i, i + count)} for i, name in enumerate(NAMES)),
    ]
    points = {"lat": values[:, 0], "lon": values[:, 1]} if geo else {"coordinates": values.ravel(), "dimension": 2}
    expiry = [(i % 2) * (4102444800000 + i) for i in range(count)]
    config = {"metric": "GEO"} if geo else {"dimension": 2}
    assert wire.try_to(index="a", create={**config, "text_ids": "text_ids" in ids}) == "OK"
    change = {"points": points, "columns": columns, "expires_at": expiry, **ids}
    assert wire.try_to(index="a", write={"changes": [change]}) == "OK"


IDS = {
    "large": {"ids": [2**64 - 1, 2**53 + 1, *range(len(TEXTS) - 2)]},
    "digits": {"text_ids": [str(i) for i in range(len(TEXTS))]},
    "awkward": {"text_ids": ["#1", *TEXTS[1:]]},
}


@pytest.mark.parametrize("geo, ids", [(True, "large"), (True, "digits"), (False, "digits"), (False, "awkward")])
def test_an_export_loads_back_the_same(server, connect, tmp_path, geo, ids):
    wire = connect(server)
    fill(wire, geo, IDS[ids])
    original = contents(wire, "a")
    assert len(original[1]) == len(TEXTS)
    for format in (format for format in FORMATS if geo or format != "geojson"):
        path, said = export(server, tmp_path, "a", format)
        for index in format, "a":
            server.run("load", index, path)
            assert (said, contents(wire, index)) == ("", original), format


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("rows", [0, 1])
def test_what_a_file_cannot_hold_is_said_as_options(server, connect, tmp_path, format, rows):
    space = ["--geo"] if format == "geojson" else ["--dim", "2", "--metric", "p3"]
    server.run("create", "a", *space, "--ids=text", "--field=it's:int", "--field=t:text", "--field=k:double:indexed")
    for _ in range(rows):
        server.run("put", "a", "one", "1,2", "k=1")
    path, said = export(server, tmp_path, "a", format)
    options = shlex.split(said.split("these:")[1])
    server.run(*(["create", "b"] if "znear create" in said else ["load", "b", path]), *options)
    (a, a_rows), (b, b_rows) = (contents(connect(server), index) for index in "ab")
    for config in a, b:
        config.fields.sort(key=lambda field: field.name)
    assert (a, a_rows) == (b, b_rows)


def test_other_programs_read_the_exports(server, tmp_path):
    (tmp_path / "in.csv").write_text("id,lat,lon,näme,n\n7,1.5,2.5,Zürich,\n")
    server.run("load", "a", tmp_path / "in.csv", "--field", "n:int")
    assert json.loads(export(server, tmp_path, "a", "geojson")[0].read_text()) == {
        "type": "FeatureCollection",
        "features": [
            {
                "type": "Feature",
                "id": "7",
                "geometry": {"type": "Point", "coordinates": [2.5, 1.5]},
                "properties": {"näme": "Zürich", "n": None},
            }
        ],
    }
    records = np.load(export(server, tmp_path, "a", "npy")[0])
    assert records.dtype.names == ("id", "lat", "lon", "näme", "n", "absent.n")
    assert records.tolist() == [(7, 1.5, 2.5, "Zürich", 0, True)]

    server.run("load", "b", "-", input="1 2 3\n")
    assert np.load(export(server, tmp_path, "b", "npy")[0])["x"].tolist() == [[1, 2, 3]]
    assert "only longitudes and latitudes" in server.refusal("export", "b", "--format", "geojson")
    server.run("load", "c", "-", input='{"x":1,"t":"a\\u0000"}')
    assert "ends with a NUL" in server.refusal("export", "c", "--format", "npy")
