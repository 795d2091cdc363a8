#include "api/watch_source.h"

typedef struct local_watches {
    watch_source source;
    znear_watcher *watcher;
    watch_ticker *ticker;
} local_watches;

znear_watcher *local_watches_watcher(watch_source *local) {
    return ((local_watches *)local)->watcher;
}

static bool has_watch(watch_source *self, uint64_t id) {
    return znear_watcher_has(local_watches_watcher(self), id);
}

static bool remove_watch(watch_source *self, uint64_t id) {
    return znear_watcher_remove(local_watches_watcher(self), id);
}

static void each_watch(watch_source *self, void (*visit)(void *context, uint64_t id), void *context) {
    znear_watcher_each(local_watches_watcher(self), visit, context);
}

static void explain_ending(znear_status status, error *ending) {
    if (status != ZNEAR_ESTOPPED) {
        check_status(status, ending);
        return;
    }
    bool interrupted = strcmp(znear_error(), WATCH_INTERRUPTED) == 0;
    set_error(ending, interrupted ? CODE(UNAVAILABLE) : CODE(NOT_FOUND), "%s", znear_error());
    ending->not_ready = interrupted;
}

static watch_step next_events(watch_source *self, znear_events *events, error *ending) {
    if (!znear_watcher_next(local_watches_watcher(self), events)) return STEP_NONE;
    if (events->ending == ZNEAR_OK) return events->rows.count > 0 || events->synced ? STEP_EVENTS : STEP_WORKED;
    explain_ending(events->ending, ending);
    return STEP_ENDED;
}

static znear_watcher_info describe(watch_source *self) {
    return znear_watcher_describe(local_watches_watcher(self));
}

static void shed(watch_source *self, size_t max_backlog, size_t max_pinned) {
    znear_watcher_shed(local_watches_watcher(self), max_backlog, max_pinned);
}

static void free_source(watch_source *source) {
    local_watches *self = (local_watches *)source;
    znear_watcher_free(self->watcher);
    watch_ticker_leave(self->ticker);
    znear_free(self);
}

watch_source *local_watches_new(database *database, const znear_watcher_config *config) {
    local_watches *self = znear_malloc(sizeof *self);
    if (self == NULL || znear_watcher_new(config, &self->watcher) != ZNEAR_OK) {
        znear_free(self);
        return NULL;
    }
    self->source = (watch_source){has_watch, remove_watch, each_watch, next_events, describe, shed, free_source};
    self->ticker = &database->watch_ticker;
    watch_ticker_join(self->ticker);
    return &self->source;
}
