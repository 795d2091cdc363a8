#include "cluster/watch/gateway.h"

#include "api/operations.h"
#include "cluster/watch/merged_watch.h"
#include "cluster/write/partition.h"

/* The shards know a watch by an even number that is never used again, since their events may follow its end. The next
 * odd number is the watch that reports the point that it follows. */
enum { REPORTS_ORIGIN = 1 };

typedef struct gateway_watch {
    id_entry by_id, by_number;
    LIST_ENTRY(gateway_watch) in_list;
    merged_watch merged;
    size_t origin_shard;
    bytes early;    /* replies that wait for the first answer to end: each a byte for its shard, and its frame */
    size_t counted; /* its share of the gateway's watch_bytes */
    size_t index_size;
    uint8_t index[];
} gateway_watch;

typedef struct shard_feed {
    node_link *link;
    link_input input;
} shard_feed;

typedef struct gateway {
    watch_source source;
    node *node;
    znear_watcher_config config;
    id_table by_id, by_number;
    uint64_t last_number;
    LIST_HEAD(, gateway_watch) open, failed; /* The reader has yet to be told of the latter, which have no numbers. */
    error failure;
    size_t watch_bytes, early_bytes;
    arena arena; /* of the latest events */

    /* These are given before any more is read from the links, and in this order. */
    event_log log;
    uint64_t log_number;
    bool log_syncs;
    link_input replayed; /* the early replies of the watch that has just been synced */

    bool connected;
    shard_set flushing;
    size_t turn;             /* the shard that was last read */
    uint64_t partial_number; /* unless it is 0, that shard is amid a part of this watch, and keeps its turn */
    shard_feed feeds[];
} gateway;

static gateway_watch *find_by_id(const gateway *self, uint64_t id) {
    id_entry *found = id_table_find(&self->by_id, id);
    return found != NULL ? CONTAINER_OF(found, gateway_watch, by_id) : NULL;
}

static gateway_watch *find_by_number(const gateway *self, uint64_t number) {
    id_entry *found = id_table_find(&self->by_number, number & ~(uint64_t)REPORTS_ORIGIN);
    return found != NULL ? CONTAINER_OF(found, gateway_watch, by_number) : NULL;
}

static void count_watch(gateway *self, gateway_watch *watch) {
    size_t bytes = sizeof *watch + watch->index_size + merged_watch_bytes(&watch->merged);
    self->watch_bytes += bytes - watch->counted;
    watch->counted = bytes;
}

static bytes take_early(gateway *self, gateway_watch *watch) {
    bytes early = watch->early;
    watch->early = (bytes){0};
    self->early_bytes -= early.size;
    return early;
}

/* ---- Orders ---- */

/* `request` may be NULL. An order for which there is no memory breaks the links. */
static void send_order(gateway *self, shard_set shards, rpc_order order, const Znear__Request *request) {
    bytes out = {0};
    order.size = request != NULL ? znear__request__get_packed_size(request) : 0;
    rpc_header header = rpc_pack(&znear__rpc__order__descriptor, &order.base);
    uint8_t *room = bytes_room(&out, sizeof header + order.size);
    if (room != NULL) {
        memcpy(room, &header, sizeof header);
        if (request != NULL) znear__request__pack(request, room + sizeof header);
        out.size = sizeof header + order.size;
    }
    FOR_EACH_SHARD (shard, shards) link_send(self->feeds[shard].link, &out);
    bytes_release(&out);
}

static void order_origin(gateway *self, gateway_watch *watch, rpc_order order, Znear__Request request) {
    Znear__Select select = ZNEAR__SELECT__INIT;
    Znear__Watch query = *request.watch;
    znear_text text = {0};
    znear_ids id = {.numbers = &query.near_id};
    if (query.origin_case == ZNEAR__WATCH__ORIGIN_NEAR_TEXT_ID) {
        text = text_of_binary(query.near_text_id);
        id = (znear_ids){.texts = &text};
    }
    watch->origin_shard = shard_of(id, 0, self->node->options.shards);
    select.points = true;
    query.select = &select;
    query.where = NULL;
    request.watch = &query;
    order.watch |= REPORTS_ORIGIN;
    order.origin = ZNEAR_ORIGIN_REPORTED;
    send_order(self, only_shard(watch->origin_shard), order, &request);
}

static void order_open(gateway *self, gateway_watch *watch, watch_basis basis, Znear__Request request) {
    Znear__Watch query = *request.watch;
    rpc_order order = {.action = ORDER(OPEN),
                       .watch = watch->by_number.id,
                       .basis = basis.hash,
                       .basis_fields = (uint32_t)basis.field_count};
    if (watch->merged.follows) {
        order_origin(self, watch, order, request);
        order.origin = ZNEAR_ORIGIN_GIVEN;
    }
    query.moves |= watch->merged.top.k > 0; /* A move within one shard's nearest may change the merged ones. */
    request.watch = &query;
    send_order(self, all_shards(self->node), order, &request);
}

static bool order_move(gateway *self, gateway_watch *watch, error *error) {
    const merged_watch *merged = &watch->merged;
    Znear__Watch query = ZNEAR__WATCH__INIT;
    Znear__Request request = ZNEAR__REQUEST__INIT;
    if (merged->centre != NULL) {
        query.point = points_pack(&self->arena, merged->centre, 1, merged->shape.dimension, merged->shape.geo);
        if (query.point == NULL) return FAIL_MEMORY(error);
    }
    request.index = binary_of(watch->index, watch->index_size);
    request.op_case = OP(WATCH);
    request.watch = &query;
    send_order(self, all_shards(self->node), (rpc_order){.action = ORDER(MOVE), .watch = watch->by_number.id},
               &request);
    return true;
}

static void order_close(gateway *self, const gateway_watch *watch) {
    rpc_order order = {.action = ORDER(CLOSE), .watch = watch->by_number.id};
    send_order(self, all_shards(self->node), order, NULL);
    order.watch |= REPORTS_ORIGIN;
    if (watch->merged.follows) send_order(self, only_shard(watch->origin_shard), order, NULL);
}

/* ---- Ending watches ---- */

static void take_number(gateway *self, gateway_watch *watch) {
    bytes early = take_early(self, watch);
    bytes_release(&early);
    id_table_remove(&self->by_number, &watch->by_number);
    watch->by_number.id = 0;
}

static void close_watch(gateway *self, gateway_watch *watch) {
    if (watch->by_number.id != 0) {
        order_close(self, watch);
        take_number(self, watch);
    }
    id_table_remove(&self->by_id, &watch->by_id);
    LIST_REMOVE(watch, in_list);
    self->watch_bytes -= watch->counted;
    merged_watch_release(&watch->merged);
    znear_free(watch);
}

static void drop_log(gateway *self) {
    bytes_release(&self->log.data);
    self->log.offset = 0;
}

static void drop_input(link_input *input) {
    bytes_release(&input->data);
    input->offset = 0;
}

/* The open watches fail, with self->failure. */
static void disconnect(gateway *self) {
    for (gateway_watch *each; (each = LIST_FIRST(&self->open)) != NULL;) {
        take_number(self, each);
        LIST_REMOVE(each, in_list);
        LIST_INSERT_HEAD(&self->failed, each, in_list);
    }
    FOR_EACH_SHARD (shard, all_shards(self->node)) {
        link_close(self->feeds[shard].link);
        self->feeds[shard].link = NULL;
        drop_input(&self->feeds[shard].input);
    }
    drop_log(self);
    drop_input(&self->replayed);
    arena_release(&self->arena);
    self->connected = false;
    if (!LIST_EMPTY(&self->failed) && self->config.notify != NULL) self->config.notify(self->config.context);
}

static void lose_shard(gateway *self, size_t shard, znear_text reason) {
    (void)FAIL_FOR_NOW(&self->failure, "the watch lost shard %zu: %.*s", shard, (int)reason.size, reason.bytes);
    rpc_forget_node(&self->node->rpc, shard);
    disconnect(self);
}

static void check_links(gateway *self) {
    FOR_EACH_SHARD (shard, all_shards(self->node))
        if (self->connected && link_is_broken(self->feeds[shard].link))
            lose_shard(self, shard, znear_text_of("its node stopped or fell silent, or a message went missing"));
}

/* ---- Replies ---- */

static znear_events no_events(const gateway_watch *watch) {
    row_shape shape = watch->merged.shape;
    return (znear_events){.watch = watch->by_id.id, .dimension = (int)shape.dimension, .geo = shape.geo};
}

static watch_step end_watch(gateway *self, gateway_watch *watch, znear_events *events) {
    *events = no_events(watch);
    close_watch(self, watch);
    return STEP_ENDED;
}

static bool keep_early(gateway *self, gateway_watch *watch, size_t shard, const frame *reply, error *error) {
    size_t size = watch->early.size;
    bytes_append(&watch->early, &(uint8_t){(uint8_t)shard}, 1);
    bytes_append(&watch->early, reply->body + reply->body_size - reply->size, reply->size);
    self->early_bytes += watch->early.size - size;
    if (watch->early.failed) return FAIL_MEMORY(error);
    return self->early_bytes <= self->config.max_backlog ||
           FAIL(error, LIMIT, "too many events came while the watch's first answer was being read");
}

/* Returns STEP_ENDED if the watch must end. */
static watch_step merge_events(gateway *self, gateway_watch *watch, size_t shard, const Znear__Reply *reply,
                               znear_events *events, error *error) {
    merged_watch *merged = &watch->merged;
    bool synced;
    if (!merged_watch_decode(merged, reply->events, &self->arena, events, error) ||
        !(reply->id & REPORTS_ORIGIN ? merged_watch_take_origin(merged, events, error)
                                     : merged_watch_take(merged, shard, events, error)) ||
        !merged_watch_settle(merged, &self->log, &synced, error))
        return STEP_ENDED;
    self->log_number = watch->by_number.id;
    self->log_syncs = synced;
    events->synced = synced && self->log.data.size == 0;
    if (synced) self->replayed = (link_input){take_early(self, watch)};
    watch_step step = merged_watch_has_news(merged, events) ? STEP_EVENTS : STEP_WORKED;
    if (merged_watch_begin_round(merged, all_shards(self->node)) && !order_move(self, watch, error)) return STEP_ENDED;
    count_watch(self, watch);
    return step;
}

static watch_step take_for_watch(gateway *self, gateway_watch *watch, size_t shard, const frame *frame,
                                 const Znear__Reply *reply, znear_events *events, error *error) {
    *events = no_events(watch);
    if (reply->result_case != ZNEAR__REPLY__RESULT_EVENTS) {
        const Znear__Error *given = reply->error;
        set_error(error, given->code, "%.*s", TEXT_ARGS(text_of_binary(given->message)));
        return STEP_ENDED;
    }
    self->partial_number = reply->events->partial ? reply->id : 0;
    if (reply->id & REPORTS_ORIGIN || !merged_watch_is_ahead(&watch->merged, shard))
        return merge_events(self, watch, shard, reply, events, error);
    return keep_early(self, watch, shard, frame, error) ? STEP_WORKED : STEP_ENDED;
}

/* Notes the end of a flush. False, with the shard lost, unless the reply is that, events or one watch's error. */
static bool check_reply(gateway *self, size_t shard, const Znear__Reply *reply) {
    bool is_error = reply != NULL && reply->result_case == ZNEAR__REPLY__RESULT_ERROR;
    if (is_error && (reply->error->not_ready || reply->id == 0))
        lose_shard(self, shard, text_of_binary(reply->error->message));
    else if (reply != NULL && reply->id == 0)
        self->flushing &= ~only_shard(shard);
    else if (reply == NULL || !(is_error || reply->result_case == ZNEAR__REPLY__RESULT_EVENTS))
        lose_shard(self, shard, znear_text_of("its events cannot be unpacked"));
    return self->connected;
}

static watch_step take_reply(gateway *self, size_t shard, const frame *frame, znear_events *events, error *error) {
    const Znear__Reply *reply = frame_unpack_beside(frame, &znear__reply__descriptor, &self->arena, NULL);
    gateway_watch *watch = check_reply(self, shard, reply) ? find_by_number(self, reply->id) : NULL;
    if (watch == NULL) return STEP_WORKED;
    watch_step step = take_for_watch(self, watch, shard, frame, reply, events, error);
    if (step != STEP_ENDED) return step;
    drop_log(self);
    return end_watch(self, watch, events);
}

static bool take_frame(link_input *input, frame *frame) {
    bytes rest = link_input_rest(input);
    if (rest.size == 0 || frame_find(rest.data, rest.size, MAX_FRAME_BYTES, frame) != FRAME_WHOLE) return false;
    input->offset += frame->size;
    return true;
}

static bool take_from_link(shard_feed *feed, frame *frame) {
    while (!take_frame(&feed->input, frame))
        if (!link_receive(feed->link, &feed->input)) return false;
    return true;
}

/* A part is read to its end before any other, or the large writes of two shards could keep the client's part open. */
static bool find_reply(gateway *self, size_t *shard, frame *frame) {
    size_t shards = self->node->options.shards;
    if (link_input_rest(&self->replayed).size > 0) {
        *shard = self->replayed.data.data[self->replayed.offset++];
        return take_frame(&self->replayed, frame);
    }
    drop_input(&self->replayed);
    if (!self->connected) return false;
    *shard = self->turn;
    if (self->partial_number != 0 && find_by_number(self, self->partial_number) != NULL)
        return take_from_link(&self->feeds[*shard], frame);
    for (size_t i = 0; i < shards; i++) {
        *shard = self->turn = (self->turn + 1) % shards;
        if (take_from_link(&self->feeds[*shard], frame)) return true;
    }
    return false;
}

static watch_step give_from_log(gateway *self, znear_events *events, error *error) {
    gateway_watch *watch = find_by_number(self, self->log_number);
    if (watch == NULL) {
        drop_log(self);
        return STEP_WORKED;
    }
    *events = no_events(watch);
    bool good = event_log_next(&self->log, watch->merged.shape, &self->arena, events, error);
    events->partial = good && self->log.offset < self->log.data.size;
    events->synced = self->log_syncs && !events->partial;
    if (!events->partial) drop_log(self);
    return good ? STEP_EVENTS : end_watch(self, watch, events);
}

/* ---- As a watch_source ---- */

static watch_step next_events(watch_source *source, znear_events *events, error *ending) {
    gateway *self = (gateway *)source;
    size_t shard;
    frame frame;
    check_links(self);
    arena_reset(&self->arena, SIZE_MAX);
    *events = (znear_events){0};
    if (!LIST_EMPTY(&self->failed)) {
        *ending = self->failure;
        return end_watch(self, LIST_FIRST(&self->failed), events);
    }
    if (self->log.data.size > 0) return give_from_log(self, events, ending);
    return find_reply(self, &shard, &frame) ? take_reply(self, shard, &frame, events, ending) : STEP_NONE;
}

static bool has_watch(watch_source *source, uint64_t id) {
    return find_by_id((gateway *)source, id) != NULL;
}

static bool remove_watch(watch_source *source, uint64_t id) {
    gateway_watch *found = find_by_id((gateway *)source, id);
    if (found != NULL) close_watch((gateway *)source, found);
    return found != NULL;
}

static void visit_from(gateway_watch *first, void (*visit)(void *context, uint64_t id), void *context) {
    for (gateway_watch *each = first, *next; each != NULL; each = next) {
        next = LIST_NEXT(each, in_list);
        visit(context, each->by_id.id);
    }
}

static void each_watch(watch_source *source, void (*visit)(void *context, uint64_t id), void *context) {
    gateway *self = (gateway *)source;
    visit_from(LIST_FIRST(&self->failed), visit, context);
    visit_from(LIST_FIRST(&self->open), visit, context);
}

static znear_watcher_info describe(watch_source *source) {
    const gateway *self = (gateway *)source;
    size_t own = sizeof *self + self->watch_bytes +
                 (self->by_id.bucket_count + self->by_number.bucket_count) * sizeof(id_entry *);
    size_t backlog = self->early_bytes + self->log.data.capacity + self->replayed.data.capacity;
    FOR_EACH_SHARD (shard, self->connected ? all_shards(self->node) : 0) {
        const shard_feed *feed = &self->feeds[shard];
        own += sizeof *feed + link_unsent(feed->link);
        backlog += feed->input.data.capacity + link_unread(feed->link);
    }
    return (znear_watcher_info){self->by_id.count, own + backlog, backlog};
}

/* The shards see to the snapshots. A gateway with no watches gives up its links as well. */
static void shed(watch_source *source, size_t max_backlog, size_t max_pinned) {
    (void)max_pinned;
    gateway *self = (gateway *)source;
    if (!self->connected || (!LIST_EMPTY(&self->open) && describe(source).backlog <= max_backlog)) return;
    if (!LIST_EMPTY(&self->open))
        set_error(&self->failure, CODE(LIMIT), "the watch's reader fell too far behind its events");
    disconnect(self);
}

static void free_gateway(watch_source *source) {
    gateway *self = (gateway *)source;
    self->config.notify = NULL;
    disconnect(self);
    for (gateway_watch *each = LIST_FIRST(&self->failed), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, in_list);
        close_watch(self, each);
    }
    znear_free(self->by_id.buckets);
    znear_free(self->by_number.buckets);
    znear_free(self);
}

watch_source *gateway_new(database *database, const znear_watcher_config *config) {
    node *node = (struct node *)database->backend;
    gateway *self = znear_calloc(1, sizeof *self + node->options.shards * sizeof(shard_feed));
    if (self == NULL) return NULL;
    self->source = (watch_source){has_watch, remove_watch, each_watch, next_events, describe, shed, free_gateway};
    self->node = node;
    self->config = *config;
    return &self->source;
}

/* ---- Opening watches ---- */

bool gateway_is_connected(watch_source *source) {
    gateway *self = (gateway *)source;
    check_links(self);
    return self->connected;
}

static bool connect_shard(gateway *self, size_t shard, error *error) {
    node *node = self->node;
    uint64_t peer = node->nats.node;
    if (shard != node->options.shard && !rpc_choose_node(&node->rpc, shard, false, &peer, error)) return false;
    self->feeds[shard].link = link_open(&node->links, peer, (link_owner){self->config.notify, self->config.context});
    return self->feeds[shard].link != NULL || FAIL_MEMORY(error);
}

bool gateway_connect(watch_source *source, error *error) {
    gateway *self = (gateway *)source;
    FOR_EACH_SHARD (shard, all_shards(self->node)) {
        if (connect_shard(self, shard, error)) continue;
        disconnect(self);
        return false;
    }
    self->connected = true;
    return true;
}

static bool list_watch(gateway *self, gateway_watch *watch) {
    if (!id_table_add(&self->by_id, &watch->by_id)) return false;
    if (!id_table_add(&self->by_number, &watch->by_number)) {
        id_table_remove(&self->by_id, &watch->by_id);
        return false;
    }
    LIST_INSERT_HEAD(&self->open, watch, in_list);
    count_watch(self, watch);
    return true;
}

bool gateway_add(watch_source *source, const Znear__Request *request, row_shape shape, size_t k, watch_basis basis,
                 error *error) {
    gateway *self = (gateway *)source;
    gateway_watch *watch = znear_malloc(sizeof *watch + request->index.len);
    if (watch == NULL) return FAIL_MEMORY(error);
    self->last_number += 2;
    *watch = (gateway_watch){
        .by_id.id = request->id,
        .by_number.id = self->last_number,
        .merged = {.shape = shape,
                   .top = {k, request->watch->moves},
                   .awaited = all_shards(self->node),
                   .follows = request->watch->origin_case != ZNEAR__WATCH__ORIGIN__NOT_SET},
        .index_size = request->index.len,
    };
    memcpy(watch->index, request->index.data, request->index.len);
    if (!list_watch(self, watch)) {
        znear_free(watch);
        return FAIL_MEMORY(error);
    }
    order_open(self, watch, basis, *request);
    return true;
}

void gateway_begin_flush(watch_source *source) {
    gateway *self = (gateway *)source;
    self->flushing = all_shards(self->node);
    if (self->connected) send_order(self, self->flushing, (rpc_order){.action = ORDER(FLUSH)}, NULL);
}

bool gateway_is_flushing(const watch_source *source) {
    return ((const gateway *)source)->flushing != 0;
}
