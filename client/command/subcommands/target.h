/* Connects to the server, finds the index that a subcommand works on, and reads points and ids to suit that index. */
#pragma once

#include "arguments/command_line.h"

znear_client *connect_to_server(const arguments *arguments);

/* An index on the server. */
typedef struct target_index {
    znear_client *client;
    const char *name;
    znear_client_index index;
    bool geo;
    bool staged; /* the client's calls are for a new index, which is to replace this one */
} target_index;

static inline bool is_polytope(const znear_client_index *index) {
    return index->polytope.halfspaces > 0;
}

static inline const char *row_noun(const target_index *target) {
    return target->index.config.zones ? "zone" : "point";
}

/* Connects, and describes the index that the first word names. Ends the command if there is none. */
target_index open_target(const arguments *arguments);

/* As open_target(), but returns false if there is no such index; the client and the name are set regardless. */
bool find_target(const arguments *arguments, target_index *found);

znear_client_points parse_point(const target_index *target, const char *word);
znear_client_ids parse_ids(const target_index *target, const char *const *words, size_t count);
