#include "disk/wal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/metrics.h"

static bool refuse_log(const wal *wal, const char *action, int errnum, error *error) {
    return file_error(wal->vfs, action, file_name_of(FILE_LOG, wal->end.file, false).text, errnum, error);
}

static void mark_broken(wal *wal, const error *cause) {
    if (wal->broken) return;
    wal->broken = true;
    set_error(&wal->cause, CODE(UNAVAILABLE), "the server takes no writes until it is restarted: %s", cause->message);
    disk_counters.log_broken = 1;
    log_at(LEVEL_ERROR, "%s", wal->cause.message);
}

/* Cuts the file at the end of the log, durably. */
static int trim(wal *wal) {
    int errnum = wal->vfs->truncate(wal->vfs, wal->file, wal->end.offset);
    wal->zeroed = wal->end.offset;
    return errnum == 0 ? wal->vfs->sync(wal->vfs, wal->file) : errnum;
}

static bool start_file(wal *wal, error *error) {
    vfs *vfs = wal->vfs;
    uint64_t sequence = wal->end.sequence;
    file_name name = file_name_of(FILE_LOG, sequence, true);
    file_header header = file_header_of(FILE_LOG, sequence);
    int file = -1, errnum = vfs->open(vfs, name.text, O_RDWR | O_CREAT | O_TRUNC, &file);
    if (errnum == 0) errnum = vfs->write(vfs, file, &header, sizeof header, 0);
    bool may_exist = errnum == 0;
    if (errnum == 0) errnum = file_finish(vfs, file, FILE_LOG, sequence);
    if (errnum != 0) {
        if (file >= 0) vfs->close(vfs, file);
        file_error(vfs, "create", name.text, errnum, error);
        if (may_exist) mark_broken(wal, error); /* It would claim the sections that the old file went on with. */
        vfs->remove(vfs, name.text);
        return false;
    }
    if (wal->file >= 0) vfs->close(vfs, wal->file);
    wal->file = file;
    wal->end.file = sequence;
    wal->end.format = FORMAT_VERSION;
    wal->zeroed = wal->end.offset = sizeof header;
    return true;
}

enum { COPY_BYTES = 64 << 10 };

/* Sets *end to just past the file's last byte that is not zero, or to the end of the log. */
static int find_end_of_tail(const wal *wal, uint64_t *end) {
    vfs *vfs = wal->vfs;
    uint8_t piece[COPY_BYTES];
    int errnum = vfs->size(vfs, wal->file, end);
    while (errnum == 0 && *end > wal->end.offset) {
        size_t size = MIN(sizeof piece, *end - wal->end.offset);
        errnum = vfs->read(vfs, wal->file, piece, size, *end - size);
        for (; errnum == 0 && size > 0; size--, --*end)
            if (piece[size - 1] != 0) return 0;
    }
    return errnum;
}

static int copy_tail(const wal *wal, const char *name, uint64_t end) {
    vfs *vfs = wal->vfs;
    uint8_t piece[COPY_BYTES];
    int file, errnum = vfs->open(vfs, name, O_RDWR | O_CREAT | O_TRUNC, &file);
    if (errnum != 0) return errnum;
    for (uint64_t at = wal->end.offset; errnum == 0 && at < end; at += sizeof piece) {
        size_t size = MIN(sizeof piece, end - at);
        errnum = vfs->read(vfs, wal->file, piece, size, at);
        if (errnum == 0) errnum = vfs->write(vfs, file, piece, size, at - wal->end.offset);
    }
    if (errnum == 0) errnum = vfs->sync(vfs, file);
    vfs->close(vfs, file);
    return errnum == 0 ? vfs->sync_names(vfs) : errnum;
}

/* It is most likely a write that was never acknowledged. But it could be one that was, and has been damaged since. */
static bool keep_tail(const wal *wal, error *error) {
    uint64_t end;
    int errnum = find_end_of_tail(wal, &end);
    if (errnum != 0) return refuse_log(wal, "read", errnum, error);
    if (end <= wal->end.offset) return true;
    char name[2 * FILE_NAME_BYTES];
    snprintf(name, sizeof name, "trimmed-%016" PRIu64 "-%" PRId64, wal->end.sequence, wall_ms());
    errnum = copy_tail(wal, name, end);
    if (errnum != 0) {
        wal->vfs->remove(wal->vfs, name);
        return file_error(wal->vfs, "keep the log's torn tail in", name, errnum, error);
    }
    log_at(LEVEL_WARNING, "kept the %" PRIu64 " bytes of the torn tail in %s/%s", end - wal->end.offset, wal->vfs->path,
           name);
    return true;
}

static bool continue_file(wal *wal, error *error) {
    vfs *vfs = wal->vfs;
    int errnum = vfs->open(vfs, file_name_of(FILE_LOG, wal->end.file, false).text, O_RDWR, &wal->file);
    if (errnum != 0) return refuse_log(wal, "open", errnum, error);
    if (!keep_tail(wal, error)) return false;
    /* What a killed process wrote may not have reached the disk, yet readers are about to see it. */
    errnum = trim(wal);
    if (errnum == 0) errnum = vfs->sync_names(vfs);
    return errnum == 0 || refuse_log(wal, "open", errnum, error);
}

bool wal_open(wal *wal, vfs *vfs, wal_end end, error *error) {
    *wal = (struct wal){.vfs = vfs, .file = -1, .end = end};
    if (end.file == 0) return start_file(wal, error);
    bool opened = continue_file(wal, error);
    /* An older release must find new mutations only under a header that it refuses. If the old file has no sections,
     * the new one has the same name and replaces it. */
    if (opened && end.format != FORMAT_VERSION) opened = start_file(wal, error);
    if (!opened && wal->file >= 0) vfs->close(vfs, wal->file);
    return opened;
}

/* A sync over blocks that are already written touches no metadata, and takes less than half the time. */
static void zero_ahead(wal *wal, uint64_t end) {
    enum { STEP = 1 << 20 };

    static uint8_t zeros[STEP]; /* Never written. As a const it would take its megabyte in the executable. */
    if (end <= wal->zeroed || wal->section.size > STEP / 8) return;
    uint64_t size = MIN(STEP, 4 * end);
    if (wal->vfs->write(wal->vfs, wal->file, zeros, size, end) == 0) wal->zeroed = end + size;
}

/* Writes wal->section, which lacks only its head. */
static bool append(wal *wal, section_type type, int64_t time, error *error) {
    vfs *vfs = wal->vfs;
    bytes *section = &wal->section;
    section_seal(section, 0, type, wal->end.sequence, time, wal->end.offset);
    if (wal->broken) {
        *error = wal->cause;
        return false;
    }
    if (section->failed) return FAIL_MEMORY(error);

    int errnum = vfs->write(vfs, wal->file, section->data, section->size, wal->end.offset);
    if (errnum != 0) {
        refuse_log(wal, "write", errnum, error);
        if (trim(wal) == 0) return false; /* A full disk may have room later. */
    } else {
        zero_ahead(wal, wal->end.offset + section->size);
        int64_t start = steady_us();
        errnum = vfs->sync(vfs, wal->file);
        histogram_add(&disk_counters.syncs, steady_us() - start, 1);
        if (errnum == 0) {
            wal->end.offset += section->size;
            wal->end.sequence++;
            return true;
        }
        refuse_log(wal, "sync", errnum, error);
        trim(wal); /* So that most likely a restart agrees with what readers saw. */
    }
    mark_broken(wal, error);
    error->code = CODE(OUTCOME_UNKNOWN);
    return false;
}

static void begin(wal *wal) {
    fair_lock_take(&wal->lock, HOLD_SHORT);
    wal->section.size = 0;
    section_begin(&wal->section);
}

static bool finish(wal *wal, bool result) {
    if (wal->section.failed || wal->section.capacity > 4 << 20) bytes_release(&wal->section);
    fair_lock_release(&wal->lock);
    return result;
}

static bool append_and_count(wal *wal, section_type type, int64_t time, error *error) {
    bool appended = append(wal, type, time, error);
    if (appended) wal->grown += wal->section.size;
    count_up(appended ? &disk_counters.logged_bytes : &disk_counters.log_failures, appended ? wal->section.size : 1);
    return finish(wal, appended);
}

bool wal_append_effects(wal *wal, const bytes *mutations, int64_t time, error *error) {
    begin(wal);
    bytes_append(&wal->section, mutations->data, mutations->size);
    return append_and_count(wal, SECTION_EFFECTS, time, error);
}

bool wal_append_part(wal *wal, uint64_t *first, bool is_last, const bytes *part, int64_t time, error *error) {
    begin(wal);
    if (*first == 0) *first = wal->end.sequence;
    bytes_append(&wal->section, &(write_part){*first, is_last}, sizeof(write_part));
    bytes_append(&wal->section, part->data, part->size);
    return append_and_count(wal, SECTION_PART, time, error);
}

bool wal_append_time(wal *wal, section_type type, int64_t body, int64_t time, error *error) {
    begin(wal);
    bytes_append(&wal->section, &body, sizeof body);
    return append_and_count(wal, type, time, error);
}

void wal_break(wal *wal, const error *cause) {
    begin(wal);
    mark_broken(wal, cause);
    finish(wal, false);
}

static bool rotate(wal *wal, error *error) {
    if (wal->broken) {
        *error = wal->cause;
        return false;
    }
    if (wal->end.file == wal->end.sequence) return true;
    int errnum = trim(wal); /* Only the last file may have a tail. */
    if (errnum == 0) return start_file(wal, error);
    refuse_log(wal, "sync", errnum, error);
    mark_broken(wal, error);
    return false;
}

bool wal_rotate(wal *wal, uint64_t *sequence, error *error) {
    fair_lock_take(&wal->lock, HOLD_SHORT);
    *sequence = wal->end.sequence;
    return finish(wal, rotate(wal, error));
}

bool wal_close(wal *wal) {
    error error;
    begin(wal);
    bool marked = finish(wal, append(wal, SECTION_END, wall_ms(), &error));
    if (marked) trim(wal);
    wal->vfs->close(wal->vfs, wal->file);
    bytes_release(&wal->section);
    return marked;
}
