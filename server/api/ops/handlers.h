/* The handlers that operations.c lists, and what a cluster shares with them. */
#pragma once

#include "api/call.h"

handler handle_hello, handle_ping, handle_credit, handle_cancel;
handler handle_nearest, handle_stream, handle_get, handle_range, handle_info, handle_list, handle_backup;
handler handle_within, handle_graph, handle_pairs, handle_watch, handle_locate;
handler handle_write, handle_claim, handle_create, handle_drop, handle_rename, handle_alter;
handler handle_create_polytope, handle_contains, handle_shoot;

#define NO_ORIGIN "no point has the id to search from"

/* The token that continues the call's paged search behind a row that any shard may have found. */
bool make_page_token(call *call, double distance, znear_ids id, char token[ZNEAR_MAX_TOKEN_BYTES], size_t *size);
