#include "space/locality.h"

enum { SAMPLE = 128, TRIMMED = 2, DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS, MOST_PASSES = 3, MAX_AXIS_BITS = 16 };

/* Maps points to short Morton codes. */
typedef struct grid {
    int width, axis_bits;
    double origin[LOCALITY_MAX_WIDTH], scale;
    uint32_t spread[256]; /* a byte with its bits set `width` apart */
} grid;

/* Keeps the TRIMMED + 1 least values seen, in order. */
static void keep_least(double *least, double x) {
    for (int i = 0; i <= TRIMMED; i++) {
        double kept = least[i];
        least[i] = MIN(kept, x);
        x = MAX(kept, x);
    }
}

/* The grid spans a sample less its extremes, so that an outlier cannot crowd all the rest into one cell. */
static void grid_fit(grid *grid, const double *points, size_t count) {
    double extent = 0x1p-900;
    for (int axis = 0; axis < grid->width; axis++) {
        double low[] = {INFINITY, INFINITY, INFINITY}, negated_high[] = {INFINITY, INFINITY, INFINITY};
        for (size_t i = 0; i < SAMPLE; i++) {
            double x = points[i * count / SAMPLE * grid->width + axis];
            keep_least(low, x);
            keep_least(negated_high, -x);
        }
        double span = -negated_high[TRIMMED] - low[TRIMMED];
        grid->origin[axis] = low[TRIMMED] - span / 8;
        extent = MAX(extent, span * 1.25);
    }
    grid->scale = (1 << grid->axis_bits) / extent;
    grid->spread[0] = 0;
    for (int byte = 1; byte < 256; byte++) grid->spread[byte] = grid->spread[byte >> 1] << grid->width | (byte & 1);
}

INLINE uint32_t grid_code(const grid *grid, int width, const double *point) {
    double last = (1 << grid->axis_bits) - 1;
    uint32_t code = 0;
    for (int axis = 0; axis < width; axis++) {
        double x = (point[axis] - grid->origin[axis]) * grid->scale;
        x = MAX(x, 0);
        uint32_t cell = (uint32_t)MIN(x, last);
        code = code << 1 | grid->spread[cell >> 8] << (8 * width % 32) | grid->spread[cell & 255];
    }
    return code;
}

bool locality_is_good(const double *points, int width, size_t count) {
    int near = 0;
    for (size_t i = 0; i < SAMPLE; i++) {
        size_t at = i * (count - 1) / SAMPLE;
        const double *point = points + at * width, *next = point + width,
                     *far = points + (at + count / 2) % count * width;
        double step = 0, leap = 0;
        for (int axis = 0; axis < width; axis++) {
            step += fabs(next[axis] - point[axis]);
            leap += fabs(far[axis] - point[axis]);
        }
        near += step < leap / 32;
    }
    return near > SAMPLE * 7 / 8;
}

/* An entry is a point's code, above its number. */
INLINE uint32_t digit_of(uint64_t entry, int pass) {
    return entry >> (32 + pass * DIGIT_BITS) & (DIGITS - 1);
}

/* Makes the entries, and counts their digits for each pass of the sort. */
INLINE void make_entries(int width, int passes, const grid *grid, const double *points, size_t count,
                         uint64_t *restrict entries, uint32_t (*restrict sizes)[DIGITS]) {
    for (size_t i = 0; i < count; i++) {
        entries[i] = (uint64_t)grid_code(grid, width, points + i * width) << 32 | i;
        for (int pass = 0; pass < passes; pass++) sizes[pass][digit_of(entries[i], pass)]++;
    }
}

static void sizes_to_starts(uint32_t *sizes) {
    for (uint32_t digit = 0, total = 0; digit < DIGITS; digit++) {
        uint32_t size = sizes[digit];
        sizes[digit] = total;
        total += size;
    }
}

znear_status locality_order(const double *points, int width, size_t count, uint32_t **order) {
    uint64_t *memory = znear_malloc(2 * count * sizeof *memory);
    *order = znear_malloc(count * sizeof **order);
    if (memory == NULL || *order == NULL) {
        znear_free(memory);
        znear_free(*order);
        *order = NULL;
        return FAIL_MEMORY();
    }
    int code_bits = count < 250000 ? 2 * DIGIT_BITS : 32;
    grid grid = {.width = width, .axis_bits = MIN(code_bits / width, MAX_AXIS_BITS)};
    grid_fit(&grid, points, count);

    uint64_t *entries = memory, *spare = memory + count;
    int passes = code_bits > 2 * DIGIT_BITS ? MOST_PASSES : 2;
    uint32_t starts[MOST_PASSES][DIGITS];
    memset(starts, 0, passes * sizeof *starts);
    WITH_DIMS(width, make_entries, passes, &grid, points, count, entries, starts);
    for (int pass = 0; pass < passes; pass++) sizes_to_starts(starts[pass]);
    for (int pass = 0; pass < passes - 1; pass++) {
        for (size_t i = 0; i < count; i++) spare[starts[pass][digit_of(entries[i], pass)]++] = entries[i];
        uint64_t *sorted = spare;
        spare = entries;
        entries = sorted;
    }
    uint32_t *last = starts[passes - 1], *numbers = *order;
    for (size_t i = 0; i < count; i++) numbers[last[digit_of(entries[i], passes - 1)]++] = (uint32_t)entries[i];
    znear_free(memory);
    return ZNEAR_OK;
}
