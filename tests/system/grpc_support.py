"""Two clients of the gRPC port: the stock one, and bare HTTP/2 for what that one would never send."""

import ctypes
import re
import socket
import struct
from collections import defaultdict
from urllib.parse import unquote

import grpc

DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM, ACK, END_HEADERS = 1, 1, 4
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def grpc_port(daemon):
    return int(re.search(r"gRPC is at \S+:(\d+)", daemon.messages())[1])


class Stock:
    """grpcio, with a connection of its own."""

    def __init__(self, pb, daemon, token=None, certificate=None, options=()):
        self.pb = pb
        self.metadata = [("authorization", f"Bearer {token}")] if token else []
        address = f"127.0.0.1:{grpc_port(daemon)}"
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0), *options]
        if certificate:
            self.channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(certificate.read_bytes()), options)
        else:
            self.channel = grpc.insecure_channel(address, options)
        coding = pb.Request.SerializeToString, pb.Reply.FromString
        self.Call = self.channel.unary_unary("/znear.Znear/Call", *coding)
        self.Stream = self.channel.unary_stream("/znear.Znear/Stream", *coding)
        self.Session = self.channel.stream_stream("/znear.Znear/Session", *coding)
        self.Check = self.channel.unary_unary("/grpc.health.v1.Health/Check")
        self.Watch = self.channel.unary_stream("/grpc.health.v1.Health/Watch")

    def begin(self, timeout=60, **fields):
        return self.Call.future(self.pb.Request(**fields), timeout=timeout, metadata=self.metadata)

    def call(self, **fields):
        return self.Call(self.pb.Request(**fields), timeout=60, metadata=self.metadata)

    def try_to(self, **fields):
        return self.begin(**fields).code().name

    def stream(self, timeout=60, **fields):
        return self.Stream(self.pb.Request(**fields), timeout=timeout, metadata=self.metadata)

    def session(self, requests):
        return self.Session((self.pb.Request(**fields) for fields in requests), timeout=60, metadata=self.metadata)

    def close(self):
        self.channel.close()


def outcome(replies):
    """Reads a stream to its end, and gives its status."""
    try:
        list(replies)
    except grpc.RpcError:
        pass
    return replies.code().name


def message(body, compressed=0):
    return struct.pack(">BI", compressed, len(body)) + body


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def headers_frame(stream, path, changed=None, flags=0):
    headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
    headers |= {"content-type": "application/grpc", "te": "trailers", **(changed or {})}
    block = b"".join(b"\0%c%b%c%b" % (len(k), k.encode(), len(v), v.encode()) for k, v in headers.items())
    return frame(HEADERS, END_HEADERS | flags, stream, block)


class HeaderDecoder:
    """nghttp2's HPACK."""

    class Header(ctypes.Structure):
        _fields_ = [(name, ctypes.c_size_t) for name in ("name", "value", "name_size", "value_size", "flags")]

    library = ctypes.CDLL("libnghttp2.so.14")

    def __init__(self):
        self.state = ctypes.c_void_p()
        assert self.library.nghttp2_hd_inflate_new(ctypes.byref(self.state)) == 0

    def decode(self, block):
        final, emitted = 1, 2
        headers, header, flags = {}, self.Header(), ctypes.c_int()
        while not flags.value & final:
            used = self.library.nghttp2_hd_inflate_hd2(
                self.state, ctypes.byref(header), ctypes.byref(flags), block, ctypes.c_size_t(len(block)), 1
            )
            assert used >= 0
            if flags.value & emitted:
                name = ctypes.string_at(header.name, header.name_size).decode()
                headers[name] = ctypes.string_at(header.value, header.value_size).decode()
            block = block[used:]
        self.library.nghttp2_hd_inflate_end_headers(self.state)
        return headers


class Bare:
    """Notes all that the server sends. It opens no window and answers no ping unless it is told to."""

    def __init__(self, daemon, window=65535):
        self.socket = socket.create_connection(("127.0.0.1", grpc_port(daemon)), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        self.decoder = HeaderDecoder()
        self.last_stream = -1
        self.headers, self.data, self.granted = defaultdict(dict), defaultdict(bytes), defaultdict(int)
        self.ended, self.resets = set(), {}
        self.pings, self.pongs, self.goaway = 0, 0, None
        settings = frame(SETTINGS, 0, 0, struct.pack(">HI", 4, window))
        self.socket.sendall(PREFACE + settings + frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", 1 << 30)))

    def send(self, *parts):
        self.socket.sendall(frame(*parts))

    def open(self, method, changed=None, flags=0):
        self.last_stream += 2
        path = method if "/" in method else f"/znear.Znear/{method}"
        self.socket.sendall(headers_frame(self.last_stream, path, changed, flags))
        return self.last_stream

    def begin(self, method, data, changed=None):
        stream = self.open(method, changed)
        self.send(DATA, END_STREAM, stream, data)
        return stream

    def receive(self):
        """False once the server has closed the connection."""
        head = self.input.read(9)
        if not head:
            return False
        kind, flags, stream = struct.unpack(">BBI", head[3:])
        payload = self.input.read(int.from_bytes(head[:3], "big"))
        if kind == HEADERS:
            self.headers[stream] |= self.decoder.decode(payload)
        elif kind == DATA:
            self.data[stream] += payload
        elif kind == WINDOW_UPDATE:
            self.granted[stream] += int.from_bytes(payload, "big")
        elif kind == RST_STREAM:
            self.resets[stream] = int.from_bytes(payload, "big")
        elif kind == PING:
            self.pongs += flags & ACK
            self.pings += not flags & ACK
        elif kind == GOAWAY:
            self.goaway = int.from_bytes(payload[:4], "big"), payload[8:].decode()
        if kind == RST_STREAM or (kind == HEADERS and flags & END_STREAM):
            self.ended.add(stream)
        return True

    def until(self, condition):
        while not condition():
            assert self.receive(), self.goaway

    def until_closed(self):
        while self.receive():
            pass

    def catch_up(self):
        """Returns once the server has read all that was sent."""
        wanted = self.pongs + 1
        self.send(PING, 0, 0, bytes(8))
        self.until(lambda: self.pongs == wanted)

    def status(self, stream):
        self.until(lambda: stream in self.ended)
        return next(code.name for code in grpc.StatusCode if code.value[0] == int(self.headers[stream]["grpc-status"]))

    def reason(self, stream):
        return unquote(self.headers[stream]["grpc-message"])

    def messages(self, stream):
        found, rest = [], self.data[stream]
        while rest:
            end = 5 + int.from_bytes(rest[1:5], "big")
            assert rest[0] == 0 and len(rest) >= end
            found.append(rest[5:end])
            rest = rest[end:]
        return found

    def close(self):
        self.input.close()
        self.socket.close()
