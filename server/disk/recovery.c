#include "disk/recovery.h"

#include <inttypes.h>

#include "disk/replay.h"

typedef struct recovery {
    vfs *vfs;
    replay replay;
    bool salvage;
    recovered found;
    error *error;
    bytes logs;          /* their sequences, rising */
    uint64_t stopped_at; /* the N of stopped-N; 0 if there is none */
} recovery;

static int compare_sequences(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static bool list_files(recovery *self) {
    bytes names = {0};
    bool clustered = false;
    int errnum = self->vfs->list(self->vfs, &names);
    for (size_t at = 0; errnum == 0 && at < names.size; at += strlen((char *)names.data + at) + 1) {
        file_type type;
        uint64_t sequence;
        bool unfinished;
        clustered |= strcmp((char *)names.data + at, CLUSTER_FILE) == 0;
        if (!file_name_parse((char *)names.data + at, &type, &sequence, &unfinished) || unfinished) continue;
        if (type == FILE_LOG) bytes_append(&self->logs, &sequence, sizeof sequence);
        if (type == FILE_STOPPED) self->stopped_at = MAX(self->stopped_at, sequence);
        if (type == FILE_SNAPSHOT) self->found.snapshot = MAX(self->found.snapshot, sequence);
    }
    bytes_release(&names);
    if (errnum != 0) return file_error(self->vfs, "list", "", errnum, self->error);
    if (clustered)
        return FAIL(self->error, EXISTS, "%s belongs to a node of a cluster, and needs --cluster", self->vfs->path);
    if (self->logs.failed) return FAIL_MEMORY(self->error);
    if (self->logs.size > 0) qsort(self->logs.data, self->logs.size / 8, 8, compare_sequences);
    return true;
}

static void recovery_end(recovery *self) {
    bytes_release(&self->logs);
    replay_release(&self->replay);
}

static void skip_damage(recovery *self) {
    log_at(LEVEL_WARNING, "%s; skipped", self->error->message);
    self->found.damages++;
}

/* Returns whether to go on. A log is read twice, and only the second reading is `loud`. */
static bool meet_damage(recovery *self, const char *name, uint64_t offset, const char *what, bool loud) {
    set_error(self->error, CODE(INVALID), "%s/%s is damaged at offset %" PRIu64 ": %s", self->vfs->path, name, offset,
              what);
    if (self->salvage && loud) skip_damage(self);
    return self->salvage;
}

typedef struct section_place {
    recovery *recovery;
    const char *name;
    uint64_t offset;
} section_place;

static bool on_bad_mutation(void *context, const char *what) {
    const section_place *place = context;
    return meet_damage(place->recovery, place->name, place->offset, what, true);
}

/* One reading of one file. */
typedef struct pass {
    file_type type;
    const char *name;
    uint64_t sequence; /* that the next section must have */
    bool applies;      /* else it only checks, and lets the replay look ahead */
    bool may_be_torn;
    uint64_t end;    /* the offset after the last sound section */
    bool closed;     /* the last sound section was a SECTION_END */
    uint64_t format; /* in the file's header */
} pass;

static bool take_section(recovery *self, pass *pass, const file_reader *reader) {
    const section_head *head = &reader->head;
    if (head->sequence != pass->sequence &&
        !meet_damage(self, pass->name, pass->end, "sections are missing or out of order", pass->applies))
        return false;
    section_place place = {self, pass->name, reader->offset - head->size - sizeof *head};
    pass->sequence = head->sequence + 1;
    pass->end = reader->offset;
    pass->closed = head->type == SECTION_END;
    if (!pass->applies) return replay_look_ahead(&self->replay, head, reader->body, self->error);
    return replay_section(&self->replay, pass->type, head, reader->body, (damage_handler){on_bad_mutation, &place},
                          self->error);
}

/* Returns READ_GOOD to go on reading, READ_END, or READ_FAILED. */
static reading pass_damage(recovery *self, pass *pass, file_reader *reader) {
    uint64_t offset = reader->offset;
    reading beyond = reader_skip_damage(reader, self->error);
    if (beyond == READ_END && pass->may_be_torn && offset > 0 && pass->sequence >= self->stopped_at) {
        if (pass->applies)
            log_at(LEVEL_WARNING,
                   "%s/%s: dropped %" PRIu64 " bytes of torn or zero-filled tail at offset %" PRIu64
                   ", left by an unclean stop",
                   self->vfs->path, pass->name, reader->size - offset, offset);
        return READ_END;
    }
    const char *what = offset > 0 ? "a checksum does not match" : "it does not start with a znear header";
    if (beyond == READ_FAILED || !meet_damage(self, pass->name, offset, what, pass->applies)) return READ_FAILED;
    if (beyond == READ_GOOD) pass->sequence = reader->head.sequence;
    return beyond;
}

static bool read_file(recovery *self, pass *pass) {
    file_reader reader;
    reading state = reader_open(&reader, self->vfs, pass->name, pass->type, self->error);
    pass->end = reader.offset;
    pass->format = reader.header.version;
    for (;;) {
        if (state == READ_DAMAGE) state = pass_damage(self, pass, &reader);
        if (state != READ_GOOD) break;
        state = reader_next(&reader, self->error);
        if (state == READ_GOOD && !take_section(self, pass, &reader)) state = READ_FAILED;
    }
    reader_close(&reader);
    return state == READ_END;
}

static bool read_snapshot(recovery *self, const char *name) {
    pass pass = {.type = FILE_SNAPSHOT, .name = name, .applies = true};
    if (!read_file(self, &pass)) return false;
    self->found.snapshot_bytes = pass.end;
    return pass.closed || meet_damage(self, name, pass.end, "it is cut short", true);
}

static bool meet_gap(recovery *self, uint64_t sequence, bool loud) {
    return meet_damage(self, file_name_of(FILE_LOG, sequence, false).text, 0,
                       "the file is missing, and no snapshot covers it", loud);
}

static bool read_logs(recovery *self, bool applies) {
    const uint64_t *logs = (const uint64_t *)self->logs.data;
    size_t count = self->logs.size / sizeof *logs;
    wal_end end = {.sequence = MAX(self->found.snapshot, 1)};
    self->found.log_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (logs[i] < self->found.snapshot) continue;
        if (logs[i] != end.sequence && !meet_gap(self, end.sequence, applies)) return false;
        file_name name = file_name_of(FILE_LOG, logs[i], false);
        pass pass = {FILE_LOG, name.text, logs[i], applies, .may_be_torn = i + 1 == count};
        if (!read_file(self, &pass)) return false;
        end = (wal_end){logs[i], pass.end, pass.sequence, pass.format};
        self->found.log_bytes += pass.end;
        self->found.stopped_cleanly = pass.closed && pass.sequence <= self->stopped_at;
    }
    self->found.end = end;
    if (end.file == 0)
        return (self->found.snapshot == 0 && self->stopped_at == 0) || meet_gap(self, end.sequence, applies);
    return end.sequence >= self->stopped_at ||
           meet_damage(self, file_name_of(FILE_LOG, end.file, false).text, end.offset,
                       "it was longer when the server stopped", applies);
}

static bool build_polytopes(recovery *self) {
    while (!catalog_build_polytopes(self->replay.catalog, self->error)) {
        if (!self->salvage || self->error->code == CODE(NO_MEMORY)) return false;
        skip_damage(self);
    }
    return true;
}

bool recover_folder(vfs *vfs, catalog *catalog, bool salvage, recovered *found, error *error) {
    recovery self = {.vfs = vfs, .replay = {catalog}, .salvage = salvage, .error = error};
    bool good = list_files(&self) && read_logs(&self, false) &&
                (self.found.snapshot == 0 ||
                 read_snapshot(&self, file_name_of(FILE_SNAPSHOT, self.found.snapshot, false).text)) &&
                read_logs(&self, true) && build_polytopes(&self);
    *found = self.found;
    found->time = self.replay.time;
    recovery_end(&self);
    return good;
}

bool recover_backup(vfs *vfs, const char *name, catalog *catalog, int64_t *time, error *error) {
    recovery self = {.vfs = vfs, .replay = {catalog}, .error = error};
    bool good = read_snapshot(&self, name) && build_polytopes(&self);
    *time = self.replay.time;
    recovery_end(&self);
    return good;
}

bool folder_is_unused(vfs *vfs, error *error) {
    recovery self = {.vfs = vfs, .error = error};
    bool unused = list_files(&self) &&
                  ((self.logs.size == 0 && self.found.snapshot == 0 && self.stopped_at == 0) ||
                   FAIL(error, EXISTS, "%s already holds data; name an empty folder with --data", vfs->path));
    recovery_end(&self);
    return unused;
}
