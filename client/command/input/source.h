/* The bytes of a file or of standard input, read once from start to end, unzipped and decoded on the way. */
#pragma once

#include <iconv.h>
#include <zlib.h>

#include "base/memory.h"

enum { MAX_ROW_BYTES = 64 << 20 };

/* An error looks like the end of the file to a reader, and is then found in `error`. */
typedef struct input_source {
    gzFile file;
    uint64_t file_size; /* 0 if unknown */

    const char *encoding; /* NULL if the bytes are taken as they are */
    iconv_t decoder;
    char *undecoded;
    size_t undecoded_size, decoded_lines;

    char *buffer; /* a NUL follows its end */
    size_t at, end, capacity;
    bool ended;
    bool keeps_all; /* bytes that were read are kept, so that `at` can be set back */
    size_t lines;   /* line ends passed so far */
    char error[200];
} input_source;

/* `path` may be "-". Close the source even if this fails. */
bool source_open(input_source *source, const char *path, const char *encoding);
void source_close(input_source *source);

void source_fill(input_source *source, size_t size);

/* What is unread: at least `size` bytes, unless the file ends first. Any call may move what earlier ones returned. */
static inline text source_peek(input_source *source, size_t size) {
    if (source->end - source->at < size) source_fill(source, size);
    return (text){source->buffer + source->at, source->end - source->at};
}

/* The next `size` bytes, or NULL if there are fewer. */
static inline const char *source_take(input_source *source, size_t size) {
    text unread = source_peek(source, size);
    if (unread.size < size) return NULL;
    source->at += size;
    return unread.bytes;
}

/* The next line, or false at the end. Its LF, CRLF or CR lies between its end and the unread bytes. */
bool source_line(input_source *source, text *line);
