"""Point clouds, the formats that GDAL reads, and those that are only named."""

import gzip
import io
import json
import os
import struct
import subprocess
import zipfile

import numpy as np
import pytest

from file_support import fields, points, values

# ---- LAS ----

WAVEFORM = bytes(29)
TIME, COLOUR, NIR = struct.pack("<d", 1234.5), struct.pack("<3H", 1, 2, 65535), struct.pack("<H", 4)
OLD = struct.pack("<3iHBBbBH", -150, 2, 3, 700, 0b11_101_010, 0b101_00110, -30, 9, 77)
NEW = struct.pack("<3iHBBBBhH", -150, 2, 3, 700, 0b0101_0010, 0b1111_0100, 6, 9, -5000, 77) + TIME
RECORDS = [OLD, OLD + TIME, OLD + COLOUR, OLD + TIME + COLOUR, OLD + TIME + WAVEFORM, OLD + TIME + COLOUR + WAVEFORM]
RECORDS += [NEW, NEW + COLOUR, NEW + COLOUR + NIR, NEW + WAVEFORM, NEW + COLOUR + NIR + WAVEFORM]


def las(minor, format, record, count=2, scale=0.25, trailer=b""):
    size = {2: 227, 3: 235, 4: 375}[minor]
    header = bytearray(size + 60)
    struct.pack_into("<4s20xBB", header, 0, b"LASF", 1, minor)
    struct.pack_into("<HIIBHI", header, 94, size, len(header), 1, format, len(record), count * (minor < 4))
    struct.pack_into("<6d", header, 131, scale, 0.5, 2, 1000, 2000, -10)
    if minor == 4:
        struct.pack_into("<QIQ", header, 235, len(header) + 2 * len(record), bool(trailer), count)
    return bytes(header) + record * 2 + trailer


@pytest.mark.parametrize(
    "minor, format", [(2, 0), (2, 1), (2, 2), (2, 3), (3, 4), (3, 5), *((4, f) for f in range(11))]
)
def test_las(server, load, minor, format):
    load(gzip.compress(las(minor, format, RECORDS[format] + b"more", trailer=b"record" * (minor == 4))))
    wanted = {"x0": 962.5, "x1": 2001, "x2": -4, "intensity": 700, "return_number": 2, "number_of_returns": 5}
    wanted |= {"classification": 6, "withheld": 1, "scan_angle": -30, "user_data": 9, "point_source_id": 77}
    wanted |= {"gps_time": 1234.5} if format not in (0, 2) else {}
    wanted |= {"red": 1, "green": 2, "blue": 65535} if format in (2, 3, 5, 7, 8, 10) else {}
    wanted |= {"nir": 4} if format in (8, 10) else {}
    assert points(server) == [{"id": "0", **wanted}, {"id": "1", **wanted}]


def test_las_in_degrees_is_not_taken_for_a_flat_space(server, load):
    content = bytearray(las(2, 0, OLD))
    struct.pack_into("<6d", content, 131, 2**-23, 2**-23, 0.01, 10, 60, 0)
    assert "--geo --coords y,x" in load(bytes(content), status=1)
    load(bytes(content), "--geo", "--coords", "y,x")
    assert values(server)[0][:3] == [60 + 2 * 2**-23, 10 - 150 * 2**-23, 0.03]


# ---- PCD and PLY ----


def pcd(data, body, count=2):
    return (
        "# .PCD v0.7\nVERSION .7\nFIELDS x y z _ rgb h\nSIZE 4 8 2 1 4 4\nTYPE F F I U F F\nCOUNT 1 1 1 2 1 2\n"
        f"WIDTH {count}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {count}\nDATA {data}\n"
    ).encode() + body


PCD_LINES = b"1.5 0.1 -3 0 0 16744449 7 nan\n4 5 6 0 0 4.2108e+06 8 9\n"
PCD_RECORDS = struct.pack("<" + "fdh2xI2f" * 2, 1.5, 0.1, -3, 0xFFFF8001, 7, float("nan"), 4, 5, 6, 0x8080E0, 8, 9)


PCD_PADDING = bytes(4096 - len(pcd("binary", b"")))


@pytest.mark.parametrize(
    "content",
    [pcd("ascii", PCD_LINES), pcd("binary", PCD_RECORDS), pcd("binary", PCD_RECORDS + PCD_PADDING)],
    ids=["ascii", "binary", "padded"],
)
def test_pcd(server, load, content):
    load(content, "--skip-bad")
    assert fields(server) == "red:int green:int blue:int h0:double h1:double"
    assert values(server) == [[1.5, 0.1, -3, 255, 128, 1, 7, None], [4, 5, 6, 128, 128, 224, 8, 9]]


def test_the_gaps_of_an_organised_cloud_can_be_skipped(server, load):
    content = pcd("ascii", b"nan nan nan 0 0 0 0 0\n" + PCD_LINES, 3)
    assert "line 12, column x: coordinate nan" in load(content, status=1)
    load(content, "--skip-bad")
    assert [row[0] for row in values(server)] == [1.5, 4]


PLY = "ply\nformat ascii 1.0\nelement vertex 2\nproperty float x\nproperty float y\nproperty float nx\nend_header\n"


def test_a_vertex_may_take_several_lines_and_have_no_normal(server, load):
    assert "no value in 1 row" in load(PLY + "1 2 \n-inf\n4 5 \n6\n")
    assert values(server) == [[1, 2, None], [4, 5, 6]]


# ---- A header that does not fit the data ----


def binary_ply(more=""):
    axes = "".join(f"property float {axis}\n" for axis in "xyz")
    return f"ply\nformat binary_little_endian 1.0\nelement vertex 2\n{axes}{more}end_header\n".encode()


def npy_header():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (2, 3)})
    return header.getvalue()


VERTEX = struct.pack("<3f", 1, 2, 0)
FACE = struct.pack("<B3i", 3, 0, 1, 0)
BINARY_PCD = b"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 2\nDATA binary\n"
# What comes before two rows, one row, and what comes after them.
SIZED = {
    "ply": (binary_ply(), VERTEX, b""),
    "ply-newline": (binary_ply(), VERTEX, b"\n"),
    "ply-camera": (binary_ply("element camera 1\nproperty float k1\n"), VERTEX, bytes(4)),
    "ply-faces": (binary_ply("element face 2\nproperty list uchar int vertex_indices\n"), VERTEX, FACE * 2),
    "pcd": (BINARY_PCD, VERTEX, b""),
    "pcd-padded": (BINARY_PCD, VERTEX, bytes(4096 - len(BINARY_PCD))),
    "las": (las(2, 0, OLD)[: -2 * len(OLD)], OLD, b""),
    "npy": (npy_header(), VERTEX, b""),
}


@pytest.mark.parametrize("before, row, after", SIZED.values(), ids=SIZED)
def test_rows_of_another_size_than_the_header_gives_stop_the_load(server, load, before, row, after):
    for wrong in row + b"\0", row + b"\xff" * 4, row[:-1]:
        for options in [], ["--skip-bad"]:
            said = load(before + wrong * 2 + after, *options, status=1)
            assert "its header" in said and "--skip-bad" not in said
    assert "Loaded 2 points" in load(before + row * 2 + after)


@pytest.mark.parametrize("count", [1, 3])
def test_the_points_of_las_end_where_its_trailer_starts(load, count):
    assert "do not end where" in load(las(4, 6, NEW, count, trailer=bytes(60)), status=1)


def test_faces_are_not_taken_for_vertices(load):
    header = PLY.replace("end_header", "element face 1\nproperty list uchar int vertex_indices\nend_header")
    assert "cut short" in load(header + "1 2 3\n2 0 0\n", status=1)
    assert "more vertices" in load(header + "1 2 3\n" * 3 + "2 0 0\n", status=1)


# ---- What is refused ----


@pytest.mark.parametrize(
    "content, words",
    [
        (las(2, 0, OLD)[:-1], "row 1: the file is cut short"),
        (las(2, 0, OLD)[:100], "LAS header is damaged"),
        (las(2, 0, OLD, count=0), "more points than its header says"),
        (las(2, 1, OLD), "too few for LAS format 1"),
        (las(2, 0, OLD, scale=0), "no scale for x"),
        (las(4, 11, NEW), "no point format 11"),
        (las(2, 0x80, OLD), "LAZ, so convert it: pdal translate"),
        (pcd("binary", PCD_RECORDS[:-1]), "row 1: the file is cut short"),
        (pcd("ascii", PCD_LINES, 1), "more points than its header says"),
        (pcd("ascii", PCD_LINES).replace(b"4 8 2", b"4 8 3"), "no valid SIZE, TYPE and COUNT for z"),
        (pcd("binary_compressed", b"\1\2"), "pcl_convert_pcd_ascii_binary"),
        (PLY + "1 2\n3 4 5\n6 7 8\n", "fewer values"),
        (b"PAR1\x15\x04\0PAR1", "Parquet, so convert it: duckdb"),
        (b"\x89HDF\r\n\x1a\n" + bytes(100), "HDF5, so convert one dataset of it"),
        (b"ASTM-E57", "--writers.ply.storage_mode='little endian'"),
        (b"ARROW1\0\0", "> out.jsonl"),
        (b"SQLite format 3\0", "sqlite3 -json"),
        (b"\xfd7zXZ\0", "xz -dc"),
        ('<?xml version="1.0"?>\n<gpx/>', "*.gpx"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_stop_names_the_cause_even_with_skip_bad(load, content, words):
    assert words in load(content, "--skip-bad", status=1)


# ---- Through ogr2ogr ----

PLACES = [
    {"id": "1", "lat": 59.91234567890123, "lon": 10.75, "name": "Zürich", "zip": "01730"},
    {"id": "2", "lat": -12.05, "lon": -77.04, "name": 'Lima, "PE"', "zip": None},
]


@pytest.fixture
def convert(tmp_path):
    """Has GDAL write PLACES in the format that a file's name calls for."""
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [place["lon"], place["lat"]]},
            "properties": {"id": int(place["id"]), "name": place["name"], "zip": place["zip"]},
        }
        for place in PLACES
    ]
    (tmp_path / "places.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))

    def convert_to(name, *options, source="places.geojson"):
        subprocess.run(["ogr2ogr", tmp_path / name, tmp_path / source, *options], check=True, capture_output=True)
        return tmp_path / name

    return convert_to


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "a.fgb", "-a b;$(c).gpkg", "PG:dbname=a.gpkg"])
def test_maps(server, convert, tmp_path, name):
    convert("made" + name, "-nln", "places")
    for path in tmp_path.glob("made*"):
        path.rename(tmp_path / path.name.removeprefix("made"))
    server.run("load", "a", "--", name, cwd=tmp_path)
    assert points(server) == PLACES


def test_a_projected_map_is_converted_unless_the_index_is_flat(server, convert):
    path = convert("a.shp", "-t_srs", "EPSG:3857")
    server.run("load", "a", path)
    server.run("load", "b", path, "--dim", "2")
    assert points(server) == [pytest.approx(place, abs=1e-9) for place in PLACES]
    assert values(server, "b")[0][:2] == pytest.approx([1196684.526, 8380248.424], abs=1e-3)


def test_a_map_with_no_coordinate_system_needs_an_option(server, convert):
    path = convert("a.shp")
    path.with_suffix(".prj").unlink()
    assert "no coordinate system; --geo" in server.refusal("load", "a", path)
    server.run("load", "a", path, "--geo")
    assert points(server) == PLACES


def test_a_shapefile_that_does_not_name_its_encoding(server, convert):
    path = convert("a.shp", "-lco", "ENCODING=CP850")
    path.with_suffix(".cpg").unlink()
    server.run("load", "a", path, "--encoding", "CP850")
    assert points(server) == PLACES


def test_one_layer_is_chosen_only_if_no_other_has_points(server, convert):
    convert("a.gpkg", "-nln", "notes", "-nlt", "NONE")
    convert("a.gpkg", "-update", "-nln", "blank", "-where", "id = 9")
    path = convert("a.gpkg", "-update", "-nln", "shops")
    server.run("load", "a", path)
    assert points(server) == PLACES
    convert("a.gpkg", "-update", "-nln", "stops")
    assert "the layers 'shops', 'stops'; take one out" in server.refusal("load", "b", path)


@pytest.mark.parametrize("name", ["a.xlsx", "a.ods"])
def test_workbooks(server, convert, tmp_path, name):
    (tmp_path / "a.csv").write_text("My places,,,\nid,lat,lon,zip\n1,59.91234567890123,10.75,01730\n")
    path = convert(name, source="a.csv")
    server.run("load", "a", path)
    assert values(server) == [[59.91234567890123, 10.75, "01730"]]
    convert(name, "-update", "-nln", "more", source="a.csv")
    assert "the sheets 'a', 'more'" in server.refusal("load", "b", path)


@pytest.mark.parametrize("value, status", [('"1"', 1), ('"true"', 1), ("'1'", 1), ('"0"', 0), ('"false"', 0)])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_workbook_that_counts_days_from_1904_is_refused(load, convert, tmp_path, method, value, status):
    (tmp_path / "a.csv").write_text("lat,lon\n1,2\n")
    changed = io.BytesIO()
    with zipfile.ZipFile(convert("a.xlsx", source="a.csv")) as old, zipfile.ZipFile(changed, "w", method) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).decode().replace("<sheets>", f"<workbookPr date1904={value}/><sheets>"))
    said = load(changed.getvalue(), name="book.XLSX", status=status)
    assert ("1904 date system" if status else "Loaded 1 point") in said


GPX = '<?xml version="1.0"?>\n<gpx version="1.1">{}</gpx>'
WAYPOINT = '<wpt lat="48.85" lon="2.35"><name>A</name></wpt>\n'


def test_gpx_gives_waypoints_and_the_points_of_routes_and_tracks(server, load):
    route, track = '<rtept lat="1" lon="2"/>', '<trkpt lat="3" lon="4"><ele>5.5</ele></trkpt>'
    load(GPX.format(f"{WAYPOINT}<rte>{route}</rte><trk><trkseg>{track}</trkseg></trk>"), name="a.gpx")
    wanted = [(48.85, 2.35, "A", None), (1, 2, None, None), (3, 4, None, 5.5)]
    assert [(row["lat"], row["lon"], row["name"], row["ele"]) for row in points(server)] == wanted


def test_kml_gives_the_points_of_every_folder(server, load):
    shapes = [("Point", "1,2,30"), ("LineString", "1,2 3,4"), ("Point", "5,6,70")]
    folders = "".join(
        f"<Folder><name>f{i}</name><Placemark><{shape}><coordinates>{at}</coordinates></{shape}></Placemark></Folder>"
        for i, (shape, at) in enumerate(shapes)
    )
    kml = f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>'
    assert "feature 2: the geometry is LineString" in load(kml, name="a.kml", status=1)
    load(kml, "--skip-bad", name="a.kml")
    assert [(row["lat"], row["lon"], row["altitude"]) for row in points(server)] == [(2, 1, 30), (6, 5, 70)]


def test_a_failure_half_way_loads_nothing(server, load, convert):
    assert "ogr2ogr failed" in load(GPX.format(WAYPOINT * 3000)[:-6], "--skip-bad", name="a.gpx", status=1)
    for name, damaged in ("a.shp", "a.shp"), ("b.shp", "b.dbf"):
        path = convert(name)
        os.truncate(path.with_name(damaged), path.with_name(damaged).stat().st_size - 20)
        assert "ogr2ogr failed" in server.refusal("load", "a", path, "--skip-bad")
    assert server.rows("list") == []


def test_a_file_cannot_have_gdal_open_another(load, convert):
    source = f"<SrcDataSource>{convert('a.gpkg', '-nln', 'p')}</SrcDataSource>"
    vrt = f'<OGRVRTDataSource><OGRVRTLayer name="p">{source}</OGRVRTLayer></OGRVRTDataSource>'
    assert "ogr2ogr" in load(vrt, name="a.kml", status=1)


def test_without_gdal_the_package_is_named(server, tmp_path):
    (tmp_path / "a.gpx").write_text(GPX.format(WAYPOINT))
    said = server.run("load", "a", tmp_path / "a.gpx", status=1, env={**os.environ, "PATH": str(tmp_path)}).stderr
    assert "ogr2ogr is not installed" in said and "gdal-bin" in said
