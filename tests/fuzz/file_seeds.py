"""Valid files for file_fuzz.c, by extension. Each is followed by a byte that chooses the options."""

import gzip
import io
import struct

import numpy as np


def npy(array):
    saved = io.BytesIO()
    np.save(saved, array)
    return saved.getvalue()


def ply(format, body):
    lists = "element camera 1\nproperty list uchar short view\nelement vertex 2\n"
    properties = "property float x\nproperty double y\nproperty int n\nelement face 0\n"
    return f"ply\nformat {format} 1.0\ncomment c\n{lists}{properties}end_header\n".encode() + body


FEATURE = (
    b'{"type":"Feature","id":"a","geometry":{"type":"Point","coordinates":[1.5,2,3]},'
    b'"properties":{"n":1,"d":2.5,"t":"\\u00e9","id":[null,true]}}'
)
TABLE = 'id,lat,lon,n,d,t,expires_at\n1,2.5,3,4,5e-1,"a,""b""\nc",\n2,-1,0,9007199254740993,,\'=1,4102444800000\n'
RECORD = [("id", "<U3"), ("x", ">f4", (2,)), ("n", "<i2"), ("absent.n", "?"), ("t", "S2"), ("d", "<f2")]

FILES = {
    "csv": [
        TABLE.encode(),
        TABLE.encode("utf-16"),
        b"\xef\xbb\xbfsep=;\r\nA title\r\n\r\nX;Y;d;n;\r\n1,5;2;1.234,5;1 000;\r\n",
        b"a\t1\t2\nb\t3\t4,000\n",
    ],
    "xyz": [b"1 2 3 4\n5  6\t7 8\n", b"2\n1 2 3\n4 5 6\n1\n7 8 9\n", b'# a scan\n//X Y t\n1 2 "a b"\n'],
    "jsonl": [
        b'{"id":18446744073709551615,"x":1,"y":"2","n":1}\n{"id":"7","znear.ids":"text","x":0,"y":0,"t":{"a":[]}}\n',
        b'[{"lat":1,"lon":2,"d":1.5},\n {"lat":1,"lon":2,"expires_at":0}]',
    ],
    "geojson": [
        b'{"type":"FeatureCollection","features":[%s,\n%s],"bbox":[0]}' % (FEATURE, FEATURE.replace(b'"a"', b"2")),
        b'\x1e%s\n\x1e{"type":"MultiPoint","id":1,"coordinates":[[1,2]]}\n' % FEATURE,
        b'{"type":"FeatureCollection","features":[]}',
    ],
    "ply": [
        ply("ascii", b"1 7\n1 2.5 3\n4 5 nan\n"),
        ply("binary_big_endian", struct.pack(">Bhfdifdi", 1, 7, 1, 2, 3, 4, 5, 6)),
    ],
    "npy": [
        npy(np.arange(6.0).reshape(2, 3)),
        npy(np.asfortranarray(np.arange(6, dtype=">u2").reshape(2, 3))),
        npy(np.array([("é", (1, 2), 3, False, b"t", 0.5), ("b", (1, 2), 3, True, b"", np.nan)], RECORD)),
    ],
    "fvecs": [struct.pack("<i3f", 3, 1, 2, 3) * 2],
    "bvecs": [struct.pack("<i3B", 3, 1, 2, 3) * 2],
}
# With no extension to go by, this one also tries telling the formats apart.
FILES["gz"] = [
    packed for first, *_ in FILES.values() for packed in (first, gzip.compress(first, compresslevel=0, mtime=0))
]

FILE_SEEDS = {
    extension: [file + bytes([choice]) for file in files for choice in (0, 2, 3, 5, 16, 40, 46)]
    for extension, files in FILES.items()
}
