"""Data frames in and out. The same tests hold for pandas 1.5, 2 and 3."""

import subprocess
import sys
import warnings
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

import znear
from conftest import PYTHON_CLIENT, REAL_DATA
from znear import Ball, Box, Filter, Select, column_names

pytestmark = pytest.mark.filterwarnings("error")
DAY = 86_400_000


@pytest.fixture
def towns():
    columns = {"lon": [2.35, 13.4, -0.13], "lat": [48.86, 52.52, 51.51], "name": ["Paris", None, "London"]}
    return pd.DataFrame(columns, index=[30, 10, 20])


@pytest.fixture
def index(client):
    return client.index("a")


def stored(index, column):
    index.load(pd.DataFrame({"x": range(len(column)), "v": column}))
    return index.get(range(len(column))).fields["v"].tolist()


@pytest.mark.skipif(not (REAL_DATA / "small/airports.csv").exists(), reason="needs the real data")
def test_airports_load_as_pandas_reads_them(index):
    airports = pd.read_csv(REAL_DATA / "small/airports.csv")
    index.load(airports, id="iata")
    assert index.count(where="city is null") == airports.city.isna().sum() > 0
    back = index.get(airports.iata).to_pandas().drop(columns="expires_at")
    back = back.rename(columns={"id": "iata", "lat": "latitude", "lon": "longitude"})[airports.columns]
    pd.testing.assert_frame_equal(back.fillna(""), airports.fillna(""))


@pytest.mark.parametrize(
    "column, expected",
    [
        (pd.Series([1.5, np.nan]), [1.5, None]),
        (pd.Series(["a", np.nan, None, pd.NA, pd.NaT], dtype=object), ["a", None, None, None, None]),
        (pd.Series(["a", None], dtype="string"), ["a", None]),
        (pd.array([2**53 + 1, pd.NA], dtype="Int64"), [2**53 + 1, None]),
        (pd.array([200, pd.NA], dtype="UInt8"), [200, None]),
        (pd.array([0.5, pd.NA], dtype="Float32"), [0.5, None]),
        (pd.Series([True, False]), [1, 0]),
        (pd.Series([True, None, False]), [1, None, 0]),
        (pd.array([True, pd.NA], dtype="boolean"), [1, None]),
        (pd.Categorical(["b", None, "a"]), ["b", None, "a"]),
        (pd.Categorical.from_codes([0, -1], [2**53 + 1]), [2**53 + 1, None]),
        (pd.Categorical(pd.to_datetime(["1970-01-02", None], utc=True)), [DAY, None]),
        (pd.to_datetime(["1970-01-02 00:00:00.0015", None]), [DAY + 1, None]),
        (pd.to_datetime(["1970-01-02 01:00", None]).tz_localize(timezone(timedelta(hours=1))), [DAY, None]),
        (pd.Series([date(1970, 1, 2), None]), [DAY, None]),
        (pd.to_timedelta(["1s", None]), [1000, None]),
        (pd.arrays.SparseArray([np.nan, 2.5]), [None, 2.5]),
    ],
)
def test_each_dtype_is_stored_as_its_values(index, column, expected):
    assert repr(stored(index, column)) == repr(expected)


def test_arrow_dtypes(client):
    pa = pytest.importorskip("pyarrow")
    for number, (value, kind, expected) in enumerate(
        [
            (2**53 + 1, pa.int64(), 2**53 + 1),
            (0.5, pa.float32(), 0.5),
            (True, pa.bool_(), 1),
            ("é", pa.string(), "é"),
            ("é", pa.dictionary(pa.int8(), pa.string()), "é"),
            (DAY * 1000, pa.timestamp("us"), DAY),
            (DAY * 1000, pa.timestamp("us", "Europe/Paris"), DAY),
            (1, pa.date32(), DAY),
            (2, pa.duration("s"), 2000),
        ]
    ):
        column = pd.arrays.ArrowExtensionArray(pa.array([value, None], kind))
        assert repr(stored(client.index(f"a{number}"), column)) == repr([expected, None])
    table = pa.table({"id": [5, 6], "v": [[0.0, 1.0], [2.0, 3.0]], "x": [1, 2]}).to_pandas(types_mapper=pd.ArrowDtype)
    client.index("b").load(table, coords="v")
    assert client.index("b").nearest(table.v, 1, where=Filter("x in $1", table.x)).ids.tolist() == [[5], [6]]


def test_filters_take_what_fields_take(index):
    seen = pd.to_datetime(["2020-01-01", "2021-01-01", None], utc=True)
    frame = pd.DataFrame({"x": [0, 1, 2], "open": [True, False, True], "seen": seen, "tag": pd.Categorical([*"aba"])})
    index.load(frame)
    for where, ids in [
        ("open = true", [0, 2]),
        (Filter("open = $1", False), [1]),
        (Filter("open in $1", frame.open[:1]), [0, 2]),
        (Filter("seen > $1", seen[0]), [1]),
        (Filter("seen <= $1", datetime(2020, 1, 1)), [0]),
        (Filter("seen = $1", np.datetime64("2021")), [1]),
        (Filter("seen in $1", frame.seen.dropna()), [0, 1]),
        (Filter("seen = $1 or seen = $2", pd.NaT, pd.NA), []),
        (Filter("tag in $1", frame[["tag"]][1:2]), [1]),
        (Filter("id in $1", frame.index[1:]), [1, 2]),
    ]:
        assert sorted(index.range(where=where).ids) == ids
    with pytest.raises(znear.Invalid, match="NaT"):
        index.count(where=Filter("seen in $1", frame.seen))


@pytest.mark.parametrize("labels", [[30, 10, 20], ["p", "b", "l"]])
def test_answers_index_and_join_the_frame(index, towns, labels):
    towns.index = labels
    index.load(towns)
    index.load(towns, ids=towns.index)
    assert (index.count(), index.info().metric, index.info().fields) == (3, "geo", {"name": str})
    found = index.nearest(towns[::-1], 2, within=400_000).to_pandas()
    paris, berlin, london = labels
    assert list(found.columns) == ["query", "id", "distance"] and found.id.dtype == towns.index.dtype
    pairs = [[london, london], [london, paris], [berlin, berlin], [paris, paris], [paris, london]]
    assert found[["query", "id"]].values.tolist() == pairs
    assert (
        towns.loc[found.id].lat.tolist()
        == found.join(towns, on="id").lat.tolist()
        == [51.51, 48.86, 52.52, 48.86, 51.51]
    )


def test_frames_and_series_are_taken_by_name_everywhere(index, towns):
    index.load(towns)
    assert index.nearest(towns.loc[10], 1).ids.tolist() == [10]
    assert next(index.stream(towns.loc[20])).id == 20
    assert index.nearest(towns.rename(columns={"lat": "stopLat", "lon": "stop_lng"}), 1).ids.tolist() == [
        [30],
        [10],
        [20],
    ]
    assert index.count(Box(towns[:1], towns[1:2])).tolist() == [2]
    listed = index.range(Ball(towns, pd.Series([1, 1, 400_000]))).to_pandas()
    assert sorted(listed.values.tolist()) == [[10, 10], [20, 20], [20, 30], [30, 30]]
    index.put(towns.index + 1, towns, towns[["name"]])
    index.update(towns.index + 1, fields=towns.lat.rename("north"))
    got = index.get(pd.Series([31, 99, 11], dtype="Int64")).to_pandas()
    assert got[["id", "lat", "lon", "north"]].values.tolist() == [[31, 48.86, 2.35, 48.86], [11, 52.52, 13.4, 52.52]]
    assert index.delete(got).applied == 2


def test_named_coordinates_are_remembered_for_queries(index):
    frame = pd.DataFrame({"a": [0, 5], "b": [5, 0], "key": ["p", "q"], "ID": [1, 2], "id": [3, 4]})
    index.load(frame, coords=["a", "b"], id="key")
    assert index.info().fields == {"ID": int, "source_id": int}
    assert index.nearest(frame[["b", "a"]], 1).ids.tolist() == [["p"], ["q"]]
    assert index.nearest(pd.DataFrame([[0, 5]]), 1).ids.tolist() == [["p"]]


def test_vectors_in_one_column_or_in_unnamed_ones(client):
    vectors = np.random.default_rng(1).random((20, 24), np.float32)
    frame = pd.DataFrame({"embedding": list(vectors), "n": range(20), "m": 0})
    client.index("a").load(frame, coords="embedding", fields=["n"])
    client.index("b").load(pd.DataFrame(vectors))
    assert client.index("a").info().fields == {"n": int}
    for name, queries in ("a", frame), ("b", frame.embedding), ("b", pd.DataFrame(vectors)):
        assert client.index(name).nearest(queries, 1).to_pandas().id.tolist() == list(range(20))


@pytest.mark.parametrize("labels", [[0, 1, 0], [-1, 0, 1], pd.date_range("2020", periods=3), [[1, 1, 2], [*"aba"]]])
def test_labels_that_cannot_be_ids_give_way_to_positions(index, towns, labels):
    towns.index = labels
    with pytest.warns(UserWarning, match="positions") as warned:
        index.load(towns)
    assert warned[0].filename == __file__
    found = index.nearest(towns, 1).to_pandas()
    assert found.id.tolist() == [0, 1, 2] and found["query"].tolist() == towns.index.tolist()


def test_other_sources_of_ids(client, towns):
    index = client.index("a")
    index.load(towns.set_index(["lat", "lon"]), ids=[1, 2, 3])
    assert index.load(towns, id=False).new_ids.tolist() == [4, 5, 6]
    index.load(towns.assign(Id=np.array([7, 8, 2**63], np.uint64)))
    assert index.nearest(towns.loc[20], 3).to_pandas().id.tolist() == [3, 6, 2**63]
    client.index("b").load(towns.dropna().set_index("name"))
    assert (client.index("b").info().fields, len(client.index("b").get("Paris"))) == ({}, 1)


def test_an_export_loads_back(client, index):
    index.create(2).put([1, 2], [[1, 2], [3, 4]], {"x0": [2**53 + 1, None], "t": [None, "a"], "d": [0.5, None]})
    index.update(1, expires_at=pd.Timestamp("2200-01-01", tz="UTC"))
    frame = pd.concat(batch.to_pandas() for batch in index.export()).sort_values("id", ignore_index=True)
    assert list(frame.columns) == ["id", "x0", "x1", "expires_at", "field.x0", "t", "d"]
    assert frame["field.x0"].tolist() == [2**53 + 1, pd.NA] and frame.expires_at[0] == pd.Timestamp("2200", tz="UTC")
    in_milliseconds = frame.assign(expires_at=[pd.Timestamp("2200").value // 10**6, None])
    for name, source in ("b", frame), ("c", in_milliseconds), ("d", frame.astype({"expires_at": object})):
        client.index(name).load(source)
        pd.testing.assert_frame_equal(client.index(name).get([1, 2]).to_pandas(), frame)


def test_row_numbers_never_replace_points_unasked(index, towns):
    towns = towns.reset_index(drop=True)
    index.load(towns[:2])
    index.load(towns[2:])  # as read_csv gives chunks
    for frame in towns[::-1], towns[:1], towns.set_axis([7, 7, 7]):
        with pytest.raises(znear.Invalid, match="id=False"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            index.load(frame.assign(name="other"))
    assert index.count() == 3 and index.count(where="name = 'other'") == 0
    index.load(towns, id=False)
    assert index.count() == 6


def test_empty_frames_and_answers(index, towns):
    index.load(towns[:0])
    index.load(towns.assign(name=np.nan))
    index.load(towns, ids=towns.index)
    for found in index.nearest(towns[:0], select=Select(points=True)), index.nearest(
        [[0, 0]], within=1, select=Select(points=True)
    ):
        frame = found.to_pandas()
        assert (len(frame), list(frame.columns)) == (0, ["query", "id", "distance", "lat", "lon"])


def test_a_frame_that_is_refused_leaves_no_index(client, index, towns):
    for reason, frame, options in [
        ("no columns named lat and lon, or x.*'a', 'b'", pd.DataFrame({"a": [1], "b": [2]}), {}),
        ("a_lat/a_lon, b_lat/b_lon", pd.DataFrame(columns=["a_lat", "a_lon", "b_lat", "b_lon"]), {}),
        ("latitude first", towns, {"coords": ["lon", "lat"]}),
        ("twice", towns, {"coords": ["lat", "LAT"]}),
        ("no column 'key'", towns, {"id": "key"}),
        ("id='name'", towns, {"ids": "name"}),
        ("repeat 1", towns.assign(id=[1, 2, 1]), {}),
        ("missing entries, and row 1", towns, {"id": "name"}),
        ("row 2 is not", towns.assign(lat=[1, 2, np.nan]), {}),
        ("column 'lat'.*not str", towns.astype({"lat": str}), {}),
        ("two columns", pd.concat([towns, towns.name], axis=1), {}),
        ("latitude", towns.assign(lat=91), {}),
        ("not seconds", towns.assign(expires_at=1_900_000_000), {}),
        ("same length", pd.DataFrame({"v": [[1, 2], [3]]}), {"coords": "v"}),
    ]:
        with pytest.raises(znear.Invalid, match=reason):
            index.load(frame, **options)
        assert client.list() == []
    index.create(metric="geo")
    for call in index.load, index.nearest:
        with pytest.raises(znear.Invalid, match="no columns named lat and lon"):
            call(pd.DataFrame({"x": [1], "y": [2]}))
    with pytest.raises(znear.Invalid, match="column named id"):
        index.delete(towns)


@pytest.mark.parametrize(
    "names, geo, chosen",
    [
        ("stop_lon stop_lat", None, "stop_lat stop_lon"),
        ("latitude_deg longitude_deg", None, "latitude_deg longitude_deg"),
        ("decimalLongitude decimalLatitude", None, "decimalLatitude decimalLongitude"),
        ("LAT_DD LON_DD long_name", None, "LAT_DD LON_DD"),
        ("a_lat a_lon x y Lng Lat", None, "Lat Lng"),
        ("a_lat a_lon Y X", None, "X Y"),
        ("a_lat a_lon x y", True, "a_lat a_lon"),
        ("lat lon x1 x0 x3", False, "x0 x1"),
        ("a_lat b_lon platitude along", None, ""),
    ],
)
def test_the_names_of_coordinates(names, geo, chosen):
    assert list(column_names.coordinates(names.split(), geo)) == chosen.split()


def test_pandas_is_optional(server):
    program = f"""if True:
        import sys
        sys.modules["pandas"] = None
        import znear
        index = znear.connect("{server.address}").index("a").create(1)
        index.load([[1], [2]], fields={{"v": [True, float("nan")]}})
        print(index.get([0, 1]).fields["v"].tolist())
        index.get(0).to_pandas()
    """
    done = subprocess.run([sys.executable, "-Bc", program], cwd=PYTHON_CLIENT, capture_output=True, text=True)
    assert done.stdout == "[1, None]\n" and "to_pandas() needs pandas" in done.stderr


def test_a_frame_replaces_an_index_or_makes_it(client):
    index, frame = client.index("a"), pd.DataFrame({"north": [1.0, 2.0], "east": [3.0, 4.0], "n": [5, 6]})
    index.load(frame, coords=["north", "east"], replace=True)
    index.load(frame[1:].assign(more="x"), replace=True)
    found = index.nearest(frame[:1], select=["n", "more"]).to_pandas()
    assert found[["id", "n", "more"]].values.tolist() == [[1, 6, "x"]]
