#include "kinds/morton/postings.h"

#include "kinds/morton/node.h"

znear_status postings_init(postings *postings, ground *ground) {
    postings->records = &ground->schema;
    postings->schema = (schema){.width = 1 + ground->schema.width};
    postings->space = (space){.metric = ZNEAR_LINF,
                              .norm = NORM_LINF,
                              .width = postings->schema.width,
                              .dims = 1,
                              .below = 1,
                              .above = 1,
                              .kernels = ground->space.kernels};
    for (int column = 0; column < ground->schema.field_count; column++) {
        if (!ground->schema.fields[column].indexed) continue;
        postings->columns[postings->count] = column;
        TRY(list_init(&postings->lists[postings->count++], &postings->space, &postings->schema, &ground->heap, NULL));
    }
    return ZNEAR_OK;
}

size_t postings_change_cost(const postings *postings) {
    size_t cost = 0;
    for (int i = 0; i < postings->count; i++) cost += list_change_cost(&postings->lists[i]);
    return cost;
}

/* Never decreases as a number grows. For text, `value` is its mark, and only equality carries over. */
static double key_of_value(znear_type type, cell value) {
    if (type == ZNEAR_TEXT) return (double)(hash_number((uint64_t)value) >> 14);
    if (type == ZNEAR_INT) return (double)value;
    value = MAX(value, cell_of_double(-ZNEAR_MAX_COORDINATE));
    return cell_double(MIN(value, cell_of_double(ZNEAR_MAX_COORDINATE)));
}

/* Returns false if the point has no value to post. */
static bool make_posting(const schema *records, const record *point, int column, record *posting) {
    if (point == NULL || !point->present[column]) return false;
    znear_type type = schema_type(records, column);
    posting->point[0] =
        key_of_value(type, type == ZNEAR_TEXT ? cell_text_mark(point->cells[column]) : point->cells[column]);
    memcpy(posting->point + 1, point->point, records->width * sizeof(double));
    posting->id = (cell)id_tie(records, point->id);
    return true;
}

void postings_update(postings *postings, const record *was, const record *is) {
    for (int i = 0; i < postings->count; i++) {
        list *list = &postings->lists[i];
        record old, new;
        bool had = make_posting(postings->records, was, postings->columns[i], &old);
        bool has = make_posting(postings->records, is, postings->columns[i], &new);
        if (had && has && memcmp(old.point, new.point, postings->schema.width * sizeof(double)) == 0) continue;
        if (had || has) list_update(list, had ? old.point : NULL, has ? &new : NULL, (uint64_t)(has ? new.id : old.id));
    }
}

/* One search's use of the postings. */
typedef struct lookup {
    const postings *postings;
    const void *const *roots;
    const term *terms;
    search plain; /* of the postings' lists, with no filter */
} lookup;

typedef struct key_span {
    region region;
    double low, high;
} key_span;

/* Finds the list and the interval of keys that hold every point passing a test; false if none does. */
static bool locate_test(const lookup *self, const term *test, source *source, key_span *keys) {
    bool interval =
        (test->kind == TERM_BETWEEN && !test->negated) || (test->kind == TERM_TEXT && test->accepted == COMPARES_EQUAL);
    for (int i = 0; interval && i < self->postings->count; i++) {
        if (self->postings->columns[i] != test->column) continue;
        znear_type type = schema_type(self->postings->records, test->column);
        *source = (struct source){.format = &self->postings->lists[i].format, .root = self->roots[i]};
        keys->region.shape = ZNEAR_BOX, keys->region.outside = false, keys->region.margin = 0;
        keys->region.low = &keys->low, keys->region.high = &keys->high;
        keys->low = key_of_value(type, test->low), keys->high = key_of_value(type, test->high);
        return true;
    }
    return false;
}

/* A set of tests such that every match of a subexpression passes one of them: a run of `chosen`. */
typedef struct cover {
    int first, count;
    size_t postings; /* under those tests; SIZE_MAX if there is no such set */
} cover;

static znear_status cover_test(lookup *self, const term *test, cover *found) {
    source source;
    key_span keys;
    tally tally = {.column = NO_COLUMN};
    found->count = 0, found->postings = SIZE_MAX;
    if (!locate_test(self, test, &source, &keys)) return ZNEAR_OK;
    cursor *postings;
    TRY(source_open_range(&self->plain, &source, &keys.region, &postings));
    znear_status status = postings->tally(postings, &tally);
    postings->free(postings);
    found->count = 1, found->postings = tally.count;
    return status;
}

/* An OR needs the covers of both sides, and an AND only the smaller. The result starts at chosen[0]. */
static znear_status cover_filter(lookup *self, int term_count, uint16_t *chosen, cover *result) {
    cover waiting[FILTER_STACK], top = {0};
    for (int i = 0, depth = 0; i < term_count; i++) {
        const term *step = &self->terms[i];
        if (step->kind != TERM_AND && step->kind != TERM_OR) {
            waiting[depth++] = top;
            top.first += top.count;
            chosen[top.first] = (uint16_t)i;
            TRY(cover_test(self, step, &top));
            continue;
        }
        ASSUME(depth > 1);
        cover left = waiting[--depth];
        if (step->kind == TERM_OR) {
            left.count += top.count;
            if (__builtin_add_overflow(left.postings, top.postings, &left.postings)) left.postings = SIZE_MAX;
        } else if (top.postings < left.postings) {
            memmove(chosen + left.first, chosen + top.first, top.count * sizeof *chosen);
            left.count = top.count, left.postings = top.postings;
        }
        top = left;
    }
    *result = top;
    return ZNEAR_OK;
}

static znear_status list_postings(lookup *self, const term *test, size_t most, const hit_columns *columns,
                                  size_t *count) {
    source source;
    key_span keys;
    cursor *postings;
    if (!locate_test(self, test, &source, &keys)) return ZNEAR_OK;
    TRY(source_open_range(&self->plain, &source, &keys.region, &postings));
    znear_status status = postings->next(postings, most, columns, count);
    postings->free(postings);
    return status;
}

static int compare_refs(const void *a, const void *b) {
    uintptr_t x = (uintptr_t) * (const point_ref *)a, y = (uintptr_t) * (const point_ref *)b;
    return (x > y) - (x < y);
}

/* Replaces postings by the points they name, keeping those that pass the filter, once each. Returns how many. */
static size_t follow_postings(const source *main, const filter *filter, const hit_columns *postings, size_t count,
                              bool may_repeat) {
    point_ref *refs = postings->refs;
    for (size_t i = 0; i < count; i++)
        refs[i] = list_find(main->format, main->root, ref_point(refs[i], 1 + filter->schema->width) + 1,
                            (uint64_t)postings->ids[i]);
    if (may_repeat) qsort(refs, count, sizeof *refs, compare_refs); // NOLINT(bugprone-sizeof-expression)
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if ((kept == 0 || refs[i] != refs[kept - 1]) && filter_passes(filter, refs[i])) refs[kept++] = refs[i];
    return kept;
}

znear_status postings_narrow(const postings *postings, const void *const *roots, search *search, source *source,
                             buffer *memory) {
    lookup self = {.postings = postings, .roots = roots, .terms = filter_terms(&search->filter)};
    uint16_t chosen[ZNEAR_MAX_FILTER_TESTS + 8];
    memset(chosen, 0, MIN((size_t)search->filter.count, COUNT_OF(chosen)) * sizeof *chosen);
    cover cover;
    TRY(cover_filter(&self, search->filter.count, chosen, &cover));
    /* Following m postings costs m descents, and a search by place meets a match every n / m points. */
    if ((double)cover.postings > 16 + sqrt(block_size(source->format, source->root)) / 2) return ZNEAR_OK;

    TRY(buffer_reserve(memory, cover.postings + 1, sizeof(point_ref) + sizeof(cell)));
    hit_columns columns = {.refs = memory->data, .ids = (cell *)memory->data + cover.postings};
    size_t count = 0;
    for (int i = 0; i < cover.count; i++)
        TRY(list_postings(&self, &self.terms[chosen[i]], cover.postings, &columns, &count));
    source->point_count = follow_postings(source, &search->filter, &columns, count, cover.count > 1);
    source->points = columns.refs;
    source->root = NULL;
    search->blocks_examined += self.plain.blocks_examined + count;
    return ZNEAR_OK;
}

znear_status postings_check(const postings *postings, const list *main) {
    for (int i = 0; i < postings->count; i++) {
        size_t count;
        TRY(list_check(&postings->lists[i], &count));
        if (count != block_summary(&main->format, main->root, postings->columns[i]).count)
            return FAIL(ZNEAR_EINVAL, "a field's postings and values differ in number");
    }
    return ZNEAR_OK;
}
