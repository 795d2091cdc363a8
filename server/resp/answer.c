#include "resp/answer.h"

#include "resp/words.h"

const error WRONG_TYPE = {CODE(UNSPECIFIED), "WRONGTYPE Operation against a key holding the wrong kind of value: "
                                             "a key must be a geo index of points with text ids"};

size_t row_list_bytes(const row_list *list) {
    return list->rows.capacity + list->members.capacity + list->ends.capacity;
}

static bool has_failed(const row_list *list) {
    return list->rows.failed || list->members.failed || list->ends.failed;
}

void row_list_release(row_list *list) {
    bytes_release(&list->rows);
    bytes_release(&list->members);
    bytes_release(&list->ends);
}

void row_list_clear(row_list *list) {
    enum { KEPT_BYTES = 512 << 10 };

    if (has_failed(list) || row_list_bytes(list) > KEPT_BYTES) row_list_release(list);
    list->rows.size = 0;
    list->members.size = 0;
    list->ends.size = 0;
}

key_info key_info_of(const Znear__Index *index) {
    const Znear__Config *config = index->config;
    if (config->metric != ZNEAR__CONFIG__METRIC__GEO || !config->text_ids || config->zones)
        return (key_info){KEY_OTHER, .exists = true};
    key_info info = {KEY_GEO, index->points, .exists = index->points > 0};
    for (size_t i = 0; i < config->n_fields; i++)
        info.has_scores |= words_equal(text_of_binary(config->fields[i]->name), znear_text_of(SCORE_FIELD));
    return info;
}

void answer_clear(answer *self) {
    row_list_clear(&self->list);
    self->collector = (collector){0};
    self->key = (key_info){KEY_UNKNOWN};
    self->has_cutoff = false;
    self->failed = false;
}

void answer_fail(answer *self, const error *error) {
    if (!self->failed) self->error = *error;
    self->failed = true;
}

/* ---- Ordering ---- */

static int compare_rows(const void *left, const void *right, void *context) {
    const answer *self = context;
    bool descends = self->collector.order == ORDER_DESCENDING;
    const resp_row *a = descends ? right : left;
    const resp_row *b = descends ? left : right;
    if (a->value != b->value) return a->value < b->value ? -1 : 1;
    return compare_names(row_member(&self->list, a), row_member(&self->list, b));
}

void answer_sort(answer *self) {
    row_list *list = &self->list;
    size_t most = self->collector.most;
    if (self->collector.order == ORDER_AS_GIVEN || row_count(list) == 0) return;
    qsort_r(rows_of(list), row_count(list), sizeof(resp_row), compare_rows, self);
    if (most > 0 && row_count(list) > most) list->rows.size = most * sizeof(resp_row);
}

/* Keeps the memory in proportion to what is wanted, and not to what is read. */
static void prune(answer *self) {
    enum { SPARE_ROWS = 1024 };

    row_list *list = &self->list;
    size_t most = self->collector.most;
    if (most == 0 || row_count(list) / 2 < most || row_count(list) < SPARE_ROWS) return;
    answer_sort(self);
    bytes kept = {0};
    for (resp_row *row = rows_of(list); row != rows_of(list) + most; row++) {
        znear_text member = row_member(list, row);
        row->member_at = (uint32_t)kept.size;
        bytes_append(&kept, member.bytes, member.size);
    }
    bytes_release(&list->members);
    list->members = kept;
    self->has_cutoff = true;
}

/* ---- Collecting ---- */

static const znear_column *find_scores(const znear_results *results) {
    for (const znear_column *each = results->columns; each != NULL && each != results->columns + results->column_count;
         each++)
        if (each->type == ZNEAR_DOUBLE && words_equal(each->name, znear_text_of(SCORE_FIELD))) return each;
    return NULL;
}

static double score_of(const znear_column *scores, size_t row, position place) {
    bool is_stored = scores != NULL && (scores->absent == NULL || !scores->absent[row]);
    return is_stored ? scores->doubles[row] : (double)redis_score(place);
}

static bool is_past_cutoff(const answer *self, double value) {
    if (!self->has_cutoff) return false;
    double cutoff = rows_of(&self->list)[self->collector.most - 1].value;
    return self->collector.order == ORDER_ASCENDING ? value > cutoff : value < cutoff;
}

static void add_ends(row_list *list, const znear_results *results, row_span span) {
    size_t end = row_count(list);
    for (size_t query = span.first_query; query < span.first_query + span.query_count; query++) {
        end += results->counts[query];
        bytes_append(&list->ends, &end, sizeof end);
    }
}

void answer_add_rows(answer *self, const znear_results *results, row_span span, row_shape shape, size_t most_bytes) {
    const collector *collector = &self->collector;
    row_list *list = &self->list;
    if (!shape.geo || (span.row_count > 0 && results->text_ids == NULL)) return answer_fail(self, &WRONG_TYPE);
    const znear_column *scores = collector->wants_scores ? find_scores(results) : NULL;
    add_ends(list, results, span);
    for (size_t i = span.first_row; i < span.first_row + span.row_count && !answer_is_complete(self); i++) {
        znear_text member = results->text_ids[i];
        resp_row row = {.member_at = (uint32_t)list->members.size, .member_size = (uint32_t)member.size};
        if (results->points != NULL) row.place = (position){results->points[2 * i], results->points[2 * i + 1]};
        if (results->distances != NULL) row.value = results->distances[i] * REDIS_SCALE;
        if (collector->wants_scores) row.value = score_of(scores, i, row.place);
        if (is_past_cutoff(self, row.value)) continue;
        if (collector->keeps != NULL && !collector->keeps(collector->context, member, &row)) continue;
        bytes_append(&list->rows, &row, sizeof row);
        bytes_append(&list->members, member.bytes, member.size);
    }
    if (!has_failed(list)) prune(self);
    if (self->failed) return;
    if (has_failed(list))
        self->failed = !FAIL_MEMORY(&self->error);
    else if (list->rows.size + list->members.size > most_bytes)
        self->failed = !FAIL_TOO_LARGE(&self->error, most_bytes);
}
