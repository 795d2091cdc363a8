#include "kinds/morton/list.h"

#include "kinds/morton/kernels.h"
#include "kinds/morton/leaf.h"
#include "kinds/morton/node.h"
#include "kinds/morton/path.h"

ISA_TABLE(morton_kernels, morton_kernel_table);

list_format list_format_for(const space *space, const schema *schema) {
    return (list_format){
        .space = space,
        .schema = schema,
        .kernels = morton_kernel_table[space->kernels->isa],
        .dims = space->dims,
        .leaf_bytes = leaf_page_offset(space->dims) + page_bytes(schema),
        .node_bytes = node_bytes(space->dims, schema->column_count),
    };
}

znear_status list_init(list *list, const space *space, const schema *schema, heap *heap, directory *directory) {
    list_format format = list_format_for(space, schema);
    *list = (struct list){.format = format, .heap = heap, .directory = directory};
    TRY(heap_reserve(heap, heap_cost(format.leaf_bytes) + heap_cost(format.node_bytes)));
    list->root = list_new_node(list, 1);
    list->root->count = 1;
    links_of(list->root, format.dims)->child[0] = list_new_leaf(list, 0);
    node_note_contents(&format, list->root, 0);
    node_fit(&format, list->root);
    return ZNEAR_OK;
}

size_t list_change_cost(const list *list) {
    /* In each lane a move may copy a block and its neighbour where it leaves, and a block where it lands. There it may
     * split a leaf and then stray from it, and each time split every node above and give it a new parent. Both halves
     * of the split leaf may be copied again, to fit. */
    return (5 + NEW_LEAVES_PER_CHANGE) * heap_cost(list->format.leaf_bytes) +
           (3 + 2 * NEW_LEAVES_PER_CHANGE) * (list->root->lane + 2) * heap_cost(list->format.node_bytes);
}

/* After the path's leaf has changed its box by taking in `key`. */
static void grow_boxes(const list_format *format, const path *path, const double *key) {
    for (int step = path->depth - 1; step >= 0; step--) {
        node_note_box(format, path->nodes[step], path->entries[step]);
        if (!box_include(path->nodes[step], format->dims, key, key)) break;
    }
}

/* After the path's leaf, whose box rested on `key`, has lost it. */
static void shrink_boxes(const list_format *format, const path *path, const double *key) {
    leaf_fit(format, path->leaf);
    for (int step = path->depth - 1; step >= 0; step--) {
        node_note_box(format, path->nodes[step], path->entries[step]);
        if (!box_rests_on(path->nodes[step], format->dims, key)) break;
        node_fit_box(format, path->nodes[step]);
    }
}

static void add_to_sizes(const list_format *format, const path *path, int change) {
    for (int step = path->depth - 1; step >= 0; step--)
        links_of(path->nodes[step], format->dims)->size[path->entries[step]] += change;
}

static void add_to_summaries(const list_format *format, const path *path, int column, cell value) {
    znear_type type = schema_type(format->schema, column);
    summary one = summary_of_cell(type, value);
    for (int step = path->depth - 1; step >= 0; step--) {
        summary_group *group = node_summaries(path->nodes[step], format->dims) + column;
        summary total = summary_get(group, path->entries[step]);
        summary_add(&total, type, &one);
        summary_set(group, path->entries[step], &total);
    }
}

static void remake_summaries(const list_format *format, const path *path, int column) {
    for (int step = path->depth - 1; step >= 0; step--)
        node_note_column(format, path->nodes[step], path->entries[step], column);
}

static void retrace(list *list) {
    list->format.kernels->descend(list->format.dims, list->root, &list->aim, false, &list->way);
}

void list_revert(list *list, const block *root) {
    list->root = (block *)root;
    list->way.depth = 0;
}

void list_aim(list *list, const double *point, uint64_t tie) {
    const list_format *format = &list->format;
    position_of(format, point, tie, &list->aim);
    const block *last = list->way.depth > 0 ? list->way.nodes[list->way.depth - 1] : NULL;
    format->kernels->descend(format->dims, list->root, &list->aim, last != NULL && list->lingering, &list->way);
    int step = list->way.depth - 1;
    list->lingering = list->way.nodes[step] == last;
    uint32_t count = links_of(list->way.nodes[step], format->dims)->size[list->way.entries[step]];
    __builtin_prefetch(
        page_point(leaf_page(list->way.leaf, format->dims), format->schema->width, (int)count % LEAF_SIZE));
}

void list_insert(list *list, const record *record) {
    const list_format *format = &list->format;
    const double *key = list->aim.key;
    path *path = &list->way;
    for (stray stray;; retrace(list)) {
        list_own_path(list, path, 1);
        if (list_strays(format, path, key, &stray))
            list_branch(list, path, &stray);
        else if (path->leaf->count == LEAF_SIZE)
            list_split(list, path, path->depth);
        else
            break;
    }
    block *leaf = path->leaf;
    if (leaf_write(format, leaf, leaf->count++, record, key)) grow_boxes(format, path, key);
    if (leaf->count == 1 && path->nodes[path->depth - 1]->count <= 4)
        node_fit(format, path->nodes[path->depth - 1]); /* Its frame was chosen without this leaf. */
    add_to_sizes(format, path, 1);
    for (int column = 0; column < format->schema->column_count; column++)
        if (record->present[column]) add_to_summaries(format, path, column, record->cells[column]);
    if (list->directory != NULL) id_table_add(&list->directory->ids, id_hash(format->schema, record->id), leaf->number);
}

/* A stored point that is about to change. */
typedef struct target {
    int slot;
    position at;
    record was;
} target;

static void read_target(const list_format *format, point_ref old, target *target) {
    target->slot = ref_slot(old);
    page_read(format->schema, old, &target->was);
    position_of(format, target->was.point, id_tie(format->schema, target->was.id), &target->at);
}

void list_remove(list *list, point_ref old) {
    const list_format *format = &list->format;
    target target;
    path path;
    read_target(format, old, &target);
    format->kernels->descend(format->dims, list->root, &target.at, false, &path);
    list->way.depth = 0;
    list_own_path(list, &path, 0);
    if (list->directory != NULL)
        id_table_remove(&list->directory->ids, id_hash(format->schema, target.was.id), path.leaf->number);
    leaf_erase(format, path.leaf, target.slot);
    if (box_rests_on(path.leaf, format->dims, target.at.key)) shrink_boxes(format, &path, target.at.key);
    add_to_sizes(format, &path, -1);
    for (int column = 0; column < format->schema->column_count; column++)
        if (target.was.present[column]) remake_summaries(format, &path, column);
    list_merge(list, &path);
}

/* Changes a point that stays in the leaf aimed at. */
static void overwrite(list *list, point_ref old, const record *record) {
    const list_format *format = &list->format;
    const double *key = list->aim.key;
    path *path = &list->way;
    target target;
    page_read(format->schema, old, &target.was);
    bool shrinks = leaf_may_rest_on(format, path->leaf, ref_slot(old));
    if (shrinks) {
        position_of(format, target.was.point, 0, &target.at);
        shrinks = memcmp(key, target.at.key, format->dims * sizeof *key) != 0 &&
                  box_rests_on(path->leaf, format->dims, target.at.key);
    }
    list_own_path(list, path, 0);
    if (leaf_write(format, path->leaf, ref_slot(old), record, key)) grow_boxes(format, path, key);
    if (shrinks) shrink_boxes(format, path, target.at.key);
    for (int column = 0; column < format->schema->column_count; column++) {
        bool same = record->present[column] == target.was.present[column] &&
                    (!record->present[column] || record->cells[column] == target.was.cells[column]);
        if (!same) remake_summaries(format, path, column);
    }
}

void list_replace(list *list, point_ref old, const record *record) {
    stray stray;
    if (list->way.leaf == ref_leaf(old, list->format.dims) &&
        !list_strays(&list->format, &list->way, list->aim.key, &stray)) {
        overwrite(list, old, record);
    } else {
        list_remove(list, old);
        retrace(list);
        list_insert(list, record);
    }
}

point_ref list_find(const list_format *format, const block *root, const double *point, uint64_t tie) {
    position at;
    path path;
    position_of(format, point, tie, &at);
    format->kernels->descend(format->dims, root, &at, false, &path);
    for (int slot = 0;; slot++) {
        point_ref ref = leaf_ref(format, path.leaf, slot);
        if (*ref_point(ref, format->schema->width) == point[0] &&
            id_tie(format->schema, *ref_id(ref, format->schema->width)) == tie)
            return ref;
    }
}

void list_update(list *list, const double *was, const record *is, uint64_t tie) {
    point_ref stale = was != NULL ? list_find(&list->format, list->root, was, tie) : NULL;
    if (is == NULL) return list_remove(list, stale);
    list_aim(list, is->point, tie);
    if (stale != NULL)
        list_replace(list, stale, is);
    else
        list_insert(list, is);
}
