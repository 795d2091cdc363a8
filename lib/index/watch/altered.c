/* What becomes of watches when their index's fields are altered. A filter is compiled again by its names, but a
 * selection is shared with the reader and cannot change. So a watch goes on only if both still mean the same. */
#include "filter/expression.h"
#include "index/watch/hooks.h"
#include "index/watch/queue.h"
#include "index/watch/watch_set.h"
#include "records/alteration.h"

static bool stays_in_place(const altered_fields *plan, int column) {
    return !plan->loses_name[column] && plan->columns[column] == column;
}

static bool keeps_selection(const event_format *format, const field_list *old, const altered_fields *plan) {
    for (int column = 0; format->all_fields && column < old->count; column++)
        if (!stays_in_place(plan, column)) return false;
    for (int i = 0; i < format->selection.field_count; i++)
        if (!stays_in_place(plan, format->selection.fields[i])) return false;
    return true;
}

/* It says no if memory runs out. */
static bool keeps_filter(const znear_filter *where, const znear_view *live, const altered_fields *plan) {
    if (where->expression.size == 0) return true;
    filter_scope scope = view_scope(live);
    expression parsed;
    bool keeps = expression_parse(&parsed, &scope, where) == ZNEAR_OK;
    for (int i = 0; keeps && i < parsed.count; i++) {
        const step *test = (const step *)parsed.steps.data + i;
        bool names_field = test->kind != STEP_AND && test->kind != STEP_OR && test->column != ID_COLUMN;
        keeps = !names_field || !plan->loses_name[test->column];
    }
    expression_destroy(&parsed);
    return keeps;
}

void watches_before_alter(watch_set *set, const altered_fields *plan) {
    const znear_view *live = watched_view(set);
    for (watch *each = LIST_FIRST(&set->watches); each != NULL; each = LIST_NEXT(each, in_set)) {
        if (each->ended) continue;
        if (!keeps_selection(&each->format, live->fields, plan) || !keeps_filter(each->where, live, plan))
            watch_end(each, ZNEAR_ECHANGED,
                      "fields of the watched index were dropped or renamed; open the watch again");
    }
}
