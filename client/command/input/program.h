/* Another program, run with no shell, whose standard output is read as a file. */
#pragma once

#include <sys/types.h>

#include "base/memory.h"

/* Starts as {0}. */
typedef struct program {
    const char *name;
    pid_t pid;      /* 0 once it has been waited for */
    FILE *messages; /* what it wrote on standard error */
} program;

/* `words` ends with NULL, and its first must outlive the program. Returns the descriptor of the output, which is yours,
 * or -1 with errno set. */
int program_start(program *program, const char *const *words);

/* Waits for the end, and passes warnings on. Fails if the status is not 0, and also if a message starts with ERROR,
 * since GDAL's programs go on to succeed after losing rows. */
bool program_finish(program *program, char *error, size_t error_size);

/* Ends the program if it still runs. */
void program_release(program *program);
