#include "write/effects.h"

enum { MUTATION_BYTES = 1 << 20, MUTATION_CHANGES = 1024, DELETED_PER_CHANGE = 4096 };

bool effects_equal_request(const engine_write *write) {
    const mutation *mutation = &write->mutation;
    for (const znear_change *change = mutation->changes; change != mutation->changes + mutation->change_count; change++)
        if (change->action == ZNEAR_DELETE_WHERE || change_lacks_ids(change) || change_has_conditions(change))
            return false;
    return write->row_errors == NULL && write->outcome.applied > 0 && write->outcome.applied == mutation_rows(mutation);
}

/* One mutation being put together. */
typedef struct builder {
    effects *effects;
    arena *arena;
    znear_change *changes;
    size_t count, room, bytes;
} builder;

/* ---- Rows ---- */

static size_t row_bytes(const znear_change *change, size_t dimension, size_t row) {
    size_t bytes = 16 + 8 * dimension + (change->ids.texts != NULL ? change->ids.texts[row].size : 0);
    if (change->row_regions != NULL) bytes += 64 + 8 * dimension + 20 * change->row_regions[row].polygons.vertex_count;
    for (size_t i = 0; i < change->column_count; i++)
        bytes += 9 + (change->columns[i].type == ZNEAR_TEXT ? change->columns[i].texts[row].size : 0);
    return bytes;
}

/* An id counts up with its row, also past rows that are skipped. */
static const uint64_t *make_ids(builder *self, size_t first, size_t count) {
    uint64_t *ids = ARENA_ARRAY(self->arena, uint64_t, count);
    for (size_t i = 0; ids != NULL && i < count; i++) ids[i] = self->effects->next_id + first + i;
    return ids;
}

static void note_ids(effects *effects, const znear_change *run) {
    for (size_t i = 0; effects->knows_next_id && run->ids.numbers != NULL && i < run->count; i++)
        effects->highest_put = MAX(effects->highest_put, run->ids.numbers[i] + (run->ids.numbers[i] < UINT64_MAX));
}

/* Adds the next run of rows that apply. Returns whether the change has more rows. */
static bool add_rows(builder *self, const znear_change *change) {
    effects *effects = self->effects;
    size_t dimension = effects->write->mutation.dimension;
    const uint8_t *fates = effects->write->outcome.fates + effects->earlier_rows;
    if (change_lacks_ids(change) && !effects->knows_next_id) {
        effects->knows_next_id = true;
        effects->next_id = effects->write->outcome.first_id;
    }
    while (effects->row < change->count && fates[effects->row] != ZNEAR_APPLIED) effects->row++;
    size_t first = effects->row;
    while (effects->row < change->count && fates[effects->row] == ZNEAR_APPLIED && self->bytes < MUTATION_BYTES)
        self->bytes += row_bytes(change, dimension, effects->row++);
    if (effects->row == first) return effects->row < change->count;

    znear_change *run = &self->changes[self->count++];
    change_slice(change, dimension, first, effects->row - first, self->arena, run);
    if (change_lacks_ids(change)) run->ids.numbers = make_ids(self, first, run->count);
    run->if_absent = false;
    run->where = (znear_filter){0};
    run->if_newer = (znear_text){0};
    run->if_at = NULL;
    self->bytes += change->column_count * ZNEAR_MAX_NAME_BYTES;
    if (znear_action_inserts(change->action)) note_ids(effects, run);
    return effects->row < change->count;
}

/* Adds the next of the ids that a region or filter deletes. Returns whether it may have more. */
static bool add_deleted(builder *self) {
    effects *effects = self->effects;
    size_t most = MIN(DELETED_PER_CHANGE, effects->write->outcome.applied);
    void *room = arena_allocate(self->arena, most * sizeof(znear_text));
    if (room == NULL) return false;
    size_t count = znear_deleted(effects->index, effects->change, effects->row, most, room, room);
    znear_change deletion = {ZNEAR_DELETE, count, effects->text_ids ? (znear_ids){.texts = room} : (znear_ids){room}};
    for (size_t i = 0; i < count; i++) self->bytes += row_bytes(&deletion, 0, i);
    if (count > 0) self->changes[self->count++] = deletion;
    effects->row += count;
    return count > 0 && count == most;
}

/* ---- Records ---- */

static void go_to_next_change(effects *self) {
    self->earlier_rows += self->write->mutation.changes[self->change].count;
    self->next_id = MAX(self->next_id, self->highest_put);
    self->change++;
    self->row = 0;
}

bool effects_append_next(effects *self, arena *arena, bytes *out) {
    const mutation *given = &self->write->mutation;
    size_t room = MIN(self->write->outcome.applied, MUTATION_CHANGES);
    if (room == 0 || self->change == given->change_count) return false;
    arena_reset(arena, SIZE_MAX);
    builder made = {self, arena, ARENA_ARRAY(arena, znear_change, room), .room = room};
    while (self->change < given->change_count && made.count < made.room && made.bytes < MUTATION_BYTES &&
           !arena->failed) {
        const znear_change *change = &given->changes[self->change];
        if (!(change->action == ZNEAR_DELETE_WHERE ? add_deleted(&made) : add_rows(&made, change)))
            go_to_next_change(self);
    }
    out->failed |= arena->failed;
    if (made.count == 0 || out->failed) return false;
    mutation_encode(&(mutation){MUTATION_WRITE, given->index, .changes = made.changes, .change_count = made.count,
                                .dimension = given->dimension, .geo = given->geo},
                    out);
    return !out->failed;
}
