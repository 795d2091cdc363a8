/* Counts, sums and extremes over regions. */
#include "index/results.h"
#include "index/search.h"

static znear_status find_column(const field_list *fields, znear_aggregate aggregate, znear_text field, int *column) {
    *column = NO_COLUMN;
    if (aggregate > ZNEAR_MAX) return FAIL(ZNEAR_EINVAL, "there is no aggregate %d", (int)aggregate);
    if (aggregate == ZNEAR_COUNT || aggregate == ZNEAR_ANY)
        return field.size == 0 ? ZNEAR_OK : FAIL(ZNEAR_EINVAL, "a count takes no field");
    TRY(field_require(fields, field, column));
    return field_type(fields, *column) != ZNEAR_TEXT
               ? ZNEAR_OK
               : FAIL(ZNEAR_EINVAL, "field '%.*s' is text, and has no sum, minimum or maximum", TEXT_ARGS(field));
}

static znear_status store_total(const znear_column *totals, size_t row, znear_aggregate aggregate,
                                const summary *values) {
    bool none = values->count == 0;
    ((uint8_t *)totals->absent)[row] = none;
    cell extreme = none ? 0 : aggregate == ZNEAR_MIN ? values->min : values->max;
    bool sums = aggregate == ZNEAR_SUM;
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
                                  znear_aggregate aggregate, int column, znear_results *results) {
    size_t count = regions_count(regions);
    uint32_t *counts = results->memory->counts.data;
    znear_column *totals = NULL;
    if (column != NO_COLUMN) TRY(results_add_totals(results, &fields->fields[column], count, &totals));
    for (size_t which = 0; which < count; which++) {
        region region;
        tally tally = {.column = column, .any = aggregate == ZNEAR_ANY, .values = SUMMARY_EMPTY};
        region_init(&region, &search->ground->space, regions, which);
        TRY(search_tally(search, &region, &tally));
        if (search_should_stop(search, 1)) return FAIL_STOPPED();
        counts[which] = tally.any ? tally.count > 0 : (uint32_t)tally.count;
        if (totals == NULL) continue;
        summary_widen(&tally.values, totals->type);
        TRY(store_total(totals, which, aggregate, &tally.values));
    }
    results->counts = counts;
    results->query_count = count;
    results_report(results, search, promise_of_regions(regions));
    return ZNEAR_OK;
}

znear_status znear_total(const znear_view *view, const znear_range *range, znear_aggregate aggregate, znear_text field,
                         znear_results *results) {
    int column;
    TRY(results_begin(results, regions_count(&range->regions)));
    TRY(regions_check(view_space(view), &range->regions));
    TRY(find_column(view->fields, aggregate, field, &column));
    search search;
    znear_status status = search_begin(&search, view, &range->where, range->now);
    search.watch = range->watch;
    if (status == ZNEAR_OK) status = search_try_ids(&search, view, regions_count(&range->regions));
    if (status == ZNEAR_OK) status = total_regions(&search, view->fields, &range->regions, aggregate, column, results);
    search_end(&search);
    return status;
}
