/* Read leases, by which a node knows without asking that no replica of its shard shows a write that it has not
 * received.
 *
 * A batch of the log may ask for a lease. Its sender has one from when the batch comes back until LEASE after it began
 * to send it. The others count a little longer, and from when they receive the batch, so they never think it over
 * first. Until then they apply no later write before the holder has acknowledged receiving it.
 *
 * So no two clocks are compared. It is assumed only that they run at about the same rate, and that one of the holder's
 * two clocks counts the time for which it was stopped. */
#pragma once

#include "cluster/nats/connection.h"

/* ---- This node's lease ---- */

/* CLOCK_BOOTTIME counts a suspension. A virtual machine that was paused may learn of it only by its time of day. */
typedef struct lease_time {
    int64_t since_boot, of_day;
} lease_time;

/* Starts as {0}. One thread changes it, and any may ask about it. */
typedef struct read_lease {
    _Atomic int64_t ends_since_boot, ends_of_day;
    _Atomic int64_t held_since; /* without a break, by steady_us() */
} read_lease;

lease_time lease_time_now(void);

/* Whether a lease that was asked for then would still last. */
bool lease_time_is_recent(lease_time asked);

/* The batch that asked for it has come back. */
void read_lease_renew(read_lease *lease, lease_time asked);
void read_lease_drop(read_lease *lease);
bool read_lease_is_held(const read_lease *lease);

/* ---- The other nodes' leases ---- */

enum { MAX_LEASE_HOLDERS = 256 };

typedef struct lease_holder {
    uint64_t node;
    uint64_t received;      /* it has every message of the log up to this one */
    uint64_t asked_in;      /* the message that ended its latest batch */
    int64_t ends, heard_at; /* by steady_us() */
} lease_holder;

/* Starts as {0}. */
typedef struct lease_table {
    const nats_client *nats;
    void (*on_acknowledgement)(void *context);
    void *context;
    nats_listener listener;

    pthread_mutex_t lock; /* guards the members below */
    lease_holder holders[MAX_LEASE_HOLDERS];
    size_t count;
    int64_t incomplete_until; /* there may be holders that are not listed */
} lease_table;

void lease_table_start(lease_table *table, const nats_client *nats, void (*on_acknowledgement)(void *), void *context);
void lease_table_stop(lease_table *table);

/* Another node's batch ended in this message. One that asks for no lease gives up its sender's. */
void lease_table_note_batch(lease_table *table, uint64_t sender, uint64_t position, bool asks);

/* Messages were skipped, by loading a snapshot. */
void lease_table_note_gap(lease_table *table);

/* Tells the others that this node's readers now wait for the writes up to this message. */
void lease_table_acknowledge(lease_table *table, uint64_t position);

/* Whether the writes of a message may be shown: every holder has it, or can no longer read without it. */
bool lease_table_allows(lease_table *table, uint64_t position, int64_t received_at);
