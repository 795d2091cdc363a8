/* What the libFuzzer targets share. */
#pragma once

#include "support/engine.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define require(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), abort()))

/* A 2-D index with text ids and the fields n (int, indexed), d (double) and t (text), made once. */
static inline znear_index *sample_index(void) {
    static znear_index *index;
    static const char *const words[] = {"", "free", "a text past the short limit"};
    if (index != NULL) return index;
    znear_field fields[] = {{TEXT("n"), ZNEAR_INT, true}, {TEXT("d"), ZNEAR_DOUBLE}, {TEXT("t"), ZNEAR_TEXT}};
    require(znear_index_new(&(znear_config){2, .text_ids = true, .fields = fields, .field_count = 3}, &index) ==
            ZNEAR_OK);
    for (int64_t i = 0; i < 200; i++) {
        char id[32];
        znear_column columns[] = {{TEXT("n"), ZNEAR_INT, &i},
                                  {TEXT("d"), ZNEAR_DOUBLE, .doubles = POINT((double)i / 4)},
                                  {TEXT("t"), ZNEAR_TEXT, .texts = (znear_text[]){TEXT(words[i % 3])}}};
        znear_text text = {id, (size_t)sprintf(id, "point-%d", (int)i)};
        require(write_one(
                    index,
                    (znear_change){ZNEAR_PUT, 1, {NULL, &text}, POINT((double)(i % 17), (double)i), columns, i % 4}) ==
                ZNEAR_OK);
    }
    return index;
}
