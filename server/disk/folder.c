#include "disk/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct real_folder {
    folder folder;
    int descriptor;
} real_folder;

static int descriptor_of(const folder *folder) {
    return ((const real_folder *)folder)->descriptor;
}

static int outcome(long result) {
    return result < 0 ? errno : 0;
}

static int real_list(folder *folder, bytes *names) {
    struct dirent **entries;
    int count = scandirat(descriptor_of(folder), ".", &entries, NULL, NULL);
    if (count < 0) return errno;
    for (int i = 0; i < count; i++) {
        bytes_append(names, entries[i]->d_name, strlen(entries[i]->d_name) + 1);
        free(entries[i]);
    }
    free(entries);
    return names->failed ? ENOMEM : 0;
}

static int real_open(folder *folder, const char *name, int flags, int *file) {
    return outcome(*file = openat(descriptor_of(folder), name, flags | O_CLOEXEC, 0600));
}

static int real_size(folder *folder, int file, uint64_t *size) {
    (void)folder;
    struct stat status;
    if (fstat(file, &status) != 0) return errno;
    *size = (uint64_t)status.st_size;
    return 0;
}

static int real_read(folder *folder, int file, void *data, size_t size, uint64_t offset) {
    (void)folder;
    for (size_t done = 0; done < size;) {
        ssize_t moved = TEMP_FAILURE_RETRY(pread(file, (char *)data + done, size - done, (off_t)(offset + done)));
        if (moved <= 0) return moved < 0 ? errno : EIO;
        done += (size_t)moved;
    }
    return 0;
}

static int real_write(folder *folder, int file, const void *data, size_t size, uint64_t offset) {
    (void)folder;
    for (size_t done = 0; done < size;) {
        ssize_t moved =
            TEMP_FAILURE_RETRY(pwrite(file, (const char *)data + done, size - done, (off_t)(offset + done)));
        if (moved <= 0) return moved < 0 ? errno : EIO;
        done += (size_t)moved;
    }
    return 0;
}

static int real_truncate(folder *folder, int file, uint64_t size) {
    (void)folder;
    return outcome(TEMP_FAILURE_RETRY(ftruncate(file, (off_t)size)));
}

static int real_sync(folder *folder, int file) {
    (void)folder;
    return outcome(fdatasync(file));
}

static void real_close(folder *folder, int file) {
    (void)folder;
    close(file);
}

static int real_rename(folder *folder, const char *from, const char *to) {
    return outcome(renameat(descriptor_of(folder), from, descriptor_of(folder), to));
}

static int real_remove(folder *folder, const char *name) {
    return outcome(unlinkat(descriptor_of(folder), name, 0));
}

static int real_sync_names(folder *folder) {
    return outcome(fsync(descriptor_of(folder)));
}

static void real_free(folder *folder) {
    close(descriptor_of(folder));
    free(folder);
}

bool refuse_file(const folder *folder, const char *action, const char *name, int error, problem *problem) {
    return REFUSE(problem, UNAVAILABLE, "cannot %s %s/%s: %s", action, folder->path, name, strerror(error));
}

/* A new folder is itself a name that a power cut could take back. */
static int sync_parent(int descriptor) {
    int parent = openat(descriptor, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int error = parent < 0 ? errno : outcome(fsync(parent));
    if (parent >= 0) close(parent);
    return error;
}

static bool claim(const char *path, int descriptor, folder_use use, bool made, problem *problem) {
    if (use != FOLDER_PEEK && flock(descriptor, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? REFUSE(problem, UNAVAILABLE, "another zneard is using %s", path)
                                    : REFUSE(problem, UNAVAILABLE, "cannot lock %s: %s", path, strerror(errno));
    if (use != FOLDER_OWN) return true;
    /* A folder that others own or share, such as a mounted volume, is theirs to set; the files are private anyway. */
    struct stat status;
    int error = outcome(fstat(descriptor, &status));
    if (error == 0 && status.st_uid == geteuid() && !(status.st_mode & S_ISVTX))
        error = outcome(fchmod(descriptor, 0700));
    if (error == 0 && made) error = sync_parent(descriptor);
    return error == 0 || REFUSE(problem, UNAVAILABLE, "cannot prepare %s: %s", path, strerror(error));
}

folder *folder_open(const char *path, folder_use use, problem *problem) {
    bool made = use == FOLDER_OWN && mkdir(path, 0700) == 0;
    int descriptor = use != FOLDER_OWN || made || errno == EEXIST ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (descriptor < 0) {
        describe_problem(problem, CODE(UNAVAILABLE), "cannot open the folder %s: %s", path, strerror(errno));
        return NULL;
    }
    real_folder *real = malloc(sizeof *real);
    if (real == NULL ? REFUSE_MEMORY(problem) : claim(path, descriptor, use, made, problem)) {
        *real = (real_folder){{path, real_list, real_open, real_size, real_read, real_write, real_truncate, real_sync,
                               real_close, real_rename, real_remove, real_sync_names, real_free},
                              descriptor};
        return &real->folder;
    }
    free(real);
    close(descriptor);
    return NULL;
}
