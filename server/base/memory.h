/* The memory of the whole process. The engine, the buffers and OpenSSL all allocate through one meter, which refuses
 * whatever would take the total past the ceiling of the thread's priority.
 *
 *     0 ... indexes ... | bulk work | requests | what must not fail | not metered: code, stacks, the allocator |
 *                  --max-memory                                                                       the process's
 * size
 */
#pragma once

#include "base/base.h"

typedef enum memory_priority {
    MEMORY_BULK,    /* long writes, builds and copies for snapshots; what a thread starts with */
    MEMORY_REQUEST, /* requests, replies and searches */
    MEMORY_VITAL,   /* never refused, so it must be bounded in some other way */
} memory_priority;

/* Of this thread. Returns what it was. */
memory_priority memory_set_priority(memory_priority priority);

/* The size of a process whose indexes take so much, and the other way round. */
size_t memory_process_size(size_t max_memory);
size_t memory_for_indexes(size_t process_size);

/* Until this is called there are no ceilings. `purge` makes the allocator give the system what has been freed. */
void memory_set_limits(size_t max_memory, size_t process_size, void (*purge)(void));

size_t memory_ceiling(memory_priority priority);

/* What is left below a priority's ceiling. */
size_t memory_room(memory_priority priority);

/* What may be allocated with MEMORY_VITAL at a time, on top of the others. */
size_t memory_reserve(void);

size_t memory_metered(void);

/* The meter itself, for memory that a library allocates in its own way. */
znear_meter memory_charge;
