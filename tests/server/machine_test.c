/* The limits that cgroups set, read from a tree of files like the kernel's. */
#include "base/machine.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "support/testing.h"

static int enter_scratch_vfs(void **state) {
    char *vfs = *state = strdup("/tmp/znear-cgroups-XXXXXX");
    return mkdtemp(vfs) == NULL || chdir(vfs) != 0;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

static int remove_scratch_vfs(void **state) {
    int errnum = nftw(*state, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return errnum;
}

static void put_file(const char *path, const char *text) {
    char vfs[128];
    for (const char *slash = path; (slash = strchr(slash + 1, '/')) != NULL;) {
        snprintf(vfs, sizeof vfs, "%.*s", (int)(slash - path), path);
        mkdir(vfs, 0700);
    }
    FILE *file = fopen(path, "we");
    assert_true(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void the_second_version_has_two_limits_on_memory_and_a_quota(void **state) {
    (void)state;
    put_file("list", "0::/slice/service\n");
    put_file("mount/slice/service/memory.max", "max\n");
    put_file("mount/slice/service/memory.high", "max\n");
    put_file("mount/slice/service/cpu.max", "max 100000\n");
    cgroup_limits limits = cgroup_limits_of("list", "mount");
    assert_true(isinf(limits.memory) && isinf(limits.cores));

    put_file("mount/slice/memory.max", "3000\n");
    put_file("mount/slice/service/memory.high", "2000\n");
    put_file("mount/slice/cpu.max", "150000 100000\n");
    limits = cgroup_limits_of("list", "mount");
    assert_true(limits.memory == 2000 && limits.cores == 1.5);
}

/* A container sees its own group as the root, whatever path the list gives. */
static void the_first_version_has_a_vfs_for_each_controller(void **state) {
    (void)state;
    put_file("list", "4:memory:/docker/1\n2:cpu,cpuacct:/docker/1\n1:name=systemd:/\n");
    put_file("mount/memory/memory.limit_in_bytes", "5000\n");
    put_file("mount/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put_file("mount/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    assert_true(isinf(cgroup_limits_of("list", "mount").cores));
    put_file("mount/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    cgroup_limits limits = cgroup_limits_of("list", "mount");
    assert_true(limits.memory == 5000 && limits.cores == 0.5);
}

static void the_default_limit_makes_a_process_that_fits(void **state) {
    (void)state;
    for (size_t size = 80 << 20; size < (size_t)1 << 42; size += size / 7) {
        assert_in_range(memory_process_size(memory_for_indexes(size)), size - size / 100, size);
        assert_in_range(memory_for_indexes(size), 1, size / 100 * 65);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_second_version_has_two_limits_on_memory_and_a_quota, enter_scratch_vfs,
                                        remove_scratch_vfs),
        cmocka_unit_test_setup_teardown(the_first_version_has_a_vfs_for_each_controller, enter_scratch_vfs,
                                        remove_scratch_vfs),
        cmocka_unit_test(the_default_limit_makes_a_process_that_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
