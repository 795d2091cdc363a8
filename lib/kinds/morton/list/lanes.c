#include "kinds/morton/list/lanes.h"

znear_status lanes_grow(lanes *lanes, size_t more_blocks) {
    size_t needed = lanes->last_number + 1 + more_blocks;
    if (needed > MOST_BLOCKS) return FAIL(ZNEAR_ELIMIT, "an index has at most %d blocks", MOST_BLOCKS);
    size_t capacity = MIN(needed + needed / 2, (size_t)MOST_BLOCKS) * sizeof(block_links);
    void *table = allocate_large(capacity);
    if (table == NULL) return FAIL_MEMORY();
    if (lanes->table.data != NULL) memcpy(table, lanes->table.data, (lanes->last_number + 1) * sizeof(block_links));
    znear_free(lanes->table.data);
    lanes->table = (buffer){table, capacity};
    *lanes_at(lanes, 0) = (block_links){0};
    return ZNEAR_OK;
}

void lanes_number(lanes *lanes, block *block) {
    if (lanes->free_number == 0) {
        block->number = ++lanes->last_number;
        assert((block->number + 1) * sizeof(block_links) <= lanes->table.capacity);
    } else {
        block->number = lanes->free_number;
        lanes->free_number = lanes_of(lanes, block)->next;
    }
    *lanes_of(lanes, block) = (block_links){.block = block};
}

static void free_number(lanes *lanes, uint32_t number) {
    *lanes_at(lanes, number) = (block_links){.next = lanes->free_number};
    lanes->free_number = number;
}

static uint32_t *link_from(lanes *lanes, int lane, uint32_t previous) {
    return previous != 0 ? &lanes_at(lanes, previous)->next : &lanes->first[lane];
}

INLINE void link_number(lanes *lanes, int lane, uint32_t number, uint32_t previous) {
    block_links *own = lanes_at(lanes, number);
    uint32_t *link = link_from(lanes, lane, previous);
    own->previous = previous;
    own->next = *link;
    *link = number;
    if (own->next != 0) lanes_at(lanes, own->next)->previous = number;
    lanes->leaf_count += lane == 0;
}

void lanes_link(lanes *lanes, const block *block, uint32_t previous) {
    link_number(lanes, block->lane, block->number, previous);
}

void lanes_remove(lanes *lanes, const block *block) {
    const block_links *own = lanes_of(lanes, block);
    *link_from(lanes, block->lane, own->previous) = own->next;
    if (own->next != 0) lanes_at(lanes, own->next)->previous = own->previous;
    lanes->leaf_count -= block->lane == 0;
    free_number(lanes, block->number);
}

void lanes_adopt(lanes *lanes, int dims, const block *node, int first) {
    for (int entry = first; entry < node->count; entry++) {
        block_links *child = lanes_at(lanes, links_of(node, dims)->number[entry]);
        child->parent = node->number;
        child->entry = (uint8_t)entry;
    }
}

/* The last node of a lane below the entries before `end`, or 0. */
static uint32_t last_below(int dims, const block *node, int end, int lane) {
    for (int entry = end - 1; entry >= 0; entry--) {
        if (node->leaves >> entry & 1) continue;
        const block *child = links_of(node, dims)->child[entry];
        if (child->lane == lane) return child->number;
        uint32_t found = child->lane > lane ? last_below(dims, child, child->count, lane) : 0;
        if (found != 0) return found;
    }
    return 0;
}

uint32_t lanes_find_previous(const lanes *lanes, int dims, const block *node) {
    uint32_t found = 0;
    for (const block *at = node, *parent; found == 0 && (parent = lanes_parent(lanes, at)) != NULL; at = parent)
        found = last_below(dims, parent, lanes_of(lanes, at)->entry, node->lane);
    return found;
}

INLINE void link_last(lanes *lanes, block *block, int lane, uint32_t number, uint32_t *last) {
    lanes_at(lanes, number)->block = block;
    link_number(lanes, lane, number, last[lane]);
    last[lane] = number;
}

/* Reads only nodes, which are a tenth of the memory. */
static void link_below(lanes *lanes, int dims, block *node, uint32_t *last) {
    const node_links *links = links_of(node, dims);
    link_last(lanes, node, node->lane, node->number, last);
    for (uint32_t nodes = low_bits(node->count) & ~node->leaves; nodes != 0;) {
        const block *child = links->child[pop_bit(&nodes)];
        prefetch(child);
        prefetch_bytes(links_of(child, dims), offsetof(node_links, boundaries));
    }
    for (int entry = 0; entry < node->count; entry++) {
        if (node->leaves >> entry & 1)
            link_last(lanes, links->child[entry], 0, links->number[entry], last);
        else
            link_below(lanes, dims, links->child[entry], last);
    }
    lanes_adopt(lanes, dims, node, 0);
}

void lanes_rebuild(lanes *lanes, int dims, block *root) {
    uint32_t last[MAX_LANES] = {0};
    memset(lanes->table.data, 0, (lanes->last_number + 1) * sizeof(block_links));
    memset(lanes->first, 0, sizeof lanes->first);
    lanes->free_number = lanes->leaf_count = 0;
    link_below(lanes, dims, root, last);
    while (lanes_at(lanes, lanes->last_number)->block == NULL) lanes->last_number--;
    for (uint32_t number = lanes->last_number; number > 0; number--)
        if (lanes_at(lanes, number)->block == NULL) free_number(lanes, number);
    if (lanes->table.capacity / sizeof(block_links) > 2 * (size_t)lanes->last_number + 1024)
        (void)lanes_grow(lanes, 0); /* It makes the table smaller. If it fails, the large one will do. */
}
