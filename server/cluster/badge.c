#include "cluster/badge.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "disk/recovery.h"

enum { BADGE_BYTES = 128 };

static size_t spell(const cluster_options *options, uint64_t cluster, char text[BADGE_BYTES]) {
    return (size_t)snprintf(text, BADGE_BYTES, "%016" PRIx64 " %s %zu/%zu\n", cluster, options->name, options->shard,
                            options->shards);
}

bool badge_read(const cluster_options *options, uint64_t *cluster, problem *problem) {
    folder *folder = options->folder;
    char stored[BADGE_BYTES] = "", wanted[BADGE_BYTES];
    uint64_t size = 0;
    int file = -1;
    *cluster = 0;
    if (folder == NULL) return true;
    int error = folder->open(folder, CLUSTER_FILE, O_RDONLY, &file);
    if (error == ENOENT) return folder_is_unused(folder, problem);
    if (error == 0) error = folder->size(folder, file, &size);
    if (error == 0) error = folder->read(folder, file, stored, MIN(size, sizeof stored - 1), 0);
    if (file >= 0) folder->close(folder, file);
    if (error != 0) return refuse_file(folder, "read", CLUSTER_FILE, error, problem);
    *cluster = strtoull(stored, NULL, 16);
    spell(options, *cluster, wanted);
    return strcmp(stored, wanted) == 0 ||
           REFUSE(problem, INVALID, "%s belongs to the cluster and shard '%.*s', not to %s %zu/%zu", folder->path,
                  (int)strcspn(stored, "\n"), stored, options->name, options->shard, options->shards);
}

bool badge_write(const cluster_options *options, uint64_t cluster, problem *problem) {
    static const char unfinished[] = CLUSTER_FILE ".tmp";
    folder *folder = options->folder;
    if (folder == NULL) return true;
    char text[BADGE_BYTES];
    int file = -1, error = folder->open(folder, unfinished, O_RDWR | O_CREAT | O_TRUNC, &file);
    if (error == 0) error = folder->write(folder, file, text, spell(options, cluster, text), 0);
    if (error == 0) error = folder->sync(folder, file);
    if (error == 0) error = folder->rename(folder, unfinished, CLUSTER_FILE);
    if (error == 0) error = folder->sync_names(folder);
    if (file >= 0) folder->close(folder, file);
    return error == 0 || refuse_file(folder, "write", CLUSTER_FILE, error, problem);
}
