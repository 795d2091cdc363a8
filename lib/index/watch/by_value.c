#include "index/watch/by_value.h"

#include "filter/cover.h"

enum { MOST_VALUES = 1024, FEW_WATCHES = 4, MANY_WATCHES = 32 };

/* It goes by its name, since an alter may renumber the columns. */
typedef struct linked_field {
    LIST_ENTRY(linked_field) in_set;
    size_t links;
    uint64_t hash;
    size_t name_size;
    char name[ZNEAR_MAX_NAME_BYTES];
} linked_field;

/* A link has only a hash, since the filter decides. */
typedef struct value_link {
    chain_link in_set;
    watch *watch;
    linked_field *field;
} value_link;

/* ---- Values ---- */

/* Equal numbers have one hash, whatever their type or the sign of their zero, so links outlast a widening. */
static uint64_t hash_of_cell(znear_type type, const dictionary *dictionary, cell value) {
    if (type == ZNEAR_TEXT) return hash_text(dictionary_text(dictionary, &value));
    double number = type == ZNEAR_INT ? (double)value : cell_double(value);
    return hash_number(number != 0 ? bits_of(number) : 0);
}

/* SIZE_MAX unless the test names values of a field. */
static size_t count_values(const term *test) {
    if (test->column == ID_COLUMN || test->negated || test->accepted != COMPARES_EQUAL) return SIZE_MAX;
    if (test->kind == TERM_IN) return test->set->count;
    return test->low <= test->high ? 1 : SIZE_MAX;
}

static uint64_t hash_of_named(const term *test, size_t which) {
    if (test->kind == TERM_TEXT) return hash_text(test->text);
    if (test->kind == TERM_IN && test->type == ZNEAR_TEXT) return hash_text(test->set->texts[which]);
    return hash_of_cell(test->type, test->dictionary, test->kind == TERM_IN ? test->set->numbers[which] : test->low);
}

static znear_text name_of_tested(const watch_set *set, const term *test) {
    return watched_view(set)->fields->fields[test->column].name;
}

/* ---- Choosing ---- */

typedef struct link_costs {
    const watch_set *set;
    size_t enough; /* Counting stops here. */
} link_costs;

/* One for each value, and the most links that any of them has already. So of two tests, the rarer is chosen. */
static znear_status cost_of_test(void *context, const term *test, size_t *cost) {
    const link_costs *self = context;
    size_t values = count_values(test);
    *cost = SIZE_MAX;
    if (values > MOST_VALUES) return ZNEAR_OK;
    uint64_t field_hash = hash_text(name_of_tested(self->set, test));
    size_t longest = 0;
    for (size_t which = 0; which < values && longest < self->enough; which++) {
        const chain_link *link = hash_chains_first(&self->set->by_value, field_hash ^ hash_of_named(test, which));
        size_t length = 0;
        for (; link != NULL && length < self->enough; link = hash_chains_next(link)) length++;
        longest = MAX(longest, length);
    }
    *cost = longest * (MOST_VALUES + 1) + values;
    return ZNEAR_OK;
}

static plane_point middle_of(const watch *self, const fence *area) {
    const space *space = view_space(watched_view(self->set));
    if (self->format.has_distances) return plane_point_of(space, false, area_centre(area, space));
    extent bounds = fence_extent(area);
    plane_point middle;
    for (int axis = 0; axis < 2; axis++) {
        float mean = bounds.low[axis] / 2 + bounds.high[axis] / 2;
        middle.at[axis] = isfinite(mean) ? mean : MAX(bounds.low[axis], MIN(0, bounds.high[axis]));
    }
    return middle;
}

/* A value takes this watch only while it has fewer links than *limit. A link costs every row with its value, and an
 * area only the rows inside it, so a watch that leaves out most places joins no long chain. */
static znear_status find_link_limit(const watch *self, const fence *area, size_t *limit) {
    watch_set *set = self->set;
    plane_point middle = middle_of(self, area);
    TRY(extent_grid_find(set->areas, middle, middle, &set->found));
    *limit = set->found.count - MIN(set->found.count, FEW_WATCHES);
    bool is_unbounded = self->type == WATCH_REGION && (self->outside || isinf(fence_extent(area).low[0]));
    if (!is_unbounded) *limit = MIN(*limit, MANY_WATCHES);
    return ZNEAR_OK;
}

/* ---- Linking ---- */

static znear_text name_of(const linked_field *field) {
    return (znear_text){field->name, field->name_size};
}

static znear_status retain_field(watch_set *set, znear_text name, linked_field **out) {
    linked_field *field = LIST_FIRST(&set->linked_fields);
    while (field != NULL && !text_equal(name_of(field), name)) field = LIST_NEXT(field, in_set);
    if (field == NULL) {
        field = znear_malloc(sizeof *field);
        if (field == NULL) return FAIL_MEMORY();
        *field = (linked_field){.hash = hash_text(name), .name_size = name.size};
        memcpy(field->name, name.bytes, name.size);
        LIST_INSERT_HEAD(&set->linked_fields, field, in_set);
    }
    field->links++;
    *out = field;
    return ZNEAR_OK;
}

static void release_field(linked_field *field) {
    if (--field->links > 0) return;
    LIST_REMOVE(field, in_set);
    znear_free(field);
}

static znear_status add_link(watch *self, const term *test, size_t which) {
    value_link *link = &self->value_links[self->value_link_count];
    link->watch = self;
    TRY(retain_field(self->set, name_of_tested(self->set, test), &link->field));
    uint64_t hash = link->field->hash ^ hash_of_named(test, which);
    znear_status status = hash_chains_add(&self->set->by_value, &link->in_set, hash);
    if (status == ZNEAR_OK)
        self->value_link_count++;
    else
        release_field(link->field);
    return status;
}

static znear_status link_cover(watch *self, const cover *cover) {
    const term *terms = filter_terms(&self->filter);
    size_t values = 0;
    for (int i = 0; i < cover->count; i++) values += count_values(&terms[cover->tests[i]]);
    if (values > MOST_VALUES) return ZNEAR_OK;
    self->value_links = znear_malloc((values + 1) * sizeof(value_link));
    if (self->value_links == NULL) return FAIL_MEMORY();
    self->bytes += values * (sizeof(value_link) + 2 * sizeof(chain));
    for (int i = 0; i < cover->count; i++) {
        const term *test = &terms[cover->tests[i]];
        for (size_t which = 0; which < count_values(test); which++) TRY(add_link(self, test, which));
    }
    return ZNEAR_OK;
}

znear_status watch_link_values(watch *self, const fence *area) {
    bool of_zones = self->type == WATCH_ZONES;
    if (self->filter.count == 0 || self->id_links != NULL || (area == NULL && !of_zones)) return ZNEAR_OK;
    size_t limit = MANY_WATCHES;
    if (!of_zones) TRY(find_link_limit(self, area, &limit));
    if (limit == 0) return ZNEAR_OK;
    cover cover;
    TRY(filter_cover(&self->filter, cost_of_test, &(link_costs){self->set, limit}, &cover));
    bool is_cheaper = of_zones || cover.points / (MOST_VALUES + 1) < limit;
    return cover.points != SIZE_MAX && is_cheaper ? link_cover(self, &cover) : ZNEAR_OK;
}

void watch_unlink_values(watch *self) {
    for (size_t i = 0; i < self->value_link_count; i++) {
        hash_chains_remove(&self->set->by_value, &self->value_links[i].in_set);
        release_field(self->value_links[i].field);
    }
    znear_free(self->value_links);
}

/* ---- Finding ---- */

static znear_status list_linked(watch_set *set, const linked_field *field, value held) {
    if (held.type == ZNEAR_NULL) return ZNEAR_OK;
    const dictionary *dictionary = watched_view(set)->store->context.dictionaries[held.column];
    uint64_t hash = field->hash ^ hash_of_cell(held.type, dictionary, held.cell);
    for (chain_link *link = hash_chains_first(&set->by_value, hash); link != NULL; link = hash_chains_next(link)) {
        watch *found = OWNER_OF(link, value_link, in_set)->watch;
        if (found->listed_for == set->rows_seen) continue;
        found->listed_for = set->rows_seen;
        TRY(buffer_reserve(&set->linked.memory, set->linked.count + 1, sizeof(watch *)));
        ((watch **)set->linked.memory.data)[set->linked.count++] = found;
    }
    return ZNEAR_OK;
}

znear_status watches_find_by_value(watch_set *set, point_ref stored, const record *written) {
    const znear_view *live = watched_view(set);
    set->linked.count = 0;
    set->rows_seen++;
    const linked_field *field;
    LIST_FOREACH(field, &set->linked_fields, in_set) {
        int column = field_find(live->fields, name_of(field));
        if (column == NO_COLUMN) continue; /* Its watches have ended. */
        if (stored != NULL) TRY(list_linked(set, field, ref_value(view_values(live, stored), column)));
        const value *given = written != NULL ? record_value(written, column) : NULL;
        if (given != NULL) TRY(list_linked(set, field, *given));
    }
    return ZNEAR_OK;
}
