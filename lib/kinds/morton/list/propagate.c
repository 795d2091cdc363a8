#include "kinds/morton/list/propagate.h"

#include "kinds/morton/list/leaf.h"
#include "kinds/morton/list/node.h"
#include "kinds/morton/list/ownership.h"

INLINE void propagate_box_dims(int dims, list *list, const block *changed, int axis) {
    FOR_EACH_LINK_UP(list, changed, link, up) {
        const block *child = link->block;
        double *low = block_low(up->block, dims) + axis, *high = block_high(up->block, dims) + axis;
        node_note_sides(dims, up->block, link->entry, child, axis);
        if ((*low <= block_low(child, dims)[axis]) & (*high >= block_high(child, dims)[axis])) return;
        *low = MIN(*low, block_low(child, dims)[axis]);
        *high = MAX(*high, block_high(child, dims)[axis]);
    }
}

void propagate_box(list *list, const block *changed, axis_set axes) {
    for (; axes != 0; axes &= axes - 1)
        WITH_DIMS(list->format.dims, propagate_box_dims, list, changed, __builtin_ctzll(axes));
}

void propagate_least(list *list, const block *changed) {
    FOR_EACH_LINK_UP(list, changed, link, up) {
        if (link->block->least != NOT_COINCIDENT || up->block->least != NOT_COINCIDENT)
            node_find_least(&list->format, up->block);
    }
}

/* ---- Values ---- */

void propagate_expiry(list *list, const block *leaf, cell time) {
    FOR_EACH_LINK_UP(list, leaf, link, up) {
        block *node = up->block;
        if (UNLIKELY(!node->expiring)) {
            if (time == NO_EXPIRY) continue;
            node = list_replace_block(list, node,
                                      node_copy_with(&list->format, list->arena, node, link->block, node->count));
        }
        expiry_group group = node_summaries(node, list->format.dims).expiry;
        ASSUME(group.soonest != NULL);
        cell *soonest = &group.soonest[link->entry], *latest = &group.latest[link->entry];
        if (*soonest <= time && time <= *latest) return;
        *soonest = MIN(*soonest, time);
        *latest = MAX(*latest, time);
    }
}

static bool leaf_has_value(const list_format *format, const block *leaf, value wanted) {
    const page *page = leaf_page(leaf);
    const column *found = page_column(page, wanted.column);
    if (found == NULL || found->type != wanted.type) return false;
    return (found->present & format->space->kernels->between(column_cells(page, found), found->size_log, leaf->count,
                                                             wanted.cell, wanted.cell)) != 0;
}

/* Subtracting doubles would drift, so their sums are made afresh. */
static double sum_of_doubles(const list_format *format, const block *below, int number) {
    double total = 0;
    if (below->lane == 0) {
        const page *page = leaf_page(below);
        const column *found = page_column(page, number);
        for (slot_set rest = found != NULL ? found->present : 0; rest != 0;)
            total += cell_double(cell_as(ZNEAR_DOUBLE, found->type, column_get(page, found, pop_bit(&rest))));
        return total;
    }
    summaries all = node_summaries(below, format->dims);
    int place = summaries_find(&all, number);
    if (place < 0 || all.labels[place].type != ZNEAR_DOUBLE) {
        summary ints = block_summary(format, below, number);
        return (double)ints.sum.integer;
    }
    for (int entry = 0; entry < below->count; entry++) total += summaries_group(&all, place).sum[entry].real;
    return total;
}

/* Whether the summary would be worth less for still covering `was`. A crowded Bloom filter rules out little anyway. */
INLINE bool depends_on(summary_group group, int entry, value was) {
    enum { SPARSE_BITS = 24 };

    uint64_t bloom = group.bloom[entry];
    bloom -= bloom >> 1 & UINT64_C(0x5555555555555555);
    bloom = (bloom & UINT64_C(0x3333333333333333)) + (bloom >> 2 & UINT64_C(0x3333333333333333));
    bloom = ((bloom + (bloom >> 4)) & UINT64_C(0x0f0f0f0f0f0f0f0f)) * UINT64_C(0x0101010101010101) >> 56;
    return (bloom <= SPARSE_BITS) | (was.cell == group.min[entry]) | (was.cell == group.max[entry]);
}

/* Makes an entry's summary afresh. Returns whether its bounds changed. */
static bool rescan(const list_format *format, const summaries *all, int place, const block_links *link) {
    summary before = summaries_get(all, place, link->entry);
    summaries_set(all, place, link->entry, block_summary(format, link->block, all->labels[place].column));
    summary after = summaries_get(all, place, link->entry);
    return before.min != after.min || before.max != after.max || before.bloom != after.bloom;
}

INLINE void propagate_typed(list *list, const block *leaf, znear_type type, value was, value is) {
    const list_format *format = &list->format;
    bool had = was.type != ZNEAR_NULL, has = is.type != ZNEAR_NULL;
    bool mixed = had && was.type != type; /* The field has widened since the old value was stored. */
    cell fingerprint = fingerprint_of(type, is.cell);
    uint64_t bloom = has ? bloom_bits(type, fingerprint) : 0;
    cell low = has ? fingerprint : INT64_MAX, high = has ? fingerprint : INT64_MIN;
    __int128 added = (__int128)(has ? is.cell : 0) - (had ? was.cell : 0);
    bool may_shrink = had;
    FOR_EACH_LINK_UP(list, leaf, link, up) {
        summaries all = node_summaries(up->block, format->dims);
        int place = summaries_find(&all, is.column), entry = link->entry;
        if (UNLIKELY(place < 0)) {
            block *wider = node_copy_with(format, list->arena, up->block, link->block, up->block->count);
            all = node_summaries(list_replace_block(list, up->block, wider), format->dims);
            place = summaries_find(&all, is.column);
        }
        summary_group group = summaries_group(&all, place);
        if (UNLIKELY(mixed || all.labels[place].type != type)) {
            rescan(format, &all, place, link);
            continue;
        }
        may_shrink =
            may_shrink && depends_on(group, entry, was) && (link->block != leaf || !leaf_has_value(format, leaf, was));
        if (may_shrink) {
            may_shrink = rescan(format, &all, place, link);
            continue;
        }
        if (had != has) group.count[entry] += has - had;
        group.min[entry] = MIN(group.min[entry], low);
        group.max[entry] = MAX(group.max[entry], high);
        group.bloom[entry] |= bloom;
        if (type == ZNEAR_INT) group.sum[entry].integer += added;
        if (type == ZNEAR_DOUBLE) group.sum[entry].real = sum_of_doubles(format, link->block, is.column);
    }
}

void propagate_field(list *list, const block *leaf, value was, value is) {
    switch (is.type != ZNEAR_NULL ? is.type : was.type) { /* A loop for each type. */
    case ZNEAR_INT: return propagate_typed(list, leaf, ZNEAR_INT, was, is);
    case ZNEAR_DOUBLE: return propagate_typed(list, leaf, ZNEAR_DOUBLE, was, is);
    default: return propagate_typed(list, leaf, ZNEAR_TEXT, was, is);
    }
}

/* ---- Tightening ---- */

void list_tighten(list *list, block *worn) {
    const list_format *format = &list->format;
    block_links *links = lanes_of(&list->lanes, worn);
    block *parent = lanes_parent(&list->lanes, worn);
    links->wear = 0;
    if (worn->lane == 0) {
        int least = worn->least;
        prefetch_bytes(worn, object_size(&worn->object));
        leaf_fit(format, worn);
        if (worn->least != least) propagate_least(list, worn);
    } else {
        node_fit(format, worn);
    }
    if (parent == NULL) return;
    node_note_box(format, parent, links->entry);
    node_note_contents(format, parent, links->entry);
    list_add_wear(list, parent, WEAR_OF_CHILD);
}
