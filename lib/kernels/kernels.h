/* The hot loops that every index kind shares. kernels.c is compiled once per instruction set, and every variant
 * gives the same bits: they use only correctly rounded operations, in the same order, and never fuse them. */
#pragma once

#include "records/page.h"
#include "space/space.h"

typedef enum isa { ISA_BASELINE, ISA_AVX2, ISA_AVX512, ISA_COUNT } isa;

/* In a file compiled per instruction set, PER_ISA(table) is table_avx2 or the like. */
#define PER_ISA(name) PER_ISA_EXPANDED(name, KERNEL_ISA)
#define PER_ISA_EXPANDED(name, isa) PER_ISA_JOINED(name, isa)
#define PER_ISA_JOINED(name, isa) name##_##isa

/* Defines `name` as an array of the variants, by isa. */
#if defined(__x86_64__)
#define ISA_TABLE(type, name)                                                                                          \
    extern const type name##_baseline, name##_avx2, name##_avx512;                                                     \
    static const type *const name[ISA_COUNT] = {&name##_baseline, &name##_avx2, &name##_avx512}
#else
#define ISA_TABLE(type, name)                                                                                          \
    extern const type name##_baseline;                                                                                 \
    static const type *const name[ISA_COUNT] = {&name##_baseline}
#endif

typedef struct kernels {
    isa isa;

    /* See space_keys() and space_probe(). */
    void (*keys)(const space *space, const double *points, size_t stride, int count, double *keys);
    void (*probe)(const space *space, const double *point, probe *probe);

    /* Reported distances to `count` rows laid out as in a page; `distances` has room for a whole page. */
    void (*measure_rows)(const space *space, const probe *from, const double *rows, int count, double *distances);

    /* The same for up to 32 points that lie anywhere. */
    void (*measure_points)(const space *space, const probe *from, const double *const *points, int count,
                           double *distances);

    /* A bit for each of `count` cells of 2^size_log bytes that is in [low, high]. Higher bits mean nothing. */
    uint32_t (*between)(const void *cells, int size_log, int count, cell low, cell high);

    /* A bit for each of 16 words that has all of `bits`. */
    uint32_t (*covering)(const uint64_t *words, uint64_t bits);
} kernels;

/* The best variant this processor runs, or the one that ZNEAR_KERNEL names. */
znear_status kernels_select(const kernels **out);

const char *isa_name(isa isa);

/* ---- A space's uses of them ---- */

/* Keys of `count` points that lie `stride` doubles apart. Keys never hold -0.0. */
void space_keys(const space *space, const double *points, size_t stride, int count, double *keys);

void space_probe(const space *space, const double *point, probe *probe);

/* The reported distance to a point as it lies in a page. */
double space_distance(const space *space, const probe *from, const double *point);
