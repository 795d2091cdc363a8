/* The names of entries: those that users give, and those of staged indexes.
 *
 * A staged index is an ordinary entry to the log, the snapshots and the shards. Its name is one that no user can give:
 * a tilde, its stage in hexadecimal, and the name in its requests. Such names come after all others. */
#pragma once

#include "base/base.h"
#include "base/limits.h"

/* Which connection of which server's run a staged index belongs to. */
typedef struct stage_id {
    uint64_t server; /* random; in a cluster, the node's id */
    uint64_t number;
    size_t shard; /* the node's */
} stage_id;

enum { STAGE_PREFIX_BYTES = 1 + 16 + 16 + 2, MAX_ENTRY_NAME_BYTES = STAGE_PREFIX_BYTES + MAX_INDEX_NAME_BYTES };

/* A copy of an entry's name. */
typedef struct name_buffer {
    uint8_t size;
    char bytes[MAX_ENTRY_NAME_BYTES + 1]; /* terminated */
} name_buffer;

static inline znear_text name_text(const name_buffer *name) {
    return (znear_text){name->bytes, name->size};
}

static inline void name_copy(name_buffer *to, znear_text name) {
    to->size = (uint8_t)MIN(name.size, MAX_ENTRY_NAME_BYTES);
    memcpy(to->bytes, name.bytes, to->size);
    to->bytes[to->size] = '\0';
}

/* Refuses a name that no user may give. */
bool index_name_check(znear_text name, error *error);

/* `name` has passed that check. */
void name_of_staged(stage_id stage, znear_text name, name_buffer *out);

static inline bool name_is_staged(znear_text name) {
    return name.size > STAGE_PREFIX_BYTES && name.size <= MAX_ENTRY_NAME_BYTES && name.bytes[0] == '~';
}

stage_id stage_of_name(const name_buffer *staged);

/* The name by which a user knows an entry. */
static inline znear_text name_as_given(znear_text name) {
    return name_is_staged(name) ? (znear_text){name.bytes + STAGE_PREFIX_BYTES, name.size - STAGE_PREFIX_BYTES} : name;
}

bool refuse_unknown_index(znear_text name, error *error);
