#include "cluster/cluster.h"

#include <signal.h>

#include "cluster/badge.h"
#include "cluster/definitions.h"
#include "cluster/gather.h"
#include "cluster/restore.h"
#include "cluster/streams.h"

static const int64_t AWAIT_NATS = SECONDS(60), AWAIT_CATCHING_UP = SECONDS(10);

/* ---- For the database ---- */

static void submit(backend *backend, job_list jobs) {
    router_submit(&((node *)backend)->router, jobs);
}

static bool is_ready(backend *backend, bool stale, error *error) {
    return replica_is_ready(&((node *)backend)->replica, stale, error);
}

static bool read_for(backend *backend, call *call) {
    return gather_read((node *)backend, call);
}

static void close_node(backend *backend) {
    node *self = (node *)backend;
    router_stop(&self->router);
    self->desk.closing = true;
    peers_stop(&self->peers);
    replica_stop(&self->replica);
    bus_close(&self->bus);
    peers_destroy(&self->peers);
    desk_destroy(&self->desk);
    free(self);
}

/* ---- For other nodes ---- */

static bool is_ready_for_peer(void *context, bool stale) {
    return is_ready(context, stale, &(error){0});
}

static void answer_peer(void *context, bytes question, bytes *answer) {
    desk *desk = &((node *)context)->desk;
    desk_answer(desk, question, &desk->closing, answer);
}

static void review_for_peers(void *context) {
    desk_review(&((node *)context)->desk);
}

/* ---- Starting ---- */

static bool is_told_to_stop(void) {
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT);
}

/* The parts of a cluster start in any order. */
static bool keep_trying(node *self, bool (*attempt)(node *, error *), int64_t duration, error *error) {
    int64_t start = steady_us(), said_at = start;
    while (!attempt(self, error)) {
        if (!error->not_ready || self->replica.halted || steady_us() - start > duration || is_told_to_stop())
            return false;
        if (steady_us() - said_at > SECONDS(5)) {
            log_info("waiting: %s", error->message);
            said_at = steady_us();
        }
        pause_briefly();
    }
    return true;
}

static bool join_cluster(node *self, error *error) {
    return (self->bus.connection != NULL || bus_connect(&self->bus, &self->options, error)) &&
           streams_open(&self->bus, error);
}

static bool has_caught_up(node *self, error *error) {
    return is_ready(&self->backend, false, error);
}

static bool reach_every_shard(node *self, error *error) {
    bool reached = definitions_settle(self, false, (patience){steady_us() + AWAIT_NATS, &self->desk.closing}, error);
    error->not_ready = !reached && error->code == CODE(UNAVAILABLE);
    return reached;
}

static bool start(node *self, error *error) {
    const cluster_options *options = &self->options;
    if (!badge_read(options, &self->bus.cluster, error)) return false;
    bool is_new = self->bus.cluster == 0;
    peer_service service = {self, is_ready_for_peer, answer_peer, review_for_peers};
    if (!keep_trying(self, join_cluster, AWAIT_NATS, error) ||
        (is_new && !badge_write(options, self->bus.cluster, error)) ||
        !replica_start(&self->replica, &self->bus, self->database, error) ||
        !peers_start(&self->peers, &self->bus, service, error) || !router_start(&self->router, self, error))
        return false;
    if (options->backup != NULL)
        return keep_trying(self, reach_every_shard, AWAIT_NATS, error) && cluster_restore(self, options->backup, error);
    keep_trying(self, has_caught_up, AWAIT_CATCHING_UP, error); /* After that it listens, and says it is not ready. */
    return true;
}

bool cluster_open(database *database, const cluster_options *options, error *error) {
    node *self = calloc(1, sizeof *self); /* Zeros are what glibc's initialisers of locks and conditions give. */
    if (self == NULL) return FAIL_MEMORY(error);
    self->backend = (backend){submit, is_ready, read_for, close_node};
    self->options = *options;
    self->database = database;
    self->desk.replica = &self->replica;
    if (!database_open_with_backend(database, &self->backend, options->limits.memory, error)) return false;
    bool started = start(self, error);
    if (!started) database_close(database);
    database->open = started;
    return started;
}
