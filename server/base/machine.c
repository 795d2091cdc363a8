#include "base/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

/* The least limit of a cgroup and its ancestors. libuv 1.44 knows only the first version of cgroups. */
static uint64_t cgroup_limit(const char *mount, char *group, const char *file_name) {
    uint64_t least = UINT64_MAX;
    for (char *slash = group + strlen(group); slash != NULL; slash = strrchr(group, '/')) {
        char path[2 * PATH_MAX], value[32];
        *slash = '\0';
        snprintf(path, sizeof path, "%s%s/%s", mount, group, file_name);
        FILE *file = fopen(path, "re");
        if (file == NULL) continue;
        uint64_t limit = fgets(value, sizeof value, file) != NULL ? strtoull(value, NULL, 10) : 0; /* 0 for "max" */
        if (limit > 0) least = MIN(least, limit);
        fclose(file);
    }
    return least;
}

uint64_t machine_memory(void) {
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    FILE *groups = fopen("/proc/self/cgroup", "re");
    for (char line[PATH_MAX]; groups != NULL && fgets(line, sizeof line, groups) != NULL;) {
        line[strcspn(line, "\n")] = '\0';
        char *first_version = strstr(line, ":memory:");
        uint64_t limit = strncmp(line, "0::", 3) == 0 ? cgroup_limit("/sys/fs/cgroup", line + 3, "memory.max")
                         : first_version != NULL
                             ? cgroup_limit("/sys/fs/cgroup/memory", first_version + 8, "memory.limit_in_bytes")
                             : UINT64_MAX;
        memory = MIN(memory, limit);
    }
    if (groups != NULL) fclose(groups);
    return memory;
}

size_t machine_cores(void) {
    cpu_set_t usable;
    return sched_getaffinity(0, sizeof usable, &usable) == 0 ? (size_t)CPU_COUNT(&usable) : 1;
}

size_t machine_allow_files(size_t wanted) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {MIN(MAX(limit.rlim_cur, wanted), limit.rlim_max), limit.rlim_max};
    return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}
