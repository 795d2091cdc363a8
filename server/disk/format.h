/* The layout that logs, snapshots and backups share: a header, then checksummed sections. See docs/storage.md.
 *
 * log-N holds sections N, N + 1, ... of the one log; snapshot-N is the state before section N. The empty file
 * stopped-N says that the log had all the sections before N when the server last stopped cleanly. */
#pragma once

#include "disk/vfs.h"

/* Marks the folder of a node in a cluster, which has no other files. */
#define CLUSTER_FILE "cluster"

enum {
    FORMAT_VERSION = 2, /* what is written */
    OLDEST_FORMAT = 1,  /* each format holds all that the one before it could, so one reader serves them all */
    FILE_NAME_BYTES = 48,
};

typedef enum file_type { FILE_LOG, FILE_SNAPSHOT, FILE_STOPPED } file_type;

typedef struct file_header {
    char magic[8];
    uint64_t version;
    uint64_t sequence; /* the N of its name */
    uint64_t checksum;
} file_header;

typedef enum section_type {
    SECTION_MUTATIONS = 1, /* in a snapshot. In a log of format 1 they are requests, which replay may refuse */
    SECTION_ABORT = 2,     /* an abort_record; only format 1 has these */
    SECTION_END = 3,       /* closes a snapshot; in a log, marks a clean stop */
    SECTION_EFFECTS = 4,   /* mutations that took effect */
    SECTION_PART = 5,      /* a write_part, and a stretch of the bytes of one large write's effects */
    SECTION_TICK = 6,      /* a time: no later section is earlier than that, until a rewind */
    SECTION_REWIND = 7,    /* the time from which the clock was set back to the section's */
} section_type;

/* While points are expiring, the log has a tick well within this long of any moment. */
enum { TICK_COVERS_MS = 1000 };

/* Other sections may lie between the parts of a write, but no other write's parts. Without its last it has no effect.
 */
typedef struct write_part {
    uint64_t first; /* the sequence of the write's first part */
    uint64_t is_last;
} write_part;

/* Its checksum is seeded with its offset, so that no stray copy of a section passes for one. */
typedef struct section_head {
    uint32_t size; /* of the body that follows; a multiple of 8 */
    uint32_t type;
    uint64_t sequence; /* in a snapshot these count from 0 */
    int64_t time;      /* of its mutations, in milliseconds since 1970 */
    uint64_t body_checksum, checksum;
} section_head;

/* A logged mutation that found no memory, and was refused. Replay must skip it, though it might now succeed. */
typedef struct abort_record {
    uint64_t sequence, position;
} abort_record;

typedef struct file_name {
    char text[FILE_NAME_BYTES];
} file_name;

file_name file_name_of(file_type type, uint64_t sequence, bool unfinished);

/* False if it is none of ours. */
bool file_name_parse(const char *name, file_type *type, uint64_t *sequence, bool *unfinished);

file_header file_header_of(file_type type, uint64_t sequence);

/* Leaves room for a head, and returns where. The caller appends the body and then seals the section. */
size_t section_begin(bytes *out);
void section_seal(bytes *out, size_t start, section_type type, uint64_t sequence, int64_t time, uint64_t offset);

/* Syncs an unfinished file and gives it its proper name, durably. Returns 0 or an errno. */
int file_finish(vfs *vfs, int file, file_type type, uint64_t sequence);

/* ---- Reading ---- */

typedef struct file_reader {
    vfs *vfs;
    const char *name;
    int file;
    uint64_t size;
    uint64_t offset; /* of the next section */
    file_header header;

    section_head head;   /* of the latest section */
    const uint8_t *body; /* of the latest section, valid until the next call */

    bytes window;
    uint64_t window_offset;
} file_reader;

typedef enum reading {
    READ_GOOD,
    READ_END,
    READ_DAMAGE, /* at reader->offset */
    READ_FAILED, /* see the error */
} reading;

/* Call reader_close() afterwards, whatever this returns. After READ_DAMAGE the sections can still be read. */
reading reader_open(file_reader *reader, vfs *vfs, const char *name, file_type type, error *error);
void reader_close(file_reader *reader);

reading reader_next(file_reader *reader, error *error);

/* After READ_DAMAGE, moves to the next sound section head: READ_GOOD, or READ_END if there is none. */
reading reader_skip_damage(file_reader *reader, error *error);
