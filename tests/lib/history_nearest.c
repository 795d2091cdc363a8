#include "lib/ranking.h"

/* The two use different algorithms, and must agree to the last bit and the last tie. */
static void check_against_stream(history *history, const question *asked) {
    const znear_results *found = &history->results;
    znear_results streamed = {0};
    znear_stream *stream;
    assert_ok(znear_stream_nearest(history_view(history), &asked->query, asked->points, &stream));
    assert_ok(znear_stream_next(stream, asked->query.k, &streamed));
    assert_int_equal(streamed.count, found->counts[0]);
    for (size_t row = 0; row < streamed.count; row++)
        expect(streamed.distances[row] == found->distances[row] &&
                   model_row(&history->model, &streamed, row) == model_row(&history->model, found, row),
               "the stream and the k nearest differ at %zu", row);
    znear_stream_free(stream);
    znear_results_release(&streamed);
}

/* A reported distance, used as a cap or a radius, includes its point. */
static void check_closed(history *history, question *asked) {
    znear_results *results = &history->results;
    size_t count = results->counts[0];
    if (count == 0) return;
    asked->query.capped = true;
    asked->query.within = results->distances[count - 1];
    assert_ok(znear_nearest(history_view(history), &asked->query, asked->points, 1, results));
    assert_int_equal(results->count, count);
    znear_range ball = {{ZNEAR_BALL, 1, asked->points, &asked->query.within}, asked->query.where};
    assert_ok(znear_total(history_view(history), &ball, ZNEAR_COUNT, (znear_text){0}, results));
    assert_true(results->counts[0] >= count);
}

void history_check_nearest(history *history) {
    const model *model = &history->model;
    znear_results *results = &history->results;
    size_t count = one_in(&history->random, 4) ? 3 : 1, row = 0;
    question asked;
    draw_question(history, &asked, count);
    assert_ok(znear_nearest(history_view(history), &asked.query, asked.points, count, results));
    for (size_t i = 0; i < count; i++) {
        ranking *truth =
            ranking_new(history, model, asked.filter.passes, &asked.query, asked.points + i * model->space.dimension);
        assert_true(results->counts[i] <= asked.query.k);
        while (truth->given < results->counts[i]) ranking_take(truth, model, results, row++);
        if (truth->given < asked.query.k) ranking_exhaust(truth, model);
        ranking_free(truth);
    }
    assert_int_equal(row, results->count);
    history->own_answers += count - results->exact_path;
    if (allowed_factor(history, &asked.query) == 1) {
        check_against_stream(history, &asked);
        check_closed(history, &asked);
    }
    free(asked.filter.passes);
}

void history_check_pages(history *history) {
    znear_results *results = &history->results;
    question asked;
    char token[600];
    draw_question(history, &asked, 1);
    asked.query.eps = asked.query.recall = 0;
    asked.query.checks = 0;
    asked.query.paged = true;
    ranking *truth = ranking_new(history, &history->model, asked.filter.passes, &asked.query, asked.points);
    for (int page = 0; page < 6; page++) {
        assert_ok(znear_nearest(history_view(history), &asked.query, asked.points, 1, results));
        assert_true(results->after.size > 0 ? results->count == asked.query.k : results->count > 0 || page == 0);
        for (size_t row = 0; row < results->count; row++) ranking_take(truth, &history->model, results, row);
        if (results->after.size == 0) {
            ranking_exhaust(truth, &history->model);
            break;
        }
        asked.query.after = (znear_text){memcpy(token, results->after.bytes, results->after.size), results->after.size};
        asked.query.k += random_below(&history->random, 50);
    }
    ranking_free(truth);
    free(asked.filter.passes);
}

void history_tend_stream(history *history, open_stream *open, bool finish) {
    znear_results *results = &history->results;
    if (open->stream == NULL) {
        question asked;
        draw_question(history, &asked, 1);
        asked.query.k = 0;
        open->model = model_copy(&history->model);
        open->ranking = ranking_new(history, &open->model, asked.filter.passes, &asked.query, asked.points);
        assert_ok(znear_stream_nearest(history_view(history), &asked.query, asked.points, &open->stream));
        free(asked.filter.passes);
    }
    do {
        assert_ok(znear_stream_next(open->stream, 1 + random_below(&history->random, open->model.size / 4), results));
        for (size_t row = 0; row < results->count; row++) ranking_take(open->ranking, &open->model, results, row);
    } while (finish && !results->end);
    if (!results->end) return;
    ranking_exhaust(open->ranking, &open->model);
    ranking_free(open->ranking);
    znear_stream_free(open->stream);
    free(open->model.points);
    *open = (open_stream){0};
}

void history_check_get(history *history) {
    const model *model = &history->model;
    uint64_t *numbers = calloc(model->size, sizeof *numbers);
    znear_text *texts = calloc(model->size, sizeof *texts);
    for (size_t i = 0; i < model->size; i++) {
        numbers[i] = model_number(i);
        texts[i] = model_text_id(i);
    }
    assert_ok(znear_get(history->index, (znear_ids){numbers, texts}, model->size, &EVERYTHING, &history->results));
    for (size_t i = 0, row = 0; i < model->size; i++) {
        expect(history->results.counts[i] == model_is_live(model, i), "get is wrong about whether point %zu exists", i);
        if (!model_is_live(model, i)) continue;
        assert_int_equal(model_row(model, &history->results, row), i);
        model_check_details(model, &history->results, row++);
    }
    free(numbers);
    free(texts);
}
