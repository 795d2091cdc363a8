/* The translator of watches. */
#include "http/json/parts.h"

static Znear__Regions *read_one_region(translation *self) {
    Znear__Regions *region = read_regions(self);
    if (self->form.batch) REJECT(&self->reader, INVALID, "a watch has one region; for many, use a zone set");
    return region;
}

static void read_origin(translation *self, Znear__Watch *watch) {
    argument origin = given(self, "near_id");
    watch->point = read_points(self, list_of_one(given(self, "point")));
    if (origin.value == NULL) return;
    if (self->text_ids) {
        watch->origin_case = ZNEAR__WATCH__ORIGIN_NEAR_TEXT_ID;
        watch->near_text_id = as_text(origin);
    } else {
        watch->origin_case = ZNEAR__WATCH__ORIGIN_NEAR_ID;
        watch->near_id = as_id(origin);
    }
}

void translate_watch(translation *self) {
    Znear__Watch *watch = self->request.watch = NEW_MESSAGE(self, watch);
    argument zones = given(self, "zones"), within = given(self, "within");
    watch->region = read_one_region(self);
    watch->zones = as_text(zones);
    if (zones.value != NULL && watch->zones.len == 0) REJECT(&self->reader, INVALID, "`zones` must not be empty");
    read_origin(self, watch);
    watch->k = as_count(given(self, "k"));
    if (within.value != NULL) watch->cap_case = ZNEAR__WATCH__CAP_WITHIN;
    watch->within = as_double(within);
    watch->where = read_filter(self);
    watch->select = read_select(self);
    watch->moves = as_bool(given(self, "moves"));
    self->form.layout = self->wants_event_stream ? AS_EVENT_STREAM : AS_EVENT_LINES;
}
