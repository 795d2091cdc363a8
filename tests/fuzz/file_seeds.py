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


def pcd(data, body):
    fields = "FIELDS x y _ rgb n\nSIZE 4 8 1 4 2\nTYPE F F U F I\nCOUNT 1 1 2 1 2\n"
    return f"# .PCD\nVERSION .7\n{fields}WIDTH 2\nHEIGHT 1\nPOINTS 2\nDATA {data}\n".encode() + body


def las(minor, header_size, format, record_size):
    header = bytearray(header_size)
    struct.pack_into(
        "<4s20xBB68xHIIBHI", header, 0, b"LASF", 1, minor, header_size, header_size, 0, format, record_size, 2
    )
    struct.pack_into("<6d", header, 131, 0.01, 0.01, 0.01, 1, 2, 3)
    return bytes(header) + bytes(range(2 * record_size))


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
        b'#1\t1\t2\t"a\n2\t3\t4\tb"\n',
        b'wkt,d,n\n"POINT Z (1 2 3)",12.10,NA\nSRID=4326;POINT(3 4 5),12.1,007\n',
        b'id,v\n1,"[1, 2, 3]"\n',
        b",0,1\n0,1,2\n1,2,3\nTotal,3,5\n",
    ],
    "xyz": [
        b"1 2 3 4\n5  6\t7 8\n",
        b"2\n1 2 3\n4 5 6\n1\n7 8 9\n",
        b'# a scan\n//X Y t\n1 2 "a b"\n',
        b"//X Y Z a b\n1\n1 2 3 4\n",
        b'2 2\na 1 2\n" 3 4\n',
    ],
    "jsonl": [
        b'{"id":18446744073709551615,"x":1,"y":"2","n":1}\n{"id":"7","znear.ids":"text","x":0,"y":0,"t":{"a":[]}}\n',
        b'[{"lat":1,"lon":2,"d":1.5},\n {"lat":1,"lon":2,"expires_at":0}]',
        b'{"features":[{"a":1}],"at":{"lat":1,"lon":2,"m":[1.10, NaN]},"d":-Infinity,"n":100000000000000000000}\n',
        b'{"v":[1,2,3]}\n{"v":[4,5,6]}\n',
    ],
    "geojson": [
        b'{"type":"FeatureCollection","features":[%s,\n%s],"bbox":[0]}' % (FEATURE, FEATURE.replace(b'"a"', b"2")),
        b'\x1e%s\n\x1e{"type":"MultiPoint","id":1,"coordinates":[[1,2]]}\n' % FEATURE,
        b'{"type":"FeatureCollection","features":[]}',
        b'{"crs":{"properties":{"name":"EPSG:3857"}},"features":[%s]}' % FEATURE,
    ],
    "ply": [
        ply("ascii", b"1 7\n1 2.5 3\n4 5 nan\n"),
        ply("binary_big_endian", struct.pack(">Bhfdifdi", 1, 7, 1, 2, 3, 4, 5, 6)),
    ],
    "pcd": [
        pcd("ascii", b"1 2 0 0 4.2108e+06 3 4\nnan 2 0 0 255 3 4\n"),
        pcd("binary", struct.pack("<fd2xI2h", 1, 2, 255, 3, 4) * 2),
    ],
    "las": [las(2, 227, 3, 34), las(4, 375, 8, 40)],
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
    extension: [file + bytes([choice]) for file in files for choice in (0, 2, 3, 5, 7, 16, 40, 46, 64)]
    for extension, files in FILES.items()
}
