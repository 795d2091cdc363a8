#include "cluster/cluster.h"

#include "api/operations.h"
#include "cluster/backup/restore.h"
#include "cluster/claim.h"
#include "cluster/nats/streams.h"
#include "cluster/node_identity.h"
#include "cluster/read/router.h"
#include "cluster/watch/router.h"
#include "cluster/write/catalog_sync.h"

static const int64_t AWAIT_NATS = SECONDS(60), AWAIT_CATCHING_UP = SECONDS(10);

/* ---- For the database ---- */

static void submit(backend *backend, job_list jobs) {
    write_router_submit(&((node *)backend)->router, jobs);
}

static bool is_ready(backend *backend, bool stale, error *error) {
    node *self = (node *)backend;
    if (replica_is_ready(&self->replica, stale, error)) return true;
    struct error outage;
    if (!self->replica.halted && !nats_client_is_connected(&self->nats, &outage))
        return FAIL_FOR_NOW(error, "this node of shard %zu is not ready: %s", self->options.shard, outage.message);
    return false;
}

static backend_health check_health(backend *backend, error *error) {
    return nats_client_health(&((node *)backend)->nats, error);
}

static bool read_for(backend *backend, call *call) {
    if (call->operation->routing == ROUTE_WATCH) return watch_router_serve((node *)backend, call);
    return (call->operation->routing == ROUTE_CLAIM ? claim_serve : read_router_serve)((node *)backend, call);
}

static void close_node(backend *backend) {
    node *self = (node *)backend;
    write_router_stop(&self->router);
    self->service.closing = true;
    feeds_stop(&self->feeds);
    zone_mirrors_stop(&self->mirrors);
    link_hub_stop(&self->links);
    rpc_stop(&self->rpc);
    pacer_stop(&self->pacer);
    store_reserve_stop(&self->replica.reserve);
    replica_stop(&self->replica);
    jobs_deliver(self->router.intake.inbox); /* The drops of a last sweep, which another node will make again. */
    server_monitor_stop(&self->server_monitor);
    nats_client_close(&self->nats);
    link_hub_destroy(&self->links);
    rpc_destroy(&self->rpc);
    pacer_destroy(&self->pacer);
    shard_service_destroy(&self->service);
    free(self);
}

/* ---- For other nodes ---- */

static bool is_ready_for_calls(void *context, bool stale) {
    return is_ready(context, stale, &(error){0});
}

static void handle_call(void *context, bytes request, bytes *response) {
    shard_service *service = &((node *)context)->service;
    shard_service_handle(service, request, &service->closing, response);
}

static bool handle_call_quickly(void *context, bytes request, bytes *response) {
    return shard_service_handle_quickly(&((node *)context)->service, request, response);
}

static void tick_service(void *context) {
    node *self = context;
    shard_service_tick(&self->service);
    feeds_tick(&self->feeds);
    zone_mirrors_tick(&self->mirrors);
}

/* ---- Starting ---- */

/* Retries for up to `duration`, since NATS and the other nodes may start later than this one. */
static bool keep_trying(node *self, bool (*attempt)(node *, error *), int64_t duration, error *error) {
    int64_t start = steady_us(), logged_at = start;
    while (!attempt(self, error)) {
        if (!error->not_ready || self->replica.halted || steady_us() - start > duration || is_told_to_stop())
            return false;
        if (steady_us() - logged_at > SECONDS(5)) {
            log_info("waiting: %s", error->message);
            logged_at = steady_us();
        }
        pause_briefly();
    }
    return true;
}

static bool join_cluster(node *self, error *error) {
    return nats_client_connect(&self->nats, &self->options, error) && require_synced_servers(&self->nats, error) &&
           jetstream_open(&self->nats, error);
}

static bool has_caught_up(node *self, error *error) {
    return is_ready(&self->backend, false, error);
}

static bool reach_every_shard(node *self, error *error) {
    bool reached = catalog_sync(self, false, (deadline){steady_us() + AWAIT_NATS, &self->service.closing}, error);
    error->not_ready = !reached && error->code == CODE(UNAVAILABLE);
    return reached;
}

static bool start(node *self, error *error) {
    const cluster_options *options = &self->options;
    if (!node_identity_read(options, &self->nats.cluster, error)) return false;
    bool is_new = self->nats.cluster == 0;
    rpc_handlers handlers = {self, is_ready_for_calls, handle_call, handle_call_quickly, tick_service};
    if (!keep_trying(self, join_cluster, options->patience_us, error) ||
        !server_monitor_start(&self->server_monitor, &self->nats, error) ||
        (is_new && !node_identity_write(options, self->nats.cluster, error)) ||
        !replica_start(&self->replica, &self->nats, self->database, error) ||
        !store_reserve_start(&self->replica.reserve, &self->replica, &self->server_monitor, error) ||
        !feeds_start(&self->feeds, self, error))
        return false;
    pacer_start(&self->pacer, &self->nats, link_hub_resume, &self->links);
    if (!link_hub_start(&self->links, &self->pacer, feeds_accept, &self->feeds, error) ||
        !rpc_start(&self->rpc, &self->pacer, handlers, error) || !write_router_start(&self->router, self, error))
        return false;
    if (options->backup != NULL)
        return keep_trying(self, reach_every_shard, AWAIT_NATS, error) && cluster_restore(self, options->backup, error);
    keep_trying(self, has_caught_up, AWAIT_CATCHING_UP,
                error); /* If it has not caught up by then, the node listens anyway and reports that it is not ready. */
    return true;
}

bool cluster_open(database *database, const cluster_options *options, error *error) {
    node *self = calloc(1, sizeof *self); /* Zeros are what glibc's initialisers of locks and conditions give. */
    if (self == NULL) return FAIL_MEMORY(error);
    self->backend = (backend){submit, is_ready, read_for, close_node, options->shards, check_health};
    self->options = *options;
    self->database = database;
    self->service.replica = &self->replica;
    self->replica.snapshots.reserve = &self->replica.reserve;
    if (!database_open_with_backend(database, &self->backend, &options->limits, error)) return false;
    bool started = start(self, error);
    if (!started) database_close(database);
    database->open = started;
    return started;
}
