#include "cluster/backup/restore.h"

#include <semaphore.h>

#include "cluster/write/catalog_sync.h"
#include "disk/format.h"

static const int64_t RETRY_FOR = SECONDS(30); /* That outlasts the loss of a node, or an election in NATS. */

typedef struct restore_context {
    node *node;
    arena arena;
    sem_t delivered;
    stage_id stage;
    uint64_t staged_count;
} restore_context;

static void note_delivery(void *mailbox, job *first, job *last) {
    (void)first;
    (void)last;
    sem_post(mailbox);
}

static bool write_mutation(restore_context *self, const mutation *mutation, error *error) {
    job *job = job_new(mutation);
    if (job == NULL) return FAIL_MEMORY(error);
    if (job->growth > 0 || job->type == MUTATION_POLYTOPE) job->growth = GROWTH_OF_RESTORE;
    job->deliver = note_delivery;
    job->mailbox = &self->delivered;
    write_router_submit(&self->node->router, (job_list){job, job});
    while (sem_wait(&self->delivered) != 0) continue;
    bool written = !job->refused;
    if (!written && job->error != NULL) *error = *job->error;
    if (!written && job->error == NULL) (void)FAIL_MEMORY(error);
    job_free(job);
    return written;
}

static bool write_staged(restore_context *self, mutation mutation, error *error) {
    name_buffer name;
    if (mutation.type == MUTATION_TRAINING) return true; /* Each shard has other points, and learns from its own. */
    name_of_staged(self->stage, mutation.index, &name);
    mutation.index = name_text(&name);
    self->staged_count += mutation.type == MUTATION_CREATE || mutation.type == MUTATION_POLYTOPE;
    for (int64_t start = steady_us(); !write_mutation(self, &mutation, error); pause_briefly()) {
        bool may_pass = error->code == CODE(OUTCOME_UNKNOWN) || error->code == CODE(UNAVAILABLE);
        /* Only rows can be put twice to the same effect. */
        if (mutation.type != MUTATION_WRITE || !may_pass || steady_us() - start > RETRY_FOR) return false;
    }
    return true;
}

static bool write_section(restore_context *self, const file_reader *reader, bool writes, error *error) {
    for (size_t at = 0, size; at < reader->head.size; at += size) {
        mutation mutation;
        arena_reset(&self->arena, SIZE_MAX);
        size = mutation_size(reader->body + at, reader->head.size - at);
        if (size == 0 || !mutation_decode(reader->body + at, size, &self->arena, &mutation))
            return FAIL(error, INVALID, "%s has a record that cannot be read", reader->name);
        if (!index_name_check(mutation.index, error) || (writes && !write_staged(self, mutation, error))) return false;
    }
    return true;
}

static bool read_backup(restore_context *self, vfs *vfs, const char *path, bool writes, error *error) {
    file_reader reader;
    reading state = reader_open(&reader, vfs, path, FILE_SNAPSHOT, error);
    for (uint64_t sequence = 0; state == READ_GOOD; sequence++) {
        state = reader_next(&reader, error);
        if (state == READ_END || (state == READ_GOOD && reader.head.sequence != sequence)) state = READ_DAMAGE;
        if (state == READ_GOOD && reader.head.type == SECTION_END) state = READ_END;
        if (state == READ_GOOD && !write_section(self, &reader, writes, error)) state = READ_FAILED;
    }
    reader_close(&reader);
    if (state == READ_DAMAGE) set_error(error, CODE(INVALID), "%s is damaged or cut short", path);
    return state == READ_END;
}

/* Publishes or discards the staged indexes whose names start with `stage`. */
static bool end_stage(restore_context *self, log_entry_type type, znear_text stage, error *error) {
    node *node = self->node;
    deadline deadline = {steady_us() + node->options.limits.request_us, &node->service.closing};
    log_entry_head head = {0, type, .rows = self->staged_count};
    shard_call *fanout = fanout_new(node);
    if (fanout == NULL) return FAIL_MEMORY(error);
    item_append(shard_call_begin(fanout, (rpc_request){.method = RPC(SUBMIT)}), &head, sizeof head, stage.bytes,
                stage.size);
    bool ended = catalog_sync_submit(node, fanout, &(rpc_result){0}, deadline, error);
    fanout_free(node, fanout);
    if (ended) catalog_sync(node, false, deadline, &(struct error){0}); /* Else the next request does this. */
    return ended;
}

/* What a killed restore has left is discarded first, since it takes the room that this one needs. */
static bool restore_staged(restore_context *self, vfs *vfs, const char *path, error *error) {
    struct error cause;
    name_buffer prefix;
    name_of_staged(self->stage, znear_text_of(""), &prefix);
    bool written =
        end_stage(self, LOG_ENTRY_DISCARD, znear_text_of(""), &cause) && read_backup(self, vfs, path, true, &cause);
    if (written && end_stage(self, LOG_ENTRY_PUBLISH, name_text(&prefix), &cause)) return true;
    if (written && cause.code == CODE(OUTCOME_UNKNOWN))
        return FAIL(error, OUTCOME_UNKNOWN,
                    "the cluster has all of the backup or none; if it is empty, restore again: %.400s", cause.message);
    end_stage(self, LOG_ENTRY_DISCARD, name_text(&prefix), error);
    return FAIL(error, UNAVAILABLE, "nothing was restored: %.400s", cause.message);
}

bool cluster_restore(node *node, const char *path, error *error) {
    if (catalog_count(&node->database->catalog) > 0)
        return FAIL(error, EXISTS, "the cluster already holds data; --restore fills an empty one");
    restore_context self = {node};
    vfs *here = vfs_open(".", VFS_PEEK, error);
    if (here == NULL) return false;
    sem_init(&self.delivered, 0, 0);
    open_stage stage = {0};
    self.stage = stage_open(&node->database->stages, &stage);
    bool done = read_backup(&self, here, path, false, error) && restore_staged(&self, here, path, error);
    stage_close(&node->database->stages, &stage);
    sem_destroy(&self.delivered);
    arena_release(&self.arena);
    here->free(here);
    if (done) log_info("restored %s", path);
    return done;
}
