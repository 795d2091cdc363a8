"""Conversations with the JSON API, a request a line."""

CONFIGS = [
    '{"metric":"geo","ids":"text"}',
    '{"dimension":2,"metric":"minkowski","p":3,"fields":[{"name":"n","type":"int","indexed":true}],"tuning":{"eps":0}}',
]
BEGINNING = """PUT /v1/indexes/a CONFIG
POST /v1/indexes/a/points {"rows":[{"id":"1","point":[1,2],"fields":{"n":1,"t":"a\\n"}},{"id":"2","point":[3,4.5]}]}
"""
ENDINGS = [
    """POST /v1/indexes/a/write {"changes":[{"action":"put","rows":[{"id":"3","point":[0,0]}]},{"action":"delete"}]}
POST /v1/indexes/a/write {"changes":[{"action":"update","rows":[{"id":"1"}]},{"action":"delete","ids":["2"]}]}
PATCH /v1/indexes/a/points/1 {"where":"n > 1"}""",
    """POST /v1/indexes/a/within {"points":[[1,2],[0,0]],"within":9}
GET /v1/indexes/a/graph?k=2&select=fields
GET /v1/indexes/a/pairs?within=9""",
    """GET /v1/indexes/a/nearest?point=1,2&k=1&paged=true&select=point,fields,expiry,stats&within=9
GET /v1/indexes/a/stream?near_id=1&select=blocks&fields=n&where=n+%3E+$1&parameters=[0.5]
POST /v1/indexes/a/nearest {"points":[[1,2],[0,0]],"eps":0.1,"timeout_ms":999}""",
    """POST /v1/indexes/a/total {"centres":[[1,2],[0,0]],"radii":[5,6],"aggregate":"sum","field":"n"}
GET /v1/indexes/a/range?low=0,0&high=2,2&outside=true&sample=1
GET /v1/indexes/a/points/%31
GET /v1/indexes/a/get?ids=1,2,3""",
    """PATCH /v1/indexes/a/points {"rows":[{"id":"1","fields":{"n":null}},{"id":"2","expires_at":0}],"if_newer":""}
PUT /v1/indexes/a/points/3 {"point":[0,0],"fields":{"d":1e300},"ttl_ms":99999,"if_absent":true}
DELETE /v1/indexes/a/points/1?where=n=1
POST /v1/indexes/a/delete {"centre":[1,2],"radius":3}""",
    """POST /v1/indexes/a/total {"where":"id in $1 or n not in $2","parameters":[["1","2"],[0.5,1]]}
POST /v1/indexes/a/delete {"where":"n in $1 and t in $2 or n = $3","parameters":[[1],["a\\""],9223372036854775808]}
POST /v1/indexes/a/get {"ids":[18446744073709551615,1]}
GET /v1/indexes/a/range?where=n+not+in+$1+or+id+in+$2&parameters=[[10000000000000000000,2],[]]""",
    """POST /v1/indexes/a/total {"polygon":{"type":"Polygon","coordinates":[RING,[[1,1],[4,1],[1,4],[1,1]]]}}
POST /v1/indexes/a/range {"polygon":{"type":"Feature","geometry":{"type":"MultiPolygon","coordinates":[[RING],[RING]]}}}
POST /v1/indexes/a/delete {"polygon":{"type":"GeometryCollection","geometries":[]},"outside":true}""".replace(
        "RING", "[[0,0],[9,0],[1,2],[9,9],[3,4],[0,9],[5,5],[0,4],[0,0]]"
    ),
    """PATCH /v1/indexes/a/points/3 {"point":[0,0],"fields":{"n":2},"upsert":true}
POST /v1/indexes/a/alter {"fields":[{"name":"m","type":"int","indexed":true}],"drop_fields":[]}
POST /v1/indexes/a/alter {"rename_fields":[{"name":"n","to":"n"}]}
POST /v1/indexes/a/rename {"to":"a","replace":true}
POST /v1/indexes/a/claim {"point":[1,2],"k":2,"set":{"n":7},"where":"n < 7","ttl_ms":99999,"centre":[0,0],"radius":1e6}
POST /v1/indexes/a/stream {"point":[0,0],"polygon":{"type":"Polygon","coordinates":[[[0,0],[9,0],[0,9],[0,0]]]}}
GET /v1/indexes/a/nearest?point=1,2&k=1&paged=true&low=0,0&high=2,2&outside=true
GET /v1/indexes/a/total?low=0,0&high=4,5&grid=2,3&aggregate=sum&field=n""",
    """GET /v1/indexes/a/watch?centre=1,2&radius=9&select=point,fields&moves=true
POST /v1/indexes/a/watch {"near_id":"1","k":2,"within":9,"where":"n > $1","parameters":[0]}""",
    """PUT /v1/polytopes/p {"halfspaces":[[1,1],[-1,1]],"eps":0.1}
GET /v1/polytopes/p/contains?point=0
GET /v1/polytopes/p/shoot?origin=0&direction=1
GET /v1/indexes
GET /v1/server
DELETE /v1/indexes/a""",
]
JSON_SEEDS = [(BEGINNING.replace("CONFIG", config) + ending).encode() for config in CONFIGS for ending in ENDINGS]
JSON_SEEDS.append(
    b"""PUT /v1/indexes/z {"dimension":2,"zones":true}
PUT /v1/indexes/a {"dimension":2}
PUT /v1/indexes/z/points/1 {"region":{"centre":[1,2],"radius":3},"fields":{"n":1}}
PUT /v1/indexes/z/points/2 {"region":{"polygon":{"type":"Polygon","coordinates":[[[0,0],[5,0],[0,5],[0,0]]]}}}
PATCH /v1/indexes/z/points {"rows":[{"id":3,"region":{"low":[0,0],"high":[2,2]}}],"upsert":true}
GET /v1/indexes/z/locate?point=1,2&select=region,fields
GET /v1/indexes/a/total?zones=z&zones_where=n=$1&zones_parameters=[1]"""
)
