/* Jansson has one allocator for the whole process. This gives each thread its own. */
#pragma once

#include <stddef.h>

typedef void *json_allocator(void *context, size_t size);

/* Call it before any use of Jansson. That frees nothing, so the memory should be an arena's. */
void json_memory_use(json_allocator *allocate, void *context);
