/* GEOSEARCH, GEOSEARCHSTORE and the GEORADIUS family.
 *
 * Every search is one by distance from its centre, so its rows come nearest first. It is first tried as a `nearest` of
 * a few, for which the pipelined searches that are alike join in a batch. One that this does not settle is made again
 * as a stream. Redis's box is not one of the engine's regions, so the rows of a region around it are tested here. */
#include <math.h>

#include "api/request_batch.h"
#include "resp/commands/search_request.h"

/* A search as a request. It points into itself. */
typedef struct search_query {
    Znear__Nearest nearest;
    Znear__Select select;
    Znear__Regions region;
    Znear__Polygons polygons;
    Znear__Points centre, low, high;
    position corners[2];
    redis_box box;
} search_query;

typedef struct search_task {
    search *searches[BATCH_QUERIES];
    size_t count;
    size_t current;  /* the first with no reply */
    bool is_located; /* each has its centre */
    bool is_batched; /* client->kept_rows has the first try of each */
    search_query query;
} search_task;

static resp_step answer_next;

/* ---- From a search to a request ---- */

/* A search for the farthest must see them all, unless any will do. 0 for all. */
static uint64_t rows_wanted(const search *search) {
    return search->descending && !search->any && search->shape != SHAPE_NONE ? 0 : search->count;
}

/* A box loses some of the rows around it. */
static uint64_t first_try_rows(const search *search) {
    uint64_t wanted = rows_wanted(search);
    if (wanted == 0 || wanted > BATCH_NEIGHBOURS) return BATCH_NEIGHBOURS;
    return search->shape == SHAPE_BOX ? MIN(2 * wanted, BATCH_NEIGHBOURS) : wanted;
}

static redis_box box_of(const search *search) {
    return (redis_box){search->centre, search->width, search->height};
}

static double reach_of(const search *search) {
    redis_box box = box_of(search);
    return search->shape == SHAPE_RADIUS ? search->radius
           : search->shape == SHAPE_BOX  ? redis_box_reach(&box)
                                         : INFINITY;
}

static Znear__Points *one_point(Znear__Points *points, position *place) {
    *points = (Znear__Points){PROTOBUF_C_MESSAGE_INIT(&znear__points__descriptor), .n_lat = 1, .lat = &place->lat,
                              .n_lon = 1, .lon = &place->lon};
    return points;
}

static bool needs_positions(const search *search) {
    return search->with_position || search->with_score || search->shape == SHAPE_BOX ||
           search->destination.bytes != NULL;
}

static Znear__Nearest *make_query(search_query *query, search *search, uint64_t k) {
    Znear__Nearest *nearest = &query->nearest;
    double reach = reach_of(search);
    *nearest = (Znear__Nearest)ZNEAR__NEAREST__INIT;
    nearest->points = one_point(&query->centre, &search->centre);
    nearest->k = k;
    nearest->tolerance_case = ZNEAR__NEAREST__TOLERANCE_EPS; /* An eps of 0 is exact in every kind. */
    nearest->where = search->where;
    if (isfinite(reach)) {
        nearest->cap_case = ZNEAR__NEAREST__CAP_WITHIN;
        nearest->within = reach / REDIS_SCALE;
    }
    query->select = (Znear__Select)ZNEAR__SELECT__INIT;
    query->select.points = needs_positions(search);
    nearest->select = &query->select;
    if (search->shape == SHAPE_POLYGON) {
        query->polygons = (Znear__Polygons)ZNEAR__POLYGONS__INIT;
        query->polygons.vertices = search->ring;
        query->region = (Znear__Regions)ZNEAR__REGIONS__INIT;
        query->region.polygons = &query->polygons;
        nearest->region = &query->region;
    }
    return nearest;
}

/* ---- Replying ---- */

static void write_rows(const resp_writer *to, const search *search, const row_list *list, const resp_row *rows,
                       size_t count) {
    size_t details = (size_t)search->with_distance + search->with_score + search->with_position;
    resp_array(to, count);
    for (size_t i = 0; i < count; i++) {
        const resp_row *row = &rows[search->descending ? count - 1 - i : i];
        if (details > 0) resp_array(to, 1 + details);
        resp_bulk(to, row_member(list, row));
        if (search->with_distance) resp_distance(to, row->value / search->unit);
        if (search->with_score) resp_integer(to, (int64_t)redis_score(row->place));
        if (search->with_position) resp_position(to, row->place);
    }
}

/* The rows are nearest first. Ends the current search, and leaves the next for another step, which waits for room. */
static void finish(resp_client *client, const row_list *list, const resp_row *rows, size_t count) {
    search_task *self = client->task.state;
    const search *search = self->searches[self->current++];
    size_t kept = search->count != 0 ? MIN(count, search->count) : count;
    if (kept > 0 && rows_wanted(search) == 0) rows += count - kept;
    if (search->destination.bytes != NULL)
        return store_rows(client, search->destination, rows, kept, search->stores_distances ? search->unit : 0);
    write_rows(&client->writer, search, list, rows, kept);
    client->task.next = self->current < self->count ? answer_next : NULL;
}

/* Whether the current search has ended, because its request failed or found no key. */
static bool finish_if_failed(resp_client *client) {
    search_task *self = client->task.state;
    if (!client->answer.failed) return false;
    if (client_reply_if_failed(client, self->searches[0]->key, self->current + 1 < self->count ? answer_next : NULL))
        self->current++;
    else
        finish(client, NULL, NULL, 0);
    return true;
}

/* ---- As a stream ---- */

static bool is_in_box(const void *box, znear_text member, const resp_row *row) {
    (void)member;
    return redis_box_holds(box, row->place);
}

/* The farthest were collected farthest first. */
static void take_stream(resp_client *client) {
    answer *answer = &client->answer;
    if (finish_if_failed(client)) return;
    if (answer->collector.order == ORDER_DESCENDING) {
        answer_sort(answer);
        answer->collector.order = ORDER_ASCENDING;
        answer_sort(answer);
    }
    finish(client, &answer->list, rows_of(&answer->list), row_count(&answer->list));
}

static void ask_stream(resp_client *client) {
    search_task *self = client->task.state;
    search *search = self->searches[self->current];
    search_query *query = &self->query;
    uint64_t wanted = rows_wanted(search);
    Znear__Nearest *nearest = make_query(query, search, search->shape == SHAPE_BOX ? 0 : wanted);
    nearest->credit = MIN(wanted, STREAM_ROWS);
    client_ask(client, OP(STREAM), search->key, take_stream)->stream = nearest;
    collector *collector = &client->answer.collector;
    collector->most = search->count;
    collector->order = wanted != search->count ? ORDER_DESCENDING : ORDER_AS_GIVEN;
    if (search->shape != SHAPE_BOX) return;
    query->box = box_of(search);
    redis_box_bounds(&query->box, &query->corners[0], &query->corners[1]);
    query->region = (Znear__Regions)ZNEAR__REGIONS__INIT;
    query->region.lows = one_point(&query->low, &query->corners[0]);
    query->region.highs = one_point(&query->high, &query->corners[1]);
    nearest->region = &query->region;
    collector->keeps = is_in_box;
    collector->context = &query->box;
}

/* ---- The first try ---- */

static size_t keep_in_box(const search *search, resp_row *rows, size_t count) {
    redis_box box = box_of(search);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (redis_box_holds(&box, rows[i].place)) rows[kept++] = rows[i];
    return kept;
}

static void take_first_try(resp_client *client, const row_list *list, size_t query) {
    const search_task *self = client->task.state;
    const search *search = self->searches[self->current];
    size_t found = first_row_of(list, query + 1) - first_row_of(list, query);
    resp_row *rows = found > 0 ? rows_of(list) + first_row_of(list, query) : NULL;
    size_t kept = search->shape == SHAPE_BOX ? keep_in_box(search, rows, found) : found;
    uint64_t wanted = rows_wanted(search);
    if (found < first_try_rows(search) || (wanted != 0 && kept >= wanted))
        finish(client, list, rows, kept);
    else
        ask_stream(client);
}

static void take_lone_try(resp_client *client) {
    if (!finish_if_failed(client)) take_first_try(client, &client->answer.list, 0);
}

static void ask_first_try(resp_client *client, resp_step *next) {
    search_task *self = client->task.state;
    search *search = self->searches[self->current];
    client_ask(client, OP(NEAREST), search->key, next)->nearest =
        make_query(&self->query, search, first_try_rows(search));
}

/* ---- One by one ---- */

/* An empty key has the answer of a missing one. */
static void take_size(resp_client *client) {
    if (!client->answer.failed && client->answer.key.exists)
        client->answer.failed = !FAIL(&client->answer.error, UNSPECIFIED, "ERR could not decode requested zset member");
    if (!finish_if_failed(client)) finish(client, NULL, NULL, 0);
}

static void take_centre(resp_client *client) {
    const search_task *self = client->task.state;
    search *search = self->searches[self->current];
    if (finish_if_failed(client)) return;
    const resp_row *found = client_found(client, 0, search->member);
    if (found == NULL) return client_describe(client, search->key, take_size);
    search->centre = found->place;
    ask_first_try(client, take_lone_try);
}

static void answer_next(resp_client *client) {
    const search_task *self = client->task.state;
    const search *search = self->searches[self->current];
    if (self->is_batched) {
        answer_clear(&client->answer);
        take_first_try(client, &client->kept_rows, self->current);
    } else if (search->member.bytes == NULL || self->is_located) {
        ask_first_try(client, take_lone_try);
    } else if (!client_look_up(client, search->key, &search->member, 1, false, take_centre)) {
        client->answer.failed = !FAIL_MEMORY(&client->answer.error);
        finish_if_failed(client);
    }
}

/* ---- In a batch. If anything goes wrong the searches are made one by one, so that each gets its own error. ---- */

static void take_batch(resp_client *client) {
    search_task *self = client->task.state;
    self->is_batched = !client->answer.failed;
    client->most_searches = self->is_batched ? 2 * client->most_searches : MAX(self->count / 2, 2);
    client_keep_rows(client);
    answer_next(client);
}

/* Off the loop, only searches across shards gain from a batch. */
static void ask_batch(resp_client *client) {
    search_task *self = client->task.state;
    arena *arena = &client->task.memory;
    bool gains = !client->off_loop || service_has_shards(client->session->service);
    request_batch *batch = gains ? ARENA_ARRAY(arena, request_batch, 1) : NULL;
    if (batch == NULL || !batch_begin_queries(batch, self->searches[0]->where, self->count, arena))
        return answer_next(client);
    ask_first_try(client, take_batch);
    for (size_t i = 0; i < self->count; i++) {
        const search *search = self->searches[i];
        batch_add_query(batch, &search->centre.lat, &search->centre.lon, search->where);
        self->query.select.points |= needs_positions(search);
    }
    client->task.batch = batch;
}

static void take_centres(resp_client *client) {
    search_task *self = client->task.state;
    for (size_t i = 0; i < self->count; i++) {
        const resp_row *found = client_found(client, i, self->searches[i]->member);
        if (found == NULL) return answer_next(client);
        self->searches[i]->centre = found->place;
    }
    self->is_located = true;
    ask_batch(client);
}

static void ask_centres(resp_client *client) {
    const search_task *self = client->task.state;
    znear_text members[BATCH_QUERIES];
    for (size_t i = 0; i < self->count; i++) members[i] = self->searches[i]->member;
    if (!client_look_up(client, self->searches[0]->key, members, self->count, false, take_centres)) answer_next(client);
}

static bool are_same_ring(const Znear__Points *a, const Znear__Points *b) {
    if (a == NULL || b == NULL) return a == b;
    size_t size = a->n_lat * sizeof(double);
    return a->n_lat == b->n_lat && memcmp(a->lat, b->lat, size) == 0 && memcmp(a->lon, b->lon, size) == 0;
}

/* Whether their first tries differ in nothing that a batch cannot vary. */
static bool may_join(const search *first, const search *other) {
    return words_equal(first->key, other->key) && other->destination.bytes == NULL &&
           (first->member.bytes == NULL) == (other->member.bytes == NULL) && reach_of(first) == reach_of(other) &&
           first_try_rows(first) == first_try_rows(other) && are_same_ring(first->ring, other->ring) &&
           batch_filters_are_alike(first->where, other->where);
}

/* A search that does not join is read again when its turn comes. */
static void join_followers(resp_client *client, search_task *self) {
    client->most_searches = client->most_searches == 0 ? BATCH_QUERIES : MIN(client->most_searches, BATCH_QUERIES);
    for (const resp_command *next;
         self->count < client->most_searches && (next = client_peek_like(client, start_search)) != NULL;) {
        search *other = ARENA_ARRAY(&client->task.memory, search, 1);
        error unused;
        if (other == NULL || !search_read(next, &client->task.memory, other, &unused) ||
            !may_join(self->searches[0], other))
            return;
        client_take(client);
        self->searches[self->count++] = other;
    }
}

void start_search(resp_client *client) {
    search_task *self = client->task.state = client_allocate(client, sizeof *self);
    search *first = client_allocate(client, sizeof *first);
    error error;
    if (self == NULL || first == NULL) return client_lacks_memory(client);
    if (!search_read(&client->task.command, &client->task.memory, first, &error))
        return client_reply_error(client, &error);
    if (first->destination.bytes != NULL && client->transaction.state == EXECUTING)
        return REFUSE(client, UNSUPPORTED, NOT_ATOMIC "it has STORE");
    self->searches[self->count++] = first;
    if (first->destination.bytes == NULL && !client->off_loop) join_followers(client, self);
    if (self->count == 1)
        answer_next(client);
    else if (first->member.bytes != NULL)
        ask_centres(client);
    else
        ask_batch(client);
}
