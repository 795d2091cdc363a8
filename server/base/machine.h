/* What this process may use of the machine. */
#pragma once

#include "base/base.h"

/* The lesser of the machine's memory and that of every cgroup this process is in. */
uint64_t machine_memory(void);

size_t machine_cores(void);

/* Raises the limit on open files toward `wanted`, and returns what it then is. */
size_t machine_allow_files(size_t wanted);
