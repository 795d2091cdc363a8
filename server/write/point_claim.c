#include "write/point_claim.h"

static const znear_text *copy_names(arena *arena, const znear_text *names, size_t count) {
    znear_text *copies = count > 0 ? ARENA_ARRAY(arena, znear_text, count) : NULL;
    for (size_t i = 0; copies != NULL && i < count; i++)
        copies[i] =
            (znear_text){names[i].size > 0 ? arena_copy(arena, names[i].bytes, names[i].size) : "", names[i].size};
    return copies;
}

point_claim *point_claim_new(const znear_claim_request *request, znear_change *row, mutation *mutation) {
    static const uint64_t no_id = 0;
    *row = (znear_change){ZNEAR_UPDATE,
                          1,
                          {&no_id},
                          request->point,
                          request->columns,
                          request->column_count,
                          request->ttl_ms,
                          request->expires_at,
                          .where = request->where,
                          .regions = request->region};
    mutation->type = MUTATION_WRITE;
    mutation->changes = row;
    mutation->change_count = 1;
    point_claim *self = znear_malloc(sizeof *self);
    if (self == NULL) return NULL;
    *self = (point_claim){
        {.k = request->k, .capped = request->capped, .within = request->within, .select = request->select},
        {.budget = SIZE_MAX},
        .dimension = mutation->dimension,
        .geo = mutation->geo};
    self->request.select.fields = copy_names(&self->names, request->select.fields, request->select.field_count);
    if (!self->names.failed) return self;
    point_claim_free(self);
    return NULL;
}

void point_claim_free(point_claim *self) {
    if (self == NULL) return;
    arena_release(&self->names);
    znear_results_release(&self->claimed);
    znear_free(self);
}

znear_status point_claim_plan(point_claim *self, engine_write *write, znear_index *index, int64_t now,
                              znear_watch watch) {
    znear_change *change = write->mutation.changes;
    znear_claim_request request = self->request;
    request.point = change->points;
    request.where = change->where;
    request.region = change->regions;
    request.columns = change->columns;
    request.column_count = change->column_count;
    request.ttl_ms = change->ttl_ms;
    request.expires_at = change->expires_at;
    request.watch = watch;
    znear_status status = znear_claim_plan(znear_live(index), &request, now, &self->claimed, change);
    if (status != ZNEAR_OK) return status;
    write->outcome.fates = ARENA_ARRAY(write->arena, uint8_t, change->count + 1);
    return write->outcome.fates != NULL ? ZNEAR_OK : ZNEAR_ENOMEM;
}
