/* Work that no client asks for: tidying the indexes, logging the passage of time, and following the system's clock. */
#pragma once

#include "catalog/catalog.h"

/* Goes round the indexes. Starts as {catalog}. */
typedef struct tidier {
    catalog *catalog;
    struct storage *storage; /* where trainings are logged; may be NULL */
    size_t position;
    bool busy;          /* some index of this round has more to do */
    int64_t next_round; /* by steady_us() */
} tidier;

/* Does about a millisecond of the upkeep that is due by `time`. Returns whether there is more. */
bool tidier_step(tidier *self, int64_t time);

/* For a long write, under its write lock: compacts the index at once, while the catalog holds more than `tolerated`. */
void give_back_holes(entry *entry, size_t tolerated);

/* For a server whose time is its log's: steps the clock if the system's has lastingly moved. */
void follow_system_clock(void);

struct write_path;

/* The thread that does all this for a single server. Starts as {0}. */
typedef struct upkeep {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t told;
    bool stopping;
} upkeep;

bool upkeep_start(struct write_path *path, problem *problem);
void upkeep_stop(struct write_path *path);
