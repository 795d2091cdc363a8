#include "kinds/morton/leaf.h"

/* Codes span four times the leaf's extent, so most new points fit without a refit. */
enum { CODES_PER_EXTENT = 1 << 14 };

static const double LEAST_STEP = 0x1p-60;
static const float HUGE_ERROR = 0x1p110F;

void leaf_init(const list_format *format, block *leaf) {
    memset((char *)leaf + sizeof leaf->object, 0, leaf_page_offset(format->dims) - sizeof leaf->object);
    page_clear(format->schema, leaf_page(leaf, format->dims));
    box_clear(leaf, format->dims);
}

void leaf_keys(const list_format *format, const block *leaf, double *keys) {
    int width = format->schema->width;
    space_keys(format->space, page_point(leaf_page(leaf, format->dims), width, 0), width + 1, leaf->count, keys);
}

/* To the nearest; adding and taking away this constant drops the fraction. */
INLINE int16_t round_code(double code) {
    return (int16_t)((code + 0x1.8p52) - 0x1.8p52);
}

INLINE void fit_keys(int dims, double fuzz, block *leaf, const double *keys) {
    double *origin = block_origin(leaf), *low = block_low(leaf, dims), *high = block_high(leaf, dims);
    double extent = 0, magnitude = 0;
    int count = leaf->count;
    for (int axis = 0; axis < dims; axis++) {
        double least = INFINITY, most = -INFINITY;
        for (int slot = 0; slot < count; slot++)
            least = MIN(least, keys[slot * dims + axis]), most = MAX(most, keys[slot * dims + axis]);
        low[axis] = least, high[axis] = most;
        extent = MAX(extent, most - least);
        magnitude = MAX(magnitude, MAX(fabs(least), fabs(most)));
    }
    if (magnitude > ORDINARY_LIMIT) { /* Every point is then a candidate, and gets measured exactly. */
        memset(origin, 0, dims * sizeof *origin);
        leaf->step = 0;
        leaf->error = HUGE_ERROR;
        return;
    }
    leaf->step = (float)MAX(extent / CODES_PER_EXTENT, LEAST_STEP);
    leaf->error = (float)(0.52 * leaf->step + 2 * fuzz);
    double per_step = 1.0 / leaf->step;
    for (int axis = 0; axis < dims; axis++) {
        double middle = origin[axis] = (low[axis] + high[axis]) / 2;
        int16_t *codes = leaf_codes(leaf, dims, axis);
        for (int slot = 0; slot < count; slot++)
            codes[slot] = round_code((keys[slot * dims + axis] - middle) * per_step);
    }
}

void leaf_fit_keys(const list_format *format, block *leaf, const double *keys) {
    if (format->dims == 3)
        fit_keys(3, format->space->fuzz, leaf, keys);
    else
        fit_keys(format->dims, format->space->fuzz, leaf, keys);
}

void leaf_fit(const list_format *format, block *leaf) {
    double keys[LEAF_SIZE * MAX_DIMS];
    leaf_keys(format, leaf, keys);
    leaf_fit_keys(format, leaf, keys);
}

bool leaf_write(const list_format *format, block *leaf, int slot, const record *record, const double *key) {
    int dims = format->dims;
    page_write(format->schema, leaf_page(leaf, dims), slot, record);
    double per_step = 1.0 / leaf->step;
    for (int axis = 0; axis < dims; axis++) {
        double code = (key[axis] - block_origin(leaf)[axis]) * per_step;
        if (UNLIKELY(!(fabs(code) < INT16_MAX))) {
            leaf_fit(format, leaf);
            return true;
        }
        leaf_codes(leaf, dims, axis)[slot] = round_code(code);
    }
    return box_include(leaf, dims, key, key);
}

void leaf_erase(const list_format *format, block *leaf, int slot) {
    int dims = format->dims, last = --leaf->count;
    page_copy_slot(format->schema, leaf_page(leaf, dims), slot, leaf_ref(format, leaf, last));
    for (int axis = 0; axis < dims; axis++) leaf_codes(leaf, dims, axis)[slot] = leaf_codes(leaf, dims, axis)[last];
}
