/* The zones of one zone set, as the watches of one index know them.
 *
 * An index and a zone set have different writers. So the index keeps a grid of the zones for itself. The zone set's
 * writer sends each committed change to its inbox, and the index's writer takes those in before its next write. */
#pragma once

#include "index/watch/watch_set.h"

typedef struct watched_zones {
    /* The watched index's. */
    LIST_ENTRY(watched_zones) in_set;
    LIST_HEAD(watch_list, watch) by_place, by_filter; /* its watches, by how rows find them */
    extent_grid *grid;                                /* of fences, each held */
    bool text_ids;
    buffer received; /* the changes that were taken from the inbox, while they are being applied */
    size_t received_count, applied_count;

    /* Under the lock of `source`, which is the zone set's. */
    watch_set *source;
    LIST_ENTRY(watched_zones) in_source;
    buffer inbox;
    size_t inbox_count;
    znear_status ending;
    const char *reason;    /* NULL for a lack of memory */
    atomic_size_t pending; /* above 0 if there is any of that to take in */
} watched_zones;

/* ---- For the watched index ---- */

/* It locks the zone set for a while. */
znear_status watched_zones_join(watch *watch, znear_index *zone_set);
void watched_zones_leave(watch *watch);

/* Takes the changes that have come to any of the index's zone sets, and says if there were any. The caller then applies
 * them all, in the order of their times, so that it can expire points in between. */
bool watched_zones_receive_changes(watch_set *set);

/* The zone set whose next change is the earliest, and the time of that. NULL once all are applied. */
watched_zones *watched_zones_earliest(watch_set *set, int64_t *time);

/* Stages the events of its next change. */
void watched_zones_apply_next(watched_zones *zones);

/* About how many changes have come. The index's lock may be shared. */
size_t watched_zones_pending(const watch_set *set);

/* ---- For the zone set; they do nothing in other indexes ---- */

/* Around a change to one zone. The record, and then the id, is NULL if the zone does not exist at that moment. */
void watched_zones_before_write(watch_set *set, point_ref zone);
znear_status watched_zones_after_write(watch_set *set, const id_key *id);

void watched_zones_send_changes(watch_set *set);
void watched_zones_drop_changes(watch_set *set);
void watched_zones_end_followers(watch_set *set, znear_status ending, const char *reason);
