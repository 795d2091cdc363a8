#include "disk/log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/metrics.h"

static bool refuse_log(const write_log *log, const char *action, int error, problem *problem) {
    return refuse_file(log->folder, action, file_name_of(FILE_LOG, log->end.file, false).text, error, problem);
}

static void mark_broken(write_log *log, const problem *cause) {
    if (log->broken) return;
    log->broken = true;
    describe_problem(&log->cause, CODE(UNAVAILABLE), "the server takes no writes until it is restarted: %s",
                     cause->message);
    disk_tally.log_broken = 1;
    say_at(LEVEL_ERROR, "%s", log->cause.message);
}

/* Cuts the file at the end of the log, durably. */
static int trim(write_log *log) {
    int error = log->folder->truncate(log->folder, log->file, log->end.offset);
    log->zeroed = log->end.offset;
    return error == 0 ? log->folder->sync(log->folder, log->file) : error;
}

static bool start_file(write_log *log, problem *problem) {
    folder *folder = log->folder;
    uint64_t sequence = log->end.sequence;
    file_name name = file_name_of(FILE_LOG, sequence, true);
    file_header header = file_header_of(FILE_LOG, sequence);
    int file = -1, error = folder->open(folder, name.text, O_RDWR | O_CREAT | O_TRUNC, &file);
    if (error == 0) error = folder->write(folder, file, &header, sizeof header, 0);
    bool may_exist = error == 0;
    if (error == 0) error = file_finish(folder, file, FILE_LOG, sequence);
    if (error != 0) {
        if (file >= 0) folder->close(folder, file);
        refuse_file(folder, "create", name.text, error, problem);
        if (may_exist) mark_broken(log, problem); /* It would claim the sections that the old file went on with. */
        folder->remove(folder, name.text);
        return false;
    }
    if (log->file >= 0) folder->close(folder, log->file);
    log->file = file;
    log->end.file = sequence;
    log->end.format = FORMAT_VERSION;
    log->zeroed = log->end.offset = sizeof header;
    return true;
}

enum { COPY_BYTES = 64 << 10 };

/* Sets *end to just past the file's last byte that is not zero, or to the end of the log. */
static int find_end_of_tail(const write_log *log, uint64_t *end) {
    folder *folder = log->folder;
    uint8_t piece[COPY_BYTES];
    int error = folder->size(folder, log->file, end);
    while (error == 0 && *end > log->end.offset) {
        size_t size = MIN(sizeof piece, *end - log->end.offset);
        error = folder->read(folder, log->file, piece, size, *end - size);
        for (; error == 0 && size > 0; size--, --*end)
            if (piece[size - 1] != 0) return 0;
    }
    return error;
}

static int copy_tail(const write_log *log, const char *name, uint64_t end) {
    folder *folder = log->folder;
    uint8_t piece[COPY_BYTES];
    int file, error = folder->open(folder, name, O_RDWR | O_CREAT | O_TRUNC, &file);
    if (error != 0) return error;
    for (uint64_t at = log->end.offset; error == 0 && at < end; at += sizeof piece) {
        size_t size = MIN(sizeof piece, end - at);
        error = folder->read(folder, log->file, piece, size, at);
        if (error == 0) error = folder->write(folder, file, piece, size, at - log->end.offset);
    }
    if (error == 0) error = folder->sync(folder, file);
    folder->close(folder, file);
    return error == 0 ? folder->sync_names(folder) : error;
}

/* It is most likely a write that was never acknowledged. But it could be one that was, and has been damaged since. */
static bool keep_tail(const write_log *log, problem *problem) {
    uint64_t end;
    int error = find_end_of_tail(log, &end);
    if (error != 0) return refuse_log(log, "read", error, problem);
    if (end <= log->end.offset) return true;
    char name[2 * FILE_NAME_BYTES];
    snprintf(name, sizeof name, "trimmed-%016" PRIu64 "-%" PRId64, log->end.sequence, wall_ms());
    error = copy_tail(log, name, end);
    if (error != 0) {
        log->folder->remove(log->folder, name);
        return refuse_file(log->folder, "keep the log's torn tail in", name, error, problem);
    }
    say_at(LEVEL_WARNING, "kept the %" PRIu64 " bytes of the torn tail in %s/%s", end - log->end.offset,
           log->folder->path, name);
    return true;
}

static bool continue_file(write_log *log, problem *problem) {
    folder *folder = log->folder;
    int error = folder->open(folder, file_name_of(FILE_LOG, log->end.file, false).text, O_RDWR, &log->file);
    if (error != 0) return refuse_log(log, "open", error, problem);
    if (!keep_tail(log, problem)) return false;
    /* What a killed process wrote may not have reached the disk, yet readers are about to see it. */
    error = trim(log);
    if (error == 0) error = folder->sync_names(folder);
    return error == 0 || refuse_log(log, "open", error, problem);
}

bool log_open(write_log *log, folder *folder, log_end end, problem *problem) {
    *log = (write_log){.folder = folder, .file = -1, .end = end};
    if (end.file == 0) return start_file(log, problem);
    bool opened = continue_file(log, problem);
    /* An older release must find new records only under a header that it refuses. If the old file has no sections,
     * the new one has the same name and replaces it. */
    if (opened && end.format != FORMAT_VERSION) opened = start_file(log, problem);
    if (!opened && log->file >= 0) folder->close(folder, log->file);
    return opened;
}

/* A sync over blocks that are already written touches no metadata, and takes less than half the time. */
static void zero_ahead(write_log *log, uint64_t end) {
    enum { STEP = 1 << 20 };

    static const uint8_t zeros[STEP];
    if (end <= log->zeroed || log->section.size > STEP / 8) return;
    uint64_t size = MIN(STEP, 4 * end);
    if (log->folder->write(log->folder, log->file, zeros, size, end) == 0) log->zeroed = end + size;
}

/* Writes log->section, which lacks only its head. */
static bool append(write_log *log, section_type type, int64_t time, problem *problem) {
    folder *folder = log->folder;
    bytes *section = &log->section;
    section_seal(section, 0, type, log->end.sequence, time, log->end.offset);
    if (log->broken) return *problem = log->cause, false;
    if (section->failed) return REFUSE_MEMORY(problem);

    int error = folder->write(folder, log->file, section->data, section->size, log->end.offset);
    if (error != 0) {
        refuse_log(log, "write", error, problem);
        if (trim(log) == 0) return false; /* A full disk may have room later. */
    } else {
        zero_ahead(log, log->end.offset + section->size);
        int64_t start = steady_us();
        error = folder->sync(folder, log->file);
        histogram_add(&disk_tally.syncs, steady_us() - start, 1);
        if (error == 0) return log->end.offset += section->size, log->end.sequence++, true;
        refuse_log(log, "sync", error, problem);
        trim(log); /* So that most likely a restart agrees with what readers saw. */
    }
    mark_broken(log, problem);
    problem->code = CODE(OUTCOME_UNKNOWN);
    return false;
}

static void begin(write_log *log) {
    fair_lock_take(&log->lock, HOLD_SHORT);
    log->section.size = 0;
    section_begin(&log->section);
}

static bool finish(write_log *log, bool result) {
    if (log->section.failed || log->section.capacity > 4 << 20) bytes_release(&log->section);
    fair_lock_release(&log->lock);
    return result;
}

static bool append_and_count(write_log *log, section_type type, int64_t time, problem *problem) {
    bool appended = append(log, type, time, problem);
    if (appended) log->grown += log->section.size;
    count_up(appended ? &disk_tally.logged_bytes : &disk_tally.log_failures, appended ? log->section.size : 1);
    return finish(log, appended);
}

bool log_append_effects(write_log *log, const bytes *records, int64_t time, problem *problem) {
    begin(log);
    bytes_append(&log->section, records->data, records->size);
    return append_and_count(log, SECTION_EFFECTS, time, problem);
}

bool log_append_part(write_log *log, uint64_t *first, bool is_last, const bytes *part, int64_t time, problem *problem) {
    begin(log);
    if (*first == 0) *first = log->end.sequence;
    bytes_append(&log->section, &(write_part){*first, is_last}, sizeof(write_part));
    bytes_append(&log->section, part->data, part->size);
    return append_and_count(log, SECTION_PART, time, problem);
}

bool log_append_time(write_log *log, section_type type, int64_t body, int64_t time, problem *problem) {
    begin(log);
    bytes_append(&log->section, &body, sizeof body);
    return append_and_count(log, type, time, problem);
}

void log_break(write_log *log, const problem *cause) {
    begin(log);
    mark_broken(log, cause);
    finish(log, false);
}

static bool rotate(write_log *log, problem *problem) {
    if (log->broken) return *problem = log->cause, false;
    if (log->end.file == log->end.sequence) return true;
    int error = trim(log); /* Only the last file may have a tail. */
    if (error == 0) return start_file(log, problem);
    refuse_log(log, "sync", error, problem);
    mark_broken(log, problem);
    return false;
}

bool log_rotate(write_log *log, uint64_t *sequence, problem *problem) {
    fair_lock_take(&log->lock, HOLD_SHORT);
    *sequence = log->end.sequence;
    return finish(log, rotate(log, problem));
}

bool log_close(write_log *log) {
    problem problem;
    begin(log);
    bool marked = finish(log, append(log, SECTION_END, wall_ms(), &problem));
    if (marked) trim(log);
    log->folder->close(log->folder, log->file);
    bytes_release(&log->section);
    return marked;
}
