/* Makes allocations fail. A program that uses this is linked so that the allocator's entry points come here first. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Lets `successes` allocations on any thread through, and fails the next. */
void scarcity_begin(size_t successes);

/* Returns whether an allocation was failed, and if not, how many more would have been let through. */
bool scarcity_end(size_t *left);

/* Allocations not yet freed. */
long live_allocations(void);
