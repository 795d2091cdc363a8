/* Watches whose filter names a few values of fields, such as one customer's. Where many watches cover the same ground,
 * a row finds these by its old and new values, and not by its place.
 *
 * Invariant: every point that passes such a watch's filter has one of the values that the watch is linked under. */
#pragma once

#include "index/watch/watch_set.h"

/* Sets watch->value_links, if its filter allows and fewer watches share those values than share the middle of `area`,
 * which is about to become its own. A watch of zones has no area, and is linked whenever it can be. */
znear_status watch_link_values(watch *watch, const fence *area);

void watch_unlink_values(watch *watch);

/* Lists in set->linked, once each, the watches linked under a value of the stored point or of the record. Either may be
 * NULL. */
znear_status watches_find_by_value(watch_set *set, point_ref stored, const record *written);
