/* A watcher's queues, where the writers of its indexes meet its reader. */
#pragma once

#include "index/watch/watch.h"

struct znear_watcher {
    atomic_size_t holders; /* its owner, and each watch */
    size_t max_backlog;
    atomic_size_t backlog; /* bytes of events, staged or queued */

    pthread_mutex_t lock; /* guards the next four, and each watch's queue */
    pthread_cond_t has_ready;
    TAILQ_HEAD(, watch) ready; /* the watches that have something to give, in turn */
    void (*notify)(void *context);
    void *context;

    /* The reader's. */
    hash_chains by_id;
    size_t watch_bytes;
    buffer sets; /* of the indexes and zone sets that it has watched, each held */
    size_t set_count;
    watch *reading; /* whose part is being given */
    part *current;
    event_position position;
    buffer decoded;
};

void watcher_release(znear_watcher *watcher); /* accepts NULL */

/* ---- For the writer ---- */

/* Counts what has been added to watch->staged since it had `size_before`, and ends the watch if that is too much. */
void queue_count_staged(watch *watch, size_t size_before);

void queue_drop_staged(watch *watch);

/* Moves the staged events to the queue. */
void queue_publish(watch *watch, field_list *fields, bool synced);

/* ---- For either ---- */

/* Drops the queue. The reader is told the reason, which is not copied. A second call does nothing. */
void watch_end(watch *watch, znear_status ending, const char *reason);
void watch_end_locked(watch *watch, znear_status ending, const char *reason);
void watch_end_for_memory(watch *watch);

/* ---- For the reader ---- */

/* Gives a watch a turn though it has no events queued. */
void queue_give_turn(watch *watch);

/* The watch whose turn it is, or NULL. Unless it has ended or has a first answer to give, its next part is taken too.
 */
watch *queue_take(znear_watcher *watcher, part **taken);

/* Ends the watch without a word to the reader. */
void queue_close(watch *watch);

#define FELL_BEHIND "the watch's reader fell too far behind its events"
