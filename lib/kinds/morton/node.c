#include "kinds/morton/node.h"

void node_init(const list_format *format, block *node, int lane) {
    memset((char *)node + sizeof node->object, 0, format->node_bytes - sizeof node->object);
    node->lane = (uint8_t)lane;
}

#define MOVE(to, from) memmove(&(to)[at], &(from)[first], count * sizeof *(to))

void node_move_entries(const list_format *format, block *to, int at, const block *from, int first, int count) {
    int dims = format->dims;
    node_links *links = links_of(to, dims);
    const node_links *source = links_of(from, dims);
    MOVE(links->child, source->child); // NOLINT(bugprone-sizeof-expression)
    MOVE(links->size, source->size);
    MOVE(links->tie, source->tie);
    MOVE(links->height, source->height);
    for (int axis = 0; axis < dims; axis++) MOVE(node_starts(to, dims, axis), node_starts(from, dims, axis));
    for (int column = 0; column < format->schema->column_count; column++) {
        summary_group *group = node_summaries(to, dims) + column;
        const summary_group *source_group = node_summaries(from, dims) + column;
        MOVE(group->count, source_group->count);
        MOVE(group->min, source_group->min);
        MOVE(group->max, source_group->max);
        MOVE(group->bloom, source_group->bloom);
        MOVE(group->sum, source_group->sum);
    }
}

void node_set_start(const list_format *format, block *node, int entry, const boundary *start) {
    for (int axis = 0; axis < format->dims; axis++) node_starts(node, format->dims, axis)[entry] = start->key[axis];
    links_of(node, format->dims)->tie[entry] = start->tie;
    links_of(node, format->dims)->height[entry] = start->height;
}

void node_get_start(const list_format *format, const block *node, int entry, boundary *start) {
    for (int axis = 0; axis < format->dims; axis++) start->key[axis] = node_starts(node, format->dims, axis)[entry];
    start->tie = links_of(node, format->dims)->tie[entry];
    start->height = links_of(node, format->dims)->height[entry];
}

void node_fit_box(const list_format *format, block *node) {
    int dims = format->dims;
    block *const *children = links_of(node, dims)->child;
    for (int entry = 0; entry < node->count; entry++) prefetch_bytes(children[entry], block_header_bytes(dims));
    box_clear(node, dims);
    for (int entry = 0; entry < node->count; entry++)
        box_include(node, dims, block_low(children[entry], dims), block_high(children[entry], dims));
}

/* The margin covers this rounding, and that of a query's offset from the origin. */
INLINE float float_below(double x) {
    x -= fabs(x) * 0x1p-22 + 0x1p-120;
    return x > 0x1p100 ? 0x1p100F : (float)x;
}

void node_note_box(const list_format *format, block *node, int entry) {
    int dims = format->dims;
    const block *child = links_of(node, dims)->child[entry];
    double scale = double_of((uint64_t)(1023 - node->exponent) << 52);
    for (int axis = 0; axis < dims; axis++) {
        double origin = block_origin(node)[axis];
        double low = (block_low(child, dims)[axis] - origin) * scale;
        double high = (block_high(child, dims)[axis] - origin) * scale;
        node_lows(node, dims, axis)[entry] = float_below(MIN(low, 0x1p200));
        node_highs(node, dims, axis)[entry] = -float_below(MIN(-high, 0x1p200));
    }
}

static double median_of_three(double a, double b, double c) {
    return MAX(MIN(a, b), MIN(MAX(a, b), c));
}

/* Outliers sort to the ends of the order, and stretch a box at one end only. So the frame comes from the middle
 * entry's corners and its neighbours', by medians: it stays with the bulk of the points, and outliers saturate. */
static void choose_frame(const list_format *format, block *node) {
    int dims = format->dims, middle = node->count / 2;
    block *const *children = links_of(node, dims)->child;
    const block *before = children[MAX(middle - 1, 0)], *at = children[middle];
    const block *after = children[MIN(middle + 1, node->count - 1)];
    double extent = 0, magnitude = 0;
    for (int axis = 0; axis < dims; axis++) {
        double low =
            median_of_three(block_low(before, dims)[axis], block_low(at, dims)[axis], block_high(after, dims)[axis]);
        double high =
            median_of_three(block_high(before, dims)[axis], block_high(at, dims)[axis], block_low(after, dims)[axis]);
        double origin = fabs(low) < fabs(high) ? low : high;
        block_origin(node)[axis] = origin = isfinite(origin) ? origin : 0;
        magnitude = MAX(magnitude, fabs(origin));
        double spread = median_of_three(fabs(block_low(before, dims)[axis] - origin),
                                        block_high(at, dims)[axis] - block_low(at, dims)[axis],
                                        fabs(block_high(after, dims)[axis] - origin));
        extent = MAX(extent, spread);
    }
    bool usual = extent == 0 || !isfinite(extent) || (extent > 1 / ORDINARY_LIMIT && extent < ORDINARY_LIMIT);
    node->exponent = (int16_t)(usual ? 0 : MAX(ilogb(extent), -890));
    node->from_zero = magnitude < extent * 0x1p10 && isfinite(extent); /* Floats then have bits to spare. */
    if (node->from_zero) memset(block_origin(node), 0, dims * sizeof(double));
    node->ordinary = usual && magnitude <= ORDINARY_LIMIT;
}

void node_fit(const list_format *format, block *node) {
    node_fit_box(format, node);
    choose_frame(format, node);
    node->leaves = 0;
    for (int entry = 0; entry < node->count; entry++) {
        node->leaves |= (links_of(node, format->dims)->child[entry]->lane == 0) << entry;
        node_note_box(format, node, entry);
    }
}

void node_note_new_leaf(const list_format *format, block *node, int entry) {
    uint32_t through = low_bits(entry + 1);
    node->leaves = (uint16_t)((node->leaves & through) | (node->leaves & ~(through >> 1)) << 1);
    int at = entry + 2, first = entry + 1, count = node->count - at;
    for (int axis = 0; axis < format->dims; axis++) {
        MOVE(node_lows(node, format->dims, axis), node_lows(node, format->dims, axis));
        MOVE(node_highs(node, format->dims, axis), node_highs(node, format->dims, axis));
    }
    node_note_box(format, node, entry);
    node_note_box(format, node, entry + 1);
}

uint32_t block_size(const list_format *format, const block *block) {
    if (block->lane == 0) return block->count;
    uint32_t size = 0;
    for (int entry = 0; entry < block->count; entry++) size += links_of(block, format->dims)->size[entry];
    return size;
}

summary block_summary(const list_format *format, const block *block, int column) {
    if (block->lane == 0)
        return summary_of_slots(format->schema, leaf_page(block, format->dims), column, low_bits(block->count));
    return summary_of_group(schema_type(format->schema, column), node_summaries(block, format->dims) + column,
                            block->count);
}

void node_note_column(const list_format *format, block *node, int entry, int column) {
    summary below = block_summary(format, links_of(node, format->dims)->child[entry], column);
    summary_set(node_summaries(node, format->dims) + column, entry, &below);
}

void node_note_contents(const list_format *format, block *node, int entry) {
    node_links *links = links_of(node, format->dims);
    links->size[entry] = block_size(format, links->child[entry]);
    for (int column = 0; column < format->schema->column_count; column++) node_note_column(format, node, entry, column);
}
