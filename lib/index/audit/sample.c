#include "index/audit/sample.h"

#include "index/audit/caution.h"
#include "index/read/search.h"

/* ---- Copying ---- */

enum { MOST_BYTES = 128 << 10 }; /* The longest point takes a quarter of it. */

/* A query is walked twice: with no memory, to add up its size, and then to copy it. */
typedef struct copier {
    char *memory;
    size_t used;
} copier;

/* NULL while it only adds up, and for an array that is missing, as one that the expression does not use may be. */
static void *keep(copier *self, const void *items, size_t count, size_t item_size) {
    if (items == NULL) return NULL;
    size_t bytes = MIN(count, MOST_BYTES + 1) * item_size;
    void *copy = self->memory != NULL ? memcpy(self->memory + self->used, items, bytes) : NULL;
    self->used += round_up(bytes, sizeof(uint64_t));
    return copy;
}

static znear_text keep_text(copier *self, znear_text text) {
    return (znear_text){keep(self, text.bytes, text.size, 1), text.size};
}

static const znear_text *keep_texts(copier *self, const znear_text *texts, size_t count) {
    znear_text *copies = keep(self, texts, count, sizeof *texts);
    for (size_t i = 0; texts != NULL && i < count && self->used <= MOST_BYTES; i++) {
        znear_text copy = keep_text(self, texts[i]);
        if (copies != NULL) copies[i] = copy;
    }
    return copies;
}

static const znear_list *keep_list(copier *self, const znear_list *list) {
    if (list == NULL) return NULL;
    znear_list copy = {list->type, list->count};
    if (list->type == ZNEAR_INT) copy.ints = keep(self, list->ints, list->count, sizeof *list->ints);
    if (list->type == ZNEAR_UINT) copy.uints = keep(self, list->uints, list->count, sizeof *list->uints);
    if (list->type == ZNEAR_DOUBLE) copy.doubles = keep(self, list->doubles, list->count, sizeof *list->doubles);
    if (list->type == ZNEAR_TEXT) copy.texts = keep_texts(self, list->texts, list->count);
    return keep(self, &copy, 1, sizeof copy);
}

static const znear_value *keep_values(copier *self, const znear_value *values, size_t count) {
    znear_value *copies = keep(self, values, count, sizeof *values);
    for (size_t i = 0; i < count && self->used <= MOST_BYTES; i++) {
        znear_value copy = values[i];
        copy.text = copy.type == ZNEAR_TEXT ? keep_text(self, copy.text) : (znear_text){0};
        copy.list = copy.type == ZNEAR_LIST ? keep_list(self, copy.list) : NULL;
        if (copies != NULL) copies[i] = copy;
    }
    return copies;
}

static znear_filter keep_filter(copier *self, const znear_query *query, size_t which) {
    const znear_filter *where = &query->where;
    if (where->expression.size == 0) return (znear_filter){0};
    znear_filter copy = {keep_text(self, where->expression)};
    if (where->parameters == NULL) return copy;
    size_t first = query->parameters_per_point ? which * where->parameter_count : 0;
    copy.parameters = keep_values(self, where->parameters + first, where->parameter_count);
    copy.parameter_count = where->parameter_count;
    return copy;
}

static void keep_query(copier *self, const answered_call *call, size_t which, audit_sample *sample) {
    const znear_query *query = call->query;
    size_t dimension = (size_t)view_schema(call->view)->dimension;
    sample->limits = *call->limits;
    if (call->limits->resumes) sample->limits.last_id.text = keep_text(self, call->limits->last_id.text);
    sample->k = call->k;
    sample->point = keep(self, call->points + which * dimension, dimension, sizeof(double));
    sample->where = keep_filter(self, query, which);
    sample->except.numbers = keep(self, query->except.numbers, 1, sizeof(uint64_t));
    sample->except.texts = keep_texts(self, query->except.texts, 1);
}

audit_sample *sample_new(const answered_call *call, size_t which) {
    copier sizing = {0};
    keep_query(&sizing, call, which, &(audit_sample){0});
    audit_sample *sample = sizing.used <= MOST_BYTES ? znear_malloc(sizeof *sample + sizing.used) : NULL;
    if (sample != NULL) keep_query(&(copier){(char *)sample->copies}, call, which, sample);
    return sample;
}

/* ---- Comparing ---- */

size_t count_matches(const double *truth, size_t truth_count, const double *found, size_t found_count) {
    size_t matches = 0;
    for (size_t i = 0; i < truth_count && matches < found_count; i++) matches += found[matches] <= truth[i];
    return matches;
}

/* `distances` has room for 2k, and `ids` for k. */
static znear_status search_twice(const audit_sample *self, search *search, int caution_level, double *distances,
                                 cell *ids, double *found) {
    if (self->except.numbers != NULL || self->except.texts != NULL)
        TRY(filter_exclude_id(&search->filter, self->except));
    knn_limits limits = self->limits;
    uint32_t count;
    caution_apply(caution_level, &limits);
    TRY(search->reader->nearest(
        search, &(knn_batch){&limits, (int)self->k, self->point, 1, &(hit_columns){distances, ids}, &count}));

    double *truth = distances + self->k;
    uint32_t truth_count;
    caution_apply(CAUTION_EXACT, &limits);
    TRY(search->reader->nearest(
        search, &(knn_batch){&limits, (int)self->k, self->point, 1, &(hit_columns){truth, ids}, &truth_count}));
    *found = truth_count > 0 ? (double)count_matches(truth, truth_count, distances, count) / truth_count : NAN;
    return ZNEAR_OK;
}

znear_status sample_measure(const audit_sample *self, const znear_view *snapshot, int caution_level, znear_watch watch,
                            double *found) {
    double *distances = znear_malloc(self->k * (2 * sizeof(double) + sizeof(cell)));
    if (distances == NULL) return FAIL_MEMORY();
    int64_t latest = atomic_load(&snapshot->store->latest_time); /* The program's clock is not for this thread. */
    search search;
    znear_status status = search_begin(&search, snapshot, &self->where, latest != 0 ? latest : 1);
    search.watch = watch;
    if (status == ZNEAR_OK)
        status = search_twice(self, &search, caution_level, distances, (cell *)(distances + 2 * self->k), found);
    search_end(&search);
    znear_free(distances);
    return status;
}
