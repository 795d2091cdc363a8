#include "kernels/kernels.h"

ISA_TABLE(kernels, shared_kernels);

const char *isa_name(isa isa) {
    static const char *const names[ISA_COUNT] = {"baseline", "avx2", "avx512"};
    return names[isa];
}

static isa best_isa(void) {
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
        return ISA_BASELINE;
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return avx512 ? ISA_AVX512 : ISA_AVX2;
#else
    return ISA_BASELINE;
#endif
}

znear_status kernels_select(const kernels **out) {
    const char *forced = getenv("ZNEAR_KERNEL");
    for (int choice = (int)best_isa(); choice >= ISA_BASELINE; choice--) {
        if (forced != NULL && *forced != '\0' && strcmp(forced, isa_name((isa)choice)) != 0) continue;
        *out = shared_kernels[choice];
        return ZNEAR_OK;
    }
    return FAIL(ZNEAR_EINVAL, "ZNEAR_KERNEL is '%.32s', but must be baseline, avx2 or avx512, and at most %s here",
                forced, isa_name(best_isa()));
}

void space_keys(const space *space, const double *points, size_t stride, int count, double *keys) {
    space->kernels->keys(space, points, stride, count, keys);
    if (UNLIKELY(space->shift != 0))
        for (ptrdiff_t i = 0; i < (ptrdiff_t)count * space->dims; i++) keys[i] += space->shift;
}

void space_probe(const space *space, const double *point, probe *probe) {
    probe->vector = point;
    if (!space->is_vectors) space->kernels->probe(space, point, probe);
}

double space_distance(const space *space, const probe *from, const double *point) {
    double distances[PAGE_SLOTS];
    space->kernels->measure_points(space, from, &point, 1, distances);
    return distances[0];
}
