#include "disk/format.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files hold numbers as this machine does");

static const char *const prefixes[] = {[FILE_LOG] = "log-", [FILE_SNAPSHOT] = "snapshot-", [FILE_STOPPED] = "stopped-"};
static const char magics[][8] = {[FILE_LOG] = "znearlog", [FILE_SNAPSHOT] = "znearsnp"};

file_name file_name_of(file_type type, uint64_t sequence, bool unfinished) {
    file_name name;
    snprintf(name.text, sizeof name.text, "%s%016" PRIu64 "%s", prefixes[type], sequence, unfinished ? ".tmp" : "");
    return name;
}

bool file_name_parse(const char *name, file_type *type, uint64_t *sequence, bool *unfinished) {
    const char *dash = strchr(name, '-');
    if (dash == NULL) return false;
    char *end;
    *sequence = strtoull(dash + 1, &end, 10);
    *unfinished = *end != '\0';
    for (*type = FILE_LOG; *type <= FILE_STOPPED; ++*type)
        if (strcmp(name, file_name_of(*type, *sequence, *unfinished).text) == 0) return true;
    return false;
}

static uint64_t header_checksum(const file_header *header) {
    return XXH3_64bits(header, offsetof(file_header, checksum));
}

file_header file_header_of(file_type type, uint64_t sequence) {
    file_header header = {.version = FORMAT_VERSION, .sequence = sequence};
    memcpy(header.magic, magics[type], sizeof header.magic);
    header.checksum = header_checksum(&header);
    return header;
}

static uint64_t head_checksum(const section_head *head, uint64_t offset) {
    return XXH3_64bits_withSeed(head, offsetof(section_head, checksum), offset);
}

size_t section_begin(bytes *out) {
    size_t start = out->size;
    bytes_append(out, &(section_head){0}, sizeof(section_head));
    return start;
}

void section_seal(bytes *out, size_t start, section_type type, uint64_t sequence, int64_t time, uint64_t offset) {
    if (out->failed) return;
    size_t size = out->size - start - sizeof(section_head);
    section_head head = {(uint32_t)size, type, sequence, time, XXH3_64bits(out->data + start + sizeof head, size)};
    head.checksum = head_checksum(&head, offset);
    memcpy(out->data + start, &head, sizeof head);
}

int file_finish(vfs *vfs, int file, file_type type, uint64_t sequence) {
    int errnum = vfs->sync(vfs, file);
    if (errnum == 0)
        errnum = vfs->rename(vfs, file_name_of(type, sequence, true).text, file_name_of(type, sequence, false).text);
    return errnum == 0 ? vfs->sync_names(vfs) : errnum;
}

/* The bytes at an offset that is a multiple of 8; they lie within the file. NULL on failure. */
static const uint8_t *view(file_reader *reader, uint64_t offset, size_t size, error *error) {
    enum { READ_AHEAD = 1 << 20 };

    bytes *window = &reader->window;
    if (offset < reader->window_offset || offset + size > reader->window_offset + window->size) {
        size_t wanted = MIN(MAX(size, READ_AHEAD), reader->size - offset);
        window->size = 0;
        if (bytes_room(window, wanted) == NULL) {
            (void)FAIL_MEMORY(error);
            return NULL;
        }
        int errnum = reader->vfs->read(reader->vfs, reader->file, window->data, wanted, offset);
        if (errnum != 0) {
            file_error(reader->vfs, "read", reader->name, errnum, error);
            return NULL;
        }
        window->size = wanted;
        reader->window_offset = offset;
    }
    return window->data + (offset - reader->window_offset);
}

reading reader_open(file_reader *reader, vfs *vfs, const char *name, file_type type, error *error) {
    *reader = (file_reader){.vfs = vfs, .name = name, .file = -1};
    int errnum = vfs->open(vfs, name, O_RDONLY, &reader->file);
    if (errnum == 0) errnum = vfs->size(vfs, reader->file, &reader->size);
    if (errnum != 0) {
        file_error(vfs, "open", name, errnum, error);
        return READ_FAILED;
    }
    file_header *header = &reader->header;
    if (reader->size < sizeof *header) return READ_DAMAGE;
    const uint8_t *stored = view(reader, 0, sizeof *header, error);
    if (stored == NULL) return READ_FAILED;
    memcpy(header, stored, sizeof *header);
    if (header->checksum != header_checksum(header) || memcmp(header->magic, magics[type], sizeof header->magic) != 0)
        return READ_DAMAGE;
    if (header->version < OLDEST_FORMAT || header->version > FORMAT_VERSION) {
        set_error(error, CODE(UNSUPPORTED), "%s/%s has format %" PRIu64 ", and znear %s reads only formats %d to %d",
                  vfs->path, name, header->version, znear_version(), OLDEST_FORMAT, FORMAT_VERSION);
        return READ_FAILED;
    }
    reader->offset = sizeof *header;
    return READ_GOOD;
}

void reader_close(file_reader *reader) {
    if (reader->file >= 0) reader->vfs->close(reader->vfs, reader->file);
    bytes_release(&reader->window);
}

static reading read_head(file_reader *reader, uint64_t offset, error *error) {
    section_head *head = &reader->head;
    if (offset + sizeof *head > reader->size) return READ_DAMAGE;
    const uint8_t *stored = view(reader, offset, sizeof *head, error);
    if (stored == NULL) return READ_FAILED;
    memcpy(head, stored, sizeof *head);
    bool plausible = head->type >= SECTION_MUTATIONS && head->type <= SECTION_REWIND && head->size % 8 == 0;
    return plausible && head->checksum == head_checksum(head, offset) ? READ_GOOD : READ_DAMAGE;
}

reading reader_next(file_reader *reader, error *error) {
    if (reader->offset == reader->size) return READ_END;
    reading found = read_head(reader, reader->offset, error);
    if (found != READ_GOOD) return found;
    const section_head *head = &reader->head;
    uint64_t body = reader->offset + sizeof *head;
    if (head->size > reader->size - body) return READ_DAMAGE;
    if ((reader->body = view(reader, body, head->size, error)) == NULL) return READ_FAILED;
    if (XXH3_64bits(reader->body, head->size) != head->body_checksum) return READ_DAMAGE;
    reader->offset = body + head->size;
    return READ_GOOD;
}

reading reader_skip_damage(file_reader *reader, error *error) {
    for (uint64_t offset = reader->offset + 8; offset < reader->size; offset += 8) {
        reading found = read_head(reader, offset, error);
        if (found == READ_GOOD) reader->offset = offset;
        if (found != READ_DAMAGE) return found;
    }
    return READ_END;
}
