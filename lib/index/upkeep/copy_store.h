/* Copies an index into a new store: to give back memory, to build its structure afresh, or to alter its fields. */
#pragma once

#include "index/store.h"

/* Makes `to` a copy of `from`, less the points expired by `now`, in a store with this training. The points are put one
 * by one. */
znear_status view_copy(const znear_view *from, training *training, int64_t now, znear_view *to);

/* The same for vectors that are stored as floats, into a store of doubles, with nothing else changed. */
znear_status view_widen(const znear_view *from, znear_watch watch, znear_view *to);

/* The same by the kind's load(), with nothing else changed. Any thread may do this to a snapshot. */
znear_status view_load(const znear_view *from, int64_t now, size_t room, const atomic_bool *cancelled, znear_view *to);

/* The same under other fields, with the structure built if the kind has a load(). `columns` has the new column of each
 * old one, or NO_COLUMN to leave its values out. `room` is as in rebuild_input. */
znear_status view_copy_altered(const znear_view *from, field_list *fields, const int16_t *columns, size_t room,
                               znear_watch watch, znear_view *to);

/* Puts in `to` a point of another view with the same fields. No point there has its id. */
znear_status view_copy_point(const znear_view *from, point_ref point, znear_view *to);

/* The same, in place of `replaced`, which is the point of `to` with the same id and coordinates. */
znear_status view_copy_values(const znear_view *from, point_ref point, znear_view *to, point_ref replaced);
