#include "catalog/names.h"

#include <inttypes.h>
#include <stdio.h>

bool index_name_check(znear_text name, error *error) {
    bool good = name.size >= 1 && name.size <= MAX_INDEX_NAME_BYTES;
    for (size_t i = 0; good && i < name.size; i++) {
        char c = name.bytes[i];
        good = ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c >= '0' && c <= ':') || c == '_' || c == '-' || c == '.';
    }
    return good || FAIL(error, INVALID, "an index's name is 1 to %d letters, digits and _ - . : characters, not '%.*s'",
                        MAX_INDEX_NAME_BYTES, TEXT_ARGS(name));
}

void name_of_staged(stage_id stage, znear_text name, name_buffer *out) {
    out->size = (uint8_t)snprintf(out->bytes, sizeof out->bytes, "~%016" PRIx64 "%016" PRIx64 "%02x%.*s", stage.server,
                                  stage.number, (uint8_t)stage.shard, TEXT_ARGS(name));
}

static uint64_t read_hex(const char *digits, int count) {
    char copy[17];
    snprintf(copy, sizeof copy, "%.*s", count, digits);
    return strtoull(copy, NULL, 16);
}

stage_id stage_of_name(const name_buffer *staged) {
    const char *digits = staged->bytes + 1;
    return (stage_id){read_hex(digits, 16), read_hex(digits + 16, 16), read_hex(digits + 32, 2)};
}

bool refuse_unknown_index(znear_text name, error *error) {
    if (name_is_staged(name))
        return FAIL(error, NOT_FOUND,
                    "this connection has no staged index '%.*s'; one lasts only as long as the connection that made it",
                    TEXT_ARGS(name_as_given(name)));
    return index_name_check(name, error) && FAIL(error, NOT_FOUND, "there is no index '%.*s'", TEXT_ARGS(name));
}
