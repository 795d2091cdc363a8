/* Errands: a question for each of several shards, put to all at once. This node's own shard is asked directly. */
#pragma once

#include "cluster/node.h"

typedef struct errand {
    bytes question;
    uint64_t node, cursor; /* who answered, and the stream that is open there */

    bool failed;
    error error;
    answer_head head;
    bytes body;                /* borrowed from `answer` */
    const Znear__Reply *reply; /* the body, if the question asks for one; never an error */

    bytes answer;
    arena arena;
    exchange exchange;
} errand;

/* One for every shard; NULL if memory ran out. */
errand *errands_new(const node *node);

/* Ends their streams. Accepts NULL. */
void errands_free(node *node, errand *errands);

/* Starts a new question, and returns it for the caller to append the body. */
bytes *errand_begin(errand *errand, question_head head);

/* Makes the question an ASK_REQUEST. `credit` is for the first reply of a stream. */
void errand_request(errand *errand, const Znear__Request *request, uint64_t credit);

/* A read is tried on other nodes of its shard, and orders are if they certainly did not reach the log. Returns false,
 * with the lowest shard's error, if any failed. */
bool errands_run(node *node, errand *errands, shard_set shards, patience patience, error *error);

/* Sends ASK_KEEP or ASK_CLOSE about every open stream, and waits for nothing. */
void errands_tell(node *node, errand *errands, question_type type);

/* Whether the shard has a node that was ready a moment ago. */
bool shard_is_ready(node *node, size_t shard, error *error);
