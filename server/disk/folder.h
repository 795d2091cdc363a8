/* The file layer: all that storage asks of the operating system. Tests put a failing or forgetful one in its place. */
#pragma once

#include "base/base.h"

typedef struct folder folder;

/* Each call returns 0 or an errno, and is safe from any thread. Files are named within the folder. */
struct folder {
    const char *path;
    int (*list)(folder *folder, bytes *names); /* appends each name and a NUL */
    int (*open)(folder *folder, const char *name, int flags,
                int *file); /* O_RDONLY, O_RDWR, or that with O_CREAT | O_TRUNC */
    int (*size)(folder *folder, int file, uint64_t *size);
    int (*read)(folder *folder, int file, void *data, size_t size, uint64_t offset);        /* all of it */
    int (*write)(folder *folder, int file, const void *data, size_t size, uint64_t offset); /* all, or on error some */
    int (*truncate)(folder *folder, int file, uint64_t size);
    int (*sync)(folder *folder, int file);
    void (*close)(folder *folder, int file);
    int (*rename)(folder *folder, const char *from, const char *to);
    int (*remove)(folder *folder, const char *name);
    int (*sync_names)(folder *folder); /* makes creations, renames and removals durable */
    void (*free)(folder *folder);
};

typedef enum folder_use {
    FOLDER_OWN,   /* created if missing, made private, and locked */
    FOLDER_STUDY, /* locked, and otherwise left as it is */
    FOLDER_PEEK,  /* just opened, to read a file that happens to be there */
} folder_use;

/* Borrows `path`. NULL on failure. */
folder *folder_open(const char *path, folder_use use, problem *problem);

/* Describes a failed call on a file, and is false. */
bool refuse_file(const folder *folder, const char *action, const char *name, int error, problem *problem);
