/* Threads that the library starts for work of its own. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* As pthread_create(), but the thread takes none of the program's signals. Returns whether it started. */
bool background_thread_start(pthread_t *thread, void *(*run)(void *context), void *context);

/* Makes the calling thread give way to those that serve searches and writes. */
void background_thread_lower_priority(void);
