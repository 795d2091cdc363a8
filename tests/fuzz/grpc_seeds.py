"""What a gRPC client sends after HTTP/2's preface."""

import struct

DATA, HEADERS, RST_STREAM, SETTINGS, PING, WINDOW_UPDATE = 0, 1, 3, 4, 6, 8
END_STREAM, END_HEADERS = 1, 4


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def call(stream, path, *bodies, flags=END_STREAM):
    headers = {":path": path, ":authority": "a", "content-type": "application/grpc", "grpc-timeout": "9S"}
    block = b"".join(b"\0%c%b%c%b" % (len(k), k.encode(), len(v), v.encode()) for k, v in headers.items())
    messages = b"".join(struct.pack(">BI", 0, len(body)) + body for body in bodies)
    return frame(HEADERS, END_HEADERS, stream, b"\x83\x86" + block) + frame(DATA, flags, stream, messages)


def grpc_seeds(pb):
    def body(**fields):
        return pb.Request(id=1, index="a", **fields).SerializeToString()

    point = {"coordinates": [1, 2]}
    put, search = body(write={"changes": [{"points": point}]}), body(nearest={"points": point})
    for window in 7, 65535:
        begin = frame(SETTINGS, 0, 0, struct.pack(">HI", 4, window))
        begin += call(1, "/znear.Znear/Call", body(create={"dimension": 2})) + call(3, "/znear.Znear/Call", put)
        end = frame(WINDOW_UPDATE, 0, 5, struct.pack(">I", 99)) + frame(PING, 0, 0, bytes(8))
        end += frame(RST_STREAM, 0, 5, bytes(4)) + call(9, "/znear.Znear/Call", search)
        for middle in (
            call(5, "/znear.Znear/Stream", body(watch={})) + call(7, "/znear.Znear/Call", put),
            call(5, "/znear.Znear/Stream", body(graph={"k": 1})) + call(7, "/znear.Znear/Stream", body(backup={})),
            call(5, "/znear.Znear/Session", put, put, search, search, body(stream={"points": point}), flags=0),
            call(5, "/znear.Znear/Session", put, b"\xff") + call(7, "/other", b""),
            call(5, "/grpc.health.v1.Health/Watch", b"") + call(7, "/grpc.health.v1.Health/Check", b"\x0a\x01a"),
        ):
            yield begin + middle + end
