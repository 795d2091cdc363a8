/* The thread that gives watches the events that come with no write: of expiry, and of changes to their zones. */
#pragma once

#include "base/periodic.h"
#include "catalog/catalog.h"

typedef struct watch_ticker {
    periodic thread;
    catalog *catalog;
    atomic_size_t watchers; /* while there are any, it runs more often */
} watch_ticker;

bool watch_ticker_start(watch_ticker *ticker, catalog *catalog, error *error);
void watch_ticker_stop(watch_ticker *ticker);

/* Each of the engine's watchers is counted while it lives. */
void watch_ticker_join(watch_ticker *ticker);
void watch_ticker_leave(watch_ticker *ticker);
