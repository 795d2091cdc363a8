/* The aim is that every node is one cell, as every leaf must be, since boxes then never overlap, and a single point
 * from outside a cell would stretch a box across its neighbours in every lane. So a split takes the highest boundary on
 * offer however lopsided that is, a point in a gap starts a leaf of its own, and a merge gives up the lowest boundary.
 * The shape then hardly depends on the order of writes. */
#include "kinds/morton/list/split_merge.h"

#include "kinds/morton/list/id_map.h"
#include "kinds/morton/list/leaf.h"
#include "kinds/morton/list/node.h"
#include "kinds/morton/list/ownership.h"
#include "kinds/morton/list/propagate.h"

static block *parent_of(const list *list, const block *child) {
    return lanes_parent(&list->lanes, child);
}

static int entry_of(const list *list, const block *child) {
    return lanes_of(&list->lanes, child)->entry;
}

/* The node, owned and ready for a change to its entries. */
static block *edit_node(list *list, block *node) {
    node = list_own(list, node);
    SAVE(list, node, node->count);
    SAVE(list, node, node->leaves);
    cow_save(list->arena, &node->object, links_of(node, list->format.dims), offsetof(node_links, size));
    return node;
}

static void set_entry(list *list, block *node, int entry, block *child) {
    node_set_child(&list->format, node, entry, child);
    node_note_contents(&list->format, node, entry);
    node_note_box(&list->format, node, entry);
}

/* Where the boundary on one side of a block is kept. */
typedef struct boundary_ref {
    block *node; /* NULL at either end of the list */
    int entry;
} boundary_ref;

static boundary_ref boundary_beside(const list *list, const block *at, bool after) {
    for (block *node; (node = parent_of(list, at)) != NULL; at = node) {
        int entry = entry_of(list, at) + after;
        if (entry > 0 && entry < node->count) return (boundary_ref){node, entry};
    }
    return (boundary_ref){0};
}

static int height_of(const list *list, boundary_ref found) {
    return found.node != NULL ? links_of(found.node, list->format.dims)->boundaries[found.entry].height
                              : ABOVE_ALL_HEIGHTS;
}

int list_cell_height(const list *list, const block *leaf) {
    int before = height_of(list, boundary_beside(list, leaf, false));
    int after = height_of(list, boundary_beside(list, leaf, true));
    return MIN(before, after);
}

/* ---- Adding blocks ---- */

/* Whether a block's next sibling goes in its parent. If not, the two get a parent of their own. */
static bool parent_adopts(const list *list, const block *child) {
    const block *parent = parent_of(list, child);
    return parent != NULL && (parent->lane == child->lane + 1 || parent->count == 1);
}

/* Two blocks side by side, of which `placed` is already below the root. */
typedef struct block_pair {
    block *placed, *added;
    difference between; /* how `added` lies to `placed` */
} block_pair;

static child_run run_of_pair(block_pair pair) {
    child_run run = {0};
    child_run_add(&run, pair.between.after ? pair.placed : pair.added, 0);
    child_run_add(&run, pair.between.after ? pair.added : pair.placed, pair.between.height);
    return run;
}

static void attach_in_parent(list *list, block_pair pair) {
    const list_format *format = &list->format;
    child_run run = run_of_pair(pair);
    int entry = entry_of(list, pair.placed);
    block *parent = edit_node(list, parent_of(list, pair.placed));
    if (parent->count == parent->group_room)
        parent = list_replace_block(list, parent,
                                    node_copy_with(format, list->arena, parent, pair.placed, parent->count + 1));
    node_shift_entries(format, parent, entry + 1, 1);
    set_entry(list, parent, entry, run.blocks[0]);
    set_entry(list, parent, entry + 1, run.blocks[1]);
    links_of(parent, format->dims)->boundaries[entry + 1].height = run.heights[1];
    node_index_heights(format, parent);
    lanes_adopt(&list->lanes, format->dims, parent, entry);
    /* Choosing the frame reads every child, so for leaves that is done only each time their number doubles. */
    bool doubled = (parent->count & (parent->count - 1)) == 0;
    if (run.lane > 0 || (doubled && !node_frame_suits(format->dims, parent, pair.added))) node_fit(format, parent);
}

static void attach_under_new_node(list *list, block_pair pair) {
    const list_format *format = &list->format;
    child_run run = run_of_pair(pair);
    block *above = parent_of(list, pair.placed);
    block *made = node_new(format, list->arena, list->owner_number, run.lane + 1, &run);
    lanes_number(&list->lanes, made);
    if (above == NULL) {
        list->root = made;
    } else {
        int entry = entry_of(list, pair.placed);
        above = edit_node(list, above);
        node_set_child(format, above, entry, made);
        lanes_adopt(&list->lanes, format->dims, above, entry);
        node_fit(format, above);
    }
    lanes_adopt(&list->lanes, format->dims, made, 0);
    lanes_link(&list->lanes, made, lanes_find_previous(&list->lanes, format->dims, made));
}

static void attach(list *list, block_pair pair, bool adopted) {
    (adopted ? attach_in_parent : attach_under_new_node)(list, pair);
    propagate_least(list, pair.added);
}

static void link_beside(list *list, block *added, const block *beside, bool after) {
    lanes_number(&list->lanes, added);
    lanes_link(&list->lanes, added, after ? beside->number : lanes_of(&list->lanes, beside)->previous);
}

static void split_node(list *list, block *node);

/* Splits nodes until the block can have another sibling. */
static void make_room_beside(list *list, const block *child) {
    while (parent_adopts(list, child) && parent_of(list, child)->count == NODE_SIZE)
        split_node(list, parent_of(list, child));
}

static void split_node(list *list, block *node) {
    const list_format *format = &list->format;
    make_room_beside(list, node);
    const boundary *boundaries = links_of(node, format->dims)->boundaries;
    int least = node->lane < BALANCED_LANE ? 1 : NODE_SIZE / 4, cut = least;
    for (int entry = least; entry <= NODE_SIZE - least; entry++)
        if (boundaries[entry].height > boundaries[cut].height) cut = entry;

    /* The larger part keeps the node's place. If the other has one entry, that needs no node. */
    block_pair pair = {.between = {boundaries[cut].height, cut >= NODE_SIZE / 2}};
    int first = pair.between.after ? cut : 0, end = pair.between.after ? NODE_SIZE : cut; /* of the smaller */
    bool alone = end - first == 1;
    pair.added =
        alone ? links_of(node, format->dims)->child[first] : node_of_entries(format, list->arena, node, first, end);
    pair.placed = node_of_entries(format, list->arena, node, end % NODE_SIZE, first > 0 ? first : NODE_SIZE);
    list_replace_block(list, node, pair.placed);
    lanes_adopt(&list->lanes, format->dims, pair.placed, 0);
    if (!alone) {
        link_beside(list, pair.added, pair.placed, pair.between.after);
        lanes_adopt(&list->lanes, format->dims, pair.added, 0);
    }
    attach(list, pair, parent_adopts(list, pair.placed));
    for (block *above = parent_of(list, pair.placed); above != NULL; above = parent_of(list, above))
        if (node_frame_is_outdated(format->dims, above)) node_fit(format, above);
}

/* Copies some items of `words` doubles each, so that they lie side by side. */
INLINE void copy_slots(int words, double *to, const double *from, slot_set slots) {
    for (; slots != 0; to += words) copy_words(to, from + (ptrdiff_t)pop_bit(&slots) * words, words);
}

INLINE void copy_rows(int width, page *to, const page *from, slot_set slots) {
    copy_slots(width + 1, page_point(to, width, 0), page_point(from, width, 0), slots);
}

/* A new leaf with some of a leaf's points, whose keys are given. */
static block *leaf_of_slots(list *list, const block *whole, slot_set slots, key_array keys, int height) {
    const list_format *format = &list->format;
    int count = __builtin_popcount(slots);
    column_draft columns;
    column_draft_init(&columns);
    column_draft_add_slots(&columns, 0, leaf_page(whole), slots);
    block *part = leaf_new(format, list->arena, list->owner_number, &columns, MIN(count + 2, LEAF_SIZE));
    part->count = (uint8_t)count;
    part->height = height;
    WITH_DIMS(format->schema->width, copy_rows, leaf_page(part), leaf_page(whole), slots);
    if (space_keys_are_points(format->space)) {
        leaf_fit(format, part);
    } else {
        double own_keys[LEAF_SIZE * MAX_DIMS];
        WITH_DIMS(format->dims, copy_slots, own_keys, keys.first, slots);
        leaf_fit_keys(format, part, (key_array){own_keys, format->dims});
    }
    return part;
}

/* The slots of a full leaf that lie past its highest boundary. */
static slot_set cut_leaf(const list_format *format, const block *leaf, key_array keys, int *height) {
    slot_set past = order_cut_keys(format->dims, keys.first, keys.stride, LEAF_SIZE, height);
    if (past != 0) return past;
    uint64_t ties[LEAF_SIZE];
    for (int slot = 0; slot < LEAF_SIZE; slot++) ties[slot] = id_tie(format->schema, leaf_id(format, leaf, slot));
    return order_cut_ties(ties, LEAF_SIZE, height);
}

block *list_split_leaf(list *list, block *leaf, const position *at) {
    const list_format *format = &list->format;
    prefetch_bytes(leaf, object_size(&leaf->object));
    make_room_beside(list, leaf);
    double room[LEAF_SIZE * MAX_DIMS];
    key_array keys = leaf_keys(format, leaf, room);
    int height;
    slot_set past = cut_leaf(format, leaf, keys, &height);

    /* The larger half keeps the number, so fewer ids change leaves. */
    bool after = __builtin_popcount(past) <= LEAF_SIZE / 2;
    block_pair pair = {.added = leaf_of_slots(list, leaf, after ? past : ~past, keys, height),
                       .between = {height, after}};
    uint64_t hashes[LEAF_SIZE];
    id_map_hash_ids(list, pair.added, 0, hashes);
    pair.placed = leaf_of_slots(list, leaf, after ? ~past : past, keys, height);
    list_replace_block(list, leaf, pair.placed);
    lanes_of(&list->lanes, pair.placed)->wear = 0;
    link_beside(list, pair.added, pair.placed, after);
    attach(list, pair, parent_adopts(list, pair.placed));
    id_map_redirect(list, pair.added, 0, hashes, pair.placed->number);
    if (leaf_covers(format->dims, format, pair.placed, at)) return pair.placed;
    return leaf_covers(format->dims, format, pair.added, at) ? pair.added : NULL;
}

static bool is_at_end(const list *list, const block *child, bool after) {
    return entry_of(list, child) == (after ? parent_of(list, child)->count - 1 : 0);
}

/* The largest block that ends where the leaf does, and is nearer to its neighbour on the other side than to the gap. */
static block *largest_beside_gap(const list *list, block *leaf, difference gap) {
    block *found = leaf;
    for (block *at = leaf, *node; (node = parent_of(list, at)) != NULL && node->lane <= BALANCED_LANE; at = node) {
        boundary_ref behind = {node, entry_of(list, at) + !gap.after};
        if (behind.entry > 0 && behind.entry < node->count && height_of(list, behind) < gap.height) found = at;
        if (!is_at_end(list, at, gap.after)) break;
    }
    return found;
}

static bool is_all_below(const list *list, const block *node, int height) {
    bool below = true;
    for (int entry = 1; entry < node->count; entry++)
        below &= links_of(node, list->format.dims)->boundaries[entry].height < height;
    return below;
}

/* Finds the block that a leaf in the gap is to stand beside, or splits a node that is in the way and returns NULL. */
static block *place_beside_gap(list *list, block *near, difference gap, bool *adopted) {
    block *beside = largest_beside_gap(list, near, gap);
    for (*adopted = true; *adopted && parent_of(list, beside)->count == NODE_SIZE;) {
        block *full = parent_of(list, beside);
        if (!is_at_end(list, beside, gap.after) || full->lane >= BALANCED_LANE ||
            !is_all_below(list, full, gap.height)) {
            split_node(list, full);
            return NULL;
        }
        beside = full; /* The node is a whole cell, so the leaf goes beside it. */
        *adopted = parent_adopts(list, full);
    }
    return beside;
}

block *list_open_gap(list *list, block *near, difference gap, const position *at, const record *incoming) {
    const list_format *format = &list->format;
    int dims = format->dims;
    block_pair pair = {.between = gap};
    bool adopted;
    while ((pair.placed = place_beside_gap(list, near, gap, &adopted)) == NULL) continue;

    column_draft columns;
    column_draft_init(&columns);
    column_draft_expect(&columns, incoming);
    pair.added = leaf_new(format, list->arena, list->owner_number, &columns, 1);
    pair.added->height = gap.height;
    box_include(pair.added, dims, at->key, at->key);
    link_beside(list, pair.added, near, gap.after);
    attach(list, pair, adopted);
    /* Nodes that were fitted on the way have grown without telling those above. */
    for (block *child = pair.added; child != NULL; child = parent_of(list, child))
        propagate_box(list, child, all_axes(dims));
    return pair.added;
}

/* ---- Taking blocks away ---- */

/* Drops the entry, the boundary before it or else the one after, and its child. Returns the node. */
static block *remove_entry(list *list, block *node, int entry) {
    const list_format *format = &list->format;
    node = edit_node(list, node);
    list_drop_block(list, links_of(node, format->dims)->child[entry]);
    node_shift_entries(format, node, entry + 1, -1);
    node_index_heights(format, node);
    lanes_adopt(&list->lanes, format->dims, node, entry);
    return node;
}

/* A leaf's cell grows when its sibling goes. */
static void fit_height(list *list, uint32_t number) {
    block *leaf = lanes_at(&list->lanes, number)->block;
    int height = leaf != NULL ? list_cell_height(list, leaf) : 0;
    if (leaf == NULL || leaf->height == height) return;
    leaf = list_own(list, leaf);
    SAVE(list, leaf, leaf->height);
    leaf->height = height;
}

static void raise_boundary(list *list, boundary_ref raised, int height) {
    if (height_of(list, raised) >= height) return;
    block *node = edit_node(list, raised.node);
    links_of(node, list->format.dims)->boundaries[raised.entry].height = height;
    node_index_heights(&list->format, node);
}

/* The higher of its two boundaries stays. */
static void remove_leaf(list *list, block *leaf) {
    block_links links = *lanes_of(&list->lanes, leaf);
    boundary_ref before = boundary_beside(list, leaf, false), after = boundary_beside(list, leaf, true);
    if (before.node != NULL && after.node != NULL) {
        int height = MAX(height_of(list, before), height_of(list, after));
        raise_boundary(list, before, height);
        raise_boundary(list, after, height);
    }
    remove_entry(list, parent_of(list, leaf), links.entry);
    fit_height(list, links.previous);
    fit_height(list, links.next);
}

/* A node with one entry gives way to its child. */
static void bypass_node(list *list, block *node) {
    const list_format *format = &list->format;
    block *child = links_of(node, format->dims)->child[0], *parent = parent_of(list, node);
    int entry = entry_of(list, node);
    list_drop_block(list, node);
    if (parent == NULL) {
        list->root = child;
        lanes_of(&list->lanes, child)->parent = 0;
        return;
    }
    node_set_child(format, edit_node(list, parent), entry, child);
    lanes_adopt(&list->lanes, format->dims, parent, entry);
}

/* The larger keeps its number, and its points their slots. */
static block *join_leaves(list *list, block *larger, const block *smaller) {
    const list_format *format = &list->format;
    size_t row = row_bytes(format->schema->width);
    column_draft columns;
    column_draft_init(&columns);
    column_draft_add_slots(&columns, 0, leaf_page(larger), low_bits(larger->count));
    column_draft_add_slots(&columns, larger->count, leaf_page(smaller), low_bits(smaller->count));
    block *joined = leaf_new(format, list->arena, list->owner_number, &columns, larger->count + smaller->count);
    memcpy(leaf_page(joined), leaf_page(larger), larger->count * row);
    memcpy((char *)leaf_page(joined) + larger->count * row, leaf_page(smaller), smaller->count * row);
    joined->count = larger->count + smaller->count;
    uint64_t hashes[LEAF_SIZE];
    id_map_hash_ids(list, joined, larger->count, hashes);
    leaf_fit(format, joined);
    list_replace_block(list, larger, joined);
    lanes_of(&list->lanes, joined)->wear = 0;
    id_map_redirect(list, joined, joined->count - smaller->count, hashes, smaller->number);
    return joined;
}

static block *join_nodes(list *list, block *left, const block *right, int height) {
    const list_format *format = &list->format;
    child_run run = {0};
    child_run_add_entries(&run, format->dims, left, 0, left->count);
    child_run_add_entries(&run, format->dims, right, 0, right->count);
    run.heights[left->count] = height;
    block *joined = list_replace_block(list, left, node_new(format, list->arena, list->owner_number, left->lane, &run));
    lanes_adopt(&list->lanes, format->dims, joined, 0);
    return joined;
}

/* Joins a block, which follows another in its lane and in its owned parent, to that one. */
static void join_to_previous(list *list, block *right) {
    const list_format *format = &list->format;
    block *left = lanes_at(&list->lanes, lanes_of(&list->lanes, right)->previous)->block;
    block *parent = edit_node(list, parent_of(list, right));
    int entry = entry_of(list, right);
    prefetch_bytes(left, object_size(&left->object));
    prefetch_bytes(right, object_size(&right->object));
    bool right_stays = right->lane == 0 && right->count > left->count;
    block *joined = right->lane > 0 ? join_nodes(list, left, right, height_of(list, (boundary_ref){parent, entry}))
                    : right_stays   ? join_leaves(list, right, left)
                                    : join_leaves(list, left, right);
    node_set_child(format, parent, entry, right_stays ? left : right);
    set_entry(list, parent, entry - 1, joined);
    remove_entry(list, parent, entry);
    lanes_adopt(&list->lanes, format->dims, parent, entry - 1);
    if (joined->lane == 0) joined->height = list_cell_height(list, joined);
}

/* The entry whose starting boundary should go now that `entry` has shrunk, or 0 for none. */
static int boundary_to_drop(const list_format *format, const block *parent, int entry, int most) {
    const node_links *links = links_of(parent, format->dims);
    const block *child = links->child[entry];
    int last = parent->count - 1;
    if (last == 0) return 0;
    bool leftward =
        entry == last || (entry > 0 && links->boundaries[entry].height <= links->boundaries[entry + 1].height);
    int neighbour = leftward ? entry - 1 : entry + 1, between = MAX(entry, neighbour);
    int beyond = leftward ? neighbour : neighbour + 1;
    const block *other = links->child[neighbour];

    /* The pair should make a cell. */
    if (beyond > 0 && beyond <= last && links->boundaries[beyond].height < links->boundaries[between].height) return 0;
    if (child->lane > 0)
        return other->lane == child->lane && child->count + other->count <= NODE_SIZE * 7 / 8 ? between : 0;
    if ((parent->leaves >> neighbour & 1) == 0 || child->count + links->size[neighbour] > (uint32_t)most) return 0;
    return child->height == links->boundaries[between].height && other->height == child->height ? between : 0;
}

/* Returns whether the block's parent changed. */
static bool merge_block(list *list, block *shrunk, int most) {
    block *parent = parent_of(list, shrunk);
    if (shrunk->count == 0) {
        if (parent->count == 1) return false; /* An empty list keeps one leaf. */
        remove_leaf(list, shrunk);
    } else if (shrunk->lane > 0 && shrunk->count == 1) {
        bypass_node(list, shrunk);
    } else {
        int dropped = boundary_to_drop(&list->format, parent, entry_of(list, shrunk), most);
        if (dropped == 0) return false;
        join_to_previous(list, links_of(parent, list->format.dims)->child[dropped]);
    }
    return true;
}

bool list_merge(list *list, block *leaf, int most) {
    const list_format *format = &list->format;
    block *shrunk = leaf, *parent;
    while ((parent = parent_of(list, shrunk)) != NULL && merge_block(list, shrunk, most)) {
        if (parent->count < NODE_SIZE / 4) node_fit(format, parent);
        node_find_least(format, parent);
        shrunk = parent;
    }
    if (shrunk == leaf) return false;
    propagate_least(list, shrunk);
    list_add_wear(list, shrunk, WEAR_OF_CHILD);
    if (list->root->count == 1 && list->root->leaves == 0) bypass_node(list, list->root);
    return true;
}
