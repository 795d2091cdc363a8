/* Fills an empty list in one go: it sorts the rows, makes the leaves, fills those, and builds the nodes above them.
 * On one thread the leaves go through these steps in rounds, so that each step finds them in the cache.
 *
 * Only the caller's thread allocates or stores text. Other threads share the sort, the filling and the ids. */
#include "kinds/morton/list/bulk_load.h"

#include "base/parallel.h"
#include "kinds/morton/list/child_run.h"
#include "kinds/morton/list/id_map.h"
#include "kinds/morton/list/leaf.h"

/* Free slots in each leaf, so that the first inserts seldom have to copy one. */
enum { SPARE_ROOM = 2 };

enum { TASK_LEAVES = 256, ROWS_AHEAD = 64, RECORDS_AHEAD = 8, ROWS_PER_THREAD = 16384 };

/* Subtrees of the binary tree of cells that wait for their right halves. Each boundary is below the one before. */
typedef struct open_subtrees {
    child_run runs[MOST_CELL_DEPTH + 2];
    int heights[MOST_CELL_DEPTH + 2]; /* of the boundary before each */
    int count;
} open_subtrees;

typedef struct bulk_builder {
    list *list;
    bulk_input *input;
    node_builder nodes;
    sorted_rows sorted;
    block **leaves;
    uint32_t *starts; /* each leaf's place among the sorted rows */
    size_t leaf_count;
    size_t first, end; /* the leaves of the current round */
    open_subtrees open;
    buffer *left_over;
    size_t left_over_count;
} bulk_builder;

/* ---- Making the leaves ---- */

static znear_status list_leaves(bulk_builder *self) {
    const uint8_t *sizes = self->sorted.leaf_sizes;
    size_t count = self->input->count, leaves = 0;
    for (size_t at = 0; at < count; at += MAX(sizes[at], 1)) leaves += sizes[at] > 0;
    self->leaves = znear_malloc(leaves * (sizeof(block *) + sizeof(uint32_t)) + 1);
    if (self->leaves == NULL) return FAIL_MEMORY();
    self->starts = (uint32_t *)(self->leaves + leaves);
    for (size_t at = 0; at < count; at += MAX(sizes[at], 1)) {
        if (sizes[at] > 0) {
            self->starts[self->leaf_count++] = (uint32_t)at;
            continue;
        }
        TRY(buffer_reserve(self->left_over, self->left_over_count + 1, sizeof(uint32_t)));
        ((uint32_t *)self->left_over->data)[self->left_over_count++] = sorted_row(&self->sorted, at);
    }
    return lanes_reserve(&self->list->lanes, leaves);
}

/* Reads the records into `rows`, as they are to lie in a page, and their values into `columns`. */
static znear_status read_records(bulk_builder *self, size_t first, int count, double *rows, column_draft *columns) {
    bulk_input *input = self->input;
    for (int i = 0; i < count; i++) {
        record record;
        input->prefetch(input, sorted_row(&self->sorted, MIN(first + i + RECORDS_AHEAD, input->count - 1)),
                        sorted_row(&self->sorted, MIN(first + i + 2 * RECORDS_AHEAD, input->count - 1)));
        TRY(input->read(input, sorted_row(&self->sorted, first + i), &record));
        page_write_row((page *)rows, self->list->format.schema->width, i, &record);
        if (record.count > 0) column_draft_add_record(columns, i, &record);
    }
    return ZNEAR_OK;
}

/* The size of a leaf depends on its values, so records are read here. Bare rows are left for fill_leaves(). */
static znear_status make_leaf(bulk_builder *self, size_t which) {
    list *list = self->list;
    const list_format *format = &list->format;
    int size = self->sorted.leaf_sizes[self->starts[which]], room = MIN(size + SPARE_ROOM, LEAF_SIZE);
    double rows[LEAF_SIZE * (BULK_DIMS + 1)];
    column_draft columns;
    column_draft_init(&columns);
    if (!self->input->bare) TRY(read_records(self, self->starts[which], size, rows, &columns));
    size_t bytes = leaf_bytes(format, column_draft_sizes(&columns), room);
    TRY(cow_reserve(list->arena, (arena_cost){pool_cost(bytes)}));
    block *leaf = self->leaves[which] = leaf_new(format, list->arena, list->owner_number, &columns, room);
    leaf->count = (uint8_t)size;
    if (!self->input->bare) memcpy(leaf_page(leaf), rows, size * row_bytes(format->schema->width));
    lanes_number(&list->lanes, leaf);
    return ZNEAR_OK;
}

/* ---- Filling them ---- */

INLINE void copy_bare_rows(int width, const bulk_builder *self, size_t first, block *leaf) {
    const bulk_input input = *self->input; /* Copies can stay in registers. */
    const sorted_rows sorted = self->sorted;
    page *page = leaf_page(leaf);
    size_t ahead = MIN(first + ROWS_AHEAD, input.count - leaf->count);
    for (int slot = 0, count = leaf->count; slot < count; slot++) {
        size_t row = sorted_row(&sorted, first + slot), coming = sorted_row(&sorted, ahead + slot);
        prefetch(input.points + coming * width);
        prefetch(input.points + (coming + 1) * width - 1);
        if (input.ids != NULL) prefetch(input.ids + coming);
        copy_words(page_point(page, width, slot), input.points + row * width, width);
        *page_id(page, width, slot) = (cell)bulk_input_id(&input, row);
    }
}

static znear_status fill_leaves(void *context, size_t task, znear_watch watch) {
    (void)watch;
    const bulk_builder *self = context;
    const list_format *format = &self->list->format;
    for (size_t i = self->first + task * TASK_LEAVES, end = MIN(i + TASK_LEAVES, self->end); i < end; i++) {
        prefetch_bytes(self->leaves[MIN(i + 2, end - 1)], leaf_bytes_about(format, LEAF_SIZE));
        if (self->input->bare) WITH_DIMS(format->schema->width, copy_bare_rows, self, self->starts[i], self->leaves[i]);
        leaf_fit(format, self->leaves[i]);
    }
    return ZNEAR_OK;
}

/* ---- Nodes ---- */

/* Joins those that end at a boundary of this height. */
static znear_status close_subtrees(bulk_builder *self, int height) {
    open_subtrees *open = &self->open;
    for (; open->count > 1 && open->heights[open->count - 1] < height; open->count--)
        TRY(child_run_join(&self->nodes, &open->runs[open->count - 2], &open->runs[open->count - 1],
                           open->heights[open->count - 1]));
    return ZNEAR_OK;
}

/* The height of the boundary between neighbouring leaves. If their keys are all equal, their ties decide it. */
static int height_between(const list_format *format, const block *a, const block *b) {
    int height = key_height(format->dims, block_low(a, format->dims), block_low(b, format->dims));
    if (!UNLIKELY(height == SAME_POSITION)) return height;
    return tie_height(id_tie(format->schema, leaf_id(format, a, 0)), id_tie(format->schema, leaf_id(format, b, 0)));
}

/* Ends the subtrees before a leaf, and starts one with it. */
static znear_status add_to_subtrees(bulk_builder *self, size_t which) {
    open_subtrees *open = &self->open;
    block *leaf = self->leaves[which];
    leaf->height = ABOVE_ALL_HEIGHTS;
    if (which > 0) {
        block *previous = self->leaves[which - 1];
        leaf->height = height_between(&self->list->format, previous, leaf);
        previous->height = MIN(previous->height, leaf->height);
        TRY(close_subtrees(self, leaf->height));
    }
    assert(open->count < (int)COUNT_OF(open->runs));
    open->heights[open->count] = leaf->height;
    child_run_of_leaf(&open->runs[open->count++], leaf);
    return ZNEAR_OK;
}

static znear_status build_nodes(bulk_builder *self) {
    enum { LEAVES_AHEAD = 8 };

    for (size_t i = self->first; i < self->end; i++) {
        prefetch_bytes(self->leaves[MIN(i + LEAVES_AHEAD, self->end - 1)],
                       leaf_bytes_about(&self->list->format, LEAF_SIZE * 3 / 4));
        TRY(add_to_subtrees(self, i));
    }
    return ZNEAR_OK;
}

static znear_status replace_root(bulk_builder *self) {
    list *list = self->list;
    TRY(close_subtrees(self, ABOVE_ALL_HEIGHTS));
    TRY(child_run_adopt(&self->nodes, self->open.runs));
    cow_retire(list->arena, &links_of(list->root, list->format.dims)->child[0]->object);
    cow_retire(list->arena, &list->root->object);
    list->root = self->open.runs->blocks[0];
    lanes_rebuild(&list->lanes, list->format.dims, list->root);
    return ZNEAR_OK;
}

/* ---- The whole ---- */

/* The nodes come first, since that task runs on the caller's thread. */
static znear_status link_leaves(void *context, size_t task, znear_watch watch) {
    (void)watch;
    bulk_builder *self = context;
    if (task == 0) return build_nodes(self);
    id_map_add_leaves(self->list, self->leaves + self->first, self->end - self->first);
    return ZNEAR_OK;
}

static znear_status run_round(bulk_builder *self, int threads) {
    const znear_watch unwatched = {0};
    size_t tasks = round_up(self->end - self->first, TASK_LEAVES) / TASK_LEAVES;
    TRY(lanes_reserve(&self->list->lanes, self->end - self->first)); /* Nodes have drawn on what was reserved. */
    for (size_t i = self->first; i < self->end; i++) TRY(make_leaf(self, i));
    TRY(parallel_run(threads, tasks, unwatched, fill_leaves, self));
    return parallel_run(threads, self->list->ids != NULL ? 2 : 1, unwatched, link_leaves, self);
}

static znear_status fill(bulk_builder *self, int most_threads) {
    const bulk_input *input = self->input;
    int threads = (int)MIN((size_t)MAX(most_threads, 1), input->count / ROWS_PER_THREAD + 1);
    TRY(bulk_sort(self->list->format.space, input, threads, &self->sorted));
    TRY(list_leaves(self));
    if (input->count * row_bytes(self->list->format.schema->width) >= HUGE_PAGE * 3 / 4)
        TRY(cow_reserve(self->list->arena, (arena_cost){HUGE_PAGE})); /* Small chunks would lie on small pages. */
    size_t round = threads > 1 ? self->leaf_count : TASK_LEAVES;      /* Each round starts its threads anew. */
    for (; self->first < self->leaf_count; self->first = self->end) {
        self->end = MIN(self->first + round, self->leaf_count);
        TRY(run_round(self, threads));
    }
    return replace_root(self);
}

znear_status list_fill(list *list, const index_context *context, bulk_input *input, buffer *left_over,
                       size_t *left_over_count) {
    node_builder nodes = {&list->format, list->arena, list->owner_number, context->field_count, &list->lanes};
    bulk_builder self = {list, input, nodes, .left_over = left_over};
    znear_status status = fill(&self, context->threads);
    znear_free(self.leaves);
    znear_free(self.sorted.items);
    *left_over_count = self.left_over_count;
    return status;
}
