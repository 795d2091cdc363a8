#include "output/event_listing.h"

#include <errno.h>

#include "base/column_names.h"
#include "base/values.h"
#include "output/listing.h"

/* A table cannot wait for later events to learn how wide its columns are. */
enum { VALUE_WIDTH = 9 };

static const char *const KINDS[] = {"enter", "exit", "move"};
static const char *const CAUSES[] = {NULL, "moved", "changed", "deleted", "expired", "displaced"};

/* ---- Columns ---- */

static void add_column(const event_listing *listing, const char *name, size_t width, bool numeric) {
    printer_add_column(listing->printer, name);
    printer_widen_column(listing->printer, width, numeric);
}

static void add_field(event_listing *listing, const char *name, znear_client_type type) {
    listing->fields = grow_array(listing->fields, &listing->field_capacity, listing->field_count + 1, sizeof(char *));
    listing->fields[listing->field_count++] = copy_text(znear_client_text_of(name));
    if (!printer_takes_columns(listing->printer)) {
        note("the index has a new field, %s, for which the header has no column; --format json shows such fields",
             name);
        return;
    }
    add_column(listing, name, VALUE_WIDTH, type != ZNEAR_CLIENT_TEXT);
    listing->shown_fields++;
}

event_listing event_listing_new(const target_index *target, printer *printer, bool distances) {
    const znear_client_config *config = &target->index.config;
    event_listing listing = {target, printer, distances};
    add_column(&listing, "event", strlen("synced"), false);
    add_column(&listing, "id", VALUE_WIDTH, !config->text_ids);
    add_column(&listing, "zone", 0, false);
    add_column(&listing, "cause", strlen("displaced"), false);
    add_column(&listing, "distance", 0, true);
    for (size_t axis = 0; axis < config->dimension; axis++)
        add_column(&listing, axis_name(axis, target->geo), VALUE_WIDTH, true);
    for (size_t i = 0; i < config->field_count; i++)
        add_field(&listing, config->fields[i].name, config->fields[i].type);
    return listing;
}

/* Fields mostly come in the order of the columns, so the search starts at `hint`. */
static size_t find_field(const event_listing *listing, const char *name, size_t hint) {
    for (size_t tried = 0; tried < listing->field_count; tried++) {
        size_t at = (hint + tried) % listing->field_count;
        if (strcmp(listing->fields[at], name) == 0) return at;
    }
    return SIZE_MAX;
}

static void add_new_fields(event_listing *listing, const znear_client_event *event) {
    for (size_t i = 0; i < event->field_count; i++)
        if (find_field(listing, event->fields[i].name, i) == SIZE_MAX)
            add_field(listing, event->fields[i].name, event->fields[i].value.type);
}

/* ---- Rows ---- */

static void print_value(printer *printer, const znear_client_value *value) {
    switch (value != NULL ? value->type : ZNEAR_CLIENT_NULL) {
    case ZNEAR_CLIENT_UINT: print_id(printer, value->unsigned_integer); break;
    case ZNEAR_CLIENT_INT: print_int(printer, value->integer); break;
    case ZNEAR_CLIENT_DOUBLE: print_double(printer, value->real); break;
    case ZNEAR_CLIENT_TEXT: print_text(printer, value->text); break;
    default: print_absent(printer);
    }
}

static void print_word(printer *printer, const char *word) {
    word != NULL ? print_text(printer, znear_client_text_of(word)) : print_absent(printer);
}

/* `values` has room for every field. */
static void print_event(const event_listing *listing, const znear_client_event *event,
                        const znear_client_value **values) {
    printer *printer = listing->printer;
    require_same_index(event->dimension == listing->target->index.config.dimension);
    print_word(printer, KINDS[event->kind]);
    print_value(printer, &event->id);
    print_value(printer, &event->zone);
    print_word(printer, CAUSES[event->cause]);
    listing->distances ? print_rounded(printer, event->distance, listing->target->geo ? 1 : -1) : print_absent(printer);
    print_point(printer, event->point, event->dimension);
    for (size_t i = 0; i < listing->field_count; i++) values[i] = NULL;
    for (size_t i = 0; i < event->field_count; i++)
        values[find_field(listing, event->fields[i].name, i)] = &event->fields[i].value;
    for (size_t i = 0; i < listing->shown_fields; i++) print_value(printer, values[i]);
}

static void print_synced(const event_listing *listing) {
    enum { BEFORE_POINT = 4 }; /* id, zone, cause and distance */

    print_word(listing->printer, "synced");
    size_t blanks = BEFORE_POINT + listing->target->index.config.dimension + listing->shown_fields;
    while (blanks-- > 0) print_absent(listing->printer);
}

void event_listing_add(event_listing *listing, const znear_client_part *part) {
    for (size_t i = 0; i < part->count; i++) add_new_fields(listing, &part->events[i]);
    const znear_client_value **values = allocate(listing->field_count, sizeof(const znear_client_value *));
    for (size_t i = 0; i < part->count; i++) print_event(listing, &part->events[i], values);
    free(values);
    if (part->synced) print_synced(listing);
    printer_finish(listing->printer);
    if (fflush(stdout) != 0) fail("cannot write the output: %s", strerror(errno));
}
