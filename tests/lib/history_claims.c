/* Claims: exact searches whose answers are updated, in the index and then in the model. */
#include "lib/ranking.h"

void history_claim(history *history) {
    model *model = &history->model;
    randomness *random = &history->random;
    znear_results *results = &history->results;
    if (!model->has_fields) return;
    question asked;
    draw_question(history, &asked, 1);
    const znear_query *query = &asked.query;
    bool *passes = asked.filter.passes;
    if (query->except.numbers != NULL || query->except.texts != NULL) return free(passes); /* A claim takes none. */

    int field = one_in(random, 2) ? FIELD_TAG : FIELD_LOAD;
    znear_value value = one_in(random, 5) ? (znear_value){0} : random_field_value(random, field);
    znear_column column = {TEXT(field_names[field]), value.type, .doubles = &value.real, .texts = &value.text};
    int64_t ttl_ms = history->expiring && one_in(random, 3) ? 1 + (int64_t)random_below(random, 60) : 0;
    znear_claim_request claim = {
        asked.points, query->k, query->capped, query->within,          query->where, EVERYTHING,
        &column,      1,        ttl_ms,        .region = query->region};
    znear_query exact = {.k = query->k, .capped = query->capped, .within = query->within, .recall = 1};
    ranking *truth = ranking_new(history, model, passes, &exact, asked.points);
    assert_ok(znear_claim(history->index, &claim, results));
    assert_true(results->count <= claim.k);
    for (size_t row = 0; row < results->count; row++) {
        model_point *claimed = &model->points[model_row(model, results, row)];
        claimed->fields[field] = value;
        if (ttl_ms != 0) claimed->expires_at = model->now + ttl_ms;
        ranking_take(truth, model, results, row);
    }
    if (results->count < claim.k) ranking_exhaust(truth, model);
    ranking_free(truth);
    free(passes);
    history_check_get(history);
}
