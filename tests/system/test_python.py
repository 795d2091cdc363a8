"""What the Python client answers, checked against brute force."""

import re
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

import znear
from znear import Ball, Box, Delete, DeleteWhere, Filter, Put, Select, Update
from znear.calls import batches


def straight(points, query):
    return np.sqrt(((points - query) ** 2).sum(axis=1))


def great_circle(points, query):
    (lat, lon), (from_lat, from_lon) = np.radians(points).T, np.radians(query)
    half = np.sin((lat - from_lat) / 2) ** 2 + np.cos(lat) * np.cos(from_lat) * np.sin((lon - from_lon) / 2) ** 2
    return 2 * 6_371_008.8 * np.arcsin(np.sqrt(half))


def ranked(points, query, keep=True, measure=straight):
    distances = measure(points, query)
    order = np.argsort(distances, kind="stable")
    order = order[np.broadcast_to(keep, len(points))[order]]
    return order, distances[order]


POINTS = np.random.default_rng(1).random((3000, 3))
QUERIES = np.random.default_rng(2).random((41, 3))
RANKS = np.random.default_rng(3).permutation(len(POINTS))


@pytest.fixture
def cloud(client):
    index = client.index("cloud").create(3)
    index.load(POINTS, fields={"rank": RANKS})
    return index


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(batches, "READ_ROWS", 32)


@pytest.mark.parametrize("k", [1, 10, 200])
def test_a_batch_is_split_and_joined_in_order(cloud, small_parts, k):
    found = cloud.nearest(QUERIES, k, select=znear.EVERYTHING)
    ids, distances = (np.array(column)[:, :k] for column in zip(*(ranked(POINTS, query) for query in QUERIES)))
    assert (type(found.ids), found.ids.dtype, found.ids.flags.writeable) == (np.ndarray, np.uint64, True)
    assert np.array_equal(found.ids, ids) and found.counts.tolist() == [k] * len(QUERIES)
    np.testing.assert_allclose(found.distances, distances, rtol=1e-14)
    assert np.array_equal(found.points, POINTS[ids]) and np.array_equal(found.fields["rank"], RANKS[ids])
    assert np.isnat(found.expires_at).all() and found.expires_at.shape == ids.shape


def test_a_batch_may_pass_the_row_limit(client):
    line = client.index("line").create(1)
    line.load(np.arange(300_000)[:, None])
    centres = np.random.default_rng(4).integers(9, 299_990, (270_000, 1))
    assert np.array_equal(line.nearest(centres + 0.25, 4).ids, centres + [0, 1, -1, 2])
    assert line.nearest([5], 1).ids.tolist() == [5]


@pytest.mark.parametrize(
    "metric, measure",
    [
        ("l1", lambda points, query: abs(points - query).sum(axis=1)),
        ("linf", lambda points, query: abs(points - query).max(axis=1)),
        ("p2.5", lambda points, query: (abs(points - query) ** 2.5).sum(axis=1) ** 0.4),
        ("cosine", lambda points, query: 1 - points @ query / np.linalg.norm(points, axis=1) / np.linalg.norm(query)),
        ("geo", great_circle),
    ],
)
def test_each_metric(client, metric, measure):
    points, queries = (POINTS[:, :2] - 0.5) * [180, 360], (QUERIES[:5, :2] - 0.5) * [180, 360]
    index = client.index("a").create(2, metric=metric)
    index.load(points)
    found = index.nearest(queries, select=Select(points=True))
    for row, query in enumerate(queries):
        ids, distances = ranked(points, query, measure=measure)
        assert np.array_equal(found.ids[row], ids[:10]) and np.array_equal(found.points[row], points[ids[:10]])
        np.testing.assert_allclose(found.distances[row], distances[:10], rtol=1e-9, atol=1e-14)
    assert index.info().metric == metric


def test_any_layout_of_an_array_means_the_same(cloud):
    queries = QUERIES.astype(np.float32)
    expected = [ranked(POINTS, query.astype(float))[0][:10].tolist() for query in queries]
    spaced = np.repeat(queries, 2, axis=1)[:, ::2]
    for form in queries, queries.astype(">f8"), np.asfortranarray(queries, float), spaced, queries.tolist():
        assert cloud.nearest(form).ids.tolist() == expected


def test_shapes_follow_the_question(cloud, client):
    assert cloud.nearest(QUERIES[0]).ids.shape == (10,)
    assert cloud.nearest(QUERIES[:1], 1).distances.shape == (1, 1)
    assert cloud.nearest(QUERIES[:0], 4, select=Select(points=True)).points.shape == (0, 4, 3)
    assert cloud.nearest(QUERIES[0], 5000).ids.shape == (3000,)
    assert cloud.nearest(QUERIES[0], within=0, select=["rank"]).fields["rank"].shape == (0,)
    assert cloud.get([]).ids.shape == (0,)
    empty = client.index("empty").create(3, text_ids=True)
    assert empty.nearest(QUERIES[:2], 2).ids.tolist() == [[None, None]] * 2
    assert empty.nearest(QUERIES[0]).ids.dtype == object and list(empty.stream(QUERIES[0])) == []


def test_too_few_matches_leave_gaps_that_cannot_pass_for_points(cloud, small_parts):
    found = cloud.nearest(QUERIES, 4, within=0.075, where=Filter("rank < $1", 1500), select=znear.EVERYTHING)
    assert {0, 2, 4} <= set(found.counts)
    for row, query in enumerate(QUERIES):
        ids, distances = ranked(POINTS, query, (RANKS < 1500) & (straight(POINTS, query) <= 0.075))
        gaps = 4 - len(ids[:4])
        assert found.ids[row].tolist() == [*ids[:4], *[None] * gaps]
        assert found.fields["rank"][row].tolist() == [*RANKS[ids[:4]], *[None] * gaps]
        assert found.points[row].tolist() == POINTS[ids[:4]].tolist() + [[None] * 3] * gaps
        np.testing.assert_allclose(found.distances[row], [*distances[:4], *[np.inf] * gaps])
    assert [row.id for row in found.each()] == found.ids.compressed().tolist()
    assert type(found.distances) is np.ndarray
    with pytest.raises(IndexError):
        POINTS[found.ids]


def test_eps_saves_work_within_its_bound(client):
    points = np.random.default_rng(5).random((3000, 12))
    index = client.index("a").create(12)
    index.load(points[1:])
    exact, rough = (index.nearest(points[0], eps=eps, select=Select(stats=True)) for eps in (0, 3))
    assert (rough.distances <= 4 * ranked(points[1:], points[0])[1][:10]).all()
    assert 0 < rough.points_examined < exact.points_examined


def test_near_id_and_pages(cloud):
    assert np.array_equal(cloud.nearest(near_id=0).ids, ranked(POINTS, POINTS[0])[0][1:11])
    pages = [cloud.nearest(QUERIES[0], 7, where="rank < 30", paged=True)]
    while pages[-1].after:
        pages.append(cloud.nearest(QUERIES[0], 7, where="rank < 30", after=pages[-1].after))
    assert np.array_equal(np.concatenate([page.ids for page in pages]), ranked(POINTS, QUERIES[0], RANKS < 30)[0])
    with pytest.raises(znear.NotFound):
        cloud.nearest(near_id=3000)


def test_streams_read_the_snapshot_of_their_call_beside_other_calls(cloud):
    rows, columns = cloud.stream(QUERIES[0], select=znear.EVERYTHING), cloud.stream_batches(near_id=5, limit=1000)
    assert cloud.delete_where(where="rank >= 0").applied == 3000
    first = next(rows)
    assert np.array_equal(np.concatenate([batch.ids for batch in columns]), ranked(POINTS, POINTS[5])[0][1:1001])
    ids, distances = ranked(POINTS, QUERIES[0])
    rows = [first, *rows]
    assert [(row.id, row.fields, row.expires_at) for row in rows] == [(i, {"rank": RANKS[i]}, None) for i in ids]
    assert np.array_equal([row.point for row in rows], POINTS[ids])
    np.testing.assert_allclose([row.distance for row in rows], distances)


@pytest.mark.parametrize("started", [True, False])
def test_closing_a_stream_cancels_it(cloud, started):
    streams = [cloud.stream(QUERIES[0]) for _ in range(256)]
    with pytest.raises(znear.Limit):
        cloud.stream(QUERIES[0])
    if started:
        next(streams[0])
    streams[0].close()
    assert len(list(cloud.stream(QUERIES[0], limit=99))) == 99


def test_ranges_and_totals(cloud, small_parts):
    radii = np.linspace(0, 0.9, len(QUERIES))
    lows, highs = QUERIES - radii[:, None], QUERIES + radii[:, None] / 2
    balls = np.array([straight(POINTS, centre) <= radius for centre, radius in zip(QUERIES, radii)])
    boxes = np.array([((POINTS >= low) & (POINTS <= high)).all(axis=1) for low, high in zip(lows, highs)])
    for region, inside in (Ball(QUERIES, radii), balls), (Box(lows, highs), boxes):
        matches = [np.flatnonzero(each & (RANKS > 99)) for each in inside]
        listed = cloud.range(region, where="rank > 99", select=["rank"])
        assert [sorted(ids) for ids in np.split(listed.ids, listed.counts.cumsum()[:-1])] == [list(m) for m in matches]
        assert np.array_equal(listed.fields["rank"], RANKS[listed.ids])
        assert cloud.count(region, where="rank > 99").tolist() == [len(m) for m in matches]
        assert cloud.any(region, where="rank > 99").tolist() == [len(m) > 0 for m in matches]
        for total, brute in (cloud.sum, sum), (cloud.min, min), (cloud.max, max):
            expected = [brute(RANKS[m]) if len(m) else None for m in matches]
            assert total("rank", region, where="rank > 99").tolist() == expected
    assert (cloud.count(), cloud.max("rank"), cloud.min("rank", where="rank < 0")) == (3000, 2999, None)
    assert cloud.count(Ball(QUERIES[20], radii[20], outside=True)) == (~balls[20]).sum()
    assert cloud.delete_where(Box(lows[9], highs[9])).applied == boxes[9].sum() > 0
    assert sorted(row.id for batch in cloud.export() for row in batch.each()) == list(np.flatnonzero(~boxes[9]))


@pytest.mark.parametrize("metric", ["l2", "geo"])
def test_no_regions_are_not_all_of_space(client, metric):
    index, none = client.index("a").create(2, metric=metric), np.empty((0, 2))
    index.put(1, [0, 0])
    for region in Ball(none, 1), Box(none, none):
        assert len(index.range(region)) == len(index.count(region)) == index.delete_where(region).applied == 0


def test_values_come_back_exactly(client):
    index = client.index("a").create(2)
    ids, points = [0, 2**53 + 1, np.uint64(2**63 + 1), 2**64 - 1], [[-0.0, 5e-324], [1e150, 0.1], [1, 2], [3, 4]]
    fields = {"i": [-(2**63), None, 2**53 + 1, 0], "d": [0.1, 2, None, -1e308], "t": ["", "é\0", "😀", None]}
    index.put(ids, points, {**fields, "all": "abc", "m": np.ma.masked_invalid([1, np.nan, 3, 4])})
    got = index.get(ids)
    assert got.ids.tolist() == [int(each) for each in ids] and got.points.tobytes() == np.array(points).tobytes()
    assert {name: cells.tolist() for name, cells in got.fields.items()} == {
        **fields,
        "all": ["abc"] * 4,
        "m": [1, None, 3, 4],
    }
    assert index.nearest(near_id=2**64 - 1, k=1).ids.tolist() == [2**63 + 1]
    assert index.range(where=Filter("i = $1 and t = $2", np.int64(2**53 + 1), "😀")).ids.tolist() == [2**63 + 1]
    assert index.count(where=Filter("d < $1", 0.2)) == 2


def test_text_ids_and_missing_points(client):
    index = client.index("a").create(metric="geo", text_ids=True, fields={"n": int, "s": str}, indexed=["n"])
    index.put("abc", [1, 2], {"n": 1})
    index.put(np.array(["é", "b"]), [[3, 4], [5, 6]], {"n": [None, 3]})
    got = index.get(["b", "a", "é"])
    assert (got.ids.tolist(), got.counts.tolist()) == (["b", None, "é"], [1, 0, 1])
    assert got.points.tolist() == [[5, 6], [None, None], [3, 4]]
    assert (got.fields["n"].tolist(), got.fields["s"].tolist()) == ([3, None, None], [None] * 3)
    assert (len(index.get("abc")), len(index.get("a"))) == (1, 0)
    assert index.nearest(near_id="abc").ids.tolist() == ["é", "b"]
    [info] = client.list()
    assert (info.name, info.points, info.fields, info.indexed) == ("a", 3, {"n": int, "s": str}, ["n"])


def test_a_mixed_batch_is_ordered_conditional_and_atomic(client):
    index = client.index("a").create(1)
    index.put([1, 2, 3], [[1], [2], [3]], {"seen": 10, "job": "x"})
    written = index.write(
        Put([1, 4], [[9], [4]], if_absent=True),
        Update([1, 2, 7], [[11], [12], [17]], {"seen": [9, 11, 11], "job": None}, if_newer="seen"),
        Delete([3, 4], where="job = 'x'"),
        Put(None, [[20], [21]]),
        DeleteWhere(Ball([21], 0)),
    )
    assert (written.applied, written.skipped.tolist(), written.missing.tolist()) == (6, [0, 2, 6], [4])
    assert written.new_ids.tolist() == [5, 6]
    with pytest.raises(znear.Invalid):
        index.write(Delete(1), Put(8, [8], {"seen": "text"}))
    left = [(row.id, row.point[0], row.fields["job"]) for row in index.get(range(9)).each()]
    assert left == [(1, 1, "x"), (2, 12, None), (4, 4, None), (5, 20, None)]
    assert index.update([1, 2], fields={"job": "y"}, where="job is null").skipped.tolist() == [0]
    assert index.put([1, 2], [[0], [0]], {"seen": 11}, if_newer="seen").skipped.tolist() == [1]
    assert index.delete([1, 9]).missing.tolist() == [1]


@pytest.mark.parametrize("dimension, precision", [(2, None), (40, None), (40, "single")])
def test_an_update_on_the_condition_of_a_position(client, dimension, precision):
    index = client.index("a").create(dimension, precision=precision)
    stored = np.full((3, dimension), 0.5)
    index.put([1, 2, 3], stored)
    expected = stored + [[0], [1e-12], [0.25]]
    written = index.update([1, 2, 3], stored * 2, if_at=expected)
    assert written.skipped.tolist() == ([2] if precision else [1, 2])
    assert index.update(3, stored[2] * 4, if_at=stored[0] * 2).skipped.tolist() == [0]
    assert index.update(3, stored[2] * 4, if_at=stored[2]).applied == 1
    with pytest.raises(znear.Invalid, match="2 ids, but 3 positions"):
        index.update([1, 2], fields={"n": 1}, if_at=expected)


def test_expiry(client):
    index = client.index("a").create(1)
    future = datetime(2200, 1, 1, 2, tzinfo=timezone(timedelta(hours=2)))
    index.put([1, 2, 3], [[1], [2], [3]], expires_at=[future, None, np.datetime64(0, "s")])
    before = np.datetime64("now")
    index.put(4, [4], ttl=timedelta(hours=1))
    index.put(5, [5], ttl=3600)
    got = index.get([1, 2, 3, 4, 5])
    assert got.counts.tolist() == [1, 1, 0, 1, 1] and got.expires_at[:2].tolist() == [datetime(2200, 1, 1), None]
    assert ((got.expires_at[3:] - before).astype("m8[m]").astype(int) // 10).tolist() == [6, 6]
    index.update(2, expires_at=index.get(1).expires_at)
    assert next(index.get(2).each()).expires_at == np.datetime64("2200-01-01")


def test_one_point_gets_the_same_answer_in_every_form(client):
    """Plain points take a shorter path than the rest."""
    for metric, dimension in ("geo", 2), ("l2", 1), ("l1", 40):
        points = np.random.default_rng(dimension).random((300, dimension))
        index = client.index(metric).create(dimension, metric=metric)
        index.load(points, fields={"n": np.arange(300), "t": "x" * 200})
        for options in (
            {},
            {"k": 200, "within": 5e4 if metric == "geo" else 13, "select": ["n"]},
            {"where": "n > 100", "select": znear.Select(points=True, fields=["t", "n"], expiry=True)},
            {"where": Filter("n in $1 and t = $2", range(50), "x" * 200), "eps": 0},
        ):
            wanted = repr(index.nearest(np.ma.MaskedArray(points[0]), **options))
            for point in points[0], tuple(points[0]), points[0].tolist():
                assert repr(index.nearest(point, **options)) == wanted
        for point, k in (points[0], True), (points[0], 1.0), ([True] * dimension, 1), ([np.nan] * dimension, 1):
            index.nearest(points[0], 1).ids[0] = 5  # Answers are the caller's to change.
            with pytest.raises(znear.Invalid):
                index.nearest(point, k)


def test_a_bulk_write_reports_how_far_it_got(client):
    index, part = client.index("a").create(metric="geo"), 1 << 17
    places, told = np.random.default_rng(6).random((part + 500, 2)), []
    places[part + 7, 0] = 91
    with pytest.raises(znear.Invalid, match=f"^row {part + 7}"):  # An empty index takes them in one go.
        index.load(places, progress=told.append)
    assert told == [] and index.count() == 0
    index.put(0, (0, 0))
    with pytest.raises(znear.Invalid, match=f"from row {part}, .*row 7") as refusal:
        index.load(places, ids=np.arange(len(places)), progress=told.append)
    assert [refusal.value.done] == told == [index.count()] == [part]
    places[part + 7, 0] = 0
    rows = np.arange(len(places))
    assert index.bulk(Update(rows, fields={"n": rows})).missing.tolist() == list(range(part, part + 500))
    assert np.array_equal(index.load(places, fields={"n": -rows}).new_ids, rows + part)
    last = index.get(2 * part + 499)
    assert (last.points.tolist(), last.fields["n"].tolist()) == ([places[-1].tolist()], [-rows[-1]])


def test_what_passes_a_frame_is_halved_unless_it_must_be_atomic(client):
    index = client.index("a").create(1)
    texts = [f"{row:04}" * 16000 for row in range(1060)]
    change = Put(range(1060), np.zeros((1060, 1)), {"t": texts})
    with pytest.raises(znear.Limit):
        index.write(change)
    assert index.count() == 0 and index.bulk(change).applied == 1060
    assert index.get(range(1060)).fields["t"].tolist() == texts


def test_a_backup_restores(cloud, client, start, tmp_path):
    cloud.load(np.ones((400_000, 3)))
    assert client.backup(tmp_path / "copy") == (tmp_path / "copy").stat().st_size > 9 << 20
    with znear.connect(start("--restore", tmp_path / "copy").address) as restored:
        assert np.array_equal(restored.index("cloud").get(range(3000)).points, POINTS)
    client.close()
    with pytest.raises(znear.Invalid, match="closed"):
        client.backup(tmp_path / "copy")
    assert [path.stat().st_size > 9 << 20 for path in tmp_path.glob("copy*")] == [True]


def test_exist_ok_keeps_only_an_index_that_fits(client):
    settings = {"dimension": 20, "metric": "p2", "fields": {"n": int, "s": str}, "indexed": ["s"]}
    index = client.index("a").create(**settings, exist_ok=True)
    index.put(1, np.ones(20), {"n": 0.5, "later": 1})
    assert index.create(**settings, exist_ok=True).count() == 1
    for reason, other in [
        ("dimension is 20", {"dimension": 3}),
        ("metric is", {"metric": "cosine"}),
        ("kind is auto", {"kind": "forest"}),
        ("ids are int", {"text_ids": True}),
        ("recall=0.95", {"tuning": znear.Tuning(recall=0.5)}),
        ("'s' is str", {"fields": {"s": int}}),
        ("no field 'm'", {"fields": {"s": str, "m": int}}),
        ("'n' is not indexed", {"indexed": ["n"]}),
    ]:
        with pytest.raises(znear.Exists, match=reason):
            index.create(**{**settings, **other}, exist_ok=True)
    client.polytope("p").create([[1, 1], [-1, 0]], eps=0.1)
    with pytest.raises(znear.Exists, match="polytope"):
        client.index("p").create(1, exist_ok=True)


def test_replace_drops_nothing_until_the_settings_are_accepted(cloud, client):
    for wrong in {"dimension": 5000}, {"dimension": 3, "kind": "none"}, {"dimension": 3, "fields": {"id": int}}, {}:
        with pytest.raises(znear.Error):
            cloud.create(**wrong, replace=True)
    assert [(info.name, info.points) for info in client.list()] == [("cloud", 3000)]
    assert cloud.create(metric="geo", replace=True).load([[1, 2]]).new_ids.tolist() == [0]
    client.index("new").create(1, replace=True)
    assert [(info.name, info.points) for info in client.list()] == [("cloud", 1), ("new", 0)]


def test_a_rename_moves_anything_that_has_a_name(cloud, client):
    stream = cloud.stream(QUERIES[0])
    moved = cloud.rename("mist")
    assert (type(moved), moved.name, moved.count(), len(list(stream))) == (znear.Index, "mist", 3000, 3000)
    with pytest.raises(znear.NotFound):
        cloud.count()
    places = client.index("places").create(metric="geo")
    places.put(1, (50, 8))
    with pytest.raises(znear.Exists):
        places.rename("mist")
    places.rename("mist", replace=True)
    assert moved.nearest((50, 8)).ids.tolist() == [1]  # It is now of another sort, which the client must not forget.
    zones = client.zones("z").create(metric="geo")
    zones.put(5, Ball((50, 8), 9))
    assert moved.count(zones.rename("y")).to_dict() == {5: 1}
    assert client.polytope("p").create([[1, 1], [-1, 0]], eps=0.1).rename("q").contains([0.5])
    assert [info.name for info in client.list()] == ["mist", "q", "y"]


def test_alter_changes_fields_all_or_none(client):
    index = client.index("a").create(1, fields={"n": int, "old": str, "gone": float}, indexed=["n"])
    index.put(1, [0], {"n": 1, "old": "x", "gone": 0.5})
    for wrong in {"drop": ["gone", "none"]}, {"drop": "gone"}, {"rename": ["old"]}, {"indexed": ["n"]}:
        with pytest.raises(znear.Invalid):
            index.alter(**wrong)
    index.alter(drop=["gone"], rename={"old": "new"}, fields={"n": int, "new": str, "more": float}, indexed=["new"])
    assert (index.info().fields, index.info().indexed) == ({"n": int, "new": str, "more": float}, ["new"])
    assert next(index.get(1).each()).fields == {"n": 1, "new": "x", "more": None}
    zones = client.zones("z").create(1, fields={"fee": int})
    zones.alter(rename={"fee": "toll"})
    assert zones.info().fields == {"toll": int}


def test_a_load_that_replaces_shows_the_old_points_or_the_new(client, server, connect, monkeypatch):
    monkeypatch.setattr(batches, "first_rows", lambda _: 1000)
    monkeypatch.setattr(batches, "_WRITE_ROWS", 1000)
    index = client.index("a").create(3, metric="l1", kind="kdtree", fields={"n": int, "s": str}, indexed=["n"])
    index.load(POINTS[:5])
    before, seen, other = index.info(), [], connect(server)

    def look(_):
        seen.append([(info.name, info.points) for info in other.ask(list={}).indexes.indexes])

    with pytest.raises(znear.Invalid, match="from row 2000") as refusal:
        index.load(np.vstack([POINTS[:2500], [[1e200] * 3]]), replace=True, progress=look)
    assert refusal.value.done == 0 and index.count() == 5
    assert index.load(POINTS, fields={"n": RANKS}, replace=True, progress=look).applied == 3000
    assert seen == [[("a", 5)]] * 5
    after = index.info()
    assert (after.metric, after.kind, after.fields, after.indexed) == ("l1", "kdtree", before.fields, ["n"])
    assert np.array_equal(index.get(range(3000)).fields["n"], RANKS) and after.pending == 0
    assert index.load(POINTS[:0], replace=True).applied == index.count() == 0
    zones = client.zones("z").create(1)
    zones.put([1, 2], Ball([[0], [5]], 1))
    zones.load([3], [Ball([5], 1)], replace=True)
    assert zones.all().ids.tolist() == [3]


def test_cheap_queries_go_in_few_parts_and_show_progress(cloud, capsys):
    told, queries = [], np.random.default_rng(8).random((300_000, 3))
    cloud.nearest(queries, 1, progress=told.append)
    assert told == sorted(told) and told[-1] == len(queries) and len(told) < 16
    cloud.nearest(QUERIES, progress=True)
    cloud.load(POINTS, progress=True)
    assert re.fullmatch(r"\r41 of 41 queries in \S+ s\n\r3,000 of 3,000 rows in \S+ s\n", capsys.readouterr().err)


def test_an_index_remade_by_someone_else_is_learned_again(cloud, server):
    with pytest.raises(znear.Exists):
        cloud.create(3)
    cloud.count()
    with znear.connect(server.address) as other:
        other.index("cloud").drop()
        other.index("cloud").create(metric="geo").put(1, [1, 2])
    with pytest.raises(znear.Invalid):
        cloud.nearest([1, 2])
    assert cloud.nearest([1, 2]).ids.tolist() == [1]
    cloud.drop()
    with pytest.raises(znear.NotFound) as refusal:
        cloud.info()
    assert refusal.value.code == "NOT_FOUND"


def test_bad_input_is_refused_and_changes_nothing(cloud, client):
    point, two = [0, 0, 0], [[0, 0, 0], [1, 1, 1]]
    refusals = [
        ("shape", lambda: cloud.nearest(0.5)),
        ("shape", lambda: cloud.nearest([two])),
        ("shape", lambda: cloud.nearest([])),
        ("3.*6|6.*3", lambda: cloud.nearest([0] * 6)),
        ("one length", lambda: cloud.nearest([[0, 0, 0], [0, 0]])),
        ("row 1", lambda: cloud.nearest([point, [0, np.nan, 0]])),
        ("not str", lambda: cloud.nearest("123")),
        ("not bool", lambda: cloud.nearest([0.5, True, 0])),
        ("not complex", lambda: cloud.nearest(np.ones(3, complex))),
        ("masked", lambda: cloud.nearest(np.ma.masked_equal([1, 2, 3], 2))),
        *[("k must", lambda k=k: cloud.nearest(point, k)) for k in (0, -1, 2.0, True, 2**64)],
        *[("within must", lambda r=r: cloud.nearest(point, within=r)) for r in (-1, np.nan, "1", False)],
        ("either", lambda: cloud.nearest(point, near_id=1)),
        ("one id", lambda: cloud.nearest(near_id=[1, 2])),
        ("one point", lambda: cloud.nearest(two, paged=True)),
        ("one point", lambda: cloud.stream(two)),
        ("limit must", lambda: cloud.stream(point, limit=0)),
        ("unknown", lambda: cloud.stream(point, where="unknown = 1")),
        ("list of names", lambda: cloud.nearest(point, select="rank")),
        ("parameter", lambda: cloud.count(where=Filter("rank = $1", 1j))),
        ("parameter", lambda: cloud.count(where=Filter("rank in ($1)", [1, 2]))),
        ("Ball or a Box", lambda: cloud.count("rank = 1")),
        ("each of the 2", lambda: cloud.count(Ball(two, [1, 2, 3]))),
        *[("from 0 to", lambda ids=ids: cloud.delete(ids)) for ids in (-1, 2**64, np.array([1, -1]), [2**63, -1])],
        *[("all int", lambda ids=ids: cloud.delete(ids)) for ids in (1.0, True, [2, True], [1, "2"], np.ones(1), b"1")],
        ("integer ids", lambda: cloud.delete("12")),
        ("None", lambda: cloud.delete(None)),
        ("0 ids, but 2", lambda: cloud.put([], two)),
        ("1 ids, but 0", lambda: cloud.update([1], np.empty((0, 3)))),
        ("each of the 2", lambda: cloud.put([1, 2], two, {"rank": [1]})),
        ("not bool and str", lambda: cloud.put([1, 2], two, {"rank": [True, "2"]})),
        ("not datetime and int", lambda: cloud.put([1, 2], two, {"rank": [datetime(2000, 1, 1), 2]})),
        ("one shape", lambda: cloud.count(Box(point, two))),
        ("one shape", lambda: cloud.count(Box(point, [1, 1]))),
        ("progress must", lambda: cloud.nearest(two, progress="yes")),
        ("not both", lambda: cloud.create(3, exist_ok=True, replace=True)),
        ("not int and str", lambda: cloud.put([1, 2], two, {"rank": [1, "2"]})),
        ("must be from", lambda: cloud.put(1, point, {"rank": np.uint64(2**63)})),
        ("exactly", lambda: cloud.put([1, 2], two, {"rank": [0.5, 2**53 + 1]})),
        ("finite", lambda: cloud.put(1, point, {"rank": np.inf})),
        *[("ttl must", lambda ttl=ttl: cloud.put(1, point, ttl=ttl)) for ttl in (0, -1, np.inf, True, "1s")],
        *[("time zone", lambda at=at: cloud.put(1, point, expires_at=at)) for at in (1.7e9, 5, datetime(2200, 1, 1))],
        ("True or False", lambda: cloud.put(1, point, if_absent="no")),
        ("must be a Put", lambda: cloud.write([Delete(1)])),
        ("region or a filter", lambda: cloud.delete_where()),
        ("not empty", lambda: cloud.delete_where(where="")),
        ("metric must", lambda: client.index("b").create(2, metric="euclid")),
        ("list of names", lambda: client.index("b").create(2, fields={"n": int}, indexed="n")),
        ("int, float or str", lambda: client.index("b").create(2, fields={"n": bool})),
    ]
    for reason, call in refusals:
        with pytest.raises(znear.Invalid, match=reason):
            call()
    for name in "nearest", "stream", "stream_batches":
        with pytest.raises(TypeError, match=rf"^Index.{name}\(\) got .* 'esp'"):
            getattr(cloud, name)(point, esp=1)
    kept = cloud.get(range(3000))
    assert np.array_equal(kept.points, POINTS) and np.array_equal(kept.fields["rank"], RANKS)
    assert [info.points for info in client.list()] == [3000]
