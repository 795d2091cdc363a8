/* Counts, sums and extremes over regions. */
#include "index/read/total.h"

#include "index/read/search.h"
#include "index/zones/zones.h"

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

znear_status total_store(const znear_column *totals, size_t row, znear_aggregate function, const summary *values) {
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

static znear_status total_regions(search *search, const field_list *fields, const znear_regions *regions,
                                  znear_aggregate function, int column, znear_results *results) {
    size_t count = regions_count(regions);
    uint32_t *counts = results->memory->counts.data;
    znear_column *totals = NULL;
    if (column != NO_COLUMN) TRY(results_add_totals(results, &fields->fields[column], count, &totals));
    for (size_t which = 0; which < count; which++) {
        region region;
        aggregate aggregate = {.column = column, .any = function == ZNEAR_ANY, .values = SUMMARY_EMPTY};
        TRY(region_init(&region, &search->context->space, regions, which));
        znear_status status = search_aggregate(search, &region, &aggregate);
        region_release(&region);
        TRY(status);
        if (search_should_stop(search, 1)) return FAIL_STOPPED();
        counts[which] = aggregate.any ? aggregate.count > 0 : (uint32_t)aggregate.count;
        if (totals == NULL) continue;
        summary_widen(&aggregate.values, totals->type);
        TRY(total_store(totals, which, function, &aggregate.values));
    }
    results->counts = counts;
    results->query_count = count;
    results_report(results, search, guarantee_of_regions(regions));
    return ZNEAR_OK;
}

znear_status znear_total(const znear_view *view, const znear_range *range, znear_aggregate function, znear_text field,
                         znear_results *results) {
    int column;
    TRY(results_begin(results, regions_count(&range->regions)));
    TRY(zones_refuse_regions(view, &range->regions));
    TRY(regions_check(view_space(view), &range->regions));
    TRY(total_find_column(view->fields, function, field, &column));
    search search;
    znear_status status = search_begin(&search, view, &range->where, range->now);
    search.watch = range->watch;
    if (status == ZNEAR_OK) status = search_try_ids(&search, view, regions_count(&range->regions));
    if (status == ZNEAR_OK) status = total_regions(&search, view->fields, &range->regions, function, column, results);
    search_end(&search);
    return status;
}
