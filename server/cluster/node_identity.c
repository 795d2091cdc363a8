#include "cluster/node_identity.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "disk/recovery.h"

enum { IDENTITY_BYTES = 128 };

static size_t format_identity(const cluster_options *options, uint64_t cluster, char text[IDENTITY_BYTES]) {
    return (size_t)snprintf(text, IDENTITY_BYTES, "%016" PRIx64 " %s %zu/%zu\n", cluster, options->name, options->shard,
                            options->shards);
}

bool node_identity_read(const cluster_options *options, uint64_t *cluster, error *error) {
    vfs *vfs = options->vfs;
    char stored[IDENTITY_BYTES] = "", wanted[IDENTITY_BYTES];
    uint64_t size = 0;
    int file = -1;
    *cluster = 0;
    if (vfs == NULL) return true;
    int errnum = vfs->open(vfs, CLUSTER_FILE, O_RDONLY, &file);
    if (errnum == ENOENT) return folder_is_unused(vfs, error);
    if (errnum == 0) errnum = vfs->size(vfs, file, &size);
    if (errnum == 0) errnum = vfs->read(vfs, file, stored, MIN(size, sizeof stored - 1), 0);
    if (file >= 0) vfs->close(vfs, file);
    if (errnum != 0) return file_error(vfs, "read", CLUSTER_FILE, errnum, error);
    *cluster = strtoull(stored, NULL, 16);
    format_identity(options, *cluster, wanted);
    return strcmp(stored, wanted) == 0 ||
           FAIL(error, INVALID, "%s belongs to the cluster and shard '%.*s', not to %s %zu/%zu", vfs->path,
                (int)strcspn(stored, "\n"), stored, options->name, options->shard, options->shards);
}

bool node_identity_write(const cluster_options *options, uint64_t cluster, error *error) {
    static const char unfinished[] = CLUSTER_FILE ".tmp";
    vfs *vfs = options->vfs;
    if (vfs == NULL) return true;
    char text[IDENTITY_BYTES];
    int file = -1, errnum = vfs->open(vfs, unfinished, O_RDWR | O_CREAT | O_TRUNC, &file);
    if (errnum == 0) errnum = vfs->write(vfs, file, text, format_identity(options, cluster, text), 0);
    if (errnum == 0) errnum = vfs->sync(vfs, file);
    if (errnum == 0) errnum = vfs->rename(vfs, unfinished, CLUSTER_FILE);
    if (errnum == 0) errnum = vfs->sync_names(vfs);
    if (file >= 0) vfs->close(vfs, file);
    return errnum == 0 || file_error(vfs, "write", CLUSTER_FILE, errnum, error);
}
