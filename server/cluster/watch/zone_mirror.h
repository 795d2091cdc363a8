/* Zone mirrors. Zones are spread over the shards by id, but a shard's points may be in any of them. So a node that
 * serves a watch of a zone set keeps a private copy of all its regions, which all such watches share.
 *
 * A mirror's thread watches the whole set through a gateway, and gets each zone that an event names. It ends once no
 * watch uses it. If it loses a shard, so do its watches. */
#pragma once

#include <sys/queue.h>

#include "cluster/threads.h"

typedef struct zone_mirror zone_mirror;

/* Starts as {0}. */
typedef struct zone_mirrors {
    pthread_mutex_t lock;
    LIST_HEAD(, zone_mirror) all; /* newest first */
} zone_mirrors;

struct node;

/* Sets *held to the set's mirror if that has every write acknowledged before `moment`. If it has not yet, sets it to
 * NULL, and feeds_wake_parked() will follow. It does not wait. */
bool zone_mirror_hold(struct node *node, znear_text name, int64_t moment, zone_mirror **held, error *error);

znear_index *zone_mirror_index(const zone_mirror *held);

/* Watches that were started on its index meanwhile keep it. */
void zone_mirror_release(zone_mirror *held);

/* Frees those that have ended. Call it a few times a second. */
void zone_mirrors_tick(zone_mirrors *mirrors);

/* The feeds have stopped, and the node's service is closing. */
void zone_mirrors_stop(zone_mirrors *mirrors);
