/* The GEOADDs and ZREMs that one task has taken, and the requests that they become.
 *
 * The commands that follow each other on one key are a run, which is one atomic write. A write says which rows it
 * skipped or missed, but not which it inserted. So a GEOADD is a put of the members that are absent, which counts them,
 * and then an update of all, which keeps their fields. */
#pragma once

#include "resp/commands/commands.h"

typedef enum write_mode {
    ADD_OR_MOVE,
    ADD_ONLY,  /* NX */
    MOVE_ONLY, /* XX */
    REMOVE,
    CLEAR, /* DEL */
} write_mode;

typedef struct write_command {
    struct write_command *next; /* in its run */
    write_mode mode;
    bool counts_changes; /* CH */
    const error *error;  /* in its words; it then has no rows */
    size_t first_row, rows;
    size_t first_outcome; /* where its rows first come in the run's request */
} write_command;

typedef struct key_run {
    struct key_run *next;
    znear_text key;
    write_command *first, *last;
    size_t command_count;
    size_t first_row, rows;
    bool inserts, removes, counts_changes;

    Znear__Write request;
    size_t request_rows;
    bool *unapplied; /* for each of those */
    uint64_t applied;

    key_type type; /* as far as it is known */

    enum { RUN_UNSENT, RUN_SENT, RUN_APPLIED, RUN_FAILED } state;

    int awaited; /* replies to its requests */
    error error;
} key_run;

typedef struct write_batch {
    key_run *first, *last;

    /* The rows of all the runs. */
    size_t rows, room;
    znear_text *members;
    double *lat, *lon;

    /* Only if some command has CH. */
    uint32_t *first_rows; /* for each row, the first that has its key and member */
    position *positions;  /* by those first rows: where the member was before, and is as the replies are counted */
} write_batch;

/* Reads the task's command and takes those like it that follow. False if memory ran out. */
bool write_batch_read(resp_client *client, write_batch *batch);

/* Notes what became of the run's rows. With NULL, none was applied. */
void key_run_take_outcome(key_run *run, const Znear__Written *written);

/* Replies to every command. Each run has been applied, or has failed. */
void write_batch_reply(resp_client *client, write_batch *batch);
