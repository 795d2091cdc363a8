/* Building a polytope, and asking it about points and rays. */
#include <limits.h>

#include "api/decode.h"
#include "api/ops/handlers.h"
#include "api/reply.h"
#include "base/memory.h"

enum { QUICK_POINTS = 4096, QUICK_RAYS = 256 };

static bool decode_polytope(const Znear__Polytope *given, znear_polytope_config *config, error *error) {
    size_t width = (size_t)given->dimension + 1;
    if (given->n_halfspaces % width != 0)
        return FAIL(error, INVALID, "a halfspace in %u dimensions has %zu numbers, but %zu are given in all",
                    given->dimension, width, given->n_halfspaces);
    if (given->n_halfspaces * sizeof(double) > MAX_HALFSPACE_BYTES)
        return FAIL(error, LIMIT, "a polytope's halfspaces take at most %d bytes", MAX_HALFSPACE_BYTES);
    *config = (znear_polytope_config){(int)MIN(given->dimension, INT_MAX), given->halfspaces,
                                      given->n_halfspaces / width, given->eps, (int)MIN(given->facets, INT_MAX)};
    return true;
}

static bool build(call *call, znear_polytope_config config, znear_polytope **built) {
    config.max_bytes = MAX(database_room(call->database), 1);
    config.watch = time_budget_watch(call->time_budget);
    memory_priority before = memory_set_priority(MEMORY_BULK);
    znear_status status = znear_polytope_new(&config, built);
    memory_set_priority(before);
    if (status != ZNEAR_ENOMEM) return check_status(status, &call->error);
    return FAIL(&call->error, NO_MEMORY, "there is no room within --max-memory: %s", znear_error());
}

/* Only a polytope that has been built is logged, so neither the write path nor recovery meets a costly refusal. */
bool handle_create_polytope(call *call) {
    znear_polytope_config config;
    znear_polytope *built;
    if (!catalog_has_place_for(&call->database->catalog, text_of_binary(call->request->index), &call->error) ||
        !decode_polytope(call->request->create_polytope, &config, &call->error) || !may_run_here(call, false) ||
        !build(call, config, &built))
        return false;
    znear_polytope_info info;
    znear_polytope_describe(built, &info);
    if (!make_job(call, &(mutation){.type = MUTATION_POLYTOPE, .polytope = info.config})) {
        znear_polytope_free(built);
        return false;
    }
    call->job->built = built;
    call->job->growth = info.bytes;
    return true;
}

/* Points or directions, and the polytope that they are for. */
typedef struct polytope_query {
    const znear_polytope *polytope;
    size_t dimension;
    const double *vectors;
    size_t count;
} polytope_query;

static bool suits(const polytope_query *query, const char *what, size_t dimension, error *error) {
    return dimension == query->dimension ||
           FAIL(error, INVALID, "%s has %zu coordinates, but the polytope has %zu", what, dimension, query->dimension);
}

static bool begin(call *call, const Znear__Points *given, const char *what, polytope_query *query) {
    const lease *lease = &call->workspace->lease;
    decoder decoder = decoder_for(call);
    if (!lease_named(call) || !entry_check_type(lease->entry, ENTRY_POLYTOPE, &call->error) ||
        !decode_points(&decoder, given, &query->vectors, &query->count))
        return false;
    znear_polytope_info info;
    znear_polytope_describe(query->polytope = lease->entry->polytope, &info);
    query->dimension = (size_t)info.config.dimension;
    if (decoder.geo) return FAIL(&call->error, INVALID, "a polytope takes coordinates, not lat and lon");
    return query->count == 0 || suits(query, what, decoder.dimension, &call->error);
}

/* An answer is smaller than its question, or not much larger, so it is within the arena's budget. */
static void *answer_room(call *call, size_t count, size_t item_size) {
    return arena_allocate(&call->workspace->arena, MAX(count, 1) * item_size);
}

bool handle_contains(call *call) {
    polytope_query query;
    if (!begin(call, call->request->contains, "a point", &query) || !may_run_here(call, query.count <= QUICK_POINTS))
        return false;
    uint8_t *inside = answer_room(call, query.count, sizeof *inside);
    if (inside == NULL) return FAIL_MEMORY(&call->error);
    if (!check_status(znear_polytope_contains(query.polytope, query.vectors, query.count, inside), &call->error))
        return false;
    reply_membership(target_of(call), inside, query.count);
    return true;
}

bool handle_shoot(call *call) {
    const Znear__Rays *given = call->request->shoot;
    polytope_query query;
    if (!begin(call, given->directions, "a direction", &query) ||
        !suits(&query, "the origin", given->n_origin, &call->error) || !may_run_here(call, query.count <= QUICK_RAYS))
        return false;
    double *distances = answer_room(call, query.count, sizeof *distances);
    uint32_t *halfspaces = answer_room(call, query.count, sizeof *halfspaces);
    if (distances == NULL || halfspaces == NULL) return FAIL_MEMORY(&call->error);
    znear_rays rays = {given->origin, query.vectors, query.count, time_budget_watch(call->time_budget)};
    if (!check_status(znear_polytope_shoot(query.polytope, &rays, distances, halfspaces), &call->error)) return false;
    reply_exits(target_of(call), distances, halfspaces, query.count);
    return true;
}
