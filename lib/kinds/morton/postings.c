#include "kinds/morton/postings.h"

#include "filter/cover.h"
#include "kinds/morton/list/bulk_load.h"
#include "kinds/morton/list/node.h"
#include "kinds/search/match_list.h"

znear_status postings_init(postings *postings, index_context *context, posting_target target) {
    postings->records = &context->schema;
    postings->schema = (schema){.width = 1 + (target == POSTINGS_TO_LIST ? context->schema.width : 0)};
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

void postings_destroy(postings *postings) {
    for (int i = 0; i < postings->count; i++) list_destroy(&postings->lists[i]);
}

size_t postings_bytes(const postings *postings) {
    size_t bytes = 0;
    for (int i = 0; i < postings->count; i++) bytes += list_bytes(&postings->lists[i]);
    return bytes;
}

size_t postings_row_bytes(const postings *postings) {
    size_t bytes = 0;
    for (int i = 0; i < postings->count; i++) bytes += list_row_bytes(&postings->lists[i], 0);
    return bytes;
}

znear_status postings_tidy(postings *postings, size_t most, size_t *done) {
    for (int i = 0; i < postings->count; i++) TRY(list_tidy(&postings->lists[i], 0, most, done));
    return ZNEAR_OK;
}

void postings_revert(postings *postings, const void *const *roots) {
    for (int i = 0; i < postings->count; i++) list_revert(&postings->lists[i], roots[i]);
}

/* ---- Writes ---- */

/* Never decreases as a number grows, and stays as its field widens. For text, `value` is its fingerprint, and only
 * equality carries over. */
static double key_of_value(znear_type type, cell value) {
    if (type == ZNEAR_TEXT) return (double)(hash_number((uint64_t)value) >> 14);
    if (type == ZNEAR_INT) return (double)value;
    value = MAX(value, cell_of_double(-ZNEAR_MAX_COORDINATE));
    return cell_double(MIN(value, cell_of_double(ZNEAR_MAX_COORDINATE)));
}

static double key_of_stored(value stored) {
    return key_of_value(stored.type, fingerprint_of(stored.type, stored.cell));
}

/* Returns `posting`, or NULL if there is no value to post. `point` is NULL in the posting of a row. */
static const double *make_posting(const postings *postings, value posted, const double *point, double *posting) {
    if (posted.type == ZNEAR_NULL) return NULL;
    posting[0] = key_of_stored(posted);
    if (point != NULL) copy_words(posting + 1, point, postings->records->width);
    return posting;
}

INLINE void repost(postings *postings, int list, cell tie, value before, const double *was_at, value after,
                   const double *is_at) {
    double old_words[1 + MAX_DIMS], new_words[1 + MAX_DIMS];
    const double *old = make_posting(postings, before, was_at, old_words);
    const double *new = make_posting(postings, after, is_at, new_words);
    bool same = old != NULL && new != NULL ? same_words(old, new, postings->schema.width) : old == new;
    if (!same) list_update(&postings->lists[list], old, new, tie);
}

void postings_update(postings *postings, point_ref was, const record *is) {
    const schema *records = postings->records;
    cell tie = (cell)id_tie(records, is != NULL ? is->id : *ref_id(was, records->width));
    const double *was_at = was != NULL ? ref_point(was, records->width) : NULL;
    for (int i = 0; i < postings->count; i++) {
        value before = was != NULL ? ref_value(was, postings->columns[i]) : (value){0};
        const value *given = is != NULL ? record_value(is, postings->columns[i]) : &(value){0};
        repost(postings, i, tie, before, was_at, given != NULL ? *given : before, is != NULL ? is->point : NULL);
    }
}

void postings_update_row(postings *postings, size_t row, point_ref was, const record *whole) {
    for (int i = 0; i < postings->count; i++) {
        value before = was != NULL ? ref_value(was, postings->columns[i]) : (value){0};
        const value *given = whole != NULL ? record_value(whole, postings->columns[i]) : NULL;
        repost(postings, i, (cell)row, before, NULL, given != NULL ? *given : (value){0}, NULL);
    }
}

static znear_status add_posting(list *list, const double *posting, cell tie) {
    arena_cost cost = {0};
    TRY(list_reserve(list, 0, &cost));
    TRY(cow_reserve(list->arena, cost));
    list_update(list, NULL, posting, tie);
    return ZNEAR_OK;
}

znear_status postings_add_page(postings *postings, const page_array *pages, size_t number) {
    const page *page = page_array_at(pages, number);
    for (int i = 0; i < postings->count; i++) {
        const column *found = page_column(page, postings->columns[i]);
        for (slot_set rest = found != NULL ? found->present : 0; rest != 0;) {
            int slot = pop_bit(&rest);
            double key = key_of_stored(column_value(page, found, slot));
            TRY(add_posting(&postings->lists[i], &key, (cell)(number * PAGE_SLOTS + slot)));
        }
    }
    return ZNEAR_OK;
}

/* ---- Bulk loads ---- */

static void gather_postings(const postings *postings, int column_number, const list *main, double *words,
                            uint64_t *ties) {
    const schema *records = postings->records;
    for (uint32_t number = main->lanes.first[0]; number != 0; number = lanes_at(&main->lanes, number)->next) {
        const page *page = leaf_page(lanes_at(&main->lanes, number)->block);
        const column *found = page_column(page, column_number);
        for (slot_set rest = found != NULL ? found->present : 0; rest != 0; words += postings->schema.width) {
            int slot = pop_bit(&rest);
            make_posting(postings, column_value(page, found, slot), page_point(page, records->width, slot), words);
            *ties++ = id_tie(records, *page_id(page, records->width, slot));
        }
    }
}

static znear_status load_postings(list *list, const index_context *context, bulk_input *input) {
    if (input->count == 1) return add_posting(list, input->points, (cell)input->ids[0]);
    buffer left_over = {0};
    size_t count;
    znear_status status = list_fill(list, context, input, &left_over, &count);
    for (size_t i = 0; status == ZNEAR_OK && i < count; i++) {
        size_t row = ((const uint32_t *)left_over.data)[i];
        status = add_posting(list, input->points + row * list->format.schema->width, (cell)input->ids[row]);
    }
    znear_free(left_over.data);
    return status;
}

znear_status postings_fill(postings *postings, const index_context *context, const list *main) {
    for (int i = 0; i < postings->count; i++) {
        size_t count = block_summary(&main->format, main->root, postings->columns[i]).count;
        if (count == 0) continue;
        uint64_t *ties = znear_malloc(count * row_bytes(postings->schema.width));
        if (ties == NULL) return FAIL_MEMORY();
        double *words = (double *)(ties + count);
        gather_postings(postings, postings->columns[i], main, words, ties);
        znear_status status = load_postings(&postings->lists[i], context, &(bulk_input){words, count, true, ties});
        znear_free(ties);
        TRY(status);
    }
    return ZNEAR_OK;
}

/* ---- Searches ---- */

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
    size_t most;            /* postings that are worth following */
    const block_tree *main; /* has the points, unless `pages` has */
    const page_array *pages;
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

static point_ref point_of_posting(const postings_lookup *self, point_ref posting, cell tie) {
    if (self->pages != NULL) return page_array_ref(self->pages, (size_t)tie);
    const double *point = ref_point(posting, self->postings->schema.width) + 1;
    return list_find(self->main->format, self->main->root, point, (uint64_t)tie);
}

/* Appends the points that a test's postings name. */
static znear_status follow_postings(postings_lookup *self, const term *test, match_list *found) {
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
            for (size_t i = 0; i < count; i++) found->refs[found->count++] = point_of_posting(self, refs[i], ties[i]);
        }
        postings->free(postings);
        TRY(status);
    }
    return ZNEAR_OK;
}

static znear_status list_matches(postings_lookup *self, search *search) {
    cover cover;
    TRY(filter_cover(&search->filter, count_postings, self, &cover));
    if (cover.points > self->most) return ZNEAR_OK;

    match_list *found = match_list_new(cover.points);
    znear_status status = found != NULL ? ZNEAR_OK : FAIL_MEMORY();
    for (int i = 0; i < cover.count && status == ZNEAR_OK; i++)
        status = follow_postings(self, filter_terms(&search->filter) + cover.tests[i], found);
    if (status != ZNEAR_OK) {
        znear_free(found);
        return status;
    }
    search->blocks_examined += self->plain.blocks_examined + (self->main != NULL ? found->count : 0);
    match_list_filter(found, &search->filter,
                      cover.count > 1 || filter_terms(&search->filter)[cover.tests[0]].kind == TERM_IN);
    search->listed = found;
    return ZNEAR_OK;
}

znear_status postings_list_matches(const postings *postings, const void *const *roots, const block_tree *main,
                                   search *search) {
    size_t most = few_postings(block_size(main->format, main->root), 1);
    return list_matches(&(postings_lookup){postings, roots, most, .main = main}, search);
}

znear_status postings_list_rows(const postings *postings, const void *const *roots, const page_array *pages,
                                size_t most, search *search) {
    if (!postings_could_serve(postings, &search->filter)) return ZNEAR_OK;
    return list_matches(&(postings_lookup){postings, roots, most, .pages = pages}, search);
}

/* ---- Checks ---- */

/* Absent if the row has a tombstone. */
static value value_of_row(const page_array *pages, const overlay *overlay, const tombstones *deleted, size_t row,
                          int column) {
    const page *page = page_array_at(pages, row / PAGE_SLOTS);
    int slot = (int)(row % PAGE_SLOTS);
    if (deleted != NULL && (tombstones_in_page(deleted, page) >> slot & 1)) return (value){0};
    return ref_value(ref_of(overlay_page(overlay, page), slot), column);
}

znear_status postings_check_rows(const postings *postings, const page_array *pages, const overlay *overlay,
                                 const tombstones *deleted) {
    for (int i = 0; i < postings->count; i++) {
        const list *list = &postings->lists[i];
        size_t count, values = 0;
        TRY(list_check(list, &count));
        for (size_t row = 0; row < pages->rows; row++)
            values += value_of_row(pages, overlay, deleted, row, postings->columns[i]).type != ZNEAR_NULL;
        REQUIRE(count == values, "a field has as many postings as values");
        for (uint32_t number = list->lanes.first[0]; number != 0; number = lanes_at(&list->lanes, number)->next) {
            const block *leaf = lanes_at(&list->lanes, number)->block;
            for (int slot = 0; slot < leaf->count; slot++) {
                point_ref posting = leaf_ref(leaf, slot);
                size_t row = (size_t)*ref_id(posting, 1);
                REQUIRE(row < pages->rows, "a posting names a row");
                value stored = value_of_row(pages, overlay, deleted, row, postings->columns[i]);
                REQUIRE(stored.type != ZNEAR_NULL && key_of_stored(stored) == *ref_point(posting, 1),
                        "a posting has its row's value");
            }
        }
    }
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
