/* Where a session's events come from: the engine's watcher, or the shards of a cluster. The calls are those of
 * znear_watcher.h. */
#pragma once

#include "write/database.h"
#include "znear_watcher.h"

typedef struct watch_source watch_source;

struct watch_source {
    bool (*has)(watch_source *self, uint64_t id);
    bool (*remove)(watch_source *self, uint64_t id);
    void (*each)(watch_source *self, void (*visit)(void *context, uint64_t id), void *context);
    bool (*next)(watch_source *self, znear_events *events, error *ending); /* sets `ending` if the watch has ended */
    znear_watcher_info (*describe)(watch_source *self);
    void (*shed)(watch_source *self, size_t max_backlog, size_t max_pinned);
    void (*free)(watch_source *self);
};

/* NULL if memory ran out. */
typedef watch_source *watch_source_maker(database *database, const znear_watcher_config *config);

/* Watches of this server's own indexes. */
watch_source_maker local_watches_new;
znear_watcher *local_watches_watcher(watch_source *local);
