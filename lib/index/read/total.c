/* Counts, sums and extremes over regions, or over the cells of a grid. */
#include "index/read/total.h"

#include "index/read/search.h"
#include "index/zones/zones.h"
#include "kinds/search/grid.h"

znear_status total_find_column(const field_list *fields, znear_aggregate function, znear_text field, int *column) {
    *column = NO_COLUMN;
    if (function > ZNEAR_MAX) return FAIL(ZNEAR_EINVAL, "there is no aggregate %d", (int)function);
    if (function == ZNEAR_COUNT || function == ZNEAR_ANY)
        return field.size == 0 ? ZNEAR_OK : FAIL(ZNEAR_EINVAL, "a count takes no field");
    TRY(field_require(fields, field, column));
    return field_type(fields, *column) != ZNEAR_TEXT
               ? ZNEAR_OK
               : FAIL(ZNEAR_EINVAL, "field '%.*s' is text, and has no sum, minimum or maximum", TEXT_ARGS(field));
}

znear_status total_store(const znear_column *totals, size_t row, znear_aggregate function, summary *values) {
    summary_widen(values, totals->type);
    bool none = values->count == 0;
    ((uint8_t *)totals->absent)[row] = none;
    cell extreme = none ? 0 : function == ZNEAR_MIN ? values->min : values->max;
    bool sums = function == ZNEAR_SUM;
    if (totals->type == ZNEAR_DOUBLE)
        ((double *)totals->doubles)[row] = sums ? values->sum.real : cell_double(extreme);
    else
        ((int64_t *)totals->ints)[row] = sums ? (int64_t)values->sum.integer : extreme;
    bool fits =
        !sums || (totals->type == ZNEAR_DOUBLE ? isfinite(values->sum.real) : totals->ints[row] == values->sum.integer);
    return fits ? ZNEAR_OK
                : FAIL(ZNEAR_ELIMIT, "the sum of '%.*s' is too large for its type, %s", TEXT_ARGS(totals->name),
                       type_name(totals->type));
}

/* What is wanted of each region or cell, and where it goes. */
typedef struct tally {
    znear_aggregate function;
    int column;
    size_t count;
    uint32_t *counts;
    znear_column *totals; /* NULL without a column */
} tally;

static znear_status aggregate_region(search *search, const znear_regions *regions, size_t which, aggregate *aggregate) {
    region region;
    TRY(region_init(&region, &search->context->space, regions, which));
    znear_status status = search_aggregate(search, &region, aggregate);
    region_release(&region);
    return status;
}

static znear_status total_regions(search *search, const znear_regions *regions, const tally *out) {
    for (size_t which = 0; which < out->count; which++) {
        aggregate aggregate = {.column = out->column, .any = out->function == ZNEAR_ANY, .values = SUMMARY_EMPTY};
        TRY(aggregate_region(search, regions, which, &aggregate));
        if (search_should_stop(search, 1)) return FAIL_STOPPED();
        out->counts[which] = aggregate.any ? aggregate.count > 0 : (uint32_t)aggregate.count;
        if (out->totals != NULL) TRY(total_store(out->totals, which, out->function, &aggregate.values));
    }
    return ZNEAR_OK;
}

static znear_status total_cells(search *search, const znear_range *range, const tally *out) {
    grid grid;
    znear_status status = grid_init(&grid, &search->context->space, range, out->counts, out->totals != NULL);
    if (status == ZNEAR_OK)
        status = aggregate_region(search, &range->regions, 0, &(aggregate){.column = out->column, .grid = &grid});
    for (size_t cell = 0; out->function == ZNEAR_ANY && cell < out->count; cell++)
        out->counts[cell] = out->counts[cell] > 0;
    for (size_t cell = 0; out->totals != NULL && status == ZNEAR_OK && cell < out->count; cell++)
        status = total_store(out->totals, cell, out->function, &grid.values[cell]);
    grid_destroy(&grid);
    return status;
}

static znear_status total_all(search *search, const field_list *fields, const znear_range *range,
                              znear_aggregate function, int column, znear_results *results) {
    bool has_grid = range_has_grid(range);
    size_t count = has_grid ? range->grid_rows * range->grid_columns : regions_count(&range->regions);
    TRY(buffer_reserve(&results->memory->counts, count + 1, sizeof(uint32_t)));
    tally out = {function, column, count, results->memory->counts.data};
    if (column != NO_COLUMN) TRY(results_add_totals(results, &fields->fields[column], count, &out.totals));
    TRY(has_grid ? total_cells(search, range, &out) : total_regions(search, &range->regions, &out));
    results->counts = out.counts;
    results->query_count = count;
    results_report(results, search, guarantee_of_regions(&range->regions));
    return ZNEAR_OK;
}

znear_status znear_total(const znear_view *view, const znear_range *range, znear_aggregate function, znear_text field,
                         znear_results *results) {
    int column;
    TRY(results_begin(results, 0));
    TRY(zones_refuse_regions(view, &range->regions));
    TRY(regions_check(view_space(view), &range->regions));
    if (range_has_grid(range)) TRY(grid_check(view_space(view), range));
    TRY(total_find_column(view->fields, function, field, &column));
    search search;
    znear_status status = search_begin(&search, view, &range->where, range->now);
    search.watch = range->watch;
    if (status == ZNEAR_OK) status = search_try_ids(&search, view, regions_count(&range->regions));
    if (status == ZNEAR_OK) status = total_all(&search, view->fields, range, function, column, results);
    search_end(&search);
    return status;
}
