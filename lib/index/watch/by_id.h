/* Watches whose filter names a few ids, such as one courier's. A row finds them by its id and not by its place, so that
 * any number of them can cover the same ground. */
#pragma once

#include "index/watch/watch_set.h"

typedef struct id_link {
    chain_link in_set;
    watch *watch;
} id_link;

/* Sets watch->id_links, if its filter allows. */
znear_status watch_link_ids(watch *watch);

void watch_unlink_ids(watch *watch);

/* Stages the first answer at once, since only the live index can look ids up. */
znear_status watch_stage_named(watch *watch);
