#include "disk/replay.h"

typedef struct section {
    const section_head *head;
    bool has_requests; /* which may have been refused when they were new, and are then refused again */
    damage_handler damage;
    error *error;
} section;

static bool meet_damage(const section *section, const char *what) {
    return section->damage.meet(section->damage.context, what);
}

bool replay_look_ahead(replay *self, const section_head *head, const uint8_t *body, error *error) {
    const write_part *part = (const write_part *)body;
    if (head->type == SECTION_ABORT && head->size == sizeof(abort_record))
        bytes_append(&self->aborted, body, head->size);
    if (head->type == SECTION_PART && head->size >= sizeof *part && part->is_last)
        bytes_append(&self->finished, &part->first, sizeof part->first);
    return (!self->aborted.failed && !self->finished.failed) || FAIL_MEMORY(error);
}

/* ---- Records ---- */

/* The server did this in the background: reclaiming what expired, filling holes, and rebuilding. */
static void shrink_if_full(replay *self) {
    catalog *catalog = self->catalog;
    size_t held = catalog->needed + catalog->loose;
    self->shrunk_to = MIN(self->shrunk_to, held);
    if (catalog->max_bytes == 0 || held <= catalog->max_bytes || held <= self->shrunk_to + self->shrunk_to / 16) return;
    catalog_shrink(catalog, MAX(self->reclaim_until, 1));
    self->shrunk_to = catalog->needed + catalog->loose;
}

static bool apply_mutation(replay *self, const section *section, const uint8_t *encoded, size_t size) {
    mutation mutation;
    znear_outcome outcome = {0};
    error refusal;
    arena_reset(&self->arena, SIZE_MAX);
    if (!mutation_decode(encoded, size, &self->arena, &mutation))
        return self->arena.failed ? FAIL_MEMORY(section->error) : meet_damage(section, "a record is malformed");
    bool applied = catalog_apply(self->catalog, &mutation, section->head->time, znear_replay, &outcome, &refusal);
    shrink_if_full(self);
    if (!applied && refusal.code == CODE(NO_MEMORY)) return FAIL_MEMORY(section->error);
    if (section->has_requests) return true;
    if (!applied) return meet_damage(section, refusal.message);
    return outcome.applied == mutation_rows(&mutation) ||
           meet_damage(section, "a write names a point that is not there");
}

static bool was_aborted(replay *self, uint64_t sequence, uint64_t position) {
    const abort_record *notes = (const abort_record *)self->aborted.data;
    for (; self->aborted_passed < self->aborted.size / sizeof *notes; self->aborted_passed++) {
        const abort_record *note = &notes[self->aborted_passed];
        if (note->sequence > sequence || (note->sequence == sequence && note->position >= position))
            return note->sequence == sequence && note->position == position;
    }
    return false;
}

/* Sets *used to the bytes of the whole mutations. */
static bool apply_mutations(replay *self, const section *section, const uint8_t *data, size_t size, size_t *used) {
    *used = 0;
    for (size_t position = 0, each; *used < size && (each = mutation_size(data + *used, size - *used)) > 0;
         position++) {
        bool skipped = section->has_requests && was_aborted(self, section->head->sequence, position);
        if (!skipped && !apply_mutation(self, section, data + *used, each)) return false;
        *used += each;
    }
    return true;
}

static bool apply_body(replay *self, const section *section, const uint8_t *body) {
    size_t used;
    return apply_mutations(self, section, body, section->head->size, &used) &&
           (used == section->head->size || meet_damage(section, "a record is malformed"));
}

/* ---- Writes in parts ---- */

static bool is_finished(replay *self, uint64_t first) {
    const uint64_t *finished = (const uint64_t *)self->finished.data;
    size_t count = self->finished.size / sizeof *finished;
    while (self->finished_passed < count && finished[self->finished_passed] < first) self->finished_passed++;
    return self->finished_passed < count && finished[self->finished_passed] == first;
}

/* No other write touches the index until the last part, so each mutation is applied as soon as it is whole. */
static bool apply_part(replay *self, const section *section, const uint8_t *body) {
    const write_part *part = (const write_part *)body;
    bytes *unapplied = &self->unapplied;
    if (section->head->size < sizeof *part) return meet_damage(section, "a part has no head");
    if (!is_finished(self, part->first)) return true;
    if (part->first == section->head->sequence) {
        self->first_part = part->first;
        unapplied->size = 0;
    }
    if (part->first != self->first_part) return meet_damage(section, "the first part of a write is missing");
    bytes_append(unapplied, part + 1, section->head->size - sizeof *part);
    if (unapplied->failed) return FAIL_MEMORY(section->error);
    size_t used;
    if (!apply_mutations(self, section, unapplied->data, unapplied->size, &used)) return false;
    bytes_drop_front(unapplied, used);
    if (!part->is_last) return true;
    bool whole = unapplied->size == 0;
    bytes_release(unapplied);
    return whole || meet_damage(section, "a record is malformed");
}

/* ---- Time ---- */

static bool apply_time(replay *self, const section *section, const uint8_t *body) {
    const section_head *head = section->head;
    if (head->size != sizeof(int64_t)) return meet_damage(section, "a time is malformed");
    int64_t time = *(const int64_t *)body;
    self->reclaim_until = MIN(time, head->time);
    if (head->type == SECTION_TICK) return true;
    error refusal;
    self->time = head->time;
    if (catalog_rewind(self->catalog, time, head->time, &refusal)) return true;
    return refusal.code == CODE(NO_MEMORY) ? FAIL_MEMORY(section->error) : meet_damage(section, refusal.message);
}

bool replay_section(replay *self, file_type file, const section_head *head, const uint8_t *body, damage_handler damage,
                    error *error) {
    section section = {head, file == FILE_LOG && head->type == SECTION_MUTATIONS, damage, error};
    self->time = MAX(self->time, head->time);
    if (head->type == SECTION_MUTATIONS) self->reclaim_until = head->time;
    switch (head->type) {
    case SECTION_MUTATIONS:
    case SECTION_EFFECTS: return apply_body(self, &section, body);
    case SECTION_PART: return apply_part(self, &section, body);
    case SECTION_TICK:
    case SECTION_REWIND: return apply_time(self, &section, body);
    default: return true;
    }
}

void replay_release(replay *self) {
    bytes_release(&self->aborted);
    bytes_release(&self->finished);
    bytes_release(&self->unapplied);
    arena_release(&self->arena);
}
