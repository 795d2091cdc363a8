/* Where blocks begin and end.
 *
 * The aim is that every entry spans one cell of a binary quadtree, since boxes then never overlap, and a single point
 * from outside a cell would stretch a box across its neighbours in every lane. So a split takes the highest boundary on
 * offer however lopsided that is, a point that strays from its leaf's cell starts a leaf of its own, and a merge gives
 * up the lowest boundary. The shape then hardly depends on the order of writes. Only speed rests on this. */
#include "kinds/morton/leaf.h"
#include "kinds/morton/node.h"
#include "kinds/morton/path.h"

static int capacity_of(const block *block) {
    return block->lane == 0 ? LEAF_SIZE : NODE_SIZE;
}

/* Appends a point to another leaf, whose box and codes are then stale. */
static void append_point(const list_format *format, const block *from, int slot, block *to) {
    page_copy_slot(format->schema, leaf_page(to, format->dims), to->count++, leaf_ref(format, from, slot));
}

static void prefetch_ids(const list *list, const block *leaf, slot_set slots) {
    while (list->directory != NULL && slots != 0)
        id_table_prefetch(&list->directory->ids,
                          id_hash(list->format.schema, leaf_id(&list->format, leaf, pop_bit(&slots))));
}

/* Tells the directory that a leaf's points, from `first` on, have come from the leaf numbered `from`. */
static void redirect_ids(list *list, const block *leaf, int first, uint32_t from) {
    for (int slot = first; list->directory != NULL && slot < leaf->count; slot++)
        id_table_move(&list->directory->ids, id_hash(list->format.schema, leaf_id(&list->format, leaf, slot)), from,
                      leaf->number);
}

/* Returns the right half. */
static block *split_leaf(list *list, block *left, boundary *cut) {
    const list_format *format = &list->format;
    int dims = format->dims;
    double keys[LEAF_SIZE * MAX_DIMS], right_keys[LEAF_SIZE * MAX_DIMS];
    uint64_t ties[LEAF_SIZE];
    leaf_keys(format, left, keys);
    for (int slot = 0; slot < LEAF_SIZE; slot++) ties[slot] = id_tie(format->schema, leaf_id(format, left, slot));
    slot_set past = order_cut(dims, block_low(left, dims), block_high(left, dims), keys, ties, LEAF_SIZE, cut);

    block *right = list_new_leaf(list, __builtin_popcount(past) + 4);

    /* The larger half keeps the number, so fewer ids change leaves. */
    uint32_t number = left->number;
    bool left_moves = list->directory != NULL && __builtin_popcount(past) > LEAF_SIZE / 2;
    prefetch_ids(list, left, left_moves ? ~past : past);
    if (left_moves) {
        left->number = right->number, right->number = number;
        directory_set_leaf(list->directory, left);
        directory_set_leaf(list->directory, right);
    }
    for (slot_set rest = past; rest != 0;) {
        int slot = pop_bit(&rest);
        for (int axis = 0; axis < dims; axis++) right_keys[right->count * dims + axis] = keys[slot * dims + axis];
        append_point(format, left, slot, right);
    }
    left->count = 0;
    for (slot_set rest = ~past; rest != 0; left->count++) {
        int slot = pop_bit(&rest);
        for (int axis = 0; axis < dims; axis++) keys[left->count * dims + axis] = keys[slot * dims + axis];
        page_copy_slot(format->schema, leaf_page(left, dims), left->count, leaf_ref(format, left, slot));
    }
    leaf_fit_keys(format, left, keys);
    leaf_fit_keys(format, right, right_keys);
    redirect_ids(list, left_moves ? left : right, 0, number);
    return right;
}

static void split_node(const list_format *format, block *left, block *right, boundary *cut) {
    const uint32_t *heights = links_of(left, format->dims)->height;
    int least = left->lane < BALANCED_LANE ? 1 : NODE_SIZE / 4, first = least;
    for (int entry = least; entry <= NODE_SIZE - least; entry++)
        if (heights[entry] > heights[first]) first = entry;
    node_get_start(format, left, first, cut);
    node_move_entries(format, right, 0, left, first, NODE_SIZE - first);
    left->count = (uint8_t)first;
    right->count = (uint8_t)(NODE_SIZE - first);
    node_fit(format, left);
    node_fit(format, right);
}

/* A node with one entry gives way to its child. */
static block *unless_alone(list *list, block *candidate) {
    if (candidate->lane == 0 || candidate->count > 1) return candidate;
    block *child = links_of(candidate, list->format.dims)->child[0];
    list_retire_block(list, candidate);
    return child;
}

/* The blocks of a path by depth; the leaf is the deepest. */
static block *block_at(const path *path, int step) {
    return step == path->depth ? path->leaf : path->nodes[step];
}

static block **link_at(list *list, const path *path, int step) {
    return step == 0 ? &list->root
                     : &links_of(path->nodes[step - 1], list->format.dims)->child[path->entries[step - 1]];
}

static bool has_parent_in_next_lane(const path *path, int step) {
    return step > 0 && path->nodes[step - 1]->lane == block_at(path, step)->lane + 1;
}

/* Puts two blocks in the place of the path's block at `step`: in its parent if `adopted`, else under a new one. */
static void link_pair(list *list, path *path, int step, bool adopted, block *left, const boundary *cut, block *right) {
    const list_format *format = &list->format;
    block *parent = adopted ? path->nodes[step - 1] : list_new_node(list, MAX(left->lane, right->lane) + 1);
    bool leaves = left->lane == 0 && right->lane == 0;
    int entry = adopted ? path->entries[step - 1] : parent->count++;
    node_move_entries(format, parent, entry + 2, parent, entry + 1, parent->count++ - entry - 1);
    links_of(parent, format->dims)->child[entry] = unless_alone(list, left);
    links_of(parent, format->dims)->child[entry + 1] = unless_alone(list, right);
    node_set_start(format, parent, entry + 1, cut);
    node_note_contents(format, parent, entry);
    node_note_contents(format, parent, entry + 1);
    /* The parent's box is as it was. Choosing its frame reads every child, so that is done only each time it doubles.
     */
    if (leaves && (parent->count & (parent->count - 1)) != 0)
        node_note_new_leaf(format, parent, entry);
    else
        node_fit(format, parent);
    if (adopted) return;
    *link_at(list, path, step) = parent;
    if (step > 0) node_fit(format, path->nodes[step - 1]);
}

void list_split(list *list, path *path, int step) {
    while (has_parent_in_next_lane(path, step) && path->nodes[step - 1]->count == NODE_SIZE) step--;
    block *left = block_at(path, step), *right;
    boundary cut;
    if (left->lane == 0) {
        right = split_leaf(list, left, &cut);
        left = path->leaf = list_own_leaf(list, link_at(list, path, step), left->count + 1);
    } else {
        right = list_new_node(list, left->lane);
        split_node(&list->format, left, right, &cut);
    }
    link_pair(list, path, step, has_parent_in_next_lane(path, step), left, &cut, right);
}

bool list_strays(const list_format *format, const path *path, const double *key, stray *found) {
    int dims = format->dims;
    const double *own_low = block_low(path->leaf, dims), *own_high = block_high(path->leaf, dims);
    double low[MAX_DIMS], high[MAX_DIMS];
    bool outside = false;
    for (int axis = 0; axis < dims; axis++) {
        low[axis] = MIN(own_low[axis], key[axis]), high[axis] = MAX(own_high[axis], key[axis]);
        outside |= (key[axis] < own_low[axis]) | (key[axis] > own_high[axis]);
    }
    if (!outside || path->leaf->count == 0) return false;
    int axis = order_cut_box(dims, low, high, &found->cut);
    found->after = own_high[axis] < found->cut.key[axis];
    if (!found->after && own_low[axis] < found->cut.key[axis]) return false;

    /* It strays if it is farther from the leaf than the leaf's neighbour on the other side is. Its place is beside the
     * largest block that ends where the leaf does and has such a neighbour. */
    found->step = 0;
    for (int step = path->depth - 1; step >= 0 && path->nodes[step]->lane <= BALANCED_LANE; step--) {
        const block *node = path->nodes[step];
        int entry = path->entries[step], behind = found->after ? entry : entry + 1;
        if (behind > 0 && behind < node->count && links_of(node, dims)->height[behind] < found->cut.height)
            found->step = step + 1;
        if (entry != (found->after ? node->count - 1 : 0)) break;
    }
    return found->step > 0;
}

static bool is_below(const list_format *format, const block *node, const boundary *cut) {
    bool below = true;
    for (int entry = 1; entry < node->count; entry++)
        below &= links_of(node, format->dims)->height[entry] < cut->height;
    return below;
}

void list_branch(list *list, path *path, const stray *stray) {
    int step = stray->step;
    bool adopted = true;
    while (adopted && path->nodes[step - 1]->count == NODE_SIZE) {
        const block *full = path->nodes[--step];
        bool at_end = path->entries[step] == (stray->after ? NODE_SIZE - 1 : 0);
        if (!at_end || full->lane >= BALANCED_LANE || !is_below(&list->format, full, &stray->cut)) {
            list_split(list, path, step);
            return;
        }
        adopted = has_parent_in_next_lane(path, step); /* The node is a whole cell, so the leaf goes beside it. */
    }
    block *beside = block_at(path, step), *leaf = list_new_leaf(list, 1);
    link_pair(list, path, step, adopted, stray->after ? beside : leaf, &stray->cut, stray->after ? leaf : beside);
}

static void remove_entry(list *list, block *parent, int entry) {
    const list_format *format = &list->format;
    list_retire_block(list, links_of(parent, format->dims)->child[entry]);
    node_move_entries(format, parent, entry, parent, entry + 1, --parent->count - entry);
}

/* Joins an entry's child to the one before it. */
static void join(list *list, block *parent, int entry) {
    const list_format *format = &list->format;
    block **children = links_of(parent, format->dims)->child;
    block **link = &children[entry - 1];
    const block *right = children[entry];
    block *left =
        right->lane == 0 ? list_own_leaf(list, link, (*link)->count + right->count) : list_own_node(list, link);
    if (left->lane == 0) {
        prefetch_ids(list, right, low_bits(right->count));
        for (int slot = 0; slot < right->count; slot++) append_point(format, right, slot, left);
        leaf_fit(format, left);
        redirect_ids(list, left, left->count - right->count, right->number);
    } else {
        boundary between;
        node_get_start(format, parent, entry, &between);
        node_move_entries(format, left, left->count, right, 0, right->count);
        node_set_start(format, left, left->count, &between);
        left->count += right->count;
        node_fit(format, left);
    }
    remove_entry(list, parent, entry);
    node_note_contents(format, parent, entry - 1);
}

/* The entry whose starting boundary should go now that `entry` has shrunk, or 0 for none. */
static int boundary_to_drop(const list_format *format, const block *parent, int entry) {
    const node_links *links = links_of(parent, format->dims);
    const block *child = links->child[entry];
    int last = parent->count - 1;
    if (last == 0) return 0;
    bool leftward = entry == last || (entry > 0 && links->height[entry] <= links->height[entry + 1]);
    int neighbour = leftward ? entry - 1 : entry + 1, between = MAX(entry, neighbour);
    int beyond = leftward ? neighbour : neighbour + 1;

    /* The pair should make a cell, and leave room to grow, or it would split again at once. */
    bool halves = beyond == 0 || beyond > last || links->height[beyond] >= links->height[between];
    bool both_leaves = child->lane == 0 && (parent->leaves >> neighbour & 1);
    if (!halves || (!both_leaves && links->child[neighbour]->lane != child->lane)) return 0;
    uint32_t other = both_leaves ? links->size[neighbour] : links->child[neighbour]->count;
    return child->count + (int)other <= capacity_of(child) * 7 / 8 ? between : 0;
}

/* Returns whether the parent changed. */
static bool tidy_entry(list *list, block *parent, int entry) {
    block **link = &links_of(parent, list->format.dims)->child[entry];
    if ((*link)->count == 0) {
        if (parent->count == 1) return false; /* An empty list keeps one leaf. */
        remove_entry(list, parent, entry);
    } else if ((*link)->lane > 0 && (*link)->count == 1) {
        *link = unless_alone(list, *link);
    } else {
        int dropped = boundary_to_drop(&list->format, parent, entry);
        if (dropped == 0) return false;
        join(list, parent, dropped);
    }
    node_fit(&list->format, parent);
    return true;
}

void list_merge(list *list, path *path) {
    int step = path->depth - 1;
    while (step >= 0 && tidy_entry(list, path->nodes[step], path->entries[step])) step--;
    if (list->root->leaves == 0) list->root = unless_alone(list, list->root);
}
