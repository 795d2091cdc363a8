/* Watches of the k nearest.
 *
 * The area is a ball whose edge lies between the k-th match and the next, so the members are just the matches in it.
 * While no match crosses that edge, the answer stands. Once one has, it is searched for again as the write is
 * published, and the difference is staged. If the k-th and the next are equally far, any change in the ball counts.
 *
 * A member that leaves the ball may still be among the nearest, or be deleted before that is known. So its exit is kept
 * meanwhile in the set's `departures`. */
#pragma once

#include "index/watch/watch_set.h"

/* Stages the first answer around the centre of watch->area, which may be NULL. */
znear_status nearest_start(watch *watch);

/* Stages what znear_watcher_move() gives. */
void nearest_move(watch *watch, const double *centre);

/* Does nothing for other watches. */
void nearest_release(watch *watch);

/* The event that a watch of the ball itself would get. */
void nearest_note(watch *watch, event in_ball);

/* A match in the ball was written, and is still one. */
void nearest_note_stay(watch *watch);

/* Stages what the notes add up to, or forgets them. */
void nearest_settle(watch *watch);
void nearest_take_back(watch *watch);
