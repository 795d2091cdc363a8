/* Short ways to use the engine in tests. */
#pragma once

#include "support/testing.h"
#include "znear.h"

#define assert_ok(call) expect((call) == ZNEAR_OK, "%s failed: %s", #call, znear_error())
#define assert_refused(call, status, words)                                                                            \
    do {                                                                                                               \
        assert_int_equal(call, status);                                                                                \
        assert_contains(znear_error(), words);                                                                         \
    } while (0)

#define POINT(...) ((const double[]){__VA_ARGS__})
#define TEXT(string) znear_text_of(string)
#define WHERE(expression) ((znear_filter){TEXT(expression)})

static inline znear_index *new_index(znear_config config) {
    znear_index *index;
    assert_ok(znear_index_new(&config, &index));
    return index;
}

static inline znear_status write_one(znear_index *index, znear_change change) {
    return znear_write(index, &(znear_batch){.changes = &change, .count = 1}, NULL);
}

static inline znear_info info_of(znear_index *index) {
    znear_info info;
    znear_describe(znear_live(index), &info);
    return info;
}

static inline int64_t read_fake_clock(void *now) {
    return *(int64_t *)now;
}
