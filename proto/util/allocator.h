/* Where byte buffers and arenas get their memory: the C library, unless the program sets another at its start. */
#pragma once

#include <stddef.h>

typedef struct allocator {
    void *(*resize)(void *memory, size_t size); /* as realloc() */
    void (*release)(void *memory);
} allocator;

extern allocator proto_allocator;
