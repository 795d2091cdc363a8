/* From callers' arguments to the parts of a request, which borrow from them and from the arena. A lack of memory
 * shows in arena->failed, and any result may then be NULL. */
#pragma once

#include "frame.h"
#include "status.h"
#include "zones.h"

/* A new, empty message in the arena, or NULL. */
#define NEW_MESSAGE(arena, Type, TYPE)                                                                                 \
    ((Znear__##Type *)arena_copy(arena, &(Znear__##Type)ZNEAR__##TYPE##__INIT, sizeof(Znear__##Type)))

static inline size_t points_dimension(znear_client_points points) {
    return points.geo ? 2 : points.dimension;
}

static inline size_t change_rows(const znear_client_change *change) {
    bool deletes = change->action == ZNEAR_CLIENT_DELETE || change->action == ZNEAR_CLIENT_DELETE_WHERE;
    size_t rows = change->ids.count > change->points.count ? change->ids.count : change->points.count;
    return rows > 0 || deletes ? rows : regions_count(&change->regions);
}

Znear__Points *encode_points(znear_client_points points, arena *arena);
Znear__Polytope *encode_polytope(const znear_client_polytope *polytope, arena *arena);
Znear__Rays *encode_rays(znear_client_points origin, znear_client_points directions, arena *arena);
Znear__Config *encode_config(const znear_client_config *config, arena *arena);
Znear__Alter *encode_alteration(const znear_client_alteration *alteration, arena *arena);
Znear__Write *encode_write(const znear_client_change *changes, size_t count, arena *arena);
Znear__Get *encode_get(znear_client_ids ids, const znear_client_select *select, arena *arena);
Znear__Nearest *encode_query(const znear_client_query *query, arena *arena);
Znear__Claim *encode_claim(const znear_client_claim_request *claim, arena *arena);
Znear__Range *encode_range(const znear_client_range *range, arena *arena);
Znear__Range *encode_total(const znear_client_range *range, znear_client_aggregate aggregate, const char *field,
                           arena *arena);
Znear__Regions *encode_regions(const znear_client_regions *regions, arena *arena);
Znear__Locate *encode_locate(const znear_client_locate_query *query, arena *arena);
Znear__Watch *encode_watch(const znear_client_watch_query *query, arena *arena);

/* These refuse arguments that would be encoded as a different, valid request. */
status check_points(znear_client_points points);
status check_query(const znear_client_query *query);
status check_filter(const znear_client_filter *filter);
status check_regions(const znear_client_regions *regions);
status check_range(const znear_client_range *range);
status check_total(const znear_client_range *range, znear_client_aggregate aggregate);
status check_watch(const znear_client_watch_query *query);
status check_change(const znear_client_change *change);
