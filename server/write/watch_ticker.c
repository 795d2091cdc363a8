#include "write/watch_ticker.h"

#include "base/memory.h"
#include "catalog/lease.h"
#include "znear_watcher.h"

enum { WATCHED_PERIOD_US = 10000 };

/* It changes no point, so the readers' snapshot costs no copies. An index that a long write holds has to wait. */
static void advance(entry *entry) {
    const znear_batch no_changes = {&(znear_change){0}, 0};
    if (entry->index == NULL || !znear_advance_is_due(entry->index) || !fair_lock_take_soon(&entry->write_lock)) return;
    if (znear_takes_long(entry->index, &no_changes)) fair_lock_lengthen(&entry->write_lock);
    write_begin(entry, READERS_USE_READER_SNAPSHOT);
    znear_advance(entry->index);
    write_end(entry);
    fair_lock_release(&entry->write_lock);
}

static bool tick(void *context) {
    watch_ticker *self = context;
    memory_set_priority(MEMORY_REQUEST);
    entry *entry;
    for (size_t position = 0; (entry = catalog_hold_at(self->catalog, position)) != NULL; position++) {
        advance(entry);
        entry_release(entry);
    }
    self->thread.period_us = self->watchers > 0 ? WATCHED_PERIOD_US : 0;
    return false;
}

bool watch_ticker_start(watch_ticker *self, catalog *catalog, error *error) {
    *self = (watch_ticker){{tick, self}, catalog};
    return periodic_start(&self->thread, error);
}

void watch_ticker_stop(watch_ticker *self) {
    periodic_stop(&self->thread);
}

void watch_ticker_join(watch_ticker *self) {
    if (self->watchers++ == 0) periodic_wake(&self->thread);
}

void watch_ticker_leave(watch_ticker *self) {
    self->watchers--;
}
