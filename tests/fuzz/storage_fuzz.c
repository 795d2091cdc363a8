/* Any bytes as a log, or as a snapshot, by FUZZED_FILE. Unless the size is odd the checksums are first put right, so
 * that changes reach the mutations. Whatever is recovered or salvaged must be valid, and must dump and load again. */
#include <fcntl.h>

#include "disk/storage.h"
#include "fuzz/fuzz.h"
#include "server/memory_vfs.h"

static const file_type fuzzed = FUZZED_FILE;

static void seal_again(bytes *file) {
    file_header header = file_header_of(fuzzed, 1);
    if (file->size >= sizeof header) memcpy(file->data, &header, sizeof header);
    section_head head;
    for (size_t at = sizeof header, sequence = fuzzed == FILE_LOG; at + sizeof head <= file->size;
         at += sizeof head + head.size) {
        memcpy(&head, file->data + at, sizeof head);
        head.size = MIN(head.size, file->size - at - sizeof head) / 8 * 8;
        bytes through = {file->data, at + sizeof head + head.size};
        section_seal(&through, at, (section_type)head.type, sequence++, head.time % (INT64_C(1) << 41), at);
    }
}

static void add_file(vfs *vfs, file_type type, const void *data, size_t size) {
    int file;
    require(vfs->open(vfs, file_name_of(type, 1, false).text, O_RDWR | O_CREAT, &file) == 0 &&
            vfs->write(vfs, file, data, size, 0) == 0);
}

static bool recover_and_check(vfs *vfs) {
    catalog catalog;
    recovered found;
    error error;
    require(catalog_init(&catalog));
    bool recovered = recover_folder(vfs, &catalog, false, &found, &error);
    for (size_t i = 0; i < catalog.count; i++)
        require(catalog.entries[i]->index == NULL || znear_check(catalog.entries[i]->index) == ZNEAR_OK);
    catalog_destroy(&catalog);
    return recovered;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    vfs *vfs = memory_vfs_new(), *repaired = memory_vfs_new();
    add_file(vfs, fuzzed, data, size);
    if (size % 2 == 0) seal_again(memory_vfs_file(vfs, ""));
    file_header empty_log = file_header_of(FILE_LOG, 1);
    if (fuzzed == FILE_SNAPSHOT) add_file(vfs, FILE_LOG, &empty_log, sizeof empty_log);

    size_t damages;
    error error;
    bool whole = recover_and_check(vfs), salvaged = storage_repair(repaired, vfs, 0, &damages, &error);
    require(salvaged ? recover_and_check(repaired) && whole == (damages == 0) : !whole);
    vfs->free(vfs);
    repaired->free(repaired);
    return 0;
}
