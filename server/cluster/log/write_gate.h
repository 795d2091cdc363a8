/* The gate through which rows enter a shard, when there are several. It is a part of the shard's state.
 *
 * A router sends its writes in numbered groups, one at a time, and each shard's part starts with a LOG_ENTRY_GROUP. The
 * gate admits or refuses that part whole, and remembers each router's latest group. From that, write/cut.h finds a
 * moment at which no group is in only some of its shards. */
#pragma once

#include "cluster/log/entry.h"

enum { MAX_GATE_RECORDS = 1024 };

typedef struct group_id {
    uint64_t router; /* the node's id */
    uint64_t number; /* from 1 */
    uint64_t shards; /* a bit for each that has a part */
} group_id;

typedef enum group_standing {
    GROUP_NEW,
    GROUP_HAS_WAITED, /* for one hold, so it passes any other */
    GROUP_HAS_BEGUN,  /* another shard has admitted it, so it passes holds and the least version */
} group_standing;

/* The payload of a LOG_ENTRY_GROUP. The entry's `rows` is the number of entries that follow it in the group. */
typedef struct group_head {
    group_id id;
    uint64_t standing;
} group_head;

typedef enum gate_action {
    GATE_LOOK,
    GATE_HOLD,    /* refuses new groups for hold_ms, unless it does already. Its result ends with the group_ids */
    GATE_SEAL,    /* from now on refuses older versions than the entry's, and groups up to the ids that follow */
    GATE_RELEASE, /* ends the hold */
} gate_action;

/* Starts the payload of a LOG_ENTRY_GATE. */
typedef struct gate_order {
    uint32_t action, hold_ms;
} gate_order;

/* Starts the payload of the result of both types of entry. */
typedef struct gate_status {
    uint64_t admitted;      /* counts groups */
    uint64_t hold;          /* the number of the hold that is in force, or 0 */
    uint64_t least_version; /* of the catalog, that a group must have been checked against */
} gate_status;

typedef struct gate_record {
    group_id latest;
    uint64_t recorded_at; /* by the count of groups admitted */
} gate_record;

typedef struct gate_totals {
    uint64_t admitted, holds, least_version;
    int64_t held_until; /* by the log's time */
    uint64_t record_count;
} gate_totals;

_Static_assert(sizeof(group_head) == 32 && sizeof(gate_record) == 32 && sizeof(gate_totals) == 40,
               "these layouts are stored");

/* Starts as {0}. */
typedef struct write_gate {
    gate_totals totals;
    gate_record records[MAX_GATE_RECORDS];
    uint64_t refusals_left; /* the entries of a refused group that are yet to come; 0 between batches */
    uint32_t refusal;
} write_gate;

/* Sees every entry, in order. Returns true, having appended its result, if it is the gate's own or is refused. `time`
 * and `version` are the log's and the catalog's. */
bool write_gate_take(write_gate *gate, int64_t time, uint64_t version, const log_entry_head *head, bytes payload,
                     bytes *results);

void write_gate_save(const write_gate *gate, bytes *out);

/* Takes a saved gate off the front of `saved`. False if there is no whole one. */
bool write_gate_load(write_gate *gate, bytes *saved);
