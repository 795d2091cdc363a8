/* The members of one watch, as its reader knows them. Events are held back until they end on a consistent state, so the
 * members are always an answer that the query had. */
#pragma once

#include "event_record.h"

/* Starts as {0}, but for `moves`. */
typedef struct members {
    void *tree; /* for tsearch(): a copy of each member's latest record */
    bytes held;
    bool moves;
    bool following; /* since it was last opened, the reader has been given a whole answer */
} members;

/* The next events begin a whole answer. */
void members_restart(members *self);

/* Takes one reply of events. Puts those that are now due to the reader in `due`, which must be {0}, and sets *synced if
 * they end an opening. False if memory ran out; the members are then fit only for members_release(). */
bool members_take(members *self, const decoded_reply *reply, bytes *due, bool *synced);

void members_release(members *self);
