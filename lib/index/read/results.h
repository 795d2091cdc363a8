/* Turns hits into the columns that callers see. */
#pragma once

#include "index/store.h"

typedef struct znear_results_memory {
    buffer distances, ids, refs, counts;
    buffer details; /* all that is copied out of pages */
    buffer cells;   /* of the selected fields, on their way there */
    buffer token, trace;
    buffer claimed; /* the values that a claim sets, for each row */
    buffer source_ids, source_texts;
    buffer regions, fences;     /* of zones; the regions borrow from the fences */
    size_t fence_count;         /* that it is a holder of */
    buffer candidates, holding; /* for znear_locate() to work in */
} results_memory;

/* A znear_select, resolved against a schema. */
typedef struct selection {
    bool points, expiry, blocks, regions;
    bool reads_pages; /* wants more than ids */
    int field_count;
    size_t max_bytes;
    uint8_t fields[ZNEAR_MAX_FIELDS];
} selection;

znear_status selection_add_fields(selection *selection, const field_list *fields, const znear_select *select);

INLINE znear_status selection_init(selection *selection, const znear_view *view, const znear_select *select) {
    selection->points = select->points;
    selection->expiry = select->expiry;
    selection->blocks = select->blocks && !view_space(view)->is_vectors;
    selection->regions = select->regions && view->store->zones != NULL;
    selection->field_count = 0;
    selection->max_bytes = select->max_bytes != 0 ? select->max_bytes : SIZE_MAX;
    selection->reads_pages =
        select->points || select->expiry || select->all_fields || select->field_count > 0 || selection->regions;
    return selection->reads_pages ? selection_add_fields(selection, view->fields, select) : ZNEAR_OK;
}

/* The most that a row takes beside its text: an id, a distance, and what is selected. */
INLINE size_t selection_row_bytes(const selection *selection, const schema *schema) {
    return sizeof(double) * (2 + (selection->points ? schema->dimension : 0) + selection->expiry) +
           (sizeof(double) + 3) * selection->field_count;
}

#define FAIL_TOO_LARGE(selection)                                                                                      \
    FAIL(ZNEAR_ELIMIT, "the answer would pass %zu bytes; ask for less at a time", (selection)->max_bytes)

/* Empties the results, and makes room for the counts of `queries`. */
INLINE znear_status results_begin(znear_results *results, size_t queries) {
    results_memory *memory = results->memory != NULL ? results->memory : znear_calloc(1, sizeof *memory);
    *results = (znear_results){.memory = memory};
    if (UNLIKELY(memory == NULL)) return FAIL_MEMORY();
    return buffer_reserve(&memory->counts, queries + 1, sizeof(uint32_t));
}

/* Makes room for `rows` hits in all, keeping those there. */
INLINE znear_status results_reserve(znear_results *results, const selection *selection, size_t rows,
                                    hit_columns *columns) {
    results_memory *memory = results->memory;
    TRY(buffer_reserve(&memory->distances, rows + 1, sizeof(double)));
    TRY(buffer_reserve(&memory->ids, rows + 1, sizeof(cell)));
    if (selection->reads_pages) TRY(buffer_reserve(&memory->refs, rows + 1, sizeof(point_ref)));
    *columns =
        (hit_columns){memory->distances.data, memory->ids.data, selection->reads_pages ? memory->refs.data : NULL};
    return ZNEAR_OK;
}

znear_status results_copy_details(znear_results *results, const znear_view *view, const selection *selection,
                                  size_t rows);

/* Publishes the first `rows` hits, less their distances, and the counts of `queries`. */
INLINE znear_status results_finish(znear_results *results, const znear_view *view, const selection *selection,
                                   size_t rows, size_t queries) {
    const schema *schema = view_schema(view);
    if (selection->reads_pages || schema->text_ids) TRY(results_copy_details(results, view, selection, rows));
    if (!schema->text_ids) results->ids = results->memory->ids.data;
    results->count = rows;
    results->counts = results->memory->counts.data;
    results->query_count = queries;
    return ZNEAR_OK;
}

/* Publishes the ids in memory->source_ids, one for each query. */
znear_status results_add_sources(znear_results *results, const schema *schema);

/* Gives the results one numeric column of `rows` values, for the caller to fill. */
znear_status results_add_totals(znear_results *results, const znear_field *field, size_t rows, znear_column **column);

/* Starts a trace in the results' memory, if one is selected. */
INLINE znear_status results_begin_trace(znear_results *results, block_trace *trace, const schema *schema,
                                        const selection *selection) {
    enum { MOST_BLOCKS = 1024 };

    if (!UNLIKELY(selection->blocks)) return ZNEAR_OK;
    size_t corners = (size_t)MOST_BLOCKS * schema->width;
    TRY(buffer_reserve(&results->memory->trace, 2 * corners, sizeof(double)));
    *trace = (struct block_trace){0, MOST_BLOCKS, results->memory->trace.data,
                                  (double *)results->memory->trace.data + corners};
    return ZNEAR_OK;
}

INLINE void results_report(znear_results *results, const search *search, guarantee guarantee) {
    const block_trace *trace = search->trace;
    if (UNLIKELY(trace != NULL)) {
        results->block_lows = trace->lows;
        results->block_highs = trace->highs;
        results->block_count = trace->count;
    }
    results->guarantee = guarantee.guarantee;
    results->bound = guarantee.bound;
    results->blocks_examined = search->blocks_examined;
    results->points_examined = search->points_examined;
    results->exact_path = search->exact_path;
}

INLINE guarantee guarantee_of_regions(const znear_regions *regions) {
    return (guarantee){regions->eps > 0 ? ZNEAR_EDGE : ZNEAR_EXACT, regions->eps};
}
