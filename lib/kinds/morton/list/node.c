#include "kinds/morton/list/node.h"

#include "kinds/morton/list/kernels.h"

/* ---- What lies below a block ---- */

uint32_t block_size(const list_format *format, const block *block) {
    if (block->lane == 0) return block->count;
    uint32_t size = 0;
    for (int entry = 0; entry < block->count; entry++) size += links_of(block, format->dims)->size[entry];
    return size;
}

summary block_summary(const list_format *format, const block *block, int column) {
    if (block->lane == 0) return summary_of_slots(leaf_page(block), column, low_bits(block->count));
    summaries all = node_summaries(block, format->dims);
    return summaries_total(&all, column, block->count);
}

cell_range block_expiry(const list_format *format, const block *block) {
    const column *times = block->lane == 0 ? page_column(leaf_page(block), EXPIRY_COLUMN) : NULL;
    expiry_group group = block->lane > 0 ? node_summaries(block, format->dims).expiry : (expiry_group){0};
    if (times == NULL && group.soonest == NULL)
        return (cell_range){NO_EXPIRY, block->count > 0 ? NO_EXPIRY : INT64_MIN};
    cell_range range = {NO_EXPIRY, INT64_MIN};
    for (int i = 0; i < block->count; i++) {
        cell own = column_has_slot(times, i) ? column_get(leaf_page(block), times, i) : NO_EXPIRY;
        range.low = MIN(range.low, group.soonest != NULL ? group.soonest[i] : own);
        range.high = MAX(range.high, group.soonest != NULL ? group.latest[i] : own);
    }
    return range;
}

/* ---- Entries ---- */

void node_set_child(const list_format *format, block *node, int entry, block *child) {
    node_links *links = links_of(node, format->dims);
    links->child[entry] = child;
    links->number[entry] = child->number;
    node->leaves = (uint16_t)((node->leaves & ~(1U << entry)) | (unsigned)(child->lane == 0) << entry);
}

INLINE void note_box(int dims, block *node, int entry) {
    const block *child = links_of(node, dims)->child[entry];
    for (int axis = 0; axis < dims; axis++) node_note_sides(dims, node, entry, child, axis);
}

void node_note_box(const list_format *format, block *node, int entry) {
    WITH_DIMS(format->dims, note_box, node, entry);
}

void node_note_expiry(const list_format *format, block *node, int entry) {
    expiry_group group = node_summaries(node, format->dims).expiry;
    if (group.soonest == NULL) return;
    cell_range range = block_expiry(format, links_of(node, format->dims)->child[entry]);
    group.soonest[entry] = range.low;
    group.latest[entry] = range.high;
}

static void note_ids(const list_format *format, block *node, int entry) {
    node_links *links = links_of(node, format->dims);
    const block *child = links->child[entry];
    float low = INFINITY, high = -INFINITY;
    if (child->lane > 0) {
        const id_group *below = &links_of(child, format->dims)->ids;
        for (int i = 0; i < child->count; i++) {
            low = MIN(low, below->low[i]);
            high = MAX(high, below->high[i]);
        }
    } else if (child->count > 0) {
        uint64_t least = UINT64_MAX, most = 0;
        const cell *id = page_id(leaf_page(child), format->schema->width, 0);
        for (int left = child->count; left > 0; left--, id += format->schema->width + 1) {
            least = MIN(least, (uint64_t)*id);
            most = MAX(most, (uint64_t)*id);
        }
        low = id_rank(least);
        high = id_rank(most);
    }
    links->ids.low[entry] = low;
    links->ids.high[entry] = high;
}

void node_note_contents(const list_format *format, block *node, int entry) {
    node_links *links = links_of(node, format->dims);
    summaries all = node_summaries(node, format->dims);
    links->size[entry] = block_size(format, links->child[entry]);
    if (!format->schema->text_ids) note_ids(format, node, entry);
    node_note_expiry(format, node, entry);
    for (int place = 0; place < all.count; place++)
        summaries_set(&all, place, entry, block_summary(format, links->child[entry], all.labels[place].column));
}

#define SHIFT(array) memmove(&(array)[first + by], &(array)[first], (node->count - first) * sizeof *(array))

void node_shift_entries(const list_format *format, block *node, int first, int by) {
    assert(first <= node->count && first + by >= 0 && node->count + by <= NODE_SIZE);
    int dims = format->dims;
    node_links *links = links_of(node, dims);
    summaries all = node_summaries(node, dims);
    SHIFT(links->child); // NOLINT(bugprone-sizeof-expression)
    SHIFT(links->number);
    SHIFT(links->boundaries);
    SHIFT(links->size);
    SHIFT(links->ids.low);
    SHIFT(links->ids.high);
    for (int axis = 0; axis < dims; axis++) {
        SHIFT(node_lows(node, dims, axis));
        SHIFT(node_highs(node, dims, axis));
    }
    for (int place = 0; place < all.count; place++) {
        summary_group group = summaries_group(&all, place);
        SHIFT(group.count);
        SHIFT(group.min);
        SHIFT(group.max);
        SHIFT(group.bloom);
        SHIFT(group.sum);
    }
    if (all.expiry.soonest != NULL) {
        SHIFT(all.expiry.soonest);
        SHIFT(all.expiry.latest);
    }
    uint32_t staying = node->leaves & low_bits(MIN(first, first + by));
    node->leaves = (uint16_t)(staying | (uint32_t)node->leaves >> first << (first + by));
    node->count = (uint8_t)(node->count + by);
}

void node_index_heights(const list_format *format, block *node) {
    format->list_kernels->index_heights(links_of(node, format->dims)->boundaries, node->count);
}

/* ---- Fitting ---- */

INLINE double median_of_three(double a, double b, double c) {
    return MAX(MIN(a, b), MIN(MAX(a, b), c));
}

/* Outliers sort to the ends of the order, and stretch a box at one end only. So the frame comes from the middle
 * entry's corners and its neighbours', by medians: it stays with the bulk of the points, and outliers saturate. */
INLINE void choose_frame(int dims, block *node) {
    int middle = node->count / 2;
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

/* The child with the most points, if it is a node whose frame would serve them better. Outliers at many scales fill
 * most entries of the nodes above the other points, and would otherwise choose those nodes' frames. */
INLINE const block *better_frame(int dims, const block *node) {
    if (node->ordinary && node->from_zero) return NULL;
    const node_links *links = links_of(node, dims);
    uint64_t total = 0;
    int largest = 0;
    for (int entry = 0; entry < node->count; entry++) {
        total += links->size[entry];
        largest = links->size[entry] > links->size[largest] ? entry : largest;
    }
    if (node->leaves >> largest & 1) return NULL;
    const block *child = links->child[largest];
    if (child->ordinary && (child->from_zero || !node->ordinary)) return child;
    bool same = child->exponent == node->exponent && same_words(block_origin(child), block_origin(node), dims);
    bool has_most = 2 * (uint64_t)links->size[largest] > total;
    return has_most && !same && child->ordinary == node->ordinary ? child : NULL;
}

bool node_frame_is_outdated(int dims, const block *node) {
    return better_frame(dims, node) != NULL;
}

INLINE void fit(int dims, block *node) {
    block *const *children = links_of(node, dims)->child;
    for (int entry = 0; entry < node->count; entry++) prefetch_bytes(children[entry], block_header_bytes(dims));
    box_clear(node, dims);
    for (int entry = 0; entry < node->count; entry++)
        box_include(node, dims, block_low(children[entry], dims), block_high(children[entry], dims));
    choose_frame(dims, node);
    const block *model = better_frame(dims, node);
    if (model != NULL) {
        copy_words(block_origin(node), block_origin(model), dims);
        node->exponent = model->exponent;
        node->from_zero = model->from_zero;
        node->ordinary = model->ordinary;
    }
    for (int entry = 0; entry < node->count; entry++) note_box(dims, node, entry);
}

void node_fit(const list_format *format, block *node) {
    WITH_DIMS(format->dims, fit, node);
}

void node_find_least(const list_format *format, block *node) {
    const node_links *links = links_of(node, format->dims);
    int width = format->schema->width, least = 0;
    node->least = NOT_COINCIDENT;
    for (int entry = 1; entry < node->count; entry++)
        if (links->boundaries[entry].height >= LOWEST_KEY_HEIGHT) return;
    point_ref best = NULL;
    for (int entry = 0; entry < node->count; entry++) {
        if (links->child[entry]->least == NOT_COINCIDENT) return;
        point_ref own = block_least(links->child[entry], format->dims);
        if (best != NULL && !same_words(ref_point(own, width), ref_point(best, width), width)) return;
        if (best != NULL && id_compare(format->schema, ref_id(own, width), ref_id(best, width)) > 0) continue;
        best = own;
        least = entry;
    }
    node->least = (uint8_t)least;
}

void node_refit(const list_format *format, block *node) {
    node_index_heights(format, node);
    node_fit(format, node);
    node_find_least(format, node);
}

bool node_frame_suits(int dims, const block *node, const block *child) {
    double extent = 0, offset = 0;
    for (int axis = 0; axis < dims; axis++) {
        extent = MAX(extent, block_high(child, dims)[axis] - block_low(child, dims)[axis]);
        offset = MAX(offset, fabs(block_low(child, dims)[axis] - block_origin(node)[axis]));
    }
    return node->ordinary && extent > 1 / ORDINARY_LIMIT && extent < ORDINARY_LIMIT && offset < extent * 0x1p12;
}

/* ---- Making ---- */

void child_run_add_entries(child_run *run, int dims, const block *node, int first, int end) {
    const node_links *links = links_of(node, dims);
    for (int entry = first; entry < end; entry++) {
        if (node->leaves >> entry & 1) prefetch_bytes(links->child[entry], 12 * (size_t)CACHE_LINE);
    }
    for (int entry = first; entry < end; entry++)
        child_run_add(run, links->child[entry], links->boundaries[entry].height);
}

/* The types of the columns that some blocks use, by column; ZNEAR_NULL for the others. */
typedef struct columns_in_use {
    int end; /* of the fields among them */
    uint8_t types[MAX_COLUMNS];
} columns_in_use;

static void use_column(columns_in_use *used, int column, znear_type type) {
    if (used->types[column] != ZNEAR_DOUBLE) used->types[column] = (uint8_t)type;
    if (column != EXPIRY_COLUMN) used->end = MAX(used->end, column + 1);
}

static void use_columns_of(columns_in_use *used, int dims, const block *block) {
    if (block->lane == 0) {
        const page *page = leaf_page(block);
        for (const column *each = page_columns(page), *end = each + page_column_count(page); each != end; each++)
            use_column(used, each->number, each->type);
        return;
    }
    summaries all = node_summaries(block, dims);
    for (int place = 0; place < all.count; place++) use_column(used, all.labels[place].column, all.labels[place].type);
    if (block->expiring) use_column(used, EXPIRY_COLUMN, ZNEAR_INT);
}

/* All but the labels is zero. */
static block *allocate_node(int dims, cow_arena *arena, int owner, const columns_in_use *used, int entries) {
    int group_count = 0;
    for (int column = 0; column < used->end; column++) group_count += used->types[column] != ZNEAR_NULL;
    bool expiring = used->types[EXPIRY_COLUMN] != ZNEAR_NULL;
    int room = group_count > 0 || expiring ? (int)round_up(entries, GROUP_STEP) : NODE_SIZE;
    size_t size = node_bytes(dims, group_count, expiring, room);
    block *node = cow_allocate(arena, size, owner);
    memset(&node->object + 1, 0, size - sizeof node->object);
    node->group_count = (uint8_t)group_count;
    node->expiring = expiring;
    node->group_room = (uint8_t)room;
    group_label *labels = node_summaries(node, dims).labels;
    for (int column = 0; column < used->end; column++)
        if (used->types[column] != ZNEAR_NULL) *labels++ = (group_label){(uint8_t)column, used->types[column]};
    return node;
}

block *node_new(const list_format *format, cow_arena *arena, int owner, int lane, const child_run *children) {
    columns_in_use used = {0};
    for (int i = 0; i < children->count; i++) use_columns_of(&used, format->dims, children->blocks[i]);
    block *node = allocate_node(format->dims, arena, owner, &used, children->count);
    node->lane = (uint8_t)lane;
    node->count = (uint8_t)children->count;
    for (int entry = 0; entry < node->count; entry++) {
        node_set_child(format, node, entry, children->blocks[entry]);
        links_of(node, format->dims)->boundaries[entry].height = children->heights[entry];
        node_note_contents(format, node, entry);
    }
    node_refit(format, node);
    return node;
}

block *node_of_entries(const list_format *format, cow_arena *arena, const block *whole, int first, int end) {
    int dims = format->dims, count = end - first;
    const node_links *from = links_of(whole, dims);
    if (whole->group_count > 0 || whole->expiring) { /* The part may need fewer summaries. */
        child_run run = {0};
        child_run_add_entries(&run, dims, whole, first, end);
        return node_new(format, arena, whole->object.owner, whole->lane, &run);
    }
    for (int entry = first; entry < end; entry++) prefetch_bytes(from->child[entry], block_header_bytes(dims));
    block *node = allocate_node(dims, arena, whole->object.owner, &(columns_in_use){0}, count);
    node_links *to = links_of(node, dims);
    node->lane = whole->lane;
    node->count = (uint8_t)count;
    node->leaves = (uint16_t)(whole->leaves >> first & low_bits(count));
    for (int entry = 0; entry < count; entry++) {
        to->child[entry] = from->child[first + entry];
        to->number[entry] = from->number[first + entry];
        to->boundaries[entry] = from->boundaries[first + entry];
        to->size[entry] = from->size[first + entry];
        to->ids.low[entry] = from->ids.low[first + entry];
        to->ids.high[entry] = from->ids.high[first + entry];
    }
    node_refit(format, node);
    return node;
}

block *node_copy_with(const list_format *format, cow_arena *arena, const block *node, const block *child, int entries) {
    int dims = format->dims;
    columns_in_use used = {0};
    use_columns_of(&used, dims, child);
    summaries from = node_summaries(node, dims);
    for (int place = 0; place < from.count; place++) used.types[from.labels[place].column] = ZNEAR_NULL;
    use_columns_of(&used, dims, node); /* Its own groups keep their types. */
    block *copy = allocate_node(dims, arena, node->object.owner, &used, entries);
    block made = *copy;
    memcpy(copy, node, bare_node_bytes(dims));
    copy->object = made.object;
    copy->group_count = made.group_count;
    copy->expiring = made.expiring;
    copy->group_room = made.group_room;

    summaries to = node_summaries(copy, dims);
    for (int place = 0; place < to.count; place++) {
        int old_place = summaries_find(&from, to.labels[place].column);
        for (int entry = 0; entry < node->count; entry++)
            summaries_set(&to, place, entry, summaries_get(&from, old_place, entry));
    }
    for (int entry = 0; to.expiry.soonest != NULL && entry < node->count; entry++) {
        to.expiry.soonest[entry] = from.expiry.soonest != NULL ? from.expiry.soonest[entry] : NO_EXPIRY;
        to.expiry.latest[entry] = from.expiry.soonest != NULL ? from.expiry.latest[entry] : NO_EXPIRY;
    }
    return copy;
}
