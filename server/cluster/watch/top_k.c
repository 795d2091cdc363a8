#include "cluster/watch/top_k.h"

#include "cluster/read/merge.h"
#include "frames/frame_sink.h"

typedef struct point_id {
    uint64_t number;
    znear_text text;
} point_id;

typedef struct candidate {
    point_id id;
    double distance;
    bool is_member; /* as the client knows it */

    /* Since the last top_k_settle(). */
    bool moved;   /* it has a new position or fields */
    bool receded; /* its own move took it farther away */

    size_t row_size;
    uint8_t row[]; /* a frame, and then the text of its id */
} candidate;

static int compare_ids(const point_id *a, const point_id *b) {
    if (a->number != b->number) return a->number < b->number ? -1 : 1;
    return compare_names(a->text, b->text);
}

static int compare_ranks(const void *first, const void *second) {
    const candidate *a = *(candidate *const *)first, *b = *(candidate *const *)second;
    if (a->distance != b->distance) return a->distance < b->distance ? -1 : 1;
    return compare_ids(&a->id, &b->id);
}

static size_t candidate_bytes(const candidate *self) {
    return sizeof *self + self->row_size + self->id.text.size;
}

static void append_event(bytes *log, znear_event_kind kind, znear_cause cause, const uint8_t *row, size_t size) {
    bytes_append(log, (uint8_t[]){kind, cause}, 2);
    bytes_append(log, row, size);
}

/* ---- The shards' events ---- */

/* Where the id is, or would go. */
static size_t place_of(const top_k *self, const point_id *id) {
    size_t low = 0;
    for (size_t high = self->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (compare_ids(&self->by_id[middle]->id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void remove_candidate(top_k *self, size_t place) {
    self->candidate_bytes -= candidate_bytes(self->by_id[place]);
    znear_free(self->by_id[place]);
    self->count--;
    memmove(self->by_id + place, self->by_id + place + 1, (self->count - place) * sizeof(candidate *));
}

static bool add_candidate(top_k *self, size_t place, const candidate *head, const bytes *row) {
    if (self->count == self->capacity) {
        size_t capacity = self->capacity + self->k;
        candidate **larger = znear_realloc(self->by_id, capacity * sizeof(candidate *));
        if (larger == NULL) return false;
        self->by_id = larger;
        self->capacity = capacity;
    }
    candidate *made = znear_malloc(candidate_bytes(head));
    if (made == NULL) return false;
    *made = *head;
    memcpy(made->row, row->data, row->size);
    if (head->id.text.size > 0)
        made->id.text.bytes = memcpy(made->row + row->size, head->id.text.bytes, head->id.text.size);
    memmove(self->by_id + place + 1, self->by_id + place, (self->count - place) * sizeof(candidate *));
    self->by_id[place] = made;
    self->count++;
    self->candidate_bytes += candidate_bytes(made);
    return true;
}

static bool take_event(top_k *self, const znear_events *events, size_t at, const bytes *row) {
    const znear_results *rows = &events->rows;
    candidate now = {.distance = rows->distances[at], .row_size = row->size};
    now.id = rows->ids != NULL ? (point_id){rows->ids[at]} : (point_id){.text = rows->text_ids[at]};
    size_t place = place_of(self, &now.id);
    if (place < self->count && compare_ids(&self->by_id[place]->id, &now.id) == 0) {
        const candidate *before = self->by_id[place];
        bool was_written = events->causes[at] == ZNEAR_NO_CAUSE; /* Otherwise the centre has moved. */
        now.is_member = before->is_member;
        now.moved = before->moved || was_written;
        now.receded = before->receded || (was_written && now.distance > before->distance);
        remove_candidate(self, place);
    }
    if (events->kinds[at] != ZNEAR_EXIT) return add_candidate(self, place, &now, row);
    if (now.is_member) append_event(&self->exits, ZNEAR_EXIT, events->causes[at], row->data, row->size);
    return !self->exits.failed;
}

bool top_k_take(top_k *self, const znear_events *events, row_shape shape, error *error) {
    bytes row = {0};
    reply_sink sink = frame_sink(&row);
    bool good = true;
    for (size_t at = 0; good && at < events->rows.count; at++) {
        row_span only = {.first_row = at, .row_count = 1};
        row.size = 0;
        good = sink.format->write_rows((reply_target){.sink = &sink}, &events->rows, only, shape, error) &&
               ((!row.failed && take_event(self, events, at, &row)) || FAIL_MEMORY(error));
    }
    bytes_release(&row);
    return good;
}

/* ---- The merged answer ---- */

static void settle_candidate(const top_k *self, candidate *each, bool is_member, bytes *log) {
    if (each->is_member && !is_member)
        append_event(log, ZNEAR_EXIT, each->receded ? ZNEAR_MOVED : ZNEAR_DISPLACED, each->row, each->row_size);
    else if (is_member && (!each->is_member || (each->moved && self->moves)))
        append_event(log, each->is_member ? ZNEAR_MOVE : ZNEAR_ENTER, ZNEAR_NO_CAUSE, each->row, each->row_size);
    each->is_member = is_member;
    each->moved = false;
    each->receded = false;
}

bool top_k_settle(top_k *self, event_log *log, error *error) {
    candidate **ranked = znear_malloc((self->count + 1) * sizeof(candidate *));
    if (ranked == NULL) return FAIL_MEMORY(error);
    for (size_t i = 0; i < self->count; i++) ranked[i] = self->by_id[i];
    qsort(ranked, self->count, sizeof(candidate *), compare_ranks);
    bytes_append(&log->data, self->exits.data, self->exits.size);
    bytes_release(&self->exits);
    for (size_t i = self->k; i < self->count; i++) settle_candidate(self, ranked[i], false, &log->data);
    for (size_t i = 0; i < MIN(self->k, self->count); i++) settle_candidate(self, ranked[i], true, &log->data);
    znear_free(ranked);
    return !log->data.failed || FAIL_MEMORY(error);
}

size_t top_k_bytes(const top_k *self) {
    return self->capacity * sizeof(candidate *) + self->candidate_bytes + self->exits.capacity;
}

void top_k_release(top_k *self) {
    for (size_t i = 0; i < self->count; i++) znear_free(self->by_id[i]);
    znear_free(self->by_id);
    bytes_release(&self->exits);
}

/* ---- Sending ---- */

/* Rows differ if the index gained or widened a field between them. */
static bool have_same_columns(const Znear__Rows *a, const Znear__Rows *b) {
    if (a->n_columns != b->n_columns || a->n_ids != b->n_ids) return false;
    for (size_t i = 0; i < a->n_columns; i++) {
        const Znear__Column *x = a->columns[i], *y = b->columns[i];
        if (x->n_ints != y->n_ints || x->n_doubles != y->n_doubles || x->n_texts != y->n_texts) return false;
        if (compare_names(text_of_binary(x->name), text_of_binary(y->name)) != 0) return false;
    }
    return true;
}

bool event_log_next(event_log *log, row_shape shape, arena *arena, znear_events *events, error *error) {
    enum { MOST_BYTES = 256 << 10, LEAST_EVENT_BYTES = 16 };

    size_t end = MIN(log->data.size, log->offset + MOST_BYTES);
    size_t most = (end - log->offset) / LEAST_EVENT_BYTES + 1;
    merger merger = {ARENA_ARRAY(arena, page, most), 0, shape, arena, error};
    uint8_t *kinds = arena_allocate(arena, most), *causes = arena_allocate(arena, most);
    if (arena->failed) return FAIL_MEMORY(error);
    while (log->offset < end && merger.count < most) {
        const uint8_t *event = log->data.data + log->offset;
        frame row;
        frame_find(event + 2, log->data.size - log->offset - 2, MAX_FRAME_BYTES, &row);
        const Znear__Reply *reply = frame_unpack_beside(&row, &znear__reply__descriptor, arena, NULL);
        if (reply == NULL) return FAIL_MEMORY(error);
        if (merger.count > 0 && !have_same_columns(merger.pages[0].rows, reply->rows)) break;
        kinds[merger.count] = event[0];
        causes[merger.count] = event[1];
        merger.pages[merger.count++] = (page){reply->rows};
        log->offset += 2 + row.size;
    }
    if (!merge_whole(&merger)) return false;
    events->rows = merger.results;
    events->kinds = kinds;
    events->causes = causes;
    return true;
}
