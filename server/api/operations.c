#include "api/operations.h"

#include "api/ops/handlers.h"

static bool handle_unknown(call *call) {
    return FAIL(&call->error, INVALID, "the request names no operation");
}

const operation operations[] = {
    [0] = {"unknown", handle_unknown, RIGHTS_READ, ROUTE_SESSION},

    [OP(HELLO)] = {"hello", handle_hello, RIGHTS_NONE, ROUTE_SESSION},
    [OP(CREDIT)] = {"credit", handle_credit, RIGHTS_READ, ROUTE_SESSION, .pipelined = true},
    [OP(CANCEL)] = {"cancel", handle_cancel, RIGHTS_READ, ROUTE_SESSION, .pipelined = true},
    [OP(PING)] = {"ping", handle_ping, RIGHTS_READ, ROUTE_READY_NODE},

    [OP(NEAREST)] = {"nearest", handle_nearest, RIGHTS_READ, ROUTE_BY_DISTANCE, BATCHED_QUERIES},
    [OP(STREAM)] = {"stream", handle_stream, RIGHTS_READ, ROUTE_BY_DISTANCE, .streams = true},
    [OP(WITHIN)] = {"within", handle_within, RIGHTS_READ, ROUTE_BY_DISTANCE, .streams = true},
    [OP(GRAPH)] = {"graph", handle_graph, RIGHTS_READ, ROUTE_ONLY_SHARD, .streams = true},
    [OP(PAIRS)] = {"pairs", handle_pairs, RIGHTS_READ, ROUTE_ONLY_SHARD, .streams = true},
    [OP(RANGE)] = {"range", handle_range, RIGHTS_READ, ROUTE_BY_REGION, .streams = true},
    [OP(WATCH)] = {"watch", handle_watch, RIGHTS_READ, ROUTE_WATCH, .watches = true},
    [OP(GET)] = {"get", handle_get, RIGHTS_READ, ROUTE_BY_ID},
    [OP(LOCATE)] = {"locate", handle_locate, RIGHTS_READ, ROUTE_BY_POINT},
    [OP(INFO)] = {"info", handle_info, RIGHTS_READ, ROUTE_BY_INDEX, .stages = true},
    [OP(LIST)] = {"list", handle_list, RIGHTS_READ, ROUTE_BY_INDEX},
    [OP(BACKUP)] = {"backup", handle_backup, RIGHTS_READ, ROUTE_IN_TURN, .streams = true, .audited = true},
    [OP(CONTAINS)] = {"contains", handle_contains, RIGHTS_READ, ROUTE_FIRST_SHARD},
    [OP(SHOOT)] = {"shoot", handle_shoot, RIGHTS_READ, ROUTE_FIRST_SHARD},

    [OP(WRITE)] = {"write", handle_write, RIGHTS_WRITE, ROUTE_LOG, BATCHED_WRITES, .writes = true, .pipelined = true,
                   .stages = true},
    [OP(CLAIM)] = {"claim", handle_claim, RIGHTS_WRITE, ROUTE_CLAIM, .writes = true},
    [OP(CREATE)] = {"create", handle_create, RIGHTS_WRITE, ROUTE_LOG, .writes = true, .audited = true,
                    .pipelined = true, .stages = true},
    [OP(DROP)] = {"drop", handle_drop, RIGHTS_WRITE, ROUTE_LOG, .writes = true, .audited = true, .pipelined = true,
                  .stages = true},
    [OP(RENAME)] = {"rename", handle_rename, RIGHTS_WRITE, ROUTE_LOG, .writes = true, .audited = true,
                    .pipelined = true, .stages = true},
    [OP(ALTER)] = {"alter", handle_alter, RIGHTS_WRITE, ROUTE_LOG, .writes = true, .audited = true, .pipelined = true,
                   .stages = true},

    /* Its handler builds the polytope before it makes the job, so it waits for earlier writes as a read does. */
    [OP(CREATE_POLYTOPE)] = {"create_polytope", handle_create_polytope, RIGHTS_WRITE, ROUTE_CURRENT_NODE,
                             .writes = true, .audited = true},
};

const size_t operation_count = COUNT_OF(operations);
