#include "cluster/restore.h"

#include <semaphore.h>

#include "disk/format.h"

typedef struct restoration {
    node *node;
    arena arena;
    sem_t delivered;
} restoration;

static void note_delivery(void *mailbox, job *first, job *last) {
    (void)first, (void)last;
    sem_post(mailbox);
}

static bool write_record(restoration *self, const record *record, problem *problem) {
    job *job = job_new(record);
    if (job == NULL) return REFUSE_MEMORY(problem);
    job->deliver = note_delivery, job->mailbox = &self->delivered;
    router_submit(&self->node->router, (job_list){job, job});
    while (sem_wait(&self->delivered) != 0) continue;
    bool written = !job->refused || REFUSE(problem, UNAVAILABLE,
                                           "the restore stopped partway, so drop what it made and start again: %.400s",
                                           job->problem != NULL ? job->problem->message : "memory ran out");
    job_free(job);
    return written;
}

static bool write_section(restoration *self, const file_reader *reader, bool writes, problem *problem) {
    for (size_t at = 0, size; at < reader->head.size; at += size) {
        record record;
        arena_reset(&self->arena, SIZE_MAX);
        size = record_size(reader->body + at, reader->head.size - at);
        if (size == 0 || !record_decode(reader->body + at, size, &self->arena, &record))
            return REFUSE(problem, INVALID, "%s has a record that cannot be read", reader->name);
        /* Each shard has other points than the backup's index had, and learns from its own. */
        if (writes && record.type != RECORD_TRAINING && !write_record(self, &record, problem)) return false;
    }
    return true;
}

static bool read_backup(restoration *self, folder *folder, const char *path, bool writes, problem *problem) {
    file_reader reader;
    reading state = reader_open(&reader, folder, path, FILE_SNAPSHOT, problem);
    for (uint64_t sequence = 0; state == READ_GOOD; sequence++) {
        state = reader_next(&reader, problem);
        if (state == READ_END || (state == READ_GOOD && reader.head.sequence != sequence)) state = READ_DAMAGE;
        if (state == READ_GOOD && reader.head.type == SECTION_END) state = READ_END;
        if (state == READ_GOOD && !write_section(self, &reader, writes, problem)) state = READ_FAILED;
    }
    reader_close(&reader);
    if (state == READ_DAMAGE) describe_problem(problem, CODE(INVALID), "%s is damaged or cut short", path);
    return state == READ_END;
}

bool cluster_restore(node *node, const char *path, problem *problem) {
    if (catalog_count(&node->database->catalog) > 0)
        return REFUSE(problem, EXISTS, "the cluster already holds data; --restore fills an empty one");
    restoration self = {node};
    folder *here = folder_open(".", FOLDER_PEEK, problem);
    if (here == NULL) return false;
    sem_init(&self.delivered, 0, 0);
    bool done = read_backup(&self, here, path, false, problem) && read_backup(&self, here, path, true, problem);
    sem_destroy(&self.delivered);
    arena_release(&self.arena);
    here->free(here);
    if (done) say("restored %s", path);
    return done;
}
