/* Any bytes as a paging token, as a change to a real one, as a token file and as a client's token. */
#include "api/tokens.h"
#include "fuzz/fuzz.h"

static void page_after(const uint8_t *data, size_t size) {
    static znear_results results;
    const znear_view *view = znear_live(sample_index());
    znear_query query = {.k = 3, .paged = true};
    require(znear_nearest(view, &query, POINT(1, 1), 1, &results) == ZNEAR_OK);
    char real[600], changed[600];
    size_t real_size = results.after.size;
    memcpy(real, results.after.bytes, real_size);
    for (size_t i = 0; i < real_size; i++) changed[i] = (char)(real[i] ^ (i < size ? data[i] : 0));

    const znear_text tried[] = {{changed, real_size}, {(const char *)data, size}};
    for (size_t i = 0; i < COUNT_OF(tried); i++) {
        query.after = tried[i];
        bool genuine =
            tried[i].size == 0 || (tried[i].size == real_size && memcmp(tried[i].bytes, real, real_size) == 0);
        require(znear_nearest(view, &query, POINT(1, 1), 1, &results) == (genuine ? ZNEAR_OK : ZNEAR_EINVAL));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    page_after(data, size);
    tokens tokens = TOKENS_NONE;
    error error;
    tokens.required = true;
    tokens_parse(&tokens, (const char *)data, size, &error);
    credential empty = credential_of(TEXT("")), first = credential_of((znear_text){(const char *)data, MIN(size, 15)});
    grant *grant = NULL;
    require(tokens_look_up(&tokens, &empty, &grant) == RIGHTS_NONE);
    require(tokens_look_up(&tokens, &first, &grant) == RIGHTS_NONE);
    tokens_destroy(&tokens);
    return 0;
}
