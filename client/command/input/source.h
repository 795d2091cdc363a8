/* The bytes of a file, of standard input or of a program's output, read once from start to end, unzipped and decoded on
 * the way. */
#pragma once

#include <iconv.h>
#include <zlib.h>

#include "input/program.h"

enum { MAX_ROW_BYTES = 64 << 20 };

/* An error looks like the end of the file to a reader, and is then found in `error`. */
typedef struct input_source {
    int descriptor;
    uint64_t file_size; /* 0 if unknown */
    uint64_t bytes_read;
    program writer; /* if the bytes are a program's output */

    z_stream stored; /* next_in and avail_in are the bytes that were read and not yet used, zipped or not */
    unsigned char *stored_room;
    bool is_gzip, in_member;

    const char *encoding; /* NULL if the bytes are taken as they are */
    iconv_t decoder;
    char *undecoded;
    size_t undecoded_size, decoded_lines;

    char *buffer; /* a NUL follows its end */
    size_t at, end, capacity;
    bool ended;
    bool keeps_all; /* bytes that were read are kept, so that `at` can be set back */
    size_t lines;   /* line ends passed so far */
    char error[400];
} input_source;

/* `path` may be "-". Close the source even if this fails. */
bool source_open(input_source *source, const char *path, const char *encoding);

/* The same for the output of a program, whose failure is an error of the source. Leaves errno set if it cannot start.
 */
bool source_open_program(input_source *source, const char *const *words);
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

/* The next line that has more than spaces and tabs. */
bool source_filled_line(input_source *source, text *line);
