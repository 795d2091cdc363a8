#include "cluster/backup/restore.h"

#include <semaphore.h>

#include "disk/format.h"

typedef struct restore_context {
    node *node;
    arena arena;
    sem_t delivered;
} restore_context;

static void note_delivery(void *mailbox, job *first, job *last) {
    (void)first;
    (void)last;
    sem_post(mailbox);
}

static bool write_mutation(restore_context *self, const mutation *mutation, error *error) {
    job *job = job_new(mutation);
    if (job == NULL) return FAIL_MEMORY(error);
    job->deliver = note_delivery;
    job->mailbox = &self->delivered;
    write_router_submit(&self->node->router, (job_list){job, job});
    while (sem_wait(&self->delivered) != 0) continue;
    bool written = !job->refused ||
                   FAIL(error, UNAVAILABLE, "the restore stopped partway, so drop what it made and start again: %.400s",
                        job->error != NULL ? job->error->message : "memory ran out");
    job_free(job);
    return written;
}

static bool write_section(restore_context *self, const file_reader *reader, bool writes, error *error) {
    for (size_t at = 0, size; at < reader->head.size; at += size) {
        mutation mutation;
        arena_reset(&self->arena, SIZE_MAX);
        size = mutation_size(reader->body + at, reader->head.size - at);
        if (size == 0 || !mutation_decode(reader->body + at, size, &self->arena, &mutation))
            return FAIL(error, INVALID, "%s has a record that cannot be read", reader->name);
        /* Each shard has other points than the backup's index had, and learns from its own. */
        if (writes && mutation.type != MUTATION_TRAINING && !write_mutation(self, &mutation, error)) return false;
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

bool cluster_restore(node *node, const char *path, error *error) {
    if (catalog_count(&node->database->catalog) > 0)
        return FAIL(error, EXISTS, "the cluster already holds data; --restore fills an empty one");
    restore_context self = {node};
    vfs *here = vfs_open(".", VFS_PEEK, error);
    if (here == NULL) return false;
    sem_init(&self.delivered, 0, 0);
    bool done = read_backup(&self, here, path, false, error) && read_backup(&self, here, path, true, error);
    sem_destroy(&self.delivered);
    arena_release(&self.arena);
    here->free(here);
    if (done) log_info("restored %s", path);
    return done;
}
