/* Bytes that are written once and then read back: in memory while they are few, and then in a nameless file. */
#pragma once

#include "base/memory.h"

/* Starts as {0}. After a failure `error` stays set and writes are lost, so a series of them needs one check. */
typedef struct spool {
    char *bytes;
    size_t size, capacity;
    FILE *file;
    size_t file_size; /* bytes in the file */
    bool mapped;
    int error; /* an errno */
} spool;

void spool_make_room(spool *spool, size_t size);

/* Adds `size` bytes for the caller to fill, before the next call. */
static inline char *spool_extend(spool *spool, size_t size) {
    if (size >= spool->capacity - spool->size) spool_make_room(spool, size);
    spool->size += size;
    return spool->bytes + spool->size - size;
}

static inline void spool_write(spool *spool, const void *bytes, size_t size) {
    if (size > 0) memcpy(spool_extend(spool, size), bytes, size);
}

/* Ends the writing. On success `bytes` and `size` are all that was written. */
bool spool_finish(spool *spool);

/* Lets the kernel drop the pages that have been read. They can still be read again. */
void spool_drop_pages(const spool *spool);

/* Why it failed, as a sentence. */
const char *spool_error(const spool *spool);

void spool_release(spool *spool);
