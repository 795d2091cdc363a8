/* From arguments to the parts that several requests have. What is wrong with their values is for the handlers to say;
 * only what the protocol could not express is refused here. */
#pragma once

#include "catalog/catalog.h"
#include "http/json/arguments.h"
#include "http/json/json_sink.h"

/* One request on its way from JSON to the protocol. */
typedef struct translation {
    reader reader;
    json_t *arguments;
    argument path_id;
    znear_text token;
    bool wants_event_stream;
    bool geo, text_ids; /* of the index: the protocol has separate columns for these, and JSON has not */
    bool zones;         /* the index is a zone set */
    catalog *catalog;
    znear_text patterns; /* of the names that the token covers */
    bool in_change;      /* of a mixed batch, ... */
    size_t change;       /* ... and which one, for a refusal to name */
    size_t filter_bytes; /* of all the changes so far */
    Znear__Request request;
    form form;
} translation;

#define NEW_MESSAGE(self, name) reader_message(&(self)->reader, &znear__##name##__descriptor)

static inline argument given(translation *self, const char *name) {
    return take(&self->reader, self->arguments, name);
}

/* False if the catalog has no index or zone set of that name that the token covers. */
bool find_config(translation *self, znear_text name, znear_config *config, error *error);

/* A list of just this value; of none, if it was not given. */
argument list_of_one(argument value);

/* What is given under either name, as a list. Under the second it is one already, and makes the answer a batch. */
argument one_or_many(translation *self, const char *one, const char *many);

double *read_numbers(argument list, size_t *count);
ProtobufCBinaryData *read_texts(argument list);

/* Lists of equally many numbers, one after another. */
double *read_table(argument rows, size_t *width);

/* These are NULL if nothing is given. */
Znear__Points *read_points(translation *self, argument list);
Znear__Filter *read_filter(translation *self);
Znear__Filter *read_zones_filter(translation *self, znear_text set);
Znear__Select *read_select(translation *self);
Znear__Regions *read_regions(translation *self);

/* The region of a search by distance. `eps` is the search's own. */
Znear__Regions *read_confine(translation *self);

/* The regions of zones, from objects that each have the arguments of one. */
Znear__Regions *read_zone_regions(translation *self, argument list);

/* The arguments of a search from these points. */
Znear__Nearest *read_search(translation *self, argument points);

typedef struct id_lists {
    size_t number_count, text_count;
    uint64_t *numbers;
    ProtobufCBinaryData *texts;
} id_lists;

id_lists read_ids(translation *self, argument list);

/* For a Get or a Change. */
#define SET_IDS(message, lists)                                                                                        \
    do {                                                                                                               \
        (message)->n_ids = (lists).number_count;                                                                       \
        (message)->ids = (lists).numbers;                                                                              \
        (message)->n_text_ids = (lists).text_count;                                                                    \
        (message)->text_ids = (lists).texts;                                                                           \
    } while (0)

/* ---- One for each route ---- */

typedef void translator(translation *self);

translator translate_server, translate_list, translate_info, translate_create, translate_drop, translate_rename,
    translate_alter;
translator translate_get, translate_nearest, translate_stream, translate_range, translate_total;
translator translate_within, translate_self_join, translate_watch, translate_locate;
translator translate_put, translate_update, translate_delete, translate_write, translate_claim;
translator translate_create_polytope, translate_contains, translate_shoot;
