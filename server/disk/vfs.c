#include "disk/vfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct real_vfs {
    vfs vfs;
    int descriptor;
} real_vfs;

static int descriptor_of(const vfs *vfs) {
    return ((const real_vfs *)vfs)->descriptor;
}

static int outcome(long result) {
    return result < 0 ? errno : 0;
}

static int real_list(vfs *vfs, bytes *names) {
    struct dirent **entries;
    int count = scandirat(descriptor_of(vfs), ".", &entries, NULL, NULL);
    if (count < 0) return errno;
    for (int i = 0; i < count; i++) {
        bytes_append(names, entries[i]->d_name, strlen(entries[i]->d_name) + 1);
        free(entries[i]);
    }
    free(entries);
    return names->failed ? ENOMEM : 0;
}

static int real_open(vfs *vfs, const char *name, int flags, int *file) {
    return outcome(*file = openat(descriptor_of(vfs), name, flags | O_CLOEXEC, 0600));
}

static int real_size(vfs *vfs, int file, uint64_t *size) {
    (void)vfs;
    struct stat status;
    if (fstat(file, &status) != 0) return errno;
    *size = (uint64_t)status.st_size;
    return 0;
}

static int real_read(vfs *vfs, int file, void *data, size_t size, uint64_t offset) {
    (void)vfs;
    for (size_t done = 0; done < size;) {
        ssize_t moved = TEMP_FAILURE_RETRY(pread(file, (char *)data + done, size - done, (off_t)(offset + done)));
        if (moved <= 0) return moved < 0 ? errno : EIO;
        done += (size_t)moved;
    }
    return 0;
}

static int real_write(vfs *vfs, int file, const void *data, size_t size, uint64_t offset) {
    (void)vfs;
    for (size_t done = 0; done < size;) {
        ssize_t moved =
            TEMP_FAILURE_RETRY(pwrite(file, (const char *)data + done, size - done, (off_t)(offset + done)));
        if (moved <= 0) return moved < 0 ? errno : EIO;
        done += (size_t)moved;
    }
    return 0;
}

static int real_truncate(vfs *vfs, int file, uint64_t size) {
    (void)vfs;
    return outcome(TEMP_FAILURE_RETRY(ftruncate(file, (off_t)size)));
}

static int real_sync(vfs *vfs, int file) {
    (void)vfs;
    return outcome(fdatasync(file));
}

static void real_close(vfs *vfs, int file) {
    (void)vfs;
    close(file);
}

static int real_rename(vfs *vfs, const char *from, const char *to) {
    return outcome(renameat(descriptor_of(vfs), from, descriptor_of(vfs), to));
}

static int real_remove(vfs *vfs, const char *name) {
    return outcome(unlinkat(descriptor_of(vfs), name, 0));
}

static int real_sync_names(vfs *vfs) {
    return outcome(fsync(descriptor_of(vfs)));
}

static void real_free(vfs *vfs) {
    close(descriptor_of(vfs));
    free(vfs);
}

bool file_error(const vfs *vfs, const char *action, const char *name, int errnum, error *error) {
    return FAIL(error, UNAVAILABLE, "cannot %s %s/%s: %s", action, vfs->path, name, strerror(errnum));
}

/* A new folder is itself a name that a power cut could take back. */
static int sync_parent(int descriptor) {
    int parent = openat(descriptor, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int errnum = parent < 0 ? errno : outcome(fsync(parent));
    if (parent >= 0) close(parent);
    return errnum;
}

static bool claim(const char *path, int descriptor, vfs_use use, bool made, error *error) {
    if (use != VFS_PEEK && flock(descriptor, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? FAIL(error, UNAVAILABLE, "another zneard is using %s", path)
                                    : FAIL(error, UNAVAILABLE, "cannot lock %s: %s", path, strerror(errno));
    if (use != VFS_CREATE_AND_LOCK) return true;
    /* A folder that others own or share, such as a mounted volume, is theirs to set; the files are private anyway. */
    struct stat status;
    int errnum = outcome(fstat(descriptor, &status));
    if (errnum == 0 && status.st_uid == geteuid() && !(status.st_mode & S_ISVTX))
        errnum = outcome(fchmod(descriptor, 0700));
    if (errnum == 0 && made) errnum = sync_parent(descriptor);
    return errnum == 0 || FAIL(error, UNAVAILABLE, "cannot prepare %s: %s", path, strerror(errnum));
}

vfs *vfs_open(const char *path, vfs_use use, error *error) {
    bool made = use == VFS_CREATE_AND_LOCK && mkdir(path, 0700) == 0;
    int descriptor =
        use != VFS_CREATE_AND_LOCK || made || errno == EEXIST ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (descriptor < 0) {
        set_error(error, CODE(UNAVAILABLE), "cannot open the folder %s: %s", path, strerror(errno));
        return NULL;
    }
    real_vfs *real = malloc(sizeof *real);
    if (real == NULL ? FAIL_MEMORY(error) : claim(path, descriptor, use, made, error)) {
        *real = (real_vfs){{path, real_list, real_open, real_size, real_read, real_write, real_truncate, real_sync,
                            real_close, real_rename, real_remove, real_sync_names, real_free},
                           descriptor};
        return &real->vfs;
    }
    free(real);
    close(descriptor);
    return NULL;
}
