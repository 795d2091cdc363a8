/* This node's answers about its own shard, the same whether it asks itself or another node does. */
#pragma once

#include "cluster/replica.h"

typedef enum question_type {
    ASK_REQUEST = 1, /* a packed Request that changes nothing -> the frame of its first Reply */
    ASK_MORE,        /* of the cursor -> the frame of its next Reply */
    ASK_KEEP,        /* the cursor is still wanted */
    ASK_CLOSE,       /* it is not */
    ASK_SUBMIT,      /* orders -> results */
    ASK_DEFINITIONS, /* an index's name, EVERY_INDEX, or nothing -> a listing, stamped with the catalog's version */
} question_type;

#define EVERY_INDEX "*"

typedef struct question_head {
    uint32_t type, stale;
    uint64_t cursor, credit;
    int64_t timeout_us;
} question_head;

/* With a code, what follows is a sentence. */
typedef struct answer_head {
    uint32_t code, not_ready;
    uint64_t stamp;  /* equal in shards that agree on what the request is about: an index, or the whole catalog */
    uint64_t cursor; /* of a stream that has more */
    uint32_t dimension, geo;
} answer_head;

typedef struct desk {
    replica *replica;
    atomic_bool closing;
    pthread_mutex_t lock;
    struct cursor *cursors; /* those not in use */
    uint64_t last_cursor;
} desk;

/* Fills the empty `answer`; check answer->failed. The question is aligned to 8. */
void desk_answer(desk *desk, bytes question, const atomic_bool *abandoned, bytes *answer);

/* Ends the streams that are idle or pin too much. */
void desk_review(desk *desk);

void desk_destroy(desk *desk);
