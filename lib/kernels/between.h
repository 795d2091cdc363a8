/* The interval test on a column's cells, for kernels. */
#pragma once

#include "kernels/simd.h"
#include "records/page.h"

/* As kernels.between. Narrow cells are all read, as that costs less than guessing where they end. */
INLINE uint32_t cells_between(const void *cells, int size_log, int count, cell low, cell high) {
    typedef int32_t unaligned_ints __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
    typedef int64_t unaligned_longs __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

    uint32_t inside = 0;
    if (size_log == 3) {
        for (int at = 0; at < count; at += DOUBLES) {
            longs values = ((const unaligned_longs *)cells)[at / DOUBLES];
            inside |= (longs_at_most(longs_all(low), values) & longs_at_most(values, longs_all(high))) << at;
        }
        return inside;
    }
    if (low > INT32_MAX || high < INT32_MIN) return 0;
    ints least = ints_all((int32_t)MAX(low, INT32_MIN)), most = ints_all((int32_t)MIN(high, INT32_MAX));
    for (int at = 0; at < (size_log == 2 ? count : PAGE_SLOTS); at += FLOATS) {
        ints values = size_log == 0   ? ints_of_bytes((const int8_t *)cells + at)
                      : size_log == 1 ? ints_of_shorts((const char *)cells + at * sizeof(int16_t))
                                      : (ints)((const unaligned_ints *)cells)[at / FLOATS];
        inside |= (ints_at_most(least, values) & ints_at_most(values, most)) << at;
    }
    return inside;
}
