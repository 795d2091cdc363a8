// bench-echo PORT BYTES: the floor under any server on libuv. Answers each short frame with one of BYTES, on loopback.
#include <uv.h>

#include "common.hpp"

namespace {

struct Peer {
    uv_tcp_t socket;
    size_t owed = 0; // bytes of the last frame that are still to come
};

std::string reply, replies;

void lend(uv_handle_t * /*socket*/, size_t /*suggested*/, uv_buf_t *buffer) {
    static char room[1 << 16];
    *buffer = uv_buf_init(room, sizeof room);
}

void answer(uv_stream_t *socket, ssize_t size, const uv_buf_t *buffer) {
    auto *peer = reinterpret_cast<Peer *>(socket);
    if (size < 0)
        return uv_close(reinterpret_cast<uv_handle_t *>(socket),
                        [](uv_handle_t *closed) { delete reinterpret_cast<Peer *>(closed); });
    replies.clear();
    for (; peer->owed < static_cast<size_t>(size); peer->owed += 1 + buffer->base[peer->owed]) replies += reply;
    peer->owed -= size;
    uv_buf_t out = uv_buf_init(replies.data(), replies.size());
    require(replies.empty() || uv_try_write(socket, &out, 1) == static_cast<int>(out.len), "cannot send");
}

void welcome(uv_stream_t *listener, int /*status*/) {
    auto *peer = new Peer;
    auto *socket = reinterpret_cast<uv_stream_t *>(peer);
    uv_tcp_init(listener->loop, &peer->socket);
    require(uv_accept(listener, socket) == 0, "cannot accept");
    uv_tcp_nodelay(&peer->socket, 1);
    uv_read_start(socket, lend, answer);
}

} // namespace

int main(int argc, char **argv) {
    require(argc == 3, "usage: bench-echo PORT BYTES");
    size_t body = std::stoul(argv[2]) - 2;
    reply = std::string{static_cast<char>(body | 0x80), static_cast<char>(body >> 7)} + std::string(body, 0);
    sockaddr_in address;
    uv_tcp_t listener;
    uv_ip4_addr("127.0.0.1", std::stoi(argv[1]), &address);
    uv_tcp_init(uv_default_loop(), &listener);
    require(uv_tcp_bind(&listener, reinterpret_cast<sockaddr *>(&address), 0) == 0 &&
                uv_listen(reinterpret_cast<uv_stream_t *>(&listener), 128, welcome) == 0,
            "cannot listen");
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
