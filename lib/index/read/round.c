#include "index/read/round.h"

#include "kinds/search/collect.h"
#include "space/locality.h"

enum { TASK_QUERIES = 256, TASKS_PER_THREAD = 4, USUAL_HITS = 16 };

/* One task's share of a round. */
typedef struct task {
    search_round *round;
    search *search;
    hit_columns *part;
    size_t count;
    double *points;
    uint32_t queries[TASK_QUERIES]; /* their numbers in the round */
    cell ids[TASK_QUERIES];         /* of their sources */
    uint32_t counts[TASK_QUERIES];
    hit_list hits;
} task;

static const schema *schema_of(const search_round *self) {
    return &self->query->search.context->schema;
}

void round_point(const search_round *self, size_t query, double *point) {
    const schema *schema = schema_of(self);
    if (self->sources != NULL)
        point_unpack(schema, ref_point(self->sources[query], schema->width), point);
    else
        copy_words(point, self->points + query * schema->dimension, schema->dimension);
}

/* ---- Parts ---- */

static void free_parts(search_round *self) {
    for (size_t i = 0; i < self->part_count; i++) znear_free(((hit_columns *)self->parts.data)[i].distances);
    self->part_count = 0;
    self->rows = 0;
    self->bytes = 0;
}

static znear_status reset_parts(search_round *self, size_t count) {
    free_parts(self);
    TRY(buffer_reserve(&self->answers, self->count, sizeof(round_answer)));
    TRY(buffer_reserve(&self->parts, count, sizeof(hit_columns)));
    memset(self->parts.data, 0, count * sizeof(hit_columns));
    self->part_count = count;
    return ZNEAR_OK;
}

static znear_status allocate_part(search_round *self, size_t rows, hit_columns *part) {
    bool keeps_refs = self->query->selection.reads_pages;
    size_t bytes = (rows + 1) * (sizeof(double) + sizeof(cell) + (keeps_refs ? sizeof(point_ref) : 0));
    znear_free(part->distances); /* A task that failed is run again. */
    *part = (hit_columns){0};
    if (atomic_fetch_add(&self->rows, rows) + rows > self->most_rows) return FAIL_TOO_MANY_HITS();
    double *memory = znear_malloc(bytes);
    if (memory == NULL) return FAIL_MEMORY();
    self->bytes += bytes;
    *part = (hit_columns){memory, (cell *)(memory + rows), keeps_refs ? (point_ref *)(memory + 2 * rows) : NULL};
    return ZNEAR_OK;
}

static znear_status store_hits(search_round *self, const hit_list *hits, hit_columns *part) {
    TRY(allocate_part(self, hits->count, part));
    hit_columns columns = *part;
    int width = schema_of(self)->width;
    for (size_t i = 0, count = hits->count; i < count; i++) hit_store(&columns, i, *hit_list_at(hits, i), width);
    return ZNEAR_OK;
}

/* ---- Tasks ---- */

static round_answer *answer_of(const task *self, size_t which) {
    return round_answers(self->round) + self->queries[which];
}

static znear_status answer_from_hits(task *self) {
    TRY(store_hits(self->round, &self->hits, self->part));
    for (uint32_t i = 0, first = 0; i < self->count; first += self->counts[i++])
        *answer_of(self, i) = (round_answer){self->part, first, self->counts[i], self->ids[i]};
    return ZNEAR_OK;
}

static znear_status find_within(task *self) {
    const search_round *round = self->round;
    size_t held = round->rows;
    radius_batch batch = {
        .radius = round->query->limits.within,
        .points = self->points,
        .count = self->count,
        .ids = round->relation == RELATION_PAIRS ? self->ids : NULL,
        .found = &self->hits,
        .counts = self->counts,
        .most_hits = round->most_rows - MIN(held, round->most_rows),
    };
    TRY(hit_list_reserve(&self->hits, USUAL_HITS * self->count));
    TRY(search_within(self->search->reader, self->search, &batch));
    return answer_from_hits(self);
}

static znear_status find_few_nearest(task *self, size_t k) {
    TRY(allocate_part(self->round, self->count * k, self->part));
    knn_batch batch = {&self->round->query->limits, (int)k, self->points, self->count, self->part, self->counts};
    TRY(self->search->reader->nearest(self->search, &batch));
    for (size_t i = 0; i < self->count; i++)
        *answer_of(self, i) = (round_answer){self->part, (uint32_t)(i * k), self->counts[i], self->ids[i]};
    return ZNEAR_OK;
}

static znear_status find_many_nearest(task *self, size_t k) {
    knn_limits limits = {.exact = true, .within = self->round->query->limits.within, .most = k};
    if (self->count * k > self->round->most_rows) return FAIL_TOO_MANY_HITS();
    for (size_t i = 0; i < self->count; i++) {
        size_t first = self->hits.count;
        const double *point = self->points + i * schema_of(self->round)->dimension;
        TRY(collect_nearest(self->search->reader, self->search, &limits, point, &self->hits));
        self->counts[i] = (uint32_t)(self->hits.count - first);
    }
    return answer_from_hits(self);
}

/* Takes the source out of its k + 1 nearest. Among duplicates it may come late, or not at all. */
static void leave_out_source(round_answer *found, size_t k) {
    const hit_columns *columns = found->columns;
    uint32_t at = found->first, end = found->first + found->count;
    while (at < end && columns->ids[at] != found->source) at++;
    if (at == end) {
        found->count = (uint32_t)MIN(found->count, k);
        return;
    }
    for (; at > found->first; at--) {
        columns->distances[at] = columns->distances[at - 1];
        columns->ids[at] = columns->ids[at - 1];
        if (columns->refs != NULL) columns->refs[at] = columns->refs[at - 1];
    }
    found->first++;
    found->count--;
}

static znear_status find_nearest_others(task *self) {
    size_t k = self->round->k;
    bool few = k < SHORT_K || self->round->query->search.context->space.is_vectors;
    TRY(few ? find_few_nearest(self, k + 1) : find_many_nearest(self, k + 1));
    for (size_t i = 0; i < self->count; i++) leave_out_source(answer_of(self, i), k);
    return ZNEAR_OK;
}

static void gather_queries(task *self, size_t first) {
    const search_round *round = self->round;
    const schema *schema = schema_of(round);
    for (size_t i = 0; i < self->count; i++) {
        size_t query = self->queries[i] = (uint32_t)(round->order != NULL ? round->order[first + i] : first + i);
        prefetch(round->sources != NULL ? ref_point(round->sources[query], schema->width)
                                        : round->points + query * schema->dimension);
        prefetch(round_answers(round) + query);
    }
    for (size_t i = 0; i < self->count; i++) {
        size_t query = self->queries[i];
        round_point(round, query, self->points + i * schema->dimension);
        if (round->sources != NULL) self->ids[i] = *ref_id(round->sources[query], schema->width);
    }
}

static znear_status run_task(search *own, void *context, size_t number) {
    search_round *round = context;
    size_t first = number * round->task_size;
    task self = {round, own, (hit_columns *)round->parts.data + number, MIN(round->count - first, round->task_size)};
    self.points = znear_malloc(self.count * schema_of(round)->dimension * sizeof *self.points);
    if (self.points == NULL) return FAIL_MEMORY();
    gather_queries(&self, first);
    znear_status status = round->relation == RELATION_GRAPH ? find_nearest_others(&self) : find_within(&self);
    znear_free(self.hits.memory.data);
    znear_free(self.points);
    return status;
}

/* ---- The whole ---- */

znear_status round_search(search_round *self) {
    int dimension = schema_of(self)->dimension, threads = self->query->threads;
    size_t even_share = threads > 1 ? self->count / ((size_t)threads * TASKS_PER_THREAD) : self->count;
    self->task_size = MIN(MAX(even_share, 1), TASK_QUERIES);
    TRY(reset_parts(self, round_up(self->count, self->task_size) / self->task_size));
    if (self->sources == NULL && locality_pays(dimension, self->count) &&
        !locality_is_good(self->points, dimension, self->count))
        TRY(locality_order(self->points, dimension, self->count, &self->order));
    znear_status status = search_in_parallel(&self->query->search, threads, self->part_count, run_task, self);
    znear_free(self->order);
    self->order = NULL;
    return status;
}

znear_status round_hold(search_round *self, const hit_list *hits) {
    TRY(reset_parts(self, 1));
    TRY(store_hits(self, hits, self->parts.data));
    cell source = self->sources != NULL ? *ref_id(self->sources[0], schema_of(self)->width) : 0;
    *round_answers(self) = (round_answer){self->parts.data, 0, (uint32_t)hits->count, source};
    return ZNEAR_OK;
}

size_t round_bytes(const search_round *self) {
    return self->answers.capacity + self->parts.capacity + self->bytes;
}

void round_destroy(search_round *self) {
    free_parts(self);
    znear_free(self->answers.data);
    znear_free(self->parts.data);
}
