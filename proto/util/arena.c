#include "arena.h"

#include "allocator.h"

#ifdef ZNEAR_SANITIZED
enum { BLOCK_BYTES = 1 };
#else
enum { BLOCK_BYTES = 4096 };
#endif

typedef struct arena_block {
    struct arena_block *older;
    size_t size;
    char bytes[];
} arena_block;

void *arena_allocate_block(arena *arena, size_t size) {
    size_t block_size = size > BLOCK_BYTES ? size : BLOCK_BYTES;
    arena_block *block = block_size <= arena->budget ? proto_allocator.resize(NULL, sizeof *block + block_size) : NULL;
    if (block == NULL) {
        arena->failed = true;
        arena->lacked_memory = block_size <= arena->budget;
        return NULL;
    }
    block->older = arena->blocks;
    block->size = block_size;
    arena->blocks = block;
    arena->budget -= block_size;
    if (block_size - size >= arena->room) {
        arena->next = block->bytes + size;
        arena->room = block_size - size;
    }
    return block->bytes;
}

static void free_newest(arena *arena) {
    arena_block *block = arena->blocks;
    arena->blocks = block->older;
    proto_allocator.release(block);
}

void arena_reset(arena *arena, size_t budget) {
    while (arena->blocks != NULL && (arena->blocks->older != NULL || arena->blocks->size > BLOCK_BYTES))
        free_newest(arena);
    arena->next = arena->blocks != NULL ? arena->blocks->bytes : NULL;
    arena->room = arena->blocks != NULL ? BLOCK_BYTES : 0;
    arena->budget = budget;
    arena->failed = arena->lacked_memory = false;
}

void arena_release(arena *arena) {
    while (arena->blocks != NULL) free_newest(arena);
    *arena = (struct arena){0};
}
