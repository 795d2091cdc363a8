#include "cluster/watch/merged_watch.h"

#include "cluster/read/merge.h"

static size_t centre_bytes(const merged_watch *self) {
    return self->shape.dimension * sizeof(double);
}

void merged_watch_release(merged_watch *self) {
    top_k_release(&self->top);
    znear_free(self->centre);
}

size_t merged_watch_bytes(const merged_watch *self) {
    enum { CANDIDATE_BYTES = 96 };

    size_t to_come = self->synced ? 0 : (size_t)__builtin_popcountll(self->awaited) * self->top.k * CANDIDATE_BYTES;
    return top_k_bytes(&self->top) + to_come + (self->follows ? centre_bytes(self) : 0);
}

/* ---- Decoding ---- */

/* They do not if the shard opened the watch on another index of the same name. */
static bool points_have_shape(const Znear__Points *points, size_t count, row_shape shape) {
    return points == NULL || (shape.geo ? points->n_lat == count : points->n_coordinates == count * shape.dimension);
}

bool merged_watch_decode(const merged_watch *self, const Znear__Events *given, arena *arena, znear_events *events,
                         error *error) {
    const Znear__Rows *rows = given->rows;
    size_t count = given->n_kinds;
    if (rows == NULL || rows->n_ids + rows->n_text_ids != count || given->n_causes != count)
        return FAIL(error, UNAVAILABLE, "a shard's events cannot be read");
    if (!points_have_shape(rows->points, count, self->shape)) return FAIL(error, NOT_FOUND, WATCH_DROPPED);
    merger merger = {&(page){rows}, 1, self->shape, arena, error};
    if (!merge_whole(&merger)) return false;
    uint8_t *kinds = arena_allocate(arena, count + 1), *causes = arena_allocate(arena, count + 1);
    znear_text *zones = ARENA_ARRAY(arena, znear_text, given->n_text_zones + 1);
    if (arena->failed) return FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        kinds[i] = (uint8_t)given->kinds[i];
        causes[i] = (uint8_t)given->causes[i];
    }
    for (size_t i = 0; i < given->n_text_zones; i++) zones[i] = text_of_binary(given->text_zones[i]);
    events->rows = merger.results;
    events->kinds = kinds;
    events->causes = causes;
    events->zones = (znear_ids){given->n_zones > 0 ? given->zones : NULL, given->n_text_zones > 0 ? zones : NULL};
    events->synced = given->synced;
    events->partial = given->partial;
    return true;
}

/* ---- Merging ---- */

static void send_nothing(znear_events *events) {
    *events = (znear_events){.watch = events->watch, .dimension = events->dimension, .geo = events->geo};
}

bool merged_watch_take(merged_watch *self, size_t shard, znear_events *events, error *error) {
    if (events->synced) self->awaited &= ~only_shard(shard);
    self->amid_part = events->partial;
    events->partial |= self->synced && self->awaited != 0;
    if (self->top.k == 0) return true;
    bool taken = top_k_take(&self->top, events, self->shape, error);
    send_nothing(events);
    return taken;
}

bool merged_watch_take_origin(merged_watch *self, znear_events *events, error *error) {
    const double *point = events->rows.count > 0 ? events->rows.points : NULL;
    send_nothing(events);
    if (point == NULL) {
        self->outdated |= self->centre != NULL;
        znear_free(self->centre);
        self->centre = NULL;
    } else if (self->centre == NULL || memcmp(self->centre, point, centre_bytes(self)) != 0) {
        if (self->centre == NULL && (self->centre = znear_malloc(centre_bytes(self))) == NULL)
            return FAIL_MEMORY(error);
        memcpy(self->centre, point, centre_bytes(self));
        self->outdated = true;
    }
    self->centred |= !self->outdated;
    return true;
}

bool merged_watch_settle(merged_watch *self, event_log *log, bool *synced, error *error) {
    *synced = false;
    if (self->awaited != 0 || self->amid_part || (self->follows && !self->centred)) return true;
    if (self->top.k > 0 && !top_k_settle(&self->top, log, error)) return false;
    *synced = !self->synced;
    self->synced = true;
    return true;
}

bool merged_watch_has_news(merged_watch *self, const znear_events *events) {
    bool ends_part = self->sent_partial && self->awaited == 0 && !self->amid_part;
    if (events->rows.count == 0 && !events->synced && !ends_part) return false;
    self->sent_partial = events->partial;
    return true;
}

bool merged_watch_begin_round(merged_watch *self, shard_set shards) {
    if (!self->outdated || self->awaited != 0 || self->amid_part) return false;
    self->outdated = false;
    self->centred = true;
    self->awaited = shards;
    return true;
}
