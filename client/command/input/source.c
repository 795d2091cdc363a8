#include "input/source.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/progress.h"

enum { CHUNK_BYTES = 1 << 17, MOST_GROWTH = 16 /* from one byte to UTF-8 */ };

#define SET_ERROR(source, ...)                                                                                         \
    do {                                                                                                               \
        snprintf((source)->error, sizeof(source)->error, __VA_ARGS__);                                                 \
        (source)->ended = true;                                                                                        \
    } while (0)

bool source_open(input_source *source, const char *path, const char *encoding) {
    *source = (struct input_source){.buffer = allocate(0, 1)};
    int descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        SET_ERROR(source, "%s", strerror(errno));
        return false;
    }
    struct stat status;
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) source->file_size = (uint64_t)status.st_size;
    if ((source->file = gzdopen(descriptor, "r")) == NULL) fail("out of memory");
    gzbuffer(source->file, CHUNK_BYTES / 4);
    if (encoding == NULL) return true;
    source->decoder = iconv_open("UTF-8", encoding);
    if ((intptr_t)source->decoder == -1) {
        SET_ERROR(source, "there is no encoding '%s'; `iconv -l` lists them", encoding);
        return false;
    }
    source->encoding = encoding;
    source->undecoded = allocate(CHUNK_BYTES, 1);
    return true;
}

void source_close(input_source *source) {
    if (source->file != NULL) gzclose(source->file);
    if (source->encoding != NULL) iconv_close(source->decoder);
    free(source->undecoded);
    free(source->buffer);
    *source = (struct input_source){0};
}

static size_t read_chunk(input_source *source, char *chunk, size_t size) {
    int got = gzread(source->file, chunk, (unsigned)size), error;
    if (got <= 0) {
        int cause = errno;
        gzerror(source->file, &error);
        source->ended = true;
        if (error == Z_ERRNO) SET_ERROR(source, "%s", strerror(cause));
        if (error != Z_ERRNO && error != Z_OK)
            SET_ERROR(source, "the gzip data is %s", error == Z_BUF_ERROR ? "cut short" : "damaged");
        return 0;
    }
    progress_show("Checking", (uint64_t)(source->file_size > 0 ? gzoffset : gztell)(source->file), source->file_size);
    return (size_t)got;
}

/* A character may straddle two chunks, so the start of one is kept for the next. */
static size_t decode_chunk(input_source *source, char *decoded, size_t room) {
    char *in = source->undecoded, *out = decoded;
    size_t left = source->undecoded_size;
    left += read_chunk(source, in + left, CHUNK_BYTES - left);
    bool stuck = iconv(source->decoder, left > 0 ? &in : NULL, &left, &out, &room) == (size_t)-1 &&
                 (errno == EILSEQ || source->ended);
    for (const char *at = decoded; at < out; at++) source->decoded_lines += *at == '\n';
    if (stuck && source->error[0] == '\0')
        SET_ERROR(source, "line %zu is not %s; see --encoding", source->decoded_lines + 1, source->encoding);
    memmove(source->undecoded, in, source->undecoded_size = left);
    return (size_t)(out - decoded);
}

void source_fill(input_source *source, size_t size) {
    if (source->ended) return;
    if (!source->keeps_all && source->at > 0) {
        memmove(source->buffer, source->buffer + source->at, source->end -= source->at);
        source->at = 0;
    }
    size_t room = source->encoding != NULL ? CHUNK_BYTES * MOST_GROWTH : CHUNK_BYTES;
    while (!source->ended && source->end - source->at < size) {
        source->buffer = grow_array(source->buffer, &source->capacity, source->end + room + 1, 1);
        source->end +=
            (source->encoding != NULL ? decode_chunk : read_chunk)(source, source->buffer + source->end, room);
    }
    source->buffer[source->end] = '\0';
}

bool source_line(input_source *source, text *line) {
    text unread = source_peek(source, 1);
    size_t size = 0;
    while (size < unread.size) {
        size += strcspn(unread.bytes + size, "\r\n");
        if (size > MAX_ROW_BYTES) {
            SET_ERROR(source, "line %zu is over 64 MiB long", source->lines + 1);
            return false;
        }
        unread = source_peek(source, size + 2);
        if (unread.bytes[size] == '\r' || unread.bytes[size] == '\n') break;
        size += size < unread.size && unread.bytes[size] == '\0';
    }
    if (unread.size == 0) return false;
    *line = (text){unread.bytes, size};
    source->at += size + (size < unread.size) + (unread.bytes[size] == '\r' && unread.bytes[size + 1] == '\n');
    source->lines++;
    return true;
}
