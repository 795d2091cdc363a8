/* The table of operations: all that sessions, front ends, metrics and the cluster need to know about a request. */
#pragma once

#include "api/call.h"
#include "api/tokens.h"

#define OP(name) ZNEAR__REQUEST__OP_##name

/* How requests of one shape are handled together; see request_batch.h. */
typedef enum batching { NOT_BATCHED, BATCHED_QUERIES, BATCHED_WRITES } batching;

/* Where a cluster serves the request. */
typedef enum routing {
    ROUTE_SESSION,      /* it concerns only the client's own session */
    ROUTE_LOG,          /* the handler makes a job here, which goes to the logs of its shards */
    ROUTE_CLAIM,        /* a search of all shards, and then an update of those that still match */
    ROUTE_READY_NODE,   /* here, if the node is ready */
    ROUTE_CURRENT_NODE, /* here, once the node has caught up with its shard's log */
    ROUTE_FIRST_SHARD,  /* shard 0, which holds the polytopes */
    ROUTE_ONLY_SHARD,   /* it needs all the points in one place, so a cluster of several shards refuses it */
    ROUTE_BY_ID,        /* the shards that hold the ids */

    ROUTE_BY_DISTANCE, /* all shards, whose rows are merged nearest first */
    ROUTE_BY_REGION,   /* all shards, whose rows or totals are merged for each region */
    ROUTE_BY_POINT,    /* all shards, whose zones are merged by id for each point */
    ROUTE_BY_INDEX,    /* all shards, whose descriptions are added up for each index */
    ROUTE_WATCH,       /* all shards, whose events are merged */
    ROUTE_IN_TURN,     /* all shards, whose answers are sent one after another */
} routing;

typedef struct operation {
    const char *name; /* as in znear.proto, the metrics and the log */
    handler *handle;
    rights needs;
    routing routing;
    batching batching;
    bool writes;
    bool streams;   /* it may open a stream */
    bool watches;   /* it opens a watch */
    bool audited;   /* the log says who asked for it */
    bool pipelined; /* it does not wait for the session's earlier writes */
    bool stages;    /* it may be for a staged index */
} operation;

/* By Request's op_case. The row for 0 stands for a request that names no operation, and refuses it. */
extern const operation operations[];
extern const size_t operation_count;

/* The row for 0 if there is no such operation. */
static inline const operation *operation_of(size_t op) {
    return &operations[op < operation_count && operations[op].name != NULL ? op : 0];
}
