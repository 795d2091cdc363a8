/* What this process may use of the machine. */
#pragma once

#include "base/base.h"

/* These heed every cgroup that the process is in. */
uint64_t machine_memory(void);
size_t machine_cores(void);

/* Infinite where there is no limit. */
typedef struct cgroup_limits {
    double memory, cores;
} cgroup_limits;

/* The least limits of the cgroups in a file like /proc/self/cgroup, and of their ancestors. */
cgroup_limits cgroup_limits_of(const char *list, const char *mount);

/* Of this process; 0 if that cannot be read. */
size_t resident_bytes(void);

/* Raises the limit on open files toward `wanted`, and returns what it then is. */
size_t machine_allow_files(size_t wanted);
