#include "cluster/rpc/shard_service.h"

#include <assert.h>

#include "api/access.h"
#include "api/operations.h"
#include "api/stream.h"
#include "cluster/write/catalog_sync.h"
#include "frames/frame_sink.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A stream that this node holds open for a caller. The stream's watch points at the time budget, so the two share an
 * allocation. */
typedef struct shard_cursor {
    struct shard_cursor *next;
    uint64_t id;
    stream *stream;
    time_budget time_budget;
} shard_cursor;

typedef struct rpc_call {
    shard_service *service;
    rpc_request request;
    bytes body;
    deadline deadline;
    workspace workspace;
    rpc_response head;
    bytes *response;
    error error;
} rpc_call;

static void cursor_free(shard_cursor *cursor) {
    if (cursor != NULL) stream_free(cursor->stream);
    free(cursor);
}

static shard_cursor *take_cursor(shard_service *service, uint64_t id) {
    pthread_mutex_lock(&service->lock);
    shard_cursor **link = &service->cursors;
    while (*link != NULL && (*link)->id != id) link = &(*link)->next;
    shard_cursor *found = *link;
    if (found != NULL) *link = found->next;
    pthread_mutex_unlock(&service->lock);
    return found;
}

static uint64_t keep_cursor(shard_service *service, shard_cursor *kept) {
    assert(!kept->stream->ended);
    kept->stream->last_active = steady_us();
    pthread_mutex_lock(&service->lock);
    uint64_t id = kept->id = kept->id != 0 ? kept->id : ++service->last_cursor;
    kept->next = service->cursors;
    service->cursors = kept;
    pthread_mutex_unlock(&service->lock);
    return id;
}

static void prolong_cursor(shard_service *service, uint64_t id) {
    pthread_mutex_lock(&service->lock);
    for (shard_cursor *each = service->cursors; each != NULL; each = each->next)
        if (each->id == id) each->stream->last_active = steady_us();
    pthread_mutex_unlock(&service->lock);
}

static void end_cursors(shard_service *service, const limits *limits) {
    error unused;
    pthread_mutex_lock(&service->lock);
    for (shard_cursor **link = &service->cursors, *each; (each = *link) != NULL;) {
        if (limits != NULL &&
            stream_is_within_limits(each->stream, limits, &service->replica->database->catalog, steady_us(), &unused))
            link = &each->next;
        else {
            *link = each->next;
            cursor_free(each);
        }
    }
    pthread_mutex_unlock(&service->lock);
}

void shard_service_tick(shard_service *service) {
    end_cursors(service, &service->replica->nats->options->limits);
}

void shard_service_destroy(shard_service *service) {
    end_cursors(service, NULL);
}

static time_budget time_budget_of(const rpc_call *self) {
    return (time_budget){.off_loop = true,
                         .threads = self->service->replica->nats->options->limits.threads,
                         .deadline = self->deadline.at,
                         .abandoned = self->deadline.abandoned};
}

/* Sends the stream's next reply. Takes ownership of the cursor, and keeps it open if the stream has more. */
static bool send_more(rpc_call *self, shard_cursor *cursor) {
    cursor->time_budget = time_budget_of(self);
    cursor->stream->credit = MAX(self->request.credit, 1);
    reply_sink sink = frame_sink(self->response);
    stream_send(cursor->stream, &self->workspace, &cursor->time_budget, &self->service->replica->nats->options->limits,
                &sink);
    bool sent = self->response->size > RPC_HEADER_BYTES;
    if (sent && !cursor->stream->ended)
        self->head.cursor = keep_cursor(self->service, cursor);
    else
        cursor_free(cursor);
    return sent || FAIL(&self->error, UNAVAILABLE, "the stream was given up");
}

static bool handle_fetch(rpc_call *self) {
    shard_cursor *found = take_cursor(self->service, self->request.cursor);
    return found != NULL ? send_more(self, found)
                         : FAIL(&self->error, LIMIT,
                                "the stream was left unread, or its snapshot fell too far behind the writes");
}

static bool catch_up(rpc_call *self) {
    replica *replica = self->service->replica;
    return self->request.stale ? replica_is_ready(replica, true, &self->error)
                               : replica_catch_up(replica, steady_us(), self->deadline, &self->error);
}

static void hash_schema(const lease *lease, rpc_response *head) {
    head->schema_hash = lease->entry->creation_version;
    if (lease->view == NULL) return;
    head->lineage = XXH3_64bits_withSeed(&lease->last_field_serial, sizeof lease->last_field_serial, head->schema_hash);
    head->schema_hash = head->lineage;
    znear_info info;
    znear_describe(lease->view, &info);
    head->dimension = (uint32_t)info.config.dimension;
    head->geo = info.config.metric == ZNEAR_GEO;
    for (size_t i = 0; i < info.config.field_count; i++) {
        const znear_field *field = &info.config.fields[i];
        head->schema_hash = XXH3_64bits_withSeed(field->name.bytes, field->name.size, head->schema_hash + field->type);
    }
}

/* Hashes the schema of every index, since a backup that joined shards with different fields could not be restored. */
static bool hash_all_schemas(rpc_call *self, call *call) {
    size_t count;
    lease *leases = catalog_lease_all(&call->database->catalog, access_patterns(call), (znear_watch){0}, &count);
    if (leases == NULL) return FAIL_MEMORY(&call->error);
    for (size_t i = 0; i < count; i++) {
        rpc_response one = {0};
        if (leases[i].view != NULL) hash_schema(&leases[i], &one);
        self->head.schema_hash += one.schema_hash;
    }
    leases_free(leases, count);
    return true;
}

static bool run_handler(rpc_call *self, call *call) {
    shard_state *shard_state = &self->service->replica->shard_state;
    Znear__Request__OpCase op = call->request->op_case;
    handler *handle = call->operation->handle;
    if (call->operation->writes || call->operation->watches || call->operation->routing == ROUTE_SESSION)
        return FAIL(&call->error, UNSUPPORTED, "a node was asked for something that is no read");
    if (op != OP(LIST) && op != OP(BACKUP)) {
        if (!handle(call)) return false;
        if (call->workspace->lease.entry != NULL) hash_schema(&call->workspace->lease, &self->head);
        return true;
    }
    /* LIST and BACKUP cover the whole catalog, so their hash starts from its version. */
    pthread_mutex_lock(&shard_state->schema_lock);
    self->head.schema_hash = shard_state->progress.version;
    bool done = (op != OP(BACKUP) || hash_all_schemas(self, call)) && handle(call);
    pthread_mutex_unlock(&shard_state->schema_lock);
    return done;
}

static bool handle_read(rpc_call *self) {
    frame packed = {self->body.data, self->body.size, self->body.size};
    const ProtobufCMessageDescriptor *unknown;
    arena_reset(&self->workspace.arena, frame_unpack_budget(&packed));
    const Znear__Request *request =
        frame_unpack_beside(&packed, &znear__request__descriptor, &self->workspace.arena, &unknown);
    if (request == NULL || unknown != NULL)
        return FAIL(&self->error, UNSUPPORTED, "a node with znear %s cannot read the request", znear_version());
    if (!catch_up(self)) return false;
    shard_cursor *opened = calloc(1, sizeof *opened);
    if (opened == NULL) return FAIL_MEMORY(&self->error);
    opened->time_budget = time_budget_of(self);
    reply_sink sink = frame_sink(self->response);
    call call = {self->service->replica->database, &self->workspace, &opened->time_budget, request, &sink,
                 operation_of(request->op_case),   .relayed = true};
    bool done = run_handler(self, &call);
    opened->stream = call.stream;
    if (done && call.stream != NULL) return send_more(self, opened);
    cursor_free(opened);
    if (!done) self->error = call.error;
    return done;
}

static bool dispatch(rpc_call *self) {
    replica *replica = self->service->replica;
    switch (self->request.method) {
    case RPC(READ): return handle_read(self);
    case RPC(FETCH): return handle_fetch(self);
    case RPC(KEEP_CURSOR): prolong_cursor(self->service, self->request.cursor); return true;
    case RPC(CLOSE_CURSOR): cursor_free(take_cursor(self->service, self->request.cursor)); return true;
    case RPC(SUBMIT): return replica_submit(replica, self->body, self->response, &self->error);
    case RPC(GROUP_UNDER_WAY):
        bytes_append(self->response, &(uint64_t){self->service->group_under_way}, sizeof(uint64_t));
        return true;
    case RPC(LIST_DEFINITIONS):
        return catch_up(self) &&
               catalog_sync_list(&replica->shard_state, (znear_text){(const char *)self->body.data, self->body.size},
                                 self->response, &self->head.catalog_version, &self->error);
    default: return FAIL(&self->error, UNSUPPORTED, "a node with znear %s cannot read the call", znear_version());
    }
}

void shard_service_handle(shard_service *service, bytes request, const atomic_bool *abandoned, bytes *response) {
    rpc_call self = {.service = service, .response = response};
    /* A request that cannot be read keeps the method NONE, which dispatch() refuses. */
    (void)rpc_open(&znear__rpc__request__descriptor, request, &self.request.base, &self.body);
    self.deadline = (deadline){steady_us() + self.request.timeout_us, abandoned};
    assert(response->size == 0);
    bytes_append(response, &(rpc_header){0}, RPC_HEADER_BYTES);
    if (!response->failed && !dispatch(&self)) {
        if (service->closing && self.request.method != RPC(SUBMIT) && self.request.method != RPC(FETCH))
            (void)FAIL_FOR_NOW(&self.error, "a node of shard %zu is stopping", service->replica->nats->options->shard);
        self.head = (rpc_response){.code = self.error.code, .not_ready = self.error.not_ready};
        response->size = RPC_HEADER_BYTES;
        bytes_append(response, self.error.message, strlen(self.error.message));
    }
    rpc_header header = rpc_pack(&znear__rpc__response__descriptor, &self.head.base);
    if (!response->failed) memcpy(response->data, &header, sizeof header);
    workspace_release(&self.workspace);
}
