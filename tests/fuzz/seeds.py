"""seeds.py FOLDER: writes a few valid inputs for each fuzz target into FOLDER/TARGET, beside znear_pb2.py."""

import importlib
import sys
from pathlib import Path

from file_seeds import FILE_SEEDS
from grpc_seeds import grpc_seeds
from json_seeds import JSON_SEEDS
from resp_seeds import RESP_SEEDS

folder = Path(sys.argv[1])
sys.path.insert(0, str(folder))
pb = importlib.import_module("znear_pb2")
formats = Path(__file__).resolve().parents[1] / "formats"


def frames(kind, messages):
    bodies = [kind(id=1, **fields).SerializeToString() for fields in messages]
    return b"".join(
        (bytes([len(body) & 127 | 128, len(body) >> 7]) if len(body) > 127 else bytes([len(body)])) + body
        for body in bodies
    )


def conversation(config, points, one, ids):
    columns = [{"name": "n", "ints": [1, 2], "absent": b"\0\1"}, {"name": "t", "texts": ["a", "a longer text"]}]
    claimed = [{"name": "n", "doubles": [2.5]}, {"name": "t"}, {"name": "new", "texts": ["a longer text"]}]
    where = {"expression": "n >= $1 or t in ('a', $2)", "parameters": [{"real": 0.5}, {"text": "b"}]}
    lists = [{"ints": [1, -1]}, {"uints": [2**63]}, {"doubles": [0.5]}, {"texts": ["a", "a longer text"]}, {}]
    listed = {
        "expression": "n in $1 or n in $2 or n not in $3 and t in $4 or id in $5 or n = $6",
        "parameters": [*({"list": members} for members in lists), {"unsigned_integer": 2**64 - 1}],
    }
    select = {"points": True, "all_fields": True, "expiry": True}
    balls, boxes = {"centres": points, "radii": [5]}, {"lows": one, "highs": one, "outside": True}
    ring = [0, 0, 9, 0, 1, 2, 9, 9, 3, 4, 0, 9, 5, 5, 0, 4, 0, 0]
    rings = ring + [1, 1, 4, 1, 1, 4, 1, 1] + ring
    vertices = {"lat": rings[::2], "lon": rings[1::2]} if "lat" in points else {"coordinates": rings, "dimension": 2}
    polygons = {"vertices": vertices, "ring_ends": [9, 13, 22], "part_ends": [2, 3]}
    begin = [
        {"create": config},
        {"write": {"changes": [{"points": points, "columns": columns, "ttl_ms": 99999, **ids}]}},
    ]
    for rest in (
        [
            {"nearest": {"points": points, "k": 3, "within": 9, "where": where, "select": select}},
            {"get": ids},
            {"info": {}},
        ],
        [
            {"stream": {"points": one, "credit": 1}},
            {"credit": {"rows": 1}},
            {"cancel": {}},
            {"hello": {}},
            {"list": {}},
        ],
        [
            {"within": {"points": points, "within": 9, "where": where, "select": select}},
            {"graph": {"k": 2, "select": select}},
            {"pairs": {"within": 9, "credit": 1}},
            {"credit": {"rows": 9}},
        ],
        [
            {"range": {"regions": balls, "aggregate": "SUM", "field": "n"}},
            {"range": {"regions": boxes, "select": select}},
        ],
        [
            {"nearest": {"points": one, "k": 1, "where": listed, "paged": True}},
            {"write": {"changes": [{"action": "DELETE_WHERE", "where": listed}]}},
        ],
        [
            {"range": {"regions": {"polygons": {**polygons, "region_ends": [1, 2]}}, "aggregate": "COUNT"}},
            {"range": {"regions": {"polygons": polygons, "outside": True}, "select": select}},
            {"write": {"changes": [{"action": "DELETE_WHERE", "regions": {"polygons": polygons}}]}},
        ],
        [
            {"nearest": {"points": one, "k": 1, "region": boxes, "paged": True}},
            {"graph": {"k": 1, "region": {"centres": one, "radii": [1e6]}}},
            {
                "range": {
                    "regions": {"lows": one, "highs": one},
                    "aggregate": "COUNT",
                    "grid_rows": 2,
                    "grid_columns": 3,
                }
            },
        ],
        [
            {
                "write": {
                    "changes": [{"action": "UPSERT", "points": points, "columns": columns, "if_newer": "n", **ids}]
                }
            },
            {"claim": {"query": {"points": one, "k": 2, "where": where, "select": select}, "columns": claimed}},
            {"claim": {"query": {"points": one, "within": 1e6, "region": boxes}, "ttl_ms": 99999}},
        ],
        [{"nearest": {"near_id": 1, "k": 1, "paged": True}}, {"backup": {}}, {"drop": {}}],
        [
            {"alter": {"fields": [{"name": "m", "type": "INT", "indexed": True}]}},
            {"alter": {"rename_fields": [{"name": "m", "to": "o"}]}},
            {"alter": {"drop_fields": ["o"]}},
            {"staged": True, "create": {"dimension": 2}},
            {"staged": True, "rename": {"to": "b", "replace": True}},
        ],
        [
            {
                "write": {
                    "changes": [
                        {"action": "UPDATE", "columns": [{"name": "n", "doubles": [2.5, 1]}], "if_newer": "n", **ids},
                        {"action": "UPDATE", "points": points, "if_at": points, **ids},
                        {"action": "DELETE", "where": where, **ids},
                        {"action": "DELETE_WHERE", "regions": balls},
                    ]
                }
            }
        ],
    ):
        yield frames(pb.Request, [{"index": "a", **request} for request in begin + rest])


rows = {
    "counts": [2],
    "text_ids": ["a", ""],
    "distances": [1, 2],
    "points": {"lat": [1, 2], "lon": [3, 4]},
    "expires_at": [0, 1],
    "columns": [{"name": "n", "ints": [1, 2], "absent": b"\0\1"}, {"name": "t", "texts": ["a", "b"]}],
    "after": "1ab",
}
mixed_regions = {
    "centres": {"coordinates": [1, 2]},
    "radii": [3],
    "lows": {"coordinates": [0, 0]},
    "highs": {"coordinates": [2, 2]},
    "polygons": {"vertices": {"coordinates": [0, 0, 5, 0, 0, 5, 0, 0], "dimension": 2}, "ring_ends": [4]},
    "shapes": b"\3\1\2",
}
zone_requests = [
    {"index": "z", "create": {"dimension": 2, "zones": True}},
    {"index": "z", "write": {"changes": [{"ids": [1, 2, 3], "regions": mixed_regions}]}},
    {"index": "z", "locate": {"points": {"coordinates": [1, 2]}, "select": {"regions": True}}},
    {"index": "a", "create": {"dimension": 2}},
    {"index": "a", "write": {"changes": [{"points": {"coordinates": [1, 2]}}]}},
    {"index": "a", "range": {"zones": "z", "zones_where": {"expression": "id > 1"}}},
    {"index": "a", "range": {"zones": "z", "aggregate": "COUNT"}},
]
seeds = {
    **FILE_SEEDS,
    "grpc": grpc_seeds(pb),
    "json": JSON_SEEDS,
    "request": [
        frames(pb.Request, zone_requests),
        *conversation(
            {"metric": "GEO", "text_ids": True},
            {"lat": [1, 2], "lon": [3, 4]},
            {"lat": [1], "lon": [3]},
            {"text_ids": ["a", "b"]},
        ),
        *conversation(
            {"dimension": 2, "metric": "MINKOWSKI", "p": 3, "fields": [{"name": "n", "type": "INT", "indexed": True}]},
            {"coordinates": [1, 2, 3, 4], "dimension": 2},
            {"coordinates": [1, 2]},
            {"ids": [1, 2]},
        ),
        *(
            seed
            for kind in ("array", "shifted", "kdtree", "voronoi", "forest", "kmeans")
            for seed in conversation(
                {"dimension": 2, "kind": kind, "tuning": {}},
                {"coordinates": [1, 2, 3, 4], "dimension": 2},
                {"coordinates": [1, 2]},
                {"ids": [1, 2]},
            )
        ),
    ],
    "reply": [
        frames(pb.Reply, replies)
        for replies in (
            [{"rows": rows}] * 2,
            [{"rows": {"counts": [3], "ids": [1, 2, 3], "regions": mixed_regions}}] * 2,
            [
                {"rows": {"counts": [1], "ids": [1], "points": {"coordinates": [1, 2]}}},
                {"rows": {"counts": [5], "columns": [{"doubles": [1]}]}},
            ],
            [
                {"indexes": {"indexes": [{"name": "a", "config": {"fields": [{"name": "n"}]}}]}},
                {"written": {"skipped_rows": [1]}},
                {"error": {"code": 1, "message": "m"}},
                {"data": b"d"},
            ],
        )
    ],
    "filter": [
        b"n = 7 and not (d < $2 or t in ('free', $3, $4))",
        b"\"id\" >= 'point-1' or n not in (1, 2.5e1) and t is not null",
        b"n > 3 and n <= $1",
        b"n < $5 and (n in $6 or d not in $7) and not n in $8",
        b"t in $9 or id not in $9 and d not in $10",
    ],
    "resp": RESP_SEEDS,
    "token": [b"\0", b"# staff\r\n0123456789abcdef read-only\nfedcba9876543210 read-write\n"],
    "log": [path.read_bytes()[:4096] for path in formats.glob("**/data/log-*")],
    "snapshot": [path.read_bytes() for path in formats.glob("*/data/snapshot-*")],
}
for target, inputs in seeds.items():
    (folder / target).mkdir(exist_ok=True)
    for number, content in enumerate(inputs):
        (folder / target / f"seed-{number}").write_bytes(content)
