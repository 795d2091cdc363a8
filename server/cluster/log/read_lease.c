#include "cluster/log/read_lease.h"

#include <inttypes.h>
#include <time.h>

#include "cluster/rpc/wire.h"

static const int64_t LEASE = SECONDS(1), LEASE_FOR_OTHERS = MILLISECONDS(1100), FORGET_AFTER = SECONDS(5);

/* ---- This node's lease ---- */

static int64_t read_us(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return SECONDS(now.tv_sec) + now.tv_nsec / 1000;
}

lease_time lease_time_now(void) {
    return (lease_time){read_us(CLOCK_BOOTTIME), read_us(CLOCK_REALTIME)};
}

static bool is_ahead(lease_time time) {
    lease_time now = lease_time_now();
    return now.since_boot < time.since_boot && now.of_day < time.of_day;
}

static lease_time end_of(lease_time asked) {
    return (lease_time){asked.since_boot + LEASE, asked.of_day + LEASE};
}

bool lease_time_is_recent(lease_time asked) {
    return is_ahead(end_of(asked));
}

bool read_lease_is_held(const read_lease *lease) {
    return is_ahead((lease_time){lease->ends_since_boot, lease->ends_of_day});
}

/* `held_since` is set first, so whoever finds the lease held and then reads that gets no older value. */
void read_lease_renew(read_lease *lease, lease_time asked) {
    if (!read_lease_is_held(lease)) lease->held_since = steady_us();
    lease->ends_since_boot = end_of(asked).since_boot;
    lease->ends_of_day = end_of(asked).of_day;
}

void read_lease_drop(read_lease *lease) {
    lease->ends_since_boot = 0;
}

/* ---- The other nodes' leases ---- */

/* Finds or adds the node. NULL if the table is full. The caller holds its lock. */
static lease_holder *hear_from(lease_table *table, uint64_t node, int64_t now) {
    lease_holder *found = NULL;
    for (size_t i = 0; i < table->count;) {
        lease_holder *each = &table->holders[i];
        if (now - each->heard_at > FORGET_AFTER) {
            *each = table->holders[--table->count];
            continue;
        }
        if (each->node == node) found = each;
        i++;
    }
    if (found == NULL) {
        if (table->count == MAX_LEASE_HOLDERS) return NULL;
        found = &table->holders[table->count++];
        *found = (lease_holder){node};
    }
    found->heard_at = now;
    return found;
}

void lease_table_note_batch(lease_table *table, uint64_t sender, uint64_t position, bool asks) {
    pthread_mutex_lock(&table->lock);
    int64_t now = steady_us();
    lease_holder *holder = hear_from(table, sender, now);
    if (holder == NULL) {
        table->incomplete_until = now + LEASE_FOR_OTHERS;
    } else {
        /* A node asks only if its last batch came back, and uses a new lease only once this one has. */
        if (asks) holder->received = MAX(holder->received, now < holder->ends ? holder->asked_in : position);
        holder->asked_in = position;
        holder->ends = asks ? now + LEASE_FOR_OTHERS : 0;
    }
    pthread_mutex_unlock(&table->lock);
}

void lease_table_note_gap(lease_table *table) {
    pthread_mutex_lock(&table->lock);
    table->incomplete_until = steady_us() + LEASE_FOR_OTHERS;
    pthread_mutex_unlock(&table->lock);
}

bool lease_table_allows(lease_table *table, uint64_t position, int64_t received_at) {
    int64_t now = steady_us();
    if (now - received_at > LEASE_FOR_OTHERS) return true; /* Any lease that still lasts was asked for after it. */
    pthread_mutex_lock(&table->lock);
    bool allowed = now > table->incomplete_until;
    for (size_t i = 0; allowed && i < table->count; i++)
        allowed = table->holders[i].received >= position || now > table->holders[i].ends;
    pthread_mutex_unlock(&table->lock);
    return allowed;
}

static nats_name subject_of(const nats_client *nats, uint64_t node) {
    return cluster_subject(nats, "received.%016" PRIx64, node);
}

/* One that is lost only makes its listener wait for the next. */
void lease_table_acknowledge(lease_table *table, uint64_t position) {
    uint64_t listeners[MAX_LEASE_HOLDERS];
    size_t count = 0;
    pthread_mutex_lock(&table->lock);
    int64_t now = steady_us();
    for (size_t i = 0; i < table->count; i++)
        if (now - table->holders[i].heard_at <= FORGET_AFTER) listeners[count++] = table->holders[i].node;
    pthread_mutex_unlock(&table->lock);
    rpc_received message = {.node = table->nats->node, .position = position};
    rpc_header header = rpc_pack(&znear__rpc__received__descriptor, &message.base);
    for (size_t i = 0; i < count; i++)
        nats_publish(table->nats, subject_of(table->nats, listeners[i]).text, NULL, header.packed, header.size);
}

static void on_message(natsConnection *connection, natsSubscription *unused, natsMsg *message, void *context) {
    (void)connection;
    (void)unused;
    lease_table *table = context;
    rpc_received received;
    bool counts = rpc_unpack(&znear__rpc__received__descriptor, natsMsg_GetData(message),
                             (size_t)natsMsg_GetDataLength(message), &received.base);
    natsMsg_Destroy(message);
    if (!counts) return;
    pthread_mutex_lock(&table->lock);
    lease_holder *holder = hear_from(table, received.node, steady_us());
    if (holder != NULL) holder->received = MAX(holder->received, received.position);
    pthread_mutex_unlock(&table->lock);
    table->on_acknowledgement(table->context);
}

void lease_table_start(lease_table *table, const nats_client *nats, void (*on_acknowledgement)(void *), void *context) {
    table->nats = nats;
    table->on_acknowledgement = on_acknowledgement;
    table->context = context;
    table->listener = (nats_listener){subject_of(nats, nats->node), on_message, table};
    nats_listen(nats, &table->listener);
}

void lease_table_stop(lease_table *table) {
    nats_stop_listening(table->nats, &table->listener, 1, 0);
}
