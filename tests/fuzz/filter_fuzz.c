/* Any text as a filter. What compiles must select the same points in a count, which trusts summaries, and in a
 * conditional write, which tests each point alone. */
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static znear_results results, all;
    const znear_value parameters[] = {
        {ZNEAR_INT, 7},
        {ZNEAR_DOUBLE, .real = -0.0},
        {ZNEAR_TEXT, .text = TEXT("free")},
        {ZNEAR_NULL},
        {ZNEAR_UINT, .unsigned_integer = UINT64_MAX},
        {ZNEAR_LIST, .list = &(znear_list){ZNEAR_INT, 4, .ints = (int64_t[]){7, -1, 7, INT64_MAX}}},
        {ZNEAR_LIST, .list = &(znear_list){ZNEAR_UINT, 2, .uints = (uint64_t[]){UINT64_MAX, 3}}},
        {ZNEAR_LIST, .list = &(znear_list){ZNEAR_DOUBLE, 3, .doubles = POINT(-0.0, 2.5, 4)}},
        {ZNEAR_LIST,
         .list = &(znear_list){ZNEAR_TEXT, 3, .texts = (znear_text[]){TEXT("free"), TEXT(""), TEXT("point-100")}}},
        {ZNEAR_LIST, .list = &(znear_list){ZNEAR_NULL}},
    };
    znear_filter where = {{(const char *)data, size}, parameters, COUNT_OF(parameters)};
    const znear_view *view = znear_live(sample_index());
    if (znear_total(view, &(znear_range){.where = where}, ZNEAR_COUNT, (znear_text){0}, &results) != ZNEAR_OK) return 0;
    size_t count = results.counts[0];
    require(znear_nearest(view, &(znear_query){.k = 20, .where = where}, POINT(3, 90), 1, &results) == ZNEAR_OK);
    require(results.count == (count < 20 ? count : 20));

    if (all.count == 0) require(znear_nearest(view, &(znear_query){.k = 200}, POINT(0, 0), 1, &all) == ZNEAR_OK);
    znear_change touch = {ZNEAR_UPDATE, all.count, {NULL, all.text_ids}, .where = where};
    znear_outcome outcome = {0};
    require(znear_write(sample_index(), &(znear_batch){&touch, 1}, &outcome) == ZNEAR_OK && outcome.applied == count);
    return 0;
}
