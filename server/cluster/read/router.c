#include "cluster/read/router.h"

#include "api/access.h"
#include "api/decode.h"
#include "api/operations.h"
#include "api/ops/handlers.h"
#include "cluster/read/merge.h"
#include "cluster/write/catalog_sync.h"
#include "cluster/write/partition.h"

typedef struct read_context {
    node *node;
    call *call;
    shard_call *fanout;
    shard_set shards; /* those that answered */
    page pages[MAX_SHARDS];
    merger merger;
} read_context;

/* ---- Answering from this node's shard alone ---- */

bool read_locally_with(node *node, call *call, handler *handle) {
    replica *replica = &node->replica;
    if (call->request->stale) {
        bool done = replica_is_ready(replica, true, &call->error) && handle(call);
        lease_end(&call->workspace->lease); /* A stale lease may be too old for the requests that follow. */
        return done;
    }
    if (replica->current_at <= call->arrived &&
        !(replica_is_ready(replica, false, &call->error) && may_run_here(call, false) &&
          replica_catch_up(replica, call->arrived, deadline_of(call->time_budget), &call->error)))
        return false;
    return handle(call);
}

static bool read_locally(node *node, call *call) {
    return read_locally_with(node, call, call->operation->handle);
}

/* ---- Asking the shards ---- */

static bool query_shards_once(read_context *self, const Znear__Request *request, shard_set shards, uint64_t credit) {
    fanout_notify_cursors(self->node, self->fanout, RPC(CLOSE_CURSOR));
    FOR_EACH_SHARD (shard, shards) shard_call_begin_read(&self->fanout[shard], request, credit);
    self->shards = shards;
    return fanout_run(self->node, self->fanout, shards, deadline_of(self->call->time_budget), &self->call->error);
}

static bool schemas_agree(const read_context *self) {
    uint64_t first = self->fanout[__builtin_ctzll(self->shards)].head.schema_hash;
    FOR_EACH_SHARD (shard, self->shards)
        if (self->fanout[shard].head.schema_hash != first) return false;
    return true;
}

/* Enough for a description, which has shard 0's fields. So a field that could not widen in one shard can be mended. */
static bool lineages_agree(const read_context *self) {
    FOR_EACH_SHARD (shard, self->shards)
        if (self->fanout[shard].head.lineage != self->fanout[0].head.lineage) return false;
    return true;
}

static bool is_polytope(const shard_call *shard_call) {
    const Znear__Reply *reply = shard_call->reply;
    return !shard_call->failed && reply->result_case == ZNEAR__REPLY__RESULT_INDEXES &&
           reply->indexes->n_indexes == 1 && reply->indexes->indexes[0]->polytope != NULL;
}

/* Sends the request to the shards until all reply about the same index with the same fields, syncing the catalogs
 * between attempts. NOT_FOUND is believed only from shard 0, and only after one sync. */
static bool query_shards(read_context *self, const Znear__Request *request, shard_set shards, uint64_t credit) {
    enum { FORCE_AT = 8, ATTEMPTS = 100 };

    error *error = &self->call->error;
    deadline deadline = deadline_of(self->call->time_budget);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        bool answered = query_shards_once(self, request, shards, credit);
        if (answered && schemas_agree(self)) return true;
        if (answered && request->op_case == OP(INFO) && attempt > 0 && lineages_agree(self)) return true;
        if (request->op_case == OP(INFO) && is_polytope(&self->fanout[0])) {
            self->shards = only_shard(0);
            return true;
        }
        if (!answered && error->code != CODE(NOT_FOUND)) return false;
        if ((shards & only_shard(0)) && self->fanout[0].failed && (attempt > 0 || request->stale)) return false;
        if (!deadline_check(deadline, error) || !catalog_sync(self->node, attempt == FORCE_AT, deadline, error))
            return false;
        shards |= only_shard(0);
    }
    return FAIL(error, UNAVAILABLE, "the shards disagree on the definition of the index");
}

bool ask_all_shards(node *node, shard_call *fanout, const Znear__Request *request, uint64_t credit,
                    const time_budget *time_budget, error *error) {
    struct time_budget same_budget = *time_budget;
    call call = {.time_budget = &same_budget};
    bool answered = query_shards(&(read_context){node, &call, fanout}, request, all_shards(node), credit);
    if (!answered) *error = call.error;
    return answered;
}

static row_shape shape_of(const read_context *self, const Znear__Select *select) {
    const rpc_response *head = &self->fanout[__builtin_ctzll(self->shards)].head;
    return row_shape_of(head->dimension, head->geo, select);
}

static merger *begin_merging(read_context *self, const Znear__Select *select) {
    self->merger = (merger){self->pages, 0, shape_of(self, select), &self->call->workspace->arena, &self->call->error};
    FOR_EACH_SHARD (shard, self->shards) self->pages[self->merger.count++] = page_of(self->fanout[shard].reply);
    return &self->merger;
}

static bool send_merged(read_context *self) {
    merger *merger = &self->merger;
    return reply_rows(target_of(self->call), &merger->results, merger->shape, merger->error);
}

static bool forward_first_reply(read_context *self) {
    Znear__Reply reply = *self->fanout[0].reply;
    return reply_message(target_of(self->call), &reply, &self->call->error);
}

static bool give_fanout_to_stream(read_context *self, bool opened) {
    if (opened) self->fanout = NULL;
    return opened;
}

/* ---- The requests ---- */

static bool read_by_id(read_context *self, const Znear__Request *request) {
    const Znear__Get *get = request->get;
    decoder decoder = decoder_for(self->call);
    znear_ids ids;
    size_t count;
    if (!decode_ids(&decoder, get->ids, get->n_ids, get->text_ids, get->n_text_ids, &ids, &count)) return false;
    shard_set shards = count == 0 ? only_shard(0) : 0;
    for (size_t i = 0; i < count; i++) shards |= only_shard(shard_of(ids, i, self->node->options.shards));
    return query_shards(self, request, shards, 0) && merge_by_id(begin_merging(self, get->select));
}

/* The stored point is in one shard, so the others are given its position as well as its id. */
static bool locate_origin(read_context *self, Znear__Nearest *query) {
    arena *arena = &self->call->workspace->arena;
    Znear__Select select = ZNEAR__SELECT__INIT;
    Znear__Get get = ZNEAR__GET__INIT;
    Znear__Request request = *self->call->request;
    select.points = true;
    get.select = &select;
    if (query->origin_case == ZNEAR__NEAREST__ORIGIN_NEAR_ID) {
        get.n_ids = 1;
        get.ids = &query->near_id;
    } else {
        get.n_text_ids = 1;
        get.text_ids = &query->near_text_id;
    }
    request.op_case = OP(GET);
    request.get = &get;
    if (!read_by_id(self, &request)) return false;
    const merger *found = &self->merger;
    if (found->results.count == 0) return FAIL(&self->call->error, NOT_FOUND, NO_ORIGIN);
    query->points = points_pack(arena, found->results.points, 1, found->shape.dimension, found->shape.geo);
    return query->points != NULL || FAIL_MEMORY(&self->call->error);
}

static uint64_t lineage_of(const read_context *self) {
    return self->fanout[__builtin_ctzll(self->shards)].head.lineage;
}

/* A search from a stored point takes two steps, which start again if the index was replaced between them. */
static bool search_shards(read_context *self, Znear__Request *request) {
    Znear__Nearest *query = request->nearest;
    bool has_origin = query->origin_case != ZNEAR__NEAREST__ORIGIN__NOT_SET;
    do {
        if (has_origin && !locate_origin(self, query)) return false;
        uint64_t lineage = has_origin ? lineage_of(self) : 0;
        if (!query_shards(self, request, all_shards(self->node), stream_first_credit(query->credit))) return false;
        if (!has_origin || lineage_of(self) == lineage) return true;
    } while (deadline_check(deadline_of(self->call->time_budget), &self->call->error));
    return false;
}

static bool add_token(read_context *self, const Znear__Request *request, char token[ZNEAR_MAX_TOKEN_BYTES]) {
    znear_results *results = &self->merger.results;
    bool more = self->merger.left_out;
    for (size_t i = 0; i < self->merger.count; i++) more |= self->pages[i].rows->after.len > 0;
    if (!more) return true;
    size_t last = results->count - 1;
    znear_ids id = {results->ids != NULL ? results->ids + last : NULL,
                    results->text_ids != NULL ? results->text_ids + last : NULL};
    call relayed = *self->call;
    relayed.request = request;
    relayed.relayed = true;
    results->after.bytes = token;
    if (make_page_token(&relayed, results->distances[last], id, token, &results->after.size)) return true;
    self->call->error = relayed.error;
    return false;
}

static bool read_nearest(read_context *self) {
    call *call = self->call;
    Znear__Request request = *call->request;
    Znear__Nearest query = *request.nearest; /* `stream` and `within` are the same member of the union. */
    request.nearest = &query;
    Znear__Select select;
    if (query.select != NULL) { /* Several shards have no one set of blocks to show. */
        select = *query.select;
        select.blocks = false;
        query.select = &select;
    }
    if (query.origin_case != ZNEAR__NEAREST__ORIGIN__NOT_SET) {
        const Znear__Points *given = query.points;
        if (given != NULL && coordinate_count(given) + given->n_lat + given->n_lon > 0)
            return read_locally(self->node, call); /* The handler refuses a query with both points and an id. */
    }
    query.checks = query.checks / self->node->options.shards + (query.checks % self->node->options.shards != 0);
    if (!search_shards(self, &request)) return false;
    if (call->operation->streams)
        return give_fanout_to_stream(self, merged_stream_open(self->node, call, self->fanout,
                                                              shape_of(self, query.select), query.credit, query.k));
    merger *merger = begin_merging(self, query.select);
    char token[ZNEAR_MAX_TOKEN_BYTES];
    if (!merge_in_order(merger, query.k != 0 ? query.k : DEFAULT_K, MAX_ROWS + 1, 0,
                        self->fanout[0].reply->rows->n_counts))
        return false;
    if (merger->results.count > MAX_ROWS)
        return FAIL(&call->error, LIMIT, "the queries times k are more rows than the limit, %d", MAX_ROWS);
    return (!query.paged || add_token(self, &request, token)) && send_merged(self);
}

static bool read_range(read_context *self) {
    Znear__Request request = *self->call->request;
    Znear__Range range = *request.range;
    request.range = &range;
    if (range.zones.len > 0) /* A shard has only some of the zones, so its answer serves only to check the request. */
        return query_shards(self, &request, all_shards(self->node), 1) &&
               zone_range_open(self->node, self->call, shape_of(self, range.select));
    if (range.sample > 0) range.sample = MAX(range.sample / self->node->options.shards, 1);
    if (!query_shards(self, &request, all_shards(self->node), stream_first_credit(range.credit))) return false;
    if (range.aggregate != ZNEAR__RANGE__AGGREGATE__LIST)
        return merge_totals(begin_merging(self, range.select), range.aggregate) && send_merged(self);
    return give_fanout_to_stream(
        self, merged_stream_open(self->node, self->call, self->fanout, shape_of(self, range.select), range.credit, 0));
}

static bool read_locate(read_context *self) {
    const Znear__Request *request = self->call->request;
    if (!query_shards(self, request, all_shards(self->node), 0)) return false;
    merger *merger = begin_merging(self, request->locate->select);
    merger->by_id = true;
    return merge_in_order(merger, SIZE_MAX, SIZE_MAX, 0, self->fanout[0].reply->rows->n_counts) && send_merged(self);
}

/* A list names no index, so it takes the token's patterns to the shards in that place. */
static bool read_descriptions(read_context *self) {
    Znear__Request request = *self->call->request;
    if (request.op_case != OP(INFO)) request.index = binary_of_text(access_patterns(self->call));
    if (!query_shards(self, &request, all_shards(self->node), 0)) return false;
    FOR_EACH_SHARD (shard, self->shards & ~only_shard(0))
        merge_indexes(self->fanout[0].reply->indexes, self->fanout[shard].reply->indexes);
    return forward_first_reply(self);
}

static bool route_read(read_context *self) {
    const Znear__Request *request = self->call->request;
    switch (self->call->operation->routing) {
    case ROUTE_BY_DISTANCE: return read_nearest(self);
    case ROUTE_BY_ID: return read_by_id(self, request) && send_merged(self);
    case ROUTE_BY_REGION: return read_range(self);
    case ROUTE_BY_POINT: return read_locate(self);
    case ROUTE_BY_INDEX: return read_descriptions(self);
    case ROUTE_IN_TURN: return give_fanout_to_stream(self, backup_open(self->node, self->call, self->fanout));
    case ROUTE_FIRST_SHARD: return query_shards(self, request, only_shard(0), 0) && forward_first_reply(self);
    default:
        return FAIL(&self->call->error, UNSUPPORTED, "a cluster of several shards cannot serve `%s`",
                    self->call->operation->name);
    }
}

bool read_router_serve(node *node, call *call) {
    const Znear__Request *request = call->request;
    if (call->operation->routing == ROUTE_READY_NODE)
        return replica_is_ready(&node->replica, request->stale, &call->error) && call->operation->handle(call);
    if (node->options.shards == 1 || call->operation->routing == ROUTE_CURRENT_NODE) return read_locally(node, call);
    if (!replica_is_ready(&node->replica, request->stale, &call->error) || !may_run_here(call, false)) return false;
    read_context self = {node, call, fanout_new(node)};
    bool done = self.fanout != NULL ? route_read(&self) : FAIL_MEMORY(&call->error);
    fanout_free(node, self.fanout);
    return done;
}
