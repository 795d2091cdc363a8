#include "kinds/morton/list/seek.h"

#include "kinds/morton/search/kernels.h"

ISA_TABLE(morton_kernels, morton_kernel_table);
ISA_TABLE(list_kernels, list_kernel_table);

list_format list_format_for(const space *space, const schema *schema) {
    isa isa = space->kernels->isa;
    return (list_format){space, schema, morton_kernel_table[isa], list_kernel_table[isa], space->dims};
}

void leaf_anchor(const list_format *format, const block *leaf, position *anchor) {
    copy_words(anchor->key, block_low(leaf, format->dims), format->dims);
    anchor->tie = id_tie(format->schema, leaf_id(format, leaf, 0));
}

/* The leaf's tie is read only if it is needed. */
static difference compare_with_leaf(const list_format *format, const position *at, const block *leaf) {
    const double *corner = block_low(leaf, format->dims);
    int height = key_height(format->dims, at->key, corner);
    if (height != SAME_POSITION) return (difference){height, at->key[axis_at(height)] > corner[axis_at(height)]};
    uint64_t tie = id_tie(format->schema, leaf_id(format, leaf, 0));
    return (difference){tie_height(at->tie, tie), at->tie > tie};
}

bool leaf_covers_tie(const list_format *format, const block *leaf, const position *at) {
    return compare_with_leaf(format, at, leaf).height < leaf->height;
}

/* Goes down from the entry taken at `step`, by the first entries or the last. */
static void descend_along_edge(int dims, path *path, int step, bool last) {
    for (;; step++) {
        block *child = links_of(path->nodes[step], dims)->child[path->entries[step]];
        if (child->lane == 0) {
            path->leaf = child;
            path->depth = step + 1;
            return;
        }
        path->nodes[step + 1] = child;
        path->entries[step + 1] = last ? child->count - 1 : 0;
    }
}

/* The deepest step at which the path has another entry on that side, or -1. */
static int step_with_neighbour(const path *path, bool after) {
    int step = path->depth - 1;
    while (step >= 0 && path->entries[step] == (after ? path->nodes[step]->count - 1 : 0)) step--;
    return step;
}

bool path_step(int dims, path *path, int step) {
    int turn = step_with_neighbour(path, step > 0);
    if (turn < 0) return false;
    path->entries[turn] += step;
    descend_along_edge(dims, path, turn, step < 0);
    return true;
}

/* Moves the path past the boundaries that are lower than the gap's height. Returns the height of the one it stops at.
 */
static int pass_low_boundaries(int dims, path *path, difference gap) {
    for (int step = path->depth - 1; step >= 0; step--) {
        const boundary *boundaries = links_of(path->nodes[step], dims)->boundaries;
        int *entry = &path->entries[step], end = gap.after ? path->nodes[step]->count - 1 : 0;
        while (*entry != end && boundaries[*entry + gap.after].height < gap.height) *entry += gap.after ? 1 : -1;
        if (*entry == end && step > 0) continue;
        int stop = *entry != end ? boundaries[*entry + gap.after].height : ABOVE_ALL_HEIGHTS;
        descend_along_edge(dims, path, step, gap.after);
        return stop;
    }
    return ABOVE_ALL_HEIGHTS;
}

static const block *first_leaf(int dims, const block *block) {
    while (block->lane > 0) block = links_of(block, dims)->child[0];
    return block;
}

/* Finds the last leaf whose anchor is not after the position, or else the first leaf. */
static void bisect(const list_format *format, const position *at, path *path) {
    for (int step = 0;; step++) {
        block *const *children = links_of(path->nodes[step], format->dims)->child;
        int low = 0;
        for (int high = path->nodes[step]->count; high - low > 1;) {
            int middle = (low + high) / 2;
            difference found = compare_with_leaf(format, at, first_leaf(format->dims, children[middle]));
            *(found.after || found.height == SAME_POSITION ? &low : &high) = middle;
        }
        path->entries[step] = low;
        if (children[low]->lane == 0) return descend_along_edge(format->dims, path, step, false);
        path->nodes[step + 1] = children[low];
    }
}

bool list_seek(const list_format *format, const block *root, const position *at, path *path, difference *gap) {
    int dims = format->dims;
    format->list_kernels->descend(dims, root, at, path);
    if (leaf_covers(dims, format, path->leaf, at)) return true;

    /* The leaf's run of the order ends at the gap, unless a node that is no cell has misled the descent. */
    difference guess = compare_with_leaf(format, at, path->leaf);
    int stop = pass_low_boundaries(dims, path, guess);
    *gap = compare_with_leaf(format, at, path->leaf);
    if (stop > guess.height && gap->height == guess.height && gap->after == guess.after) return false;

    bisect(format, at, path);
    *gap = compare_with_leaf(format, at, path->leaf);
    if (gap->after && path_step(dims, path, 1)) {
        difference to_next = compare_with_leaf(format, at, path->leaf);
        if (to_next.height < gap->height)
            *gap = to_next;
        else
            path_step(dims, path, -1);
    }
    return gap->height < path->leaf->height;
}

point_ref list_find(const list_format *format, const block *root, const double *point, uint64_t tie) {
    position at;
    path path;
    position_of(format, point, tie, &at);
    list_seek(format, root, &at, &path, &(difference){0});
    for (int slot = 0;; slot++) {
        assert(slot < path.leaf->count);
        point_ref ref = leaf_ref(path.leaf, slot);
        if (*ref_point(ref, format->schema->width) == point[0] &&
            id_tie(format->schema, *ref_id(ref, format->schema->width)) == tie)
            return ref;
    }
}
