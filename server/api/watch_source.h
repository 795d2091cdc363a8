/* Where a session's events come from: the engine's watcher, or the shards of a cluster. The calls are those of
 * znear_watcher.h. */
#pragma once

#include "write/database.h"
#include "znear_watcher.h"

typedef struct watch_source watch_source;

typedef enum watch_step {
    STEP_NONE,   /* no watch has anything to give */
    STEP_WORKED, /* there is nothing to send yet, but there may be on the next call */
    STEP_EVENTS,
    STEP_ENDED, /* the watch that the events name has ended, and `ending` says why */
} watch_step;

struct watch_source {
    bool (*has)(watch_source *self, uint64_t id);
    bool (*remove)(watch_source *self, uint64_t id);
    void (*each)(watch_source *self, void (*visit)(void *context, uint64_t id), void *context);
    watch_step (*next)(watch_source *self, znear_events *events, error *ending);
    znear_watcher_info (*describe)(watch_source *self);
    void (*shed)(watch_source *self, size_t max_backlog, size_t max_pinned);
    void (*free)(watch_source *self);
};

/* NULL if memory ran out. */
typedef watch_source *watch_source_maker(database *database, const znear_watcher_config *config);

/* Watches of this server's own indexes. */
watch_source_maker local_watches_new;
znear_watcher *local_watches_watcher(watch_source *local);
