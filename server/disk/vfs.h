/* The file layer: all that storage asks of the operating system. Tests put a failing or forgetful one in its place. */
#pragma once

#include "base/base.h"

typedef struct vfs vfs;

/* Each call returns 0 or an errno, and is safe from any thread. Files are named within the folder. */
struct vfs {
    const char *path;
    int (*list)(vfs *vfs, bytes *names); /* appends each name and a NUL */
    int (*open)(vfs *vfs, const char *name, int flags,
                int *file); /* O_RDONLY, O_RDWR, or that with O_CREAT | O_TRUNC */
    int (*size)(vfs *vfs, int file, uint64_t *size);
    int (*read)(vfs *vfs, int file, void *data, size_t size, uint64_t offset);        /* all of it */
    int (*write)(vfs *vfs, int file, const void *data, size_t size, uint64_t offset); /* all, or on error some */
    int (*truncate)(vfs *vfs, int file, uint64_t size);
    int (*sync)(vfs *vfs, int file);
    void (*close)(vfs *vfs, int file);
    int (*rename)(vfs *vfs, const char *from, const char *to);
    int (*remove)(vfs *vfs, const char *name);
    int (*sync_names)(vfs *vfs); /* makes creations, renames and removals durable */
    void (*free)(vfs *vfs);
};

typedef enum vfs_use {
    VFS_CREATE_AND_LOCK, /* created if missing, made private, and locked */
    VFS_LOCK,            /* locked, and otherwise left as it is */
    VFS_PEEK,            /* just opened, to read a file that happens to be there */
} vfs_use;

/* Borrows `path`. NULL on failure. */
vfs *vfs_open(const char *path, vfs_use use, error *error);

/* Describes a failed call on a file, and is false. */
bool file_error(const vfs *vfs, const char *action, const char *name, int errnum, error *error);
