/* Manifests, which describe a shard's stored snapshots, and the rule for which of them counts.
 *
 * A manifest follows its pieces, and NATS is asked to store it only if no other has come since the save began. But
 * clustered NATS checks that before the messages ahead of it are stored, so it can take several that race. Each racer's
 * last piece then precedes all their manifests. The first whose pieces are untrimmed counts, and the others are void.
 * Only the saver whose manifest counts may trim, but in format 1 every racer did. */
#pragma once

#include "cluster/nats/connection.h"

enum { SNAPSHOT_WAIT_MS = 5000 }; /* for one call of JetStream */

/* The snapshot's bytes are what shard_state_save() wrote and then a dump of the catalog. */
typedef struct manifest {
    uint64_t format, id;
    uint64_t position;    /* in the log */
    uint64_t first_piece; /* a sequence in the stream of snapshots */
    uint64_t state_bytes, state_checksum, total_bytes;
} manifest;

typedef struct snapshot_piece_head {
    uint64_t id, offset;
} snapshot_piece_head;

/* `what` is "piece" or "manifest". */
nats_name snapshot_subject(const nats_client *nats, const char *what);

/* *message is NULL if the stream of snapshots no longer has it. */
bool snapshot_get_message(const nats_client *nats, uint64_t sequence, natsMsg **message, error *error);

/* Finds the manifest that counts, and the sequence of the last one, void or not. Both are zero if there is none. */
bool manifest_read(const nats_client *nats, manifest *found, uint64_t *last_sequence, error *error);
