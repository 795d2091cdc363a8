/* The k nearest of all shards, kept from the events of each shard's own k nearest. No sockets and no threads. */
#pragma once

#include "api/reply.h"

/* Events that wait to be sent. Each is a byte for its kind, one for its cause, and the frame of a Reply with its row.
 */
typedef struct event_log {
    bytes data;
    size_t offset; /* of the next to be sent */
} event_log;

/* Starts as {k, moves}. */
typedef struct top_k {
    size_t k;
    bool moves;
    struct candidate **by_id; /* the members of every shard's watch */
    size_t count, capacity;
    size_t candidate_bytes;
    bytes exits; /* as in an event_log, of members that their shards have given up since the last top_k_settle() */
} top_k;

/* Takes in one shard's events, which include moves. After a failure of these two it can only be released. */
bool top_k_take(top_k *top, const znear_events *events, row_shape shape, error *error);

/* Appends the changes in the merged answer since the last call, exits first. */
bool top_k_settle(top_k *top, event_log *log, error *error);

size_t top_k_bytes(const top_k *top);
void top_k_release(top_k *top);

/* Sets the rows, kinds and causes to the next events, as many as have the same columns. They borrow from the arena. */
bool event_log_next(event_log *log, row_shape shape, arena *arena, znear_events *events, error *error);
