/* Memory for one message and all that is made from it, freed all at once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Starts as {0}, and is given its budget by arena_reset(). */
typedef struct arena {
    struct arena_block *blocks; /* newest first */
    char *next;
    size_t room;        /* free bytes at `next` */
    size_t budget;      /* bytes that further blocks may take */
    bool failed;        /* an allocation was refused since the last reset */
    bool lacked_memory; /* the latest refusal was for lack of memory, not of budget */
} arena;

void *arena_allocate_block(arena *arena, size_t size);

/* Aligned for doubles and pointers. NULL once the budget or the memory has run out. */
static inline void *arena_allocate(arena *arena, size_t size) {
#ifdef ZNEAR_SANITIZED /* Each allocation has its own block, so that the sanitizer sees an overrun. */
    return arena_allocate_block(arena, size);
#endif
    size = (size + 7) & ~(size_t)7;
    if (size >= arena->room) return arena_allocate_block(arena, size);
    arena->room -= size;
    return (arena->next += size) - size;
}

#define ARENA_ARRAY(arena, type, count) ((type *)arena_allocate(arena, (count) * sizeof(type)))

/* Forgets every allocation, and keeps one small block. */
void arena_reset(arena *arena, size_t budget);

void arena_release(arena *arena);

static inline void *arena_copy(arena *arena, const void *value, size_t size) {
    void *copy = arena_allocate(arena, size);
    return copy != NULL ? memcpy(copy, value, size) : NULL;
}
