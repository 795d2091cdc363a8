/* Logging a long job, in parts if it is large. */
#include "write/long/long_write.h"

/* Its effects may be well over a part. */
static bool is_large(const long_write *self) {
    size_t applied = self->write.outcome.applied, deleted = applied - MIN(self->job->rows, applied);
    size_t id_bytes = deleted > 0 && self->entry->info.config.text_ids ? ZNEAR_MAX_ID_BYTES : sizeof(uint64_t);
    return self->storage != NULL && self->job->size + deleted * id_bytes > PART_BYTES;
}

bool begin_commit(long_write *self) {
    if (is_late(self)) return FAIL_TIMEOUT(&self->error);
    if (!is_large(self)) return pthread_rwlock_rdlock(&self->path->commit_gate) == 0;
    self->has_parts_lock = fair_lock_take_watching(&self->path->parts_lock, HOLD_LONG, deadline_watch(self));
    return self->has_parts_lock || FAIL_TIMEOUT(&self->error);
}

/* Under steady large writes no one else would find the parts' lock free to start a snapshot. */
void end_commit(long_write *self) {
    if (self->has_parts_lock) {
        start_snapshot_if_due(self->path, true);
        fair_lock_release(&self->path->parts_lock);
    } else {
        pthread_rwlock_unlock(&self->path->commit_gate);
    }
    self->has_parts_lock = false;
}

/* Records on their way to the log. A large write goes in parts, so that other writes get in between. */
typedef struct log_output {
    bytes pending;
    uint64_t first_part; /* 0 until there is one */
} log_output;

static bool flush_parts(long_write *self, log_output *out, const bytes *mutations, size_t *sent) {
    for (*sent = 0; self->has_parts_lock && mutations->size - *sent > PART_BYTES; *sent += PART_BYTES)
        if (!wal_append_part(&self->storage->wal, &out->first_part, false,
                             &(bytes){mutations->data + *sent, PART_BYTES}, self->time, &self->error))
            return false;
    return true;
}

static bool flush_all(long_write *self, log_output *out, const bytes *mutations) {
    size_t sent;
    if (mutations->failed) return FAIL_MEMORY(&self->error);
    if (!flush_parts(self, out, mutations, &sent)) return false;
    bytes rest = {mutations->data + sent, mutations->size - sent};
    return out->first_part != 0
               ? wal_append_part(&self->storage->wal, &out->first_part, true, &rest, self->time, &self->error)
               : wal_append_effects(&self->storage->wal, &rest, self->time, &self->error);
}

static bool fields_differ(const znear_config *a, const znear_config *b) {
    for (size_t i = 0; i < MIN(a->field_count, b->field_count); i++)
        if (a->fields[i].type != b->fields[i].type) return true;
    return a->field_count != b->field_count;
}

bool log_effects(long_write *self, const znear_config *before) {
    if (self->storage == NULL || self->write.outcome.applied == 0) return true;
    memory_priority priority = memory_set_priority(MEMORY_VITAL);
    znear_info after;
    znear_describe(znear_live(self->entry->index), &after);
    effects effects = {&self->write, self->entry->index, after.config.text_ids};
    log_output out = {0};
    arena arena = {0};
    if (fields_differ(before, &after.config))
        mutation_encode(&(mutation){MUTATION_FIELDS,
                                    self->job->index,
                                    {.fields = after.config.fields, .field_count = after.config.field_count}},
                        &out.pending);
    bool logged = true;
    for (size_t sent; logged && effects_append_next(&effects, &arena, &out.pending);) {
        logged = flush_parts(self, &out, &out.pending, &sent);
        bytes_drop_front(&out.pending, sent);
    }
    logged = logged && flush_all(self, &out, &out.pending);
    bytes_release(&out.pending);
    arena_release(&arena);
    memory_set_priority(priority);
    return logged;
}

bool log_definition(long_write *self) {
    memory_priority priority = memory_set_priority(MEMORY_VITAL);
    bool logged =
        self->storage == NULL || flush_all(self, &(log_output){0}, &(bytes){self->job->mutation, self->job->size});
    memory_set_priority(priority);
    return logged;
}
