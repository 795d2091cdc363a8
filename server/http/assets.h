/* The files that are built into the daemon. embed.cmake makes the table. */
#pragma once

#include <stddef.h>

typedef struct asset {
    const char *path, *type;
    size_t size;
    const char *content;
} asset;

/* Ends with one that has no path. */
extern const asset assets[];
