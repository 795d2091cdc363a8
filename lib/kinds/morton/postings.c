#include "kinds/morton/postings.h"

#include "filter/cover.h"
#include "kinds/morton/list/node.h"
#include "kinds/search/match_list.h"

znear_status postings_init(postings *postings, index_context *context) {
    postings->records = &context->schema;
    postings->schema = (schema){.width = 1 + context->schema.width};
    postings->space = (space){.metric = ZNEAR_LINF,
                              .norm = NORM_LINF,
                              .width = postings->schema.width,
                              .dims = 1,
                              .below = 1,
                              .above = 1,
                              .kernels = context->space.kernels};
    for (int i = 0; i < context->indexed.count; i++) {
        postings->columns[postings->count++] = context->indexed.columns[i];
        TRY(list_init(&postings->lists[i], &postings->space, &postings->schema, &context->arena, NULL));
    }
    return ZNEAR_OK;
}

/* Never decreases as a number grows, and stays as its field widens. For text, `value` is its fingerprint, and only
 * equality carries over. */
static double key_of_value(znear_type type, cell value) {
    if (type == ZNEAR_TEXT) return (double)(hash_number((uint64_t)value) >> 14);
    if (type == ZNEAR_INT) return (double)value;
    value = MAX(value, cell_of_double(-ZNEAR_MAX_COORDINATE));
    return cell_double(MIN(value, cell_of_double(ZNEAR_MAX_COORDINATE)));
}

/* Returns `posting`, or NULL if there is no value to post. */
static const double *make_posting(const schema *records, value posted, const double *point, double *posting) {
    if (posted.type == ZNEAR_NULL) return NULL;
    posting[0] = key_of_value(posted.type, fingerprint_of(posted.type, posted.cell));
    copy_words(posting + 1, point, records->width);
    return posting;
}

void postings_update(postings *postings, point_ref was, const record *is) {
    const schema *records = postings->records;
    cell tie = (cell)id_tie(records, is != NULL ? is->id : *ref_id(was, records->width));
    for (int i = 0; i < postings->count; i++) {
        double old_words[1 + MAX_DIMS], new_words[1 + MAX_DIMS];
        value before = was != NULL ? ref_value(was, postings->columns[i]) : (value){0};
        const value *given = is != NULL ? record_value(is, postings->columns[i]) : NULL;
        const double *old =
            was != NULL ? make_posting(records, before, ref_point(was, records->width), old_words) : NULL;
        const double *new =
            is != NULL ? make_posting(records, given != NULL ? *given : before, is->point, new_words) : NULL;
        bool same = old != NULL && new != NULL ? same_words(old, new, postings->schema.width) : old == new;
        if (!same) list_update(&postings->lists[i], old, new, tie);
    }
}

bool postings_could_serve(const postings *postings, const filter *filter) {
    for (int i = 0; i < postings->count; i++)
        for (int at = 0; at < filter->count; at++)
            if (!term_is_join(&filter_terms(filter)[at]) && filter_terms(filter)[at].column == postings->columns[i])
                return true;
    return false;
}

/* One search's use of the postings. */
typedef struct postings_lookup {
    const postings *postings;
    const void *const *roots;
    size_t most;  /* postings that are worth following */
    search plain; /* of the postings' lists, with no filter */
} postings_lookup;

typedef struct key_span {
    region region;
    double low, high;
} key_span;

/* The list that holds every point passing a test, or -1. */
static int list_for(const postings *postings, const term *test) {
    bool listable = test->kind == TERM_TEXT ? test->accepted == COMPARES_EQUAL
                                            : !test->negated && (test->kind == TERM_BETWEEN || test->kind == TERM_IN);
    for (int i = 0; listable && i < postings->count; i++)
        if (postings->columns[i] == test->column) return i;
    return -1;
}

/* A test's postings lie in so many intervals of keys. */
static size_t span_count(const term *test) {
    return test->kind == TERM_IN ? test->set->count : test->low <= test->high;
}

static znear_status open_span(postings_lookup *self, const term *test, size_t which, key_span *keys, hit_cursor **out) {
    int list = list_for(self->postings, test);
    cell low = test->low, high = test->high;
    if (test->kind == TERM_IN)
        low = high = test->type == ZNEAR_TEXT ? dictionary_lookup(test->dictionary, test->set->texts[which]).fingerprint
                                              : test->set->numbers[which];
    keys->low = key_of_value(test->type, low);
    keys->high = key_of_value(test->type, high);
    keys->region.shape = ZNEAR_BOX;
    keys->region.outside = false;
    keys->region.margin = 0;
    keys->region.low = &keys->low;
    keys->region.high = &keys->high;
    block_tree blocks = {&self->postings->lists[list].format, self->roots[list]};
    return block_tree_open_range(&self->plain, &blocks, &keys->region, out);
}

static znear_status count_postings(void *context, const term *test, size_t *points) {
    postings_lookup *self = context;
    *points = SIZE_MAX;
    if (list_for(self->postings, test) < 0 || span_count(test) > self->most) return ZNEAR_OK;
    aggregate aggregate = {.column = NO_COLUMN};
    for (size_t which = 0; which < span_count(test) && aggregate.count <= self->most; which++) {
        key_span keys;
        hit_cursor *postings;
        TRY(open_span(self, test, which, &keys, &postings));
        znear_status status = postings->aggregate(postings, &aggregate);
        postings->free(postings);
        TRY(status);
    }
    if (aggregate.count <= self->most) *points = aggregate.count;
    return ZNEAR_OK;
}

/* Appends the points of `main` that a test's postings name. */
static znear_status follow_postings(postings_lookup *self, const term *test, const block_tree *main,
                                    match_list *found) {
    enum { STEP = 32 };

    for (size_t which = 0; which < span_count(test); which++) {
        key_span keys;
        hit_cursor *postings;
        TRY(open_span(self, test, which, &keys, &postings));
        znear_status status = ZNEAR_OK;
        for (size_t count = STEP; status == ZNEAR_OK && count == STEP;) {
            cell ties[STEP];
            point_ref refs[STEP];
            count = 0;
            status = postings->next(postings, STEP, &(hit_columns){.ids = ties, .refs = refs}, &count);
            for (size_t i = 0; i < count; i++)
                found->refs[found->count++] = list_find(
                    main->format, main->root, ref_point(refs[i], self->postings->schema.width) + 1, (uint64_t)ties[i]);
        }
        postings->free(postings);
        TRY(status);
    }
    return ZNEAR_OK;
}

znear_status postings_list_matches(const postings *postings, const void *const *roots, const block_tree *main,
                                   search *search) {
    /* Following m postings costs m descents, and a search by place meets a match every n / m points. */
    postings_lookup self = {postings, roots, 16 + (size_t)sqrt(block_size(main->format, main->root)) / 2};
    cover cover;
    TRY(filter_cover(&search->filter, count_postings, &self, &cover));
    if (cover.points > self.most) return ZNEAR_OK;

    match_list *found = match_list_new(cover.points);
    znear_status status = found != NULL ? ZNEAR_OK : FAIL_MEMORY();
    for (int i = 0; i < cover.count && status == ZNEAR_OK; i++)
        status = follow_postings(&self, filter_terms(&search->filter) + cover.tests[i], main, found);
    if (status != ZNEAR_OK) {
        znear_free(found);
        return status;
    }
    search->blocks_examined += self.plain.blocks_examined + found->count;
    match_list_filter(found, &search->filter,
                      cover.count > 1 || filter_terms(&search->filter)[cover.tests[0]].kind == TERM_IN);
    search->listed = found;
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
