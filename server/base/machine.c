#include "base/machine.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

/* ---- Cgroups, of both versions. libuv 1.44 knows only the memory of the first. ---- */

/* The first (0) or second (1) number in a file; infinite for "max", for -1, or if there is none. */
static double read_number(const char *vfs, const char *name, int place) {
    char path[3 * PATH_MAX], line[64];
    snprintf(path, sizeof path, "%s/%s", vfs, name);
    FILE *file = fopen(path, "re");
    const char *word = file != NULL ? fgets(line, sizeof line, file) : NULL;
    if (file != NULL) fclose(file);
    if (word != NULL && place > 0) word = strchr(word, ' ');
    double limit = word != NULL ? strtod(word, NULL) : 0;
    return limit > 0 ? limit : INFINITY;
}

static void lower(double *least, double limit) {
    if (limit > 0 && limit < *least) *least = limit;
}

static void read_group(const char *vfs, cgroup_limits *least) {
    lower(&least->memory, read_number(vfs, "memory.max", 0));
    lower(&least->memory, read_number(vfs, "memory.high", 0));
    lower(&least->memory, read_number(vfs, "memory.limit_in_bytes", 0));
    lower(&least->cores, read_number(vfs, "cpu.max", 0) / read_number(vfs, "cpu.max", 1));
    lower(&least->cores, read_number(vfs, "cpu.cfs_quota_us", 0) / read_number(vfs, "cpu.cfs_period_us", 0));
}

/* A line is NUMBER:CONTROLLERS:PATH. The second version names no controllers, and has no folder for them. */
static void read_group_and_ancestors(const char *mount, char *line, cgroup_limits *least) {
    line[strcspn(line, "\n")] = '\0';
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    for (char *end = line != NULL ? strchr(line, '\0') : NULL; end != NULL; end = strrchr(line, '/')) {
        char vfs[2 * PATH_MAX];
        *end = '\0';
        snprintf(vfs, sizeof vfs, "%s/%s%s", mount, controllers, line);
        read_group(vfs, least);
    }
}

cgroup_limits cgroup_limits_of(const char *list, const char *mount) {
    cgroup_limits least = {INFINITY, INFINITY};
    FILE *groups = fopen(list, "re");
    for (char line[PATH_MAX]; groups != NULL && fgets(line, sizeof line, groups) != NULL;)
        read_group_and_ancestors(mount, line, &least);
    if (groups != NULL) fclose(groups);
    return least;
}

static cgroup_limits own_limits(void) {
    return cgroup_limits_of("/proc/self/cgroup", "/sys/fs/cgroup");
}

/* ---- The machine ---- */

uint64_t machine_memory(void) {
    return (uint64_t)fmin((double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE), own_limits().memory);
}

size_t machine_cores(void) {
    cpu_set_t usable;
    int cores = sched_getaffinity(0, sizeof usable, &usable) == 0 ? CPU_COUNT(&usable) : 1;
    return (size_t)fmin(cores, ceil(own_limits().cores));
}

size_t resident_bytes(void) {
    double pages = read_number("/proc/self", "statm", 1);
    return isinf(pages) ? 0 : (size_t)pages * (size_t)sysconf(_SC_PAGESIZE);
}

size_t machine_allow_files(size_t wanted) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {MIN(MAX(limit.rlim_cur, wanted), limit.rlim_max), limit.rlim_max};
    return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}
