#include "input/source.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/progress.h"
#include "base/values.h"

enum { GZIP_WINDOW_BITS = 16 + MAX_WBITS };

enum { CHUNK_BYTES = 1 << 17, STORED_BYTES = 1 << 15, MOST_GROWTH = 16 /* from one byte to UTF-8 */ };

#define SET_ERROR(source, ...)                                                                                         \
    do {                                                                                                               \
        snprintf((source)->error, sizeof(source)->error, __VA_ARGS__);                                                 \
        (source)->ended = true;                                                                                        \
    } while (0)

static size_t read_bytes(input_source *source, void *room, size_t size) {
    ssize_t got = read(source->descriptor, room, size);
    if (got < 0) SET_ERROR(source, "%s", strerror(errno));
    if (got == 0 && source->writer.pid != 0) program_finish(&source->writer, source->error, sizeof source->error);
    if (got <= 0) return 0;
    source->bytes_read += (size_t)got;
    progress_show("Checking", source->bytes_read, source->file_size);
    return (size_t)got;
}

/* Reads far enough to tell whether the bytes are zipped. */
static void start_reading(input_source *source) {
    z_stream *stored = &source->stored;
    stored->next_in = source->stored_room = allocate(STORED_BYTES, 1);
    for (size_t got = 1; got > 0 && stored->avail_in < 2; stored->avail_in += got)
        got = read_bytes(source, stored->next_in + stored->avail_in, STORED_BYTES - stored->avail_in);
    source->is_gzip = memcmp(stored->next_in, "\x1f\x8b", 2) == 0;
    if (source->is_gzip && inflateInit2(stored, GZIP_WINDOW_BITS) != Z_OK) fail("out of memory");
}

bool source_open_program(input_source *source, const char *const *words) {
    *source = (struct input_source){.buffer = allocate(0, 1)};
    source->descriptor = program_start(&source->writer, words);
    return source->descriptor >= 0;
}

bool source_open(input_source *source, const char *path, const char *encoding) {
    *source = (struct input_source){.buffer = allocate(0, 1)};
    source->descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (source->descriptor < 0) {
        SET_ERROR(source, "%s", strerror(errno));
        return false;
    }
    struct stat status;
    if (fstat(source->descriptor, &status) == 0 && S_ISREG(status.st_mode))
        source->file_size = (uint64_t)status.st_size;
    start_reading(source);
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
    if (source->descriptor >= 0) close(source->descriptor);
    program_release(&source->writer);
    if (source->is_gzip) inflateEnd(&source->stored);
    free(source->stored_room);
    if (source->encoding != NULL) iconv_close(source->decoder);
    free(source->undecoded);
    free(source->buffer);
    *source = (struct input_source){.descriptor = -1};
}

/* Only zeros may follow a member without being one. gzread() would drop anything else in silence. */
static size_t unzip_chunk(input_source *source, char *chunk, size_t size) {
    z_stream *stored = &source->stored;
    stored->next_out = (unsigned char *)chunk;
    stored->avail_out = (unsigned)size;
    while (stored->avail_out == size && !source->ended) {
        if (stored->avail_in == 0) {
            stored->next_in = source->stored_room;
            stored->avail_in = (unsigned)read_bytes(source, source->stored_room, STORED_BYTES);
        }
        if (stored->avail_in == 0) {
            if (source->in_member && !source->ended) SET_ERROR(source, "the gzip data is cut short");
            break;
        }
        if (!source->in_member && *stored->next_in == 0) {
            stored->next_in++;
            stored->avail_in--;
            continue;
        }
        int status = inflate(stored, Z_NO_FLUSH);
        source->in_member = status != Z_STREAM_END;
        if (status == Z_STREAM_END)
            inflateReset(stored);
        else if (status != Z_OK)
            SET_ERROR(source, "the gzip data is damaged, or something else was appended to it");
    }
    return size - stored->avail_out;
}

static size_t copy_chunk(input_source *source, char *chunk, size_t size) {
    size_t held = source->stored.avail_in;
    if (held == 0) return read_bytes(source, chunk, size);
    assert(held <= size);
    memcpy(chunk, source->stored_room, held);
    source->stored.avail_in = 0;
    return held;
}

static size_t read_chunk(input_source *source, char *chunk, size_t size) {
    size_t got = (source->is_gzip ? unzip_chunk : copy_chunk)(source, chunk, size);
    source->ended |= got == 0;
    return got;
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

bool source_filled_line(input_source *source, text *line) {
    while (source_line(source, line))
        if (trimmed(*line).size > 0) return true;
    return false;
}
