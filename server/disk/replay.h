/* Applying the sound sections of a snapshot and a log to a catalog, in no more memory than the server had. */
#pragma once

#include "catalog/catalog.h"
#include "disk/format.h"

/* Starts as {catalog}. */
typedef struct replay {
    catalog *catalog;
    int64_t time;          /* the latest of any section, since any rewind */
    int64_t reclaim_until; /* no section to come is earlier */
    size_t shrunk_to;      /* the memory that the indexes held after they were last shrunk */

    bytes aborted; /* abort_records, in the order of the mutations they name */
    size_t aborted_passed;
    bytes finished; /* the `first` of each write in parts that has its last one, rising */
    size_t finished_passed;
    uint64_t first_part; /* the `first` of the write in parts that is being replayed */
    bytes unapplied;     /* that write's bytes that make no whole mutation yet */
    arena arena;
} replay;

/* Is told of a mutation that is malformed or cannot be applied, and returns whether to go on. */
typedef struct damage_handler {
    bool (*meet)(void *context, const char *what);
    void *context;
} damage_handler;

/* Every section of the log comes here before any is replayed. */
bool replay_look_ahead(replay *self, const section_head *head, const uint8_t *body, error *error);

bool replay_section(replay *self, file_type file, const section_head *head, const uint8_t *body, damage_handler damage,
                    error *error);

void replay_release(replay *self);
