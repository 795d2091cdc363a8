/* The replicated state machine: a shard's state, as a function of its log and of nothing else.
 *
 * A message of the log is a piece of a batch of entries. A sender numbers its batches and sends one at a time, so a
 * piece that is repeated, or that arrives after its sender has moved on, is known by its number and offset and ignored.
 * A batch is applied at its last piece, at the latest time that any message has carried. A replica that runs out of
 * memory waits for more, since refusing an entry would make it differ from the others. */
#pragma once

#include "catalog/catalog.h"
#include "cluster/log/write_gate.h"
#include "cluster/threads.h"

enum { LOG_FORMAT = 2, OLDEST_LOG_FORMAT = 1, MAX_SENDERS = 256 };

/* Each message and each manifest names its format, so a stream may hold several. */
static inline bool log_format_is_known(uint64_t format) {
    return format >= OLDEST_LOG_FORMAT && format <= LOG_FORMAT;
}

/* The flags of a piece, which count once its batch is whole. */
enum {
    BATCH_CLAIMS_SNAPSHOT = 1, /* its sender will take a snapshot after this batch, so no other node needs to */
    BATCH_ASKS_FOR_LEASE = 2,
    BATCH_KEEPS_CLAIM = 4, /* its sender has yet to finish the snapshot that it claimed */
};

typedef struct piece_head {
    uint32_t format;
    uint32_t flags;
    uint64_t sender, batch;
    int64_t time;
    uint64_t offset, total;
} piece_head;

typedef struct sender_progress {
    uint64_t id, batch;
    int64_t last_heard;
    uint64_t closed; /* the batch was applied, or given up */
} sender_progress;

typedef struct log_progress {
    uint64_t position; /* the sequence of the latest message received */
    uint64_t checksum; /* of that message */
    int64_t time;
    _Atomic uint64_t version; /* of the catalog, as far as it is applied */
    uint64_t sender_count;
} log_progress;

_Static_assert(sizeof(piece_head) == 48 && sizeof(sender_progress) == 32 && sizeof(log_progress) == 40,
               "these layouts are stored");

/* Called around the moment at which a snapshot replaces the state. */
typedef struct replacement_handlers {
    void *context;
    void (*begin)(void *context), (*end)(void *context);
} replacement_handlers;

/* The apply queue changes the catalog and its version, and the consumer all the rest. */
typedef struct shard_state {
    catalog *catalog;
    size_t shard;
    replacement_handlers replacing;
    const atomic_bool *closing;
    /* Held to change progress.version and the definitions, or to read them as a matching pair. */
    pthread_mutex_t schema_lock;
    /* In a snapshot of format 1, an index whose widening was blocked may lack fields of shard 0, or have them in
     * another order. So this is set from loading one until a listing of format 2 is adopted, which precedes any alter.
     */
    bool fields_go_by_name;
    log_progress progress;
    sender_progress senders[MAX_SENDERS];
    bytes unfinished[MAX_SENDERS];
    write_gate gate;
    uint64_t adopted_version; /* the latest that the log has, applied or not */
} shard_state;

void shard_state_init(shard_state *shard_state, catalog *catalog, size_t shard, const atomic_bool *closing);
void shard_state_destroy(shard_state *shard_state);

/* Takes in the next message. Sets *finished if it ended a batch, whose entries are then the caller's to apply and
 * release. False if this release cannot read the log, or if the node closed while it waited for memory. */
bool shard_state_take(shard_state *shard_state, const piece_head *head, const bytes *piece, bool *finished,
                      bytes *entries, error *error);

/* An entry that comes next is outdated if it was checked against a later version of the catalog than this. */
uint64_t shard_state_logged_version(const shard_state *shard_state);

/* Sees every entry, in order, as it is received. Returns true, having appended its result, if the gate answers it. */
bool shard_state_pass_gate(shard_state *shard_state, const log_entry_head *head, bytes payload, bytes *result);

/* By the log's time, how long ago the sender's latest message came. INT64_MAX if it is not known. */
int64_t shard_state_silence_ms(const shard_state *shard_state, uint64_t sender);

/* Appends the part of the state that a dump of the catalog lacks. All that was received must be applied. */
void shard_state_save(const shard_state *shard_state, bytes *out);

/* Replaces the state with a saved one, and swaps the catalog's entries with `loaded`, which came from the same
 * snapshot. */
bool shard_state_load(shard_state *shard_state, uint64_t format, bytes saved, catalog *loaded, error *error);
