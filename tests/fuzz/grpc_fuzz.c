/* Any bytes as a gRPC client's side of a connection, after the preface, through a real worker's loop. The server must
 * send a series of HTTP/2 frames, give back all that the connection held, and leave every index valid. */
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/conversation.h"
#include "grpc/grpc_channel.h"
#include "grpc/grpc_protocol.h"

enum { PIECE_BYTES = 100, FRAME_HEAD_BYTES = 9, MOST_TURNS = 200 };

static bool is_busy(const worker *worker) {
    for (const connection *each = TAILQ_FIRST(&worker->connections); each != NULL; each = TAILQ_NEXT(each, in_all))
        if (each->scheduled || each->offloaded || each->session.pending_writes > 0) return true;
    return false;
}

static void run_until_quiet(worker *worker, int client, bytes *heard) {
    for (int turn = 0; turn == 0 || (turn < MOST_TURNS && is_busy(worker)); turn++) {
        uv_run(&worker->loop, turn == 0 ? UV_RUN_NOWAIT : UV_RUN_ONCE);
        uint8_t buffer[1 << 16];
        for (ssize_t size; (size = read(client, buffer, sizeof buffer)) > 0;) bytes_append(heard, buffer, (size_t)size);
    }
}

static void check_frames(const bytes *heard) {
    size_t at = 0;
    while (at + FRAME_HEAD_BYTES <= heard->size) {
        const uint8_t *head = heard->data + at;
        require(head[3] <= NGHTTP2_CONTINUATION && (at > 0 || head[3] == NGHTTP2_SETTINGS));
        at += FRAME_HEAD_BYTES + (size_t)(head[0] << 16 | head[1] << 8 | head[2]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static network network;
    static worker worker;
    error error;
    if (worker.network == NULL) {
        signal(SIGPIPE, SIG_IGN);
        network.service = *open_service();
        require(worker_init(&worker, &network, &error));
    }
    int ends[2];
    bytes heard = {0};
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    network.connections++;
    connection_open(&worker, ends[1], &grpc_protocol);
    require(write(ends[0], NGHTTP2_CLIENT_MAGIC, NGHTTP2_CLIENT_MAGIC_LEN) > 0);
    for (size_t at = 0; at < size && write(ends[0], data + at, MIN(size - at, (size_t)PIECE_BYTES)) > 0;
         at += PIECE_BYTES)
        run_until_quiet(&worker, ends[0], &heard);
    check_frames(&heard);
    bytes_release(&heard);
    close(ends[0]);
    while (!TAILQ_EMPTY(&worker.connections)) uv_run(&worker.loop, UV_RUN_NOWAIT);
    require(network.connections == 0 && network.client_bytes == 0);
    check_and_drop_indexes();
    return 0;
}
