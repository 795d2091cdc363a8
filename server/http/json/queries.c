/* The translators of requests that read points or polytopes. */
#include "http/json/parts.h"

/* HTTP has no credit. What holds a stream back is that its replies are not taken. */
#define ENDLESS_CREDIT UINT64_MAX

void translate_get(translation *self) {
    Znear__Get *get = self->request.get = NEW_MESSAGE(self, get);
    bool single = self->path_id.value != NULL;
    argument list = single ? list_of_one(self->path_id) : given(self, "ids");
    if (list.value == NULL) REJECT(&self->reader, INVALID, "`ids` is missing");
    id_lists ids = read_ids(self, list);
    SET_IDS(get, ids);
    get->select = read_select(self);
    self->form.layout = single ? AS_ONE : AS_RESULTS;
}

Znear__Nearest *read_search(translation *self, argument points) {
    Znear__Nearest *search = NEW_MESSAGE(self, nearest);
    search->points = read_points(self, points);
    search->k = as_count(given(self, "k"));
    argument eps = given(self, "eps");
    if (eps.value != NULL) search->tolerance_case = ZNEAR__NEAREST__TOLERANCE_EPS;
    search->eps = as_double(eps);
    search->recall = as_double(given(self, "recall"));
    search->checks = as_count(given(self, "checks"));
    search->region = read_confine(self);
    search->where = read_filter(self);
    search->select = read_select(self);
    search->after = as_text(given(self, "after"));
    argument within = given(self, "within"), origin = given(self, "near_id");
    if (within.value != NULL) {
        search->cap_case = ZNEAR__NEAREST__CAP_WITHIN;
        search->within = as_double(within);
    }
    if (origin.value != NULL && self->text_ids) {
        search->origin_case = ZNEAR__NEAREST__ORIGIN_NEAR_TEXT_ID;
        search->near_text_id = as_text(origin);
    }
    if (origin.value != NULL && !self->text_ids) {
        search->origin_case = ZNEAR__NEAREST__ORIGIN_NEAR_ID;
        search->near_id = as_id(origin);
    }
    return search;
}

void translate_nearest(translation *self) {
    self->request.nearest = read_search(self, one_or_many(self, "point", "points"));
    self->request.nearest->paged = as_bool(given(self, "paged"));
}

static Znear__Nearest *read_streamed_search(translation *self, argument points) {
    Znear__Nearest *search = read_search(self, points);
    search->credit = ENDLESS_CREDIT;
    self->form.layout = AS_LINES;
    return search;
}

void translate_stream(translation *self) {
    self->request.stream = read_streamed_search(self, list_of_one(given(self, "point")));
}

void translate_within(translation *self) {
    self->request.within = read_streamed_search(self, one_or_many(self, "point", "points"));
}

/* `pairs` is the same member of the union. */
void translate_self_join(translation *self) {
    self->request.graph = read_streamed_search(self, (argument){&self->reader, "point"});
}

void translate_locate(translation *self) {
    Znear__Locate *locate = self->request.locate = NEW_MESSAGE(self, locate);
    locate->points = read_points(self, one_or_many(self, "point", "points"));
    if (locate->points == NULL) REJECT(&self->reader, INVALID, "`point` is missing");
    locate->where = read_filter(self);
    locate->select = read_select(self);
}

static void read_zones(translation *self, Znear__Range *range) {
    argument zones = given(self, "zones");
    range->zones = as_text(zones);
    if (zones.value != NULL && range->zones.len == 0) REJECT(&self->reader, INVALID, "`zones` is empty");
    range->zones_where = read_zones_filter(self, text_of_binary(range->zones));
    if (zones.value == NULL) return;
    range->credit = ENDLESS_CREDIT;
    self->form.by_zone = true;
    self->form.zone_totals = self->form.layout == AS_TOTALS;
    self->form.layout = AS_LINES;
}

static Znear__Range *read_range(translation *self, layout layout) {
    Znear__Range *range = self->request.range = NEW_MESSAGE(self, range);
    range->regions = read_regions(self);
    range->where = read_filter(self);
    range->select = read_select(self);
    self->form.layout = layout;
    read_zones(self, range);
    return range;
}

void translate_range(translation *self) {
    Znear__Range *range = read_range(self, AS_LINES);
    range->sample = as_count(given(self, "sample"));
    range->credit = ENDLESS_CREDIT;
}

void translate_total(translation *self) {
    static const char *const aggregates[] = {"count", "any", "sum", "min", "max", NULL}; /* in the protocol's order */
    Znear__Range *range = read_range(self, AS_TOTALS);
    range->aggregate = ZNEAR__RANGE__AGGREGATE__COUNT + as_choice(given(self, "aggregate"), aggregates);
    range->field = as_text(given(self, "field"));
    argument grid = as_list(given(self, "grid"));
    if (grid.value == NULL) return;
    if (size_of(grid) == 2) {
        range->grid_rows = as_small_count(item_of(grid, 0));
        range->grid_columns = as_small_count(item_of(grid, 1));
    }
    if (range->grid_rows == 0 || range->grid_columns == 0)
        REJECT(&self->reader, INVALID, "`grid` takes rows and columns, two whole numbers from 1 up");
    self->form.grid_columns = range->grid_columns;
}

static Znear__Points *read_vectors(translation *self, const char *one, const char *many) {
    Znear__Points *points = read_points(self, one_or_many(self, one, many));
    if (points == NULL) REJECT(&self->reader, INVALID, "`%s` is missing", one);
    return points;
}

void translate_contains(translation *self) {
    self->request.contains = read_vectors(self, "point", "points");
}

void translate_shoot(translation *self) {
    Znear__Rays *rays = self->request.shoot = NEW_MESSAGE(self, rays);
    rays->origin = read_numbers(given(self, "origin"), &rays->n_origin);
    rays->directions = read_vectors(self, "direction", "directions");
}
