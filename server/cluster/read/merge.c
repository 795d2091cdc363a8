#include "cluster/read/merge.h"

#include "api/zone_regions.h"
#include "floats.h"

#include <assert.h>
#include <math.h>

typedef struct row_ref {
    uint32_t page, row;
} row_ref;

static void skip_empty_slots(page *page) {
    while (page->left == 0 && page->slot + 1 < page->rows->n_counts) page->left = page->rows->counts[++page->slot];
}

page page_of(const Znear__Reply *reply) {
    page made = {reply->rows, reply->more, .left = reply->rows->n_counts > 0 ? reply->rows->counts[0] : 0};
    skip_empty_slots(&made);
    return made;
}

uint64_t pages_drained(const page *pages, size_t count) {
    uint64_t drained = 0;
    for (size_t i = 0; i < count; i++) drained |= (uint64_t)(page_is_spent(&pages[i]) && pages[i].more) << i;
    return drained;
}

bool pages_have_ended(const page *pages, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!page_is_spent(&pages[i]) || pages[i].more) return false;
    return true;
}

static void advance(page *page) {
    assert(page->left > 0);
    page->row++;
    page->left--;
    skip_empty_slots(page);
}

static size_t query_of(const page *page) {
    return page->rows->first_query + page->slot;
}

static bool has_lesser_id(const Znear__Rows *x, size_t i, const Znear__Rows *y, size_t j) {
    if (x->n_ids > 0) return x->ids[i] < y->ids[j];
    return compare_names(text_of_binary(x->text_ids[i]), text_of_binary(y->text_ids[j])) < 0;
}

static bool precedes(const page *a, const page *b, bool by_id) {
    const Znear__Rows *x = a->rows, *y = b->rows;
    if (query_of(a) != query_of(b) || (x->n_distances == 0 && !by_id)) return query_of(a) < query_of(b);
    if (!by_id && x->distances[a->row] != y->distances[b->row]) return x->distances[a->row] < y->distances[b->row];
    return has_lesser_id(x, a->row, y, b->row);
}

/* ---- Guarantees and statistics ---- */

/* The whole is as good as its weakest part, except that budgets add up. */
static void merge_reports(merger *self) {
    znear_results *results = &self->results;
    for (size_t i = 0; i < self->count; i++) {
        const Znear__Rows *rows = self->pages[i].rows;
        znear_guarantee guarantee = (znear_guarantee)rows->guarantee;
        results->blocks_examined += rows->blocks_examined;
        results->points_examined += rows->points_examined;
        results->exact_path = MAX(results->exact_path, rows->exact_path);
        if (i == 0 || guarantee > results->guarantee) {
            results->guarantee = guarantee;
            results->bound = rows->bound;
        } else if (guarantee == results->guarantee)
            results->bound = guarantee == ZNEAR_BUDGET   ? results->bound + rows->bound
                             : guarantee == ZNEAR_RECALL ? MIN(results->bound, rows->bound)
                                                         : MAX(results->bound, rows->bound);
    }
}

/* ---- Copying the rows picked ---- */

typedef struct row_picks {
    merger *merger;
    const row_ref *picks;
    size_t count;
} row_picks;

static const Znear__Rows *rows_of_pick(const row_picks *row_picks, size_t i) {
    return row_picks->merger->pages[row_picks->picks[i].page].rows;
}

/* Sets `target` to an array of `type` with `value` for each pick, in which `from` is its rows and `row` its row. */
#define COLLECT(row_picks, target, type, value)                                                                        \
    do {                                                                                                               \
        void *collected = arena_allocate((row_picks)->merger->arena, (row_picks)->count * sizeof(type));               \
        for (size_t i = 0; collected != NULL && i < (row_picks)->count; i++) {                                         \
            const Znear__Rows *from = rows_of_pick(row_picks, i);                                                      \
            size_t row = (row_picks)->picks[i].row;                                                                    \
            ((type *)collected)[i] = (value);                                                                          \
        }                                                                                                              \
        (target) = collected;                                                                                          \
    } while (0)

static const double *collect_points(const row_picks *row_picks) {
    row_shape shape = row_picks->merger->shape;
    double *points = ARENA_ARRAY(row_picks->merger->arena, double, row_picks->count *shape.dimension);
    for (size_t i = 0; points != NULL && i < row_picks->count; i++) {
        const Znear__Points *from = rows_of_pick(row_picks, i)->points;
        size_t row = row_picks->picks[i].row;
        if (shape.geo) {
            points[2 * i] = from->lat[row];
            points[2 * i + 1] = from->lon[row];
        } else if (from->n_floats > 0)
            doubles_from_floats(points + i * shape.dimension, from->floats + row * shape.dimension, shape.dimension);
        else
            memcpy(points + i * shape.dimension, from->coordinates + row * shape.dimension,
                   shape.dimension * sizeof(double));
    }
    return points;
}

static bool collect_regions(const row_picks *row_picks) {
    merger *self = row_picks->merger;
    region_list *lists = ARENA_ARRAY(self->arena, region_list, self->count);
    znear_regions *regions = ARENA_ARRAY(self->arena, znear_regions, row_picks->count);
    for (size_t i = 0; !self->arena->failed && i < self->count; i++) {
        const Znear__Rows *rows = self->pages[i].rows;
        bool whole = region_list_unpack(self->arena, rows->regions, &lists[i]) == NULL &&
                     lists[i].count == rows->n_ids + rows->n_text_ids;
        if (!whole && !self->arena->failed) return FAIL(self->error, UNAVAILABLE, "a shard's answer cannot be read");
    }
    if (self->arena->failed) return FAIL_MEMORY(self->error);
    for (size_t i = 0; i < row_picks->count; i++)
        regions[i] = region_for_engine(&lists[row_picks->picks[i].page].regions[row_picks->picks[i].row]);
    self->results.regions = regions;
    return true;
}

static znear_type type_of(const Znear__Column *column) {
    return column->n_ints > 0      ? ZNEAR_INT
           : column->n_doubles > 0 ? ZNEAR_DOUBLE
           : column->n_texts > 0   ? ZNEAR_TEXT
                                   : ZNEAR_NULL;
}

static bool is_absent(const Znear__Column *column, size_t row) {
    return column->absent.len > 0 && column->absent.data[row];
}

static void collect_column(const row_picks *row_picks, size_t which, znear_column *column) {
    column->type = type_of(rows_of_pick(row_picks, 0)->columns[which]);
    if (column->type == ZNEAR_INT) COLLECT(row_picks, column->ints, int64_t, from->columns[which]->ints[row]);
    if (column->type == ZNEAR_DOUBLE) COLLECT(row_picks, column->doubles, double, from->columns[which]->doubles[row]);
    if (column->type == ZNEAR_TEXT)
        COLLECT(row_picks, column->texts, znear_text, text_of_binary(from->columns[which]->texts[row]));
    COLLECT(row_picks, column->absent, uint8_t, is_absent(from->columns[which], row));
    if (column->absent != NULL && memchr(column->absent, 1, row_picks->count) == NULL) column->absent = NULL;
}

static znear_column *name_columns(merger *self) {
    const Znear__Rows *model = self->pages[0].rows;
    znear_column *columns = ARENA_ARRAY(self->arena, znear_column, model->n_columns + 1);
    for (size_t i = 0; columns != NULL && i < model->n_columns; i++)
        columns[i] = (znear_column){.name = text_of_binary(model->columns[i]->name)};
    self->results.columns = columns;
    self->results.column_count = model->n_columns;
    return columns;
}

/* The shards have the same schema, so any page with rows shows which parts there are. */
static bool collect_rows(merger *self, const row_ref *picks, size_t count) {
    const row_picks *row_picks = &(struct row_picks){self, picks, count};
    znear_results *results = &self->results;
    znear_column *columns = name_columns(self);
    results->count = count;
    merge_reports(self);
    if (count > 0 && columns != NULL) {
        const Znear__Rows *model = rows_of_pick(row_picks, 0);
        if (model->n_ids > 0) COLLECT(row_picks, results->ids, uint64_t, from->ids[row]);
        if (model->n_text_ids > 0)
            COLLECT(row_picks, results->text_ids, znear_text, text_of_binary(from->text_ids[row]));
        if (model->n_distances > 0) COLLECT(row_picks, results->distances, double, from->distances[row]);
        if (model->n_expires_at > 0) COLLECT(row_picks, results->expires_at, int64_t, from->expires_at[row]);
        if (model->points != NULL) results->points = collect_points(row_picks);
        if (model->regions != NULL && !collect_regions(row_picks)) return false;
        for (size_t i = 0; i < results->column_count; i++) collect_column(row_picks, i, &columns[i]);
    } else if (self->pages[0].rows->points != NULL) {
        results->points =
            &results->bound; /* There are no rows, but a pointer that is not NULL says that points were asked for. */
    }
    return !self->arena->failed || FAIL_MEMORY(self->error);
}

/* ---- Picking ---- */

/* Room for every row of the pages, and zeroed counts for `queries`. */
static bool make_room(merger *self, size_t queries, row_ref **picks, uint32_t **counts) {
    size_t rows = 1;
    for (size_t i = 0; i < self->count; i++) rows += self->pages[i].rows->n_ids + self->pages[i].rows->n_text_ids;
    self->arena->budget = SIZE_MAX; /* The shards have already bounded their answers. */
    *picks = ARENA_ARRAY(self->arena, row_ref, rows);
    *counts = ARENA_ARRAY(self->arena, uint32_t, queries + 1);
    if (*picks == NULL || *counts == NULL) return FAIL_MEMORY(self->error);
    self->results = (znear_results){.counts = memset(*counts, 0, queries * sizeof **counts), .query_count = queries};
    return true;
}

/* The page with the next row in order. NULL if all are spent, or if a spent page's shard has more rows that may come
 * first. */
static page *next_page(const merger *self) {
    page *best = NULL;
    for (page *each = self->pages; each != self->pages + self->count; each++) {
        if (page_is_spent(each) && each->more) return NULL;
        if (!page_is_spent(each) && (best == NULL || precedes(each, best, self->by_id))) best = each;
    }
    return best;
}

bool merge_in_order(merger *self, size_t most, size_t first_query, size_t queries) {
    size_t span = queries, count = 0;
    for (size_t i = 0; i < self->count; i++) {
        size_t end = self->pages[i].rows->first_query + self->pages[i].rows->n_counts;
        if (end > first_query) span = MAX(span, end - first_query);
    }
    row_ref *picks;
    uint32_t *counts;
    if (!make_room(self, span, &picks, &counts)) return false;
    for (page *next; count < most && (next = next_page(self)) != NULL;) {
        size_t slot = query_of(next) - first_query;
        picks[count++] = (row_ref){(uint32_t)(next - self->pages), (uint32_t)next->row};
        counts[slot]++;
        queries = MAX(queries, slot + 1);
        advance(next);
    }
    self->results.first_query = first_query;
    self->results.query_count = queries;
    return collect_rows(self, picks, count);
}

/* Rows of one query, nearest first. */
typedef struct ranking {
    row_ref *rows;
    double *distances;
    size_t count;
} ranking;

/* Sets `merged` to the best k of `best` and of the next `count` rows of a page. Which side wins is as good as random,
 * so the loop selects and does not branch. */
static void rank_page(const merger *self, ranking best, uint32_t which, size_t count, size_t k, ranking *merged) {
    const Znear__Rows *rows = self->pages[which].rows;
    const double *distances = rows->distances;
    size_t kept = 0, row = self->pages[which].row, end = row + count, size = 0;
    row_ref *restrict merged_rows = merged->rows;
    double *restrict merged_distances = merged->distances;
    for (; size < k && kept < best.count && row < end; size++) {
        row_ref sides[2] = {best.rows[kept], {which, (uint32_t)row}};
        double old = best.distances[kept], new = distances[row];
        bool is_new = new < old;
        if (__builtin_expect(new == old, 0))
            is_new = has_lesser_id(rows, row, self->pages[sides[0].page].rows, sides[0].row);
        merged_rows[size] = sides[is_new];
        merged_distances[size] = MIN(new, old);
        row += is_new;
        kept += !is_new;
    }
    for (; size < k && kept < best.count; size++, kept++) {
        merged_rows[size] = best.rows[kept];
        merged_distances[size] = best.distances[kept];
    }
    for (; size < k && row < end; size++, row++) {
        merged_rows[size] = (row_ref){which, (uint32_t)row};
        merged_distances[size] = distances[row];
    }
    merged->count = size;
}

bool merge_nearest(merger *self, size_t k) {
    size_t queries = self->pages[0].rows->n_counts, count = 0, offered = 0;
    row_ref *picks;
    uint32_t *counts;
    if (!make_room(self, queries, &picks, &counts)) return false;
    for (size_t i = 0; i < self->count; i++) offered += self->pages[i].rows->n_distances;
    size_t room = MIN(k, offered) + 1;
    ranking turns[2];
    for (size_t i = 0; i < 2; i++)
        turns[i] = (ranking){ARENA_ARRAY(self->arena, row_ref, room), ARENA_ARRAY(self->arena, double, room)};
    if (self->arena->failed) return FAIL_MEMORY(self->error);
    for (size_t query = 0; query < queries; query++) {
        ranking best = {0};
        for (uint32_t i = 0; i < self->count; i++) {
            size_t rows = self->pages[i].rows->counts[query];
            ranking merged = turns[i % 2];
            if (i + 1 == self->count) merged.rows = picks + count;
            rank_page(self, best, i, rows, k, &merged);
            self->pages[i].row += rows;
            best = merged;
        }
        counts[query] = (uint32_t)best.count;
        count += best.count;
    }
    self->left_out = count < offered;
    return collect_rows(self, picks, count);
}

bool merge_by_id(merger *self) {
    size_t ids = self->pages[0].rows->n_counts, count = 0;
    row_ref *picks;
    uint32_t *counts;
    if (!make_room(self, ids, &picks, &counts)) return false;
    for (size_t id = 0; id < ids; id++)
        for (uint32_t i = 0; i < self->count; i++)
            if (self->pages[i].rows->counts[id] > 0) {
                picks[count++] = (row_ref){i, (uint32_t)self->pages[i].row++};
                counts[id] = 1;
            }
    return collect_rows(self, picks, count);
}

bool merge_whole(merger *self) {
    size_t count = 0;
    row_ref *picks;
    uint32_t *unused;
    if (!make_room(self, 0, &picks, &unused)) return false;
    for (uint32_t i = 0; i < self->count; i++)
        for (uint32_t row = 0; row < self->pages[i].rows->n_ids + self->pages[i].rows->n_text_ids; row++)
            picks[count++] = (row_ref){i, row};
    return collect_rows(self, picks, count);
}

/* ---- Totals ---- */

static bool total_region(const merger *self, Znear__Range__Aggregate aggregate, size_t region, znear_column *totals) {
    __int128 integer = 0;
    double real = 0;
    bool none = true, least = aggregate == ZNEAR__RANGE__AGGREGATE__MIN;
    for (size_t i = 0; i < self->count; i++) {
        const Znear__Column *column = self->pages[i].rows->columns[0];
        if (is_absent(column, region)) continue;
        int64_t its_integer = totals->type == ZNEAR_INT ? column->ints[region] : 0;
        double its_real = totals->type == ZNEAR_DOUBLE ? column->doubles[region] : 0;
        if (aggregate == ZNEAR__RANGE__AGGREGATE__SUM) {
            integer += its_integer;
            real += its_real;
        } else if (none ||
                   (least ? its_integer < integer || its_real < real : its_integer > integer || its_real > real)) {
            integer = its_integer;
            real = its_real;
        }
        none = false;
    }
    ((uint8_t *)totals->absent)[region] = none;
    ((int64_t *)totals->ints)[region] = (int64_t)integer;
    ((double *)totals->doubles)[region] = real;
    return (integer == (int64_t)integer && isfinite(real)) ||
           FAIL(self->error, LIMIT, "the sum of '%.*s' is too large for its type, %s", TEXT_ARGS(totals->name),
                totals->type == ZNEAR_INT ? "int" : "double");
}

bool merge_totals(merger *self, Znear__Range__Aggregate aggregate) {
    const Znear__Rows *model = self->pages[0].rows;
    size_t regions = model->n_counts;
    row_ref *unused;
    uint32_t *counts;
    if (!make_room(self, regions, &unused, &counts)) return false;
    merge_reports(self);
    for (size_t region = 0; region < regions; region++) {
        uint64_t count = 0;
        for (size_t i = 0; i < self->count; i++) count += self->pages[i].rows->counts[region];
        if (count > UINT32_MAX) return FAIL(self->error, LIMIT, "a count is at most %u", UINT32_MAX);
        counts[region] = aggregate == ZNEAR__RANGE__AGGREGATE__ANY ? count > 0 : (uint32_t)count;
    }
    znear_column *totals = name_columns(self);
    if (totals != NULL && model->n_columns > 0) {
        totals->type = type_of(model->columns[0]);
        totals->ints = ARENA_ARRAY(self->arena, int64_t, regions + 1);
        totals->doubles = ARENA_ARRAY(self->arena, double, regions + 1);
        totals->absent = ARENA_ARRAY(self->arena, uint8_t, regions + 1);
    }
    if (totals == NULL || self->arena->failed) return FAIL_MEMORY(self->error);
    for (size_t region = 0; model->n_columns > 0 && region < regions; region++)
        if (!total_region(self, aggregate, region, totals)) return false;
    return true;
}

/* ---- Descriptions ---- */

/* The means are over the audited queries of all shards, so a shard that has none does not count. */
static void merge_audits(Znear__Index *sum, const Znear__Index *added) {
    if (added->audited == 0) return;
    sum->audited += added->audited;
    double weight = (double)added->audited / (double)sum->audited;
    sum->recall += weight * (added->recall - sum->recall);
    sum->recall_asked += weight * (added->recall_asked - sum->recall_asked);
}

void merge_indexes(Znear__Indexes *whole, const Znear__Indexes *part) {
    for (size_t i = 0, taken = 0; i < whole->n_indexes && taken < part->n_indexes; i++) {
        Znear__Index *sum = whole->indexes[i];
        const Znear__Index *added = part->indexes[taken];
        if (compare_names(text_of_binary(sum->name), text_of_binary(added->name)) != 0) continue;
        taken++;
        sum->points += added->points;
        sum->bytes += added->bytes;
        sum->version += added->version;
        sum->next_id = MAX(sum->next_id, added->next_id);
        sum->pending += added->pending;
        sum->expiring |= added->expiring;
        sum->rebuilding |= added->rebuilding;
        sum->factor = MAX(sum->factor, added->factor);
        merge_audits(sum, added);
        sum->coordinate_bytes = MAX(sum->coordinate_bytes, added->coordinate_bytes);
        sum->trainings = MAX(sum->trainings, added->trainings);
    }
}
