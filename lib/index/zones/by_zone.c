#include "index/zones/by_zone.h"

#include "index/read/search.h"
#include "index/read/total.h"
#include "index/zones/read.h"

enum { BATCH_ZONES = 2048 };

struct by_zone {
    znear_view *set; /* a snapshot */
    znear_stream *zones;
    znear_results batch; /* of zones, with their fences */
    size_t next;         /* the current zone's row in the batch */
    size_t finished;     /* the zones before it, in all */

    const znear_view *view;
    bool lists;
    znear_aggregate function;
    int column;

    region region;      /* of the current zone; it borrows from the fence */
    hit_cursor *cursor; /* of a listing, in that region; NULL before it opens */
};

void by_zone_free(by_zone *self) {
    if (self == NULL) return;
    if (self->cursor != NULL) self->cursor->free(self->cursor);
    znear_results_release(&self->batch);
    znear_stream_free(self->zones);
    znear_snapshot_release(self->set);
    znear_free(self);
}

static znear_status open_zones(by_zone *self, const znear_zones *zones, const znear_range *range) {
    if (zones->set->index != NULL)
        TRY(znear_snapshot_take(zones->set->index, &self->set));
    else
        self->set = znear_snapshot_retain((znear_view *)zones->set);
    znear_range all = {.where = zones->where, .select.regions = true, .watch = range->watch, .now = range->now};
    return znear_stream_range(self->set, &all, &self->zones);
}

znear_status by_zone_new(const znear_zones *zones, const znear_range *range, by_zone **out) {
    const znear_regions *own = &range->regions;
    if (own->shape != ZNEAR_EVERYWHERE || own->outside || own->eps != 0 || range->sample != 0 ||
        range->grid_rows != 0 || range->grid_columns != 0)
        return FAIL(ZNEAR_EINVAL,
                    "a range over zones takes no region of its own, and no `outside`, eps, sample or grid");
    by_zone *self = *out = znear_calloc(1, sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    znear_status status = open_zones(self, zones, range);
    if (status != ZNEAR_OK) by_zone_free(self);
    return status;
}

znear_status by_zone_bind(by_zone *self, const znear_view *view, const znear_aggregate *function, znear_text field) {
    TRY(zones_check_suit(self->set, view));
    self->view = view;
    self->lists = function == NULL;
    self->column = NO_COLUMN;
    if (self->lists) return ZNEAR_OK;
    self->function = *function;
    return total_find_column(view->fields, *function, field, &self->column);
}

static const fence *current_fence(const by_zone *self) {
    return results_fences(self->batch.memory)[self->next];
}

static void finish_zone(by_zone *self) {
    self->next++;
    self->finished++;
}

/* Adds the current zone as the results' next query. */
static void add_query(const by_zone *self, znear_results *results, size_t count) {
    ((cell *)results->memory->source_ids.data)[results->query_count] = *fence_id(current_fence(self));
    ((uint32_t *)results->memory->counts.data)[results->query_count++] = (uint32_t)count;
}

static znear_status total_zones(by_zone *self, search *search, size_t most, znear_results *results) {
    znear_column *totals = NULL;
    most = MIN(most, self->batch.count - self->next);
    if (self->column != NO_COLUMN)
        TRY(results_add_totals(results, &self->view->fields->fields[self->column], most, &totals));
    while (results->query_count < most) {
        aggregate aggregate = {.column = self->column, .any = self->function == ZNEAR_ANY, .values = SUMMARY_EMPTY};
        if (search_should_stop(search, 1)) return FAIL_STOPPED();
        fence_region(current_fence(self), view_space(self->view), &self->region);
        TRY(search_aggregate(search, &self->region, &aggregate));
        if (totals != NULL) TRY(total_store(totals, results->query_count, self->function, &aggregate.values));
        add_query(self, results, aggregate.any ? aggregate.count > 0 : aggregate.count);
        finish_zone(self);
    }
    return ZNEAR_OK;
}

static znear_status list_zones(by_zone *self, search *search, const selection *selection, size_t most,
                               znear_results *results, size_t *rows) {
    hit_columns columns;
    TRY(results_reserve(results, selection, 0, &columns));
    while (*rows < most && self->next < self->batch.count) {
        size_t before = *rows, goal = before + MIN(most - before, self->view->count + 1);
        TRY(results_reserve(results, selection, goal, &columns));
        if (self->cursor == NULL) {
            if (search_should_stop(search, 1)) return FAIL_STOPPED();
            fence_region(current_fence(self), view_space(self->view), &self->region);
            TRY(search->reader->open_range(search, &self->region, &self->cursor));
        }
        znear_status status = self->cursor->next(self->cursor, goal, &columns, rows);
        if (status == ZNEAR_OK || *rows > before) add_query(self, results, *rows - before);
        if (status != ZNEAR_OK || *rows == goal) return status;
        self->cursor->free(self->cursor);
        self->cursor = NULL;
        finish_zone(self);
    }
    return ZNEAR_OK;
}

/* A batch that could not be read is left empty, and is tried again. */
static znear_status read_batch(by_zone *self) {
    if (self->next < self->batch.count || self->batch.end) return ZNEAR_OK;
    self->next = 0;
    return znear_stream_next(self->zones, BATCH_ZONES, &self->batch);
}

znear_status by_zone_next(by_zone *self, search *search, const selection *selection, size_t most,
                          znear_results *results) {
    size_t rows = 0;
    TRY(results_begin(results, BATCH_ZONES));
    TRY(buffer_reserve(&results->memory->source_ids, BATCH_ZONES, sizeof(cell)));
    TRY(read_batch(self));
    results->first_query = self->finished;
    znear_status status = self->lists ? list_zones(self, search, selection, most, results, &rows)
                                      : total_zones(self, search, most, results);
    if (status != ZNEAR_OK && (status != ZNEAR_ESTOPPED || results->query_count == 0)) return status;
    if (self->lists) TRY(results_finish(results, self->view, selection, rows, results->query_count));
    results->counts = results->memory->counts.data;
    results->end = self->batch.end && self->next == self->batch.count;
    results_report(results, search, (guarantee){ZNEAR_EXACT});
    return results_add_sources(results, view_schema(self->set));
}

znear_footprint by_zone_footprint(const by_zone *self, size_t own, size_t pinned) {
    znear_footprint zones = znear_stream_footprint(self->zones);
    own += sizeof *self + BATCH_ZONES * (sizeof(znear_regions) + 4 * sizeof(cell));
    if (self->cursor != NULL) own += self->cursor->bytes(self->cursor);
    return (znear_footprint){own + zones.own, pinned + zones.pinned};
}
