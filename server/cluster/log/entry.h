/* The entries of a shard's log, the results of applying them, and listings of index definitions.
 *
 * Each is an item: a head and then a payload, padded to 8 bytes. A run is a buffer of items of one kind. Entries and
 * listings are stored, so their layout is fixed; see docs/storage.md. */
#pragma once

#include "catalog/catalog.h"
#include "cluster/rpc/wire.h"

typedef enum log_entry_type {
    LOG_ENTRY_MUTATION = 1, /* a mutation, applied as a single server would */
    LOG_ENTRY_PART,         /* this shard's rows of a write, checked against the catalog as of `version` */
    LOG_ENTRY_DECLARE,      /* for shard 0: a create mutation with fields to add, and a floor for `rows` new ids */
    LOG_ENTRY_ADOPT,        /* for the others: a listing of shard 0's catalog as of `version` */
    LOG_ENTRY_NO_ROOM,      /* replaces an entry that was refused for lack of memory; its payload is the message */
    LOG_ENTRY_TRIAL,        /* as LOG_ENTRY_PART, but it is rolled back and gives only its result */
    LOG_ENTRY_GROUP,        /* starts this shard's parts of a group of writes; see write_gate.h */
    LOG_ENTRY_GATE,         /* an order to that gate */
    LOG_ENTRY_ADVANCE,      /* for shard 0: raises the catalog's version to `version`, and changes nothing else */
    LOG_ENTRY_PUBLISH,      /* for shard 0: ends the restore of `rows` indexes; see restore_stage.h */
    LOG_ENTRY_DISCARD,      /* for shard 0: gives a restore up */
} log_entry_type;

typedef struct log_entry_head {
    uint32_t size, type;
    uint64_t version;          /* of the catalog: it counts shard 0's changes to definitions */
    uint64_t creation_version; /* the version that created the index, which tells it from others that had its name */
    uint64_t rows;
    uint64_t growth; /* the bytes of memory that applying it may take */
} log_entry_head;

_Static_assert(sizeof(log_entry_head) == 40, "this layout is stored");

/* In place of an estimate of growth, for an entry of a restore. */
#define GROWTH_OF_RESTORE SIZE_MAX

/* Codes that a result may have beside the error codes of znear.proto. */
enum {
    RESULT_DONE = 0,
    RESULT_OUTDATED = 1000, /* the shard has yet to adopt the entry's catalog version */
    RESULT_DROPPED,         /* the index that the entry was made for is gone, or lacks a field of the write */
    RESULT_HELD,            /* the gate admits no new group for now */
    RESULT_STALE,           /* the write must be checked again, against a later version of the catalog */
};

#define ALTERED_MESSAGE "the index's fields were altered during the write"

/* One index in a listing. The payload is a create mutation and then, if a field was ever dropped, the field_serials. */
typedef struct definition_head {
    uint32_t size, unused;
    uint64_t creation_version;
    uint64_t wide_ints[ZNEAR_MAX_FIELDS / 64]; /* a bit for each field that holds an int beyond 2^53 */
} definition_head;

typedef struct definition {
    definition_head head;
    mutation create;
    const field_serials *serials; /* NULL if they are the first ones */
} definition;

/* Whether the field in this slot of `held` is an int, and is a double in `wanted`. */
bool field_widens(const znear_config *held, size_t slot, const znear_config *wanted);
bool fields_widen(const znear_config *held, const znear_config *wanted);

/* Check listing->failed. */
void definition_append(bytes *listing, definition *appended);

/* Takes the next definition off a listing. It borrows from that and from the arena. */
bool definition_take(bytes *listing, arena *arena, definition *taken);

/* `head` starts with the payload's size, which this fills in. Check run->failed. */
void item_append(bytes *run, void *head, size_t head_size, const void *payload, size_t size);

/* Takes the next item off the front of a borrowed run that is aligned to 8. False if there is no whole one. */
bool item_take(bytes *run, void *head, size_t head_size, bytes *payload);

/* The same as item_append(), with a mutation for the payload. */
void item_append_mutation(bytes *run, void *head, size_t head_size, const mutation *mutation);

/* Results are items too, but are never stored, so their heads are protobuf. Check run->failed. */
void result_append(bytes *run, rpc_result result, const void *payload, size_t size);

/* False if there is no whole result, or if it cannot be read. With `result` NULL it only skips one. */
bool result_take(bytes *run, rpc_result *result, bytes *payload);
