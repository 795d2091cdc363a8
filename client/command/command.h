/* The commands, and what they share: the connection, and reading points, ids and filters from arguments. */
#pragma once

#include "arguments.h"
#include "names.h"

/* Returns the exit status. */
typedef int command_function(const arguments *arguments);

command_function run_create, run_drop, run_list, run_info, run_ping, run_backup, run_load, run_bench;
command_function run_put, run_update, run_get, run_delete, run_nearest, run_stream, run_range, run_export;
command_function run_polytope_create, run_polytope_contains, run_polytope_shoot;

znear_client *connect_to_server(const arguments *arguments);

/* An index on the server. */
typedef struct target_index {
    znear_client *client;
    const char *name;
    znear_client_index index;
    bool geo;
} target_index;

static inline bool is_polytope(const znear_client_index *index) {
    return index->polytope.halfspaces > 0;
}

/* The index that the first word names. */
target_index open_target(const arguments *arguments);

/* The same, but false if there is no such index; the client and the name are set regardless. */
bool find_target(const arguments *arguments, target_index *found);

#define TUNING (WITH(EPS) | WITH(FACETS) | WITH(TREES) | WITH(VARIANT) | WITH(RECALL))

extern const char *const variant_names[3];

/* From --geo, --dim, --metric, --ids, --field, --kind and TUNING. */
znear_client_config config_from_options(const arguments *arguments);

static inline const char *default_kind(size_t dimension) {
    return dimension > MAX_MORTON_DIMENSION ? "auto" : "morton";
}

/* As --metric takes it. */
const char *describe_metric(const znear_client_config *config);

/* Such as "geo" or "3-D l2". */
const char *describe_space(const znear_client_config *config);

znear_client_points parse_point(const target_index *target, const char *word);
znear_client_ids parse_ids(const target_index *target, const char *const *words, size_t count);

/* The expression in an option, with the values of the BINDING options. */
znear_client_filter parse_filter(const arguments *arguments, option option);
