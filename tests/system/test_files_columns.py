"""Which rows and columns of a file become points, and what becomes of their values."""

import csv
import gzip
import json

import pytest

from file_support import coordinates, fields, lines, points, values
from znear import Invalid, column_names

# ---- Latitude and longitude ----


@pytest.mark.parametrize(
    "lat, lon",
    [
        ("stop_lat", "stop_lon"),
        ("latitude_deg", "longitude_deg"),
        ("decimalLatitude", "decimalLongitude"),
        ("LAT_DD", "LON_DD"),
        ("Lat (°)", "Long (°)"),
        ("Site Latitude", "site_lng"),
    ],
)
def test_a_pair_of_names_makes_the_index_geo(server, load, tmp_path, lat, lon):
    load(f"Stops\n{lon},plate,{lat}\n10.75,7,59.91\n")
    assert points(server) == [{"id": "0", "lat": 59.91, "lon": 10.75, "plate": 7}]
    assert server.rows("nearest", "a", "--queries", tmp_path / "in")[0]["distance"] == "0"


def test_a_bare_pair_wins_then_axes_and_several_pairs_stop(server, load):
    load("a_lat,a_lon,x,y,lat,lon\n1,2,3,4,5,6\n")
    load("a_lat,a_lon,x,y\n1,2,3,4\n", index="b")
    assert (values(server), values(server, "b")) == ([[5, 6, 1, 2, 3, 4]], [[3, 4, 1, 2]])
    trips = "from_lat,from_lon,to_lat,to_lon\n1,2,3,4\n"
    assert "--coords from_lat,from_lon or --coords to_lat,to_lon" in load(trips, index="c", status=1)
    load(trips, "--coords", "to_lat,to_lon", index="c")
    assert points(server, "c") == [{"id": "0", "lat": 3, "lon": 4, "from_lat": 1, "from_lon": 2}]
    for names in "from_lat,to_lon", "flat,along", "lat1,lon1":
        assert "name the coordinates" in load(f"{names}\n1,2\n", index="d", status=1)


@pytest.mark.parametrize("lon, lat", [("pickup_longitude", "pickup_latitude"), ("X", "Y"), ("POINT_X", "POINT_Y")])
def test_longitude_first_is_refused_on_the_globe_only(server, load, lon, lat):
    table = f"{lon},{lat}\n-73.98,40.75\n"
    assert f"--coords {lat},{lon}" in load(table, "--geo", "--coords", f"{lon},{lat}", status=2)
    load(table, "--geo", "--coords", f"{lat},{lon}")
    load(table, "--dim", "2", "--coords", f"{lon},{lat}", index="b")
    assert (values(server), values(server, "b")) == ([[40.75, -73.98]], [[-73.98, 40.75]])


# ---- Headers, comments and quotes ----


@pytest.mark.parametrize(
    "content, names",
    [
        ("//X,Y,Z,R\n2\n1,2,3,4\n5,6,7,8\n", "R:int"),
        ("//X;Y;Z;Illuminance (PCV)\n2\n1;2;3;4\n5;6;7;8\n", "Illuminance (PCV):int"),
        ("//X\tY\tZ\tScalar field\n1\t2\t3\t4\n5\t6\t7\t8\n", "Scalar field:int"),
        ("//X Y Z Scalar field\n2\n1 2 3 4\n5 6 7 8\n", "column4:int"),
        ("# x y z\n1 2 3 4\n5 6 7 8\n", "column4:int"),
    ],
)
def test_a_header_in_a_comment_names_the_coordinates(server, load, content, names):
    load(content)
    assert (coordinates(server), fields(server)) == ([[1, 2, 3], [5, 6, 7]], names)


BY_NUMBER = "--geo", "--coords", "3,4", "--id", "1"


@pytest.mark.parametrize("first", ["1,Alba,,", "a,Alba,NA,NA", "a,Alba,unknown,unknown", "a,Alba,north,3", "#1,Alba,,"])
def test_a_bad_first_row_is_no_header(server, load, first):
    table = f"{first}\n2,Brim,52.1,-1.8\n"
    assert "line 1, column 3" in load(table, *BY_NUMBER, status=1)
    load(table, *BY_NUMBER, "--skip-bad")
    assert points(server) == [{"id": "2", "lat": 52.1, "lon": -1.8, "column2": "Brim"}]


def test_a_first_row_may_start_with_a_hash(server, load):
    load("# made by hand\n#1,Alba,44.7,8\n#2,Brim,52.1,-1.8\n", *BY_NUMBER)
    load("#key,name,north,east\n7,Alba,44.7,8\n", *BY_NUMBER, index="b")
    load("# scan of 2020\n1 2 3\n", "--coords", "1-3", index="c")
    assert [row["id"] for row in points(server)] == ["#1", "#2"] and values(server, "c") == [[1, 2, 3]]
    assert points(server, "b") == [{"id": "7", "lat": 44.7, "lon": 8, "name": "Alba"}]


@pytest.mark.parametrize("before", [0, 30000])
@pytest.mark.parametrize("names", [['"brim,Brym', "Kol", 'dorn"', ""], ['"brim'], ['"Big" Apple', '"', '"']])
def test_bare_quotes_between_tabs_are_text(server, load, before, names):
    names = ["Alba"] * (before + 1) + names
    load("".join(f"{i}\t{name}\t{i % 90}\t2\n" for i, name in enumerate(names)), *BY_NUMBER)
    assert values(server) == [[i % 90, 2, name or None] for i, name in enumerate(names)]


def test_quoted_cells_between_tabs_still_hold_tabs_and_lines(server, load):
    load('x\ta\tb\n1\t"p\tq"\t"r\n\ns"\n2\t"t\nu"\t"say ""v"""\n')
    assert values(server) == [[1, "p\tq", "r\n\ns"], [2, "t\nu", 'say "v"']]


def test_quote_none(server, load):
    table = 'x,name\n1,"a\n2,b\n3,c"\n'
    assert "line 2 joins lines that look like rows" in load(table, index="b")
    assert "--quote none" in load('x,name\n1,"a\n', status=1)
    assert "--quote none" not in load('x,name\n1,"a,b"\n2,"c\n', status=1)
    load(table, "--quote", "none")
    assert values(server) == [[1, '"a'], [2, "b"], [3, 'c"']]
    assert "takes none" in load(table, "--quote", "all", status=2)


def test_a_row_of_totals_is_no_point(server, load):
    table = "id,x,y\n1,1.5,2\n2,2.5,3\n{},4,5\n"
    assert "line 4: this row is the total" in load(table.format("Grand Total"), status=1)
    said = load(table.format("Summe"))
    assert "Line 4 has the sums" in said and "The ids are text, since line 4 has 'Summe'" in said
    assert "total" not in load("name,x,y\nShell,1,2\nEsso,2,3\nTotal,9,1\n", index="b")


def test_nothing_may_be_appended_to_gzip_but_gzip_or_zeros(server, load):
    first, second = gzip.compress(b"x\n1\n"), gzip.compress(b"2\n")
    for rest in b"2\n3\n", b"X" + second[1:], second[:12] + b"\xff\xff" + second[14:], second[:-3], b"\0\0rows":
        assert "the gzip data is" in load(first + rest, "--skip-bad", status=1)
    load(first + second + bytes(100000))
    assert values(server) == [[1], [2]]


# ---- Vectors, and points in one cell ----

WORDS = ["the", ",", '"', "#", "1", "1.0"]
GLOVE = "".join(f"{word} {i}.5 1 2 \n" for i, word in enumerate(WORDS))


@pytest.mark.parametrize("content, options", [(GLOVE, ["--id", "1"]), (f"{len(WORDS)} 3\n{GLOVE}", [])])
def test_word_vectors(server, load, content, options):
    load(content, *options)
    assert {row["id"]: row["x0"] for row in points(server)} == {word: i + 0.5 for i, word in enumerate(WORDS)}
    assert coordinates(server)[0][1:] == [1, 2]


def test_word_vectors_say_what_is_amiss(load):
    assert "add --id 1" in load(GLOVE, status=1)
    assert "fewer rows than the count" in load(f"9 3\n{GLOVE}", status=1)
    assert "line 2: this row has 3 cells" in load("1 2\n0.5 1 2\n", status=1)


@pytest.mark.parametrize(
    "content, options",
    [
        ('{"id":7,"embedding":[0.1, 2, -3e-2]}\n', []),
        ('{"id":7,"features":[0.1,2,-0.03]}\n', []),
        ('{"id":7,"a":{"v":[0.1,2,-0.03]}}\n', ["--coords", "a.v"]),
        ('id,v\n7,"[0.1, 2, -0.03]"\n', []),
        ("id\tv\n7\t[0.1,2,-0.03]\n", []),
        ('id,v\n7,"[ 0.1  2.\n -0.03]"\n', []),
        ("id,e0,e1,e2\n7,0.1,2,-0.03\n", ["--coords", "2-4"]),
        ("7,-0.03,0.1,2\n", ["--coords", "3-4,2", "--id", "1"]),
        (",0,1,2\n7,0.1,2,-0.03\n", []),
        ("id,0,1,2\n7,0.1,2,-0.03\n", ["--coords", "2-4"]),
        ("id,wkt\n7,POINT Z (0.1 2 -0.03)\n", ["--dim", "3"]),
    ],
)
def test_vectors(server, load, tmp_path, content, options):
    load(content, *options)
    assert points(server) == [{"id": "7", "x0": 0.1, "x1": 2, "x2": -0.03}]
    coords = options[:2] if "--coords" in options else []
    assert server.rows("nearest", "a", "--queries", tmp_path / "in", *coords, "--join")[0]["distance"] == "0"


@pytest.mark.parametrize(
    "content, options, words",
    [
        ('{"v":[1,2,3]}\n{"v":[1,2]}\n', [], "line 2, column v: this point has 2 numbers, but the first has 3"),
        ('{"v":[1,2,3]}\n{"v":[1,null,3]}\n', [], "is not a list of numbers"),
        ('{"embedding":[1,null,3]}\n', [], "line 1, column embedding: '[1,null,3]' is neither a list of numbers"),
        ('{"v":[1,2,3],"w":[4,5,6]}\n', [], "--coords v or --coords w"),
        ('{"at":[2.3,48.8]}\n', [], "which number is a latitude"),
        ('{"at":[2.3,48.8]}\n', ["--geo", "--coords", "at"], "which number is a latitude"),
        ("wkt\nPOINT (150817 477979)\n", [], "--dim 2"),
        ("wkt\nSRID=3857;POINT(1 2)\n", [], "--dim 2"),
        ('wkt\nPOINT (1 2)\n"LINESTRING (1 2,3 4)"\n', [], "line 3, column wkt: 'LINESTRING"),
        ("a,b\n1,2\n", ["--coords", "1-3"], "no column 3"),
    ],
)
def test_bad_vectors(load, content, options, words):
    assert words in load(content, *options, status=1)


@pytest.mark.parametrize("point", ['"POINT (2.35 48.85)"', "Point(2.35 48.85)", "SRID=4326;POINT(2.35 48.85)"])
def test_wkt_is_longitude_first(server, load, point):
    load(f"Cities\nWKT,name\n{point},Paris\n")
    load(f"WKT,name\n{point},Paris\n", "--dim", "2", index="b")
    assert (values(server), values(server, "b")) == ([[48.85, 2.35, "Paris"]], [[2.35, 48.85, "Paris"]])


def test_a_first_row_with_no_point_can_be_skipped(server, load):
    table = "name,WKT\nNowhere,\nParis,POINT (2 48)\n"
    assert "line 2, column WKT: the coordinate is missing" in load(table, status=1)
    load(table, "--skip-bad")
    load('{"v":null}\n{"v":[1,2,3]}\n', "--coords", "v", "--skip-bad", index="b")
    assert (values(server), values(server, "b")) == ([[48, 2, "Paris"]], [[1, 2, 3]])


def test_a_row_with_a_vector_is_no_header_whatever_its_word(server, load):
    load('id,v\nw,"[1,2,3]"\nx,"[4,5,6]"\n')
    assert coordinates(server) == [[1, 2, 3], [4, 5, 6]]


def test_wkt_with_more_than_the_point_is_kept(server, load):
    load("geom,n\nPOINT Z (2 48 35),1\n")
    assert values(server) == [[48, 2, "POINT Z (2 48 35)", 1]]


# ---- Values ----


@pytest.mark.parametrize("code", ["01730", "+4722", "12E3"])
def test_a_code_is_not_cut_down_to_a_number(server, load, code):
    load("id,x,zip\n1,1,94103\n")
    said = load(f"id,x,zip\n2,2,{code}\n", status=1)
    assert "column zip" in said and "--field zip:text" in said
    assert "--field zip:text" in load(lines([{"id": 2, "x": 2, "zip": code}]), status=1)
    load(f"id,x,zip\n2,2,{code}\n", "--field", "zip:int")
    assert values(server) == [[1, 94103], [2, float(code)]]


def test_put_does_not_cut_a_code_down_either(server, load):
    load("id,x,zip\n1,1,94103\n")
    assert "--field zip:text" in server.refusal("put", "a", "2", "2", "zip=01730")
    assert values(server) == [[1, 94103]]


@pytest.mark.parametrize(
    "cells, wanted",
    [
        (["12.10", "3.5", "12.1"], ["12.10", "3.5", "12.1"]),
        (["3", "3.0"], ["3", "3.0"]),
        (["1000", "1e3"], ["1000", "1e3"]),
        (["12E3", "45E1"], ["12E3", "45E1"]),
        (["12.10", "12.2", "12.10", "3"], [12.1, 12.2, 12.1, 3]),
        (["1.5E3", "1e-07"], [1500, 1e-7]),
        (["1", "NA", "nan", "NULL", "\\N"], [1, None, None, None, None]),
        (["NO", "NA"], ["NO", "NA"]),
        (["NA"], ["NA"]),
        (["1", "100000000000000000000"], [1, 1e20]),
        (["1", "100000000000000000001"], ["1", "100000000000000000001"]),
    ],
)
def test_a_column_keeps_its_cells_apart(server, load, cells, wanted):
    load("x,v\n" + "".join(f"0,{cell}\n" for cell in cells))
    assert [row["v"] for row in points(server)] == wanted


def test_missing_numbers_are_noted_and_others_can_be_named(server, load):
    assert "no value in 1 row, such as line 3 with 'NA'" in load('"id","x","n"\n1,1,100\n2,2,NA\n')
    assert "no value in 1 row" in load("id,x,n\n3,3,NULL\n")
    load("id,x,n\n4,4,-999\n6,6,?\n", "--null", "-999", "--null", "?")
    load(lines([{"id": 5, "x": 5, "n": -999}]), "--null=-999")
    assert values(server) == [[1, 100], *([x, None] for x in range(2, 7))]


def test_join_passes_cells_through_as_written(server, load, tmp_path):
    load("x\n0\n")
    written = [["12.10", "12E3", "-1.50", "NA", "7"], ["2.5", "1e3", "-0,5", "1", "8"]]
    (tmp_path / "q").write_text("x\ta\tb\tc\td\te\n" + "".join("\t".join(["1", *row]) + "\n" for row in written))
    ask = "nearest", "a", "--queries", tmp_path / "q", "--join"
    assert [row[-5:] for row in csv.reader(server.run(*ask).stdout.splitlines()[1:])] == written
    first = json.loads(server.run(*ask, "--format", "json").stdout.splitlines()[0])
    assert (first["query.a"], first["query.e"]) == ("12.10", 7)


# ---- JSON ----


def test_json_values_stay_as_written(server, load):
    load(
        '{"x":1,"m":{"q": 19.99, "r":[1.10, "a \\"]", NaN]},"t":NaN,"big":100000000000000000000,"s":"NaN"}\n'
        '{"x":2,"m":[],"t":3.5,"big":1,"s":true}\n{"x":3,"t":-Infinity}\n'
    )
    assert fields(server) == "m:text t:double big:double s:text"
    assert values(server) == [
        [1, '{"q":19.99,"r":[1.10,"a \\"]",NaN]}', None, 1e20, "NaN"],
        [2, "[]", 3.5, 1, "true"],
        [3, None, None, None, None],
    ]


def test_nested_keys(server, load):
    load(lines([{"id": 1, "at": {"place": {"lat": 48.8, "lon": 2.3}, "tags": [1.10]}, "more": {"a": 1}}]))
    assert points(server) == [{"id": "1", "lat": 48.8, "lon": 2.3, "at.tags": "[1.1]", "more": '{"a":1}'}]
    load(lines([{"key": {"n": 7}, "p": {"e": 1, "n": 2}}]), "--coords", "p.e,p.n", "--id", "key.n", index="b")
    assert points(server, "b") == [{"id": "7", "x0": 1, "x1": 2}]


@pytest.mark.parametrize("features", [[{"name": "pool"}], [], ["pool"]])
def test_a_record_may_have_features_of_its_own(server, load, features):
    load(lines({"features": features, "lat": lat, "lon": 2} for lat in (1, 3)))
    assert values(server) == [[lat, 2, json.dumps(features, separators=",:")] for lat in (1, 3)]


@pytest.mark.parametrize("cells", ["Feature,POINT (2 48)", "Feature,", "FeatureCollection,"])
def test_an_export_that_resembles_geojson_loads_back(server, load, cells):
    load(f"id,lat,lon,type,geometry\n1,48.8,2.3,{cells}\n")
    load(server.run("export", "a", "--format", "json").stdout, index="b")
    assert points(server, "b") == points(server)


def feature(*position, **geometry):
    return {"type": "Feature", "properties": {}, "geometry": {"type": "Point", "coordinates": position, **geometry}}


def crs(name):
    return {"type": "name", "properties": {"name": name}}


@pytest.mark.parametrize(
    "content",
    [
        {"type": "FeatureCollection", "crs": crs("urn:ogc:def:crs:EPSG::3857"), "features": [feature(50.5, 77.2)]},
        {"features": [feature(50.5, 77.2)], "crs": {"type": "EPSG", "properties": {"code": 3857}}},
        feature(50.5, 77.2, crs=crs("EPSG:3857")),
    ],
)
def test_projected_geojson_is_x_and_y(server, load, content):
    for options in [], ["--geo"], ["--skip-bad"]:
        said = load(json.dumps(content), *options, status=1)
        assert "its crs is 3857" in said and "--dim 2" in said
    load(json.dumps(content), "--dim", "2")
    assert values(server) == [[50.5, 77.2]]


def test_positions_of_up_to_four_numbers(server, load):
    collection = {"crs": crs("urn:ogc:def:crs:OGC:1.3:CRS84"), "features": [feature(2, 48, 100, 1700000000)]}
    load(json.dumps(collection))
    load(json.dumps(collection), "--dim", "3", index="b")
    assert points(server) == [{"id": "0", "lat": 48, "lon": 2, "altitude": 100, "measure": 1700000000}]
    assert points(server, "b") == [{"id": "0", "x0": 2, "x1": 48, "x2": 100, "measure": 1700000000}]


@pytest.mark.parametrize("write", [lines, lambda features: json.dumps({"features": features})])
@pytest.mark.parametrize("nowhere", [{"properties": None}, {"properties": {"id": 1}}, {"id": 1, "properties": {}}])
@pytest.mark.parametrize("place", [0, 1])
def test_a_feature_with_no_geometry_can_be_skipped(server, load, write, nowhere, place):
    features = [feature(2, 48)]
    features.insert(place, {"type": "Feature", "geometry": None, **nowhere})
    assert "the geometry is missing" in load(write(features), status=1)
    load(write(features), "--skip-bad")
    assert points(server) == [{"id": "0", "lat": 48, "lon": 2}]


# ---- A first record that lacks what later ones have ----

LOCATED = {"id": 2, "location": {"lat": 1, "lon": 2}}


@pytest.mark.parametrize("options", [[], ["--geo"], ["--coords", "location.lat,location.lon"]])
@pytest.mark.parametrize("lacking", [{"location": value} for value in (None, "", {}, [], {"lat": 1})] + [{}])
@pytest.mark.parametrize("line", [1, 2])
def test_a_record_without_a_location_is_a_bad_row_wherever_it_is(server, load, lacking, options, line):
    records = [LOCATED]
    records.insert(line - 1, {"id": 1, **lacking})
    assert f"line {line}" in load(lines(records), *options, status=1)
    assert "Skipped 1 bad row" in load(lines(records), *options, "--skip-bad")
    assert points(server) == [{"id": "2", "lat": 1, "lon": 2}]


def test_a_first_record_without_the_given_id_is_a_bad_row(server, load):
    load(lines([{"x": 1}, {"x": 2, "sku": 7}]), "--id", "sku", "--skip-bad")
    assert points(server) == [{"id": "7", "x0": 2}]


def test_an_axis_that_the_first_record_lacks_does_not_become_a_field(server, load):
    content = lines([{"x": 1, "y": 2}, {"x": 3, "y": 4, "z": 5}])
    assert "line 2, column z: the first row lacks this axis" in load(content, "--skip-bad", status=1)
    load(content, "--coords", "x,y,z", "--skip-bad")
    assert values(server) == [[3, 4, 5]]


def test_another_list_does_not_stand_in_for_an_empty_embedding(load):
    content = lines([{"embedding": None, "tags": [1, 2, 3]}, {"embedding": [1, 2, 3, 4], "tags": [1, 2, 3]}])
    assert "--coords embedding or --coords tags" in load(content, status=1)


# ---- Degrees under other names ----


@pytest.mark.parametrize(
    "lat, lon",
    [("lat1", "lon1"), ("GPSLatitude", "GPSLongitude"), ("INTPTLAT", "INTPTLONG"), ("Latitud", "Longitud")]
    + [("YCoord", "XCoord"), ("y1", "x1"), ("northing", "easting")],
)
def test_a_longitude_is_not_taken_for_a_latitude(server, load, lat, lon):
    content = f"{lon},{lat}\n-73.9,40.7\n"
    assert f"--coords {lat},{lon}" in load(content, "--geo", "--coords", f"{lon},{lat}", status=2)
    load(content, "--geo", "--coords", f"{lat},{lon}")
    assert points(server) == [{"id": "0", "lat": 40.7, "lon": -73.9}]


@pytest.mark.parametrize(
    "names", ["lat1,lon1", "INTPTLAT,INTPTLONG", "Longitud,Latitud", "decimallatitude,decimallongitude"]
)
def test_likely_degrees_make_no_flat_index_unasked(load, names):
    content = f"{names}\n40.7,-73.9\n"
    assert "add --geo for degrees" in load(content, status=1)
    assert "add --geo, and else --dim 2" in load(content, "--coords", names, status=2)
    assert "2-D l2" in load(content, "--coords", names, "--dim", "2")


def test_numbered_axes_may_be_degrees(load):
    assert "geo" in load("x0,x1\n40.7,-73.9\n", "--geo", "--coords", "x0,x1")


# ---- The Python client has the same rules ----

HEADERS = """
    lat,lon LNG,Latitude long,lat,x,y x,y,z X,Y x,z y,z x,X,y x0,x1,x3 X1,X0 x,x0,x1 x1,x2 x00,x01 lat,name
    stop_lon,stop_lat stop_lat,stop_lon,x,y stop_lat,stop_lon,lat,lon a_lat,b_lon a_lat,a_lon,b_lat,b_lon
    lat,latitude,lon lat,LAT,lon decimalLatitude,decimalLongitude GPSLatitude,GPSLongitude LAT_DD,long_dd lat1,lon1
    lat1,lon1,lat2,lon2 lat1,lon2 caféLat,caféLon Ölat,Ölon lat(°),lon(°) lat_lon,name lat_lon,lon_lat
    location.lat,location.lon field.lat,field.lon,x0 platform,along INTPTLAT,INTPTLONG Été_lat,été_lon 緯度_lat,緯度_lon
""".split()


@pytest.mark.parametrize("geo, options", [(None, []), (True, ["--geo"])])
def test_python_chooses_the_same_coordinates(server, load, geo, options):
    for number, header in enumerate(HEADERS):
        names = header.split(",")
        content = f"{header}\n{','.join(map(str, range(len(names))))}\n"
        try:
            chosen = [names.index(name) for name in column_names.coordinates(names, geo)]
        except Invalid:
            chosen = []
        said = load(content, *options, index=f"i{number}", status=0 if chosen else 1)
        if chosen:
            row = points(server, f"i{number}")[0]
            axes = [row["lat"], row["lon"]] if ": geo;" in said else coordinates(server, f"i{number}")[0]
            assert axes == chosen, header
